"""Training streams of video frames with their temporal neighbours."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from mmseg.registry import DATASETS

from ...io.frame_names import group_sequences
from ...io.images import downscale_to_area, resize_image
from ...utils.errors import InputError, check_count, prefix_config_errors, raise_errors
from ...utils.registry import check_options
from ...video.cuts import CutDetector
from ...video.flow import FLOW_PIXEL_COUNT, compute_dis_flow, compute_flow_inconsistency, resize_flow
from ..frame_reader import FrameMaps
from ..preparation import prepare_datasets
from ..road_scenes import RoadScenes
from .base import Stream

MAX_FLOW_INCONSISTENCY = 2.0  # pixels at the flow's resolution
MAX_CHECKED_PAIRS = 50  # of consecutive frames, when checking that a dataset is a video


class NeighbourIndex:
    """Finds the consecutive frames of a dataset that belong to one scene. Cuts are detected on demand.

    Attributes:
        frame_indices: Maps each frame's name to its index in `dataset`.

    Raises:
        InputError: The dataset holds unrelated still images, with which a temporal method would silently
            learn nothing.
    """

    def __init__(self, dataset: RoadScenes) -> None:
        self.dataset = dataset
        self.frame_indices = {frame.name: index for index, frame in enumerate(dataset.frames)}
        self._is_cut: dict[int, bool] = {}
        # Maps a frame index to the frame indices of its clip, and to its offset among them.
        self._clip_offsets: dict[int, tuple[list[int], int]] = {}
        for names in group_sequences(self.frame_indices):
            clip = [self.frame_indices[name] for name in names]
            for offset, frame_index in enumerate(clip):
                self._clip_offsets[frame_index] = (clip, offset)

        successors = [(clip, offset) for clip, offset in self._clip_offsets.values() if offset > 0]
        checked_successors = successors[:: len(successors) // MAX_CHECKED_PAIRS + 1]
        if all(self._starts_scene(clip, offset) for clip, offset in checked_successors):
            raise InputError(f"The frames of {dataset.title} are not consecutive frames of a video.")

    def _starts_scene(self, clip: list[int], offset: int) -> bool:
        frame_index = clip[offset]
        if frame_index not in self._is_cut:
            cut_detector = CutDetector()
            for index in clip[max(0, offset - CutDetector.HISTORY_LENGTH) : offset + 1]:
                image = self.dataset.load(index)["image"]
                is_cut = cut_detector(image, image.shape)
            self._is_cut[frame_index] = is_cut
        return self._is_cut[frame_index]

    def find_neighbours(self, frame_index: int, direction: int, count: int) -> list[int]:
        """Return the indices of the next `count` frames, nearest first. The scene's last frame repeats.

        Args:
            direction: 1 for later frames, or -1 for earlier ones.
        """
        clip, offset = self._clip_offsets[frame_index]
        neighbours = []
        for _ in range(count):
            later_offset = max(offset, offset + direction)
            if 0 < later_offset < len(clip) and not self._starts_scene(clip, later_offset):
                offset += direction
            neighbours.append(clip[offset])
        return neighbours


@DATASETS.register_module()
class PairStream(Stream):
    """Adds to each crop the same window of a nearby frame of its scene, and the optical flow to it.

    `neighbour` is (H, W, 3) uint8. `flow` is (H, W, 3) float16: the displacement to the neighbour, then 1
    where the flow is forward-backward consistent and 0 elsewhere.

    Args:
        reach: The maximum distance to the neighbour, in frames. At a cut the neighbour is closer, or is
            the frame itself.
        options: The options of `Stream`.
    """

    def __init__(self, dataset: RoadScenes, reach: int = 3, **options: Any) -> None:
        super().__init__(dataset, **options)
        check_count(1, 30, reach=reach)
        self.max_distance = reach
        self.neighbour_index = NeighbourIndex(dataset)

    def load_frame(self, frame_index: int, rng: np.random.Generator) -> FrameMaps:
        direction = rng.choice([-1, 1])
        distance = int(rng.integers(1, self.max_distance + 1))
        neighbour = self.neighbour_index.find_neighbours(frame_index, direction, distance)[-1]
        return {**super().load_frame(frame_index, rng), "neighbour": self.dataset.load(neighbour)["image"]}

    def get_sample(self, seed: tuple[int, ...], sample_index: int) -> FrameMaps:
        sample = super().get_sample(seed, sample_index)
        image = downscale_to_area(np.ascontiguousarray(sample["image"]), FLOW_PIXEL_COUNT)
        neighbour = downscale_to_area(np.ascontiguousarray(sample["neighbour"]), FLOW_PIXEL_COUNT)
        flow = compute_dis_flow(image, neighbour)
        inconsistency = compute_flow_inconsistency(flow, compute_dis_flow(neighbour, image))
        height, width = self.crop_size
        valid_mask = cv2.resize(inconsistency, (width, height)) < MAX_FLOW_INCONSISTENCY
        sample["flow"] = np.dstack([resize_flow(flow, height, width), valid_mask]).astype(np.float16)
        return sample


def _build_context_dataset(dataset: RoadScenes, options: Mapping[str, Any], past_count: int) -> RoadScenes:
    """Return the unlabelled dataset of `options`, reduced to `dataset`'s frames and those before each."""
    with prefix_config_errors("context"):
        check_options(RoadScenes, options)
    overrides = {"scale": dataset.scale, "cut_bottom": dataset.cut_bottom, "labelled": False}
    context = RoadScenes(dataset.classes, **{**options, **overrides})
    stream_names = {frame.name for frame in dataset.frames}
    context_names = {frame.name for frame in context.frames}
    raise_errors([f"`context` has no frame '{name}'." for name in sorted(stream_names - context_names)])

    # Only the required frames are decoded and cached, and not all 30 of a Cityscapes snippet.
    required_names = set()
    for names in group_sequences(context_names):
        for offset, name in enumerate(names):
            if name in stream_names:
                required_names.update(names[max(0, offset - past_count) : offset + 1])
    context = context.select_frames(required_names)
    prepare_datasets([context])
    return context


@DATASETS.register_module()
class ClipStream(Stream):
    """Adds to each crop the same window of the preceding frames, for a temporal neck.

    `past` is (H, W, 3 * frames) uint8, with the oldest frame first.

    Args:
        frames: The number of preceding frames. The first frame of a scene repeats.
        context: The `RoadScenes` options of an unlabelled dataset with the complete clips, which includes
            the stream's frames by the same names. By default the stream's own frames are the clips.
        options: The options of `Stream`.
    """

    def __init__(
        self, dataset: RoadScenes, frames: int = 3, context: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(dataset, **options)
        check_count(1, 32, frames=frames)
        self.past_count = frames
        self.context = _build_context_dataset(dataset, context, frames) if context else dataset
        self.neighbour_index = NeighbourIndex(self.context)

    def load_frame(self, frame_index: int, rng: np.random.Generator) -> FrameMaps:
        context_index = self.neighbour_index.frame_indices[self.dataset.frames[frame_index].name]
        past_indices = self.neighbour_index.find_neighbours(context_index, -1, self.past_count)
        maps = super().load_frame(frame_index, rng)
        height, width = maps["image"].shape[:2]
        # The context's files may have another resolution.
        past_images = [
            resize_image(self.context.load(index)["image"], width, height) for index in reversed(past_indices)
        ]
        return {**maps, "past": np.dstack(past_images)}
