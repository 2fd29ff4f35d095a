"""The job of `dalab distill`: pseudo-labelling frames with a teacher, and training a student on them."""

import hashlib
import shutil
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from mmengine.config import Config
from mmengine.registry import DefaultScope

from ..engine.data import find_frozen_encoder
from ..evaluation import Report
from ..inference.loading import StoredModel
from ..inference.predictor import BasePredictor, Predictor
from ..io.clips import Clip, count_frames, find_clips, read_first_frame, sample_frames_evenly
from ..io.images import encode_jpeg, rescale_image
from ..io.masks import write_label
from ..learning import Learner
from ..models.building import takes_depth
from ..runs.config import get_enabled_entries, load_student_config
from ..runs.resume import check_content_resumes
from ..runs.run_directory import RunDirectory
from ..runs.run_output import PSEUDO_LABEL_MARKER, RunOutput
from ..runs.usage import reset_peak_memory
from ..utils.concurrency import map_in_threads, prefetch_items
from ..utils.console import create_progress_bar, message_console
from ..utils.device import get_default_device
from ..utils.errors import InputError, raise_errors
from ..utils.files import PathLike, compute_file_hash
from ..utils.logging import get_quiet_logger
from ..utils.timing import measure_median_time
from . import budget, config_builders
from .teacher_agreement import HELD_OUT_DIRECTORY_NAME, TeacherAgreementHook, select_held_out_indices
from .timed import (
    TimeLimit,
    check_option_unchanged,
    check_paths_moved,
    read_stored_plan,
    resume_plan,
    train_until,
)

LABELLING_TIME_RATIO = 0.25
ENCODING_TIME_RATIO = 0.2  # for a student whose encoder is frozen
MAX_FRAME_COUNT = 20_000
REPORT_SECONDS = 3.0  # for the student to predict the frames of the report
TEMPORARY_DIRECTORY_NAME = ".labelling"


def _build_initial_student(config: Config) -> Predictor:
    """Build the student with its pretrained weights, so that no error or download follows the labelling."""
    get_quiet_logger("dalab")
    with DefaultScope.overwrite_default_scope("mmseg"):
        learner = Learner(
            config.model, config.classes, {"unused": {"type": "Supervised", "stream": "unused"}}
        )
        learner.init_weights()
    return Predictor.with_precision(learner.to(get_default_device()).eval().student)


def _compute_clips_hash(clips: Sequence[Clip]) -> str:
    """Return a hash of the content of the clips' files, in order."""
    paths = [path for clip in clips for path in clip.files.values()]
    return hashlib.sha256("".join(map_in_threads(compute_file_hash, paths)).encode()).hexdigest()


class DistillationJob:
    """The arguments of `dalab.distill`.

    Args:
        sources: Images, videos or directories of them.
        student: The name of a shipped student, or a config file.
        output_path: The run directory.
    """

    def __init__(
        self,
        teacher: StoredModel,
        sources: Sequence[PathLike],
        student: PathLike,
        seed: int,
        output_path: PathLike,
    ) -> None:
        self.teacher = teacher
        self.sources = [Path(source).resolve() for source in sources]
        self.student = student
        self.seed = seed
        self.output_path = output_path
        self._label_directory = RunDirectory(Path(output_path).resolve()).pseudo_label_directory
        if not self.sources or any(source.is_relative_to(self._label_directory) for source in self.sources):
            raise InputError(
                f"`source` must name frames outside {self._label_directory}, not {list(sources)}."
            )
        if teacher.location.resolve() == Path(output_path).resolve():
            raise InputError(f"The teacher {teacher.location} would be replaced. Choose another `out`.")

    @cached_property
    def _clips_by_source(self) -> list[list[Clip]]:
        return [find_clips(source, exclude=[self._label_directory]) for source in self.sources]

    @cached_property
    def _content_hashes(self) -> dict[str, str]:
        hashes = {"teacher": compute_file_hash(RunDirectory.find_weights(self.teacher.location))}
        for index, clips in enumerate(self._clips_by_source):
            hashes[f"source {index + 1}"] = _compute_clips_hash(clips)
        return hashes

    @property
    def _request(self) -> dict[str, object]:
        return {
            "teacher": str(self.teacher.location.resolve()),
            "frames": list(map(str, self.sources)),
            "student": str(self.student),
        }

    def run(self, time_limit: TimeLimit, resume: bool, overwrite: bool) -> Report:
        """Label the frames and train the student, or finish the stored plan if `resume` finds one."""
        reset_peak_memory()
        output = RunOutput(
            self.output_path,
            "distill",
            self.teacher.classes,
            label_directories=[self._label_directory.name],
            data_paths=self.sources,
        )
        hooks = [TeacherAgreementHook()]
        with output.open(resume, overwrite, self._read_plan):
            if output.directory.description_path.exists():
                return resume_plan(self._read_plan(output.directory), output, self._content_hashes, hooks)
            content_hashes = self._content_hashes
            config = self._plan_config(output, time_limit)
            deadline = time_limit.deadline - REPORT_SECONDS
            report = train_until(deadline, config, self.teacher.classes, output, content_hashes, hooks)
        time_limit.warn_if_exceeded()
        return report

    def _read_plan(self, run: RunDirectory) -> Config:
        """Return the stored config of `run` with this job's paths, or raise if the job is another."""
        config = read_stored_plan(run, "distill", self.teacher.classes, self.seed)
        request = config.planned_by.distill
        check_option_unchanged(run, "student", request.get("student"), str(self.student))
        check_paths_moved(
            run, "teacher", [str(request.get("teacher"))], [str(self.teacher.location.resolve())]
        )
        check_paths_moved(run, "frames", request.get("frames") or [], list(map(str, self.sources)))
        check_content_resumes(run, self._content_hashes)
        request.update(self._request)
        scale = list(self.teacher.scale) if self.teacher.scale else None
        for index, stream in enumerate(get_enabled_entries(config, "streams").values()):
            check_option_unchanged(run, "scale", stream.dataset.get("scale"), scale)
            stream.dataset.update(
                config_builders.get_pseudo_labelled_paths(run.pseudo_label_directory, index)
            )
        return config

    def _plan_config(self, output: RunOutput, time_limit: TimeLimit) -> Config:
        """Label as many frames as the time allows, and return the config that trains on them."""
        options = {
            "randomness.seed": self.seed,
            "work_dir": str(output.directory.path),
            "planned_by": {"distill": self._request},
        }
        model = load_student_config(self.student).model
        config = config_builders.build_distillation_config(self.teacher.classes, model, options)
        if self.teacher.takes_depth or takes_depth(config.model):
            raise InputError(
                "`distill` takes models without depth. For RGB-D, train with a Distillation objective."
            )
        teacher_predictor = self.teacher.build_predictor()
        download_start_time = time.monotonic()
        student_predictor = _build_initial_student(config)
        time_limit.exclude_time_since(download_start_time)

        seconds = time_limit.remaining_seconds
        image = rescale_image(read_first_frame(self._clips_by_source[0]).image, self.teacher.scale)
        frame_counts = self._label_sources(teacher_predictor, image, LABELLING_TIME_RATIO * seconds, output)
        config_builders.add_pseudo_labelled_streams(
            config, output.directory.pseudo_label_directory, len(self.sources), self.teacher.scale
        )
        if encoder := find_frozen_encoder(student_predictor):
            bytes_per_view = student_predictor.compute_tokens(image).nbytes + 2 * image.nbytes
            seconds_per_view = measure_median_time(lambda: student_predictor.compute_tokens(image))
            view_count = min(
                budget.MAX_TOKEN_BYTES / bytes_per_view, ENCODING_TIME_RATIO * seconds / seconds_per_view
            )
            max_view_counts = [budget.MAX_VIEWS_PER_FRAME * count for count in frame_counts]
            config_builders.use_encoded_streams(
                config, budget.allocate_frames(view_count, max_view_counts), encoder.cell
            )
        return config

    def _label_sources(
        self, predictor: BasePredictor, sample_image: np.ndarray, seconds: float, output: RunOutput
    ) -> list[int]:
        """Label frames of every source for about `seconds`, and return how many of each."""

        def label_sample() -> None:
            predictor(sample_image, sample_image.shape[:2]).cpu()
            encode_jpeg(sample_image)

        sizes = [count_frames(clips) for clips in self._clips_by_source]
        affordable_count = seconds / measure_median_time(label_sample)
        frame_counts = budget.allocate_frames(min(MAX_FRAME_COUNT, affordable_count), sizes)
        temporary_directory = output.directory.path / TEMPORARY_DIRECTORY_NAME
        shutil.rmtree(temporary_directory, ignore_errors=True)  # left by a killed process
        try:
            for index, (frame_count, size) in enumerate(zip(frame_counts, sizes, strict=True)):
                if frame_count < size:
                    message_console.print(
                        f"There is time to label {frame_count} of the {size} frames in {self.sources[index]}"
                    )
                clips = self._clips_by_source[index]
                self._label_frames(predictor, clips, frame_count, temporary_directory / str(index))
            (temporary_directory / PSEUDO_LABEL_MARKER).touch()
            temporary_directory.rename(output.directory.pseudo_label_directory)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
        output.register_path(output.directory.pseudo_label_directory)
        return frame_counts

    def _label_frames(
        self, predictor: BasePredictor, clips: list[Clip], frame_count: int, directory: Path
    ) -> None:
        """Write about `frame_count` evenly spaced frames with the teacher's labels, holding some out."""
        errors: list[str] = []
        frames = sample_frames_evenly(clips, frame_count, errors)
        images = prefetch_items(rescale_image(frame.image, self.teacher.scale) for _, frame in frames)
        held_out_indices = select_held_out_indices(frame_count)
        with create_progress_bar() as progress_bar:
            for index, image in enumerate(progress_bar.track(images, frame_count, description="Labelling")):
                label = predictor(image, image.shape[:2]).cpu().numpy()
                root = directory / HELD_OUT_DIRECTORY_NAME if index in held_out_indices else directory
                write_label(root / f"labels/{index:06d}.png", label, self.teacher.classes)
                (root / "images").mkdir(exist_ok=True)
                (root / f"images/{index:06d}.jpg").write_bytes(encode_jpeg(image))
        raise_errors(errors)
