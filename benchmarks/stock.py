"""Baselines of whole commands, on MMSegmentation: float32, its pipelines, `IoUMetric`, one PNG a frame.

The public functions take strings, since `benchmarks.timed_call` passes them its command-line arguments.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import mmcv
import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmseg.apis import inference_model
from mmseg.evaluation import IoUMetric
from PIL import Image

from dalab.inference.loading import load_segmentor
from dalab.models.building import build_segmentor
from dalab.runs.run_directory import RunDirectory


def _read_mask(path: Path) -> torch.Tensor:
    return torch.from_numpy(np.array(Image.open(path))).long()


def _iterate_predictions(run_directory: str, input_path: str) -> Iterator[torch.Tensor]:
    """Yield the (H, W) prediction of each frame of a video or an image directory."""
    init_default_scope("mmseg")
    config, classes = RunDirectory(run_directory).read()
    model = load_segmentor(config, classes, run_directory)
    model.cfg = Config(dict(test_pipeline=[dict(type="LoadImageFromFile"), dict(type="PackSegInputs")]))
    if Path(input_path).is_file():
        frames = mmcv.VideoReader(input_path)
    else:
        frames = map(str, sorted(Path(input_path).iterdir()))
    for frame in frames:
        yield inference_model(model, frame).pred_sem_seg.data[0]


def _compute_metrics(predictions: Iterable[torch.Tensor], label_directory: str, class_count: int) -> None:
    metric = IoUMetric()
    metric.dataset_meta = dict(classes=[str(index) for index in range(class_count)])
    for prediction, label_path in zip(predictions, sorted(Path(label_directory).iterdir()), strict=True):
        label = _read_mask(label_path)
        sample = dict(pred_sem_seg=dict(data=prediction[None]), gt_sem_seg=dict(data=label[None]))
        metric.process({}, [sample])
    metric.compute_metrics(metric.results)


def train_model(config_path: str, work_directory: str) -> None:
    """The baseline of `dalab train`, with a supervised config's model, crops, batch size and optimizer."""
    init_default_scope("mmseg")
    config = Config.fromfile(config_path)
    stream = config.streams.source
    class_names = Path(config.classes).read_text().split()
    crop_size = tuple(stream.crop_size)
    config.model.data_preprocessor.size = crop_size
    dataset_config = dict(
        type="BaseSegDataset",
        img_suffix=next(Path(stream.dataset.images).iterdir()).suffix,
        data_prefix=dict(img_path=stream.dataset.images, seg_map_path=stream.dataset.labels),
        metainfo=dict(classes=class_names),
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            dict(type="RandomCrop", crop_size=crop_size),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackSegInputs"),
        ],
    )
    dataloader_config = dict(
        dataset=dataset_config,
        batch_size=stream.batch_size,
        num_workers=2,
        sampler=dict(type="InfiniteSampler"),
    )
    step_count = config.train_cfg.max_iters
    runner = Runner(
        build_segmentor(config.model, len(class_names)),
        work_directory,
        dataloader_config,
        train_cfg=dict(by_epoch=False, max_iters=step_count),
        optim_wrapper=config.optim_wrapper,
        default_hooks=dict(checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=step_count)),
        default_scope="mmseg",
    )
    runner.train()


def predict_labels(run_directory: str, input_path: str, output_directory: str) -> None:
    """The baseline of `dalab predict` and `dalab pseudo-label`."""
    Path(output_directory).mkdir(parents=True)
    for index, prediction in enumerate(_iterate_predictions(run_directory, input_path)):
        Image.fromarray(prediction.byte().numpy()).save(Path(output_directory, f"{index:06d}.png"))


def evaluate_model(run_directory: str, image_directory: str, label_directory: str) -> None:
    """The baseline of `dalab test`."""
    _, classes = RunDirectory(run_directory).read()
    _compute_metrics(_iterate_predictions(run_directory, image_directory), label_directory, len(classes))


def score_predictions(prediction_directory: str, label_directory: str, class_file: str) -> None:
    """The baseline of `dalab score`."""
    predictions = map(_read_mask, sorted(Path(prediction_directory).iterdir()))
    class_count = len(Path(class_file).read_text().split())
    _compute_metrics(predictions, label_directory, class_count)
