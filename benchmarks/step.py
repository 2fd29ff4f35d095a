"""Time and peak memory of a training step, against the baseline step of `benchmarks.textbook`.

    python -m benchmarks.step [--jobs dacs daformer] [--variants textbook fast] [--crop 512]

Each variant runs in its own process, with random weights, on 2 source and 2 target crops of generated scenes.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope

from benchmarks.common import (
    NO_HUGE_PAGES_ENVIRONMENT,
    create_argument_parser,
    describe_hardware,
    measure_seconds_per_call,
    print_table,
)
from benchmarks.inputs import render_street_frame
from dalab.engine.acceleration import accelerate_learner
from dalab.engine.loop import seed_step
from dalab.io.classes import CITYSCAPES
from dalab.learning import Learner
from dalab.models import build_segmentor
from dalab.models.acceleration.config import AccelerationConfig
from dalab.models.backbones.mit import VARIANTS as MIT_VARIANTS
from dalab.runs.config import load_config
from dalab.utils.allocator import retain_freed_memory
from dalab.utils.logging import get_quiet_logger

MIT_B0_OPTIONS = {"model.backbone.variant": "b0", "model.decode_head.in_channels": [32, 64, 160, 256]}
# The config and its overrides.
JOBS: dict[str, tuple[str, dict[str, Any]]] = {
    "dacs": ("gta5/dacs_r18.py", {}),
    "classmix": ("camvid/few_classmix_r18.py", {}),
    "depthmix": ("camvid/few_depthmix_r18.py", {}),
    "daformer": ("gta5/daformer_mitb5.py", {}),
    "daformer-b0": ("gta5/daformer_mitb5.py", MIT_B0_OPTIONS),
    "r101": ("gta5/dacs_r101.py", {}),
    "segformer_b0": ("gta5/dacs_segformer_b0.py", {}),
    "bisenetv2": ("gta5/dacs_bisenetv2.py", {}),
    "stdc1": ("gta5/dacs_stdc1.py", {}),
    "ddrnet23s": ("gta5/dacs_ddrnet23s.py", {}),
}
BASELINE_VARIANTS = ("textbook", "textbook-bare", "textbook-huge-pages")
# The arguments of `AccelerationConfig`.
DALAB_VARIANTS: dict[str, dict[str, Any]] = {
    "fast": {},
    "fast-float32": {"precision": "float32"},
    "fast-float16": {"precision": "float16"},
    "fast-channels-first": {"channels_last": False},
    "fast-no-graph": {"cuda_graph": False},
    "fast-compiled": {"compile": True},
}
StreamBatches = dict[str, dict[str, torch.Tensor]]
StepFunction = Callable[[StreamBatches], object]


class StepCase(NamedTuple):
    """A key of `JOBS`, and one of `BASELINE_VARIANTS` or `DALAB_VARIANTS`."""

    job: str
    variant: str


class StepResult(NamedTuple):
    """The median time of a step and the peak memory, or the reason why they are missing."""

    seconds: float = 0.0
    gigabytes: float = 0.0
    error: str | None = None


def generate_batches(crop_size: int, pin_memory: bool) -> StreamBatches:
    """Return a labelled 'source' and an unlabelled 'target' batch of two square crops, like the loader's."""
    batches = {}
    for stream, look in (("source", "simulated"), ("target", "dusk")):
        frames = [render_street_frame(seed, (crop_size, crop_size), look) for seed in (1, 2)]
        images = torch.from_numpy(np.stack([image for image, _ in frames]))
        labels = torch.from_numpy(np.stack([label for _, label in frames]))
        batch = {"image": images, "weight": torch.ones_like(labels)}
        if stream == "source":
            batch["label"] = labels
        if pin_memory:
            batch = {field: tensor.pin_memory() for field, tensor in batch.items()}
        batches[stream] = batch
    return batches


def remove_pretrained_weights(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a model config in which no module loads pretrained weights."""
    result = {
        key: remove_pretrained_weights(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in ("init_cfg", "pretrained")
    }
    if config.get("type") == "TIMMBackbone":
        result["pretrained"] = False
    return result


def build_baseline_step(config: Config, case: StepCase, device: str) -> StepFunction:
    """Return the textbook step for `config`, with MMSegmentation's MiT instead of dalab's."""
    from benchmarks.textbook import TextbookStep  # keeps kornia out of the memory of dalab's variants

    model_config = remove_pretrained_weights(config.model.to_dict())
    if model_config["backbone"]["type"] == "MiT":
        embed_dims, layer_counts = MIT_VARIANTS[model_config["backbone"]["variant"]]
        model_config["backbone"] = {
            "type": "MixVisionTransformer",
            "embed_dims": embed_dims,
            "num_layers": layer_counts,
            "num_heads": [1, 2, 5, 8],
            "drop_path_rate": 0.1,
        }
    student = build_segmentor(model_config, len(CITYSCAPES))
    student.init_weights()
    return TextbookStep(
        student.to(device),
        config.optim_wrapper,
        use_feature_distance=case.job.startswith("daformer"),
        bare=case.variant == "textbook-bare",
    )


def build_dalab_step(config: Config, case: StepCase, device: str) -> StepFunction:
    """Return the learner's step for `config`, set up as the runner does."""
    acceleration = AccelerationConfig(**DALAB_VARIANTS[case.variant])
    learner = Learner(remove_pretrained_weights(config.model.to_dict()), "cityscapes", **config.learner)
    learner.init_weights()
    accelerate_learner(learner.to(device).train(), acceleration)
    optimizer_options = {"constructor": "FusedOptimConstructor", "precision": acceleration.precision}
    optim_wrapper = build_optim_wrapper(learner, {**config.optim_wrapper, **optimizer_options})

    def run_step(batches: StreamBatches) -> object:
        seed_step(0, 0, optim_wrapper.inner_count)
        return learner.train_step(batches, optim_wrapper)

    return run_step


def measure_step(case: StepCase, device: str, crop_size: int, round_count: int) -> StepResult:
    """Time `case` in this process. Peak memory is the resident set on a CPU, and reserved memory on a GPU."""
    warnings.simplefilter("ignore")
    init_default_scope("mmseg")
    get_quiet_logger("benchmark")
    random.seed(0)
    torch.backends.cudnn.benchmark = True
    is_baseline = case.variant in BASELINE_VARIANTS
    build_step = build_baseline_step if is_baseline else build_dalab_step
    step_function = build_step(load_config(*JOBS[case.job]), case, device)
    run_step = partial(step_function, generate_batches(crop_size, pin_memory=device == "cuda"))
    if device != "cuda":
        with retain_freed_memory(not is_baseline):  # as the training loop does
            seconds = measure_seconds_per_call(run_step, round_count, warmup_call_count=2)
        peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return StepResult(seconds, peak_bytes / 1e9)
    for _ in range(2):  # cuDNN's kernel search allocates all free memory, so the peak is reset after it
        run_step()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    seconds = measure_seconds_per_call(run_step, round_count, calls_per_round=5, warmup_call_count=4)
    return StepResult(seconds, torch.cuda.max_memory_reserved() / 1e9)


def measure_in_subprocess(
    case: StepCase, device: str, crop_size: int, round_count: int, timeout: float | None = None
) -> StepResult:
    """Call `measure_step` in a new process, which is killed after `timeout` seconds."""
    command = [sys.executable, "-m", "benchmarks.step", "--in-process"]
    command += ["--jobs", case.job, "--variants", case.variant, "--device", device]
    command += ["--crop", str(crop_size), "--rounds", str(round_count)]
    environment = dict(os.environ)
    if case.variant in ("textbook", "textbook-bare"):
        environment.update(NO_HUGE_PAGES_ENVIRONMENT)
    repository_root = Path(__file__).parents[1]
    try:
        output = subprocess.check_output(command, env=environment, cwd=repository_root, timeout=timeout)
    except subprocess.TimeoutExpired:
        return StepResult(error=f"timed out after {timeout:.0f} s")
    except subprocess.CalledProcessError:
        return StepResult(error="failed")
    return StepResult(**json.loads(output.splitlines()[-1]))


def print_results(results: Mapping[StepCase, StepResult], device: str, crop_size: int) -> None:
    """Print each result, with its speedup over the 'textbook' variant of its job if that was measured."""
    rows = []
    for case, result in results.items():
        if result.error:
            rows.append([*case, result.error])
            continue
        baseline = results.get(StepCase(case.job, "textbook"))
        speedup = f"{baseline.seconds / result.seconds:.2f}x" if baseline and not baseline.error else ""
        rows.append([*case, f"{1000 * result.seconds:.1f}", speedup, f"{result.gigabytes:.2f}"])
    title = f"Steps of 2 + 2 crops of {crop_size}x{crop_size}; {describe_hardware(device)}"
    print_table(title, ["job", "variant", "ms", "speedup", "peak GB"], rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["dacs", "daformer"])
    parser.add_argument(
        "--variants",
        nargs="+",
        choices=[*BASELINE_VARIANTS, *DALAB_VARIANTS],
        default=["textbook", "fast-float32", "fast"],
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--crop", type=int, default=512, help="The side of the square crops.")
    parser.add_argument("--rounds", type=int, default=7, help="The timed rounds in each process.")
    parser.add_argument(
        "--turns", type=int, default=3, help="The interleaved repetitions, whose median is reported."
    )
    parser.add_argument("--in-process", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    cases = [StepCase(job, variant) for job in arguments.jobs for variant in arguments.variants]
    if arguments.in_process:
        result = measure_step(cases[0], arguments.device, arguments.crop, arguments.rounds)
        print(json.dumps(result._asdict()))
        return
    repetitions: dict[StepCase, list[StepResult]] = {case: [] for case in cases}
    for _ in range(arguments.turns):
        for case, results in repetitions.items():
            results.append(measure_in_subprocess(case, arguments.device, arguments.crop, arguments.rounds))
    median_results = {}
    for case, results in repetitions.items():
        results.sort(key=lambda result: result.seconds)
        median_results[case] = results[len(results) // 2]
    print_results(median_results, arguments.device, arguments.crop)


if __name__ == "__main__":
    main()
