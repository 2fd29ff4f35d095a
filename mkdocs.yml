site_name: dalab
strict: true
theme: readthedocs
hooks: [docs/generate.py]
exclude_docs: "*.py"
markdown_extensions: [tables, fenced_code]
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members: false
            merge_init_into_class: true
            docstring_options: {warnings: false}
nav:
  - Getting started: [index.md, installation.md, quickstart.md, fit.md]
  - User guide:
      - datasets.md
      - labels.md
      - configs.md
      - training.md
      - distributed.md
      - checkpoints.md
      - augmentation.md
      - losses.md
      - inference.md
      - evaluation.md
      - deployment.md
      - video.md
      - depth.md
      - model_zoo.md
      - security.md
      - results.md
  - Development: [python.md, extending.md, contributing.md]
  - Reference: [commands.md, functions.md, types.md, classes.md, glossary.md, changelog.md]
