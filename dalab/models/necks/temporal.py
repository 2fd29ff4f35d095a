"""The base class of necks that give any head the context of past frames."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...utils.errors import InputError, check_count
from ..interfaces import ClipNeck


class TemporalNeck(BaseModule, ClipNeck):
    """Adds a residual computed from past frames to one stage, whose shape does not change.

    Missing past frames are replaced by the oldest given one, so a single frame is treated as a static scene.

    Args:
        in_channels: The channels of the stage.
        channels: The channels of the aggregated features.
        frames: The number of past frames, from 1 to 32.
        stage: The index of the stage.
    """

    def __init__(self, in_channels: int, channels: int, frames: int, stage: int) -> None:
        super().__init__()
        check_count(1, 32, frames=frames)
        self.frames = frames
        self.stage = stage
        # The residual starts at zero, which preserves the features of a pretrained backbone.
        self.back = nn.Conv2d(channels, in_channels, 1)
        for parameter in self.back.parameters():
            nn.init.zeros_(parameter)

    def aggregate_clip(self, clip: Tensor) -> Tensor:
        """Aggregate a (`frames` + 1, B, `in_channels`, h, w) `clip` into (B, `channels`, h, w) features.

        The current frame is the last.
        """
        raise NotImplementedError

    def split_clip(
        self, stages: Sequence[Tensor], batch_size: int, head_indices: Sequence[int]
    ) -> tuple[list[Tensor], Sequence[Tensor]]:
        if self.stage % len(stages) not in [index % len(stages) for index in head_indices]:
            raise InputError(
                f"The decode head does not read the neck's stage {self.stage}. "
                f"Set `model.neck.stage` to {head_indices[-1]}."
            )
        current_stages = [stage[-batch_size:] for stage in stages]
        return current_stages, stages[self.stage].split(batch_size)[:-1]

    def forward(self, stages: Sequence[Tensor], past: Sequence[Tensor] = ()) -> tuple[Tensor, ...]:
        """Return the current frame's `stages`, with one updated.

        Args:
            stages: The backbone's output for the current frame.
            past: The (B, `in_channels`, h, w) stage of each past frame, the oldest first.
        """
        if isinstance(stages, Tensor):
            raise InputError(
                f"{type(self).__name__} requires a `backbone` that returns a list of stages, in evaluation "
                "mode too, but it returned a single tensor."
            )
        outputs = list(stages)
        clip = [*past[-self.frames :], stages[self.stage]]
        padding = [clip[0]] * (self.frames + 1 - len(clip))
        outputs[self.stage] = clip[-1] + self.back(self.aggregate_clip(torch.stack(padding + clip)))
        return tuple(outputs)
