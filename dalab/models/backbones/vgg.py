"""The VGG-16 backbone (Simonyan and Zisserman 2015)."""

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...io.weights import load_state_dict_strict, read_weights, strip_prefix
from ..layers import NormConfig, build_norm_activation, pad_to_even, pool_with_corners

# For each stage, its channels as a multiple of the first stage's, and its convolution count.
STAGE_SETTINGS = [(1, 2), (2, 2), (4, 3), (8, 3), (8, 3)]


@MODELS.register_module()
class VGG16(BaseModule):
    """VGG-16, returning the output of each of its five max pooling layers.

    Args:
        pretrained: Weights with torchvision's keys, such as 'timm/vgg16.tv_in1k'.
        channels: The channels of the first stage.
        norm_cfg: The config of a normalisation layer after each convolution, or None.
        corners: Return the five maps of pooling indices instead, followed by the last stage, as
            `SegNetHead` requires.
    """

    def __init__(
        self,
        pretrained: str | None = None,
        channels: int = 64,
        norm_cfg: NormConfig = None,
        corners: bool = False,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.corners = corners
        layers: list[nn.Module] = []
        in_channels = 3
        for multiplier, conv_count in STAGE_SETTINGS:
            out_channels = multiplier * channels
            for _ in range(conv_count):
                layers.append(nn.Conv2d(in_channels, out_channels, 3, padding=1))
                layers.extend(build_norm_activation(out_channels, norm_cfg))
                in_channels = out_channels
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)

    def init_weights(self) -> None:
        if self.pretrained:
            weights = strip_prefix(read_weights(self.pretrained), "features.")
            load_state_dict_strict(self.features, weights, self.pretrained)
            return
        # With torch's default initialisation, activations vanish over 13 layers without normalisation.
        for layer in self.features:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        features = image
        outputs = []
        for layer in self.features:
            if not isinstance(layer, nn.MaxPool2d):
                features = layer(features)
            elif self.corners:
                features, corners = pool_with_corners(features)
                outputs.append(corners)
            else:
                features = layer(pad_to_even(features))
                outputs.append(features)
        if self.corners:
            outputs.append(features)
        return tuple(outputs)
