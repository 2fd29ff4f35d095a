"""Which changes of the config and the data a resumed run accepts."""

import shutil

import pytest

import dalab
from dalab import InputError
from dalab.runs.run_directory import RunDirectory
from tests.utils.configs import build_tiny_config
from tests.utils.training import assert_same_tensors, read_saved_step, read_visible_files

pytestmark = pytest.mark.slow


@pytest.fixture
def run(trained_run_directory, tmp_path):
    return shutil.copytree(trained_run_directory, tmp_path / "run")


def test_used_directory_is_unchanged_by_rejected_commands(run, trained_run_directory, synthetic_dataset):
    expected_files = read_visible_files(run)
    config = build_tiny_config(synthetic_dataset, 120)
    for options, arguments, message in (
        ({}, {}, "already holds a run"),
        ({}, dict(resume=True, overwrite=True), "Choose one"),
        (
            {"learner.teacher.decay": 0.5},
            dict(resume=True),
            r"learner\.teacher\.decay was 0\.99 and is now 0\.5",
        ),
        ({"train_cfg.max_iters": 60}, dict(resume=True), "max_iters was 120 and is now 60"),
        ({"streams.source.crop_size": (32, 32)}, dict(overwrite=True), "crop_size"),
    ):
        with pytest.raises(InputError, match=message):
            dalab.train(config, run, options, **arguments)
    with RunDirectory(run).lock(), pytest.raises(InputError, match="Another process"):
        dalab.train(config, run, overwrite=True)
    assert read_visible_files(run) == expected_files
    dalab.train(config, run, resume=True)
    assert_same_tensors(run, trained_run_directory)


def test_moved_data_resumes_and_changed_data_is_rejected(run, synthetic_dataset, tmp_path):
    dataset = shutil.copytree(synthetic_dataset, tmp_path / "moved", copy_function=shutil.copy)
    dalab.train(build_tiny_config(dataset, 121), run, resume=True)
    assert read_saved_step(run) == 121
    expected_files = read_visible_files(run)

    min((dataset / "target/images").iterdir()).unlink()
    with pytest.raises(InputError, match=r"content of streams\.target has changed"):
        dalab.train(build_tiny_config(dataset, 122), run, resume=True)
    first_label, second_label = sorted((dataset / "source/labels").iterdir())[:2]
    shutil.copy(first_label, second_label)
    with pytest.raises(InputError, match=r"content of streams\.source has changed"):
        dalab.train(build_tiny_config(dataset, 121), run, resume=True)
    assert read_visible_files(run) == expected_files
