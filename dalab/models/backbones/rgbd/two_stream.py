"""Two encoders, for RGB and for depth, that are fused after each stage."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from mmseg.models import ResNet, TIMMBackbone
from mmseg.registry import MODELS
from torch import Tensor, nn

from ....utils.errors import InputError
from ..mit import MiT
from .base import RGBDBackbone


class BackboneStage(NamedTuple):
    """Consecutive layers of a backbone, and whether the backbone returns their output."""

    layers: list[Callable[[Tensor], Tensor]]
    is_output: bool

    def __call__(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = layer(features)
        return features


def _split_resnet(encoder: ResNet) -> list[BackboneStage]:
    stem = [encoder.stem] if encoder.deep_stem else [encoder.conv1, encoder.norm1, encoder.relu]
    stages = [BackboneStage(stem, is_output=False)]
    for index, name in enumerate(encoder.res_layers[: max(encoder.out_indices) + 1]):
        layers = [getattr(encoder, name)]
        if index == 0:
            layers.insert(0, encoder.maxpool)
        stages.append(BackboneStage(layers, is_output=index in encoder.out_indices))
    return stages


def _split_timm_model(model: Any) -> list[BackboneStage]:
    stage_end_names = {feature["module"].replace(".", "_") for feature in model.feature_info.info}
    stages = []
    layers = []
    for name, layer in model.items():
        if layer is not None:
            layers.append(layer)
        if name in stage_end_names:
            stages.append(BackboneStage(layers, is_output=name in model.return_layers))
            layers = []
    return stages


def split_stages(encoder: Any) -> list[BackboneStage]:
    """Split `encoder` into sequential stages, up to its last output."""
    if isinstance(encoder, MiT):
        indices = range(len(encoder.layers))
        return [BackboneStage([partial(encoder.run_stage, index)], is_output=True) for index in indices]
    if isinstance(encoder, ResNet):
        return _split_resnet(encoder)
    if isinstance(encoder, TIMMBackbone) and isinstance(encoder.timm_model, nn.ModuleDict):
        return _split_timm_model(encoder.timm_model)
    raise InputError(
        "The `encoder` of TwoStream must be a ResNet, a MiT, or a sequential timm model such as ResNet or "
        f"VGG, but this {type(encoder).__name__} is none of them."
    )


@MODELS.register_module()
class TwoStream(RGBDBackbone):
    """Two copies of an encoder, for RGB and for depth, with a fusion module after each stage.

    A single depth plane is repeated in all three input channels, which equals summing the first kernels.

    Args:
        encoder: The config of both streams, including their pretrained weights.
        fusion: The config of a `SumFusion`, `AttentionFusion`, `SqueezeFusion` or `SAGateFusion`.
        **options: `hha`, `depth_dropout` and `pretrained`, as in `RGBDBackbone`.
    """

    def __init__(self, encoder: Mapping[str, Any], fusion: Mapping[str, Any], **options: Any) -> None:
        super().__init__(encoder, **options)
        self.depth_encoder = MODELS.build(self.encoder_config)
        self.fusions = nn.ModuleDict()
        stages = split_stages(self.encoder)
        # A forward pass on a dummy input determines the channels of each stage.
        features = torch.zeros(1, 3, 64, 64)
        self.encoder.eval()
        for index, stage in enumerate(stages):
            with torch.no_grad():
                features = stage(features)
            module = MODELS.build({**fusion, "channels": features.shape[1], "last": index == len(stages) - 1})
            is_stem = index == 0 and not stage.is_output
            if not is_stem or module.after_stem:
                self.fusions[str(index)] = module
        self.encoder.train()

    def encode(self, image: Tensor, depth: Tensor) -> list[Tensor]:
        rgb_features = image
        depth_features = depth.expand_as(image)
        outputs = []
        stage_pairs = zip(split_stages(self.encoder), split_stages(self.depth_encoder), strict=True)
        for index, (rgb_stage, depth_stage) in enumerate(stage_pairs):
            rgb_features = rgb_stage(rgb_features)
            depth_features = depth_stage(depth_features)
            if str(index) in self.fusions:
                rgb_features, depth_features, output = self.fusions[str(index)](rgb_features, depth_features)
                if rgb_stage.is_output:
                    outputs.append(output)
        return outputs
