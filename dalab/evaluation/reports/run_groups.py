"""Reading finished runs, and grouping those that differ only in their seed."""

import os
import re
import statistics
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...inference.loading import get_input_scale
from ...io.schemas.scores import read_scores
from ...runs.config import get_enabled_entries
from ...runs.resume import DEFINING_KEYS
from ...runs.run_directory import RunDirectory, is_planned_run
from ...runs.stored_config import flatten_config
from ...runs.usage import ResourceUsage
from ...utils.errors import InputError, check_choice, map_collecting_errors
from .comparison import RunGroup, RunPlan

COMPARED_KEYS = (*DEFINING_KEYS, "domains", "load_from", "fast")
Setting = tuple[str, str]


@dataclass(frozen=True)
class FinishedRun:
    """The results of one run.

    Attributes:
        settings: Everything except the seed that could change the result.
        scores: The compared score of each domain.
        stage_usages: The usage of each stage, or an empty list unless all of them recorded one.
        plan: What `fit` or `distill` chose, or None for any other run.
    """

    path: Path
    seed: int
    settings: frozenset[Setting]
    scores: dict[str, float]
    stage_usages: list[ResourceUsage]
    plan: RunPlan | None


def _find_runs(location: Path) -> list[Path]:
    """Return `location` if it is a run directory, or else the finished runs directly in it."""
    if RunDirectory(location).description_path.exists():
        return [location]
    paths = sorted(path.parent for path in location.glob("*/run.json"))
    finished_paths = [path for path in paths if RunDirectory(path).metrics_path.exists()]
    if not finished_paths:
        raise InputError(f"{location} is not a run directory, and contains no finished run.")
    for path in sorted(set(paths) - set(finished_paths)):
        warnings.warn(f"Skipped {path}, which is not finished.", stacklevel=2)
    return finished_paths


def _list_stage_settings(
    stage_name: str, config: Mapping[str, Any], work_dir: str, seed: int
) -> set[Setting]:
    settings = {(f"{stage_name}:max_iters", str(get_enabled_entries(config, "train_cfg").get("max_iters")))}
    for section in COMPARED_KEYS:
        for key, value in flatten_config(config.get(section), section):
            # A stage refers to earlier ones by paths inside the run directory.
            settings.add((f"{stage_name}:{key}", str(value).removeprefix(f"{work_dir}{os.sep}")))
    return settings - {(f"{stage_name}:randomness.seed", str(seed))}


def _read_plan(config: Mapping[str, Any]) -> RunPlan:
    scale = get_input_scale(config)
    return RunPlan(
        get_enabled_entries(config, "train_cfg").get("max_iters", 0), list(scale) if scale else None
    )


def _read_run(path: Path, score_name: str) -> FinishedRun:
    run = RunDirectory(path)
    config, classes = run.read()
    if not run.metrics_path.exists():
        raise InputError(f"{path} is not finished: it has no {run.metrics_path.name}.")
    seed = get_enabled_entries(config, "randomness").get("seed", 0)
    request = get_enabled_entries(config, "planned_by")
    earlier_stages = [
        RunDirectory(run.stage_directory / Path(name).name) for name in request.get("stages", [])
    ]

    settings = {(key, str(value)) for key, value in flatten_config([classes.names, request], "")}
    # The configs of `fit` and `distill` depend on measured times, so only their requests are compared.
    if not is_planned_run(config):
        stage_configs = {
            stage.path.name: stage.read()[0] for stage in earlier_stages if stage.description_path.exists()
        }
        for name, stage_config in {**stage_configs, "": config}.items():
            settings |= _list_stage_settings(name, stage_config, config.get("work_dir", ""), seed)

    scores = {
        name: check_choice(domain.get_mean_scores(), score_name, f"score of {path},")
        for name, domain in read_scores(run.metrics_path).domains.items()
    }
    usages = [ResourceUsage.read(stage.usage_path) for stage in (*earlier_stages, run)]
    recorded_usages = [usage for usage in usages if usage]
    plan = _read_plan(config) if is_planned_run(config) else None
    return FinishedRun(path, seed, frozenset(settings), scores, recorded_usages if all(usages) else [], plan)


def _derive_group_name(runs: Sequence[FinishedRun]) -> str:
    """Return the name of the first run's directory, without a suffix that only gives its seed."""
    directory = runs[0].path.resolve()
    if len(runs) == 1:
        seed_suffix = rf"[-_. ]seed[-_=]?{runs[0].seed}$"
    elif directory.name == runs[1].path.resolve().name:
        return directory.name
    else:
        seed_suffix = rf"(^|[-_. ])(seed|s)?[-_=]?{runs[0].seed}$"
    return re.sub(seed_suffix, "", directory.name, flags=re.IGNORECASE) or directory.parent.name


def _build_group(name: str, runs: Sequence[FinishedRun]) -> RunGroup:
    run_seconds = [sum(usage.seconds for usage in run.stage_usages) for run in runs if run.stage_usages]
    usages = [usage for run in runs for usage in run.stage_usages]
    return RunGroup(
        name=name,
        runs=[str(run.path) for run in runs],
        seeds=[run.seed for run in runs],
        scores={domain: [run.scores[domain] for run in runs] for domain in runs[0].scores},
        seconds=statistics.mean(run_seconds) if run_seconds else None,
        peak_bytes=max((usage.peak_bytes for usage in usages), default=None),
        hardware=sorted({usage.hardware for usage in usages}),
        plans=[run.plan for run in runs if run.plan],
    )


def group_runs(locations: Sequence[Path], score_name: str) -> list[RunGroup]:
    """Return a group for each distinct config among the finished runs.

    Args:
        locations: Run directories, or directories that contain them.
        score_name: The mean in `metrics.json` to read, such as 'mIoU'.
    """
    paths = {path.resolve(): path for paths in map_collecting_errors(_find_runs, locations) for path in paths}
    if not paths:
        raise InputError("`runs` is empty. Name at least one run directory.")
    groups: dict[object, list[FinishedRun]] = defaultdict(list)
    # A repeated seed is not an independent sample, so it starts another group.
    repeat_counts: Counter[object] = Counter()
    for run in map_collecting_errors(lambda path: _read_run(path, score_name), paths.values()):
        groups[run.settings, repeat_counts[run.settings, run.seed]].append(run)
        repeat_counts[run.settings, run.seed] += 1
    names = [_derive_group_name(runs) for runs in groups.values()]
    return [
        _build_group(name if names.count(name) == 1 else str(runs[0].path), runs)
        for name, runs in zip(names, groups.values(), strict=True)
    ]
