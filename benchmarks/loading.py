"""Time to load a 512x512 training crop of a 2048x1024 PNG frame, against MMSegmentation's data pipeline.

    python -m benchmarks.loading [--cityscapes DIRECTORY]

Both sides rescale, crop with `cat_max_ratio` 0.75, flip and return tensors, in one process. Without
`--cityscapes`, the frames are generated.
"""

import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path

import cv2
from mmengine.registry import init_default_scope
from mmseg.datasets import BaseSegDataset

from benchmarks.common import (
    Row,
    create_argument_parser,
    describe_hardware,
    measure_seconds_per_call,
    print_table,
)
from benchmarks.inputs import Size, render_street_frame
from dalab.datasets import RoadScenes, Stream, prepare_datasets
from dalab.io.classes import CITYSCAPES

FRAME_COUNT = 8
FRAME_SIZE = (2048, 1024)
CROP_SIZE = (512, 512)
MAX_CLASS_RATIO = 0.75
ROUND_COUNT = 5


def write_frames(directory: Path, cityscapes_root: Path | None) -> None:
    """Write images and labels. The labels hold training ids, which the upstream pipeline requires."""
    dataset = RoadScenes("cityscapes", "cityscapes", "train", cityscapes_root) if cityscapes_root else None
    (directory / "images").mkdir()
    (directory / "labels").mkdir()
    for index in range(FRAME_COUNT):
        image_path = directory / f"images/{index}.png"
        if dataset is None:
            image, label = render_street_frame(index, FRAME_SIZE)
            cv2.imwrite(str(image_path), image[..., ::-1])
        else:
            label = dataset.load(index)["label"]
            shutil.copy(dataset.frames[index].image, image_path)
        cv2.imwrite(str(directory / f"labels/{index}.png"), label)


def build_upstream_dataset(directory: Path, scale: Size | None) -> BaseSegDataset:
    """Return the files of `write_frames` with MMSegmentation's training pipeline."""
    resize = [{"type": "Resize", "scale": scale, "keep_ratio": True}] if scale else []
    pipeline = [
        {"type": "LoadImageFromFile"},
        {"type": "LoadAnnotations"},
        *resize,
        {"type": "RandomCrop", "crop_size": CROP_SIZE, "cat_max_ratio": MAX_CLASS_RATIO},
        {"type": "RandomFlip", "prob": 0.5},
        {"type": "PackSegInputs"},
    ]
    return BaseSegDataset(
        img_suffix=".png",
        data_prefix={"img_path": str(directory / "images"), "seg_map_path": str(directory / "labels")},
        metainfo={"classes": CITYSCAPES.names},
        pipeline=pipeline,
    )


def measure_loading(directory: Path, scale: Size | None) -> Row:
    """Time both pipelines on the files of `write_frames`, rescaled to `scale` before cropping."""
    upstream_dataset = build_upstream_dataset(directory, scale)
    sample_indices = itertools.count()

    def load_upstream_sample() -> object:
        return upstream_dataset[next(sample_indices) % FRAME_COUNT]

    upstream_seconds = measure_seconds_per_call(load_upstream_sample, ROUND_COUNT, FRAME_COUNT)

    dataset = RoadScenes("cityscapes", images=directory / "images", labels=directory / "labels", scale=scale)
    stream = Stream(dataset, CROP_SIZE, batch_size=1, max_class_share=MAX_CLASS_RATIO)

    def load_dalab_sample() -> object:
        return stream.get_batch((0,), next(sample_indices))

    uncached_seconds = measure_seconds_per_call(load_dalab_sample, ROUND_COUNT, FRAME_COUNT)
    start_time = time.perf_counter()
    prepare_datasets([dataset])
    cache_fill_seconds = (time.perf_counter() - start_time) / FRAME_COUNT
    cached_seconds = measure_seconds_per_call(load_dalab_sample, ROUND_COUNT, 10 * FRAME_COUNT)

    width, height = scale or FRAME_SIZE
    timings = (upstream_seconds, cached_seconds, uncached_seconds, cache_fill_seconds)
    timing_cells = [f"{1000 * seconds:.2f}" for seconds in timings]
    return [f"{width}x{height}", *timing_cells, f"{upstream_seconds / cached_seconds:.0f}x"]


def run_benchmark(cityscapes_root: Path | None = None) -> None:
    """Print the table, for Cityscapes' first frames or for generated ones. This changes `DALAB_CACHE`."""
    init_default_scope("mmseg")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        os.environ["DALAB_CACHE"] = str(directory / "cache")
        write_frames(directory, cityscapes_root)
        rows = [measure_loading(directory, scale) for scale in (None, (1024, 512))]
    frame_source = "Cityscapes" if cityscapes_root else "generated"
    header = ["cropped at", "upstream", "cached", "uncached", "cache fill, per frame", "speedup when cached"]
    print_table(f"ms per crop of {frame_source} frames; {describe_hardware('cpu')}", header, rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--cityscapes", type=Path, help="The root directory of the dataset.")
    run_benchmark(parser.parse_args().cityscapes)


if __name__ == "__main__":
    main()
