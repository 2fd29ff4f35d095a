"""Every network under one protocol: accuracy after a short CamVid schedule, cost, and speed once exported.

    python -m benchmarks.networks learn
    python -m benchmarks.networks profile
    python -m benchmarks.networks export bisenetv2 stdc1

`export` uses the weights of `learn`. Finished runs and ONNX files in `--out` are reused.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from mmengine.config import Config
from mmseg.structures import SegDataSample

import dalab
from benchmarks.common import (
    NO_HUGE_PAGES_ENVIRONMENT,
    Row,
    create_argument_parser,
    describe_hardware,
    is_run_finished,
    measure_seconds_per_call,
    print_table,
    read_run_metrics,
)
from dalab.datasets import RoadScenes
from dalab.inference.loading import load_segmentor
from dalab.inference.onnx_model import OnnxModel
from dalab.inference.runtimes import RUNTIMES
from dalab.io.images import resize_image
from dalab.models.building import has_pretrained_weights, strip_pretrained_weights
from dalab.runs.config import load_config, load_student_config
from dalab.runs.run_directory import RunDirectory
from dalab.utils.logging import get_quiet_logger

REAL_TIME_NETWORKS = [
    "enet",
    "espnet",
    "linknet_r18",
    "swiftnet_r18",
    "shelfnet_r18",
    "sfnet_r18",
    "liteseg_mobilenetv2",
]
REFERENCE_NETWORKS = ["fcn8s_vgg16", "segnet_vgg16", "parsenet_vgg16", "sanet_r50", "gscnn_r50"]
UPSTREAM_NETWORKS = ["bisenetv2", "stdc1", "ddrnet23s"]
NETWORKS_WITHOUT_NORMALIZATION = ("fcn8s_vgg16", "parsenet_vgg16")
WIDTH = 1024
HEIGHT = 512


def build_training_config(student: str, step_count: int, random_weights: bool) -> Config:
    """Return a supervised CamVid config for `student`, evaluated on every 8th frame of `val`."""
    config = load_config("camvid/full_source_only_r18.py")
    config.model = load_student_config(student).model
    if random_weights:
        config.model.backbone = strip_pretrained_weights(config.model.backbone)
    config.domains = dict(clip=dict(name="camvid", split="val", subset=dict(step=8)))
    config.streams.source.crop_size = (128, 128)
    config.visualizer.vis_backends = []
    config.train_cfg.max_iters = step_count
    config.param_scheduler[0].end = 20
    head_lr_multiplier = 1
    if student in NETWORKS_WITHOUT_NORMALIZATION:  # they diverge at higher rates
        learning_rate = 1e-4
    elif has_pretrained_weights(config.model):
        learning_rate = 4e-4
        head_lr_multiplier = 10
    else:
        learning_rate = 4e-3
    config.optim_wrapper.optimizer.lr = learning_rate
    config.optim_wrapper.paramwise_cfg.custom_keys.head.lr_mult = head_lr_multiplier
    return config


def measure_accuracy(student: str, arguments: argparse.Namespace) -> Row:
    """The job `learn`: train `student` unless its run is finished, and return its scores."""
    run_directory = arguments.out / student
    if not is_run_finished(run_directory):
        config = build_training_config(student, arguments.steps, arguments.random)
        dalab.train(config, run_directory, overwrite=True)
    stored_config, _ = RunDirectory(run_directory).read()
    metrics = read_run_metrics(run_directory)
    initialization = "ImageNet" if has_pretrained_weights(stored_config["model"]) else "random"
    step_count = stored_config["train_cfg"]["max_iters"]
    return [student, initialization, str(step_count), f"{metrics['mIoU']:.1f}", f"{metrics['aAcc']:.1f}"]


def measure_cost(student: str, arguments: argparse.Namespace) -> Row:
    """The job `profile`: return the parameters, FLOPs, latency and peak memory of `student`."""
    profile = dalab.profile(student, (WIDTH, HEIGHT))
    return [
        student,
        f"{profile.parameters / 1e6:.2f}",
        f"{(profile.flops or 0) / 1e9:.1f}",
        f"{profile.milliseconds:.0f}",
        f"{profile.peak_bytes / 1e6:.0f}",
    ]


def load_sample_images() -> list[np.ndarray]:
    """Return three RGB images of CamVid's `val` split, resized to `WIDTH` x `HEIGHT`."""
    dataset = RoadScenes("camvid", "camvid", "val")
    return [resize_image(dataset.load(index)["image"], WIDTH, HEIGHT) for index in (0, 30, 60)]


@torch.no_grad()
def measure_upstream_inference(run_directory: Path) -> tuple[float, np.ndarray]:
    """Run MMSegmentation's `test_step` in float32 on decoded frames, from normalisation to the argmax.

    Returns:
        The seconds for one frame, and the (3, H, W) predictions of `load_sample_images`.
    """
    get_quiet_logger("benchmark")
    config, classes = RunDirectory(run_directory).read()
    model = load_segmentor(config, classes, run_directory)
    images = load_sample_images()

    def predict_labels(image: np.ndarray) -> np.ndarray:
        sample = SegDataSample(metainfo=dict(ori_shape=(HEIGHT, WIDTH), img_shape=(HEIGHT, WIDTH)))
        bgr_input = torch.from_numpy(image[..., ::-1].transpose(2, 0, 1).copy())
        [result] = model.test_step(dict(inputs=[bgr_input], data_samples=[sample]))
        return result.pred_sem_seg.data[0].numpy()

    predictions = np.stack([predict_labels(image) for image in images])
    return measure_seconds_per_call(partial(predict_labels, images[0]), round_count=3), predictions


@cache
def get_upstream_executor() -> ProcessPoolExecutor:
    """Return a worker process without transparent huge pages, for the baseline."""
    executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, NO_HUGE_PAGES_ENVIRONMENT):
        executor.submit(int).result()  # the first task starts the worker, which inherits the environment
    return executor


def measure_export(student: str, arguments: argparse.Namespace) -> Row:
    """The job `export`: return each ONNX runtime's speedup over upstream, and its pixel agreement with it."""
    run_directory = arguments.out / student
    images = load_sample_images()
    upstream_future = get_upstream_executor().submit(measure_upstream_inference, run_directory)
    upstream_seconds, upstream_predictions = upstream_future.result()
    expected = torch.from_numpy(upstream_predictions)
    onnx_path = run_directory / "model.onnx"
    if not onnx_path.exists():
        dalab.export(run_directory, onnx_path)
    row = [student, f"{1000 * upstream_seconds:.0f}"]
    for runtime in RUNTIMES:
        predictor = OnnxModel(onnx_path).build_predictor(runtime)
        actual = torch.stack([predictor(image, (HEIGHT, WIDTH)) for image in images])
        seconds = measure_seconds_per_call(partial(predictor, images[0], (HEIGHT, WIDTH)), round_count=7)
        agreement = (actual == expected).float().mean().item()
        row.append(f"{upstream_seconds / seconds:.1f}x, {agreement:.2%}")
    return row


def main() -> None:
    jobs = {
        "learn": (measure_accuracy, ["initialisation", "steps", "mIoU", "pixel accuracy"]),
        "profile": (measure_cost, ["parameters, M", "GFLOPs", "ms", "peak MB"]),
        "export": (measure_export, ["upstream, ms", *RUNTIMES]),
    }
    all_networks = [*REAL_TIME_NETWORKS, *REFERENCE_NETWORKS, *UPSTREAM_NETWORKS]
    parser = create_argument_parser(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("students", nargs="*", default=all_networks, help="By default, all networks.")
    parser.add_argument("--steps", type=int, default=200, help="The training steps of `learn`.")
    parser.add_argument("--random", action="store_true", help="Train without pretrained weights.")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/networks"))
    arguments = parser.parse_args()
    measure_network, header = jobs[arguments.job]
    rows = [measure_network(student, arguments) for student in arguments.students]
    print_table(describe_hardware("cpu"), ["network", *header], rows)


if __name__ == "__main__":
    main()
