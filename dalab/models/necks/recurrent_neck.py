"""A ConvLSTM or ConvGRU neck."""

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...utils.errors import check_choice
from ..layers import BATCH_NORM, NormConfig, build_conv_block
from .temporal import TemporalNeck

GATE_COUNTS = {"lstm": 3, "gru": 2}


@MODELS.register_module()
class RecurrentNeck(TemporalNeck):
    """A convolutional LSTM or GRU over a clip. Its state starts at zero for every clip, as in training.

    Args:
        in_channels: The channels of the stage.
        channels: The channels of the hidden state.
        frames: The number of past frames, from 1 to 32.
        cell: 'lstm' or 'gru'.
        stage: The index of the stage to update. The decode head must read it.
        norm_cfg: The config of the normalisation layer.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int = 128,
        frames: int = 3,
        cell: str = "lstm",
        stage: int = -1,
        norm_cfg: NormConfig = BATCH_NORM,
    ) -> None:
        super().__init__(in_channels, channels, frames, stage)
        gate_count = check_choice(GATE_COUNTS, cell, "cell")
        self.cell = cell
        self.narrow = build_conv_block(in_channels, channels, 1, norm_cfg)
        self.gates = nn.Conv2d(2 * channels, gate_count * channels, 3, padding=1)
        self.candidate = nn.Conv2d(2 * channels, channels, 3, padding=1)

    def aggregate_clip(self, clip: Tensor) -> Tensor:
        frames = self.narrow(clip.flatten(0, 1)).unflatten(0, clip.shape[:2])
        hidden_state = torch.zeros_like(frames[0])
        cell_state = hidden_state
        for frame in frames.unbind():
            gate_input = torch.cat([frame, hidden_state], 1)
            gates = self.gates(gate_input).sigmoid()
            if self.cell == "lstm":
                input_gate, forget_gate, output_gate = gates.chunk(3, 1)
                cell_state = forget_gate * cell_state + input_gate * self.candidate(gate_input).tanh()
                hidden_state = output_gate * cell_state.tanh()
            else:
                update_gate, reset_gate = gates.chunk(2, 1)
                candidate = self.candidate(torch.cat([frame, reset_gate * hidden_state], 1)).tanh()
                hidden_state = hidden_state + update_gate * (candidate - hidden_state)
        return hidden_state
