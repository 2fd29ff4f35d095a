"""Acceleration settings: precision, memory format, compilation, CUDA graphs and activation checkpointing."""

from dataclasses import dataclass

from mmseg.models import EncoderDecoder
from torch import nn

from ...utils.device import PRECISIONS
from ...utils.errors import InputError, check_choice
from .rewrites import use_channels_last


def _check_boolean(name: str, value: object, *other_choices: str) -> None:
    check_choice(dict.fromkeys(["True", "False", *other_choices]), str(value), f"value of {name}")


@dataclass(frozen=True)
class AccelerationConfig:
    """The `fast` key of a config.

    Attributes:
        precision: 'auto', 'float32', 'bfloat16' or 'float16'.
        channels_last: Use the channels-last memory format, and the layer rewrites that depend on it.
        cuda_graph: Replay the step as a CUDA graph. 'auto' does so if all modules are known to support it.
        compile: Compile the backbone and the decode head with `torch.compile`.
        recompute: Apply activation checkpointing to the blocks of the student's backbone, to save memory.
    """

    precision: str = "auto"
    channels_last: bool = True
    cuda_graph: bool | str = "auto"
    compile: bool = False
    recompute: bool = False

    def __post_init__(self) -> None:
        check_choice(PRECISIONS, self.precision, "precision")
        _check_boolean("channels_last", self.channels_last)
        _check_boolean("compile", self.compile)
        _check_boolean("recompute", self.recompute)
        _check_boolean("cuda_graph", self.cuda_graph, "auto")
        if self.compile and self.recompute:
            raise InputError("`compile` cannot trace `recompute`, but both are True. Disable one of them.")

    def apply(self, model: nn.Module) -> None:
        """Apply `channels_last` and `compile` in place, once `model` is on its device with all submodules."""
        if self.channels_last:
            use_channels_last(model)
        if self.compile:
            for module in model.modules():
                if isinstance(module, EncoderDecoder):
                    module.backbone.compile(dynamic=False)
                    module.decode_head.compile(dynamic=False)
