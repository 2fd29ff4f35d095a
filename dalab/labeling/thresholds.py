"""Choosing confidence thresholds from each class's confidence histogram, and reporting what they keep."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from ..io.classes import ClassSet
from ..io.schemas.label_set import ClassCoverage
from ..ops.confusion import count_values

CONFIDENCE_LEVEL_COUNT = 256  # confidence is stored in a byte


def create_empty_counts() -> np.ndarray:
    """Return zeros in the shape of `count_confidence`'s result."""
    return np.zeros((256, CONFIDENCE_LEVEL_COUNT), np.int64)


def count_confidence(label: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return (256, CONFIDENCE_LEVEL_COUNT) pixel counts, by label value and confidence level."""
    return count_values([label, confidence], CONFIDENCE_LEVEL_COUNT)


def choose_thresholds(counts: np.ndarray, threshold: float, keep: float) -> np.ndarray:
    """Return each class's minimum confidence level, by class-balanced self-training (Zou et al. 2018).

    One threshold for all classes would leave almost nothing of those that the teacher is uncertain about.

    Args:
        counts: (C, CONFIDENCE_LEVEL_COUNT) pixel counts.
        threshold: The confidence, from 0 to 1, that a pixel needs.
        keep: A class's threshold is lowered until it keeps this fraction of the class's pixels.
    """
    counts_at_or_above = counts[:, ::-1].cumsum(1)[:, ::-1]
    max_levels = (counts_at_or_above >= keep * counts_at_or_above[:, :1]).sum(1) - 1
    return np.minimum(max_levels, int(np.ceil(threshold * (CONFIDENCE_LEVEL_COUNT - 1))))


def compute_coverage(
    counts: np.ndarray, thresholds: np.ndarray, classes: ClassSet
) -> dict[str, ClassCoverage]:
    """Return, by class name, the pixel counts before and after applying `thresholds`."""
    return {
        name: ClassCoverage(
            pixels=int(histogram.sum()), kept=int(histogram[level:].sum()), least_confidence=int(level)
        )
        for name, histogram, level in zip(classes.names, counts, thresholds, strict=False)
    }


@dataclass
class Coverage:
    """A summary of a label set. `rich` prints it as a table.

    Attributes:
        folder: The label set's directory.
        frames: Its frame count.
        classes: By class name: its count of `pixels`, the count `kept`, and the confidence threshold
            `least_confidence`, from 0 to 255.
    """

    folder: Path
    frames: int
    classes: dict[str, dict[str, int]]

    @property
    def kept(self) -> float:
        """The fraction of the labelled pixels that reached their class's threshold."""
        return sum(row["kept"] for row in self.classes.values()) / max(1, self._count_pixels())

    def _count_pixels(self) -> int:
        return sum(row["pixels"] for row in self.classes.values())

    def __rich__(self) -> Table:
        table = Table("class", "% of pixels", "% kept", "threshold", box=box.SIMPLE_HEAD)
        for column in table.columns[1:]:
            column.justify = "right"
        pixel_count = max(1, self._count_pixels())
        for name, row in self.classes.items():
            cells = ["-", "-"]
            if row["pixels"]:
                cells = [f"{100 * row['kept'] / row['pixels']:.1f}", f"{row['least_confidence'] / 255:.2f}"]
            table.add_row(Text(name), f"{100 * row['pixels'] / pixel_count:.2f}", *cells)
        table.add_section()
        table.add_row("all", "", f"{100 * self.kept:.1f}", "")
        return table
