"""The official Cityscapes scorer, as a reference implementation."""

import pytest

from dalab.io.label_formats import CITYSCAPES_IDS


def compute_official_scores(prediction_paths, label_paths):
    """Return the mIoU and each class's IoU by name, in percent, for files of Cityscapes label ids."""
    scorer = pytest.importorskip("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    scorer.args.quiet = True
    scorer.args.evalInstLevelScore = False
    confusion = scorer.generateMatrix(scorer.args)
    for prediction_path, label_path in zip(prediction_paths, label_paths, strict=True):
        scorer.evaluatePair(str(prediction_path), str(label_path), confusion, {}, {}, scorer.args)
    ious = {
        scorer.id2label[label_id].name: 100 * scorer.getIouScoreForLabel(label_id, confusion, scorer.args)
        for label_id in CITYSCAPES_IDS
    }
    return scorer.getScoreAverage(ious, scorer.args), ious
