"""`OutputDirectory`: ownership, staging, recovery and untrusted records."""

import json
import os
from itertools import count

import pytest

from dalab.io import output_directory
from dalab.io.classes import ClassSet
from dalab.io.output_directory import (
    FileStatus,
    OutputDirectory,
    list_file_names,
    list_output_entries,
    read_output_classes,
)
from dalab.io.schemas.outputs import OutputRecord
from dalab.utils.errors import InputError

CLASSES = ClassSet(["sky", "road"])
RECORD = OutputRecord(command="predict", entries=["labels"], classes=CLASSES.to_json(), model_hash="old")


def write_files(output, texts, staged=False):
    for name, text in texts.items():
        with output.write_file(name, staged) as path:
            path.write_text(text)


def create_output(directory, texts):
    output = OutputDirectory(directory, "predict")
    with output.lock():
        output.begin(RECORD)
        write_files(output, texts)
    return OutputDirectory(directory, "predict")


def replace_output(directory, texts):
    output = OutputDirectory(directory, "predict")
    with output.lock():
        output.begin_staging(RECORD.model_copy(update={"model_hash": "new"}))
        write_files(output, texts, staged=True)
        output.commit(output.list_files())


def read_visible_files(directory):
    names = list_file_names(directory, directory)
    return {name: (directory / name).read_text() for name in names if not name.startswith(".")}


def test_status_depends_on_content_only(tmp_path):
    output = create_output(tmp_path, {"touched": "1", "edited": "1"})
    os.utime(tmp_path / "touched", (0, 0))
    (tmp_path / "edited").write_text("2")
    (tmp_path / "foreign").write_text("1")
    assert output.get_status("touched") is FileStatus.UNCHANGED
    assert output.get_status("absent") is FileStatus.MISSING
    for name, message in (("edited", "edited was edited"), ("foreign", "foreign was not written")):
        with output.lock(), pytest.raises(InputError, match=message):
            write_files(output, {name: "3"})
        with output.lock(), pytest.raises(InputError, match=message):
            output.remove_files(["touched", name])
    assert read_visible_files(tmp_path) == {"touched": "1", "edited": "2", "foreign": "1"}


def test_commit_removes_stale_files_and_keeps_user_files(tmp_path):
    create_output(tmp_path, {"labels/a": "1", "labels/clip/b": "1"})
    (tmp_path / "labels/notes").write_text("user")
    replace_output(tmp_path, {"labels/a": "2"})
    assert read_visible_files(tmp_path) == {"labels/a": "2", "labels/notes": "user"}
    assert not (tmp_path / "labels/clip").exists()


def test_interrupted_replacement_leaves_the_old_or_the_new_result(tmp_path, monkeypatch):
    old_texts = {"labels/a": "1", "labels/b": "1", "labels/c": "1"}
    new_texts = {"labels/a": "2", "labels/d": "2"}
    move_file = output_directory._move_file
    for failing_call in range(4):
        directory = tmp_path / str(failing_call)
        output = create_output(directory, old_texts)
        calls = count()

        def move_or_fail(*paths, calls=calls, failing_call=failing_call):
            if next(calls) == failing_call:
                raise KeyboardInterrupt
            move_file(*paths)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(output_directory, "_move_file", move_or_fail)
            replace_output(directory, new_texts)
        is_committed = failing_call >= len(new_texts)
        if is_committed:
            with pytest.raises(InputError, match="not finished"):
                read_output_classes(directory / "labels")
        with output.lock():
            assert read_visible_files(directory) == (new_texts if is_committed else old_texts)
            assert output.read_record().model_hash == ("new" if is_committed else "old")
            output.check_replaceable(read_visible_files(directory))


def test_files_of_killed_and_parallel_writers_are_recorded(tmp_path):
    output = create_output(tmp_path, {})
    for name in ("a", "b"):
        write_files(OutputDirectory(tmp_path, "predict"), {name: name})
    with next(output.state_directory.glob("journal.*")).open("a") as journal:
        journal.write('{"name": "trunc')
    with output.lock():
        assert output.list_files() == ["a", "b"]
        output.clear()
    assert not any(tmp_path.iterdir())


def test_unhashed_files_may_change_and_adopted_files_are_backed_up(tmp_path):
    output = create_output(tmp_path, {})
    with output.lock():
        output.register_files(["checkpoint"])
        (tmp_path / "checkpoint").write_text("1")
        (tmp_path / "legacy").write_text("old")
        output.adopt_files(["legacy"])
        write_files(output, {"checkpoint": "2", "legacy": "new"})
    assert read_visible_files(tmp_path) == {"checkpoint": "2", "legacy": "new"}
    assert read_visible_files(tmp_path / ".dalab/backup-1") == {"legacy": "old"}


def test_lock_excludes_only_the_same_command_and_leaves_no_directory(tmp_path):
    directory = tmp_path / "new/out"
    with OutputDirectory(directory, "predict").lock(), OutputDirectory(directory, "depth").lock():
        second_output = OutputDirectory(directory, "predict")
        with pytest.raises(InputError, match="Another process"), second_output.lock():
            pass
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["../outside/file", "{outside}/file", "link/file", "file_link"])
def test_record_cannot_name_a_file_outside_the_directory(name, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("user")
    output = create_output(tmp_path / "out", {})
    (output.path / "link").symlink_to(outside)
    (output.path / "file_link").symlink_to(outside / "file")
    entry = {"name": name.format(outside=outside), "hash": "unhashed"}
    (output.state_directory / "files.ndjson").write_text(json.dumps(entry) + "\n")
    with pytest.raises(InputError, match=r"outside the output|link"), output.lock():
        output.clear()
    assert (outside / "file").read_text() == "user"


def test_file_name_need_not_be_utf8(tmp_path):
    name = os.fsdecode(b"stra\xdfe")
    assert create_output(tmp_path, {name: "1"}).get_status(name) is FileStatus.UNCHANGED


def test_readers_see_entries_and_classes(tmp_path):
    assert list_output_entries(tmp_path) == set()
    assert read_output_classes(tmp_path) is None
    create_output(tmp_path, {"labels/clip/a": "1"})
    assert list_output_entries(tmp_path) == {"labels"}
    for name in ("", "labels", "labels/clip/a"):
        assert read_output_classes(tmp_path / name) == CLASSES
    assert read_output_classes(tmp_path / "images") is None
