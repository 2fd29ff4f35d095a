"""Temporal consistency (Liu et al. 2020): the mIoU between each label and the next one, warped by flow."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from ..io.classes import ClassSet
from ..io.images import downscale_to_area
from ..ops import IGNORE_INDEX
from ..ops.confusion import compute_confusion_matrix
from ..utils.concurrency import map_in_threads
from ..utils.errors import InputError
from ..video.cuts import CutDetector
from ..video.flow import compute_dis_flow, resize_flow, warp_by_flow
from .scores import Scores, compute_scores

CONSISTENCY_PIXEL_COUNT = 640 * 360  # frames are downscaled to this area for optical flow
LabelledImage = tuple[np.ndarray, np.ndarray]  # an (H, W, 3) RGB frame and its (H, W) class indices


def _iterate_adjacent_frames(clip: Iterable[LabelledImage]) -> Iterator[tuple[LabelledImage, LabelledImage]]:
    """Yield each pair of consecutive frames that no scene cut separates, with the images downscaled."""
    cut_detector = CutDetector()
    previous_frame = None
    for image, label in clip:
        downscaled_image = downscale_to_area(image, CONSISTENCY_PIXEL_COUNT)
        starts_scene = cut_detector(downscaled_image, image.shape)
        if previous_frame is not None and not starts_scene:
            yield previous_frame, (downscaled_image, label)
        previous_frame = (downscaled_image, label)


def compute_temporal_consistency(clips: Iterable[Iterable[LabelledImage]], classes: ClassSet) -> Scores:
    """Return `TC` and each class's `IoU`, pooled over all pairs of consecutive frames within a scene.

    A pixel that either label of a pair ignores is excluded.

    Raises:
        InputError: If `clips` has no such pair.
    """

    def compute_pair_confusion(pair: tuple[LabelledImage, LabelledImage]) -> np.ndarray:
        image, label = pair[0]
        next_image, next_label = pair[1]
        flow = resize_flow(compute_dis_flow(image, next_image), *label.shape)
        warped_label = warp_by_flow(next_label, flow, nearest=True)
        label = np.where(warped_label == IGNORE_INDEX, warped_label, label)
        return compute_confusion_matrix(torch.from_numpy(label), torch.from_numpy(warped_label), len(classes))

    pairs = (pair for clip in clips for pair in _iterate_adjacent_frames(clip))
    confusion = sum(map_in_threads(compute_pair_confusion, pairs))
    if not np.any(confusion):
        raise InputError(
            "No two labelled frames are consecutive in one scene, so temporal consistency is undefined."
        )
    scores = compute_scores(np.asarray(confusion), classes)
    return {"TC": scores["mIoU"], "IoU": scores["IoU"]}
