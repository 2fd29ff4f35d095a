"""Confidence weighting of pseudo-labels, for `learner.labeler.weighting`.

Each `forward` takes the teacher's (B, H, W) maximum class probability and the pseudo-labelled batch, and
returns the (B, H, W) pixel weights.
"""

from mmseg.registry import MODELS
from torch import Tensor

from ..ops.probabilities import compute_self_information
from ..ops.upsampled import resize_features
from ..utils.errors import check_ratio
from .batch import Batch
from .part import Part


@MODELS.register_module()
class ConfidentPixels(Part):
    """Confidence thresholding of pseudo-labels, as in FixMatch and UniMatch.

    Args:
        threshold: A pixel has weight 1 if the teacher's maximum probability is at least this, else 0.
    """

    def __init__(self, threshold: float = 0.968) -> None:
        super().__init__()
        check_ratio(threshold=threshold)
        self.threshold = threshold

    def forward(self, confidence: Tensor, batch: Batch) -> Tensor:
        return batch.weight * (confidence >= self.threshold)


@MODELS.register_module()
class ConfidentShare(ConfidentPixels):
    """One pseudo-label weight for the whole batch, as in DACS.

    The weight is the fraction of valid pixels whose maximum teacher probability is at least `threshold`.
    """

    def forward(self, confidence: Tensor, batch: Batch) -> Tensor:
        confident_ratio = super().forward(confidence, batch).sum() / batch.weight.sum().clamp_min(1)
        return batch.weight * confident_ratio


@MODELS.register_module()
class Certainty(Part):
    """Entropy weighting of pseudo-labels (after Chen et al. 2021).

    A pixel has the weight (1 - h)^2, where h is the teacher's entropy normalised to [0, 1].
    """

    def forward(self, confidence: Tensor, batch: Batch) -> Tensor:
        assert batch.logits is not None
        entropy = compute_self_information(batch.logits).sum(1, keepdim=True)
        entropy = resize_features(entropy, confidence.shape[1:], False)[:, 0]
        return batch.weight * (1 - entropy).square()
