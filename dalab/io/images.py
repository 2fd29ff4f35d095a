"""Reading and resizing images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..utils.errors import InputError
from .image_metadata import (
    apply_orientation,
    get_declared_max_value,
    get_exif_orientation,
    get_pending_orientation,
)
from .jpeg import decode_jpeg

LABEL_SUFFIXES = {".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".pbm", ".ppm", ".pnm"}  # lossless
LOSSY_LABEL_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".webp"}
# A GIF is a mask or an animated preview, never a camera frame.
IMAGE_SUFFIXES = (LABEL_SUFFIXES - {".gif"}) | LOSSY_LABEL_SUFFIXES | {".avif", ".jp2"}
# Images and videos that dalab cannot decode, which a directory scan reports as skipped.
UNSUPPORTED_MEDIA_SUFFIXES = {
    *(".heic", ".heif", ".hif", ".jxl", ".exr", ".hdr", ".pfm", ".tga", ".psd", ".xcf", ".svg", ".dcm"),
    *(".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".gpr"),
    *(".h264", ".h265", ".hevc", ".insv", ".braw", ".r3d", ".svo", ".bag", ".mcap"),
}

MAX_PIXELS = 2**26  # two 8K frames
MAX_SIDE = 32766  # OpenCV's limit for warping
MIN_DOWNSCALED_SIDE = 32  # DIS optical flow needs a few patches along each axis
JPEG_FORMATS = ("JPEG", "MPO")  # Pillow's names; MPO is a phone's JPEG with appended images

_NARROW_RANGE_LIMIT = 2**14  # 16-bit samples that all lie below it may have 14 bits or fewer
_MAX_HOT_PIXEL_RATIO = 0.001
_MAX_HOT_PIXEL_LEVEL_COUNT = 8
_HIGH_DEPTH_FORMATS = ("PNG", "TIFF", "PPM", "JPEG2000")
_HIGH_DEPTH_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")


def check_frame_size(path: Path, width: int, height: int) -> None:
    """Raise `InputError` if a frame of `path` exceeds `MAX_PIXELS` or `MAX_SIDE`."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{path} is {width}x{height}, which is more than the {MAX_PIXELS:,} pixels allowed, "
            f"or {MAX_SIDE:,} along a side."
        )


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image and check its size. A decoding error in the block becomes an `InputError`."""
    try:
        with Image.open(path) as image:
            check_frame_size(path, image.width, image.height)
            yield image
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(
            f"Cannot read {path}: it is corrupt, or has an unsupported format or pixel type (such as "
            "floating-point colour). Convert the file to 8-bit PNG or JPEG, or remove it."
        ) from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: {error}. Replace or remove the file.") from error


def decode_image(path: Path, flags: int) -> np.ndarray:
    """Return the pixels that OpenCV decodes from `path` with the `cv2.IMREAD_*` `flags`."""
    with open_image(path):
        try:
            # Decoding from memory rejects a truncated file, which `imread` may fill with grey.
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        except cv2.error:
            pixels = None
    if pixels is None:
        raise InputError(f"Cannot read {path}: it is damaged. Replace or remove the file.")
    return pixels


def read_exif_orientation(path: Path) -> int:
    """Return the EXIF orientation (1 to 8) of an image file without decoding its pixels."""
    with open_image(path) as image:
        return get_exif_orientation(image, path)


def read_image_size(path: Path, upright: bool = True) -> tuple[int, int]:
    """Return the (height, width) of `read_image(path, upright)` without decoding the pixels."""
    with open_image(path) as image:
        width, height = image.size
        if image.format == "TIFF":  # whether `size` includes the rotation depends on Pillow's version
            width = image.getexif()[ExifTags.Base.ImageWidth]
            height = image.getexif()[ExifTags.Base.ImageLength]
        is_transposed = upright and get_exif_orientation(image, path) >= 5
        return (width, height) if is_transposed else (height, width)


def _get_max_without_hot_pixels(samples: np.ndarray) -> float:
    """Return the maximum of `samples`, without a few stuck 16-bit values far above the others."""
    if samples.dtype.kind == "f" or samples.dtype == np.uint8 or samples.max() >= 2**16:
        return samples.max()
    is_bright = samples >= _NARROW_RANGE_LIMIT
    if np.count_nonzero(is_bright) > _MAX_HOT_PIXEL_RATIO * samples.size:
        return samples.max()
    # The lights in a full-range night image are few too, but have many levels.
    if len(np.unique(samples[is_bright])) > _MAX_HOT_PIXEL_LEVEL_COUNT:
        return samples.max()
    return samples[~is_bright].max()


def _convert_to_uint8(samples: np.ndarray, declared_max_value: float | None, source: object) -> np.ndarray:
    """Scale samples of any depth to 0..255. Raise `InputError` if the value of white is ambiguous."""
    min_value = samples.min()
    max_value = _get_max_without_hot_pixels(samples)
    white = None
    # Samples above the declared maximum were scaled to the full range, as the PNG standard prescribes.
    if declared_max_value and max_value <= declared_max_value:
        white = declared_max_value
    elif samples.dtype == np.uint8:
        return samples
    elif samples.dtype.kind == "f":
        white = 1.0 if max_value <= 1 else None
    elif min_value >= 0 and max_value < 2**16:
        # Multiples of 257 are 8-bit values that were scaled to 16 bits, however dark the image is.
        is_full_range = max_value >= _NARROW_RANGE_LIMIT or not (samples.astype(np.uint16) % 257).any()
        if is_full_range:
            return (samples >> 8).astype(np.uint8)
    if white is None or min_value < 0:
        raise InputError(
            f"{source} holds {samples.dtype.name} values from {min_value:g} to {max_value:g} and does not "
            "declare its bit depth, so the value of white is unknown. Convert it to 8 bits, or scale it "
            "to the full range (0 to 65535 for 16 bits, 0 to 1 for floating point)."
        )
    return np.rint(samples * np.float32(255 / white)).clip(max=255).astype(np.uint8)


def _may_be_narrow_range(image: Image.Image, pixels: np.ndarray) -> bool:
    """Return whether the uint8 `pixels` of `image` may be the high bytes of narrow-range samples."""
    if image.format not in _HIGH_DEPTH_FORMATS:
        return False
    bright_count = np.count_nonzero(pixels[::8] >= _NARROW_RANGE_LIMIT >> 8)  # a lower bound suffices
    return bool(bright_count <= _MAX_HOT_PIXEL_RATIO * pixels.size)


def _decode_rgb(path: Path, image: Image.Image) -> np.ndarray:
    if image.format in JPEG_FORMATS:
        return decode_jpeg(path.read_bytes())
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    if image.mode not in _HIGH_DEPTH_MODES and image.format != "PPM":
        # Pillow reports 16-bit colour as 8-bit RGB, so only a dark result reveals a narrow range.
        pixels = decode_image(path, flags)
        if not _may_be_narrow_range(image, pixels):
            return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    samples = decode_image(path, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    pixels = _convert_to_uint8(samples, get_declared_max_value(image, path), path)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB)


def read_image(path: Path, upright: bool = True) -> np.ndarray:
    """Read an image file as an (H, W, 3) uint8 RGB array.

    Args:
        path: The image file.
        upright: Whether to apply the EXIF orientation, as viewers and labelling tools do.

    Raises:
        InputError: The file is corrupt or too large, or its bit depth is ambiguous.
    """
    with open_image(path) as image:
        orientation = get_pending_orientation(image, path, upright)
        return apply_orientation(_decode_rgb(path, image), orientation)


def _find_unmodified_file(image: Image.Image) -> Path | None:
    """Return the file that `image` was opened from, if it still holds the same pixels."""
    filename = getattr(image, "filename", "")  # only images that were opened from a path have one
    if not filename or not Path(filename).is_file():
        return None
    with open_image(Path(filename)) as stored_image:
        is_unmodified = np.array_equal(np.asarray(stored_image), np.asarray(image))
    return Path(filename) if is_unmodified else None


def convert_pil_image(image: Image.Image) -> np.ndarray:
    """Return a PIL image as the upright (H, W, 3) uint8 RGB array that `read_image` gives for its file."""
    is_high_depth = image.mode in _HIGH_DEPTH_MODES
    pixels = np.asarray(image if is_high_depth else image.convert("RGB"))
    if is_high_depth or _may_be_narrow_range(image, pixels):
        # Pillow drops the declared bit depth, and the low bytes of 16-bit colour.
        path = _find_unmodified_file(image)
        if path:
            return read_image(path)
    if is_high_depth:
        pixels = cv2.cvtColor(_convert_to_uint8(pixels, None, "`image`"), cv2.COLOR_GRAY2RGB)
    return apply_orientation(pixels, get_exif_orientation(image))


def encode_jpeg(image: np.ndarray) -> bytes:
    """Encode an (H, W, 3) uint8 RGB image at a JPEG quality that is high enough for training."""
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95])
    return encoded.tobytes()


def resize_image(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize an (H, W, C) uint8 image with interpolation, or any other map by nearest neighbour."""
    if pixels.shape[:2] == (height, width):
        return pixels
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # stacked frames, which are too many channels for OpenCV
        frames = np.dsplit(pixels, pixels.shape[2] // 3)
        return np.dstack([resize_image(frame, width, height) for frame in frames])
    if pixels.ndim != 3 or pixels.dtype != np.uint8:
        interpolation = cv2.INTER_NEAREST_EXACT
    elif 2 * width < pixels.shape[1]:
        # Below half the size, bilinear sampling skips pixels, and a model learns the aliasing.
        interpolation = cv2.INTER_AREA
    else:
        interpolation = cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=interpolation)


def check_scale(scale: Sequence[int] | None) -> Sequence[int] | None:
    """Return `scale` if it is None or a valid (long side, short side), and raise `InputError` otherwise."""
    if scale is None:
        return None
    if np.shape(scale) != (2,) or min(scale) < 1 or scale[0] * scale[1] > MAX_PIXELS:
        raise InputError(
            f"`scale` must be two positive sides, such as (1024, 512), whose product is at most "
            f"{MAX_PIXELS:,}; not {scale}."
        )
    return scale


def rescale_image(pixels: np.ndarray, scale: Sequence[int] | None) -> np.ndarray:
    """Resize to fit `scale` (long side, short side) at the same aspect ratio, as MMSeg's Resize does."""
    if scale is None:
        return pixels
    height, width = pixels.shape[:2]
    factor = min(max(scale) / max(height, width), min(scale) / min(height, width))
    return resize_image(pixels, max(1, int(width * factor + 0.5)), max(1, int(height * factor + 0.5)))


def describe_size_mismatch(
    path: Path, pixels: np.ndarray, paired_path: Path | None, paired_pixels: np.ndarray
) -> str:
    """Return an error message if the two arrays differ in height or width, and "" otherwise."""
    if pixels.shape[:2] == paired_pixels.shape[:2]:
        return ""
    height, width = pixels.shape[:2]
    paired_height, paired_width = paired_pixels.shape[:2]
    return f"{path} is {width}x{height}, but {paired_path} is {paired_width}x{paired_height}."


def downscale_to_area(image: np.ndarray, pixel_count: int) -> np.ndarray:
    """Downscale to about `pixel_count` pixels, which bounds the cost of optical flow at any frame size."""
    height, width = image.shape[:2]
    factor = min(1.0, (pixel_count / (height * width)) ** 0.5)
    size = tuple(max(MIN_DOWNSCALED_SIDE, round(side * factor)) for side in (width, height))
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:  # halving is OpenCV's fast path
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image if size == image.shape[1::-1] else cv2.resize(image, size)
