"""Evaluating a run on its domains, and writing its scores and report."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from mmengine.dist import is_main_process

from ..datasets import RoadScenes
from ..evaluation import Report
from ..evaluation.domains import predict_frame, score_domain
from ..evaluation.reports.gallery import BestWorstSamples
from ..evaluation.reports.page import DomainResult, write_html_report
from ..evaluation.scores import get_mean_scores
from ..evaluation.unlabelled import compute_teacher_agreement, compute_unlabelled_statistics
from ..inference.predictor import Predictor
from ..learning import Learner
from ..runs.run_directory import RunDirectory, convert_to_final_paths
from ..utils.console import message_console
from ..utils.device import translate_oom_error
from ..utils.files import write_atomically, write_json
from ..visualization.grids import draw_image_grid
from .data import TrainingData
from .recorder import RunRecorder

EVALUATION_OOM_ADVICE = (
    "Lower the domains' `scale`, or use sliding-window inference: `model.test_cfg.mode='slide'`."
)


class RunEvaluator:
    """Scores a learner on every domain. The scores are recorded, and never affect training.

    In a distributed job, every process must call the same methods.

    Attributes:
        held_out_datasets: A teacher's labels of frames outside training, in a single-process distillation.
    """

    def __init__(self, learner: Learner, data: TrainingData, precision: str, recorder: RunRecorder) -> None:
        self.learner = learner
        self.data = data
        self.precision = precision
        self.recorder = recorder
        self.held_out_datasets: list[RoadScenes] = []

    def evaluate(self, step: int) -> None:
        """Record and print the scores after an intermediate `step`."""
        with translate_oom_error("Scoring", EVALUATION_OOM_ADVICE):
            predictor = self._build_predictor()
            for name in self.data.domains:
                scores = self._score_domain(predictor, name, step).scores
                if is_main_process():
                    message_console.print(f"Step {step}: {name} mIoU {scores['mIoU']:.1f}")
        self.learner.train()

    def evaluate_final_model(self, step: int, run_directory: RunDirectory, summary: str) -> Report:
        """Return the scores after the last `step`, and write them and the report to `run_directory`.

        Args:
            summary: A sentence about the training, for the report.
        """
        with translate_oom_error("Scoring", EVALUATION_OOM_ADVICE):
            predictor = self._build_predictor()
            results = {
                name: self._score_domain(predictor, name, step, BestWorstSamples(self.data.classes))
                for name in self.data.domains
            }
            report = Report({name: result.scores for name, result in results.items()})
            if is_main_process() and not results:
                last_dataset = list(self.data.datasets.values())[-1]
                report.observations = compute_unlabelled_statistics(predictor, last_dataset)
                if self.held_out_datasets:
                    agreement = compute_teacher_agreement(predictor, self.held_out_datasets)
                    report.observations.teacher_agreement = agreement
        self.learner.train()
        if is_main_process():
            self._write_html_report(run_directory, summary, results, report)
            # The report's writers refuse the paths of a run's files, hence the temporary path.
            with write_atomically(run_directory.metrics_csv_path) as temporary_path:
                report.write_csv(temporary_path)
            write_json(run_directory.metrics_path, report.to_json())  # last: it marks the run as finished
        return report

    def _build_predictor(self) -> Predictor:
        return Predictor.with_precision(self.learner.eval().predictor, self.precision)

    def _score_domain(
        self, predictor: Predictor, name: str, step: int, samples: BestWorstSamples | None = None
    ) -> DomainResult:
        domain = self.data.domains[name]
        scores, confusion = score_domain(predictor, domain, samples)
        self.recorder.record_scalars(step, name, get_mean_scores(scores))
        self.recorder.record_message(f"Step {step}, {name}: {scores}")
        if is_main_process():
            maps = domain.load(0)
            prediction = predict_frame(predictor, maps).cpu().numpy()
            tiles = {name: maps["image"], "label": maps["label"], "prediction": prediction}
            self.recorder.record_image(step, name, np.asarray(draw_image_grid([tiles], self.data.classes)))
        return DomainResult(scores, confusion, samples.gather_samples() if samples else {})

    def _write_html_report(
        self, run_directory: RunDirectory, summary: str, results: Mapping[str, DomainResult], report: Report
    ) -> None:
        # The page's title is the name of its directory, which must not be that of a staging directory.
        title = Path(convert_to_final_paths(str(run_directory.path))).resolve().name
        with tempfile.TemporaryDirectory() as temporary_directory:
            page_path = Path(temporary_directory, title, run_directory.report_path.name)
            history = run_directory.read_history()
            write_html_report(page_path, summary, self.data.classes, history, results, report.observations)
            with write_atomically(run_directory.report_path) as temporary_path:
                shutil.copyfile(page_path, temporary_path)
