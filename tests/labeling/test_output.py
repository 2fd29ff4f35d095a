"""Starting, continuing and replacing label sets."""

import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes
from dalab.io.class_loading import load_classes
from dalab.io.classes import ClassSet
from dalab.io.schemas.label_set import MANIFEST_NAME
from dalab.labeling import shards
from tests.utils.clips import CLASSES, render_drive, write_frames
from tests.utils.datasets import save_image
from tests.utils.label_sets import (
    FRAME_COUNT,
    copy_with_other_weights,
    read_output_files,
    remove_records,
    write_keyframe_clip,
    write_small_frames,
)

USER_LABEL = np.ones((48, 64), np.uint8)


@pytest.fixture
def job(tmp_path):
    """The positional arguments of a small `propagate` call, whose `out` is `tmp_path / "out"`."""
    return *write_small_frames(tmp_path), CLASSES, tmp_path / "out"


@contextmanager
def interrupt_label_write(monkeypatch, write_number):
    """Interrupt the block at its `write_number`th label. Yields a list of this and all later writes."""
    written_paths = []
    write_label = shards.write_label

    def write_or_interrupt(path, *arguments):
        written_paths.append(path)
        if len(written_paths) == write_number:
            raise KeyboardInterrupt
        write_label(path, *arguments)

    monkeypatch.setattr(shards, "write_label", write_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        yield written_paths


def test_adding_the_overlay_keeps_corrected_labels(job, tmp_path):
    dalab.propagate(*job, overlay=False)
    save_image(tmp_path / "out/labels/000001.png", USER_LABEL)
    expected = read_output_files(tmp_path / "out")
    dalab.propagate(*job)
    assert (tmp_path / "out/overlay.mp4").exists()
    assert read_output_files(tmp_path / "out") == expected


def test_label_set_inside_the_footage_is_not_input(job):
    frames, keyframes = job[:2]
    dalab.propagate(frames, keyframes, CLASSES, frames / "set")
    assert len(RoadScenes(CLASSES, images=frames, labelled=False)) == 3


def test_keyframe_moved_to_another_clip_changes_the_job(tmp_path):
    images, labels = render_drive(frame_count=3, size=(64, 48))
    for name in ("a", "b"):
        write_frames(tmp_path / "in" / name, images)
    write_frames(tmp_path / "keys/a", labels[:1])
    arguments = (tmp_path / "in", tmp_path / "keys", CLASSES, tmp_path / "out")
    with pytest.warns(match="No keyframe reaches"):
        dalab.propagate(*arguments)
    (tmp_path / "keys/a").rename(tmp_path / "keys/b")
    with pytest.raises(InputError, match="other key frames"):
        dalab.propagate(*arguments)


def test_manifest_without_optional_job_keys_opens(job, tmp_path):
    coverage = dalab.propagate(*job)
    path = tmp_path / "out/manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["job"]["frame names"], manifest["job"]["key frames"]
    path.write_text(json.dumps(manifest))
    assert dalab.propagate(*job) == coverage


def test_user_labels_other_jobs_and_inputs_are_not_replaced(job, tmp_path):
    frames, keyframes = job[:2]
    user_file = save_image(tmp_path / "user/labels/a.png", USER_LABEL)
    with pytest.raises(InputError, match=r"a\.png was not written"):
        dalab.propagate(frames, keyframes, CLASSES, tmp_path / "user", overwrite=True)
    assert list((tmp_path / "user").rglob("*")) == [user_file.parent, user_file]
    dalab.propagate(*job, reach=3)
    with pytest.raises(InputError, match="made with other reach"):
        dalab.propagate(*job)
    with pytest.raises(InputError, match="would be overwritten"):
        dalab.propagate(frames, tmp_path / "out/labels", CLASSES, tmp_path / "out", overwrite=True)


def test_overwrite_removes_stale_files_and_keeps_user_files(job, tmp_path):
    dalab.propagate(*job)
    user_file = save_image(tmp_path / "out/labels/user/a.png", USER_LABEL)
    (tmp_path / "frames/000002.png").unlink()
    dalab.propagate(*job, overwrite=True, overlay=False)
    assert user_file.exists()
    assert not list((tmp_path / "out").rglob("000002.*"))
    assert not (tmp_path / "out/overlay.mp4").exists()
    save_image(tmp_path / "out/labels/000001.png", USER_LABEL)
    for overwrite in (False, True):
        with pytest.raises(InputError, match=r"000001\.png was edited") as error_info:
            dalab.propagate(*job, reach=1, overwrite=overwrite)
        assert "`overwrite`" not in str(error_info.value)


def test_overwrite_backs_up_a_set_without_a_record(job, tmp_path):
    dalab.propagate(*job)
    remove_records(tmp_path / "out")
    save_image(tmp_path / "out/labels/000001.png", USER_LABEL)
    expected = read_output_files(tmp_path / "out")
    dalab.propagate(*job, overwrite=True)
    assert read_output_files(tmp_path / "out/.dalab/backup-1") == expected
    assert read_output_files(tmp_path / "out") != expected


def test_interrupted_replacement_keeps_the_old_set_and_continues(job, tmp_path, monkeypatch):
    dalab.propagate(*job[:3], tmp_path / "expected", dense=True)
    dalab.propagate(*job)
    old_files = read_output_files(tmp_path / "out")
    with interrupt_label_write(monkeypatch, 3) as written_paths:
        dalab.propagate(*job, dense=True, overwrite=True)
    assert read_output_files(tmp_path / "out") == old_files
    assert load_classes(tmp_path / "out").names == CLASSES
    dalab.propagate(*job, dense=True, overwrite=True)
    assert read_output_files(tmp_path / "out") == read_output_files(tmp_path / "expected")
    assert len(written_paths) < 6


def test_replacement_from_damaged_input_keeps_the_old_set(job, tmp_path):
    dalab.propagate(*job)
    expected = read_output_files(tmp_path / "out")
    (tmp_path / "frames/000002.png").write_text("not an image")
    with pytest.raises(InputError, match="still holds its previous result"):
        dalab.propagate(*job, overwrite=True)
    assert read_output_files(tmp_path / "out") == expected


def test_continuing_repeats_frames_that_a_power_failure_truncated(job, tmp_path, monkeypatch):
    dalab.propagate(*job[:3], tmp_path / "expected")
    with interrupt_label_write(monkeypatch, 3):
        dalab.propagate(*job)
    (tmp_path / "out/labels/000000.png").write_bytes(b"")
    dalab.propagate(*job)
    assert read_output_files(tmp_path / "out") == read_output_files(tmp_path / "expected")


def test_job_identity_is_content_and_class_names(job, tmp_path):
    frames, keyframes, _, label_set = job
    coverage = dalab.propagate(*job)
    copied_frames = shutil.copytree(frames, tmp_path / "copy", copy_function=shutil.copyfile)
    assert dalab.propagate(copied_frames, keyframes, ClassSet(CLASSES), label_set) == coverage
    with pytest.raises(InputError, match=r"made with other .*classes"):
        dalab.propagate(frames, keyframes, CLASSES[::-1], label_set)
    shutil.copy(frames / "000001.png", frames / "000002.png")
    with pytest.raises(InputError, match="other input files"):
        dalab.propagate(*job)


@pytest.mark.slow
def test_other_weights_with_equal_size_and_time_are_refused(trained_run_directory, job, tmp_path):
    coverage = dalab.pseudo_label(trained_run_directory, job[0], tmp_path / "out")
    copied_run = shutil.copytree(trained_run_directory, tmp_path / "copy", copy_function=shutil.copyfile)
    assert dalab.pseudo_label(copied_run, job[0], tmp_path / "out") == coverage
    other_run = copy_with_other_weights(trained_run_directory, tmp_path / "other")
    with pytest.raises(InputError, match="other model weights"):
        dalab.pseudo_label(other_run, job[0], tmp_path / "out")


@pytest.mark.slow
def test_finished_set_survives_unreadable_input_and_reports_missing_files(
    job, trained_run_directory, tmp_path
):
    label_set = dalab.propagate(*job).folder
    expected = read_output_files(label_set)
    (tmp_path / "bad.mp4").write_text("not a video")
    with pytest.raises(InputError, match=r"bad\.mp4"):
        dalab.pseudo_label(trained_run_directory, tmp_path / "bad.mp4", label_set, overwrite=True)
    (tmp_path / "keys/000001.png").symlink_to(label_set / "labels/000001.png")
    with pytest.raises(InputError, match="would be overwritten"):
        dalab.propagate(*job, overwrite=True)
    (tmp_path / "keys/000001.png").unlink()
    (label_set / "overlay.mp4").unlink()
    dalab.propagate(*job)
    assert read_output_files(label_set) == expected
    assert (label_set / "overlay.mp4").exists()
    (label_set / "labels/000002.png").unlink()
    with pytest.raises(InputError, match=r"000002\.png is missing"):
        dalab.propagate(*job)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["propagate", "pseudo-label"])
def test_interrupted_job_continues_to_the_same_files(command, trained_run_directory, tmp_path, monkeypatch):
    video, keyframes = write_keyframe_clip(tmp_path)

    def run_job(label_set):
        if command == "propagate":
            dalab.propagate(video, keyframes, CLASSES, label_set, overwrite=True)
        else:
            dalab.pseudo_label(trained_run_directory, video, label_set, radius=2, every=2)

    run_job(tmp_path / "expected")
    for write_number in (5, 10, FRAME_COUNT + 4):  # the last is in the second pass
        label_set = tmp_path / str(write_number)
        with interrupt_label_write(monkeypatch, write_number) as written_paths:
            run_job(label_set)
        with pytest.raises(InputError, match="not finished"):
            RoadScenes(CLASSES, images=label_set / "images", labels=label_set / "labels")
        written_count = len(written_paths)
        run_job(label_set)
        assert read_output_files(label_set) == read_output_files(tmp_path / "expected")
        assert len(written_paths) - written_count < 2 * FRAME_COUNT


def test_moved_set_opens_and_a_newer_format_is_refused(job, tmp_path):
    dalab.propagate(*job, overlay=False)
    label_set = shutil.move(tmp_path / "out", tmp_path / "moved")
    assert len(RoadScenes(CLASSES, images=label_set / "images", labels=label_set / "labels")) == 3
    manifest = json.loads((label_set / "manifest.json").read_text())
    (label_set / "manifest.json").write_text(json.dumps({**manifest, "format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        load_classes(label_set)


def test_refusal_of_a_released_set_names_copied_input_as_a_possible_cause(job, tmp_path):
    dalab.propagate(*job)
    manifest_path = tmp_path / "out" / MANIFEST_NAME
    manifest = json.loads(manifest_path.read_text())
    manifest["job"]["input files"] = "0" * 40
    manifest_path.write_text(json.dumps(manifest))
    remove_records(tmp_path / "out")
    with pytest.raises(InputError, match="may be that they were copied"):
        dalab.propagate(*job)
