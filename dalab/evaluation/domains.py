"""Evaluating a predictor on a labelled dataset."""

import numpy as np
import torch
from mmengine.dist import all_reduce, get_dist_info

from ..datasets import RoadScenes
from ..datasets.frame_reader import FrameMaps
from ..inference.predictor import BasePredictor
from ..ops.confusion import compute_confusion_matrix
from ..ops.upsampled import resize_features
from ..utils.concurrency import prefetch_items
from ..utils.console import create_progress_bar
from ..utils.errors import map_collecting_errors
from .reports.gallery import BestWorstSamples
from .road import (
    ROAD_HISTOGRAM_SHAPE,
    compute_road_histograms,
    compute_road_scores,
    find_road_index,
    read_road_homography,
)
from .scores import Scores, compute_scores


def predict_frame(predictor: BasePredictor, maps: FrameMaps) -> torch.Tensor:
    """Return the (H, W) uint8 class indices of a loaded frame, at the size of its label."""
    return predictor(maps["image"], maps["label"].shape, maps.get("depth"))


def _predict_road_frame(
    predictor: BasePredictor, maps: FrameMaps, dataset: RoadScenes, frame_index: int
) -> tuple[torch.Tensor, np.ndarray]:
    """Return the results of `predict_frame` and `compute_road_histograms` from one forward pass."""
    label = maps["label"]
    road_index = find_road_index(dataset.classes)
    logits = predictor.predict_logits(maps["image"], maps.get("depth"))
    probabilities = resize_features(logits.float(), label.shape, predictor.align_corners).softmax(1)
    road_probability = probabilities[0, road_index].cpu().numpy()
    histograms = compute_road_histograms(
        road_probability, label, road_index, dataset.frames[frame_index].image
    )
    return predictor.convert_to_labels(logits, maps["image"], label.shape)[0], histograms


def check_domain(dataset: RoadScenes) -> None:
    """Raise now, before training, any `InputError` that the road metrics would raise on `dataset`."""
    if dataset.has_road_measures:
        find_road_index(dataset.classes)
        map_collecting_errors(read_road_homography, (frame.image for frame in dataset.frames))


def score_domain(
    predictor: BasePredictor, dataset: RoadScenes, best_worst_samples: BestWorstSamples | None = None
) -> tuple[Scores, np.ndarray]:
    """Evaluate `predictor` on `dataset`. Each process takes a shard of the frames, and returns the total.

    Args:
        predictor: A single-frame predictor with the classes of `dataset`.
        dataset: A labelled dataset.
        best_worst_samples: If given, receives every frame of this process's shard.

    Returns:
        The scores, including any metrics of the dataset's own benchmark, and the (C, C + 1) confusion matrix.
    """
    rank, world_size = get_dist_info()
    frame_indices = range(rank, len(dataset), world_size)
    class_count = len(dataset.classes)
    confusion = torch.zeros(class_count, class_count + 1, dtype=torch.int64)
    road_histograms = torch.zeros(ROAD_HISTOGRAM_SHAPE, dtype=torch.int64)
    with create_progress_bar(visible=rank == 0) as progress_bar:
        frames = progress_bar.track(
            prefetch_items(map(dataset.load, frame_indices)),
            len(frame_indices),
            description=f"Scoring {dataset.root.name}",
        )
        for frame_index, maps in zip(frame_indices, frames, strict=True):
            if dataset.has_road_measures:
                prediction, frame_histograms = _predict_road_frame(predictor, maps, dataset, frame_index)
                road_histograms += torch.from_numpy(frame_histograms)
            else:
                prediction = predict_frame(predictor, maps)
            label = torch.tensor(maps["label"], device=prediction.device)
            frame_confusion = compute_confusion_matrix(label, prediction, class_count)
            confusion += torch.from_numpy(frame_confusion)
            if best_worst_samples is not None:
                best_worst_samples.add_frame(
                    dataset.frames[frame_index].name, frame_confusion, maps, prediction
                )
    all_reduce(confusion)
    scores = compute_scores(confusion.numpy(), dataset.classes)
    if dataset.has_road_measures:
        all_reduce(road_histograms)
        scores.update(compute_road_scores(road_histograms.numpy()))
    return scores, confusion.numpy()
