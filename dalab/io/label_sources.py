"""The one interface through which commands read labels, whatever their format."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from ..ops import IGNORE_INDEX
from .classes import BACKGROUND_NAME, VOID_NAMES, ClassSet, normalize_class_name
from .file_listing import SkippedItems, abbreviate_list
from .frame_names import split_words
from .label_formats import LabelFormatSource
from .masks import DecodedMask
from .pairing import AUXILIARY_WORDS

ClassRenames = Mapping[str, str | None]
Size = tuple[int, int]  # height, width


class LabelDecoder(Protocol):
    """Decodes the labels of one source as indices of one class set.

    Attributes:
        signature: Changes whenever the same file would decode to other indices.
        description: What the stored values are taken to mean, for `dalab check`.
        has_own_size: Each label is an image file, instead of shapes that are drawn at the frame's size.
    """

    signature: str
    description: str
    has_own_size: bool

    def decode(self, name: str, size: Size | None, upright: bool) -> DecodedMask: ...


@dataclass(frozen=True)
class LabelRecord:
    """One frame's label.

    Attributes:
        name: The label's name in its source.
        path: The file that it is read from, which may hold other frames' labels too.
        title: How error messages refer to it.
    """

    name: str
    path: Path
    title: str
    decoder: LabelDecoder

    @property
    def signature(self) -> str:
        return self.decoder.signature

    @property
    def has_own_size(self) -> bool:
        return self.decoder.has_own_size

    def decode(self, size: Size | None = None, upright: bool = True) -> DecodedMask:
        """Decode the label.

        Args:
            size: The frame's (height, width), at which polygons are drawn. A mask keeps its own size.
            upright: Apply a mask's EXIF orientation.
        """
        return self.decoder.decode(self.name, size, upright)

    def read(self, size: Size | None = None) -> np.ndarray:
        """Return the (H, W) uint8 class indices, with 255 for ignore."""
        return self.decode(size).label


@dataclass
class LabelSource(ABC):
    """The labels of a directory or file. To add a format, subclass this and extend `open_label_source`.

    Attributes:
        origin: The path that the user gave.
        format_name: The format, for `dalab check`.
        files: The file of each label, by frame name.
        is_export: A labelling tool wrote it, so its names are recorded paths, and it may list more frames
            than the user gives.
        is_partial: The format omits frames that are not labelled yet, so an image without a label is
            skipped instead of refused.
        unannotated: The names in `files` of frames that are listed, but not labelled yet.
        skipped: Files that were not used.
        warnings: A message for each kind of annotation that was not used.
        errors: A message for each file that cannot be parsed.
    """

    origin: Path
    format_name: str
    files: dict[str, Path]
    is_export: bool = False
    is_partial: bool = False
    unannotated: set[str] = field(default_factory=set)
    skipped: SkippedItems = field(default_factory=SkippedItems)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @abstractmethod
    def get_classes(self) -> ClassSet | None:
        """Return the class set that the source declares, if it does."""

    @abstractmethod
    def build_decoder(
        self, classes: ClassSet, label_format: LabelFormatSource, rename: ClassRenames | None
    ) -> LabelDecoder:
        """Return the decoder to `classes`. The other parameters are those of `RoadScenes`."""

    @property
    def may_be_binary(self) -> bool:
        """Whether the labels are masks that declare no classes, so that 255 may mean the second class."""
        return False

    def describe(self, name: str) -> str:
        """Return how error messages refer to the label `name`."""
        return str(self.files[name])

    def list_paths(self, images: Path) -> set[Path]:
        """Return the label files that a scan of `images` must leave out."""
        is_separate = not self.origin.resolve().is_relative_to(images.resolve())
        if is_separate and not images.resolve().is_relative_to(self.origin.resolve()):
            return set()
        # A symlinked label may point at an image, which is an error to report instead of an image to hide.
        paths = {path for path in self.files.values() if not path.is_symlink()}
        return paths | {self.origin} if images.resolve() in self.origin.resolve().parents else paths

    def check_unmatched(self, names: Iterable[str]) -> list[str]:
        """Return an error for each label that has no frame. For an export, they are only counted."""
        annotated = [name for name in names if name not in self.unannotated]
        by_products = {name for name in annotated if not AUXILIARY_WORDS.isdisjoint(split_words(name))}
        self.skipped.add(
            "colour, instance or overlay file(s) among the labels", map(self.describe, sorted(by_products))
        )
        annotated = [name for name in annotated if name not in by_products]
        if not self.is_export:
            advice = "Add one of the same name, or remove the label."
            return [
                f"{self.describe(name)} has no image, so it is the label of no frame. {advice}"
                for name in annotated
            ]
        if annotated:
            self.warnings.append(
                f"{self.origin} has {len(annotated)} more frame(s) than the images given: "
                f"{abbreviate_list(annotated)}."
            )
        return []

    def warn(self) -> None:
        """Emit a warning for each kind of file or annotation that was not used."""
        self.skipped.warn()
        for message in self.warnings:
            warnings.warn(message, stacklevel=3)

    def build_records(
        self, classes: ClassSet, label_format: LabelFormatSource = None, rename: ClassRenames | None = None
    ) -> dict[str, LabelRecord]:
        """Return a record for each annotated frame, by label name."""
        decoder = self.build_decoder(classes, label_format, rename)
        return {
            name: LabelRecord(name, path, self.describe(name), decoder)
            for name, path in self.files.items()
            if name not in self.unannotated
        }


def find_unknown_classes(names: Iterable[str], classes: ClassSet, rename: ClassRenames | None) -> list[str]:
    """Return the `names` that neither `classes` nor `rename` has, apart from background and void."""
    expected = {BACKGROUND_NAME, *VOID_NAMES, *map(normalize_class_name, rename or {})}
    return [
        name
        for name in dict.fromkeys(names)
        if classes.find_index([name]) == IGNORE_INDEX and normalize_class_name(name) not in expected
    ]


def warn_of_unknown_classes(
    origin: Path, names: Iterable[str], classes: ClassSet, rename: ClassRenames | None
) -> None:
    if unknown := find_unknown_classes(names, classes, rename):
        warnings.warn(f"{origin}: not in the class set, so ignored: {', '.join(unknown)}.", stacklevel=3)
