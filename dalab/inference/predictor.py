"""Single-frame inference with a trained segmentor, with the same results as MMSegmentation's."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder
from torch import Tensor

from ..models.adapter import Adapter
from ..models.building import takes_whole_frames
from ..ops.depth import unpack_depth
from ..ops.precision import autocast
from ..ops.upsampled import compute_upsampled_argmax
from ..utils.device import resolve_precision

PackedDepths = Sequence[np.ndarray | None]


@runtime_checkable
class PaddingPreprocessor(Protocol):
    """A data preprocessor that can pad test images, as `SegDataPreProcessor` does."""

    test_cfg: Mapping[str, Any] | None


class BasePredictor:
    """Segments (h, w, 3) uint8 RGB images.

    An RGB-D predictor also takes each image's packed depth. With `depth=None`, every pixel's depth is
    missing, as after a sensor failure.

    Attributes:
        align_corners: The interpolation convention for upsampling the logits.
        supports_dynamic_size: False for an ONNX graph with a fixed input size.
    """

    align_corners: bool
    supports_dynamic_size = True

    def predict_logits(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        """Return (1, C, h', w') logits.

        They have the head's resolution, or the image's after sliding-window inference or padding.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """Discard any state from earlier frames. Call it at the start of each clip."""

    def __call__(self, image: np.ndarray, size: Sequence[int], depth: np.ndarray | None = None) -> Tensor:
        """Return (H, W) uint8 class indices, where `size` is (H, W)."""
        return self.convert_to_labels(self.predict_logits(image, depth), image, size)[0]

    def predict_batch(
        self, images: Sequence[np.ndarray], size: Sequence[int], depths: PackedDepths
    ) -> Tensor:
        """Return (B, H, W) uint8 class indices for consecutive `images` of one shape. `size` is (H, W)."""
        return torch.stack([self(image, size, depth) for image, depth in zip(images, depths, strict=True)])

    def convert_to_labels(self, logits: Tensor, image: np.ndarray, size: Sequence[int]) -> Tensor:
        """Return the (B, H, W) uint8 argmax of (B, C, h', w') `logits`, where `size` is (H, W).

        As in MMSegmentation, the logits are resized to the shape of the input `image`, then to `size`.
        """
        image_size = image.shape[:2]
        if image_size in (tuple(logits.shape[2:]), tuple(size)):
            return compute_upsampled_argmax(logits, tuple(size), align_corners=self.align_corners)
        return compute_upsampled_argmax(logits, image_size, tuple(size), align_corners=self.align_corners)


class Predictor(BasePredictor):
    """Runs a PyTorch `segmentor`, which must be in evaluation mode, under autocast to `dtype`."""

    def __init__(self, segmentor: EncoderDecoder, dtype: torch.dtype = torch.float32) -> None:
        self.segmentor = segmentor
        self.adapter = Adapter(segmentor)
        self.dtype = dtype
        self.align_corners = self.adapter.align_corners
        self.padding_config: Mapping[str, Any] = {}
        if isinstance(segmentor.data_preprocessor, PaddingPreprocessor):
            self.padding_config = segmentor.data_preprocessor.test_cfg or {}

    @classmethod
    def with_precision(cls, segmentor: EncoderDecoder, precision: str = "auto") -> "Predictor":
        """Build a predictor that computes in `precision`, a value of the config key `fast.precision`."""
        return cls(segmentor, resolve_precision(precision, next(segmentor.parameters()).device))

    @property
    def device(self) -> torch.device:
        return next(self.segmentor.parameters()).device

    @property
    def takes_whole_frames(self) -> bool:
        """Whether inference uses neither sliding windows nor padding."""
        return takes_whole_frames(self.segmentor)

    def preprocess_image(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        """Return the backbone's normalised (1, 3 + depth channels, h, w) input on the model's device."""
        pixels = torch.tensor(image, device=self.device).permute(2, 0, 1)[None].contiguous() / 255
        depth_planes = None if depth is None else unpack_depth(torch.tensor(depth[None], device=self.device))
        return self.adapter.build_inputs(pixels, depth_planes)

    @torch.no_grad()
    def compute_tokens(self, image: np.ndarray) -> Tensor:
        """Return the (rows, columns, D) patch tokens of a `FoundationEncoder` backbone, on the CPU."""
        with autocast(self.dtype, self.device):
            tokens = self.segmentor.backbone.encode_tokens(self.preprocess_image(image))
        return tokens[0].permute(1, 2, 0).to("cpu", self.dtype)

    @torch.no_grad()
    def predict_logits(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        with autocast(self.dtype, self.device):
            return self.forward(self.preprocess_image(image, depth))

    @torch.no_grad()
    def predict_batch(
        self, images: Sequence[np.ndarray], size: Sequence[int], depths: PackedDepths
    ) -> Tensor:
        """Use one forward pass, since on small images a layer's call overhead exceeds its arithmetic."""
        if len(images) == 1 or not self.takes_whole_frames:
            return super().predict_batch(images, size, depths)
        with autocast(self.dtype, self.device):
            inputs = torch.cat(list(map(self.preprocess_image, images, depths)))
            logits = self.forward(inputs)
        return self.convert_to_labels(logits, images[0], size)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the logits for the output of `preprocess_image`, padded and windowed as configured."""
        if self.takes_whole_frames:
            return self.adapter.logits(self.segmentor.extract_feat(inputs))
        height, width = inputs.shape[2:]
        divisor = self.padding_config.get("size_divisor") or 1
        divisible_size = (height + -height % divisor, width + -width % divisor)
        padded_height, padded_width = self.padding_config.get("size") or divisible_size
        inputs = F.pad(inputs, (0, max(0, padded_width - width), 0, max(0, padded_height - height)))
        image_metadata = {"ori_shape": (height, width), "img_shape": inputs.shape[2:]}
        return self.segmentor.inference(inputs, [image_metadata])[..., :height, :width]


class ClassReorderingPredictor(BasePredictor):
    """Permutes the classes of `predictor`: class i of the result is its class `class_indices[i]`."""

    def __init__(self, predictor: BasePredictor, class_indices: Sequence[int]) -> None:
        self.predictor = predictor
        self.class_indices = list(class_indices)
        self.align_corners = predictor.align_corners
        self.supports_dynamic_size = predictor.supports_dynamic_size

    def predict_logits(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        return self.predictor.predict_logits(image, depth)[:, self.class_indices]

    def reset(self) -> None:
        self.predictor.reset()
