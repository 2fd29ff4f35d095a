"""The metrics of the KITTI road benchmark (Fritsch et al. 2013), in the image and the bird's-eye view."""

from pathlib import Path

import numpy as np

from ..io.classes import ClassSet
from ..ops import IGNORE_INDEX
from ..utils.errors import InputError

ROAD_METRIC_NAMES = ("MaxF", "AP", "PRE", "REC", "FPR", "FNR")
PROBABILITY_BIN_COUNT = 256
ROAD_HISTOGRAM_SHAPE = (2, 2, PROBABILITY_BIN_COUNT)

# The grid of the bird's-eye view (BEV), in metres.
BEV_CELL_SIZE = 0.05
BEV_HALF_WIDTH = 10
BEV_MIN_DISTANCE = 6
BEV_MAX_DISTANCE = 46


def read_road_homography(image_path: Path) -> np.ndarray:
    """Read the 3x3 homography from road coordinates (x, z, 1) to the pixels of the image at `image_path`.

    The calibration file has the image's stem, and is in the directory `calib` beside the image's directory.
    """
    path = image_path.parents[1] / "calib" / f"{image_path.stem}.txt"
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        entries = dict(line.split(":") for line in lines if line.strip())
        projection = np.array(entries["P2"].split(), float).reshape(3, 4)
        rectification = np.eye(4)
        rectification[:3, :3] = np.array(entries["R0_rect"].split(), float).reshape(3, 3)
        camera_to_road = np.eye(4)
        camera_to_road[:3] = np.array(entries["Tr_cam_to_road"].split(), float).reshape(3, 4)
        return (projection @ rectification @ np.linalg.inv(camera_to_road))[:, [0, 2, 3]]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read the calibration {path}: {error!r}") from error


def project_bev_grid(homography: np.ndarray, image_size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column indices of the BEV cells that are visible in an image of (height, width)."""
    x, z = np.meshgrid(
        np.arange(-BEV_HALF_WIDTH + BEV_CELL_SIZE / 2, BEV_HALF_WIDTH, BEV_CELL_SIZE),
        np.arange(BEV_MAX_DISTANCE - BEV_CELL_SIZE / 2, BEV_MIN_DISTANCE, -BEV_CELL_SIZE),
    )
    projected = homography @ np.stack([x.ravel(), z.ravel(), np.ones(x.size)])
    columns, rows = projected[:2] / projected[2]  # 1-based, as in the KITTI devkit
    visible_mask = (columns >= 1) & (rows >= 1) & (columns <= image_size[1]) & (rows <= image_size[0])
    return rows[visible_mask].astype(int) - 1, columns[visible_mask].astype(int) - 1


def compute_road_histograms(
    probability: np.ndarray, label: np.ndarray, road_index: int, image_path: Path
) -> np.ndarray:
    """Return one frame's pixel counts, of `ROAD_HISTOGRAM_SHAPE`.

    The axes are the view (image, BEV), the label (not road, road) and the 8-bit road probability.

    Args:
        probability: (H, W) predicted probability of the road class.
        label: (H, W) class indices.
        road_index: The class index of the road.
        image_path: Locates the calibration file.
    """
    ignore_bin = 2 * PROBABILITY_BIN_COUNT
    bins = (probability * (PROBABILITY_BIN_COUNT - 1)).astype(np.int16)
    bins[label == road_index] += PROBABILITY_BIN_COUNT
    bins[label == IGNORE_INDEX] = ignore_bin
    bev_bins = bins[project_bev_grid(read_road_homography(image_path), label.shape)]
    histograms = [np.bincount(view, minlength=ignore_bin)[:ignore_bin] for view in (bins.ravel(), bev_bins)]
    return np.reshape(histograms, ROAD_HISTOGRAM_SHAPE)


def _compute_view_scores(histogram: np.ndarray) -> dict[str, float | None]:
    # The counts of pixels that are classified as road at each threshold.
    false_positives, true_positives = histogram[:, ::-1].cumsum(1)[:, ::-1]
    if not (true_positives[0] and false_positives[0]):
        return dict.fromkeys(ROAD_METRIC_NAMES)
    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    recall = true_positives / true_positives[0]
    f_scores = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    best_threshold = f_scores.argmax()
    fractions = {
        "MaxF": f_scores[best_threshold],
        "AP": np.mean([precision[recall >= level / 10].max() for level in range(11)]),  # 11-point AP
        "PRE": precision[best_threshold],
        "REC": recall[best_threshold],
        "FPR": false_positives[best_threshold] / false_positives[0],
        "FNR": 1 - recall[best_threshold],
    }
    return {name: 100 * float(fraction) for name, fraction in fractions.items()}


def compute_road_scores(histograms: np.ndarray) -> dict[str, float | None]:
    """Return `ROAD_METRIC_NAMES` in percent, and the same with the prefix `bev` for the bird's-eye view.

    `histograms` is the sum of `compute_road_histograms` over all frames. All metrics but AP are at the
    threshold that maximises the F-score.
    """
    image_scores, bev_scores = map(_compute_view_scores, histograms)
    return {**image_scores, **{f"bev{name}": value for name, value in bev_scores.items()}}


def find_road_index(classes: ClassSet) -> int:
    """Return the index of the class 'road'.

    Raises:
        InputError: If `classes` lacks 'road' or 'background'. Without the latter, every pixel that could be
            a false positive would be ignored.
    """
    road_index = classes.find_index(["road"])
    if IGNORE_INDEX in (road_index, classes.find_index(["background"])):
        raise InputError(
            f"KITTI road is scored with the classes 'background' and 'road', but `classes` has "
            f"{classes.names}. Set classes='kitti_road'."
        )
    return road_index
