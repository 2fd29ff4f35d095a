"""Keyframe schedulers: online video segmentation that runs the full network on keyframes only."""

import inspect
from typing import Any

from ...utils.errors import InputError, check_choice
from ..predictor import BasePredictor, Predictor
from .base import KeyframeScheduler
from .feature_reuse import (
    AdaptiveClockworkScheduler,
    ClockworkScheduler,
    FeatureFlowScheduler,
    TemporalPredictor,
)
from .logit_warping import AccelScheduler, LogitFlowScheduler, RegionScheduler

SCHEDULES: dict[str, type[KeyframeScheduler]] = {
    "clockwork": ClockworkScheduler,
    "adaptive": AdaptiveClockworkScheduler,
    "feature-flow": FeatureFlowScheduler,
    "score-flow": LogitFlowScheduler,
    "accel": AccelScheduler,
    "regions": RegionScheduler,
}


def build_video_predictor(
    predictor: BasePredictor, schedule: str | None = None, **options: Any
) -> BasePredictor:
    """Wrap a single-frame `predictor` for consecutive frames.

    Args:
        predictor: A model with a temporal neck gets a `TemporalPredictor`, and accepts no schedule.
        schedule: A key of `SCHEDULES`, or None to run the full network on every frame.
        options: Arguments of the scheduler. None selects an option's default.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(predictor, Predictor) and predictor.adapter.past_frame_count:
        if schedule or options:
            parameter = "schedule" if schedule else min(options)
            raise InputError(f"The model's temporal neck needs every frame, so `{parameter}` does not apply.")
        return TemporalPredictor(predictor)
    if not schedule:
        if options:
            raise InputError(f"`{min(options)}` is an option of a schedule, but `schedule` is not set.")
        return predictor
    scheduler_type = check_choice(SCHEDULES, schedule, "schedule")
    unknown_options = options.keys() - inspect.signature(scheduler_type).parameters
    if unknown_options:
        raise InputError(f"`{min(unknown_options)}` is not an option of the schedule '{schedule}'.")
    return scheduler_type(predictor, **options)
