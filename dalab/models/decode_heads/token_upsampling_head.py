"""VFM-UDA's decode head (Englert et al. 2024)."""

from collections.abc import Sequence
from typing import Any

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from .base import set_default_options


@MODELS.register_module()
class TokenUpsamplingHead(BaseDecodeHead):
    """Doubles the resolution and halves the channels of a token map, twice (VFM-UDA, Englert et al. 2024).

    Args:
        in_channels: The channels of the tokens.
        **kwargs: Options of `BaseDecodeHead`.
    """

    @set_default_options(dropout_ratio=0)
    def __init__(self, in_channels: int, **kwargs: Any) -> None:
        from torchvision.models.convnext import LayerNorm2d  # an upstream project may lack torchvision

        super().__init__(in_channels, in_channels // 4, **kwargs)
        convs: list[nn.Conv2d | nn.ConvTranspose2d] = [
            nn.ConvTranspose2d(in_channels, in_channels // 2, 2, stride=2),
            nn.ConvTranspose2d(in_channels // 2, self.channels, 2, stride=2),
            nn.Conv2d(self.channels, self.channels, 3, padding=1),
        ]
        blocks = [nn.Sequential(conv, LayerNorm2d(conv.out_channels), nn.GELU()) for conv in convs]
        self.layers = nn.Sequential(*blocks)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.cls_seg(self.layers(self._transform_inputs(inputs)))
