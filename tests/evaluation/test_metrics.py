"""The MMSegmentation metrics."""

import pytest
import torch

from dalab import InputError
from dalab.evaluation import BoundaryFScore, RoadScores, SegmentationScores, TemporalConsistencyScore
from dalab.io.classes import CITYSCAPES


def evaluate_sample(metric, class_names, label, prediction, channel_count):
    metric.dataset_meta = dict(classes=tuple(class_names))
    sample = dict(
        gt_sem_seg=dict(data=label),
        pred_sem_seg=dict(data=prediction),
        seg_logits=dict(data=torch.zeros(channel_count, *label.shape[1:])),
    )
    metric.process({}, [sample])
    return metric.evaluate(1)


def test_protocols_match_classes_by_name():
    label, prediction = torch.randint(19, (2, 1, 64, 64))
    expected = evaluate_sample(SegmentationScores(), CITYSCAPES.names, label, prediction, 19)
    reversed_names = [name.title().replace(" ", "_") for name in reversed(CITYSCAPES.names)]
    actual = evaluate_sample(SegmentationScores(), reversed_names, 18 - label, 18 - prediction, 19)
    assert expected["mIoU13"] != expected["mIoU16"] != expected["mIoU"]
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    "metric_type", [SegmentationScores, BoundaryFScore, TemporalConsistencyScore, RoadScores]
)
def test_metric_rejects_model_with_different_class_count(metric_type):
    label = torch.zeros(1, 4, 4, dtype=torch.int64)
    with pytest.raises(InputError, match="predicts 11 classes, but the dataset has 19"):
        evaluate_sample(metric_type(), CITYSCAPES.names, label, label, 11)


def test_binary_head_has_one_channel_for_two_classes():
    label = torch.eye(4, dtype=torch.int64)[None]
    assert evaluate_sample(SegmentationScores(), ["background", "road"], label, label, 1)["mIoU"] == 100
