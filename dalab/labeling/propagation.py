"""Computing a frame's label from the labelled keyframes that optical flow links it to."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from ..io.images import downscale_to_area, encode_jpeg, resize_image
from ..ops import IGNORE_INDEX
from ..ops.confusion import count_values
from ..video.flow import resize_flow, warp_by_flow
from ..video.tracks import KeyframeLink, TrackedFrame
from .appearance import AppearanceModel, quantize_colours
from .shards import LabelledFrame

PROPAGATION_PIXEL_COUNT = 640 * 360  # the size at which flow is computed
BOUNDARY_SIGMA = 1.0  # in pixels at that size: the uncertainty of drawn and tracked boundaries
APPEARANCE_EXPONENT = 0.4
MIN_COLOUR_LIKELIHOOD = 0.003
# The summed flow confidence at which even unanimous keyframes give a label confidence of 0.5.
HALF_SATURATION_CONFIDENCE = 0.002


def _compute_votes(label: np.ndarray, sigma: float) -> np.ndarray:
    """Return (H, W, 4) uint8: the top class of the blurred label and its weight of 255, then the second.

    Two classes are nearly always enough, and make the cost of a frame independent of the class count.
    """
    first_votes, second_votes = np.zeros((2, *label.shape), np.uint16)
    for class_index in np.flatnonzero(count_values([label])):
        class_mask = np.where(label == class_index, np.uint8(255), np.uint8(0))
        weight = cv2.GaussianBlur(class_mask, (0, 0), sigma)
        votes = weight.astype(np.uint16) << 8 | np.uint16(class_index)
        second_votes = np.maximum(second_votes, np.minimum(first_votes, votes))
        first_votes = np.maximum(first_votes, votes)
    planes = [first_votes & 255, first_votes >> 8, second_votes & 255, second_votes >> 8]
    return np.dstack(planes).astype(np.uint8)


class KeyframeLabel:
    """A keyframe's (H, W, 3) image and (H, W) class indices, prepared for voting.

    Attributes:
        votes: See `_compute_votes`.
        valid_fraction: (h, w) at the flow's size: the fraction of each pixel that has a label.
    """

    def __init__(self, image: np.ndarray, label: np.ndarray) -> None:
        self.image = image
        self.label = label
        small_image = downscale_to_area(image, PROPAGATION_PIXEL_COUNT)
        height, width = small_image.shape[:2]
        self.appearance = AppearanceModel(small_image, resize_image(label, width, height))
        ignore_mask = label == IGNORE_INDEX
        filled_label = label
        # Ignored pixels vote for the nearest class, and get a low confidence afterwards.
        if ignore_mask.any() and not ignore_mask.all():
            nearest_indices = distance_transform_edt(ignore_mask, return_distances=False, return_indices=True)
            filled_label = label[tuple(nearest_indices)]
        self.votes = _compute_votes(filled_label, BOUNDARY_SIGMA * max(1, len(label) / height))
        valid_mask = (~ignore_mask).astype(np.float32)
        self.valid_fraction = cv2.resize(valid_mask, (width, height), interpolation=cv2.INTER_AREA)


def _resolve_votes(
    tracked: TrackedFrame[KeyframeLabel], votes: np.ndarray, pixel_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's winning class, and its score as a fraction of the top two classes' scores.

    Args:
        votes: (links, N, 4) warped votes.
        pixel_indices: (N,) flat indices in the full-size frame.
    """
    height, width = tracked.size
    image = tracked.frame.image
    rows, columns = np.divmod(pixel_indices, width)
    rows = rows * image.shape[0] // height
    columns = columns * image.shape[1] // width
    colour_bins = quantize_colours(image)[rows, columns]
    coordinates = np.stack([columns, rows], 1)
    candidates = np.concatenate(votes[..., ::2].transpose(0, 2, 1))  # (2 * links, N) class indices
    support, likelihood = np.zeros((2, *candidates.shape), np.float32)
    for link, link_votes in zip(tracked.links, votes, strict=True):
        link_maps = link.maps[rows, columns].astype(np.float32)
        link_weight = np.sqrt((link_maps[:, 2] + 1e-6) / link.distance)
        first_weights = np.where(candidates == link_votes[:, 0], link_votes[:, 1], 0)
        second_weights = np.where(candidates == link_votes[:, 2], link_votes[:, 3], 0)
        support += link_weight * (first_weights + second_weights)
        keyframe_coordinates = coordinates + link_maps[:, :2]
        likelihood += link.keyframe_data.appearance.compute_likelihood(
            keyframe_coordinates, candidates, colour_bins
        )
    scores = support * (likelihood / len(votes) + MIN_COLOUR_LIKELIHOOD) ** APPEARANCE_EXPONENT
    winners = np.take_along_axis(candidates, scores.argmax(0)[None], 0)[0]
    best_scores = scores.max(0)
    second_scores = np.where(candidates != winners, scores, 0).max(0)
    return winners, best_scores / (best_scores + second_scores + 1e-12)


def _compute_tracking_confidence(
    links: list[KeyframeLink[KeyframeLabel]], size: tuple[int, int]
) -> np.ndarray:
    """Return (H, W) uint8: how reliably each pixel was tracked from a labelled pixel of some keyframe."""
    flow_confidence = sum(
        cv2.blur(link.flow_confidence, (5, 5)) * warp_by_flow(link.keyframe_data.valid_fraction, link.flow)
        for link in links
    )
    confidence = np.asarray(flow_confidence / (flow_confidence + HALF_SATURATION_CONFIDENCE))
    return cv2.resize(cv2.convertScaleAbs(confidence, alpha=255), size[::-1])


def fuse_labels(tracked: TrackedFrame[KeyframeLabel]) -> LabelledFrame:
    """Label a frame by its keyframes' votes, weighted by distance, flow confidence and colour likelihood."""
    votes = np.stack(
        [
            warp_by_flow(link.keyframe_data.votes, resize_flow(link.flow, *tracked.size), True)
            for link in tracked.links
        ]
    )
    label = votes[0, ..., 0].copy()
    confidence = _compute_tracking_confidence(tracked.links, tracked.size)
    ambiguous_indices = np.flatnonzero(((votes[..., 0] != label) | (votes[..., 3] > 0)).any(0))
    ambiguous_votes = votes.reshape(len(votes), -1, 4)[:, ambiguous_indices]
    winners, score_fractions = _resolve_votes(tracked, ambiguous_votes, ambiguous_indices)
    label.ravel()[ambiguous_indices] = winners
    confidence.ravel()[ambiguous_indices] = confidence.ravel()[ambiguous_indices] * score_fractions
    return LabelledFrame(tracked, label, confidence, tracked.jpeg)


def warp_jointly(tracked: TrackedFrame[KeyframeLabel]) -> LabelledFrame:
    """Replace the frame by the nearest keyframe's image and label, warped by one flow (Zhu et al. 2019).

    The pair stays aligned even where the flow is wrong.
    """
    link = min(tracked.links, key=lambda link: link.distance)
    flow = resize_flow(link.flow, *tracked.size)
    label = warp_by_flow(link.keyframe_data.label, flow, nearest=True)
    image = warp_by_flow(link.keyframe_data.image, flow)
    confidence = _compute_tracking_confidence([link], tracked.size)
    return LabelledFrame(tracked, label, confidence, encode_jpeg(image))


def label_frame(tracked: TrackedFrame[KeyframeLabel], joint: bool) -> LabelledFrame:
    """Label one frame. A keyframe keeps its label, and a frame that no keyframe reaches is all ignore."""
    if tracked.keyframe_data:
        label = tracked.keyframe_data.label
        confidence = np.where(label == IGNORE_INDEX, np.uint8(0), np.uint8(255))
        return LabelledFrame(tracked, label, confidence, tracked.jpeg)
    if not tracked.links:
        label = np.full(tracked.size, IGNORE_INDEX, np.uint8)
        return LabelledFrame(tracked, label, np.zeros_like(label), None)
    return warp_jointly(tracked) if joint else fuse_labels(tracked)
