"""Activation checkpointing for any backbone."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

_CONTAINER_TYPES = (nn.Sequential, nn.ModuleList)


def _find_blocks(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the outermost modules that have submodules and are items of a `Sequential` or `ModuleList`."""
    for child in module.children():
        is_item = isinstance(module, _CONTAINER_TYPES) and not isinstance(child, _CONTAINER_TYPES)
        if is_item and any(child.children()):
            yield child
        else:
            yield from _find_blocks(child)


@contextmanager
def _restore_forward_state(forward_modes: dict[nn.Module, bool]) -> Iterator[None]:
    """Recompute in the training modes of the forward pass, without updating batch norm statistics twice."""
    current_modes = {module: module.training for module in forward_modes}
    saved_buffers = {norm: dict(norm._buffers) for norm in forward_modes if isinstance(norm, _BatchNorm)}
    for norm, buffers in saved_buffers.items():
        norm._buffers.update({name: buffer.clone() for name, buffer in buffers.items() if buffer is not None})
    for module, mode in forward_modes.items():
        module.training = mode
    try:
        yield
    finally:
        for norm, buffers in saved_buffers.items():
            norm._buffers.update(buffers)
        for module, mode in current_modes.items():
            module.training = mode


class CheckpointedBlock(nn.Module):
    """A mixin that runs the `forward` of the next base class under activation checkpointing.

    A wrapper module would change the state-dict keys, so a block's class is replaced instead.
    """

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return super().forward(*args, **kwargs)
        modes = {module: module.training for module in self.modules()}
        return checkpoint(
            super().forward,
            *args,
            use_reentrant=False,
            context_fn=lambda: (nullcontext(), _restore_forward_state(modes)),
            **kwargs,
        )


@cache
def _derive_checkpointed_class(block_class: type[nn.Module]) -> type[nn.Module]:
    name = f"Checkpointed{block_class.__name__}"
    return type(name, (CheckpointedBlock, block_class), {"__module__": __name__})


def recompute_blocks(backbone: nn.Module) -> int:
    """Make each block of `backbone` store only its input for the backward pass. Return the block count."""
    blocks = list(_find_blocks(backbone))
    for block in blocks:
        if not isinstance(block, CheckpointedBlock):
            block_class: type = type(block)
            block.__class__ = _derive_checkpointed_class(block_class)
    return len(blocks)
