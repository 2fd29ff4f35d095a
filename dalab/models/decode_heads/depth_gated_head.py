"""A multi-task decode head that predicts classes and depth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.logging import print_log
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.utils import add_prefix
from torch import Tensor, nn

from ...io.weights import StateDict, load_state_dict_strict, read_weights, strip_prefix
from ...ops.depth import NEAR_INVERSE_DEPTH, berhu_loss, unpack_depth
from ...utils.errors import InputError, check_count
from ..interfaces import HeadOutput, LossTerm, MultiOutputHead
from .base import set_default_options

DEPTH_HIDDEN_CHANNELS = 32  # for each depth output


@dataclass
class DepthGatedOutput(HeadOutput):
    """The final predictions, made after the gates, and the intermediate ones, made before them.

    Attributes:
        intermediate_logits: (B, C, h, w) logits.
        depth: (B, `depth_outputs`, h, w) final inverse depth.
        intermediate_depth: Inverse depth of the same shape.
    """

    intermediate_logits: Tensor
    depth: Tensor
    intermediate_depth: Tensor

    def get_depths(self) -> list[Tensor]:
        return [self.depth, self.intermediate_depth]

    def get_supervised_terms(self, label: Tensor, weight: Tensor) -> list[LossTerm]:
        return [
            LossTerm(self.logits, label, weight),
            LossTerm(self.intermediate_logits, label, weight, group=1),
        ]


class CrossTaskGate(nn.Module):
    """The features that one task passes to the other: sigmoid(conv(f)) * conv(f) (Xu et al. 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.both = nn.Conv2d(channels, 2 * channels, 3, padding=1, bias=False)
        nn.init.zeros_(self.both.weight[channels:])  # the sigmoid starts at 0.5

    def forward(self, features: Tensor) -> Tensor:
        return F.glu(self.both(features), 1)


def _build_depth_regressor(in_channels: int, output_count: int) -> nn.Sequential:
    hidden_channels = DEPTH_HIDDEN_CHANNELS * output_count
    return nn.Sequential(
        nn.Conv2d(in_channels, hidden_channels, 1),
        nn.ReLU(),
        nn.Conv2d(hidden_channels, output_count, 3, padding=1, groups=output_count),
    )


@MODELS.register_module()
class DepthGatedHead(BaseDecodeHead, MultiOutputHead):
    """Two copies of a decode head, for classes and for depth, that exchange features through gates.

    The gates are those of PAD-Net (Xu et al. 2018). Inference needs only RGB.

    Args:
        trunk: The config of the decode head to copy. Its classifier is removed.
        depth_outputs: The number of depth maps. CorDA has two, one for each domain.
        depth_weight: The factor of the depth loss under MMEngine's runner. A dalab config uses `DepthLoss`.
        align_corners: Defaults to the trunk's.
        **kwargs: Options of `BaseDecodeHead`.
    """

    @set_default_options(dropout_ratio=0, init_cfg=None)
    def __init__(
        self,
        trunk: Mapping[str, Any],
        depth_outputs: int = 1,
        depth_weight: float = 1.0,
        *,
        align_corners: bool | None = None,
        **kwargs: Any,
    ) -> None:
        check_count(1, depth_outputs=depth_outputs)
        trunks = [MODELS.build({**trunk, "num_classes": 2}) for _ in range(2)]
        if not hasattr(trunks[0], "conv_seg"):
            raise InputError(f"`trunk` must end in a `conv_seg` classifier, but {trunk['type']} has none.")
        channels = trunks[0].conv_seg.in_channels
        if align_corners is None:
            align_corners = trunks[0].align_corners
        super().__init__(channels, channels, align_corners=align_corners, **kwargs)
        for trunk_head in trunks:
            trunk_head.conv_seg = nn.Identity()
        self.depth_weight = depth_weight
        self.trunks: Any = nn.ModuleList(trunks)
        self.gates = nn.ModuleList(CrossTaskGate(channels) for _ in trunks)
        self.early_classifier = nn.Conv2d(channels, self.out_channels, 1)
        self.to_depth = nn.ModuleList(_build_depth_regressor(channels, depth_outputs) for _ in range(2))

    def init_weights(self) -> None:
        for trunk in self.trunks:
            trunk.init_weights()

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        class_features, depth_features = (trunk(inputs) for trunk in self.trunks)
        return self.cls_seg(class_features + self.gates[1](depth_features))

    def forward_all(self, inputs: Sequence[Tensor]) -> DepthGatedOutput:
        """Return the final and intermediate predictions of both tasks."""
        class_features, depth_features = (trunk(inputs) for trunk in self.trunks)
        logits = self.cls_seg(class_features + self.gates[1](depth_features))
        intermediate_logits = self.early_classifier(class_features)
        depth = NEAR_INVERSE_DEPTH * self.to_depth[0](depth_features + self.gates[0](class_features)).float()
        intermediate_depth = NEAR_INVERSE_DEPTH * self.to_depth[1](depth_features).float()
        return DepthGatedOutput(logits, intermediate_logits, depth, intermediate_depth)

    def loss(self, inputs: Sequence[Tensor], batch_data_samples: Any, train_cfg: Any) -> dict[str, Tensor]:
        """Compute the losses under MMEngine's runner. dalab's learner uses `forward_all`."""
        if "gt_depth_map" not in batch_data_samples[0]:
            raise InputError("DepthGatedHead requires `gt_depth_map`. Add LoadDepth to the pipeline.")
        for sample in batch_data_samples:
            if sample.gt_depth_map.shape != sample.gt_sem_seg.shape:
                raise InputError(
                    f"`gt_depth_map` has size {sample.gt_depth_map.shape}, but `gt_sem_seg` has size "
                    f"{sample.gt_sem_seg.shape}. The Pad and CenterCrop transforms do not apply to depth."
                )
        output = self.forward_all(inputs)
        target = unpack_depth(torch.cat([sample.gt_depth_map.data for sample in batch_data_samples]))
        depth_loss = berhu_loss(output.depth[:, :1], target)
        depth_loss = depth_loss + berhu_loss(output.intermediate_depth[:, :1], target)
        return {
            **self.loss_by_feat(output.logits, batch_data_samples),
            **add_prefix(self.loss_by_feat(output.intermediate_logits, batch_data_samples), "early"),
            "loss_depth": self.depth_weight * depth_loss,
        }


def _remove_classifier(weights: StateDict) -> StateDict:
    return {key: value for key, value in weights.items() if "conv_seg" not in key}


def _get_shapes(weights: StateDict) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}


def load_depth_pretraining(segmentor: EncoderDecoder, location: str | Path) -> None:
    """Initialise a segmentor from a trained depth network.

    Args:
        segmentor: Its backbone must match the depth network's. Its decode head, or each trunk of a
            `DepthGatedHead`, is loaded without the classifier if the architectures match.
        location: The depth network's weights.
    """
    weights = read_weights(location)
    load_state_dict_strict(segmentor.backbone, strip_prefix(weights, "backbone."), location)
    decoder_weights = _remove_classifier(strip_prefix(weights, "decode_head."))
    head = segmentor.decode_head
    decoders = head.trunks if isinstance(head, DepthGatedHead) else [head]
    for decoder in decoders:
        if _get_shapes(_remove_classifier(decoder.state_dict())) == _get_shapes(decoder_weights):
            decoder.load_state_dict(decoder_weights, strict=False)
        else:
            name = type(decoder).__name__
            print_log(f"{location} has a different decoder, so {name} keeps its initial weights.", "current")
