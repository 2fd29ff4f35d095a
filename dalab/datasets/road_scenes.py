"""The one dataset class, for the public layouts and for users' directories."""

import copy
import hashlib
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from mmseg.registry import DATASETS

from ..io.cache import CacheWriter, get_frame_cache_directory, read_cache_entry
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.depth import DepthDirectory
from ..io.frame_index import FrameRecord
from ..io.images import check_scale, read_image_size
from ..io.label_formats import LabelFormatSource
from ..utils.errors import InputError, collect_errors, raise_errors
from .frame_reader import FrameMaps, FrameReader
from .label_distribution import check_label_distribution, warn_of_undecidable_pixels
from .layouts import find_layout, get_data_directory
from .listing import LabelOptions, list_labelled_frames, list_public_dataset, list_unlabelled_frames
from .preparation import prepare_datasets
from .statistics import DatasetStatistics, scan_frames
from .subsets import FrameSelection, Subset

# Each map's key in an MMSegmentation pipeline, and its type there.
MMSEG_FIELDS = {"label": ("gt_seg_map", np.uint8), "depth": ("gt_depth_map", np.float32)}
MAX_REPEATED_ERROR_COUNT = 3  # if every frame fails, one cause is likely, and one message says so


@DATASETS.register_module()
class RoadScenes:
    """A semantic segmentation dataset: a public one in its official layout, or a user's directories.

    Labels are loaded as indices into the class set, with 255 for ignore.

    Args:
        classes: The class set that labels are mapped to, by name.
        name: A public dataset, such as 'cityscapes'.
        split: The split of `name`.
        root: The directory of `name`, by default `$DALAB_DATA/<name>`.
        images: Instead of `name`, an image, a video or a directory of them.
        labels: The labels of `images`: a mask directory, or the export of a labelling tool. Of a video,
            only the labelled frames are used.
        label_format: What the values in mask files mean. By default, the public dataset's format, the
            classes that an export declares, or else the ids or colours of `classes`.
        rename: Maps classes of the files to classes of the class set, or to None for ignore.
        match: Only frames whose name matches this shell pattern are used.
        exclude: Frames whose name matches this shell pattern are left out.
        subset: A split list file, a seeded fraction (float) or count (int) of the frames, or a
            `dict(start=, stop=, step=)` slice of them in name order.
        subset_seed: Seeds the fraction or count. Smaller subsets lie within larger ones.
        rest: Use the frames outside `subset` instead.
        scale: Frames are resized to fit these two sides, keeping their aspect ratio.
        cut_bottom: The fraction of the height to remove after scaling, such as a bonnet.
        labelled: If false, no label file is looked for or opened.
        scale_labels: If false, labels keep their size, as evaluation needs.
        depth: A directory of depth maps, or True for the public dataset's own.
        depth_format: What the depth maps hold.
        hha: Add the HHA encoding to the depth.
        pipeline: Transforms for use in an MMSegmentation data loader. They get `img` (BGR), `gt_seg_map`
            and `gt_depth_map` already loaded.
        faults: A list that receives the errors of single files, which are then left out instead of raised.
    """

    def __init__(
        self,
        classes: ClassSetSource,
        name: str | None = None,
        split: str | None = None,
        root: str | Path | None = None,
        images: str | Path | None = None,
        labels: str | Path | None = None,
        label_format: LabelFormatSource = None,
        rename: Mapping[str, str | None] | None = None,
        match: str = "*",
        exclude: str = "",
        subset: Subset = None,
        subset_seed: int = 0,
        rest: bool = False,
        scale: Sequence[int] | None = None,
        cut_bottom: float = 0.0,
        labelled: bool = True,
        scale_labels: bool = True,
        depth: str | Path | bool | None = None,
        depth_format: str | None = None,
        hha: bool = False,
        pipeline: Sequence[Any] = (),
        faults: list[str] | None = None,
    ) -> None:
        if (name is None) == (images is None) or (labels if name else split or root):
            raise InputError("Give either `name` (with `split`, `root`) or `images` (with `labels`).")
        if not 0 <= cut_bottom < 1:
            raise InputError(f"`cut_bottom` is a fraction of the height below 1, not {cut_bottom}.")
        self.classes = load_classes(classes)
        self.name = name
        self.labelled = labelled
        self.scale = tuple(scale) if check_scale(scale) and scale else None
        self.cut_bottom = cut_bottom
        self.pipeline = Compose(list(pipeline))
        self._cache_directory = get_frame_cache_directory()
        self._statistics: DatasetStatistics | None = None

        label_options = LabelOptions(self.classes, label_format, rename) if labelled else None
        layout = None
        if name is not None:
            self.root = Path(root or get_data_directory() / name).expanduser().resolve()
            layout, split = find_layout(name, self.root, split, labelled)
            self.title = f"{self.root} ({split})"
            self.listing = list_public_dataset(layout, self.root, split, label_options)
            if depth is True and layout.depth:
                depth = self.root / layout.depth[0].format(split=layout.splits[split])
                depth_format = depth_format or layout.depth[1]
        else:
            self.root = Path(str(images)).expanduser().resolve()
            self.title = str(self.root)
            if label_options is None:
                self.listing = list_unlabelled_frames(self.root)
            elif labels is None:
                raise InputError(f"{self.title} has no `labels`. Give them, or set `labelled`=False.")
            else:
                self.listing = list_labelled_frames(
                    self.root, Path(labels).expanduser().resolve(), label_options
                )
        if depth is True:
            raise InputError(f"{self.title} comes without depth maps. Set `depth` to a directory of them.")
        self.has_road_measures = bool(layout and layout.has_road_measures)
        self.depth = DepthDirectory(depth, depth_format) if depth else None
        self.reader = FrameReader(
            self.scale,
            cut_bottom,
            scale_labels,
            self.depth,
            hha,
            upright=layout is None,
            resizes_labels=bool(layout and layout.resizes_labels),
        )

        selection = FrameSelection(match, exclude, subset, subset_seed, rest)
        names = selection.select_names(self.listing.frames, self.listing.unusable_names)
        selected = [self.listing.frames[frame_name] for frame_name in names]
        if labelled and layout and layout.drops_portrait:
            selected = self._drop_portrait_images(selected)
        self.frames: list[FrameRecord] = []
        self.cache_keys: list[dict[str, str]] = []
        errors = list(self.listing.errors)
        for frame in selected:
            with collect_errors(errors):
                self._add_frame(frame)
        self.listing.skipped.warn()
        if self.listing.source:
            self.listing.source.warn()
        with collect_errors(faults):
            raise_errors(errors)
        if not (selected or errors):
            raise InputError(
                f"{self.title} is empty: {len(self.listing.frames)} images found, none selected."
            )

    def _drop_portrait_images(self, frames: list[FrameRecord]) -> list[FrameRecord]:
        """Leave out the images that are stored rotated against their landscape labels."""
        kept = []
        for frame in frames:
            height = width = 0
            with collect_errors([]):  # the scan reports unreadable files
                height, width = read_image_size(frame.image, upright=False)
            if height > width:
                self.listing.skipped.add("image(s) that are rotated against their labels", [frame.image])
            else:
                kept.append(frame)
        return kept

    def _add_frame(self, frame: FrameRecord) -> None:
        if self.labelled and frame.label is None:
            raise InputError(
                f"{frame.image} has no label file. Add one of the same name, or move the image to the "
                "unlabelled ones."
            )
        if self.depth:
            video_index = frame.in_video[1] if frame.in_video else None
            frame = replace(frame, depth=self.depth.find_file(frame.name, frame.image, video_index))
        self.cache_keys.append(self.reader.compute_cache_keys(frame))
        self.frames.append(frame)

    def __len__(self) -> int:
        return len(self.frames)

    def select_frames(self, names: Collection[str]) -> "RoadScenes":
        """Return a dataset of only the frames that have one of `names`."""
        indices = [index for index, frame in enumerate(self.frames) if frame.name in names]
        subset = copy.copy(self)
        subset.frames = [self.frames[index] for index in indices]
        subset.cache_keys = [self.cache_keys[index] for index in indices]
        subset._statistics = None
        return subset

    def scan(self, writer: CacheWriter | None = None) -> DatasetStatistics:
        """Return the statistics and errors of all frames. The first call decodes new and changed files.

        Args:
            writer: Also store the frames that the cache lacks.
        """
        if self._statistics is None or writer:
            self._statistics = scan_frames(
                self.frames, self.cache_keys, self.reader, len(self.classes), self.title, writer
            )
        return self._statistics

    @property
    def may_be_binary(self) -> bool:
        """Whether the labels are masks that declare no classes, so that 255 may mean the second class."""
        return bool(self.listing.source and self.listing.source.may_be_binary)

    def validate(self) -> None:
        """Raise `InputError` for invalid frames or implausible labels, and warn of repaired labels."""
        statistics = self.scan()
        frames = statistics.frames.values()
        if undecidable_count := sum(frame.undecidable_pixel_count for frame in frames):
            warn_of_undecidable_pixels(self.title, undecidable_count)
        if resized_count := sum(frame.is_label_resized for frame in frames):
            warnings.warn(
                f"{self.title}: resized {resized_count} label(s) to their image's size.", stacklevel=2
            )
        errors = statistics.errors
        if not frames and len(errors) > MAX_REPEATED_ERROR_COUNT:
            raise InputError(
                f"None of the {len(self)} frames of {self.title} is usable. The first: {errors[0]}"
            )
        raise_errors(errors)
        if self.labelled:
            check_label_distribution(statistics.pixel_counts.sum(0), self.title, self.may_be_binary)

    @property
    def class_pixels(self) -> np.ndarray:
        """(frames, classes): the pixel count of each class, at the label files' resolution."""
        if not self.labelled:
            return np.empty((0, len(self.classes)), np.int64)
        raise_errors(self.scan().errors)
        return self.scan().pixel_counts[:, :-1]

    @property
    def largest_frame_index(self) -> int:
        """The index of the frame that takes the most memory."""
        frames = self.scan().frames
        return max(frames, key=lambda index: frames[index].entry_sizes, default=0)

    @property
    def content_hash(self) -> str:
        """A hash of the images, labels and depth maps in order, which does not depend on paths or times."""
        frames = self.scan().frames.values()
        lines = [f"{frame.image_hash} {frame.label_hash} {frame.depth_hash}" for frame in frames]
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()

    def read(self, frame: FrameRecord) -> FrameMaps:
        """Decode the frame's maps at their files' size."""
        return self.reader.decode(frame).maps

    def reshape(self, maps: FrameMaps) -> FrameMaps:
        """Apply `scale` and `cut_bottom` to the result of `read`."""
        return self.reader.reshape(maps)

    def load(self, index: int) -> FrameMaps:
        """Return the read-only (H, W, 3) RGB `image` and, if there are any, `label` and packed `depth`."""
        maps = {}
        for kind, key in self.cache_keys[index].items():
            values = read_cache_entry(self._cache_directory, key)
            if values is None:
                return self.reshape(self.read(self.frames[index]))
            maps[kind] = values
        return maps

    # The interface of an MMSegmentation dataset.

    @property
    def metainfo(self) -> dict[str, Any]:
        return {"classes": self.classes.names, "palette": self.classes.palette, "reduce_zero_label": False}

    def full_init(self) -> None:
        prepare_datasets([self])

    def get_data_info(self, index: int) -> dict[str, Any]:
        maps = self.load(index)
        fields = {name: maps[key].astype(dtype) for key, (name, dtype) in MMSEG_FIELDS.items() if key in maps}
        return {
            "img_path": str(self.frames[index].image),
            "img": maps["image"][..., ::-1].copy(),
            "img_shape": maps["image"].shape[:2],
            "ori_shape": maps.get("label", maps["image"]).shape[:2],
            "seg_fields": list(fields),
            **fields,
        }

    def __getitem__(self, index: int) -> Any:
        return self.pipeline(self.get_data_info(index))
