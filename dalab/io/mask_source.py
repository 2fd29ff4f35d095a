"""Mask files as a label source, and the choice of what their values mean."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..ops import IGNORE_INDEX
from ..utils.errors import InputError, collect_errors
from .classes import BUILT_IN_CLASS_SETS, ClassSet
from .images import open_image
from .label_formats import LABEL_FORMATS, LabelFormatSource
from .label_sources import ClassRenames, LabelSource, Size, find_unknown_classes, warn_of_unknown_classes
from .masks import CLASSES_CHUNK_KEY, DecodedMask, MaskReader
from .output_directory import parse_stored_classes

SAMPLE_COUNT = 5
OFFICIAL_CITYSCAPES_NAME = re.compile(r"[a-z-]+_\d{6}_\d{6}_gt(Fine|Coarse)_labelIds")
OUTPUT_FORMAT_NAME = "dalab output"
OWN_VALUES = "the ids or colours of the class set"


@dataclass(frozen=True)
class DeclaredClasses:
    """The classes that come with a mask directory.

    Attributes:
        origin: The file or output directory that declares them.
        is_authoritative: They apply even with `label_format='own'`, as those of dalab's outputs and of
            CVAT's colour masks do.
    """

    classes: ClassSet
    origin: Path
    is_authoritative: bool


@dataclass(eq=False)
class EmbeddedClassReaders:
    """The readers of PNG files that name their classes in the text chunk that `write_label` adds."""

    classes: ClassSet
    rename: ClassRenames | None
    _readers_by_chunk: dict[str, MaskReader | None] = field(default_factory=dict)

    def find_reader(self, path: Path) -> MaskReader | None:
        """Return a reader that matches the file's classes by name, or None if it has none of `classes`."""
        with open_image(path) as image:
            chunk = image.info.get(CLASSES_CHUNK_KEY)
        if chunk is None:
            return None
        if chunk not in self._readers_by_chunk:
            self._readers_by_chunk[chunk] = self._build_reader(path, chunk)
        return self._readers_by_chunk[chunk]

    def _build_reader(self, path: Path, chunk: str) -> MaskReader | None:
        try:
            content = json.loads(chunk)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged: its '{CLASSES_CHUNK_KEY}' chunk is no JSON.") from error
        embedded_classes = parse_stored_classes(content, path)
        names = embedded_classes.names
        if len(find_unknown_classes(names, self.classes, self.rename)) == len(names):
            return None
        warn_of_unknown_classes(path.parent, names, self.classes, self.rename)
        return MaskReader(self.classes, embedded_classes, self.rename)


@dataclass(eq=False)
class MaskDecoder:
    files: Mapping[str, Path]
    reader: MaskReader
    description: str
    signature: str
    embedded_readers: EmbeddedClassReaders | None = None
    has_own_size: bool = True

    def decode(self, name: str, size: Size | None, upright: bool) -> DecodedMask:
        path = self.files[name]
        embedded_reader = self.embedded_readers.find_reader(path) if self.embedded_readers else None
        return (embedded_reader or self.reader).read(path, upright)


@dataclass(kw_only=True)
class MaskSource(LabelSource):
    """One mask file for each frame.

    Attributes:
        default_format: The label format of a public dataset.
    """

    declared: DeclaredClasses | None = None
    default_format: str | None = None

    @property
    def may_be_binary(self) -> bool:
        return not (self.declared and self.declared.is_authoritative) and not self.default_format

    def get_classes(self) -> ClassSet | None:
        return self.declared.classes if self.declared else None

    def build_decoder(
        self, classes: ClassSet, label_format: LabelFormatSource, rename: ClassRenames | None
    ) -> MaskDecoder:
        """The user's `label_format` comes first, then embedded and declared classes, and file names last."""
        label_format = label_format or self.default_format
        embedded_readers = EmbeddedClassReaders(classes, rename) if label_format is None else None
        declared = self.declared
        if declared and self._holds_foreign_masks():
            if label_format is None:
                _check_same_ids(self.origin, declared, classes)
            elif label_format == "own":
                declared = None
        if declared and (label_format is None or (label_format == "own" and declared.is_authoritative)):
            if not declared.is_authoritative:
                _check_no_renamed_class(declared, classes, rename)
            warn_of_unknown_classes(self.origin, declared.classes.names, classes, rename)
            label_format = declared.classes
            description = f"the classes of {declared.origin}, matched by name"
        else:
            if label_format is None and self._holds_cityscapes_ids(classes):
                label_format = "cityscapes"
            description = (
                OWN_VALUES if label_format in (None, "own") else f"the label format {label_format!r}"
            )
        reader = MaskReader(classes, label_format, rename)
        return MaskDecoder(self.files, reader, description, reader.signature, embedded_readers)

    def _holds_foreign_masks(self) -> bool:
        """Return whether this dalab output holds grey masks, which only another program writes."""
        if self.format_name != OUTPUT_FORMAT_NAME:
            return False
        with collect_errors([]), open_image(next(iter(self.files.values()))) as image:
            return image.mode not in ("P", "RGB", "RGBA")
        return False  # the check of all frames reports an unreadable file

    def _holds_cityscapes_ids(self, classes: ClassSet) -> bool:
        """Return whether files named `*_labelIds` hold Cityscapes' 34 ids instead of those of `classes`.

        The name alone proves nothing, since CVAT's Cityscapes export uses it for any class list.
        """
        paths = list(self.files.values())
        if not all(path.stem.endswith("_labelIds") for path in paths):
            return False
        if classes in BUILT_IN_CLASS_SETS.values():
            return True
        values: set[int] = set()
        for path in paths[:: -(-len(paths) // SAMPLE_COUNT)]:
            with collect_errors([]), open_image(path) as image:  # the check of all frames reports errors
                if image.mode in ("L", "P"):
                    values.update(np.flatnonzero(image.histogram()).tolist())
        values.discard(IGNORE_INDEX)
        if not values or not values <= LABEL_FORMATS["cityscapes"].ids.keys():
            return False
        unknown_count = len(values - classes.get_names_by_id().keys())
        has_official_names = all(OFFICIAL_CITYSCAPES_NAME.fullmatch(path.stem) for path in paths)
        if has_official_names and not unknown_count:
            as_cityscapes = MaskReader(classes, "cityscapes")(paths[0])
            if not np.array_equal(as_cityscapes, MaskReader(classes)(paths[0])):
                raise InputError(
                    f"{paths[0]} is named like a Cityscapes label, but its values are also ids of the class "
                    "set. Set `label_format` to 'cityscapes' or 'own'."
                )
        # A single unknown value in other files is more likely a stray id, which the reader then reports.
        return unknown_count > (0 if has_official_names else 1)


def _check_same_ids(origin: Path, declared: DeclaredClasses, classes: ClassSet) -> None:
    """Raise if a class has one id in the declared classes and another in `classes`."""
    for name, declared_id in zip(declared.classes.names, declared.classes.ids, strict=True):
        index = classes.find_index([name])
        if index != IGNORE_INDEX and classes.ids[index] != declared_id:
            raise InputError(
                f"{origin} holds masks that another program wrote into the output {declared.origin}. "
                f"'{name}' has the id {declared_id} there and {classes.ids[index]} in the class set. Set "
                "`label_format` to 'own' for the ids of the class set, or to a class file, such as the "
                "model's run.json."
            )


def _check_no_renamed_class(
    declared: DeclaredClasses, classes: ClassSet, rename: ClassRenames | None
) -> None:
    """Raise if an id has one name in the declared classes and another, unrelated one in `classes`."""
    unknown_names = find_unknown_classes(declared.classes.names, classes, rename)
    matched_indices = {classes.find_index([name]) for name in declared.classes.names}
    names_by_id = classes.get_names_by_id()
    for class_id, declared_name in declared.classes.get_names_by_id().items():
        name = names_by_id.get(class_id)
        if name and declared_name in unknown_names and classes.find_index([name]) not in matched_indices:
            raise InputError(
                f"{declared.origin} calls id {class_id} '{declared_name}', but the class set calls it "
                f"'{name}'. Set `label_format` to 'own' to read the ids of the class set, or to "
                f"{declared.origin} to match the classes by name."
            )
