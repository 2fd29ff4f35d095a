"""The result of `dalab check`: what was understood of each dataset, and what is wrong with it."""

from collections import Counter
from dataclasses import dataclass, field, replace

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..io.classes import ClassSet
from .road_scenes import RoadScenes


@dataclass(frozen=True)
class DatasetSummary:
    """How one pair of images and labels was read.

    Attributes:
        label_format: The detected format, its encodings and what the values mean; empty without labels.
        pairing_rule: How labels were found for the frames.
        pixel_counts: The pixels of each class by name, and under None those that are ignored.
        skipped: A line for each kind of file that was skipped without a warning.
    """

    images: str
    frame_count: int
    classes: ClassSet
    labels: str = ""
    label_format: str = ""
    pairing_rule: str = ""
    pixel_counts: dict[str | None, int] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    @classmethod
    def from_dataset(cls, dataset: RoadScenes) -> "DatasetSummary":
        statistics = dataset.scan()
        source = dataset.listing.source
        skipped = dataset.listing.skipped.describe(is_expected=True)
        summary = cls(dataset.title, len(statistics.frames), dataset.classes, skipped=skipped)
        label = dataset.frames[0].label if dataset.frames else None
        if source is None or label is None:
            return summary
        encodings = Counter(frame.encoding for frame in statistics.frames.values())
        encoding_text = ", ".join(encoding for encoding, _ in encodings.most_common()) or "values"
        counts = statistics.pixel_counts.sum(0).tolist()
        return replace(
            summary,
            labels=str(source.origin),
            label_format=f"{source.format_name}; {encoding_text}, read as {label.decoder.description}",
            pairing_rule=dataset.listing.pairing_rule,
            pixel_counts=dict(zip([*dataset.classes.names, None], counts, strict=True)),
            skipped=skipped + source.skipped.describe(is_expected=True),
        )

    def _build_class_table(self) -> Table:
        table = Table("class", "id", "colour", "pixels", "share", box=box.SIMPLE_HEAD)
        for index in (1, 3, 4):
            table.columns[index].justify = "right"
        total = max(1, sum(self.pixel_counts.values()))
        ids = [*map(str, self.classes.ids), ""]
        colours = [f"#{bytes(colour).hex()}" for colour in self.classes.palette]
        swatches = [Text.assemble(("  ", f"on {colour}"), f" {colour}") for colour in colours]
        for (name, count), class_id, swatch in zip(
            self.pixel_counts.items(), ids, [*swatches, Text()], strict=True
        ):
            table.add_row(
                Text(name or "(ignored)"), class_id, swatch, str(count), f"{100 * count / total:.2f}%"
            )
        return table

    def __rich__(self) -> Group:
        lines = [f"Images:  {self.images} ({self.frame_count} frame(s))"]
        if self.labels:
            lines += [
                f"Labels:  {self.labels}",
                f"Format:  {self.label_format}",
                f"Pairing: {self.pairing_rule}",
            ]
        text = _build_unwrapped_text([*lines, *self.skipped])
        return Group(text, self._build_class_table()) if self.labels else Group(text)


def _build_unwrapped_text(lines: list[str]) -> Text:
    """Keep each path on one line, so that it can be copied and searched for."""
    return Text("\n".join(lines), overflow="ignore", no_wrap=True)


@dataclass
class Findings:
    """The result of a dataset check. `rich` prints it.

    Attributes:
        frames: The number of usable frames.
        faults: The errors. Each names its file and the fix.
        warnings: What was skipped or ignored, or may harm training.
        datasets: How each pair of images and labels was read.
    """

    frames: int = 0
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    datasets: list[DatasetSummary] = field(default_factory=list, repr=False)

    def __rich__(self) -> RenderableType:
        total = (
            f"{self.frames} usable frame(s), {len(self.faults)} fault(s), {len(self.warnings)} warning(s)."
        )
        warning_lines = [f"Warning: {message}" for message in self.warnings]
        return Group(*self.datasets, _build_unwrapped_text([*self.faults, *warning_lines, total]))
