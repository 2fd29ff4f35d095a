"""MMEngine's runner, adapted to a learner."""

import copy
import gc
import logging
import uuid
import warnings
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import is_distributed, is_main_process
from mmengine.hooks import CheckpointHook, Hook, LoggerHook
from mmengine.logging import MessageHub, MMLogger
from mmengine.runner import Runner
from mmengine.visualization import Visualizer
from mmseg.registry import HOOKS, LOOPS, PARAM_SCHEDULERS, RUNNERS, VISUALIZERS

from ..evaluation import Report
from ..inference.loading import get_input_scale
from ..inference.predictor import Predictor
from ..io.class_loading import load_classes
from ..learning import Learner
from ..runs.config import check_config_keys, get_enabled_entries, require_config_keys, serialize_config
from ..runs.resume import check_config_resumes, check_content_resumes
from ..runs.run_directory import LOG_MARKER, RunDirectory, convert_to_final_paths
from ..runs.run_output import RunOutput, has_interrupted_replacement, list_data_paths
from ..utils.console import message_console
from ..utils.device import get_default_device
from ..utils.distributed import init_distributed, synchronize_processes, translate_distributed_errors
from ..utils.errors import InputError, prefix_config_errors
from ..utils.logging import get_quiet_logger
from ..utils.registry import build_registered, explain_build_errors
from .building import (
    build_acceleration_config,
    build_learner,
    build_optim_wrapper,
    get_seed,
    release_step_state,
)
from .checkpoint import CheckpointManager
from .data import TrainingData, build_loader
from .dry_run import run_sanity_check
from .evaluator import RunEvaluator
from .monitor import TrainingMonitor
from .optimizer import LearnerOptimWrapper
from .recorder import RunRecorder
from .schedule import resolve_scheduler_configs


@RUNNERS.register_module()
class LearnerRunner(Runner):
    """Trains the learner that a dalab config describes.

    It keeps MMEngine's hooks, schedulers, launchers and visualizer. It replaces the pickled
    checkpoints, the DDP wrapper and the logging that synchronises with the GPU in every step.
    The run directory is locked from construction until `train` returns.

    Args:
        output: An open `RunOutput` that contains `cfg.work_dir`. By default, the runner opens its own.
        data: The datasets of `cfg`, if the caller has built them.
        content_hashes: Hashes of further inputs, to store with those of the streams.

    Attributes:
        folder: The `RunDirectory` that is being written.
        cleanup: An `ExitStack` that is closed when `train` ends.
        report: The final scores, after `train`.
    """

    model: Learner
    optim_wrapper: LearnerOptimWrapper
    report: Report

    @classmethod
    def from_cfg(cls, cfg: Config) -> "LearnerRunner":
        return cls(cfg)

    def __init__(
        self,
        cfg: Config,
        output: RunOutput | None = None,
        data: TrainingData | None = None,
        content_hashes: Mapping[str, str] | None = None,
    ) -> None:
        cfg = copy.deepcopy(cfg)
        check_config_keys(cfg)
        if cfg.get("stages"):
            raise InputError("A config with `stages` needs `dalab train` or `dalab.train`.")
        require_config_keys(cfg, "learner", "streams", "train_cfg", "optim_wrapper", "work_dir")
        cfg.randomness = {"seed": get_seed(cfg), **get_enabled_entries(cfg, "randomness")}
        init_distributed(cfg)
        with prefix_config_errors("classes"):
            self.classes = load_classes(cfg.classes)
        self._precision = build_acceleration_config(cfg).precision
        self._stored_config = serialize_config(cfg)
        self._content_hashes = dict(content_hashes or {})

        if output is None and cfg.get("resume") and has_interrupted_replacement(cfg.work_dir):
            # The content decides which of the two runs continues. Every process takes part in hashing it.
            data = data or TrainingData(cfg, self.classes)
            self._content_hashes.update(data.content_hashes)

        with ExitStack() as cleanup:
            self.run_directory = (
                RunDirectory(cfg.work_dir) if output else self._open_output(cfg, cleanup).directory
            )
            self.data = data or TrainingData(cfg, self.classes)
            self._init_mmengine_runner(cfg, cleanup)
            self._checkpoint_path = self.run_directory.find_latest_checkpoint() if cfg.get("resume") else None
            self.model = build_learner(cfg, self.classes, self.data.is_labelled, not self._checkpoint_path)
            self.cleanup = cleanup.pop_all()
        self.monitor = TrainingMonitor(self.model)
        self.recorder = RunRecorder(self.run_directory, self.visualizer, self.logger)
        self.evaluator = RunEvaluator(self.model, self.data, self._precision, self.recorder)

    def _open_output(self, cfg: Config, cleanup: ExitStack) -> RunOutput:
        stored_config = self._stored_config
        classes = self.classes
        output = RunOutput(
            cfg.work_dir,
            "train",
            classes,
            data_paths=list_data_paths(stored_config),
            config_path=cfg.filename,
        )

        def check_resumable(run: RunDirectory) -> None:
            check_config_resumes(run, stored_config, classes)
            check_content_resumes(run, self._content_hashes)

        return cleanup.enter_context(
            output.open(bool(cfg.get("resume")), bool(cfg.get("overwrite")), check_resumable)
        )

    # MMEngine's constructor, and the steps of it that differ.

    def _init_mmengine_runner(self, cfg: Config, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        super().__init__(
            model=cfg.learner,
            work_dir=str(self.run_directory.path),
            default_hooks=get_enabled_entries(cfg, "default_hooks"),
            custom_hooks=cfg.get("custom_hooks"),
            launcher="pytorch" if is_distributed() else "none",  # the process group exists already
            env_cfg=cfg.get("env_cfg", {}),
            log_level=cfg.get("log_level", "INFO"),
            visualizer=cfg.get("visualizer"),
            default_scope="mmseg",
            randomness=cfg.randomness,
            experiment_name=uuid.uuid4().hex[:8],  # MMEngine shares its global objects between equal names
        )
        self.cfg = cfg  # set only now, since MMEngine's constructor would write it out as Python

    def build_logger(self, log_level: int | str = "INFO", **kwargs: Any) -> MMLogger:
        log_path = Path(self.log_dir, f"{self.timestamp}.log")
        if is_main_process():  # whatever the `log_level`, since this line identifies the log as dalab's
            with log_path.open("a", encoding="utf-8") as file:
                file.write(
                    f"torch {torch.__version__}, {get_default_device()}, {self.world_size} {LOG_MARKER}\n"
                )
        logger = get_quiet_logger(
            self.experiment_name,
            log_level=log_level,
            log_file=str(log_path),
            file_mode="a",
            distributed=False,
        )
        self.cleanup.callback(_close_log_files, logger)
        return logger

    def _log_env(self, env_cfg: dict) -> None:
        """Do nothing: `build_logger` logs the environment."""

    def build_message_hub(self, message_hub: dict | None = None) -> MessageHub:
        hub = super().build_message_hub(message_hub)
        self.cleanup.callback(MessageHub._instance_dict.pop, hub.instance_name, None)
        return hub

    def build_visualizer(self, visualizer: Any = None) -> Visualizer:
        with prefix_config_errors("visualizer"), explain_build_errors(VISUALIZERS, visualizer or {}):
            instance = super().build_visualizer(visualizer)
        self.cleanup.callback(type(instance)._instance_dict.pop, instance.instance_name, None)
        self.cleanup.callback(instance.close)
        return instance

    def build_model(self, model: Any) -> None:
        """Do nothing: `build_learner` needs the whole config."""

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        return model

    def dump_config(self) -> None:
        """Do nothing: `run.json` holds the config."""

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        for name, hook in {"param_scheduler": {"type": "ParamSchedulerHook"}, **(hooks or {})}.items():
            self._register_hook_config(hook, f"default_hooks.{name}")

    def register_custom_hooks(self, hooks: list) -> None:
        for index, hook in enumerate(hooks):
            self._register_hook_config(hook, f"custom_hooks.{index}")

    def _register_hook_config(self, config: Mapping[str, Any], key: str) -> None:
        with prefix_config_errors(key):
            options = dict(config)
            priority = options.pop("priority", None)
            hook = build_registered(HOOKS, options)
            if isinstance(hook, CheckpointHook | LoggerHook):
                raise InputError("use SaveHook and ProgressHook in place of CheckpointHook and LoggerHook.")
            self.register_hook(hook, priority)

    # Training.

    def train(self) -> Learner:
        """Train, write the model and its scores to the run directory, and set `report`."""
        with self.cleanup, translate_distributed_errors():
            self._build_training()
            has_steps_left = self.iter < self.max_iters
            if has_steps_left:
                run_sanity_check(
                    self.model, self.optim_wrapper, self.batches, self.data.domains, self._precision
                )
            synchronize_processes()  # every process has read the run directory before it changes
            if is_main_process():
                self.run_directory.recover_checkpoint()
                if has_steps_left:
                    self.run_directory.begin(
                        self._stored_config, self.classes, self.iter == 0, self._content_hashes
                    )
                    self._print_summary()
            self.call_hook("before_run")
            self.train_loop.run()
            self.checkpoints.save_model(self.train_loop.seconds, self.train_loop.step_count)
            summary = f"Trained for {self.iter} steps on {self._describe_streams()}."
            if scale := get_input_scale(self._stored_config):
                summary += f" It predicts at {scale[0]}x{scale[1]}."
            self.report = self.evaluator.evaluate_final_model(self.iter, self.run_directory, summary)
            self.call_hook("after_val")
            self.call_hook("after_run")
            synchronize_processes()  # every process may now read the results
        return self.model

    def save_state(self) -> None:
        """Save a checkpoint of the current step. Every process must call this."""
        self.checkpoints.save_checkpoint(self.train_loop.seconds, self.train_loop.step_count)

    def _build_training(self) -> None:
        """Build the optimizer, the streams, the loop and the schedulers, at the step of the checkpoint."""
        self.optim_wrapper = build_optim_wrapper(self.cfg, self.model)
        self._content_hashes.update(self.data.content_hashes)
        check_content_resumes(self.run_directory, self._content_hashes)
        self.checkpoints = CheckpointManager(self.run_directory, self.model, self.optim_wrapper, self.monitor)
        if self._checkpoint_path:  # before the streams, which may need the encoder's weights
            self.checkpoints.load_checkpoint(self._checkpoint_path)
        student = Predictor.with_precision(self.model.student, self._precision)
        self.batches = self.data.get_batches(student, self.seed)
        self._train_dataloader = build_loader(self.batches, self.cfg.get("num_workers"), get_default_device())
        with prefix_config_errors("train_cfg"):
            loop_config = {"type": "StepLoop", **self.cfg.train_cfg}
            self._train_loop = build_registered(
                LOOPS, {**loop_config, "runner": self, "dataloader": self._train_dataloader}
            )
        with prefix_config_errors("param_scheduler"):
            configs = resolve_scheduler_configs(self.cfg.get("param_scheduler"), self.max_iters)
            configs_by_key = {str(index): config for index, config in enumerate(configs)}
            with explain_build_errors(PARAM_SCHEDULERS, configs_by_key):
                self.param_schedulers = self.build_param_scheduler(configs)
        self._skip_to_step(self.checkpoints.saved_step)

    def _skip_to_step(self, step: int) -> None:
        self.train_loop.iter = step
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about stepping the schedulers without the optimizer
            for _ in range(step):
                for scheduler in self.param_schedulers:
                    scheduler.step()
        self.optim_wrapper.initialize_count_status(self.model, step, self.max_iters)

    def _describe_streams(self) -> str:
        streams = self.batches.streams
        return ", ".join(f"{name} ({stream.used_frame_count} frames)" for name, stream in streams.items())

    def _print_summary(self) -> None:
        precision = str(self.optim_wrapper.dtype).removeprefix("torch.")
        devices = get_default_device().type
        if self.distributed:
            devices = f"{self.world_size} x {devices}"
        message_console.print(
            f"Training on {self._describe_streams()} from step {self.iter}, on {devices} in {precision}, "
            f"into {convert_to_final_paths(str(self.run_directory.path))}"
        )


def _close_log_files(logger: MMLogger) -> None:
    for handler in [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]:
        logger.removeHandler(handler)
        handler.close()


def run_training(
    config: Config,
    output: RunOutput | None = None,
    data: TrainingData | None = None,
    content_hashes: Mapping[str, str] | None = None,
    hooks: Iterable[Hook] = (),
) -> Report:
    """Train with a `LearnerRunner` of these arguments and `hooks`, free its memory, and return the scores."""
    runner = LearnerRunner(config, output, data, content_hashes)
    for hook in hooks:
        runner.register_hook(hook)
    runner.train()
    report = runner.report
    parameter_references = [weakref.ref(parameter) for parameter in runner.model.parameters()]
    release_step_state(runner.model)
    runner._train_loop = None  # it refers to the runner
    del runner
    # A collection takes tenths of a second, so it runs only if another reference cycle holds the weights.
    if any(reference() is not None for reference in parameter_references):
        gc.collect()
    return report
