"""MkDocs hook that generates pages from the README, the changelog and the code."""

import re
from pathlib import Path

import mmseg.registry
import typer.main
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mmengine.registry import Registry

import dalab
from dalab.learning import Batch, Objective, Part, Step, View
from dalab.models import Adapter
from dalab_cli.commands import app

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
BASE_CLASSES = (Step, Batch, Part, View, Objective, Adapter)
# Overrides of the mkdocstrings options in mkdocs.yml that list a class's public, documented members.
MEMBER_OPTIONS = """
    options:
      heading_level: 2
      members: null
      members_order: source
      filters: ["!^_"]
"""


def read_root_page(file_name: str) -> str:
    """Return a Markdown file of the repository root, with its links made relative to the site."""
    text = (REPOSITORY_DIRECTORY / file_name).read_text(encoding="utf-8")
    text = text.replace("](docs/", "](").replace("](CHANGELOG", "](changelog")
    return re.sub(r"\[([^]]+)\]\(LICENSE\)", r"\1", text)


def format_directive(definition: type) -> str:
    """Return the mkdocstrings directive that documents a class or function."""
    return f"::: {definition.__module__}.{definition.__name__}"


def build_command_sections() -> list[str]:
    """Return a section with the `--help` text of each command."""
    sections = []
    for name, command in typer.main.get_group(app).commands.items():
        context = command.context_class(command, info_name=f"dalab {name}", terminal_width=110)
        sections.append(f"## `dalab {name}`\n\n```text\n{command.get_help(context)}\n```")
    return sections


def build_type_sections() -> list[str]:
    """Return a section for each MMSegmentation registry in which dalab registers types."""
    sections = []
    for name, registry in vars(mmseg.registry).items():
        if not isinstance(registry, Registry):
            continue
        directives = sorted(
            format_directive(registered_type)
            for registered_type in registry.module_dict.values()
            if registered_type.__module__.startswith("dalab.")
        )
        if directives:
            sections.append("\n\n".join([f"## {name.replace('_', ' ').capitalize()}", *directives]))
    return sections


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the generated pages to `files`."""
    function_directives = [format_directive(getattr(dalab, name)) for name in dalab.apis.__all__]
    class_directives = [format_directive(base_class) + MEMBER_OPTIONS for base_class in BASE_CLASSES]
    sections_by_page = {
        "index.md": [read_root_page("README.md")],
        "changelog.md": [read_root_page("CHANGELOG.md")],
        "commands.md": ["# Commands", *build_command_sections()],
        "functions.md": ["# Python calls", "## dalab", *function_directives],
        "types.md": ["# Config types", *build_type_sections()],
        "classes.md": [
            "# Classes for method authors",
            "Import `Adapter` from `dalab.models`, and the others from `dalab.learning`. "
            "[Extending dalab](extending.md) has examples.",
            *class_directives,
        ],
    }
    for page_name, sections in sections_by_page.items():
        files.append(File.generated(config, page_name, content="\n\n".join(sections)))
    return files
