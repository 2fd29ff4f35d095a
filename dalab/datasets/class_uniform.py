"""Class-uniform sampling for MMSegmentation's datasets and data loaders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets.transforms import LoadAnnotations, RandomCrop
from mmseg.registry import DATASETS

from ..utils.concurrency import map_in_threads
from ..utils.console import create_progress_bar
from ..utils.errors import InputError, check_ratio
from ..utils.registry import build_registered
from .road_scenes import RoadScenes
from .sampling import ClassUniformSelector, sample_window

CONSTRAINT_KEY = "crop_constraint"  # in the pipeline's results


def _spawn_generator() -> np.random.Generator:
    """Return a generator seeded from NumPy's global one, which MMEngine seeds in each worker."""
    return np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002


class _AnchoredCrop(RandomCrop):
    """A `RandomCrop` that contains a pixel of the class of the sample's `CropConstraint`, if it has one."""

    def crop_bbox(self, results: dict) -> tuple:
        constraint = results.get(CONSTRAINT_KEY)
        rng = _spawn_generator()
        anchor = constraint.sample_anchor(results["gt_seg_map"], rng) if constraint else None
        if anchor is None:
            return super().crop_bbox(results)
        rows, columns = sample_window(results["img"].shape, self.crop_size, anchor, rng)
        return rows.start, rows.stop, columns.start, columns.stop


@DATASETS.register_module()
class ClassUniformDataset:
    """A dataset wrapper for class-uniform sampling (Zhu et al. 2019).

    Args:
        dataset: The config of an MMSegmentation dataset or of `RoadScenes`.
        share: The fraction of items that are replaced by a frame with a uniformly drawn class. The
            pipeline's `RandomCrop` is then anchored on a pixel of that class.
    """

    def __init__(self, dataset: Mapping[str, Any], share: float = 0.5) -> None:
        check_ratio(share=share)
        self.dataset = build_registered(DATASETS, dataset)
        self.dataset.full_init()
        self.metainfo = self.dataset.metainfo
        transforms: list[BaseTransform] = self.dataset.pipeline.transforms
        for index, transform in enumerate(transforms):
            if type(transform) is RandomCrop:
                transforms[index] = _AnchoredCrop(
                    transform.crop_size, transform.cat_max_ratio, transform.ignore_index
                )
        if isinstance(self.dataset, RoadScenes):
            pixel_counts = self.dataset.class_pixels
        else:
            pixel_counts = self._count_class_pixels(transforms)
        self.class_selector = ClassUniformSelector(pixel_counts, share)

    def _count_class_pixels(self, transforms: list[BaseTransform]) -> np.ndarray:
        """Return the (frames, classes) pixel counts of the labels as the pipeline loads them."""
        loaders = [transform for transform in transforms if isinstance(transform, LoadAnnotations)]
        if not loaders:
            raise InputError("ClassUniformDataset needs LoadAnnotations in the `pipeline` of its `dataset`.")

        def count_frame_pixels(index: int) -> np.ndarray:
            label = loaders[0](self.dataset.get_data_info(index))["gt_seg_map"]
            return np.bincount(label.ravel(), minlength=256)[: len(self.metainfo["classes"])]

        with create_progress_bar() as progress_bar:
            counts = map_in_threads(count_frame_pixels, range(len(self)))
            return np.array(list(progress_bar.track(counts, len(self), description="Counting classes")))

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        frame_index, constraint = self.class_selector(_spawn_generator()) or (index, None)
        return self.dataset.pipeline({**self.dataset.get_data_info(frame_index), CONSTRAINT_KEY: constraint})
