"""Tracking pixels from keyframes to the frames around them, in constant memory.

The flows between consecutive frames are chained, so a keyframe's data is warped only once and does not blur.
The chain also accumulates each step's forward-backward inconsistency, which marks occluded and lost pixels.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import cv2
import numpy as np
import torch

from ..io.clips import DecodedFrame
from ..io.images import downscale_to_area
from ..utils.concurrency import prefetch_items
from .cuts import CutDetector
from .flow import FlowEstimator, compute_flow_inconsistency, refine_flow, warp_by_flow

K = TypeVar("K")  # a keyframe's data: a label or a prediction

# An error of either size halves a pixel's flow confidence.
INCONSISTENCY_SCALE = 8.0  # pixels, summed along the chain
PHOTOMETRIC_SCALE = 3.0  # grey levels between the frame and the warped keyframe


def _convert_dtype(maps: np.ndarray, dtype: torch.dtype) -> np.ndarray:
    """Convert with torch, since NumPy's float16 conversion is not vectorised."""
    return torch.from_numpy(maps).to(dtype).numpy()


@dataclass(frozen=True)
class KeyframeLink(Generic[K]):
    """The correspondence from a frame to one keyframe.

    Attributes:
        key: The keyframe's data.
        distance: The absolute difference of the two frame indices.
        maps: (h, w, 3) float16: the flow to the keyframe, and the flow confidence.
    """

    keyframe_data: K
    distance: int
    maps: np.ndarray

    @cached_property
    def _channels(self) -> Sequence[np.ndarray]:
        return cv2.split(_convert_dtype(self.maps, torch.float32))

    @property
    def flow(self) -> np.ndarray:
        """The (h, w, 2) float32 flow to the keyframe."""
        return cv2.merge(self._channels[:2])

    @property
    def flow_confidence(self) -> np.ndarray:
        """The (h, w) float32 flow confidence, from 0 to 1."""
        return self._channels[2]


@dataclass
class TrackedFrame(Generic[K]):
    """A frame with its links to the keyframes that reach it.

    Attributes:
        frame: The frame, with its image downscaled to the flow's resolution.
        size: The original (H, W).
        jpeg: The full-size image, compressed to save memory while the frame is buffered.
        cut: Whether the frame starts a clip or a scene.
        key: The keyframe's data, or None if the frame is no keyframe.
        step_to_next: (h, w, 3) float16: the flow to the next frame and its inconsistency, once computed.
    """

    frame: DecodedFrame
    size: tuple[int, int]
    jpeg: bytes
    starts_scene: bool
    keyframe_data: K | None = None
    links: list[KeyframeLink[K]] = field(default_factory=list)
    step_to_next: np.ndarray | None = None


class _Track(Generic[K]):
    """The chained flow to one keyframe, extended by one frame at a time in one direction."""

    def __init__(self, keyframe: TrackedFrame[K], corrects_drift: bool) -> None:
        assert keyframe.keyframe_data is not None
        self.keyframe_data = keyframe.keyframe_data
        self.keyframe = keyframe.frame
        self.corrects_drift = corrects_drift
        # The flow, and the accumulated inconsistency.
        self.chain = np.zeros((*keyframe.frame.image.shape[:2], 3), np.float32)

    def get_distance(self, target: TrackedFrame[K]) -> int:
        return abs(target.frame.index - self.keyframe.index)

    def advance_to(self, target: TrackedFrame[K], step: np.ndarray) -> None:
        """Extend the chain to `target`, and link that frame to the keyframe.

        Args:
            step: (h, w, 3) float32: the flow from `target` to the track's last frame, and its inconsistency.
        """
        image = target.frame.image
        distance = self.get_distance(target)
        self.chain = step + warp_by_flow(self.chain, step)
        if self.corrects_drift and distance > 1:
            self.chain = refine_flow(self.chain, image, self.keyframe.image)
        difference = cv2.absdiff(image, warp_by_flow(self.keyframe.image, self.chain))
        grey_difference = cv2.blur(cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY), (3, 3))
        photometric_error = grey_difference / np.float32(PHOTOMETRIC_SCALE)
        maps = self.chain.copy()
        maps[..., 2] = 1 / ((1 + (maps[..., 2] / INCONSISTENCY_SCALE) ** 2) * (1 + photometric_error**2))
        target.links.append(KeyframeLink(self.keyframe_data, distance, _convert_dtype(maps, torch.float16)))


@dataclass(frozen=True)
class Tracker:
    """Links each frame of a clip to the nearby keyframes of its scene.

    Attributes:
        flow_pixel_count: Frames are downscaled to this area for the flow.
        max_distance: The number of frames that a keyframe is tracked in each direction.
        between_keys: End each track at the next keyframe, and correct its drift in every frame. This suits
            sparse ground-truth keyframes. Disable it to average many noisy predictions.
    """

    flow_estimator: FlowEstimator
    flow_pixel_count: int
    max_distance: int
    between_keyframes: bool

    def get_restart_index(self, index: int) -> int:
        """Return the first frame to read, so that the results from `index` on equal those of a full pass."""
        return max(0, index - self.max_distance - CutDetector.HISTORY_LENGTH)

    def track_frames(
        self, frames: Iterable[DecodedFrame], get_keyframe_data: Callable[[DecodedFrame, bool], K | None]
    ) -> Iterator[TrackedFrame[K]]:
        """Yield the frames of one clip in order, with their links.

        Args:
            get_keyframe_data: Takes a full-size frame and whether it starts a scene. Returns the keyframe's
                data, or None if the frame is no keyframe.
        """
        pending: deque[TrackedFrame[K]] = deque()  # frames that a later keyframe may still reach
        tracks: list[_Track[K]] = []
        previous: TrackedFrame[K] | None = None
        for frame, current in prefetch_items(self._prepare_frames(frames)):
            current.keyframe_data = get_keyframe_data(frame, current.starts_scene)
            if current.starts_scene:
                yield from _pop_frames(pending)
                tracks = []
                previous = None
            ends_tracks = self.between_keyframes and current.keyframe_data is not None
            if ends_tracks:
                tracks = []
            tracks = [track for track in tracks if track.get_distance(current) <= self.max_distance]
            if previous and tracks:
                step_to_previous, previous.step_to_next = self._compute_steps(current, previous)
                for track in tracks:
                    track.advance_to(current, step_to_previous)
            if current.keyframe_data is not None:
                self._track_backwards(current, pending)
                tracks.append(_Track(current, self.between_keyframes))
            pending.append(current)
            previous = current
            yield from _pop_frames(pending, remaining_count=0 if ends_tracks else self.max_distance)
        yield from _pop_frames(pending)

    def _prepare_frames(self, frames: Iterable[DecodedFrame]) -> Iterator[tuple[DecodedFrame, TrackedFrame]]:
        cut_detector = CutDetector()
        for frame in frames:
            downscaled = replace(frame, image=downscale_to_area(frame.image, self.flow_pixel_count))
            size = (frame.image.shape[0], frame.image.shape[1])
            starts_scene = cut_detector(downscaled.image, size)
            yield frame, TrackedFrame(downscaled, size, frame.encode_jpeg(), starts_scene)

    def _compute_steps(self, source: TrackedFrame, target: TrackedFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the (h, w, 3) flow and inconsistency from `source` to `target`, and the reverse.

        The reverse is float16, since it is stored with a buffered frame.
        """
        flow = self.flow_estimator(source.frame.image, target.frame.image)
        reverse_flow = self.flow_estimator(target.frame.image, source.frame.image)
        step = cv2.merge([flow, compute_flow_inconsistency(flow, reverse_flow)])
        reverse_step = cv2.merge([reverse_flow, compute_flow_inconsistency(reverse_flow, flow)])
        return step, _convert_dtype(reverse_step, torch.float16)

    def _track_backwards(self, keyframe: TrackedFrame[K], pending: deque[TrackedFrame[K]]) -> None:
        track = _Track(keyframe, self.between_keyframes)
        next_frame = keyframe
        for target in reversed(pending):
            if track.get_distance(target) > self.max_distance:
                break
            if target.step_to_next is None:
                _, target.step_to_next = self._compute_steps(next_frame, target)
            track.advance_to(target, _convert_dtype(target.step_to_next, torch.float32))
            next_frame = target


def _pop_frames(pending: deque[TrackedFrame[K]], remaining_count: int = 0) -> Iterator[TrackedFrame[K]]:
    while len(pending) > remaining_count:
        yield pending.popleft()
