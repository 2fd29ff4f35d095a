"""Samplers, which choose the frame of each sample of a stream and may constrain its crop.

A sampler is a type in `DATA_SAMPLERS` that takes the stream's `dataset` and implements `FrameSampler`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np
from mmseg.registry import DATA_SAMPLERS

from ..io.label_set import LabelSet
from ..utils.errors import InputError, check_ratio, raise_errors
from .preparation import prepare_datasets
from .road_scenes import RoadScenes

Window = tuple[slice, slice]  # rows, columns


@dataclass(frozen=True)
class CropConstraint:
    """A class that a crop should contain.

    Attributes:
        min_pixel_count: The crop should contain more pixels of the class than this. If None, the crop is
            instead anchored on a random pixel of the class.
    """

    class_index: int
    min_pixel_count: int | None = None

    def sample_anchor(self, label: np.ndarray, rng: np.random.Generator) -> Sequence[int] | None:
        """Return the (row, column) of a pixel of the (H, W) `label` that the crop must contain, or None."""
        if self.min_pixel_count is not None:
            return None
        pixel_indices = np.flatnonzero(label == self.class_index)
        if not len(pixel_indices):
            return None
        return divmod(int(rng.choice(pixel_indices)), label.shape[1])

    def is_satisfied(self, label_crop: np.ndarray) -> bool:
        if self.min_pixel_count is None:
            return True
        return bool(np.count_nonzero(label_crop == self.class_index) > self.min_pixel_count)


class FrameSampler(Protocol):
    def draw_frame(
        self, seed: tuple[int, ...], sample_index: int, rng: np.random.Generator
    ) -> tuple[int, CropConstraint | None]:
        """Return the frame index and the crop constraint of a sample, as a pure function of the arguments.

        Args:
            seed: The stream's seed, for randomness that several samples share.
            rng: The sample's own generator.
        """


def sample_window(
    frame_size: Sequence[int],
    window_size: Sequence[int],
    anchor: Sequence[int] | None,
    rng: np.random.Generator,
) -> Window:
    """Sample a window uniformly among those inside the frame that contain `anchor`.

    Args:
        frame_size, window_size: (height, width). Along an axis where the window is larger, it starts at 0.
        anchor: A (row, column), or None for any window.
    """

    def sample_slice(axis: int) -> slice:
        min_start = 0
        max_start = max(0, frame_size[axis] - window_size[axis])
        if anchor is not None:
            min_start = max(min_start, anchor[axis] - window_size[axis] + 1)
            max_start = min(max_start, anchor[axis])
        start = int(rng.integers(min_start, max_start + 1))
        return slice(start, start + window_size[axis])

    return sample_slice(0), sample_slice(1)


@lru_cache(maxsize=8)
def _get_permutation(seed: tuple[int, ...], epoch: int, frame_count: int) -> np.ndarray:
    return np.random.default_rng([*seed, 0, epoch]).permutation(frame_count)


def _check_labelled(dataset: RoadScenes, sampler_name: str) -> None:
    if not dataset.labelled:
        raise InputError(f"{sampler_name} needs a labelled stream, but {dataset.title} is unlabelled.")


@DATA_SAMPLERS.register_module()
class ShuffledSampling:
    """Draws every frame once per epoch, in a new random order each epoch."""

    def __init__(self, dataset: RoadScenes) -> None:
        self.dataset = dataset

    def draw_frame(
        self, seed: tuple[int, ...], sample_index: int, rng: np.random.Generator
    ) -> tuple[int, CropConstraint | None]:
        epoch, index_in_epoch = divmod(sample_index, len(self.dataset))
        return int(_get_permutation(seed, epoch, len(self.dataset))[index_in_epoch]), None


@DATA_SAMPLERS.register_module()
class RareClassSampling:
    """Draws a class, favouring rare ones, then a frame and a crop with it (DAFormer, Hoyer et al. 2022).

    Args:
        temperature: A class of pixel frequency f has the probability softmax((1 - f) / temperature).
        min_pixels: A frame is drawn for a class only if it has more pixels of it, at the label files'
            resolution. A class without such a frame is never drawn.
        min_crop_pixels: A crop with no more pixels of the class than this is resampled, up to 10 times.
    """

    def __init__(
        self,
        dataset: RoadScenes,
        temperature: float = 0.01,
        min_pixels: int = 3000,
        min_crop_pixels: int = 1500,
    ) -> None:
        _check_labelled(dataset, "RareClassSampling")
        if temperature <= 0:
            raise InputError(f"`temperature` must be positive, but got {temperature}.")
        pixel_counts = dataset.class_pixels  # (frames, classes)
        self.frames_by_class = [np.flatnonzero(counts > min_pixels) for counts in pixel_counts.T]
        has_frames = np.array([len(frame_indices) > 0 for frame_indices in self.frames_by_class])
        if not has_frames.any():
            raise InputError(
                f"`min_pixels` is {min_pixels}, but no frame of {dataset.title} has more pixels of any class."
            )
        frequencies = pixel_counts.sum(0) / pixel_counts.sum()
        logits = np.where(has_frames, (1 - frequencies) / temperature, -np.inf)
        weights = np.exp(logits - logits.max())
        self.probabilities = weights / weights.sum()
        self.min_crop_pixels = min_crop_pixels

    def draw_frame(
        self, seed: tuple[int, ...], sample_index: int, rng: np.random.Generator
    ) -> tuple[int, CropConstraint]:
        class_index = int(rng.choice(len(self.frames_by_class), p=self.probabilities))
        frame_index = int(rng.choice(self.frames_by_class[class_index]))
        return frame_index, CropConstraint(class_index, self.min_crop_pixels)


class ClassUniformSelector:
    """Draws a class uniformly and then a frame that contains it (Zhu et al. 2019).

    Args:
        pixel_counts: (frames, classes), the pixel count of each class in each frame.
        probability: The fraction of calls that draw by class. The others return None.
    """

    def __init__(self, pixel_counts: np.ndarray, probability: float) -> None:
        self.probability = probability
        self.frames_by_class = {
            class_index: np.flatnonzero(counts)
            for class_index, counts in enumerate(pixel_counts.T)
            if counts.any()
        }

    def __call__(self, rng: np.random.Generator) -> tuple[int, CropConstraint] | None:
        """Return a frame index and a constraint that anchors the crop on the class, or None."""
        if rng.random() >= self.probability or not self.frames_by_class:
            return None
        class_index = int(rng.choice(list(self.frames_by_class)))
        return int(rng.choice(self.frames_by_class[class_index])), CropConstraint(class_index)


@DATA_SAMPLERS.register_module()
class ClassUniformSampling(ShuffledSampling):
    """Class-uniform sampling (Zhu et al. 2019), mixed with `ShuffledSampling`.

    Args:
        share: The fraction of crops that are anchored on a pixel of a uniformly drawn class.
    """

    def __init__(self, dataset: RoadScenes, share: float = 0.5) -> None:
        _check_labelled(dataset, "ClassUniformSampling")
        check_ratio(share=share)
        super().__init__(dataset)
        self.class_selector = ClassUniformSelector(dataset.class_pixels, share)

    def draw_frame(
        self, seed: tuple[int, ...], sample_index: int, rng: np.random.Generator
    ) -> tuple[int, CropConstraint | None]:
        return self.class_selector(rng) or super().draw_frame(seed, sample_index, rng)


@DATA_SAMPLERS.register_module()
class ImportanceSampling:
    """Cycles through the classes, and favours the frames in which a model predicts each one (SAC).

    A frame's probability is `uniform` / N + (1 - `uniform`) * its fraction of the class's predicted pixels.

    Args:
        label_set: An output directory of `dalab pseudo-label` with the stream's frames, by the same names.
        uniform: The weight of the uniform distribution over the N frames.
    """

    def __init__(self, dataset: RoadScenes, label_set: str, uniform: float = 0.25) -> None:
        check_ratio(uniform=uniform)
        pseudo_labels = LabelSet(label_set)
        predictions = RoadScenes(
            dataset.classes, images=pseudo_labels.images, labels=pseudo_labels.labels, scale=dataset.scale
        )
        prepare_datasets([predictions])
        counts_by_name = {
            frame.name: counts
            for frame, counts in zip(predictions.frames, predictions.class_pixels, strict=True)
        }
        missing_names = [frame.name for frame in dataset.frames if frame.name not in counts_by_name]
        raise_errors([f"`label_set` {label_set} has no frame '{name}'." for name in missing_names])
        counts = np.array([counts_by_name[frame.name] for frame in dataset.frames]).T  # (classes, frames)
        counts = counts[counts.any(1)]
        self.probabilities = uniform / len(dataset) + (1 - uniform) * counts / counts.sum(1, keepdims=True)

    def draw_frame(
        self, seed: tuple[int, ...], sample_index: int, rng: np.random.Generator
    ) -> tuple[int, None]:
        frame_probabilities = self.probabilities[sample_index % len(self.probabilities)]
        return int(rng.choice(len(frame_probabilities), p=frame_probabilities)), None
