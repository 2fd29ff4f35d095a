"""Tiny images with their labels, and the directory layouts in which tools export them."""

import numpy as np
from PIL import Image

from dalab.datasets import RoadScenes
from tests.utils.datasets import save_image

CLASS_NAMES = ["background", "road", "car"]
CLASS_COLOURS = np.array([(0, 0, 0), (200, 100, 50), (40, 90, 220)], np.uint8)
FRAME_COUNT = 2
PIXEL_COUNTS = {"background": 3072, "road": 2688, "car": 384, None: 0}  # of both frames


def build_label(frame_index):
    label = np.zeros((48, 64), np.uint8)
    label[24:] = 1
    label[28:40, 8 + 8 * frame_index : 24 + 8 * frame_index] = 2
    return label


def build_image(frame_index, label=None):
    """Return a noisy RGB image whose regions follow `label`, by default that of `build_label`."""
    label = build_label(frame_index) if label is None else label
    colours = np.array([(120, 160, 210), (90, 90, 90), (180, 40, 40)])
    noise = np.random.default_rng(frame_index).integers(-30, 31, (*label.shape, 3))
    return (colours[label] + noise).astype(np.uint8)


def write_images(root, pattern):
    """Write the frames to `pattern`, which is formatted with the frame index."""
    for frame_index in range(FRAME_COUNT):
        save_image(root / pattern.format(frame_index), build_image(frame_index))


def write_masks(root, pattern, values=None):
    """Write the labels to `pattern`. `values` holds the id or colour of each class."""
    table = np.array([0, 1, 2] if values is None else values, np.uint8)
    for frame_index in range(FRAME_COUNT):
        save_image(root / pattern.format(frame_index), table[build_label(frame_index)])


def write_with_orientation(path, pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, exif=exif)


def write_label_map(directory):
    rows = [f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in zip(CLASS_NAMES, CLASS_COLOURS, strict=True)]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "labelmap.txt").write_text("".join(rows))


def load_labels(images, labels, classes=CLASS_NAMES, **options):
    dataset = RoadScenes(classes, images=images, labels=labels, **options)
    return [dataset.load(index)["label"] for index in range(len(dataset))]
