"""Holding pseudo-labelled frames out of distillation, to compare the student with its teacher."""

import math
from pathlib import Path

from mmengine.hooks import Hook

from ..datasets import RoadScenes
from ..engine import LearnerRunner
from ..io.classes import ClassSet

HELD_OUT_DIRECTORY_NAME = "held_out"
HELD_OUT_RATIO = 0.05
MAX_BLOCK_COUNT = 4
MAX_SCORED_FRAME_COUNT = 12  # of each source


def select_held_out_indices(frame_count: int) -> set[int]:
    """Return the indices to hold out. They form blocks, since adjacent video frames are nearly equal."""
    held_out_count = int(HELD_OUT_RATIO * frame_count)
    block_count = min(MAX_BLOCK_COUNT, held_out_count)
    return {
        (2 * block_index + 1) * frame_count // (2 * block_count) + offset
        for block_index in range(block_count)
        for offset in range(held_out_count // block_count)
    }


def open_held_out_frames(directory: Path, classes: ClassSet) -> RoadScenes:
    """Return evenly spaced frames of a source's held-out directory, with the teacher's labels."""
    frame_count = len(list(directory.glob("labels/*.png")))
    subset = {"step": math.ceil(frame_count / MAX_SCORED_FRAME_COUNT)}
    return RoadScenes(classes, images=directory / "images", labels=directory / "labels", subset=subset)


class TeacherAgreementHook(Hook):
    """Gives the run's evaluator the frames that were held out of each source."""

    def before_run(self, runner: LearnerRunner) -> None:
        directories = runner.run_directory.pseudo_label_directory.glob(f"*/{HELD_OUT_DIRECTORY_NAME}")
        runner.evaluator.held_out_datasets = [
            open_held_out_frames(directory, runner.classes) for directory in sorted(directories)
        ]
