"""Copies of a run directory with an edited description."""

import json
import shutil


def copy_run_with_change(run_directory, destination, apply_change):
    """Copy the run, and call `apply_change` on the content of the copy's run.json."""
    shutil.copytree(run_directory, destination)
    stored = json.loads((destination / "run.json").read_text())
    apply_change(stored)
    (destination / "run.json").write_text(json.dumps(stored))
    return destination
