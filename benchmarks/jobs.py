"""The jobs of `benchmarks.everything`. Listing them writes nothing: each job prepares its own inputs."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mmengine.config import Config

import dalab
from benchmarks.common import is_run_finished
from benchmarks.inputs import SCENE_CLASS_COUNT, GeneratedFrames, GeneratedVideo
from dalab.runs.config import load_config, load_student_config

# The start of an argument that names an output. It is replaced by a path in a temporary directory.
OUTPUT = "{output}"
# One config of each family of methods, with the small model.
METHOD_CONFIGS = [
    "camvid/dusk_source_only_r18.py",
    "camvid/dusk_mean_teacher_r18.py",
    "camvid/dusk_dacs_r18.py",
    "camvid/dusk_mic_r18.py",
    "camvid/dusk_hrda_r18.py",
    "camvid/dusk_advent_r18.py",
    "camvid/dusk_sac_r18.py",
    "camvid/dusk_best_r18.py",
    "camvid/few_depthmix_r18.py",
    "camvid/clip_temporal_r18.py",
    "camvid/clip_noisy_lstm_r18.py",
]
METHOD_STEP_COUNT = 20
SUPERVISED_STEP_COUNT = 100
MODEL_STEP_COUNT = 60
FIT_MINUTES = 0.5


@dataclass(frozen=True)
class Job:
    """One row of the table.

    Attributes:
        input_title: The description of the input.
        arguments: A dalab command and its arguments.
        setup_steps: Idempotent functions that write the inputs and models that the arguments name.
        baseline_arguments: A key of `timed_call.BASELINES` and its arguments; empty without a baseline.
    """

    input_title: str
    arguments: Sequence[object]
    setup_steps: Sequence[Callable[[], object]] = ()
    baseline_arguments: Sequence[object] = ()

    @property
    def command(self) -> str:
        return str(self.arguments[0])

    @property
    def name(self) -> str:
        return f"{self.command}: {self.input_title}"

    @property
    def baseline_name(self) -> str | None:
        return f"{self.baseline_arguments[0]}: {self.input_title}" if self.baseline_arguments else None


def build_supervised_config(frames: GeneratedFrames, student: str, step_count: int) -> Config:
    """Return a config that trains `student` on `frames`, without evaluation."""
    config = load_config("demo/source_only.py", {"train_cfg.max_iters": step_count, "domains": None})
    config.classes = str(frames.class_file)
    config.model = load_student_config(student).model
    config.streams.source.dataset = frames.dataset_config
    return config


def write_frames_and_configs(frames: GeneratedFrames) -> None:
    """Write `frames`, and beside them train.json and test.json for the small model."""
    frames.write()
    config = build_supervised_config(frames, "r18", SUPERVISED_STEP_COUNT).to_dict()
    (frames.directory / "train.json").write_text(json.dumps(config))
    config["domains"] = {"generated": frames.dataset_config}
    (frames.directory / "test.json").write_text(json.dumps(config))


@dataclass(frozen=True)
class TrainedModel:
    """A run directory below `root`, with a model that is trained briefly on 16 small generated frames."""

    root: Path
    student: str
    class_count: int = SCENE_CLASS_COUNT

    @property
    def directory(self) -> Path:
        return self.root / f"{self.student}_{self.class_count}"

    @property
    def frames(self) -> GeneratedFrames:
        return GeneratedFrames(self.root, 16, (256, 128), self.class_count, seed=1)

    def train(self) -> None:
        """Train the model, unless it exists."""
        self.frames.write()
        if not is_run_finished(self.directory):
            config = build_supervised_config(self.frames, self.student, MODEL_STEP_COUNT)
            dalab.train(config, self.directory, overwrite=True)


def train_compared_run(root: Path, run_directory: Path, seed: int) -> None:
    """Train and evaluate a two-step run for `dalab compare`, unless it exists."""
    if is_run_finished(run_directory):
        return
    training_frames = TrainedModel(root, "tiny").frames
    training_frames.write()
    evaluation_frames = GeneratedFrames(root, 8, (480, 360))
    evaluation_frames.write()
    config = build_supervised_config(training_frames, "tiny", step_count=2)
    config.domains = {"generated": evaluation_frames.dataset_config}
    dalab.train(config, run_directory, {"randomness.seed": seed}, overwrite=True)


def list_frame_jobs(title: str, frames: GeneratedFrames, commands: Sequence[str]) -> Iterator[Job]:
    """Yield a job on `frames` for `score`, `check`, `train` and each of `commands`."""
    images = frames.image_directory
    labels = frames.label_directory
    classes = ["--classes", frames.class_file]
    train_config = frames.directory / "train.json"
    model = TrainedModel(frames.root, "r18", frames.class_count)
    arguments: dict[str, list[object]] = {
        "score": [labels, labels, *classes],
        "check": [images, labels, *classes],
        "train": [train_config, "--work-dir", OUTPUT],
        "to-cvat": [labels, *classes, "--out", f"{OUTPUT}.zip"],
        "predict": [model.directory, images, "--out", OUTPUT],
        "test": [frames.directory / "test.json", model.directory],
        "select": [images, "--count", 2, "--out", OUTPUT],
        "fit": ["--labelled", images, labels, *classes, "--minutes", FIT_MINUTES, "--out", OUTPUT],
    }
    baseline_arguments: dict[str, list[object]] = {
        "score": ["stock.score", labels, labels, frames.class_file],
        "train": ["stock.train", train_config, OUTPUT],
        "predict": ["stock.predict", model.directory, images, OUTPUT],
        "test": ["stock.test", model.directory, images, labels],
    }
    for command in ("score", "check", "train", *commands):
        setup_steps: list[Callable[[], object]] = [partial(write_frames_and_configs, frames)]
        if command in ("predict", "test"):
            setup_steps.append(model.train)
        yield Job(title, [command, *arguments[command]], setup_steps, baseline_arguments.get(command, ()))


def list_video_jobs(title: str, video: GeneratedVideo, student: str, distill: bool = False) -> Iterator[Job]:
    """Yield a job on `video` for each video command, with a model of `student`."""
    model = TrainedModel(video.root, student)
    path = video.video_path
    classes = ["--classes", model.frames.class_file]
    out = ["--out", OUTPUT]
    model_setup = [video.write, model.train]
    label_setup = [video.write, model.frames.write]
    # The baseline's time per frame does not depend on the length, so it skips the long video.
    baseline = ["stock.predict", model.directory, path, OUTPUT] if video.frame_count < 1000 else []
    yield Job(title, ["predict", model.directory, path, *out], model_setup, baseline)
    yield Job(title, ["pseudo-label", model.directory, path, *out, "--fast"], model_setup, baseline)
    yield Job(title, ["propagate", path, video.keyframe_label_directory, *classes, *out], label_setup)
    yield Job(title, ["consistency", video.label_directory, path, *classes], label_setup)
    yield Job(title, ["depth", path, "--labels", video.label_directory, *classes, *out], label_setup)
    if distill:
        options = ["--student", "swiftnet_r18", "--scale", 640, 360, "--minutes", FIT_MINUTES]
        yield Job(title, ["distill", model.directory, path, *options, *out], model_setup)


def list_model_jobs(root: Path) -> Iterator[Job]:
    """Yield the jobs whose only inputs are run directories."""
    model = TrainedModel(root, "r18")
    yield Job("the small model", ["export", model.directory, "--onnx", f"{OUTPUT}.onnx"], [model.train])
    yield Job("the small model", ["profile", model.directory], [model.train])
    run_directories = {seed: root / f"compared/{seed}" for seed in range(3)}
    setup_steps = [partial(train_compared_run, root, path, seed) for seed, path in run_directories.items()]
    yield Job("three runs", ["compare", *run_directories.values(), "--plot", f"{OUTPUT}.png"], setup_steps)


def build_method_job(config_name: str) -> Job:
    """Return a job that trains a shipped config for 20 steps, divided among its training stages."""
    stages = load_config(config_name).get("stages", {})
    prefixes = [f"stages.{name}." for name, stage in stages.items() if "label" not in stage] or [""]
    options = [f"{prefix}train_cfg.max_iters={METHOD_STEP_COUNT // len(prefixes)}" for prefix in prefixes]
    arguments = ["train", config_name, "--work-dir", OUTPUT, "--cfg-options", "domains=None", *options]
    return Job(Path(config_name).stem, arguments)


def list_jobs(root: Path) -> list[Job]:
    """Return all jobs, sorted by command. Their inputs and models are below `root`."""
    frames = partial(GeneratedFrames, root)
    video = partial(GeneratedVideo, root)
    inference = ["predict", "test"]
    jobs = [
        *list_frame_jobs("8 frames, 480x360", frames(8, (480, 360)), [*inference, "select"]),
        *list_frame_jobs("8 frames, 2048x1024", frames(8, (2048, 1024)), inference),
        *list_frame_jobs("4 frames, 4K", frames(4, (3840, 2160)), [*inference, "to-cvat", "select", "fit"]),
        *list_frame_jobs("8 frames, 1024x512, 150 classes", frames(8, (1024, 512), 150), inference),
        *list_frame_jobs("2,500 frames, 128x64", frames(2500, (128, 64)), ["to-cvat"]),
        *list_frame_jobs("25,000 frames, 128x64", frames(25000, (128, 64)), ["to-cvat", "fit"]),
        *list_video_jobs("1 minute, 192x108", video(600, (192, 108)), "tiny"),
        *list_video_jobs("1 minute, 480x270", video(600, (480, 270)), "r18"),
        *list_video_jobs("10 minutes, 480x270", video(6000, (480, 270)), "r18"),
        *list_video_jobs("2 seconds, 1080p", video(21, (1920, 1080)), "r18", distill=True),
        *list_model_jobs(root),
        *map(build_method_job, METHOD_CONFIGS),
    ]
    return sorted(jobs, key=lambda job: job.command)


def list_startup_jobs(root: Path) -> list[Job]:
    """Return the jobs that are timed only until they exit or reach their first training step."""
    frames = GeneratedFrames(root, 25000, (128, 64))
    train = ["train", "--work-dir", OUTPUT]
    setup_steps = [partial(write_frames_and_configs, frames)]
    return [
        Job("`--help`", ["--help"]),
        Job("first step, CamVid cached", [*train, "camvid/dusk_dacs_r18.py"]),
        Job("first step, 25,000 frames cached", [*train, frames.directory / "train.json"], setup_steps),
    ]
