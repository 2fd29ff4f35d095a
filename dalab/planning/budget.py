"""Dividing a time budget between encoding frames, training the head and evaluation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..inference.predictor import Predictor
from ..utils.timing import measure_median_time

TOKEN_CELL_SIZE = 8  # image pixels along a token's side
ENCODING_TIME_RATIO = 0.5
MAX_EVALUATION_TIME_RATIO = 0.4
SUFFICIENT_VIEW_COUNT = 400  # beyond this, more time first raises the resolution
MAX_VIEWS_PER_FRAME = 12  # more add little
UNLABELLED_VIEW_RATIO = 0.25
MAX_TOKEN_BYTES = 6 * 10**9
MIN_TOKEN_COUNT = 300  # per frame
MAX_TOKEN_COUNT = 8192
FIXED_PLAN_TOKEN_COUNT = 1400  # about what ten minutes allow on 2 cores with bfloat16
MAX_ZOOM = 1.25  # upscaling a frame further shows the encoder nothing new


@dataclass(frozen=True)
class EncoderCost:
    """The cost of a vision transformer.

    A frame of N tokens takes `factor` * N * (N + 6 * `width`) seconds: the two terms are attention and
    the linear layers.
    """

    factor: float
    width: int
    bytes_per_token: int

    def estimate_seconds(self, token_count: float) -> float:
        return self.factor * token_count * (token_count + 6 * self.width)

    @classmethod
    def measure(cls, predictor: Predictor, grid_size: int) -> "EncoderCost":
        """Time the predictor's encoder on a square image of `grid_size` tokens a side."""
        image_size = grid_size * TOKEN_CELL_SIZE
        encode_image = partial(predictor.compute_tokens, np.zeros((image_size, image_size, 3), np.uint8))
        unit_cost = cls(1.0, predictor.segmentor.backbone.width, encode_image()[0, 0].nbytes)
        seconds = measure_median_time(encode_image, warmup_call_count=0)
        return replace(unit_cost, factor=seconds / unit_cost.estimate_seconds(grid_size**2))


def choose_resolution(
    cost: EncoderCost, seconds: float, pixel_count: float, evaluation_frame_count: int
) -> tuple[int, int]:
    """Return the number of tokens in a frame, and the number of views to encode.

    The views grow with the square root of `seconds`, and the frames are as large as then fits.

    Args:
        pixel_count: The pixels of a frame as stored.
        evaluation_frame_count: The frames that the final model has to predict.
    """
    target_view_count = min(26 * math.sqrt(ENCODING_TIME_RATIO * seconds), SUFFICIENT_VIEW_COUNT)
    # More evaluation frames than views would leave no time to train, so they make the command late instead.
    budgeted_frame_count = target_view_count / ENCODING_TIME_RATIO + min(
        evaluation_frame_count, target_view_count
    )
    token_count = _compute_max_token_count(cost, pixel_count)
    while (
        token_count > MIN_TOKEN_COUNT and cost.estimate_seconds(token_count) * budgeted_frame_count > seconds
    ):
        token_count *= 0.98
    return round(token_count), count_affordable_views(cost, token_count, seconds, evaluation_frame_count)


def _compute_max_token_count(cost: EncoderCost, pixel_count: float) -> float:
    max_token_count = min(
        MAX_TOKEN_COUNT,
        pixel_count * MAX_ZOOM**2 / TOKEN_CELL_SIZE**2,
        MAX_TOKEN_BYTES / SUFFICIENT_VIEW_COUNT / cost.bytes_per_token,
    )
    return max(MIN_TOKEN_COUNT, max_token_count)


def _limit_views_to_memory(cost: EncoderCost, token_count: float, view_count: float) -> int:
    return int(max(1, min(view_count, MAX_TOKEN_BYTES / (token_count * cost.bytes_per_token))))


def choose_fixed_token_count(pixel_count: float) -> int:
    """Return the tokens in a frame of `pixel_count` pixels, for a plan that ignores the clock."""
    token_count = min(FIXED_PLAN_TOKEN_COUNT, pixel_count * MAX_ZOOM**2 / TOKEN_CELL_SIZE**2)
    return round(max(MIN_TOKEN_COUNT, token_count))


def count_fixed_views(cost: EncoderCost, token_count: float, step_count: int) -> int:
    """Return the number of views to encode for `step_count` steps. It does not depend on measured times."""
    return _limit_views_to_memory(cost, token_count, min(step_count, SUFFICIENT_VIEW_COUNT))


def count_affordable_views(
    cost: EncoderCost, token_count: float, seconds: float, evaluation_frame_count: int
) -> int:
    """Return the number of views of `token_count` tokens to encode in a plan of `seconds`."""
    evaluation_ratio = compute_evaluation_time_ratio(cost, token_count, seconds, evaluation_frame_count)
    view_count = ENCODING_TIME_RATIO * (1 - evaluation_ratio) * seconds / cost.estimate_seconds(token_count)
    return _limit_views_to_memory(cost, token_count, view_count)


def compute_evaluation_time_ratio(
    cost: EncoderCost, token_count: float, seconds: float, evaluation_frame_count: int
) -> float:
    """Return the fraction of `seconds` to reserve for evaluation. The head and I/O add 20% to the encoder."""
    evaluation_seconds = 1.2 * evaluation_frame_count * cost.estimate_seconds(token_count)
    return min(MAX_EVALUATION_TIME_RATIO, evaluation_seconds / seconds)


def compute_scale_for_tokens(shapes: Sequence[Sequence[int]], token_count: int) -> tuple[int, int]:
    """Return the long and short side, in pixels, at which a typical frame has `token_count` whole tokens.

    Args:
        shapes: The (height, width) of sample frames, whose median aspect ratio is used.
    """
    aspect_ratio = float(np.median([max(shape) / min(shape) for shape in shapes]))
    short_side = max(1, round(math.sqrt(token_count / aspect_ratio)))
    long_side = math.ceil(short_side * aspect_ratio - 0.01)
    return TOKEN_CELL_SIZE * long_side, TOKEN_CELL_SIZE * short_side


def _allocate_by_square_root(total: float, sizes: Sequence[int], max_views_per_frame: int) -> list[int]:
    root_sum = sum(np.sqrt(sizes))
    return [max(1, min(max_views_per_frame * size, round(total * size**0.5 / root_sum))) for size in sizes]


def allocate_views(
    view_count: int, labelled_sizes: Sequence[int], unlabelled_sizes: Sequence[int]
) -> list[int]:
    """Return the views of each labelled and then each unlabelled dataset, given their frame counts.

    Datasets of one kind get views in proportion to the square roots of their sizes.
    """
    reserved_count = sum(_allocate_by_square_root(UNLABELLED_VIEW_RATIO * view_count, unlabelled_sizes, 1))
    labelled_counts = _allocate_by_square_root(
        view_count - reserved_count, labelled_sizes, MAX_VIEWS_PER_FRAME
    )
    return labelled_counts + _allocate_by_square_root(view_count - sum(labelled_counts), unlabelled_sizes, 1)


def allocate_frames(frame_count: float, sizes: Sequence[int]) -> list[int]:
    """Return an equal number of frames for each of `sizes`. The surplus of a small one goes to the rest."""
    counts = [0] * len(sizes)
    for allocated_count, index in enumerate(np.argsort(sizes).tolist()):
        equal_count = int((frame_count - sum(counts)) / (len(sizes) - allocated_count))
        counts[index] = max(1, min(sizes[index], equal_count))
    return counts
