"""A stream of cached features: its frames pass through a frozen encoder once, before training."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from mmseg.registry import DATASETS
from torch import Tensor

from ...io.images import resize_image
from ...utils.console import create_progress_bar
from ...utils.errors import InputError, check_count, check_ratio
from ..frame_reader import FrameMaps
from ..road_scenes import RoadScenes
from ..sampling import ClassUniformSelector, sample_window
from .base import Stream, stack_samples


@DATASETS.register_module()
class EncodedStream(Stream):
    """Crops of fixed augmented views of the frames, with the encoder's `tokens`, which are kept in memory.

    Args:
        views: The number of views to encode; by default one per frame. With fewer, the frame with the most
            pixels of each class is selected first, then evenly spaced frames. With more, a frame's views
            are flipped alternately, and zoomed from the third on.
        class_share: The fraction of crops that are anchored on a pixel of a uniformly drawn class.
    """

    def __init__(
        self,
        dataset: RoadScenes,
        crop_size: Sequence[int],
        batch_size: int = 2,
        views: int | None = None,
        zoom: Sequence[float] = (0.75, 1.4),
        class_share: float = 0.5,
    ) -> None:
        super().__init__(dataset, crop_size, batch_size, zoom=zoom)
        self.view_count = len(dataset) if views is None else views
        self.class_share = class_share
        check_count(1, views=self.view_count)
        check_ratio(class_share=class_share)

    def _select_frames(self) -> list[tuple[int, int]]:
        """Return the frame index of each view, and the number of earlier views of the same frame."""
        pixel_counts = self.dataset.class_pixels
        if self.dataset.labelled:
            candidates = np.flatnonzero(pixel_counts.any(1))
        else:
            candidates = np.arange(len(self.dataset))
        self.used_frame_count = min(self.view_count, len(candidates))
        if self.view_count >= len(candidates):
            return [
                (int(candidates[view_index % len(candidates)]), view_index // len(candidates))
                for view_index in range(self.view_count)
            ]
        best_by_class = pixel_counts.argmax(0)[pixel_counts.any(0)].tolist() if len(pixel_counts) else []
        best_frames = list(dict.fromkeys(best_by_class))[: self.view_count]
        remaining = np.setdiff1d(candidates, best_frames)
        spaced_indices = np.linspace(0, len(remaining) - 1, self.view_count - len(best_frames)).astype(int)
        return [(frame_index, 0) for frame_index in (*best_frames, *remaining[spaced_indices].tolist())]

    def _create_view(self, view_index: int, frame_index: int, repetition: int) -> FrameMaps:
        """Return an augmented frame. It is seeded by `view_index` alone, so a resumed run has the same."""
        maps = self.dataset.load(frame_index)
        rng = np.random.default_rng(view_index)
        frame_size = maps["image"].shape[:2]
        zoom = np.exp(rng.uniform(*np.log(self.zoom))) if repetition > 1 else 1.0
        # An enlarged view is cropped to the frame's size, so that it costs no more than the frame.
        window_size = [max(1, round(length / max(zoom, 1))) for length in frame_size]
        height, width = (self.stride * max(1, round(length * zoom / self.stride)) for length in window_size)
        window = sample_window(frame_size, window_size, None, rng)
        view = {
            key: np.array(resize_image(values[window], width, height))
            for key, values in maps.items()
            if key != "depth"
        }
        if (frame_index + repetition) % 2:
            return {key: cv2.flip(values, 1) for key, values in view.items()}
        return view

    def encode_views(self, encode_image: Callable[[np.ndarray], Tensor], stride: float) -> None:
        """Create the views and cache their tokens. Call this once, before the first batch.

        Args:
            encode_image: Maps an (H, W, 3) image to its (H / stride, W / stride, D) tokens.
            stride: The encoder's `cell`, the pixels per token along each axis.
        """
        if stride != int(stride) or any(length % stride for length in self.crop_size):
            raise InputError(
                f"The encoder's `cell` must be an integer that divides `crop_size` {self.crop_size}, "
                f"but got {stride}."
            )
        self.stride = int(stride)
        self.views = [
            self._create_view(view_index, frame_index, repetition)
            for view_index, (frame_index, repetition) in enumerate(self._select_frames())
        ]
        with create_progress_bar() as progress_bar:
            views = progress_bar.track(self.views, description="Encoding")
            self.tokens = [encode_image(view["image"]) for view in views]
        class_count = len(self.dataset.classes)
        pixel_counts = [
            np.bincount(view["label"].ravel(), minlength=class_count)[:class_count]
            for view in self.views
            if "label" in view
        ]
        self.class_selector = ClassUniformSelector(
            np.reshape(pixel_counts, (-1, class_count)), self.class_share
        )

    def get_batch(self, seed: tuple[int, ...], batch_index: int) -> dict[str, Tensor]:
        """Return a batch as `Stream` does, with zero-padded (B, H / stride, W / stride, D) `tokens`."""
        grid_size = [length // self.stride for length in self.crop_size]
        batch_tokens = self.tokens[0].new_zeros(self.batch_size, *grid_size, self.tokens[0].shape[2])
        rng = np.random.default_rng([*seed, 1, batch_index])
        samples = []
        for sample_tokens in batch_tokens:
            view_index, constraint = self.class_selector(rng) or (int(rng.integers(len(self.views))), None)
            view = self.views[view_index]
            view_tokens = self.tokens[view_index]
            anchor = constraint.sample_anchor(view["label"], rng) if constraint else None
            token_anchor = [coordinate // self.stride for coordinate in anchor] if anchor else None
            token_window = sample_window(view_tokens.shape, grid_size, token_anchor, rng)
            cropped_tokens = view_tokens[token_window]
            sample_tokens[: len(cropped_tokens), : cropped_tokens.shape[1]] = cropped_tokens

            window = tuple(slice(span.start * self.stride, span.stop * self.stride) for span in token_window)
            crops = {key: values[window] for key, values in view.items()}
            crops["weight"] = np.ones(crops["image"].shape[:2], np.uint8)
            samples.append({key: self._pad_crop(key, crop) for key, crop in crops.items()})
        return {**stack_samples(samples), "tokens": batch_tokens}
