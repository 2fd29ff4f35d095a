"""The losses in a decode head's config, computed with pixel weights."""

from typing import Any

from mmengine.structures import PixelData
from mmseg.models import CrossEntropyLoss
from mmseg.models.decode_heads import DDRHead, PIDHead
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ..ops import IGNORE_INDEX
from ..ops.masks import compute_boundary_mask
from ..ops.upsampled import upsampled_cross_entropy
from .interfaces import LossTerm
from .layers import list_modules
from .losses import PixelLoss

PID_EDGE_RADIUS = 2


def _is_fusable(loss: nn.Module) -> bool:
    """Return whether `loss` has an implementation that is fused with the upsampling of the logits."""
    if isinstance(loss, PixelLoss):
        return loss.reduction == "mean"
    return (
        type(loss) is CrossEntropyLoss
        and not (loss.use_sigmoid or loss.use_mask or loss.avg_non_ignore)
        and loss.class_weight is None
        and loss.reduction == "mean"
    )


def _pair_losses_with_logits(head: BaseDecodeHead, prediction: Any) -> list[tuple[Any, Tensor]] | None:
    """Return each loss module with the logits that it applies to, or None if the head must compute them."""
    criteria = list_modules(head.loss_decode)
    if head.sampler is not None or head.ignore_index != IGNORE_INDEX:
        return None
    loss_method = type(head).loss_by_feat
    if loss_method is BaseDecodeHead.loss_by_feat:
        pairs = [(criterion, prediction) for criterion in criteria]
    elif loss_method is DDRHead.loss_by_feat:  # one loss for each of its two outputs, or one for both
        pairs = list(zip((2 * criteria)[:2], prediction, strict=True))
    else:
        return None
    return pairs if all(_is_fusable(criterion) for criterion, _ in pairs) else None


def _call_loss_by_feat(head: BaseDecodeHead, term: LossTerm) -> dict[str, Tensor]:
    # MMSegmentation's losses take no pixel weights, so pixels of weight 0 are ignored instead.
    label = term.label.long().where(term.weight > 0, IGNORE_INDEX)
    targets = {"gt_sem_seg": label}
    if isinstance(head, PIDHead):
        targets["gt_edge_map"] = compute_boundary_mask(label, PID_EDGE_RADIUS).long()
    samples = []
    for index in range(len(label)):
        fields = {name: PixelData(data=maps[index : index + 1]) for name, maps in targets.items()}
        samples.append(SegDataSample(**fields))
    if isinstance(term.prediction, Tensor):
        results = head.loss_by_feat(term.prediction.float(), samples)
    else:
        results = head.loss_by_feat(tuple(maps.float() for maps in term.prediction), samples)
    # By MMEngine's convention, entries without "loss" in their name are metrics, such as `acc_seg`.
    return {name: value.mean() for name, value in results.items() if "loss" in name}


def compute_head_losses(head: BaseDecodeHead, term: LossTerm, step: Tensor | int) -> dict[str, Tensor]:
    """Compute the losses of `head.loss_decode`, fused with upsampling if all of them support that.

    Args:
        head: Any decode head.
        term: The head's prediction, the label and the pixel weights. `term.factor` is not applied.
        step: The training step, for losses with a schedule.

    Returns:
        Scalar losses by `loss_name`.
    """
    pairs = _pair_losses_with_logits(head, term.prediction)
    if pairs is None:
        return _call_loss_by_feat(head, term)
    losses: dict[str, Tensor] = {}
    for criterion, logits in pairs:
        if isinstance(criterion, PixelLoss):
            loss = criterion.compute_upsampled_loss(logits, term.label, term.weight, head.align_corners, step)
        else:
            cross_entropy = upsampled_cross_entropy(logits, term.label, term.weight, head.align_corners)
            loss = criterion.loss_weight * cross_entropy
        losses[criterion.loss_name] = losses.get(criterion.loss_name, 0) + loss
    return losses
