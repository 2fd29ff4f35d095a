"""A faster CPU inference path for timm's attention. Importing this module imports timm."""

from typing import Any

import torch
from timm.models.vision_transformer import Attention
from torch import Tensor

from ....ops.precision import is_autocast_enabled

QUERY_CHUNK_SIZE = 256  # the scores of this many queries against a few thousand keys fit in a CPU's cache


class ChunkedAttention(Attention):
    """Uses plain matrix products for CPU inference under autocast, and timm's implementation otherwise.

    torch's fused CPU attention kernel does not use the bfloat16 matrix units.
    """

    @staticmethod
    def can_replace(module: Any) -> bool:
        return type(module) is Attention and getattr(module, "gate", None) is None  # older timm has no `gate`

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not x.is_cpu or not is_autocast_enabled(x.device) or torch.is_grad_enabled():
            return super().forward(x, *args, **kwargs)
        queries, keys, values = self.qkv(x).unflatten(2, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        keys = self.k_norm(keys).mT.contiguous()
        values = values.contiguous()
        query_chunks = (self.q_norm(queries) * self.scale).split(QUERY_CHUNK_SIZE, 2)
        output_chunks = [((chunk @ keys).softmax(3) @ values).transpose(1, 2) for chunk in query_chunks]
        attended = torch.cat(output_chunks, 1).flatten(2)
        if hasattr(self, "norm"):  # older timm has no `norm`
            attended = self.norm(attended)
        return self.proj(attended)
