"""Base classes through which a backbone, neck or head tells the `Adapter` what it supports.

They are nominal base classes and not runtime-checkable protocols, because an `Adapter` is constructed in
every training step and a structural `isinstance` check takes microseconds.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from ..utils.errors import InputError


class DepthBackbone(ABC):
    """A backbone whose input is the normalised image followed by depth planes.

    Attributes:
        depth_planes: The number of planes of `unpack_depth` that it takes.
    """

    depth_planes: int


class TokenBackbone(ABC):
    """A backbone whose expensive part, the tokens, can be computed once and cached."""

    @abstractmethod
    def encode_tokens(self, image: Tensor) -> Tensor:
        """Encode a normalised (B, 3, H, W) `image` as a (B, D, h, w) token map."""

    @abstractmethod
    def build_stages(self, image: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        """Return the output of `forward` for a normalised `image` whose `tokens` are given."""


class ClipNeck(ABC):
    """A neck that also takes features of past frames.

    Attributes:
        frames: The number of past frames that it uses.
    """

    frames: int

    @abstractmethod
    def split_clip(
        self, stages: Sequence[Tensor], batch_size: int, head_indices: Sequence[int]
    ) -> tuple[list[Tensor], Sequence[Tensor]]:
        """Split the backbone's output for a clip into the two arguments of `forward`.

        Args:
            stages: (T * B, C, h, w) maps of T frames, the oldest first and the current one last.
            batch_size: B.
            head_indices: The indices of the stages that the decode head reads.
        """


class LossTerm(NamedTuple):
    """One prediction of a head, with the label that it is compared with.

    Attributes:
        prediction: (B, C, h, w) logits, or whatever else the head's `loss_by_feat` takes.
        label: (B, H, W) class indices.
        weight: (B, H, W) pixel weights.
        factor: The factor of this term's losses.
        group: Terms of a group are summed under one name: `decode` for 0, `decode1` for 1, and so on.
    """

    prediction: Any
    label: Tensor
    weight: Tensor
    factor: float = 1.0
    group: int = 0


@dataclass
class HeadOutput:
    """The result of one pass through a head. A head with further predictions returns a subclass.

    Attributes:
        logits: The (B, C, h, w) logits that the head predicts from.
    """

    logits: Tensor

    def get_raw_output(self) -> Any:
        """Return the value that the head's `forward` returns."""
        return self.logits

    def get_named_outputs(self) -> dict[str, Tensor]:
        """Return the maps that objectives can select by name if the head is an auxiliary head."""
        return {"auxiliary": self.logits}

    def get_depths(self) -> list[Tensor]:
        """Return the head's (B, outputs, h, w) inverse depth predictions, the final one first."""
        raise InputError("Depth as an auxiliary task requires a `decode_head` of type DepthGatedHead.")

    def get_prediction_terms(self, label: Tensor, weight: Tensor) -> list[LossTerm]:
        """Return the terms that train the final prediction, as used with pseudo-labels."""
        return [LossTerm(self.logits, label, weight)]

    def get_supervised_terms(self, label: Tensor, weight: Tensor) -> list[LossTerm]:
        """Return the terms to which the head's `loss_decode` applies."""
        return self.get_prediction_terms(label, weight)


class MultiOutputHead(ABC):
    """A decode head that predicts more than the logits that its `forward` returns."""

    @abstractmethod
    def forward_all(self, inputs: Any) -> HeadOutput:
        """Compute all predictions from the output of the backbone or neck."""
