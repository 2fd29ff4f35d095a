"""Writing labels as an archive for CVAT's 'Segmentation mask 1.1' import."""

import hashlib
import zipfile
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from ..utils.concurrency import map_in_threads
from ..utils.errors import InputError
from ..utils.files import write_atomically
from .class_colours import Colour
from .classes import BACKGROUND_NAME, ClassSet, normalize_class_name
from .label_discovery import CVAT_LABEL_MAP, VOC_MASK_DIRECTORY
from .label_sources import LabelRecord


def _compute_archive_comment(archive: zipfile.ZipFile) -> bytes:
    """Return the comment that marks an archive as dalab's, for as long as its members are unchanged."""
    members = [(member.filename, member.CRC) for member in archive.infolist()]
    return f"dalab to-cvat {hashlib.sha256(repr(members).encode()).hexdigest()}".encode()


def is_unedited_archive(path: Path) -> bool:
    """Return whether `write_cvat_archive` wrote `path`, and nothing has changed it since."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _compute_archive_comment(archive)
    except (zipfile.BadZipFile, OSError):
        return False


def _build_instance_colour(index: int) -> Colour:
    """Return the colour of an instance in Pascal VOC's colour map, which deals the bits out in turn."""
    red, green, blue = (
        sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3)
    )
    return red, green, blue


def write_cvat_archive(path: Path, labels: Mapping[str, LabelRecord], classes: ClassSet) -> None:
    """Write the archive. `labels` are keyed by the names of CVAT's frames.

    From class masks alone, CVAT makes a shape of the background too, and then rejects the upload unless
    the task has that label. So each class is also an instance, and background and ignore are none.
    """
    colours: dict[str, Colour] = {BACKGROUND_NAME: (0, 0, 0)}
    class_table = np.zeros((256, 3), np.uint8)
    instance_table = np.zeros((256, 3), np.uint8)
    for index, (name, (red, green, blue)) in enumerate(zip(classes.names, classes.palette, strict=True)):
        if ":" in name or name.startswith("#") or not name.isprintable():
            raise InputError(
                f"CVAT's {CVAT_LABEL_MAP} cannot hold the class name '{name}'. Rename the class."
            )
        if normalize_class_name(name) == BACKGROUND_NAME:
            continue
        while (red, green, blue) in colours.values():  # CVAT identifies classes by colour alone
            blue = (blue + 127) % 256
        colours[name] = (red, green, blue)
        class_table[index] = colours[name]
        instance_table[index] = _build_instance_colour(index + 1)

    def encode_masks(record: LabelRecord) -> list[bytes]:
        label = record.read()
        return [
            cv2.imencode(".png", table[:, ::-1][label])[1].tobytes()
            for table in (class_table, instance_table)
        ]

    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(
            CVAT_LABEL_MAP, "".join(f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in colours.items())
        )
        archive.writestr("ImageSets/Segmentation/default.txt", "".join(f"{name}\n" for name in labels))
        for name, (class_mask, instance_mask) in zip(
            labels, map_in_threads(encode_masks, labels.values()), strict=True
        ):
            archive.writestr(f"{VOC_MASK_DIRECTORY}/{name}.png", class_mask)
            archive.writestr(f"SegmentationObject/{name}.png", instance_mask)
        archive.comment = _compute_archive_comment(archive)
