"""Decoding a frame's image, label and depth, and checking that they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..io.cache import compute_file_key
from ..io.depth import DepthDirectory
from ..io.depth_packing import pack_depth
from ..io.frame_index import FrameRecord
from ..io.images import describe_size_mismatch, read_image, rescale_image, resize_image
from ..io.masks import DecodedMask
from ..io.orientation import check_label_orientation
from ..io.videos import VideoFile
from ..utils.errors import InputError, collect_errors, raise_errors

FrameMaps = dict[str, np.ndarray]  # `image`, and `label` and `depth` if the frame has them
MAX_ASPECT_RATIO_CHANGE = 0.05


@dataclass(frozen=True)
class DecodedMaps:
    """A frame's maps at their files' size, and how its label was decoded."""

    maps: FrameMaps
    mask: DecodedMask | None = None
    is_label_resized: bool = False


@dataclass(frozen=True)
class FrameReader:
    """Reads frames as one dataset's options ask. See `RoadScenes` for most attributes.

    Attributes:
        upright: Apply EXIF orientations. The labels of the public datasets follow the stored pixels.
        resizes_labels: Resize a label of nearly the image's aspect ratio, instead of refusing it.
    """

    scale: Sequence[int] | None
    cut_bottom: float
    scale_labels: bool
    depth: DepthDirectory | None
    hha: bool
    upright: bool
    resizes_labels: bool

    def compute_cache_keys(self, frame: FrameRecord) -> dict[str, str]:
        """Return the cache key of each map of `reshape`, which changes with the files and the options."""
        video_index = frame.in_video[1] if frame.in_video else None
        keys = {
            "image": compute_file_key(frame.image, self.scale, self.cut_bottom, self.upright, video_index)
        }
        if frame.label:
            # Polygons are drawn at the image's size, so the label depends on the image too.
            options = (keys["image"], self.scale_labels, frame.label.name, frame.label.signature)
            keys["label"] = compute_file_key(frame.label.path, *options)
        if self.depth and frame.depth:
            keys["depth"] = self.depth.compute_cache_key(frame.depth, self.scale, self.cut_bottom, self.hha)
        return keys

    def read_image(self, frame: FrameRecord) -> np.ndarray:
        """Return the frame's (H, W, 3) uint8 RGB pixels at their file's size."""
        return VideoFile.read(*frame.in_video) if frame.in_video else read_image(frame.image, self.upright)

    def decode(self, frame: FrameRecord) -> DecodedMaps:
        """Decode the frame's files.

        Raises:
            InputError: A file is unreadable, or a map has another size or orientation than the image.
        """
        maps: FrameMaps = {}
        errors: list[str] = []
        with collect_errors(errors):
            maps["image"] = self.read_image(frame)
        mask = None
        if frame.label and (maps or frame.label.has_own_size):
            with collect_errors(errors):
                mask = frame.label.decode(maps["image"].shape[:2] if maps else None, self.upright)
        raise_errors(errors)

        is_label_resized = False
        if frame.label and mask:
            maps["label"] = self._fit_label(mask.label, maps["image"])
            is_label_resized = maps["label"] is not mask.label
            _check_map_size(frame, maps, "label", frame.label.path)
            if self.upright and not frame.in_video:
                check_label_orientation(frame.image, maps["image"], frame.label, maps["label"])
        if self.depth and frame.depth:
            maps["depth"] = self.depth.read(frame.depth)
            _check_map_size(frame, maps, "depth", frame.depth)
        return DecodedMaps(maps, mask, is_label_resized)

    def _fit_label(self, label: np.ndarray, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        aspect_ratio_change = abs(label.shape[1] / label.shape[0] / (width / height) - 1)
        if self.resizes_labels and aspect_ratio_change <= MAX_ASPECT_RATIO_CHANGE:
            return resize_image(label, width, height)
        return label

    def remove_bottom(self, values: np.ndarray) -> np.ndarray:
        return values[: len(values) - round(len(values) * self.cut_bottom)]

    def reshape(self, maps: FrameMaps) -> FrameMaps:
        """Apply `scale` and `cut_bottom` to decoded maps, and pack the depth."""
        reshaped = {}
        for key, values in maps.items():
            if key != "label" or self.scale_labels:
                values = rescale_image(values, self.scale)
            if key == "depth":
                values = pack_depth(values, self.hha)
            reshaped[key] = self.remove_bottom(values)
        return reshaped


def _check_map_size(frame: FrameRecord, maps: FrameMaps, key: str, path: Path) -> None:
    mismatch = describe_size_mismatch(frame.image, maps["image"], path, maps[key])
    if mismatch and maps[key].shape[:2] == maps["image"].shape[1::-1]:
        raise InputError(
            f"{mismatch} One is rotated. Rotate the {key} to match the photo as viewers show it."
        )
    if mismatch:
        raise InputError(f"{mismatch} Save the {key} at the image's size.")
