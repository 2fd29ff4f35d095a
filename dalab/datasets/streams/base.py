"""Infinite streams of training crops.

A sample is a pure function of (seed, stream name, sample index). A resumed run therefore gets the same
samples as an uninterrupted one, for any number of workers, and distributed processes shard one sequence.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmseg.registry import DATA_SAMPLERS, DATASETS
from torch.utils.data import Dataset

from ...io.images import resize_image
from ...ops import IGNORE_INDEX
from ...utils.errors import InputError, check_count, prefix_config_errors
from ...utils.registry import build_registered
from ..frame_reader import FrameMaps
from ..road_scenes import RoadScenes
from ..sampling import CropConstraint, FrameSampler, Window, sample_window

PADDING_COLOUR = (124, 116, 104)  # ImageNet's mean, which is about zero after normalisation
PADDING_VALUES = {"label": IGNORE_INDEX, "weight": 0, "depth": -0.0}  # packed -0.0 is a hole at infinity
MAX_CROP_RETRIES = 10


def _check_pair(name: str, values: Sequence[float], minimum: float) -> None:
    if np.shape(values) != (2,) or min(values) < minimum:
        raise InputError(f"`{name}` must be two numbers of at least {minimum}, but got {values}.")


def _compute_zoomed_length(window_length: int, crop_length: int, zoom: float) -> int:
    """Return the output length of one side of a window. It is `crop_length` unless the frame is too small."""
    if window_length == round(crop_length / zoom):
        return crop_length
    return min(crop_length, max(1, round(window_length * zoom)))


def stack_samples(samples: list[FrameMaps]) -> dict[str, torch.Tensor]:
    """Stack each map of the samples along a new batch axis."""
    return {key: torch.from_numpy(np.stack([sample[key] for sample in samples])) for key in samples[0]}


@DATASETS.register_module()
class Stream:
    """Batches of random crops of one dataset.

    Args:
        crop_size: (height, width). Smaller frames are padded, and the padding has weight 0.
        sampler: The config of the frame sampler; by default `ShuffledSampling`.
        flip: The probability of a horizontal flip.
        zoom: The range of the random scale factor.
        max_class_share: A crop is resampled if one class has at least this fraction of its labelled
            pixels, as with `cat_max_ratio` of MMSegmentation's `RandomCrop`.
        margins: The number of rows at the (top, bottom) of each scaled frame that get weight 0, so that
            the bonnet and rectification artefacts are not pseudo-labelled.
    """

    def __init__(
        self,
        dataset: RoadScenes,
        crop_size: Sequence[int],
        batch_size: int = 2,
        sampler: Mapping[str, Any] | None = None,
        flip: float = 0.5,
        zoom: Sequence[float] = (1.0, 1.0),
        max_class_share: float = 1.0,
        margins: Sequence[int] = (0, 0),
    ) -> None:
        _check_pair("crop_size", crop_size, 1)
        _check_pair("zoom", zoom, 0.01)
        _check_pair("margins", margins, 0)
        check_count(1, batch_size=batch_size)
        if not all(isinstance(length, int) for length in crop_size):
            raise InputError(f"`crop_size` must be two integers, but got {crop_size}.")
        frame_height = len(dataset.load(0)["image"])
        if sum(margins) > frame_height / 2:
            raise InputError(
                f"`margins` is {margins}, which covers over half of the frames' {frame_height} rows. "
                "Give it in rows of the scaled frames."
            )
        self.dataset = dataset
        self.crop_size = tuple(crop_size)
        self.batch_size = batch_size
        self.flip = flip
        self.zoom = zoom
        self.max_class_share = max_class_share
        self.margins = margins
        self.used_frame_count = len(dataset)
        with prefix_config_errors("sampler"):
            sampler_config = {"type": "ShuffledSampling", **(sampler or {}), "dataset": dataset}
            self.sampler: FrameSampler = build_registered(DATA_SAMPLERS, sampler_config)

    def get_batch(self, seed: tuple[int, ...], batch_index: int) -> dict[str, torch.Tensor]:
        """Return the batch `batch_index` of the sequence of `seed`.

        Returns:
            `image` (B, H, W, 3) uint8 and `weight` (B, H, W) uint8. If the dataset has them, also `label`
            (B, H, W) uint8 and the packed `depth`.
        """
        sample_indices = range(batch_index * self.batch_size, (batch_index + 1) * self.batch_size)
        return stack_samples([self.get_sample(seed, sample_index) for sample_index in sample_indices])

    def load_frame(self, frame_index: int, rng: np.random.Generator) -> FrameMaps:
        """Return the uncropped maps of a frame. A subclass may add maps, which get the same crop."""
        return self.dataset.load(frame_index)

    def get_sample(self, seed: tuple[int, ...], sample_index: int) -> FrameMaps:
        """Return the cropped, zoomed, flipped and padded maps of one sample, and their `weight`."""
        rng = np.random.default_rng([*seed, 1, sample_index])
        frame_index, constraint = self.sampler.draw_frame(seed, sample_index, rng)
        maps = self.load_frame(frame_index, rng)
        frame_size = maps["image"].shape[:2]
        zoom = rng.uniform(self.zoom[0], self.zoom[1])

        # Cropping before resizing keeps the cost independent of the frame's size.
        window_size = [
            min(frame_length, max(1, round(crop_length / zoom)))
            for frame_length, crop_length in zip(frame_size, self.crop_size, strict=True)
        ]
        window = self._sample_crop_window(frame_size, window_size, maps.get("label"), constraint, rng)
        height = _compute_zoomed_length(window_size[0], self.crop_size[0], zoom)
        width = _compute_zoomed_length(window_size[1], self.crop_size[1], zoom)
        crops = {key: resize_image(values[window], width, height) for key, values in maps.items()}
        if rng.random() < self.flip:
            crops = {key: cv2.flip(crop, 1) for key, crop in crops.items()}

        frame_rows = window[0].start + (np.arange(height) + 0.5) * window_size[0] / height
        valid_rows = (frame_rows > self.margins[0]) & (frame_rows < frame_size[0] - self.margins[1])
        crops["weight"] = np.broadcast_to(valid_rows.view(np.uint8)[:, None], (height, width))
        return {key: self._pad_crop(key, crop) for key, crop in crops.items()}

    def _pad_crop(self, key: str, crop: np.ndarray) -> np.ndarray:
        """Pad the bottom and right to `crop_size`. Maps not in `PADDING_VALUES` are stacked RGB."""
        if crop.shape[:2] == self.crop_size:
            return crop
        fill_value = PADDING_VALUES[key] if key in PADDING_VALUES else PADDING_COLOUR * (crop.shape[2] // 3)
        padded = np.full((*self.crop_size, *crop.shape[2:]), fill_value, crop.dtype)
        padded[: len(crop), : crop.shape[1]] = crop
        return padded

    def _sample_crop_window(
        self,
        frame_size: Sequence[int],
        window_size: Sequence[int],
        label: np.ndarray | None,
        constraint: CropConstraint | None,
        rng: np.random.Generator,
    ) -> Window:
        """Sample a crop that satisfies `max_class_share` and `constraint`, or return the last attempt."""
        if label is None:
            return sample_window(frame_size, window_size, None, rng)
        anchor = constraint.sample_anchor(label, rng) if constraint else None
        for _ in range(MAX_CROP_RETRIES + 1):
            for _ in range(MAX_CROP_RETRIES + 1):
                window = sample_window(frame_size, window_size, anchor, rng)
                if self._is_balanced(label[window]):
                    break
            if constraint is None or constraint.is_satisfied(label[window]):
                break
        return window

    def _is_balanced(self, label: np.ndarray) -> bool:
        if self.max_class_share >= 1:
            return True
        # A stride of 4 estimates the class fractions well enough, at a sixteenth of the cost.
        pixel_counts = np.bincount(label[::4, ::4].ravel(), minlength=256)[:IGNORE_INDEX]
        return bool(pixel_counts.max() < self.max_class_share * pixel_counts.sum())


class MultiStreamDataset(Dataset):
    """Named streams as one dataset, whose item i maps each name to batch i of that stream."""

    def __init__(self, streams: Mapping[str, Stream], seed: int) -> None:
        self.streams = dict(streams)
        self.seed = seed

    def __getitem__(self, index: int) -> dict[str, dict[str, torch.Tensor]]:
        return {
            name: stream.get_batch((self.seed, zlib.crc32(name.encode())), index)
            for name, stream in self.streams.items()
        }
