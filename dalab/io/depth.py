"""Reading and writing depth files. In memory, a depth map is inverse depth in 1/m, with NaN for holes."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from ..ops.depth import NEAR_INVERSE_DEPTH
from ..utils.errors import InputError, check_choice
from ..utils.files import write_atomically
from .cache import compute_file_key
from .file_listing import index_files
from .frame_names import get_frame_name, get_video_frame_name
from .images import MAX_PIXELS, decode_image, open_image

DEPTH_SUFFIXES = {".png", ".tif", ".tiff", ".npy"}
DISPARITY_ENDING = "_disparity"  # of Cityscapes' file stems
FORMAT_METADATA_KEY = "dalab inverse depth"  # the key of the PNG text chunk that holds the format version
FORMAT_VERSION = "1"
QUANTISATION_LEVELS = 32767  # quantisation levels per 1/m in dalab's format
MAX_INVERSE_DEPTH = 2.0  # 1/m
# Focal length in pixels times baseline in metres. Cityscapes' camera files take precedence.
CITYSCAPES_FOCAL_BASELINE = 2262.52 * 0.209313
KITTI_FOCAL_BASELINE = 721.54 * 0.54
# Bounds in metres on the 10th percentile of a road scene's depth: for any frame, and for the median frame.
POSSIBLE_NEAR_RANGE = (0.1, 200)
TYPICAL_NEAR_RANGE = (1.2, 40)


def scale_relative_depth(values: np.ndarray) -> np.ndarray:
    """Scale inverse depth of an unknown unit, so that its 98th percentile is `NEAR_INVERSE_DEPTH`."""
    finite_values = values[np.isfinite(values)]
    near = np.percentile(finite_values[:: len(finite_values) // 50_000 + 1], 98) if len(finite_values) else 0
    return np.maximum(values, 0) * np.float32(NEAR_INVERSE_DEPTH / near if near > 0 else 0)


def _mask_nonpositive(raw: np.ndarray) -> np.ndarray:
    return np.where(raw > 0, raw, np.float32("nan"))


# Each format's conversion from stored values to inverse depth.
DEPTH_FORMATS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "dalab": lambda raw: (_mask_nonpositive(raw) - 1) / QUANTISATION_LEVELS,
    "cityscapes": lambda raw: (_mask_nonpositive(raw) - 1) / 256 / CITYSCAPES_FOCAL_BASELINE,
    "kitti-disparity": lambda raw: _mask_nonpositive(raw) / 256 / KITTI_FOCAL_BASELINE,
    "kitti-depth": lambda raw: 256 / _mask_nonpositive(raw),
    "synthia": lambda raw: 100 / _mask_nonpositive(raw),
    "metres": lambda raw: 1 / _mask_nonpositive(raw),
    "millimetres": lambda raw: 1000 / _mask_nonpositive(raw),
    "relative": scale_relative_depth,
}
ANY_DTYPE_FORMATS = {"metres", "millimetres", "relative"}  # the other formats are always uint16


def write_depth(path: Path, inverse_depth: np.ndarray) -> None:
    """Write (H, W) inverse depth as a 16-bit PNG in dalab's format, in which 0 is a hole."""
    levels = np.nan_to_num(
        np.rint(inverse_depth.clip(0, MAX_INVERSE_DEPTH) * QUANTISATION_LEVELS) + 1
    ).astype(np.uint16)
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text(FORMAT_METADATA_KEY, FORMAT_VERSION)
    with write_atomically(path) as temporary_path:
        Image.fromarray(levels).save(temporary_path, "PNG", pnginfo=metadata, compress_level=1)


def _read_values(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        try:
            values = np.squeeze(np.load(path, mmap_mode="r"))
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        if values.size > MAX_PIXELS:
            raise InputError(f"{path} has more than the {MAX_PIXELS:,} pixels allowed.")
    else:
        values = decode_image(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if values.ndim == 3 and values.shape[2] == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "uif":
        raise InputError(f"{path} is not a single-channel depth map. Is it a colour preview?")
    return values


def _read_declared_format(path: Path) -> str | None:
    """Return 'dalab' for a file that dalab wrote, and None for any other."""
    if path.suffix.lower() == ".png":
        with open_image(path) as image:
            version = image.info.get(FORMAT_METADATA_KEY)
        if version not in (None, FORMAT_VERSION):
            raise InputError(
                f"{path} has format {version}; this dalab reads {FORMAT_VERSION}. Upgrade dalab."
            )
        if version:
            return "dalab"
    return None


def _get_depth_frame_name(path: Path) -> str:
    return get_frame_name(path.stem.removesuffix(DISPARITY_ENDING) + ".png")


def find_camera_file(path: Path) -> Path | None:
    """Return the camera file of a Cityscapes image or disparity map in the official layout, or None."""
    directory_names = [
        "camera" if part.removesuffix("_sequence") in ("disparity", "leftImg8bit") else part
        for part in path.parent.parts
    ]
    camera_path = Path(*directory_names, f"{_get_depth_frame_name(path)}_camera.json")
    return camera_path if camera_path.is_file() else None


def read_focal_baseline(camera_path: Path) -> float:
    """Return the focal length in pixels times the baseline in metres, from a Cityscapes camera file."""
    try:
        calibration = json.loads(camera_path.read_bytes())
        return float(calibration["intrinsic"]["fx"] * calibration["extrinsic"]["baseline"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{camera_path} is not a Cityscapes camera file: {error!r}") from error


def estimate_near_distance(inverse_depth: np.ndarray) -> float | None:
    """Return the 10th percentile of the depth in metres, or None if no pixel has a finite depth."""
    sample = inverse_depth.ravel()[:: inverse_depth.size // 20_000 | 1]
    return 1 / float(np.percentile(sample[sample > 0], 90)) if (sample > 0).any() else None


def _create_unit_error(path: Path, metres: float) -> InputError:
    return InputError(
        f"{path} puts the nearest part of the scene {metres:.3g} m away, so `depth_format` is wrong. "
        f"The depth formats are: {', '.join(DEPTH_FORMATS)}."
    )


def read_depth(path: Path, depth_format: str | None = None) -> np.ndarray:
    """Return the (H, W) float32 inverse depth of a file.

    Args:
        depth_format: A key of `DEPTH_FORMATS`. It is optional for dalab's and Cityscapes' files.

    Raises:
        InputError: The file is unreadable, or its dtype or values are implausible in that format.
    """
    declared_format = _read_declared_format(path)
    if declared_format and depth_format not in (None, declared_format):
        raise InputError(
            f"{path} was written by dalab, but `depth_format` is '{depth_format}'. Omit the option."
        )
    format_name = (
        declared_format or depth_format or ("cityscapes" if path.stem.endswith(DISPARITY_ENDING) else None)
    )
    if format_name is None:
        raise InputError(
            f"{path} does not state its unit. Set `depth_format` to one of: {', '.join(DEPTH_FORMATS)}."
        )
    values = _read_values(path)
    if values.dtype != np.uint16 and format_name not in ANY_DTYPE_FORMATS:
        raise InputError(f"{path} holds {values.dtype}, but the depth format '{format_name}' is 16-bit.")
    if values.dtype == np.uint8 and format_name != "relative":
        raise InputError(
            f"{path} has only 8 bits, too few for '{format_name}'. "
            "If nearer pixels are brighter, set `depth_format` to 'relative'."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        inverse_depth = DEPTH_FORMATS[format_name](np.array(values, np.float32))
    camera_path = find_camera_file(path) if format_name == "cityscapes" else None
    if camera_path:
        inverse_depth *= CITYSCAPES_FOCAL_BASELINE / read_focal_baseline(camera_path)
    metres = None if format_name in ("dalab", "relative") else estimate_near_distance(inverse_depth)
    if metres is not None and not POSSIBLE_NEAR_RANGE[0] <= metres <= POSSIBLE_NEAR_RANGE[1]:
        raise _create_unit_error(path, metres)
    return np.minimum(inverse_depth, MAX_INVERSE_DEPTH)


def _is_inverted(inverse_depth: np.ndarray) -> bool:
    """Return whether the bottom third is much farther than the rest, as when depth is read as disparity."""
    rows = inverse_depth[::4, ::4]
    upper, lower = (part[np.isfinite(part)] for part in np.split(rows, [len(rows) * 2 // 3]))
    return bool(len(upper) and len(lower) and np.median(upper) > 1.3 * np.median(lower))


class DepthDirectory:
    """An index of depth files by frame name. A few files are read at once, to detect a wrong format.

    Args:
        directory: A directory of depth files, or a single file.
        depth_format: As for `read_depth`.
    """

    def __init__(self, directory: str | Path, depth_format: str | None = None) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.format = depth_format
        if depth_format:
            check_choice(DEPTH_FORMATS, depth_format, "depth format")
        if self.directory.is_file():
            self.files = {_get_depth_frame_name(self.directory): self.directory}
        else:
            self.files = index_files(self.directory, DEPTH_SUFFIXES, DISPARITY_ENDING) or index_files(
                self.directory, DEPTH_SUFFIXES
            )
        if not self.files:
            raise InputError(f"{self.directory} holds no depth files ({', '.join(sorted(DEPTH_SUFFIXES))}).")
        self.names_by_stem = defaultdict(list)
        for name in self.files:
            self.names_by_stem[name.rpartition("/")[2].casefold()].append(name)
        self._check_format(list(self.files.values())[:: len(self.files) // 5 + 1])

    def _check_format(self, paths: list[Path]) -> None:
        maps = {path: self.read(path) for path in paths if not _read_declared_format(path)}
        distances = {path: estimate_near_distance(inverse_depth) for path, inverse_depth in maps.items()}
        sorted_distances = sorted((distance, path) for path, distance in distances.items() if distance)
        if sorted_distances:
            median_distance, median_path = sorted_distances[len(sorted_distances) // 2]
            if not TYPICAL_NEAR_RANGE[0] <= median_distance <= TYPICAL_NEAR_RANGE[1]:
                raise _create_unit_error(median_path, median_distance)
        if maps and all(map(_is_inverted, maps.values())):
            raise InputError(
                f"In {next(iter(maps))} the ground is farther than the sky. "
                "`depth_format` seems to read depth as disparity, or the reverse."
            )

    def find_file(self, name: str, source: Path, index: int | None = None) -> Path:
        """Return the depth file of the frame `name`, preferring one that matches more of its source's path.

        Args:
            source: The frame's image or video file.
            index: The frame's index, if `source` is a video.
        """
        stem = source.absolute().with_suffix("").as_posix()
        absolute_name = (
            get_frame_name(f"{stem}.png") if index is None else get_video_frame_name(stem, index)
        ).casefold()
        names = self.names_by_stem.get(name.rpartition("/")[2].casefold(), [])
        longer_names = [
            candidate
            for candidate in names
            if len(candidate) > len(name) and absolute_name.endswith(f"/{candidate}".casefold())
        ]
        if longer_names:
            return self.files[max(longer_names, key=len)]
        equal_names = [candidate for candidate in names if candidate.casefold() == name.casefold()]
        if equal_names:
            return self.files[name if name in equal_names else equal_names[0]]
        raise InputError(f"{source} has no depth map: there is no {self.directory / name}.png.")

    def read(self, path: Path) -> np.ndarray:
        """Return the (H, W) float32 inverse depth of a file in this directory's format."""
        return read_depth(path, self.format)

    def compute_cache_key(self, path: Path, *options: object) -> str:
        """Return a key that changes with the file, its camera file, the format and `options`."""
        camera_path = find_camera_file(path)
        camera_key = compute_file_key(camera_path) if camera_path else None
        return compute_file_key(path, self.format, camera_key, *options)
