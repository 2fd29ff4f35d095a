"""Telling label masks from photographs, by file name and content.

Files are judged in groups that share a directory, a suffix and a naming pattern, from a few samples each.
A directory of photographs with ordinary names costs no decoding.
"""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from ..utils.errors import InputError
from .file_listing import split_suffix
from .frame_names import (
    IMAGE_WORDS,
    has_label_word,
    is_auxiliary_name,
    normalize_frame_name,
    remove_dataset_tag,
    split_words,
)
from .images import LABEL_SUFFIXES, open_image

SAMPLE_COUNT = 3
SAMPLED_SIDE = 256
# A mask's most frequent values cover nearly all pixels; anti-aliasing and JPEG noise take the rest.
DOMINANT_VALUE_COUNT = 32
MIN_DOMINANT_RATIO = 0.9
MIN_EQUAL_NEIGHBOUR_RATIO = 0.85
# The same two ratios, below which files given as labels are photographs and are not even decoded.
MIN_PLAUSIBLE_RATIO = 0.6
LOSSY_QUANTISATION_STEP = 32
MIN_PHOTO_BYTES_PER_PIXEL = 0.75  # of a colour PNG, above which it is not decoded
MIN_PIXELS_FOR_BYTE_TEST = 2**16
_FIRST_WORD = re.compile(r"([^\W\d_]+)[_. -]")
_LAST_WORD = re.compile(r"[_. -]([^\W\d_]+)$")


@dataclass(frozen=True)
class _Texture:
    """Measurements of one file. `value_count` is the number of distinct values or colours."""

    is_single_channel: bool
    dominant_ratio: float = 0.0
    equal_neighbour_ratio: float = 0.0
    value_count: int = 0


def _measure_texture(path: Path, is_lossy: bool) -> _Texture:
    with open_image(path) as image:
        is_single_channel = len(image.getbands()) == 1
        pixel_count = image.width * image.height
        is_large_colour_png = (
            image.format == "PNG" and not is_single_channel and pixel_count >= MIN_PIXELS_FOR_BYTE_TEST
        )
        if is_large_colour_png and path.stat().st_size > MIN_PHOTO_BYTES_PER_PIXEL * pixel_count:
            return _Texture(is_single_channel)
        pixels = np.atleast_3d(np.asarray(image if is_single_channel else image.convert("RGB")))
    rows = pixels[:: 1 + len(pixels) // SAMPLED_SIDE].astype(np.int64)
    if is_lossy:
        rows = (rows + LOSSY_QUANTISATION_STEP // 2) // LOSSY_QUANTISATION_STEP
    values = rows @ (256 ** np.arange(rows.shape[2]))
    counts = np.sort(np.unique(values, return_counts=True)[1])
    is_equal = values[:, 1:] == values[:, :-1]
    return _Texture(
        is_single_channel,
        dominant_ratio=counts[-DOMINANT_VALUE_COUNT:].sum() / values.size,
        equal_neighbour_ratio=float(is_equal.mean()) if is_equal.size else 1.0,
        value_count=len(counts),
    )


@dataclass(eq=False)
class FileGroup:
    """Image files of one directory, suffix and naming pattern.

    Attributes:
        is_named_as_label: The files or one of their directories have a word such as `mask` in their name.
        is_named_as_image: Their directory has a word such as `images` in its name.
        has_affix: Their names are those of other files, with one more word.
        twins: Groups with files of the same frames: the same stem, or the stem without one word.
    """

    directory: str
    is_lossy: bool
    is_named_as_label: bool
    is_named_as_image: bool
    has_affix: bool
    files: dict[str, Path] = field(default_factory=dict)
    twins: set["FileGroup"] = field(default_factory=set)

    @cached_property
    def _textures(self) -> list[_Texture]:
        paths = list(self.files.values())
        textures = []
        for path in paths[:: -(-len(paths) // SAMPLE_COUNT)]:
            try:
                textures.append(_measure_texture(path, self.is_lossy))
            except InputError:  # the reader of the file reports it
                continue
        return textures

    @property
    def has_few_values(self) -> bool:
        return all(texture.dominant_ratio >= MIN_DOMINANT_RATIO for texture in self._textures)

    @property
    def is_piecewise_constant(self) -> bool:
        ratios = [texture.equal_neighbour_ratio for texture in self._textures]
        return bool(ratios) and self.has_few_values and statistics.mean(ratios) >= MIN_EQUAL_NEIGHBOUR_RATIO

    @cached_property
    def is_single_channel(self) -> bool:
        try:
            with open_image(next(iter(self.files.values()))) as image:
                return len(image.getbands()) == 1
        except InputError:
            return False

    @property
    def could_be_masks(self) -> bool:
        """Whether the content allows masks, for files that the user has given as labels."""
        if self.is_lossy:
            return self.is_piecewise_constant
        if self.has_few_values:
            return True
        return self.is_single_channel and not any(twin.are_masks for twin in self.twins)

    @property
    def are_photographs(self) -> bool:
        return any(
            min(texture.dominant_ratio, texture.equal_neighbour_ratio) < MIN_PLAUSIBLE_RATIO
            for texture in self._textures
        )

    @property
    def are_masks(self) -> bool:
        """Whether name and content together show masks, for files that the user has given as images."""
        if self.is_lossy:
            has_photo_twin = self.has_affix and not all(twin.is_piecewise_constant for twin in self.twins)
            return (self.is_named_as_label or has_photo_twin) and self.is_piecewise_constant
        if not (self.is_named_as_label or self.twins or self.is_single_channel):
            return False
        if not self._textures or not self.has_few_values:
            return False
        photo_twins = [
            twin
            for twin in self.twins
            if not twin.is_named_as_label and (twin.is_lossy or not twin.has_few_values)
        ]
        if self.is_named_as_label:
            return self.is_piecewise_constant or self.has_affix or bool(photo_twins)
        if any(twin.directory == self.directory for twin in photo_twins):
            return True
        # Without a telling name, a constant image is a blank frame, and a noisy one a dark frame.
        value_count = max(texture.value_count for texture in self._textures)
        if self.is_named_as_image or value_count == 1 or not self.is_piecewise_constant:
            return False
        return bool(photo_twins) or (self.is_single_channel and value_count <= 2 * DOMINANT_VALUE_COUNT)


def _find_affix(stem: str, stems: set[str]) -> tuple[str, str]:
    """Return the first or last word whose removal turns `stem` into one of `stems`, and that stem."""
    last = _LAST_WORD.search(stem)
    if last and stem[: last.start()] in stems:
        return last[1], stem[: last.start()]
    first = _FIRST_WORD.match(stem)
    if first and stem[first.end() :] in stems:
        return first[1], stem[first.end() :]
    return "", stem


def _find_directory_role(root: Path, directory: str) -> Literal["images", "labels"] | None:
    """Return what the innermost telling directory name says that its files are.

    The name of `root` counts only for its own files, since a whole dataset may be called `segmentation`.
    """
    for name in reversed(directory.split("/")) if directory else [root.name]:
        if has_label_word(name):
            return "labels"
        if not IMAGE_WORDS.isdisjoint(split_words(name)):
            return "images"
    return None


def group_files(root: Path, files: dict[str, Path]) -> list[FileGroup]:
    """Group the image files that `list_files` found below `root`."""
    stems = {relative: split_suffix(relative.rpartition("/")[2])[0] for relative in files}
    base_names = {stem: normalize_frame_name(remove_dataset_tag(stem)) for stem in stems.values()}
    known_names = set(base_names.values())
    groups: dict[tuple[str, str, str, bool], FileGroup] = {}
    groups_by_name: dict[str, dict[FileGroup, None]] = defaultdict(dict)
    for relative, path in files.items():
        directory = relative.rpartition("/")[0]
        stem = stems[relative]
        suffix = split_suffix(relative)[1]
        affix, base_name = _find_affix(base_names[stem], known_names)
        has_label_name = has_label_word(stem) or is_auxiliary_name(stem) or affix == "l"  # CamVid's `_L`
        key = (directory, suffix, affix, has_label_name)
        if key not in groups:
            role = _find_directory_role(root, directory)
            groups[key] = FileGroup(
                directory,
                is_lossy=suffix not in LABEL_SUFFIXES,
                is_named_as_label=has_label_name or role == "labels",
                is_named_as_image=role == "images",
                has_affix=bool(affix),
            )
        groups[key].files[relative] = path
        groups_by_name[base_name][groups[key]] = None
    for members in groups_by_name.values():
        # Neighbours in listing order suffice, and keep the cost linear when many clips share frame names.
        for group, next_group in pairwise(members):
            group.twins.add(next_group)
            next_group.twins.add(group)
    return list(groups.values())


def find_masks(root: Path, files: dict[str, Path]) -> dict[str, Path]:
    """Return those of the image `files` below `root` that are evidently label masks."""
    masks = {relative for group in group_files(root, files) if group.are_masks for relative in group.files}
    return {relative: path for relative, path in files.items() if relative in masks}
