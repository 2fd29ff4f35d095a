"""The DPT decode head for the tokens of a `FoundationEncoder`."""

from collections.abc import Sequence

from mmseg.models.decode_heads import DPTHead
from mmseg.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class TokenDPTHead(DPTHead):
    """MMSegmentation's `DPTHead`, with the same options, for token maps without a class token."""

    def _transform_inputs(self, inputs: Sequence[Tensor]) -> list[tuple[Tensor, None]]:
        return [(tokens, None) for tokens in super()._transform_inputs(inputs)]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return super().forward(inputs[-len(self.in_channels) :])
