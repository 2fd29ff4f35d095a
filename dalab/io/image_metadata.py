"""Image header fields that Pillow and OpenCV omit or apply inconsistently."""

import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

HEADER_SEARCH_BYTES = 2**16
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # every other orientation is its own inverse


def _read_file_end(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - HEADER_SEARCH_BYTES))
        return file.read()


def _read_file_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_SEARCH_BYTES)


def _find_png_chunk(content: bytes, chunk_type: bytes) -> bytes:
    """Return the payload of a chunk within a part of a PNG file, or b"" if the part has none."""
    start = content.find(chunk_type, 4)
    if start < 0:
        return b""
    end = start + 4 + int.from_bytes(content[start - 4 : start], "big")
    has_valid_checksum = zlib.crc32(content[start:end]).to_bytes(4, "big") == content[end : end + 4]
    return content[start + 4 : end] if has_valid_checksum else b""


def get_exif_orientation(image: Image.Image, path: Path | None = None) -> int:
    """Return the EXIF orientation (1 to 8) of an open image, or 1 if it is absent or invalid.

    Args:
        image: The image. Pillow removes a TIFF's orientation when it loads the pixels.
        path: The image's file. It is searched for a PNG eXIf chunk that follows the pixel data.
    """
    if image.format == "TIFF":
        exif = image.getexif()
    else:
        payload = image.info.get("exif", b"")
        if not payload and path and image.format == "PNG":
            payload = _find_png_chunk(_read_file_end(path), b"eXIf")
        exif = Image.Exif()
        try:
            exif.load(payload)
        except (SyntaxError, ValueError, struct.error):  # viewers ignore malformed EXIF data too
            return 1
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def get_pending_orientation(image: Image.Image, path: Path, upright: bool) -> int:
    """Return the orientation to apply to a decoder's output to get upright, or else stored, pixels."""
    orientation = get_exif_orientation(image, path)
    if image.format == "TIFF":  # both Pillow and OpenCV always rotate a TIFF while decoding it
        return 1 if upright else _INVERSE_ORIENTATIONS.get(orientation, orientation)
    return orientation if upright else 1


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Flip and transpose an (H, W, ...) array as the EXIF `orientation` prescribes."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def get_declared_max_value(image: Image.Image, path: Path) -> float | None:
    """Return the sample value of white according to PNG sBIT, TIFF tags or PNM maxval, or None."""
    if image.format == "PNG":
        significant_bits = _find_png_chunk(_read_file_start(path), b"sBIT")
        return 2 ** significant_bits[0] - 1 if significant_bits else None
    if image.format == "TIFF":
        tags = image.getexif()
        max_value = tags.get(ExifTags.Base.MaxSampleValue) or tags.get(ExifTags.Base.SMaxSampleValue)
        return float(np.max(max_value)) if max_value else None
    if image.format == "PPM" and image.mode not in ("1", "F"):
        header_fields = re.sub(rb"#[^\r\n]*", b"", _read_file_start(path)).split(maxsplit=4)
        return int(header_fields[3])
    return None
