"""Running any backbone only up to one of its stages.

Backbones have no common interface for stopping early, and a stage need not be a module's output. But
each stage is the result of some torch call, and for a fixed input size the calls have a fixed order.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary


class StopForward(Exception):
    """Raised to abort a forward pass once the requested stages are computed."""


class _CallCounter(TorchFunctionMode):
    """Numbers the torch calls that return a tensor, from 1, and passes each result to a callback."""

    def __init__(self, callback: Callable[[Tensor, int], None]) -> None:
        super().__init__()
        self.callback = callback
        self.call_count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self.call_count += 1
            self.callback(result, self.call_count)
        return result


class EarlyExit:
    """Recomputes the early stages of a backbone and reuses the later ones.

    Attributes:
        ready: For each stage of the last full pass, the index of the torch call that produced it, or 0 if
            the stage is the input itself.
    """

    def __init__(self, backbone: nn.Module) -> None:
        self.backbone = backbone
        self.stage_call_indices: list[int] = []
        self._returns_single_tensor = False

    def run_full_pass(self, inputs: Tensor) -> list[Tensor]:
        """Run the full backbone on (B, C, H, W) `inputs`, record the exit points, and return all stages."""
        call_indices = WeakTensorKeyDictionary()
        with _CallCounter(call_indices.__setitem__) as counter:
            output = self.backbone(inputs)
        self._returns_single_tensor = isinstance(output, Tensor)
        stages = [output] if self._returns_single_tensor else list(output)
        self.stage_call_indices = [
            0 if stage is inputs else call_indices.get(stage, counter.call_count + 1) for stage in stages
        ]
        return stages

    def get_exit_points(self) -> list[int]:
        """Return the call indices at which a pass can stop, ascending. The last is a full pass."""
        return sorted(set(self.stage_call_indices) - {0})

    def refresh_stages(self, stages: list[Tensor], inputs: Tensor, last_call_index: int) -> list[Tensor]:
        """Recompute the stages that are complete by an exit point.

        Args:
            stages: The stages of an earlier input of the same size.
            inputs: The new (B, C, H, W) input.
            last_call_index: The exit point, or 0 to run nothing.

        Returns:
            All stages: those up to the exit point computed from `inputs`, and the rest from `stages`.
        """
        if last_call_index >= max(self.stage_call_indices):
            return self.run_full_pass(inputs)
        new_stages = {0: inputs}

        def record_stage(result: Tensor, call_index: int) -> None:
            if call_index in self.stage_call_indices:
                new_stages[call_index] = result
            if call_index == last_call_index:
                raise StopForward

        if last_call_index:
            with suppress(StopForward), _CallCounter(record_stage):
                self.backbone(inputs)
        return [
            new_stages.get(index, stage) for index, stage in zip(self.stage_call_indices, stages, strict=True)
        ]

    def convert_to_output(self, stages: list[Tensor]) -> Any:
        """Convert `stages` to the type that the backbone returns: one tensor or a tuple."""
        return stages[0] if self._returns_single_tensor else tuple(stages)
