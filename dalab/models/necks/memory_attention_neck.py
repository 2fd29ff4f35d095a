"""TMANet's temporal memory attention (Wang et al. 2021)."""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import BATCH_NORM, NormConfig, build_conv_block
from .temporal import TemporalNeck


def _encode_as_sequence(encoder: nn.Module, frames: Tensor) -> Tensor:
    """Encode (T, B, C, h, w) `frames` as a single-head attention input of shape (B, 1, T * h * w, D)."""
    encoded = encoder(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
    return encoded.permute(1, 0, 3, 4, 2).flatten(1, 3)[:, None]


@MODELS.register_module()
class MemoryAttentionNeck(TemporalNeck):
    """Each position of the current frame attends to all positions of past frames (TMANet, Wang et al. 2021).

    Args:
        in_channels: The channels of the stage.
        channels: The channels of the values. Queries and keys have a quarter as many.
        frames: The number of past frames, from 1 to 32.
        stage: The index of the stage to update. The decode head must read it.
        norm_cfg: The config of the normalisation layers.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int = 256,
        frames: int = 2,
        stage: int = -1,
        norm_cfg: NormConfig = BATCH_NORM,
    ) -> None:
        super().__init__(in_channels, channels, frames, stage)

        def build_encoder(out_channels: int) -> nn.Module:
            return nn.Sequential(
                build_conv_block(in_channels, out_channels, 1, norm_cfg),
                build_conv_block(out_channels, out_channels, 3, norm_cfg),
            )

        self.query = build_encoder(channels // 4)
        self.key = build_encoder(channels // 4)
        self.own = build_encoder(channels)  # the current frame's values
        self.value = build_encoder(channels)
        self.fuse = build_conv_block(2 * channels, channels, 3, norm_cfg)

    def aggregate_clip(self, clip: Tensor) -> Tensor:
        keys = _encode_as_sequence(self.key, clip[:-1])
        values = _encode_as_sequence(self.value, clip[:-1])
        queries = _encode_as_sequence(self.query, clip[-1:])
        attended = F.scaled_dot_product_attention(queries, keys, values, scale=1.0)
        attended = attended[:, 0].unflatten(1, clip.shape[3:]).permute(0, 3, 1, 2)
        return self.fuse(torch.cat([attended, self.own(clip[-1])], 1))
