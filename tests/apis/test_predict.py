"""What `dalab.predict` adds to, replaces in and refuses to change in its output directory."""

import shutil

import numpy as np
import pytest

import dalab
from dalab import InputError
from dalab.inference import clip_prediction
from dalab.io.output_directory import read_output_classes
from tests.utils.clips import CLASSES, render_drive, write_frames, write_video
from tests.utils.datasets import save_image
from tests.utils.label_sets import copy_with_other_weights, read_output_files, remove_records

pytestmark = pytest.mark.slow

USER_LABEL = np.ones((48, 64), np.uint8)


@pytest.fixture
def images():
    return render_drive(frame_count=4, size=(64, 48))[0]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("label_name", ["000000.png", "other.png"])
def test_user_labels_are_neither_replaced_nor_mixed(
    label_name, overwrite, trained_run_directory, images, tmp_path
):
    write_frames(tmp_path / "images", images)
    save_image(tmp_path / "labels" / label_name, USER_LABEL)
    expected_paths = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=f"{label_name} was not written") as error_info:
        dalab.predict(trained_run_directory, tmp_path / "images", tmp_path, overwrite=overwrite)
    assert "`overwrite`" not in str(error_info.value)
    assert set(tmp_path.rglob("*")) == expected_paths


def test_overwrite_replaces_only_the_same_input(trained_run_directory, images, tmp_path):
    out = tmp_path / "out"
    dalab.predict(trained_run_directory, write_video(tmp_path / "a.mp4", images), out)
    dalab.predict(trained_run_directory, write_frames(tmp_path / "frames", images[:2]), out)
    dalab.predict(trained_run_directory, write_video(tmp_path / "b.mp4", images[:1]), out, overwrite=True)
    save_image(out / "labels/a/notes.png", USER_LABEL)
    dalab.predict(trained_run_directory, write_video(tmp_path / "a.mp4", images[:1]), out, overwrite=True)
    (tmp_path / "frames/000001.png").unlink()
    dalab.predict(trained_run_directory, tmp_path / "frames", out, overwrite=True)
    expected_names = {"a/000000.png", "a/notes.png", "b/000000.png", "000000.png"}
    assert set(read_output_files(out / "labels")) == expected_names
    assert read_output_classes(out / "labels/a").names == CLASSES
    save_image(out / "labels/b/000000.png", USER_LABEL)
    with pytest.raises(InputError, match=r"000000\.png was edited"):
        dalab.predict(trained_run_directory, tmp_path / "b.mp4", out, overwrite=True)


def test_predictions_of_two_models_are_not_mixed(trained_run_directory, images, tmp_path):
    out = tmp_path / "out"
    first_image, second_image = (save_image(tmp_path / name, images[0]) for name in ("a.png", "b.png"))
    other_run = copy_with_other_weights(trained_run_directory, tmp_path / "other")
    dalab.predict(trained_run_directory, first_image, out)
    with pytest.raises(InputError, match="another model"):
        dalab.predict(other_run, second_image, out)
    dalab.predict(other_run, second_image, out, overwrite=True)
    assert set(read_output_files(out)) == {"labels/b.png"}
    assert set(read_output_files(out / ".dalab/backup-1")) == {"labels/a.png"}


def test_failed_replacement_keeps_the_old_predictions(trained_run_directory, images, tmp_path, monkeypatch):
    frames = write_frames(tmp_path / "frames", images)
    out = tmp_path / "out"
    dalab.predict(trained_run_directory, frames, out)
    expected = read_output_files(out)
    write_frames(frames, images[::-1])
    (frames / "000003.png").write_text("not an image")
    with pytest.raises(InputError, match="still holds its previous result"):
        dalab.predict(trained_run_directory, frames, out, overwrite=True)
    monkeypatch.setattr(clip_prediction, "write_label", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dalab.predict(trained_run_directory, frames, out, overwrite=True)
    assert read_output_files(out) == expected


def test_overwrite_backs_up_predictions_without_a_record(trained_run_directory, images, tmp_path):
    frames = write_frames(tmp_path / "frames", images[:2])
    out = tmp_path / "out"
    dalab.predict(trained_run_directory, frames, out)
    remove_records(out)
    (out / ".predicted").touch()
    shutil.copy(out / "labels/000001.png", out / "labels/000000.png")
    expected = read_output_files(out / "labels")
    with pytest.raises(InputError, match="exists"):
        dalab.predict(trained_run_directory, frames, out)
    assert read_output_files(out / "labels") == expected
    dalab.predict(trained_run_directory, frames / "000000.png", out, overwrite=True)
    assert read_output_classes(out) is None  # 000001.png is of an unknown model
    assert read_output_files(out / ".dalab/backup-1/labels") == {"000000.png": expected["000000.png"]}
    dalab.predict(trained_run_directory, frames, out, overwrite=True)
    assert read_output_classes(out).names == CLASSES


def test_symlinked_label_directory_is_refused(trained_run_directory, images, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/labels").symlink_to(tmp_path / "outside")
    with pytest.raises(InputError, match="link"):
        dalab.predict(trained_run_directory, save_image(tmp_path / "a.png", images[0]), tmp_path / "out")
    assert not any((tmp_path / "outside").iterdir())


def test_overwrite_removes_only_unedited_labels_that_the_source_lost(trained_run_directory, images, tmp_path):
    video_path = write_video(tmp_path / "old.mp4", images[:2])
    source = tmp_path / "source"
    source.mkdir()
    video_path = video_path.rename(source / "old.mp4")
    dalab.predict(trained_run_directory, source, tmp_path / "out")
    out = shutil.move(tmp_path / "out", tmp_path / "moved/out")
    save_image(out / "labels/old/000000.png", USER_LABEL)
    video_path.rename(source / "new.mp4")
    dalab.predict(trained_run_directory, source, out, overwrite=True)
    assert set(read_output_files(out / "labels")) == {"old/000000.png", "new/000000.png", "new/000001.png"}


def test_unverified_label_without_a_frame_stays_when_the_model_changes(
    trained_run_directory, images, tmp_path
):
    image_path = save_image(tmp_path / "a.png", images[0])
    out = tmp_path / "out"
    dalab.predict(trained_run_directory, image_path, out)
    remove_records(out)
    (out / ".predicted").touch()
    shutil.copy(out / "labels/a.png", out / "labels/user.png")
    for run in (trained_run_directory, copy_with_other_weights(trained_run_directory, tmp_path / "other")):
        dalab.predict(run, image_path, out, overwrite=True)
    assert set(read_output_files(out / "labels")) == {"a.png", "user.png"}


def test_pseudo_label_names_predict_as_the_owner_of_the_labels(trained_run_directory, images, tmp_path):
    frames = write_frames(tmp_path / "frames", images[:1])
    dalab.predict(trained_run_directory, frames, tmp_path / "out")
    with pytest.raises(InputError, match="output of `dalab predict`"):
        dalab.pseudo_label(trained_run_directory, frames, tmp_path / "out", overwrite=True)
