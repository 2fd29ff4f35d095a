"""Depth transforms for MMSegmentation pipelines, whose spatial transforms treat `gt_depth_map` as a label."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmseg.datasets.transforms import PackSegInputs
from mmseg.registry import TRANSFORMS

from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.depth import DepthDirectory
from ..io.depth_packing import pack_depth
from ..io.frame_names import get_frame_name
from ..io.images import describe_size_mismatch
from ..ops import IGNORE_INDEX
from ..ops.depth import DEPTH_MIX_MARGIN, compute_occlusion_mask, unpack_depth
from ..utils.errors import InputError, check_ratio
from ..utils.registry import check_options
from .label_depth import LabelDepth

Results = dict[str, Any]
DEPTH_KEY = "gt_depth_map"


def _unpack_depth_channels(results: Results) -> torch.Tensor:
    """Return the (C, H, W) inverse depth, validity mask and optional HHA channels of a sample."""
    if DEPTH_KEY not in results:
        raise InputError(f"{results.get('img_path')} has no depth. Add LoadDepth to the pipeline.")
    if results[DEPTH_KEY].shape[:2] != results["img"].shape[:2]:
        raise InputError(
            f"A transform changed the size of {results.get('img_path')} but not of its depth. "
            "MMSegmentation's Pad and CenterCrop do this. Leave padding to the data preprocessor."
        )
    return unpack_depth(torch.from_numpy(results[DEPTH_KEY].copy())[None])[0]


@TRANSFORMS.register_module()
class LoadDepth(BaseTransform):
    """Loads the depth file with the image's name. It must precede any resizing.

    Args:
        folder: The directory of the depth files.
        depth_format: The files' unit and encoding. It is optional for dalab's and Cityscapes' files.
        hha: Also compute the HHA encoding.
    """

    def __init__(self, folder: str, depth_format: str | None = None, hha: bool = False) -> None:
        self.depth_directory = DepthDirectory(folder, depth_format)
        self.hha = hha
        self.image_by_depth_path: dict[Path, Path] = {}

    def transform(self, results: Results) -> Results:
        if not results.get("img_path"):
            raise InputError("LoadDepth needs `img_path` to find the depth file, but the sample has none.")
        image_path = Path(results["img_path"]).absolute()
        depth_path = self.depth_directory.find_file(get_frame_name(image_path.name), image_path)
        inverse_depth = self.depth_directory.read(depth_path)
        first_image_path = self.image_by_depth_path.setdefault(depth_path, image_path)
        if first_image_path != image_path:
            raise InputError(
                f"{depth_path} matches both {first_image_path} and {image_path}. "
                "Give `folder` the same subdirectories as the images."
            )
        size_mismatch = describe_size_mismatch(image_path, results["img"], depth_path, inverse_depth)
        if size_mismatch:
            raise InputError(size_mismatch)
        results[DEPTH_KEY] = pack_depth(inverse_depth, self.hha).astype(np.float32)
        results["seg_fields"] = [*results.get("seg_fields", []), DEPTH_KEY]
        return results


@TRANSFORMS.register_module(name="DepthMix")
class DepthMixTransform(BaseTransform):
    """DepthMix for the pipeline of a `MultiImageMixDataset`: pastes the nearer pixels of another sample.

    Args:
        probability: The probability of mixing a sample.
        margin: The tolerance of the depth comparison, as in `compute_occlusion_mask`.
        classes: If given, depth is inferred from the labels.
        kinds: The `ground`, `backdrop` and `sky` options of `LabelDepth`, which need `classes`.
    """

    def __init__(
        self,
        probability: float = 0.5,
        margin: float = DEPTH_MIX_MARGIN,
        classes: ClassSetSource | None = None,
        **kinds: Sequence[str],
    ) -> None:
        check_ratio(probability=probability)
        self.probability = probability
        self.margin = margin
        check_options(LabelDepth, kinds)
        if kinds and not classes:
            raise InputError(f"DepthMix needs `classes` to use `{next(iter(kinds))}`.")
        self.label_depth = LabelDepth(load_classes(classes).names, **kinds) if classes else None

    def get_indices(self, dataset: Any) -> int:
        return int(torch.randint(len(dataset), ()))

    def _get_inverse_depth(self, results: Results) -> torch.Tensor:
        if self.label_depth is None:
            return _unpack_depth_channels(results)[0]
        return self.label_depth(torch.from_numpy(results["gt_seg_map"].copy())[None])[0]

    def transform(self, results: Results) -> Results:
        if torch.rand(()) >= self.probability:
            return results
        (donor,) = results["mix_results"]
        # Samples of different sizes are aligned at their bottom rows, where the ground is.
        height, width = np.minimum(results["img"].shape[:2], donor["img"].shape[:2])
        overlap = np.s_[-height:, :width]
        donor_depth = self._get_inverse_depth(donor)[overlap]
        recipient_depth = self._get_inverse_depth(results)[overlap]
        mask = compute_occlusion_mask(donor_depth, recipient_depth, self.margin).numpy()
        mask &= donor["gt_seg_map"][overlap] != IGNORE_INDEX
        for key in {"img", *results["seg_fields"]}:
            results[key] = results[key].copy()
            results[key][overlap][mask] = donor[key][overlap][mask]
        return results


@TRANSFORMS.register_module()
class PackRGBDInputs(PackSegInputs):
    """`PackSegInputs` for an RGB-D segmentor, whose input is the image followed by the depth channels."""

    def transform(self, results: Results) -> Results:
        depth_channels = _unpack_depth_channels(results)
        packed = super().transform({**results, DEPTH_KEY: np.atleast_3d(results[DEPTH_KEY])[..., 0].copy()})
        return {**packed, "inputs": torch.cat([packed["inputs"].float(), depth_channels])}
