"""What `dalab.demo` replaces in its directory."""

import sys

import pytest

import dalab
from dalab import InputError
from tests.utils.label_sets import remove_records


@pytest.fixture
def generate_demo_data(tmp_path, monkeypatch):
    """A function that runs a demo of one scene in `tmp_path`, up to the start of training."""
    module = sys.modules["dalab.apis.demo"]
    monkeypatch.setattr(module, "DEMO_DATASETS", {"source": ("simulated", range(1))})
    monkeypatch.setattr(module, "_build_config", lambda *arguments: 1 / 0)

    def generate_data():
        with pytest.raises(ZeroDivisionError):
            dalab.demo(tmp_path)

    return generate_data


def test_demo_keeps_added_files_and_refuses_edited_ones(generate_demo_data, tmp_path):
    generate_demo_data()
    (tmp_path / "data/source/notes.txt").write_text("user")
    generate_demo_data()
    assert (tmp_path / "data/source/notes.txt").exists()
    (tmp_path / "data/source/labels/00000_000.png").write_text("edited")
    with pytest.raises(InputError, match=r"00000_000\.png was edited"):
        dalab.demo(tmp_path)


def test_demo_without_a_record_is_backed_up(generate_demo_data, tmp_path):
    generate_demo_data()
    remove_records(tmp_path)
    (tmp_path / ".dalab-demo").touch()
    (tmp_path / "data/source/labels/00000_000.png").write_text("edited")
    generate_demo_data()
    assert (tmp_path / ".dalab/backup-1/data/source/labels/00000_000.png").read_text() == "edited"
