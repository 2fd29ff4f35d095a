"""dalab's scores as MMSegmentation metrics, for a config's `val_evaluator` and `test_evaluator`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.evaluator import BaseMetric
from mmseg.registry import METRICS

from ..io.classes import BUILT_IN_CLASS_SETS, ClassSet, normalize_class_name
from ..io.frame_names import group_sequences
from ..io.images import read_image
from ..ops.confusion import compute_confusion_matrix
from ..utils.errors import InputError
from .boundaries import (
    DEFAULT_BOUNDARY_TOLERANCE,
    average_boundary_f_scores,
    check_tolerance,
    compute_boundary_f_scores,
)
from .consistency import LabelledImage, compute_temporal_consistency
from .road import compute_road_histograms, compute_road_scores, find_road_index
from .scores import compute_scores, get_mean_scores


def _get_label_array(sample: dict, key: str) -> np.ndarray:
    """Return the field `key` of a data sample as (H, W) uint8."""
    return sample[key]["data"][0].byte().cpu().numpy()


def _find_protocols(class_names: Sequence[str]) -> dict[str, list[str]]:
    """Return the protocols of the built-in class set that has `class_names` in any order and letter case."""
    names_by_key = {normalize_class_name(name): name for name in class_names}
    for class_set in BUILT_IN_CLASS_SETS.values():
        if set(map(normalize_class_name, class_set.names)) == names_by_key.keys():
            return {
                protocol: [names_by_key[normalize_class_name(name)] for name in excluded_names]
                for protocol, excluded_names in class_set.protocols.items()
            }
    return {}


class _PerImageMetric(BaseMetric):
    """Stores one result for each image, so MMEngine can drop the samples that pad a distributed sampler."""

    default_prefix = ""

    @property
    def class_names(self) -> list[str]:
        return list(self.dataset_meta["classes"])

    def process_sample(self, sample: dict) -> Any:
        """Return the entry of `results` for one `SegDataSample`, given as a dict."""
        raise NotImplementedError

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            self._check_class_count(sample)
            self.results.append(self.process_sample(sample))

    def _check_class_count(self, sample: dict) -> None:
        """Reject a model of another class set. A prediction has no class names, only a channel count."""
        if "seg_logits" not in sample:
            return
        model_class_count = max(2, len(sample["seg_logits"]["data"]))  # a binary head has one channel
        if model_class_count != len(self.class_names):
            raise InputError(
                f"The model predicts {model_class_count} classes, but the dataset has "
                f"{len(self.class_names)}: {self.class_names}. The head's `num_classes` must match them."
            )


@METRICS.register_module()
class SegmentationScores(_PerImageMetric):
    """A faster `IoUMetric` that counts in integers, rejects unknown labels and reports named protocols."""

    def process_sample(self, sample: dict) -> np.ndarray:
        prediction = sample["pred_sem_seg"]["data"]
        label = sample["gt_sem_seg"]["data"].to(prediction.device)
        return compute_confusion_matrix(label, prediction, len(self.class_names))

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        classes = ClassSet(self.class_names, protocols=_find_protocols(self.class_names))
        return get_mean_scores(compute_scores(np.sum(results, 0), classes))


@METRICS.register_module()
class BoundaryFScore(_PerImageMetric):
    """The boundary F-score, `boundaryF`.

    Args:
        tolerance: The distance within which boundaries match, as a fraction of the image diagonal.
    """

    def __init__(self, tolerance: float = DEFAULT_BOUNDARY_TOLERANCE, **options: Any) -> None:
        super().__init__(**options)
        check_tolerance(tolerance)
        self.tolerance = tolerance

    def process_sample(self, sample: dict) -> np.ndarray:
        label = _get_label_array(sample, "gt_sem_seg")
        prediction = _get_label_array(sample, "pred_sem_seg")
        return compute_boundary_f_scores(label, prediction, len(self.class_names), self.tolerance)

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        return get_mean_scores({"boundaryF": average_boundary_f_scores(results)})


@METRICS.register_module()
class TemporalConsistencyScore(_PerImageMetric):
    """Temporal consistency, `TC`, on a dataset whose images are consecutive frames. It needs no labels."""

    def process_sample(self, sample: dict) -> tuple[str, np.ndarray]:
        # Adjacent frames may be on other ranks, so every prediction is kept until the end, as a PNG.
        _, png = cv2.imencode(".png", _get_label_array(sample, "pred_sem_seg"))
        return sample["img_path"], png

    def compute_metrics(self, results: list[tuple[str, np.ndarray]]) -> dict[str, float]:
        frames = {Path(path).with_suffix("").as_posix(): (Path(path), png) for path, png in results}

        def load_frame(name: str) -> LabelledImage:
            image_path, png = frames[name]
            return read_image(image_path), np.asarray(cv2.imdecode(png, cv2.IMREAD_GRAYSCALE))

        clips = (map(load_frame, names) for names in group_sequences(frames))
        return get_mean_scores(compute_temporal_consistency(clips, ClassSet(self.class_names)))


@METRICS.register_module()
class RoadScores(_PerImageMetric):
    """The KITTI road metrics. The directory `calib` must be beside the directory of the images."""

    def process_sample(self, sample: dict) -> np.ndarray:
        road_index = find_road_index(ClassSet(self.class_names))
        probability = sample["seg_logits"]["data"].float().softmax(0)[road_index].cpu().numpy()
        label = _get_label_array(sample, "gt_sem_seg")
        return compute_road_histograms(probability, label, road_index, Path(sample["img_path"]))

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        return get_mean_scores(compute_road_scores(np.sum(results, 0)))
