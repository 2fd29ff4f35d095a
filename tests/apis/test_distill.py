"""`dalab distill`."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import dalab
from dalab import InputError
from dalab.runs.run_directory import RunDirectory
from tests.utils.clips import read_all_images
from tests.utils.configs import build_family_config, build_tiny_config
from tests.utils.datasets import save_image
from tests.utils.training import limit_planned_steps, read_visible_files

pytestmark = pytest.mark.slow


def test_student_agrees_with_its_teacher(trained_run_directory, synthetic_dataset, tmp_path, run_cli):
    run = tmp_path / "student"
    sources = [synthetic_dataset / name / "images" for name in ("target", "source")]
    arguments = ["distill", trained_run_directory, *sources, "--student", "tiny", "--out", run]
    with limit_planned_steps(60):
        assert run_cli(*arguments)[0] == 0
    dalab.predict(run, sources[0], tmp_path / "student_labels")
    dalab.predict(trained_run_directory, sources[0], tmp_path / "teacher_labels")
    assert (
        read_all_images(tmp_path / "student_labels") == read_all_images(tmp_path / "teacher_labels")
    ).mean() > 0.6

    expected_weights = {key: value.clone() for key, value in load_file(run / "model.safetensors").items()}
    assert "already holds a run" in run_cli(*arguments)[0]
    assert "other student" in run_cli(*arguments, "--student", "enet", "--resume")[0]
    assert "Did you mean 'enet'" in run_cli(*arguments, "--student", "ent", "--overwrite")[0]
    assert run_cli(*arguments, "--resume")[0] == 0
    torch.testing.assert_close(load_file(run / "model.safetensors"), expected_weights, rtol=0, atol=0)
    assert "would be replaced" in run_cli("distill", run, sources[0], "--out", run, "--overwrite")[0]


def test_agreement_is_scored_on_frames_outside_training(trained_run_directory, synthetic_dataset, tmp_path):
    images = [Image.open(path) for path in sorted((synthetic_dataset / "target/images").iterdir())]
    for index in range(48):
        save_image(tmp_path / f"frames/{index:02d}.png", np.roll(images[index % 12], 5 * (index // 12), 1))
    run = tmp_path / "run"
    with limit_planned_steps(30):
        report = dalab.distill(trained_run_directory, tmp_path / "frames", student="tiny", out=run)
    held_out = run / "taught/0/held_out"
    held_out_names = {path.name for path in (held_out / "images").iterdir()}
    training_names = {path.name for path in (run / "taught/0/images").iterdir()}
    assert len(held_out_names) == 2
    assert len(training_names - held_out_names) == 46

    dalab.predict(run, held_out / "images", tmp_path / "predictions")
    expected = read_all_images(tmp_path / "predictions/labels") == read_all_images(held_out / "labels")
    agreement = report.observations.teacher_agreement
    assert agreement.scores["aAcc"] == pytest.approx(100 * expected.mean(), abs=0.1)
    assert f"{agreement.scores['mIoU']:.1f} mIoU" in (run / "report.html").read_text()


def test_frozen_student_trains_on_cached_tokens(trained_run_directory, synthetic_dataset, tmp_path):
    student = tmp_path / "student.py"
    student.write_text(f"model = {build_family_config(synthetic_dataset, 'fit', 1).model.to_dict()}")
    run = RunDirectory(tmp_path / "run")
    with limit_planned_steps(40):
        dalab.distill(
            trained_run_directory, synthetic_dataset / "target/images", student=student, out=run.path
        )
    losses = [line["train/loss"] for line in run.read_history()]
    assert run.read()[0]["streams"]["taught"]["views"] == 12 * 12
    assert losses[-1] < losses[0]


def run_distill(teacher, frames, output_directory, **options):
    with limit_planned_steps(2):
        dalab.distill(teacher, frames, student="tiny", out=output_directory, **options)


@pytest.fixture(scope="module")
def distilled_run(trained_run_directory, synthetic_dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("distilled")
    run_distill(trained_run_directory, synthetic_dataset / "target/images", directory)
    return directory


@pytest.fixture
def run(distilled_run, tmp_path):
    return shutil.copytree(distilled_run, tmp_path / "run")


@pytest.fixture
def frames(synthetic_dataset, tmp_path):
    return shutil.copytree(synthetic_dataset / "target/images", tmp_path / "frames")


def test_resume_accepts_moved_inputs_and_rejects_changed_ones(
    run, frames, distilled_run, trained_run_directory, tmp_path
):
    teacher = shutil.copytree(trained_run_directory, tmp_path / "teacher")
    run_distill(teacher, frames, run, resume=True)
    with pytest.raises(InputError, match="content of teacher has changed"):
        run_distill(distilled_run, frames, run, resume=True)
    with pytest.raises(InputError, match="`scale` is"):
        run_distill(teacher, frames, run, resume=True, scale=(64, 32))
    min(frames.iterdir()).unlink()
    with pytest.raises(InputError, match="content of source 1 has changed"):
        run_distill(teacher, frames, run, resume=True)


def test_overwrite_keeps_the_run_on_a_damaged_frame_or_a_corrected_label(run, frames, trained_run_directory):
    expected_files = read_visible_files(run)
    (frames / "z.png").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"z\.png"):
        run_distill(trained_run_directory, frames, run, overwrite=True)
    assert read_visible_files(run) == expected_files
    assert dalab.load(run)
    assert len(list((run / "taught/0/images").iterdir())) == 12
    (run / "taught/0/labels/000003.png").write_bytes(b"corrected")
    with pytest.raises(InputError, match=r"000003\.png was edited"):
        run_distill(trained_run_directory, frames, run, overwrite=True)


def test_overwrite_leaves_no_stale_frames_or_config(run, frames, trained_run_directory, synthetic_dataset):
    for path in sorted(frames.iterdir())[3:]:
        path.unlink()
    run_distill(trained_run_directory, frames, run, overwrite=True)
    assert len(list((run / "taught/0/labels").iterdir())) == 3
    dataset = json.loads((run / "config.json").read_text())["streams"]["taught"]["dataset"]
    assert dataset["labels"] == str(run.resolve() / "taught/0/labels")
    run_distill(trained_run_directory, frames, run, resume=True)

    dalab.train(run / "config.json", run, overwrite=True)  # it trains on `taught`, which therefore stays
    assert len(list((run / "taught/0/labels").iterdir())) == 3
    assert (run / "config.json").exists()
    dalab.train(build_tiny_config(synthetic_dataset, 1), run, overwrite=True)
    assert not (run / "config.json").exists()
    assert not (run / "taught").exists()
