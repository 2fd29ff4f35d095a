"""The model object that `dalab.load` returns."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..io.images import convert_pil_image, read_image, rescale_image
from ..utils.errors import InputError
from .loading import StoredModel
from .predictor import BasePredictor


class Model:
    """A segmentor that is ready for inference.

    Attributes:
        classes: The class set, with its `names`, `ids` and `palette`.
        scale: The (long side, short side) that images are resized to fit, or None for their own size.
    """

    def __init__(self, stored: StoredModel, predictor: BasePredictor) -> None:
        self.classes = stored.classes
        self.scale = stored.scale
        self.predictor = predictor

    def reset(self) -> None:
        """Start a new clip. Only a keyframe schedule or a temporal model keeps state between frames."""
        self.predictor.reset()

    def predict(self, image: str | Path | Image.Image | np.ndarray) -> np.ndarray:
        """Segment one image.

        Args:
            image: An image file, a PIL image or an (H, W, 3) uint8 RGB array.

        Returns:
            (H, W) uint8 class ids, at the size of the upright image.
        """
        if isinstance(image, str | Path):
            pixels = read_image(Path(image))
        elif isinstance(image, Image.Image):
            pixels = convert_pil_image(image)
        else:
            pixels = np.asarray(image)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise InputError(f"`image` must be (H, W, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}.")
        scaled_pixels = rescale_image(np.ascontiguousarray(pixels), self.scale)
        class_indices = self.predictor(scaled_pixels, pixels.shape[:2])
        return np.array(self.classes.ids, np.uint8)[class_indices.cpu().numpy()]
