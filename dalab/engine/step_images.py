"""Drawing the batches of a training step."""

import numpy as np
import torch
from torch import Tensor

from ..io.classes import ClassSet
from ..learning import Step
from ..ops.upsampled import compute_upsampled_argmax
from ..visualization.grids import colourise_depth, draw_image_grid


def _convert_to_rgb(values: Tensor) -> np.ndarray:
    """Convert a (1 or 3, H, W) tensor in [0, 1] to an (H, W, 3) uint8 array."""
    pixels = (values.clamp(0, 1) * 255).round().byte()
    return pixels.expand(3, -1, -1).permute(1, 2, 0).contiguous().cpu().numpy()


def draw_step(step: Step, classes: ClassSet) -> np.ndarray:
    """Return an (H, W, 3) image grid with a row for the first sample of each batch in `step.pictures`."""
    rows = []
    for title, (batch, logits) in step.visualizations.items():
        row = {
            title: _convert_to_rgb(batch.image[0]),
            "label": batch.label[0].cpu().numpy(),
            "weight": _convert_to_rgb(batch.weight[:1]),
        }
        if batch.depth is not None:
            valid_mask = batch.depth[0, 1] > 0
            row["depth"] = colourise_depth(batch.depth[0, 0].where(valid_mask, torch.nan).cpu().numpy())
        if logits is not None:
            prediction = compute_upsampled_argmax(
                logits[:1], batch.label.shape[1:], align_corners=step.student.align_corners
            )
            row["student's prediction"] = prediction[0].cpu().numpy()
        rows.append(row)
    return draw_image_grid(rows, classes)
