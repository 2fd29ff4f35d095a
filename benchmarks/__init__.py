"""Speed and accuracy benchmarks. Run each from the repository root as `python -m benchmarks.NAME`."""

import dalab.startup  # noqa: F401 (must run before MMSegmentation is imported, as in every dalab command)
