"""Optical flow: the displacement of each pixel of a source image to its position in a target image."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from ..io.weights import load_state_dict_strict, read_weights
from ..utils.errors import InputError, check_choice

# Maps (H, W, 3) uint8 RGB source and target images to (H, W, 2) float32 displacements (x, y) in pixels.
FlowEstimator = Callable[[np.ndarray, np.ndarray], np.ndarray]

FLOW_PIXEL_COUNT = 256 * 176  # an image area at which flow is accurate enough to warp predictions
FLOW_STRIDE = 4  # coarser logits are upsampled to this stride, so that warping moves boundaries smoothly
OUT_OF_FRAME_INCONSISTENCY = 100.0  # pixels
RAFT_MODELS = {"raft": "raft_large", "raft-small": "raft_small"}  # torchvision's names
RAFT_MIN_SIDE = 128
RAFT_STRIDE = 8


@lru_cache(maxsize=4)
def get_pixel_grid(height: int, width: int) -> np.ndarray:
    """Return the (H, W, 2) float32 coordinates (x, y) of each pixel. Do not modify the cached array."""
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def warp_by_flow(values: np.ndarray, flow: np.ndarray, nearest: bool = False) -> np.ndarray:
    """Warp `values` from the flow's target image to its source image, replicating the border.

    Args:
        values: (H, W) or (H, W, C), with at most 4 channels.
        flow: (H, W, 2 or more) float32. Channels after the second are ignored.
        nearest: Use nearest-neighbour instead of bilinear interpolation.
    """
    displacements = flow if flow.shape[2] == 2 else cv2.merge(cv2.split(flow)[:2])
    coordinates = get_pixel_grid(*flow.shape[:2]) + displacements
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(values, coordinates, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def resize_flow(flow: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize an (h, w, 2) flow to (height, width, 2), and scale its displacements to the new pixels."""
    if flow.shape[:2] == (height, width):
        return flow
    scale_matrix = np.diag([width / flow.shape[1], height / flow.shape[0]])
    return cv2.resize(cv2.transform(flow, scale_matrix), (width, height))


def compute_flow_inconsistency(flow: np.ndarray, backward_flow: np.ndarray) -> np.ndarray:
    """Return the (H, W) forward-backward error in pixels of two opposite (H, W, 2) float32 flows.

    It is large where a pixel is occluded, and `OUT_OF_FRAME_INCONSISTENCY` where it leaves the frame.
    """
    height, width = flow.shape[:2]
    round_trip = flow + warp_by_flow(backward_flow, flow)
    inconsistency = np.abs(round_trip.view(np.complex64)[..., 0])
    coordinates = get_pixel_grid(height, width) + flow
    in_frame_mask = cv2.inRange(coordinates, (-0.5, -0.5), (width - 0.5, height - 0.5))  # type: ignore[call-overload]
    inconsistency[in_frame_mask == 0] = OUT_OF_FRAME_INCONSISTENCY
    return inconsistency


@lru_cache(maxsize=8)
def _get_dis_estimator(smoothing: int, shape: tuple[int, ...], thread_id: int) -> cv2.DISOpticalFlow:
    """Return one estimator per shape and thread, since it keeps buffers and adapts to a small image."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(0)
    estimator.setGradientDescentIterations(8)
    estimator.setVariationalRefinementIterations(smoothing)
    estimator.setVariationalRefinementAlpha(4)
    return estimator


def compute_dis_flow(source: np.ndarray, target: np.ndarray, smoothing: int = 2) -> np.ndarray:
    """Return the (H, W, 2) flow by dense inverse search (Kroeger et al. 2016), at full resolution.

    Args:
        source, target: (H, W, 3) uint8 RGB images.
        smoothing: The number of variational refinement iterations.
    """
    estimator = _get_dis_estimator(smoothing, source.shape, threading.get_ident())
    source_grey = cv2.cvtColor(source, cv2.COLOR_RGB2GRAY)
    target_grey = cv2.cvtColor(target, cv2.COLOR_RGB2GRAY)
    return estimator.calc(source_grey, target_grey, None)  # type: ignore[call-overload]


def refine_flow(flow: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return a chained `flow` from `source` to `target` without its accumulated drift.

    Channels of `flow` after the second are warped with the correction.
    """
    drift = compute_dis_flow(source, warp_by_flow(target, flow))
    refined_flow = warp_by_flow(flow, drift)
    refined_flow[..., :2] += drift
    return refined_flow


class RaftFlow:
    """torchvision's RAFT (Teed and Deng 2020) as a `FlowEstimator`.

    Args:
        model_name: 'raft_large' or 'raft_small'.
        weights: A checkpoint's path or URL. By default torchvision's weights are downloaded.
    """

    def __init__(self, model_name: str, weights: str | Path | None, device: torch.device) -> None:
        from torchvision.models import get_model, get_model_weights

        location = weights or get_model_weights(model_name)["DEFAULT"].url
        self.network = get_model(model_name).eval()
        self.device = device
        load_state_dict_strict(self.network, read_weights(location), location)
        self.network.to(device)

    @torch.no_grad()
    def __call__(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        height, width = source.shape[:2]
        pair = torch.tensor(np.stack([source, target]), device=self.device).permute(0, 3, 1, 2) / 127.5 - 1
        right_padding = max(RAFT_MIN_SIDE - width, -width % RAFT_STRIDE)
        bottom_padding = max(RAFT_MIN_SIDE - height, -height % RAFT_STRIDE)
        pair = F.pad(pair, (0, right_padding, 0, bottom_padding), mode="replicate")
        flow = self.network(*pair.split(1))[-1]  # the last refinement iteration
        return flow[0, :, :height, :width].permute(1, 2, 0).contiguous().cpu().numpy()


def list_flow_weight_files(weights: str | Path | None) -> list[Path]:
    """Return `[weights]` if it is a local file, and an empty list for a URL or None."""
    return [Path(weights)] if weights and Path(weights).is_file() else []


def load_flow_estimator(name: str, weights: str | Path | None, device: torch.device) -> FlowEstimator:
    """Return the estimator 'dis', 'raft' or 'raft-small'. Only RAFT uses `weights` and `device`."""
    check_choice(dict.fromkeys(["dis", *RAFT_MODELS]), name, "flow")
    if name in RAFT_MODELS:
        return RaftFlow(RAFT_MODELS[name], weights, device)
    if weights:
        raise InputError(
            f"`flow_weights` is {weights}, but DIS flow has no weights. Set `flow` to 'raft' or 'raft-small'."
        )
    return compute_dis_flow
