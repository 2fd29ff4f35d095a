"""Rein, a parameter-efficient adapter for frozen vision transformers (Wei et al. 2024)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Rein(nn.Module):
    """Refines the patch tokens f of each block with learned tokens T (Wei et al. 2024).

    f += s W2(S W1(T) + f), where S = softmax(f T' / sqrt(d)). The first token of T is dropped after the
    softmax, which lets a patch stay unchanged. Each block has its own low-rank T. W1, W2 and s are shared.

    Args:
        block_count: The number of transformer blocks.
        channels: The embedding dimension d.
        prefix_token_count: The number of class and register tokens, which are not refined.
        token_count: The number of learned tokens for each block.
        rank: The rank of T.
    """

    def __init__(
        self, block_count: int, channels: int, prefix_token_count: int, token_count: int = 100, rank: int = 16
    ) -> None:
        super().__init__()
        self.prefix_token_count = prefix_token_count
        bound = (6 / (3 * 14**2 + (channels * rank) ** 0.5)) ** 0.5
        self.left = nn.Parameter(torch.empty(block_count, token_count, rank).uniform_(-bound, bound))
        self.right = nn.Parameter(torch.empty(block_count, rank, channels).uniform_(-bound, bound))
        self.to_change = nn.Linear(channels, channels)
        self.finish = nn.Linear(channels, channels)
        self.scale = nn.Parameter(torch.tensor(0.001))

    def forward(self, block_index: int, block: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        """Refine the (B, N, d) `output` of a block. With `block_index` bound, this is a forward hook."""
        tokens = self.left[block_index] @ self.right[block_index]
        patches = output[:, self.prefix_token_count :]
        similarity = (patches @ tokens.T / tokens.shape[1] ** 0.5).softmax(-1)
        residual = self.finish(similarity[..., 1:] @ self.to_change(tokens[1:]) + patches)
        return output + self.scale * F.pad(residual, (0, 0, self.prefix_token_count, 0))
