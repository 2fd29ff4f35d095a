"""The files of a run. They hold only data, so that opening an untrusted run executes no code."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from ..io.classes import ClassSet
from ..io.output_directory import OutputDirectory, parse_stored_classes
from ..io.schemas.base import read_json
from ..io.schemas.runs import RunDescription
from ..utils.console import message_console
from ..utils.errors import InputError
from ..utils.files import write_json
from .config import get_enabled_entries
from .stored_config import validate_untrusted_config
from .tensor_files import is_valid_checkpoint

RECORD_NAME = "run"  # of the `OutputDirectory`
STAGING_PATH = str(OutputDirectory("", RECORD_NAME).staging_directory)  # relative to the run directory
MAX_DESCRIPTION_BYTES = 2**22
LOG_DIRECTORY_PATTERN = "[0-9]" * 8 + "_" + "[0-9]" * 6
LOG_MARKER = "process(es)"  # ends the first line of dalab's logs, which are named as MMEngine's are
# The temporary files of `write_atomically` and of safetensors.
TEMPORARY_FILE_PATTERNS = (".*.*.*.part", "pictures/.step_*.part", ".tmp??????")


def is_planned_run(config: Mapping[str, Any]) -> bool:
    """Return whether `fit` or `distill` generated `config`."""
    return bool({"fit", "distill"} & get_enabled_entries(config, "planned_by").keys())


def convert_to_final_paths(value: Any) -> Any:
    """Return a copy of a serialised config whose paths in a staging directory are those after its commit."""
    if isinstance(value, Mapping):
        return {key: convert_to_final_paths(child) for key, child in value.items()}
    if isinstance(value, list):
        return [convert_to_final_paths(child) for child in value]
    if isinstance(value, str) and STAGING_PATH in value:
        return str(Path(value.replace(STAGING_PATH, os.curdir)))
    return value


class RunDirectory:
    """The paths of a run's files, and access to its description, checkpoints and history."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.description_path = self.path / "run.json"
        self.checkpoint_path = self.path / "checkpoint.safetensors"
        self.previous_checkpoint_path = self.path / "checkpoint.previous.safetensors"  # until the run ends
        self.damaged_checkpoint_path = self.path / "checkpoint.damaged"
        self.model_path = self.path / "model.safetensors"
        self.metrics_path = self.path / "metrics.json"
        self.metrics_csv_path = self.path / "metrics.csv"
        self.report_path = self.path / "report.html"
        self.usage_path = self.path / "usage.json"
        self.history_path = self.path / "history.jsonl"
        self.config_path = self.path / "config.json"  # only of `fit` and `distill`
        self.image_directory = self.path / "pictures"
        self.stage_directory = self.path / "stages"  # all stages of a recipe but the last
        self.pseudo_label_directory = self.path / "taught"  # the frames that `distill` labelled

    # Listing

    def list_state_paths(self) -> list[Path]:
        """Return the files that training rewrites as it proceeds, whether they exist or not."""
        return [
            self.previous_checkpoint_path,
            self.checkpoint_path,
            self.damaged_checkpoint_path,
            self.model_path,
            self.usage_path,
            self.history_path,
            self.description_path,
        ]

    def list_report_paths(self) -> list[Path]:
        """Return the score files, whether they exist or not, and the existing training images."""
        images = sorted(self.image_directory.glob("step_*.jpg"))
        return [self.metrics_path, self.metrics_csv_path, self.report_path, *images]

    def list_temporary_files(self) -> list[Path]:
        """Return the partial files that a killed process left."""
        return [path for pattern in TEMPORARY_FILE_PATTERNS for path in self.path.glob(pattern)]

    def list_log_files(self) -> list[Path]:
        """Return the logs and TensorBoard events of every start, without those of MMEngine's own runner."""
        paths = []
        for directory in self.path.glob(LOG_DIRECTORY_PATTERN):
            log_path = directory / f"{directory.name}.log"
            if directory.is_symlink() or not log_path.is_file():
                continue
            with log_path.open("rb") as file:
                if LOG_MARKER.encode() in file.readline(1000):
                    paths += [log_path, *filter(Path.is_file, directory.glob("vis_data/**/*"))]
        return paths

    # Checkpoints

    def find_latest_checkpoint(self) -> Path | None:
        """Return the path of the newest checkpoint that is not truncated, or None."""
        return next(filter(is_valid_checkpoint, (self.checkpoint_path, self.previous_checkpoint_path)), None)

    def recover_checkpoint(self) -> None:
        """Move a truncated checkpoint aside, so that the next save does not rotate it over the valid one."""
        if self.checkpoint_path.exists() and not is_valid_checkpoint(self.checkpoint_path):
            self.checkpoint_path.replace(self.damaged_checkpoint_path)
            message_console.print(
                f"{self.checkpoint_path} is truncated, and was moved to {self.damaged_checkpoint_path}. "
                "Training continues from the previous checkpoint, if there is one."
            )
        if self.previous_checkpoint_path.exists() and not self.checkpoint_path.exists():
            self.previous_checkpoint_path.replace(self.checkpoint_path)

    @classmethod
    def find_weights(cls, location: str | Path) -> Path:
        """Return `location` if it is a file, or else the run's final model or latest checkpoint."""
        run = cls(location)
        for path in (run.path, run.model_path):
            if path.is_file():
                return path
        if run.path.is_dir() and (checkpoint_path := run.find_latest_checkpoint()):
            return checkpoint_path
        raise InputError(
            f"{location} is neither a weights file nor a run directory with {run.model_path.name}."
        )

    # The description

    def read_description(self) -> RunDescription:
        """Return the content of `run.json`. Its config is not safe to build from; see `read`."""
        if not self.description_path.is_file():
            raise InputError(f"{self.path} is not a run directory: it has no {self.description_path.name}.")
        return read_json(self.description_path, RunDescription, MAX_DESCRIPTION_BYTES)

    def read(self, to_train: bool = False) -> tuple[dict[str, Any], ClassSet]:
        """Return the run's config and classes.

        Args:
            to_train: Make the whole config safe to build. By default, only its `model` is.
        """
        description = self.read_description()
        try:
            validate_untrusted_config(description.config, to_train)
        except InputError as error:
            raise InputError(f"Cannot read {self.description_path}: {error}") from error
        return description.config, parse_stored_classes(description.classes, self.description_path)

    def write_description(
        self, config: Mapping[str, Any], classes: ClassSet, content_hashes: Mapping[str, str] | None = None
    ) -> None:
        """Write `run.json`. `content_hashes` are added to those that it already has."""
        stored_hashes = self.read_description().content_hashes if self.description_path.exists() else {}
        description = RunDescription(
            classes=classes.to_json(),
            config=convert_to_final_paths(config),
            content_hashes={**stored_hashes, **(content_hashes or {})},
        )
        write_json(self.description_path, description.model_dump())

    def begin(
        self,
        config: Mapping[str, Any],
        classes: ClassSet,
        fresh: bool,
        content_hashes: Mapping[str, str] | None = None,
    ) -> None:
        """Write the description, and remove the results that the coming steps make stale.

        Args:
            fresh: Training starts at step 0, so the history of an earlier start is stale too.
        """
        if self.description_path.exists():
            stale_paths = [self.metrics_path, self.metrics_csv_path, self.report_path, self.model_path]
            if fresh:
                stale_paths += [self.history_path, self.usage_path, self.previous_checkpoint_path]
            for path in (*stale_paths, *self.list_temporary_files()):
                path.unlink(missing_ok=True)
        self.write_description(config, classes, content_hashes)

    # The history

    def append_history(self, step: int, values: Mapping[str, float]) -> None:
        """Add a line with `step` and `values` to `history.jsonl`."""
        line = json.dumps({"step": step, **values}).encode() + b"\n"
        with self.history_path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read(1) not in (b"", b"\n"):  # a kill truncated the last line, or dalab 0.1.0 wrote it
                file.write(b"\n")
            file.write(line)

    def read_history(self) -> Iterator[dict[str, float]]:
        """Yield the values of each line of `history.jsonl`, with their 'step'. Skips damaged lines."""
        if not self.history_path.exists():
            return
        for line in self.history_path.read_bytes().splitlines():
            with suppress(ValueError, TypeError, AttributeError, KeyError, RecursionError, OverflowError):
                values = json.loads(line)
                yield {**{key: float(value) for key, value in values.items()}, "step": int(values["step"])}

    # Removal

    def lock(self) -> AbstractContextManager[None]:
        """Return a context manager that holds the lock under which a run is trained."""
        return OutputDirectory(self.path, RECORD_NAME).lock("training in")

    def clear(self) -> None:
        """Delete the files of the run, if there is one. The caller holds the lock."""
        if self.description_path.exists():
            for path in (*self.list_log_files(), *self.list_report_paths(), *self.list_state_paths()):
                path.unlink(missing_ok=True)
