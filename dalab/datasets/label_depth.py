"""Inferring depth from a semantic label.

Assuming a flat ground plane, an object's inverse depth is proportional to the row of its ground contact.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..io.classes import ClassSet
from ..ops import IGNORE_INDEX
from ..ops.depth import NEAR_INVERSE_DEPTH
from ..utils.errors import InputError, suggest_choice

OBJECT, GROUND, BACKDROP, SKY = range(4)
DEFAULT_CLASS_NAMES = {
    GROUND: ["road", "sidewalk", "terrain", "ground", "parking", "lane marking", "crosswalk", "grass"],
    BACKDROP: ["building", "vegetation", "wall", "bridge", "tunnel", "mountain", "background"],
    SKY: ["sky"],
}


def _compute_run_maxima(values: Tensor, label: Tensor) -> Tensor:
    """Replace (B, H, W) `values` by their maximum in each run of one class along the last axis."""
    runs = F.pad(label[..., 1:] != label[..., :-1], (1, 0)).cumsum(-1)
    return torch.zeros_like(values).scatter_reduce_(-1, runs, values, "amax").gather(-1, runs)


def _dilate_rows(rows: Tensor, radius: int) -> Tensor:
    return F.max_pool1d(rows, 2 * radius + 1, 1, radius)


class LabelDepth(nn.Module):
    """Infers inverse depth from labels: ground is flat, sky is at infinity, and other classes are vertical.

    Args:
        ground, backdrop, sky: Class names, in addition to the defaults. A backdrop, such as a building,
            recedes along the road. Any other class is an object, with the depth of its ground contact.
    """

    kinds: Tensor

    def __init__(
        self,
        class_names: Sequence[str],
        ground: Sequence[str] | None = None,
        backdrop: Sequence[str] | None = None,
        sky: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        classes = ClassSet(list(class_names))
        kinds = torch.full((256,), OBJECT, dtype=torch.uint8)
        for kind, default_names in DEFAULT_CLASS_NAMES.items():
            kinds[[classes.find_index([name]) for name in default_names]] = kind
        for kind, names in {GROUND: ground, BACKDROP: backdrop, SKY: sky}.items():
            name_list = [names] if isinstance(names, str) else names or []
            for name in name_list:
                class_index = classes.find_index([name])
                if class_index == IGNORE_INDEX:
                    raise InputError(f"There is no class '{name}'. {suggest_choice(name, class_names)}")
                kinds[class_index] = kind
        kinds[IGNORE_INDEX] = BACKDROP
        if not (kinds == GROUND).any():
            raise InputError(
                f"Depth from labels needs `ground`, the flat classes among: {', '.join(class_names)}."
            )
        self.register_buffer("kinds", kinds, persistent=False)

    def compute_contact_rows(self, label: Tensor) -> Tensor:
        """Return the (B, H, W) 1-based row at which each pixel's region meets the ground; 0 for sky."""
        height, width = label.shape[1:]
        kinds = self.kinds[label.int()]
        rows = torch.arange(1.0, height + 1, device=label.device)[:, None]
        next_ground_rows = rows.where(kinds == GROUND, height).flip(1).cummin(1).values.flip(1)
        # An arm or a sign overhangs ground that is farther than its object's contact point. A row of parked
        # cars is also one region, so the contact point must be in a nearby column.
        object_rows = _compute_run_maxima(_compute_run_maxima(next_ground_rows, label).mT, label.mT).mT
        column_maxima = next_ground_rows.where(kinds == OBJECT, 0).amax(1, keepdim=True)
        object_rows = object_rows.minimum(_dilate_rows(column_maxima, width // 24))
        # Objects occlude the backdrop's base, so the ground's outline is smoothed morphologically.
        outline = _dilate_rows(-_dilate_rows(-next_ground_rows[:, :1], width // 8), width // 8)
        backdrop_rows = outline.where(next_ground_rows == next_ground_rows[:, :1], next_ground_rows)
        ground_rows = rows.where(kinds == GROUND, 0)
        return object_rows.where(kinds == OBJECT, backdrop_rows.where(kinds == BACKDROP, ground_rows))

    def forward(self, label: Tensor) -> Tensor:
        """Return (B, H, W) inverse depth with the horizon at the top row, comparable across crops."""
        return self.compute_contact_rows(label) * (NEAR_INVERSE_DEPTH / label.shape[1])

    def infer_relative_depth(self, label: Tensor) -> Tensor:
        """Return the (B, H, W) relative inverse depth of uncropped labels, with an estimated horizon."""
        height = label.shape[1]
        has_ground = (self.kinds[label.int()] == GROUND).float().mean(2) > 0.01
        horizon = has_ground.float().argmax(1)[:, None, None] - 0.02 * height
        rows = self.compute_contact_rows(label)
        return (rows - horizon).clamp_min(0.01 * height).where(rows > 0, 0)
