"""Completing the `param_scheduler` configs of a run."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..utils.errors import InputError

SchedulerConfig = Mapping[str, Any]


def _decays_to_zero(scheduler: SchedulerConfig) -> bool:
    """Return whether the learning rate is 0 from the scheduler's `end` on."""
    scheduler_type = scheduler["type"]
    type_name = scheduler_type.__name__ if isinstance(scheduler_type, type) else scheduler_type.split(".")[-1]
    if type_name == "LinearLR":
        return scheduler.get("end_factor") == 0
    has_minimum = scheduler.get("eta_min") or scheduler.get("eta_min_ratio")
    return type_name in ("PolyLR", "CosineAnnealingLR") and not has_minimum and not scheduler.get("T_max")


def resolve_scheduler_configs(
    schedulers: SchedulerConfig | Sequence[SchedulerConfig] | None, max_iters: int
) -> list[dict[str, Any]]:
    """Return the configs of iteration-based schedulers that train for all of `max_iters`.

    If the scheduler that ends last decays the learning rate to 0 before `max_iters`, it is extended to
    `max_iters` with a warning. The result depends only on the arguments, so a resumed run has the same.
    """
    listed = [schedulers] if isinstance(schedulers, Mapping) else schedulers or []
    configs = [{"by_epoch": False, **scheduler} for scheduler in listed]
    for config in configs:
        if config["by_epoch"]:
            raise InputError(
                f"`by_epoch` is {config['by_epoch']}, but streams have no epochs. Set it to False."
            )
    last_begin = max((config.get("begin", 0) for config in configs), default=0)
    for config in configs:
        end = config.get("end", max_iters)
        if last_begin < end < max_iters and _decays_to_zero(config):
            warnings.warn(
                f"param_scheduler: with `end`={end}, the learning rate would be 0 from that step on. "
                f"The decay now ends at train_cfg.max_iters={max_iters}.",
                stacklevel=2,
            )
            config["end"] = max_iters
    return configs
