"""The benchmarks import, parse their arguments and match the manual. None of them is run."""

import importlib
import re
import sys
from pathlib import Path

import pytest

from benchmarks import everything

REPOSITORY_ROOT = Path(__file__).parents[2]
MODULE_NAMES = sorted(path.stem for path in (REPOSITORY_ROOT / "benchmarks").glob("[!_]*.py"))
LIBRARY_NAMES = {"common", "inputs", "jobs", "stock", "textbook"}
SCRIPT_NAMES = [name for name in MODULE_NAMES if name not in LIBRARY_NAMES]


def read_help(script_name, monkeypatch, capsys):
    script = importlib.import_module(f"benchmarks.{script_name}")
    monkeypatch.setattr(sys, "argv", [script_name, "--help"])
    with pytest.raises(SystemExit) as exit_info:
        script.main()
    assert exit_info.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", sorted(LIBRARY_NAMES))
def test_library_module_imports_and_has_no_entry_point(name):
    assert not hasattr(importlib.import_module(f"benchmarks.{name}"), "main")


@pytest.mark.parametrize("name", SCRIPT_NAMES)
def test_script_help_shows_its_command(name, monkeypatch, capsys):
    assert re.search(rf"python (-m )?benchmarks[./]{name}\b", read_help(name, monkeypatch, capsys))


def test_documented_commands_use_existing_scripts_and_flags(monkeypatch, capsys):
    pages = [REPOSITORY_ROOT / "README.md", *(REPOSITORY_ROOT / "docs").glob("*.md")]
    manual = "\n".join(page.read_text() for page in pages)
    commands = re.findall(r"python (?:-m )?benchmarks[./](\w+)([^`\n]*)", manual)
    assert commands
    for name, arguments in commands:
        assert name in SCRIPT_NAMES
        accepted_flags = re.findall(r"\[(--[\w-]+)", read_help(name, monkeypatch, capsys))
        assert set(re.findall(r"--[\w-]+", arguments)) <= set(accepted_flags), name


def test_everything_lists_selected_jobs_without_writing_inputs(tmp_path, monkeypatch, capsys):
    selection = ["--match", "propagate", "export", "--skip", "10 minutes", "1080p"]
    monkeypatch.setattr(sys, "argv", ["everything", *selection, "--list", "--out", str(tmp_path)])
    everything.main()
    assert capsys.readouterr().out.splitlines() == [
        "export: the small model",
        "propagate: 1 minute, 192x108",
        "propagate: 1 minute, 480x270",
    ]
    assert not any(tmp_path.iterdir())
