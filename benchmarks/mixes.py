"""Draw ClassMix and DepthMix side by side, on generated scenes.

python -m benchmarks.mixes [docs/mixes.png]
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.common import create_argument_parser
from dalab.datasets import scenes
from dalab.io.depth_packing import pack_depth
from dalab.learning import Batch, ClassMix, DepthMix, Step
from dalab.visualization.grids import draw_image_grid

ROW_COUNT = 3
# The mixing views read only the step's batches, so they need no student, labeler or step counter.
UNUSED: Any = None


def generate_batch(seed: int, look: str) -> Batch:
    """Return a batch of one generated 256x144 scene, with its label and depth."""
    scene = scenes.render(seed, look, (256, 144))
    maps = {
        "image": scene.image,
        "label": scene.label,
        "depth": pack_depth(1 / scene.depth),
        "weight": np.ones_like(scene.label),
    }
    tensors = {field: torch.tensor(array[None]) for field, array in maps.items()}
    return Batch.from_loader(tensors, torch.device("cpu"))


def extract_first_image(batch: Batch) -> np.ndarray:
    """Return the first image of `batch` as a uint8 (H, W, 3) array."""
    return (255 * batch.image[0]).round().byte().permute(1, 2, 0).numpy()


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("output_file", nargs="?", type=Path, default=Path("docs/mixes.png"))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    views = {
        "ClassMix": ClassMix("donor"),
        "DepthMix": DepthMix("donor"),
        "DepthMix from labels": DepthMix("donor", from_labels=True),
    }
    rows = []
    for seed in range(ROW_COUNT):
        batches = {"donor": generate_batch(seed, "simulated"), "image": generate_batch(seed + 10, "dusk")}
        for title, view in views.items():
            view.attach(UNUSED, list(scenes.CLASSES))
            batches[title] = view(batches["image"], Step(UNUSED, batches, set(), UNUSED, UNUSED))
        rows.append({title: extract_first_image(batch) for title, batch in batches.items()})
    Image.fromarray(draw_image_grid(rows)).quantize(256).save(arguments.output_file, optimize=True)


if __name__ == "__main__":
    main()
