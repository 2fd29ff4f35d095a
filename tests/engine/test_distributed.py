"""Distributed training and labelling with real processes, over gloo and with the GPU hidden."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import dalab
from dalab.labeling import shards
from tests.utils.clips import CLASSES, render_drive, write_frames, write_video
from tests.utils.configs import build_family_config, build_tiny_config
from tests.utils.processes import (
    HIDDEN_GPU_ENVIRONMENT,
    build_rendezvous_environment,
    run_on_ranks,
    run_process,
    start_process,
    wait_for_exit,
)
from tests.utils.training import (
    assert_same_tensors,
    inject_failure,
    read_saved_step,
    train_from_dict,
    train_on_cpu,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def group_norm_config(synthetic_dataset):
    """A config without batch statistics or dropout, so that splitting a batch changes nothing."""
    norm = dict(type="GN", num_groups=4)
    options = {
        "model.backbone.norm_cfg": norm,
        "model.decode_head": dict(norm_cfg=norm, dropout_ratio=0.0),
        "learner.objectives.mix.views": None,
        "learner.labeler.weighting": dict(type="ConfidentPixels", threshold=0.0),
        "optim_wrapper.optimizer": dict(type="SGD", lr=0.5, momentum=0.9),  # the momentum holds the gradients
        "fast.precision": "float32",
    }
    return build_tiny_config(synthetic_dataset, 3, **options)


@pytest.fixture(scope="module")
def double_batch_run(group_norm_config, tmp_path_factory):
    """The run of `group_norm_config` in one process with twice the batch size."""
    directory = tmp_path_factory.mktemp("double_batch")
    train_on_cpu(
        group_norm_config, directory, {f"streams.{name}.batch_size": 8 for name in ("source", "target")}
    )
    return directory


def assert_runs_close(actual_run, expected_run):
    actual, expected = (load_file(run / "checkpoint.safetensors") for run in (actual_run, expected_run))
    assert_close(actual, expected, atol=2e-4, rtol=0.01)
    # The domain has five frames, so counting one twice would change the scores.
    actual, expected = (json.loads((run / "metrics.json").read_text()) for run in (actual_run, expected_run))
    assert actual["IoU"] == pytest.approx(expected["IoU"], abs=0.05)


def test_dist_train_matches_single_process_training(group_norm_config, double_batch_run, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(group_norm_config.to_dict()))
    environment = os.environ | build_rendezvous_environment() | HIDDEN_GPU_ENVIRONMENT
    environment.update(PORT=environment["MASTER_PORT"], PYTHON=sys.executable)
    script = Path(__file__).parents[2] / "tools/dist_train.sh"
    command = [script, tmp_path / "config.json", "2", "--work-dir", tmp_path / "run"]
    subprocess.run(command, check=True, timeout=200, env=environment)
    assert_runs_close(tmp_path / "run", double_batch_run)


def test_slurm_launcher_matches_single_process_training(group_norm_config, double_batch_run, tmp_path):
    environment = build_rendezvous_environment()
    environment.update(SLURM_NTASKS="2", SLURM_NODELIST="node[1-2]", SLURM_LOCALID="0", PATH=str(tmp_path))
    (tmp_path / "scontrol").write_text(f"#!/bin/sh\necho {environment.pop('MASTER_ADDR')}\necho other\n")
    (tmp_path / "scontrol").chmod(0o755)
    arguments = (group_norm_config.to_dict(), tmp_path / "run", {"launcher": "slurm"})
    processes = [
        start_process(train_from_dict, *arguments, **environment, SLURM_PROCID=rank) for rank in "01"
    ]
    assert [wait_for_exit(process) for process in processes] == [0, 0]
    assert_runs_close(tmp_path / "run", double_batch_run)


@pytest.mark.parametrize(
    ("family", "state_name"), [("sac", "labeler.prior"), ("advent", "discriminator"), ("best", "running")]
)
def test_state_stays_equal_across_ranks(family, state_name, synthetic_dataset, tmp_path):
    config = build_family_config(synthetic_dataset, family, 4, custom_hooks=[dict(type="StateDumpHook")])
    assert run_on_ranks(2, train_from_dict, config.to_dict(), tmp_path) == [0, 0]
    first_state, second_state = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert any(state_name in key and value.any() for key, value in first_state.items())
    assert_close(first_state, second_state, rtol=0, atol=0)


def test_killed_or_signalled_rank_ends_the_job_which_resumes_exactly(synthetic_dataset, tmp_path):
    config = build_family_config(synthetic_dataset, "best", 7, **{"default_hooks.checkpoint.interval": 2})
    config = config.to_dict()
    run = tmp_path / "run"
    assert run_on_ranks(2, train_from_dict, config, tmp_path / "expected") == [0, 0]
    for signal_name, expected_statuses, saved_step in (("SIGKILL", [1, -9], 4), ("SIGTERM", [143, 143], 5)):
        options = inject_failure(signal_name, 4, rank=1)
        assert (
            run_on_ranks(2, train_from_dict, config, run, options, log=tmp_path / "log") == expected_statuses
        )
        assert read_saved_step(run) == saved_step
    assert "Another process" in (tmp_path / "log").read_text()
    assert run_on_ranks(2, train_from_dict, config, run) == [0, 0]
    assert_same_tensors(run, tmp_path / "expected")


def test_all_ranks_reject_a_used_directory_and_replace_it_with_overwrite(synthetic_dataset, tmp_path):
    config = build_tiny_config(synthetic_dataset, 1)
    run = tmp_path / "run"
    train_on_cpu(config, run)
    arguments = (config.to_dict(), run, {"train_cfg.max_iters": 2}, False)
    assert run_on_ranks(2, train_from_dict, *arguments, False, log=tmp_path / "log") == [1, 1]
    assert (tmp_path / "log").read_text().count("already holds a run") == 2
    assert run_on_ranks(2, train_from_dict, *arguments, True) == [0, 0]
    assert read_saved_step(run) == 2


def run_labelling_command(command, output_directory, model, directory, kills_second_rank=False):
    """Run `command`, and append a character to `<output_directory>.<rank>` for each frame saved."""
    save_frame = shards.FrameFiles.save_frame

    def count_and_save_frame(self, labelled):
        if kills_second_rank and os.environ["RANK"] == "1" and labelled.tracked.frame.index == 10:
            os.kill(os.getpid(), signal.SIGKILL)
        with Path(f"{output_directory}.{os.environ.get('RANK')}").open("a") as file:
            file.write(".")
        return save_frame(self, labelled)

    shards.FrameFiles.save_frame = count_and_save_frame
    if command == "propagate":
        dalab.propagate(directory / "videos", directory / "keyframes", CLASSES, output_directory)
    elif command == "pseudo-label":
        dalab.pseudo_label(model, directory / "videos", output_directory, radius=2)
    else:
        paths = dalab.depth(
            directory / "videos", output_directory, labels=directory / "labels", classes=CLASSES
        )
        assert len(paths) == 13


def read_frame_files(directory):
    paths = [*directory.glob("[!.]*/**/*.png"), *directory.glob("*.jsonl")]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.parametrize("command", ["propagate", "pseudo-label", "depth"])
def test_ranks_shard_one_video_and_write_identical_files(command, trained_run_directory, tmp_path):
    images, labels = render_drive(frame_count=13)
    write_video(tmp_path / "videos/c.mp4", images)
    write_frames(tmp_path / "keyframes/c", labels, 4)
    write_frames(tmp_path / "labels/c", labels)
    inputs = (trained_run_directory, tmp_path)
    assert run_process(run_labelling_command, command, tmp_path / "single", *inputs) == 0
    assert run_on_ranks(2, run_labelling_command, command, tmp_path / "sharded", *inputs) == [0, 0]
    expected_files = read_frame_files(tmp_path / "single")
    assert len(expected_files) >= 13
    assert read_frame_files(tmp_path / "sharded") == expected_files
    if command == "depth":
        return
    assert [len((tmp_path / f"sharded.{rank}").read_text()) for rank in range(2)] == [6, 7]
    arguments = (command, tmp_path / "killed", *inputs)
    assert run_on_ranks(2, run_labelling_command, *arguments, True, log=tmp_path / "log") == [1, -9]
    assert run_process(run_labelling_command, *arguments) == 0
    assert read_frame_files(tmp_path / "killed") == expected_files
    assert len((tmp_path / "killed.None").read_text()) <= 5
