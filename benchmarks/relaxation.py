"""Time of the boundary losses against cross-entropy, forward and backward.

python -m benchmarks.relaxation [--device cuda]
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from mmseg.models import CrossEntropyLoss

from benchmarks.common import create_argument_parser, describe_hardware, measure_seconds_per_call, print_table
from benchmarks.inputs import render_street_frame
from dalab.io.classes import CITYSCAPES
from dalab.models import BoundaryAwareLoss, BoundaryRelaxationLoss
from dalab.ops.upsampled import upsampled_cross_entropy

BATCH_SIZE = 2
CROP_WIDTH = 1024
CROP_HEIGHT = 512
REPETITION_COUNT = 7
LossFunction = Callable[[torch.Tensor], torch.Tensor]


def measure_loss_milliseconds(loss_function: LossFunction, stride: int, device: str) -> float:
    """Return the time of a forward and backward pass on random logits at 1 / `stride` of the crop size."""
    shape = (BATCH_SIZE, len(CITYSCAPES), CROP_HEIGHT // stride, CROP_WIDTH // stride)
    logits = torch.randn(shape, device=device, requires_grad=True)

    def compute_gradient() -> object:
        return torch.autograd.grad(loss_function(logits), logits)

    calls_per_round = 20 if device == "cuda" else 1
    return 1000 * measure_seconds_per_call(compute_gradient, round_count=3, calls_per_round=calls_per_round)


def run_benchmark(device: str) -> None:
    """Print the table for `device`."""
    label_arrays = [render_street_frame(seed, (CROP_WIDTH, CROP_HEIGHT))[1] for seed in range(BATCH_SIZE)]
    labels = torch.tensor(np.stack(label_arrays), device=device)
    int64_labels = labels.long()
    weights = torch.ones(labels.shape, device=device)
    relaxation_loss = BoundaryRelaxationLoss()
    boundary_aware_loss = BoundaryAwareLoss()

    def call_as_upstream_head(loss: torch.nn.Module, logits: torch.Tensor) -> torch.Tensor:
        return loss(logits, int64_labels, ignore_index=255)

    upstream_losses: list[LossFunction] = [
        partial(call_as_upstream_head, loss)
        for loss in (CrossEntropyLoss(), relaxation_loss, boundary_aware_loss)
    ]
    learner_losses: list[LossFunction] = [
        lambda logits: upsampled_cross_entropy(logits, labels, weights),
        lambda logits: relaxation_loss.compute_upsampled_loss(logits, labels, weights, False, 0),
        lambda logits: boundary_aware_loss.compute_upsampled_loss(logits, labels, weights, False, 0),
    ]
    # The losses in column order, and the stride of their logits.
    cases = {
        "in an upstream head, at full size": (upstream_losses, 1),
        "in dalab's learner, with upsampling": (learner_losses, 4),
    }
    # Short interleaved repetitions, so that drift in the machine's speed affects all losses equally.
    timings: dict[str, list[list[float]]] = {name: [] for name in cases}
    for _ in range(REPETITION_COUNT):
        for name, (losses, stride) in cases.items():
            timings[name].append([measure_loss_milliseconds(loss, stride, device) for loss in losses])
    rows = []
    for name, repetitions in timings.items():
        medians = np.median(repetitions, axis=0)
        rows.append([name, *(f"{median:.2f} ({median / medians[0]:.2f}x)" for median in medians)])
    title = f"ms for two {CROP_WIDTH}x{CROP_HEIGHT} crops of 19 classes; {describe_hardware(device)}"
    print_table(title, ["use", "cross-entropy", "relaxation", "boundary-aware"], rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--device", default="cpu")
    run_benchmark(parser.parse_args().device)


if __name__ == "__main__":
    main()
