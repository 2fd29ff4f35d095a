"""Selecting and drawing the example frames of the HTML report."""

from dataclasses import dataclass, field

import numpy as np
from mmengine.dist import all_gather_object
from torch import Tensor

from ...datasets.frame_reader import FrameMaps
from ...io.classes import ClassSet
from ...io.images import encode_jpeg, rescale_image
from ...visualization.overlay import draw_overlay
from ..scores import compute_scores

SAMPLES_PER_GROUP = 3  # of the best frames, and of the worst
THUMBNAIL_SIZE = (480, 360)


@dataclass(frozen=True)
class GallerySample:
    """A frame's name, its score in percent, and its JPEG thumbnails by caption."""

    name: str
    score: float
    thumbnails: dict[str, bytes]


def draw_gallery_sample(
    name: str, score: float, image: np.ndarray, labels: dict[str, np.ndarray], classes: ClassSet
) -> GallerySample:
    """Return a sample with a thumbnail of the RGB `image`, and an overlay for each (H, W) map in `labels`."""
    image = rescale_image(image, THUMBNAIL_SIZE)
    thumbnails = {"image": encode_jpeg(image)}
    for caption, label in labels.items():
        thumbnails[caption] = encode_jpeg(draw_overlay(image, label, classes))
    return GallerySample(name, score, thumbnails)


@dataclass
class BestWorstSamples:
    """Keeps the frames with the lowest and the highest mean IoU over the classes in their labels.

    Attributes:
        samples: The kept frames, in ascending order of score.
    """

    classes: ClassSet
    samples: list[GallerySample] = field(default_factory=list)

    def add_frame(self, name: str, confusion: np.ndarray, maps: FrameMaps, prediction: Tensor) -> None:
        """Draw and keep the frame if its (C, C + 1) `confusion` matrix ranks it among the best or worst."""
        ious = np.array(list(compute_scores(confusion, self.classes)["IoU"].values()))
        labelled_class_ious = ious[confusion.any(1)]
        if not len(labelled_class_ious):
            return
        score = float(labelled_class_ious.mean())
        is_full = len(self.samples) == 2 * SAMPLES_PER_GROUP
        if (
            is_full
            and self.samples[SAMPLES_PER_GROUP - 1].score <= score <= self.samples[SAMPLES_PER_GROUP].score
        ):
            return
        labels = {"label": maps["label"], "prediction": prediction.cpu().numpy()}
        sample = draw_gallery_sample(name, score, maps["image"], labels, self.classes)
        self._keep_best_and_worst([*self.samples, sample])

    def _keep_best_and_worst(self, samples: list[GallerySample]) -> None:
        samples = sorted(samples, key=lambda sample: sample.score)
        worst_samples = samples[:SAMPLES_PER_GROUP]
        best_samples = samples[SAMPLES_PER_GROUP:][-SAMPLES_PER_GROUP:]
        self.samples = worst_samples + best_samples

    def gather_samples(self) -> dict[str, list[GallerySample]]:
        """Merge the samples of all processes, and return the best and the worst by section heading."""
        self._keep_best_and_worst(
            [sample for samples in all_gather_object(self.samples) for sample in samples]
        )
        worst_count = len(self.samples) // 2
        return {"Best frames": self.samples[worst_count:][::-1], "Worst frames": self.samples[:worst_count]}
