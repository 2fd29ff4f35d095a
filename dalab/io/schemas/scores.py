"""Schemas of the JSON that `--json` writes, and of a run's `metrics.json`. Scores are in percent."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, StrictFloat

from .base import Schema, VersionedSchema, read_json


class DomainScores(Schema):
    """The scores of one domain: each class's IoU, and under every other key a mean. None is undefined."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, StrictFloat | None]

    class_ious: dict[str, StrictFloat | None] = Field(alias="IoU")

    def get_mean_scores(self) -> dict[str, float]:
        """Return the defined means over classes, such as 'mIoU' and 'aAcc', by name."""
        return {name: value for name, value in self.__pydantic_extra__.items() if value is not None}


class ScoresRecord(VersionedSchema):
    """The scores of every domain. The file also repeats the first domain's keys at its top level."""

    domains: dict[str, DomainScores]


def read_scores(path: Path) -> ScoresRecord:
    """Read a `metrics.json`, or the `--json` file of `test`, `score` or `consistency`.

    Raises:
        InputError: If the file is damaged or has another format version.
    """
    return read_json(path, ScoresRecord)


class ComparisonRecord(VersionedSchema):
    """The `--json` file of `compare`: the name of the score, and the fields of each run group."""

    score: str
    groups: list[dict[str, Any]]


class ProfileRecord(VersionedSchema):
    """The `--json` file of `profile`. See `dalab.deployment.profiling.Profile` for the fields."""

    name: str
    size: tuple[int, int]
    runs_on: str
    parameters: int
    flops: int | None
    milliseconds: float
    peak_bytes: int
