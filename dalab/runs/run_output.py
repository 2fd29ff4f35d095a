"""Locking a run directory, and replacing a run only once the new one is finished."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from mmengine.dist import is_main_process

from ..io.classes import ClassSet
from ..io.output_directory import FileStatus, OutputDirectory, list_file_names
from ..io.schemas.label_set import LABEL_SET_ENTRIES, MANIFEST_NAME, read_label_set_manifest
from ..io.schemas.outputs import OutputRecord
from ..utils.console import message_console
from ..utils.distributed import all_gather_object
from ..utils.errors import InputError
from ..utils.files import PathLike, reject_symlinks
from .run_directory import RECORD_NAME, RunDirectory, is_planned_run
from .stored_config import flatten_config

Result = TypeVar("Result")
PSEUDO_LABEL_MARKER = ".taught"  # identifies the directory of labelled frames that `distill` wrote
MMENGINE_CHECKPOINT_POINTER = "last_checkpoint"


def list_data_paths(config: Mapping[str, Any]) -> list[str]:
    """Return the strings of a serialised config that may be paths of its data."""
    keys = ("classes", "streams", "domains", "stages")
    return [
        value for key in keys for _, value in flatten_config(config.get(key), key) if isinstance(value, str)
    ]


def _call_on_main_process(function: Callable[[], Result]) -> Result:
    """Return the main process's result in every process, or raise its `InputError` in every process."""
    outcome: Any = None
    if is_main_process():
        try:
            outcome = function()
        except InputError as error:
            all_gather_object(InputError(str(error)))
            raise
    outcome = all_gather_object(outcome)[0]
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def _read_config(run: RunDirectory) -> dict[str, Any] | None:
    """Return the stored config, or None if `run.json` is missing, damaged or another program's."""
    with suppress(InputError):
        config = run.read_description().config
        if isinstance(config.get("planned_by"), dict | None):
            return config
    return None


def _list_stage_runs(run: RunDirectory) -> list[RunDirectory]:
    """Return the training stages of a recipe, without runs that the user started in `stages/`."""
    stages = [RunDirectory(path.parent) for path in sorted(run.stage_directory.glob("*/run.json"))]
    return [stage for stage in stages if "stages" in ((_read_config(stage) or {}).get("planned_by") or {})]


def _holds_run(run: RunDirectory) -> bool:
    return _read_config(run) is not None or bool(_list_stage_runs(run))


def has_interrupted_replacement(path: PathLike) -> bool:
    """Return whether `resume` must choose between the run in `path` and an unfinished replacement of it."""
    return RunDirectory(OutputDirectory(path, RECORD_NAME).staging_directory).description_path.is_file()


class RunOutput:
    """The directory that a training command writes to.

    A new or resumed run is written in place. A run that replaces another is written to the staging
    directory of an `OutputDirectory`, and is committed when it has finished. Only files that dalab wrote,
    and that nobody has edited since, are replaced or deleted.

    Args:
        path: The run directory that the user named.
        command: The command's name, for the record.
        stage_names: The subdirectories of `stages/` in which the command trains.
        label_directories: The relative directories that the command fills with images and labels.
        data_paths: The paths of the command's data. An old run's directory of labels is kept if it
            contains one of them.
        config_path: The file of the config to train, which is kept even if it is a file of the old run.

    Attributes:
        directory: Where to write, within `open`.
    """

    def __init__(
        self,
        path: PathLike,
        command: str,
        classes: ClassSet,
        stage_names: Sequence[str] = (),
        label_directories: Sequence[str] = (),
        data_paths: Iterable[PathLike] = (),
        config_path: PathLike | None = None,
    ) -> None:
        self.final_directory = RunDirectory(path)
        self.directory = self.final_directory
        self._files = OutputDirectory(path, RECORD_NAME)
        self._record = OutputRecord(command=command, classes=classes.to_json())
        self._stage_names = stage_names
        self._label_directories = label_directories
        self._data_paths = list(data_paths)
        self._config_path = Path(config_path).resolve() if config_path else None

    @property
    def is_staged(self) -> bool:
        return self.directory.path != self.final_directory.path

    @contextmanager
    def open(
        self, resume: bool, overwrite: bool, check_resumable: Callable[[RunDirectory], object]
    ) -> Iterator["RunOutput"]:
        """Lock the directory and set `directory`. A replacement is committed if the block succeeds.

        In a distributed job, every process must enter the block.

        Args:
            resume: Continue an interrupted replacement, or else the run in the directory, if any.
            overwrite: Replace the run in the directory, and discard an interrupted replacement.
            check_resumable: Raises `InputError` if the command does not continue the given run.
        """
        if resume and overwrite:
            raise InputError("`resume` and `overwrite` are both set. Choose one.")
        with ExitStack() as cleanup:

            def begin_output() -> Path:
                cleanup.enter_context(self._files.lock("training in"))
                self._select_directory(resume, overwrite, check_resumable)
                if not self.is_staged:
                    cleanup.callback(self._register_written_files, self._get_report_times())
                return self.directory.path

            self.directory = RunDirectory(_call_on_main_process(begin_output))
            yield self
            if self.is_staged:
                _call_on_main_process(lambda: self._files.commit(self._list_stale_names()))

    def register_path(self, path: Path) -> None:
        """Record the content of a file, or of all files in a directory, that the command has just written."""
        if is_main_process() and not self.is_staged:  # a commit records all staged files
            names = list_file_names(path, self._files.path) if path.is_dir() else self._get_names([path])
            self._files.register_files(names, hashed=True)

    def is_unedited(self, path: Path) -> bool:
        """Return whether the file `path` in `directory` is certain to be as dalab wrote it."""
        return self.is_staged or self._files.get_status(*self._get_names([path])) is FileStatus.UNCHANGED

    # Selecting the directory. These methods run in the main process, under the lock.

    def _select_directory(
        self, resume: bool, overwrite: bool, check_resumable: Callable[[RunDirectory], object]
    ) -> None:
        current = self.final_directory
        staged = RunDirectory(self._files.staging_directory)
        has_replacement = self._files.read_staged_record() is not None and _holds_run(staged)
        has_run = _holds_run(current) or self._is_recorded(current.description_path)
        if not (resume or overwrite) and (has_run or has_replacement):
            raise InputError(
                f"{current.path} already holds a run. Continue it with `resume`, replace it with "
                "`overwrite`, or choose another directory."
            )
        if not (overwrite or has_run) and (current.path / MMENGINE_CHECKPOINT_POINTER).exists():
            raise InputError(
                f"{current.path} already holds a run of MMEngine's runner, which dalab cannot resume. "
                "Choose another directory, or set `overwrite` to train beside its files."
            )
        self._claim_run_files()

        if resume and (has_run or has_replacement):
            candidates = [run for run, exists in ((staged, has_replacement), (current, has_run)) if exists]
            self.directory = self._find_resumable(candidates, check_resumable)
        elif has_run or has_replacement or self._replaces_pseudo_labels():
            self.directory = staged
        self._check_replaceable(is_continued=resume and has_run and not self.is_staged)

        if not self.is_staged:
            if not has_replacement:
                self._files.discard_staging()
            self._files.begin(self._record)
            return
        if not (resume and has_replacement):
            self._files.begin_staging(self._record)
        message_console.print(f"The files in {current.path} are replaced when the new run has finished.")

    @staticmethod
    def _find_resumable(
        candidates: Sequence[RunDirectory], check_resumable: Callable[[RunDirectory], object]
    ) -> RunDirectory:
        """Return the first of `candidates` that passes the check, or raise the error of the first."""
        errors = []
        for run in candidates:
            try:
                check_resumable(run)
            except InputError as error:
                errors.append(error)
            else:
                return run
        raise errors[0]

    def _check_replaceable(self, is_continued: bool) -> None:
        """Raise `InputError` now if finishing the run would replace or delete a file of the user."""
        current = self.final_directory
        runs = [current, *(RunDirectory(current.stage_directory / name) for name in self._stage_names)]
        reject_symlinks(run.image_directory for run in runs)
        paths = [path for run in runs for path in (*run.list_state_paths(), *run.list_report_paths())]
        if is_continued:
            # An edited training image of an earlier step is not written again.
            paths = [path for path in paths if path.suffix != ".jpg" or path.is_symlink()]
        else:
            if self._record.command != "train":
                paths.append(current.config_path)
            if self.is_staged:
                self._adopt_unverified_files()
                self._files.check_replaceable(self._list_stale_names())
            for name in self._label_directories:
                self._files.check_no_foreign_files(name)
        self._files.check_replaceable(self._get_names(paths))
        if is_continued:  # training deletes the score files in place
            self._files.copy_unverified_files(self._get_names(paths))

    def _list_stale_names(self) -> list[str]:
        """Return the old run's files, except the config and the label directories that the new run reads."""
        current = self.final_directory
        data_paths = [Path(path).expanduser().resolve() for path in self._data_paths]
        kept_prefixes = []
        for directory in (current.pseudo_label_directory, *current.stage_directory.glob("*")):
            [name] = self._get_names([directory])
            is_data = any(path.is_relative_to(directory.resolve()) for path in data_paths)
            if is_data and name not in self._label_directories:
                kept_prefixes.append(f"{name}/")
        names = [name for name in self._files.list_files() if not name.startswith(tuple(kept_prefixes))]
        if current.config_path.resolve() == self._config_path:
            return [name for name in names if name != current.config_path.name]
        return names

    # Ownership. A killed process and dalab 0.1.0 leave files that are not in the record.

    def _get_names(self, paths: Iterable[Path]) -> list[str]:
        return [path.relative_to(self._files.path).as_posix() for path in paths]

    def _get_file_names(self, paths: Iterable[Path]) -> list[str]:
        """Return the names of those `paths` that are regular files."""
        return self._get_names(path for path in paths if path.is_file() and not path.is_symlink())

    def _is_recorded(self, path: Path) -> bool:
        [name] = self._get_names([path])
        return self._files.get_status(name) not in (FileStatus.MISSING, FileStatus.FOREIGN)

    def _replaces_pseudo_labels(self) -> bool:
        """Return whether `distill` finds the frames of an earlier start that never began to train."""
        directory = self.final_directory.pseudo_label_directory
        return directory.name in self._label_directories and (directory / PSEUDO_LABEL_MARKER).is_file()

    def _list_runs(self) -> list[RunDirectory]:
        """Return the directories whose description shows that dalab trained there."""
        current = self.final_directory
        is_run = _read_config(current) is not None or self._is_recorded(current.description_path)
        return ([current] if is_run else []) + _list_stage_runs(current)

    def _claim_run_files(self) -> None:
        """Record the files that have the names of a run's files and lie beside its description.

        The user may have edited an unrecorded report or image, so those are adopted, and later backed up.
        """
        self._files.register_files(self._get_file_names(self.final_directory.list_log_files()))
        for run in self._list_runs():
            state_paths = [*run.list_state_paths(), *run.list_temporary_files(), *run.list_log_files()]
            self._files.register_files(self._get_file_names([*state_paths, run.path / ".lock"]))
            unrecorded_paths = [path for path in run.list_report_paths() if not self._is_recorded(path)]
            self._files.adopt_files(self._get_file_names(unrecorded_paths))

    def _adopt_unverified_files(self) -> None:
        """Claim unrecorded labels and configs. The user may have edited them, so a commit backs them up."""
        current = self.final_directory
        paths = []
        config = _read_config(current) or {}
        if is_planned_run(config) and not self._is_recorded(current.config_path):
            paths.append(current.config_path)
        marker_path = current.pseudo_label_directory / PSEUDO_LABEL_MARKER
        # A copy without hidden files has no marker.
        has_pseudo_labels = marker_path.is_file() or "distill" in (config.get("planned_by") or {})
        if has_pseudo_labels and not self._is_recorded(marker_path):
            paths.append(current.pseudo_label_directory)
        manifest_paths = (
            current.stage_directory.glob(f"*/{MANIFEST_NAME}") if _list_stage_runs(current) else []
        )
        for manifest_path in manifest_paths:
            if not self._is_recorded(manifest_path) and read_label_set_manifest(manifest_path.parent):
                entries = (*LABEL_SET_ENTRIES, current.usage_path.name, ".dalab", ".lock")
                paths += [manifest_path.parent / entry for entry in entries]
        for path in paths:
            names = self._get_file_names(path.rglob("*") if path.is_dir() else [path])
            self._files.adopt_files(
                name for name in names if self._files.get_status(name) is FileStatus.FOREIGN
            )

    def _get_report_times(self) -> dict[Path, int]:
        paths = [path for run in self._list_runs() for path in run.list_report_paths()]
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}

    def _register_written_files(self, initial_times: Mapping[Path, int]) -> None:
        """Record the description, and the content of the reports that changed since `initial_times`."""
        with suppress(OSError):  # a full disk must not hide the error that ended the run
            times = self._get_report_times()
            written_paths = [path for path, time in times.items() if initial_times.get(path) != time]
            self._files.register_files(self._get_file_names(written_paths), hashed=True)
            self._files.register_files(
                self._get_file_names(run.description_path for run in self._list_runs())
            )
