"""Prediction statistics on unlabelled frames. They are diagnostics, and do not measure accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from rich.text import Text

from ..datasets import RoadScenes
from ..inference.predictor import Predictor
from ..ops.upsampled import compute_upsampled_confidence
from .domains import score_domain
from .reports.gallery import GallerySample, draw_gallery_sample
from .scores import Scores, compute_scores

UNLABELLED_SAMPLE_COUNT = 4
LISTED_CLASS_COUNT = 3
DISCLAIMER = "A model can be confident, consistent and wrong. Only validation labels give a score."


@dataclass(frozen=True)
class TeacherAgreement:
    """A student's scores in percent, with its teacher's labels of `frame_count` held-out frames as truth."""

    frame_count: int
    scores: Scores

    def format_sentence(self) -> str:
        ious = {name: iou for name, iou in self.scores["IoU"].items() if iou is not None}
        lowest = [
            f"{name} {ious[name]:.0f}" for name in sorted(ious, key=ious.__getitem__)[:LISTED_CLASS_COUNT]
        ]
        return (
            f"Against its teacher's labels of {self.frame_count} held-out frame(s), it has "
            f"{self.scores['mIoU']:.1f} mIoU and {self.scores['aAcc']:.1f}% pixel accuracy. "
            f"The lowest IoUs are: {', '.join(lowest)}."
        )


@dataclass
class UnlabelledStatistics:
    """Means over a few frames, in percent. `rich` prints them as text.

    Attributes:
        shares: For each class name, the percentage of pixels that are predicted as that class.
        confidence: The mean probability of the predicted class.
        agreement: The percentage of pixels whose class is unchanged by a horizontal flip.
        samples: The frames, in ascending order of confidence.
        teacher_agreement: For a distilled student with held-out frames.
    """

    shares: dict[str, float]
    confidence: float
    agreement: float
    samples: list[GallerySample]
    teacher_agreement: TeacherAgreement | None = None

    def format_sentences(self) -> list[str]:
        """Return the statistics as sentences, for the terminal and the HTML report."""
        predicted_classes = [f"{name} {percent:.1f}%" for name, percent in self.shares.items() if percent]
        absent_classes = [name for name, percent in self.shares.items() if not percent]
        sentences = [f"On {len(self.samples)} frame(s), the model finds: {', '.join(predicted_classes)}."]
        if absent_classes:
            sentences.append(f"It finds no pixel of: {', '.join(absent_classes)}.")
        if self.teacher_agreement:
            sentences.append(self.teacher_agreement.format_sentence())
        return [
            *sentences,
            f"Its mean confidence is {self.confidence:.0f}%.",
            f"{self.agreement:.0f}% of the pixels keep their class when the frame is flipped horizontally.",
            DISCLAIMER,
        ]

    def __rich__(self) -> Text:
        return Text("\n".join(self.format_sentences()))


def compute_unlabelled_statistics(predictor: Predictor, dataset: RoadScenes) -> UnlabelledStatistics:
    """Return the statistics of `predictor` on `UNLABELLED_SAMPLE_COUNT` evenly spaced frames of `dataset`."""
    classes = dataset.classes
    samples = []
    flip_agreements = []
    class_percentages = []
    for frame_index in np.unique(np.linspace(0, len(dataset) - 1, UNLABELLED_SAMPLE_COUNT).astype(int)):
        image = dataset.load(int(frame_index))["image"]
        size = image.shape[:2]
        confidence, labels = compute_upsampled_confidence(
            predictor.predict_logits(image), size, predictor.align_corners
        )
        flipped_prediction = predictor(cv2.flip(image, 1), size).flip(1)
        flip_agreements.append(100 * float((flipped_prediction == labels[0]).float().mean()))
        prediction = labels[0].cpu().numpy()
        pixel_counts = np.bincount(prediction.ravel(), minlength=len(classes))
        class_percentages.append(100 * pixel_counts / prediction.size)
        name = dataset.frames[frame_index].name
        mean_confidence = 100 * float(confidence.mean())
        samples.append(draw_gallery_sample(name, mean_confidence, image, {"prediction": prediction}, classes))
    return UnlabelledStatistics(
        shares=dict(zip(classes.names, np.mean(class_percentages, 0).tolist(), strict=True)),
        confidence=float(np.mean([sample.score for sample in samples])),
        agreement=float(np.mean(flip_agreements)),
        samples=sorted(samples, key=lambda sample: sample.score),
    )


def compute_teacher_agreement(predictor: Predictor, datasets: Sequence[RoadScenes]) -> TeacherAgreement:
    """Score `predictor` on all frames of `datasets`, whose labels are a teacher's predictions."""
    confusion = np.sum([score_domain(predictor, dataset)[1] for dataset in datasets], 0)
    return TeacherAgreement(sum(map(len, datasets)), compute_scores(confusion, datasets[0].classes))
