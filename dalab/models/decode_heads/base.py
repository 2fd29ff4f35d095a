"""Shared infrastructure of dalab's decode heads."""

import copy
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from ...ops.upsampled import resize_features
from ..layers import BATCH_NORM

Constructor = TypeVar("Constructor", bound=Callable[..., None])


def set_default_options(**defaults: Any) -> Callable[[Constructor], Constructor]:
    """Decorate a constructor to override the defaults of options that it forwards in `**kwargs`.

    The constructor then only forwards `**kwargs`, so misspelt options can be checked against its base class.
    """

    def decorate_constructor(constructor: Constructor) -> Constructor:
        @wraps(constructor)
        def call_constructor(*args: Any, **kwargs: Any) -> None:
            constructor(*args, **{**copy.deepcopy(defaults), **kwargs})

        return cast(Constructor, call_constructor)

    return decorate_constructor


class MultiStageHead(BaseDecodeHead):
    """A decode head on a list of stages. By default it takes the last ones, with batch norm and no dropout.

    Args:
        in_channels: The channels of each stage, the finest first.
        channels: The channels in front of the classifier.
        in_index: The indices of the stages.
        **kwargs: Options of `BaseDecodeHead`.
    """

    @set_default_options(dropout_ratio=0, norm_cfg=BATCH_NORM, init_cfg=None)
    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int,
        *,
        in_index: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        if in_index is None:
            in_index = list(range(-len(in_channels), 0))
        super().__init__(
            list(in_channels), channels, in_index=in_index, input_transform="multiple_select", **kwargs
        )

    def resize_like(self, features: Tensor, reference: Tensor) -> Tensor:
        """Resize (B, C, h, w) `features` bilinearly to the height and width of `reference`."""
        return resize_features(features, reference.shape[2:], self.align_corners)
