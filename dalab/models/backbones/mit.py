"""SegFormer's Mix Transformer backbone (Xie et al. 2021)."""

import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from mmseg.models.backbones.mit import (
    EfficientMultiheadAttention,
    MixVisionTransformer,
    TransformerEncoderLayer,
)
from mmseg.registry import MODELS
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ...io.weights import load_state_dict_strict, read_weights
from ...utils.errors import check_choice
from .mit_weights import convert_to_mmseg_keys

# The first stage's channels, and the block count of each stage.
VARIANTS = {
    "b0": (32, [2, 2, 2, 2]),
    "b1": (64, [2, 2, 2, 2]),
    "b2": (64, [3, 4, 6, 3]),
    "b3": (64, [3, 4, 18, 3]),
    "b4": (64, [3, 8, 27, 3]),
    "b5": (64, [3, 6, 40, 3]),
}


def _view_as_maps(tokens: Tensor) -> Tensor:
    """View (B, H, W, C) `tokens` as channels-last (B, C, H, W) maps."""
    return tokens.permute(0, 3, 1, 2)


def _view_as_tokens(maps: Tensor) -> Tensor:
    """View (B, C, H, W) `maps` as (B, H, W, C) tokens."""
    return maps.permute(0, 2, 3, 1)


def _apply_linear(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if tokens.is_cpu:  # oneDNN's 1x1 convolution is up to twice as fast as the BLAS matrix product
        kernel = weight.reshape(*weight.shape[:2], 1, 1)
        return _view_as_tokens(F.conv2d(_view_as_maps(tokens), kernel, bias))
    return F.linear(tokens, weight.flatten(1), bias)


def _apply_attention(attention: EfficientMultiheadAttention, tokens: Tensor) -> Tensor:
    batch_size, height, width, channels = tokens.shape
    multihead = attention.attn
    head_shape = (multihead.num_heads, multihead.head_dim)
    context = tokens
    if attention.sr_ratio > 1:
        context = attention.norm(_view_as_tokens(attention.sr(_view_as_maps(tokens))))
    query_weight, key_value_weight = multihead.in_proj_weight.split([channels, 2 * channels])
    query_bias, key_value_bias = multihead.in_proj_bias.split([channels, 2 * channels])
    query = _apply_linear(tokens, query_weight, query_bias).reshape(batch_size, -1, *head_shape)
    key_value = _apply_linear(context, key_value_weight, key_value_bias).reshape(
        batch_size, -1, 2, *head_shape
    )
    key, value = key_value.permute(2, 0, 3, 1, 4)  # each (B, heads, tokens, head channels)
    attended = F.scaled_dot_product_attention(query.transpose(1, 2), key, value)
    attended = attended.transpose(1, 2).reshape(batch_size, height, width, channels)
    return _apply_linear(attended, multihead.out_proj.weight, multihead.out_proj.bias)


def _add_residual(tokens: Tensor, residual: Tensor, drop_path: DropPath) -> Tensor:
    """Add `residual` with stochastic depth, in one pass over the tokens."""
    keep_probability = 1 - drop_path.drop_prob
    if not drop_path.training or keep_probability == 1:
        return tokens + residual
    scale = tokens.new_empty(len(tokens), 1, 1, 1).bernoulli_(keep_probability).div_(keep_probability)
    return tokens.addcmul(residual, scale)


class ChannelsLastEncoderLayer(TransformerEncoderLayer):
    """MMSegmentation's MiT block, on (B, H, W, C) tokens and with fused attention."""

    def forward(self, tokens: Tensor) -> Tensor:
        attended = _apply_attention(self.attn, self.norm1(tokens))
        tokens = _add_residual(tokens, attended, self.attn.dropout_layer)
        expansion, depthwise_conv, activation, _, reduction, _ = self.ffn.layers
        hidden = _apply_linear(self.norm2(tokens), expansion.weight, expansion.bias)
        hidden = _view_as_tokens(activation(depthwise_conv(_view_as_maps(hidden))))
        residual = _apply_linear(hidden, reduction.weight, reduction.bias)
        return _add_residual(tokens, residual, self.ffn.dropout_layer)


@MODELS.register_module()
class MiT(MixVisionTransformer):
    """A faster `MixVisionTransformer`, with the same parameters and outputs, selected by variant name.

    It uses fused attention and keeps the tokens in one memory format, whereas MMSegmentation's class
    materialises each attention matrix and copies the tokens four times per block.

    Args:
        variant: 'b0' to 'b5'.
        pretrained: A hub name such as 'nvidia/mit-b5', a directory, a file or a URL. The weights may have
            the authors', Hugging Face's or MMSegmentation's keys, and must cover the whole backbone.
        drop_path_rate: The stochastic depth rate of the last block.
        with_cp: Apply activation checkpointing to each block, to save memory.
    """

    def __init__(
        self, variant: str, pretrained: str | None = None, drop_path_rate: float = 0.1, with_cp: bool = False
    ) -> None:
        embed_channels, block_counts = check_choice(VARIANTS, variant, "MiT variant")
        super().__init__(
            embed_dims=embed_channels,
            num_layers=block_counts,
            num_heads=[1, 2, 5, 8],
            drop_path_rate=drop_path_rate,
            with_cp=with_cp,
        )
        self.pretrained = pretrained
        for _, blocks, _ in self.layers:
            for block in blocks:
                block.__class__ = ChannelsLastEncoderLayer

    def init_weights(self) -> None:
        if self.pretrained is None:
            super().init_weights()
        else:
            weights = convert_to_mmseg_keys(read_weights(self.pretrained))
            load_state_dict_strict(self, weights, self.pretrained)

    def run_stage(self, index: int, features: Tensor) -> Tensor:
        """Run the stage `index` on the (B, C, H, W) image or output of the previous stage."""
        embedding, blocks, norm = self.layers[index]
        tokens = embedding.norm(_view_as_tokens(embedding.projection(features)))
        for block in blocks:
            if self.with_cp and tokens.requires_grad:
                tokens = checkpoint(block, tokens, use_reentrant=False)
            else:
                tokens = block(tokens)
        return _view_as_maps(norm(tokens))

    def forward(self, x: Tensor) -> list[Tensor]:
        stages = []
        for index in range(len(self.layers)):
            x = self.run_stage(index, x)
            stages.append(x)
        return stages
