"""Accuracy and speed of video labelling, on CamVid's `val` split: one clip in which every frame is labelled.

    python -m benchmarks.video propagate [--frames 31]
    python -m benchmarks.video pseudo-label RUN [--frames 31]

`--frames 31` uses only the development frames. Times cover the whole call: reading the frames, loading the
model and writing every file.
"""

import itertools
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

import dalab
from benchmarks.common import Row, create_argument_parser, describe_hardware, print_table
from dalab.datasets import RoadScenes
from dalab.evaluation import compute_scores
from dalab.io.classes import CAMVID
from dalab.io.images import read_image
from dalab.io.masks import MaskReader, write_label
from dalab.ops.confusion import compute_confusion_matrix
from dalab.video.flow import warp_by_flow

CLASS_COUNT = len(CAMVID)
KEYFRAME_INTERVALS = (10, 20)
MAX_REPETITION_COUNT = 3
REPETITION_TIME_LIMIT = 12  # seconds, after which a job is not repeated
# Labels a clip, and writes the masks to `<out>/labels`. It is called with the keyword argument `out`.
LabellingJob = Callable[..., object]

read_label = MaskReader(CAMVID)


@dataclass(frozen=True)
class Workspace:
    """A temporary directory with a copy of the clip's images, and the path of each frame's ground truth."""

    directory: Path
    label_paths: Sequence[Path]

    @property
    def image_directory(self) -> Path:
        return self.directory / "frames"


def create_workspace(directory: Path, frame_count: int) -> Workspace:
    """Copy the first `frame_count` images of the clip below `directory`."""
    frames = RoadScenes(CAMVID, "camvid", "val").frames[:frame_count]
    workspace = Workspace(directory, [frame.label.path for frame in frames if frame.label])
    workspace.image_directory.mkdir()
    for frame in frames:
        shutil.copy(frame.image, workspace.image_directory)
    return workspace


def propagate_by_warping(image_directory: Path, keyframe_directory: Path, out: Path) -> None:
    """The baseline of `dalab.propagate`, for the frames between keyframes.

    One-hot labels are warped frame by frame with full-resolution DIS flow, forwards and backwards, and the
    two directions are blended linearly by the distance to their keyframes.
    """
    image_paths = sorted(image_directory.iterdir())
    flow_estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow_estimator.setFinestScale(0)
    grey_images = [cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY) for path in image_paths]
    label_names = [f"{path.stem}.png" for path in image_paths]
    keyframe_labels = {
        index: read_label(keyframe_directory / name)
        for index, name in enumerate(label_names)
        if (keyframe_directory / name).exists()
    }
    one_hot_table = np.eye(CLASS_COUNT + 1, dtype=np.float32)  # the last channel is for ignored pixels
    for start_index, end_index in itertools.pairwise(keyframe_labels):
        frame_indices = range(start_index + 1, end_index)
        blended_scores: dict[int, np.ndarray] = {}
        for keyframe_index, direction in ((start_index, 1), (end_index, -1)):
            scores = one_hot_table[keyframe_labels[keyframe_index].clip(max=CLASS_COUNT)]
            for index in frame_indices[::direction]:
                previous_image = grey_images[index - direction]
                flow = flow_estimator.calc(grey_images[index], previous_image, None)  # type: ignore[call-overload]
                scores = np.dstack([warp_by_flow(chunk.copy(), flow) for chunk in np.dsplit(scores, 3)])
                weight = 1 - abs(index - keyframe_index) / (end_index - start_index)
                if index in blended_scores:
                    blended_scores[index] += scores * weight
                else:
                    blended_scores[index] = scores * weight
        for index, scores in blended_scores.items():
            label = scores[..., :CLASS_COUNT].argmax(2).astype(np.uint8)
            write_label(out / "labels" / label_names[index], label, CAMVID)


def measure_job(job: LabellingJob, workspace: Workspace, scored_label_paths: Sequence[Path]) -> Row:
    """Time `job`, and score its masks of the frames in `scored_label_paths`.

    Returns:
        The mIoU if every pixel has a class, the percentage of pixels that have one, the percentage of those
        that are wrong, and the median frame rate.
    """
    timings: list[float] = []
    while len(timings) < MAX_REPETITION_COUNT and sum(timings) < REPETITION_TIME_LIMIT:
        output_directory = Path(tempfile.mkdtemp(dir=workspace.directory))
        start_time = time.perf_counter()
        job(out=output_directory)
        timings.append(time.perf_counter() - start_time)
    frame_rate = len(workspace.label_paths) / statistics.median(timings)

    confusion_matrices = []
    for label_path in scored_label_paths:
        label = torch.from_numpy(read_label(label_path))
        prediction = torch.from_numpy(read_label(output_directory / "labels" / label_path.name))
        confusion_matrices.append(compute_confusion_matrix(label, prediction, CLASS_COUNT))
    confusion_matrix = np.sum(confusion_matrices, axis=0)
    pixel_count = confusion_matrix.sum()
    predicted_count = confusion_matrix[:, :-1].sum()  # the last column counts the pixels without a class
    is_dense = predicted_count == pixel_count
    return [
        f"{compute_scores(confusion_matrix, CAMVID)['mIoU']:.1f}" if is_dense else "",
        f"{100 * predicted_count / pixel_count:.1f}",
        f"{100 - 100 * confusion_matrix.trace() / predicted_count:.2f}",
        f"{frame_rate:.1f}",
    ]


def measure_propagation(workspace: Workspace) -> list[Row]:
    """Compare `dalab.propagate` with the baseline, on the frames between two keyframes."""
    rows = []
    for interval in KEYFRAME_INTERVALS:
        keyframe_directory = workspace.directory / f"keys{interval}"
        keyframe_directory.mkdir()
        for label_path in workspace.label_paths[::interval]:
            shutil.copy(label_path, keyframe_directory)
        last_keyframe_index = (len(workspace.label_paths) - 1) // interval * interval
        scored_label_paths = [
            workspace.label_paths[index] for index in range(last_keyframe_index) if index % interval != 0
        ]
        propagate = partial(dalab.propagate, workspace.image_directory, keyframe_directory, "camvid")
        jobs: dict[str, LabellingJob] = {
            "plain warping": partial(propagate_by_warping, workspace.image_directory, keyframe_directory),
            "propagate --dense": partial(propagate, dense=True),
            "propagate": propagate,
        }
        for name, job in jobs.items():
            rows.append(
                [f"{name}, keyframe every {interval}", *measure_job(job, workspace, scored_label_paths)]
            )
    return rows


def measure_pseudo_labelling(workspace: Workspace, model: Path) -> list[Row]:
    """Compare the options of `dalab.pseudo_label` with `dalab.predict`, on all frames."""
    dalab.predict(model, next(workspace.image_directory.iterdir()), workspace.directory / "warm-up")
    pseudo_label = partial(dalab.pseudo_label, model, workspace.image_directory)
    dense = partial(pseudo_label, dense=True)
    jobs: dict[str, LabellingJob] = {
        "predict": partial(dalab.predict, model, workspace.image_directory),
        "--dense --radius 0": partial(dense, radius=0),
        "--dense": dense,
        "--dense --every 5": partial(dense, every=5),
        "--dense --fast": partial(dense, every=10),
        "--dense --flip --zooms 0.75,1,1.25": partial(dense, flip=True, zooms=(0.75, 1, 1.25)),
        "default": pseudo_label,
    }
    return [[name, *measure_job(job, workspace, workspace.label_paths)] for name, job in jobs.items()]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("command", choices=["propagate", "pseudo-label"])
    parser.add_argument("model", nargs="?", type=Path, help="The teacher of pseudo-label.")
    parser.add_argument("--frames", type=int, default=61, help="The number of frames, from the clip's start.")
    arguments = parser.parse_args()
    if arguments.command == "pseudo-label" and arguments.model is None:
        parser.error("pseudo-label requires a model")
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = create_workspace(Path(temporary_directory), arguments.frames)
        if arguments.command == "propagate":
            rows = measure_propagation(workspace)
        else:
            rows = measure_pseudo_labelling(workspace, arguments.model)
    header = ["labels", "mIoU", "% of pixels kept", "% of those wrong", "frames per second"]
    print_table(f"{len(workspace.label_paths)} frames of 480x360; {describe_hardware('cpu')}", header, rows)


if __name__ == "__main__":
    main()
