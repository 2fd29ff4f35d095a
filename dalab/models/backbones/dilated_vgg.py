"""The dilated VGG-16 backbone of DeepLab and SEANet (Xu et al. 2019)."""

from mmseg.registry import MODELS
from torch import Tensor, nn

from .vgg import VGG16


@MODELS.register_module()
class DilatedVGG16(VGG16):
    """VGG-16 at output stride 8, followed by two 3x3 convolutions of dilation 4.

    It returns one stage of 16 x `channels` channels.

    Args:
        pretrained: Weights with torchvision's keys, such as 'timm/vgg16.tv_in1k'.
        channels: The channels of VGG's first stage.
    """

    def __init__(self, pretrained: str | None = None, channels: int = 64) -> None:
        super().__init__(pretrained, channels)
        pool_indices = [index for index, layer in enumerate(self.features) if isinstance(layer, nn.MaxPool2d)]
        for index in pool_indices[3:]:
            self.features[index] = nn.Identity()
        for layer in list(self.features)[pool_indices[3] :]:
            if isinstance(layer, nn.Conv2d):
                layer.padding = (2, 2)
                layer.dilation = (2, 2)
        self.context = nn.Sequential(
            nn.Conv2d(8 * channels, 16 * channels, 3, padding=4, dilation=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(16 * channels, 16 * channels, 3, padding=4, dilation=4),
            nn.ReLU(inplace=True),
        )

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (self.context(self.features(image)),)
