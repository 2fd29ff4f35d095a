"""What defines a labelling job, and whether a stored label set was made by the same job."""

import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..io.classes import ClassSet
from ..io.clips import Clip
from ..io.content_hash import compute_files_hash, compute_json_hash
from ..io.label_set import LabelSet
from ..io.schemas.label_set import LABEL_SET_ENTRIES, LabelSetManifest
from ..io.schemas.outputs import OutputRecord
from ..utils.errors import check_ratio

INPUT_KEY = "input files"
LEGACY_INPUT_HASH_LENGTH = 40  # version 0.1.0 stored a SHA-1 of file names, sizes and modification times


def compute_repr_hash(value: object) -> str:
    """Return the SHA-1 of `repr(value)`, the form in which a manifest's job stores long lists."""
    return hashlib.sha1(repr(value).encode()).hexdigest()


def has_legacy_input_hash(manifest: LabelSetManifest) -> bool:
    """Return whether dalab 0.1.0 wrote `manifest`, which then does not identify the input by content."""
    return len(str(manifest.job.get(INPUT_KEY))) == LEGACY_INPUT_HASH_LENGTH


@dataclass
class LabellingJob:
    """Everything that the files of a label set depend on.

    Attributes:
        options: The command's name and settings, under their keys in the manifest.
        source_files: The files besides those of `clips`: weights, keyframe labels and depth maps.
        threshold, keep: See `choose_thresholds`.
        model_hash: The content hash of the models, if there are any.
    """

    clips: Sequence[Clip]
    classes: ClassSet
    options: dict[str, Any]
    source_files: Sequence[Path]
    threshold: float
    keep: float
    model_hash: str | None = None

    def __post_init__(self) -> None:
        check_ratio(threshold=self.threshold, keep=self.keep)

    def _list_input_files(self) -> list[Path]:
        return [*self.source_files, *(path for clip in self.clips for path in clip.files.values())]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The manifest's `job`. The first access reads every input file."""
        settings = {
            **self.options,
            "threshold": self.threshold,
            "keep": self.keep,
            INPUT_KEY: compute_json_hash([self.model_hash, compute_files_hash(self._list_input_files())]),
            "frame names": compute_repr_hash([list(clip.files) for clip in self.clips]),
        }
        return json.loads(json.dumps(settings))

    def build_record(self) -> OutputRecord:
        """Return the job's record for the output directory."""
        return OutputRecord(
            command=self.options["command"],
            entries=LABEL_SET_ENTRIES,
            classes=self.classes.to_json(),
            model_hash=self.model_hash,
            input_hash=self.settings[INPUT_KEY],
        )

    def build_manifest(self, shard_count: int) -> LabelSetManifest:
        """Return the manifest of a set that has no frames yet."""
        return LabelSetManifest(
            complete=False, job=self.settings, classes=self.classes.to_json(), faults=[], shares=shard_count
        )

    def list_changes(self, label_set: LabelSet, manifest: LabelSetManifest, overwrite: bool) -> list[str]:
        """Return the names of the settings and inputs in which this job differs from the manifest's."""
        settings = dict(self.settings)
        is_legacy = has_legacy_input_hash(manifest)
        if is_legacy:
            settings[INPUT_KEY] = self._compute_legacy_input_hash()
            settings.pop("label format", None)  # its signature was computed differently
        changes = [key for key, value in settings.items() if manifest.job.get(key, value) != value]
        stored_classes = [manifest.classes.get("names"), manifest.classes.get("ids")]
        if stored_classes != [list(self.classes.names), list(self.classes.ids)]:
            changes.append("classes")
        if is_legacy and changes == [INPUT_KEY] and not (manifest.complete or overwrite):
            warnings.warn(
                f"{label_set.path} was started by dalab 0.1.0, which stored no content hashes, and the input "
                "files have other sizes or modification times. Continuing as if they were copies.",
                stacklevel=2,
            )
            return []
        record = label_set.output.read_record()
        if record and record.model_hash != self.model_hash:
            return ["model weights" if key == INPUT_KEY else key for key in changes]
        return changes

    def _compute_legacy_input_hash(self) -> str:
        statuses = [(path.name, path.stat()) for path in self._list_input_files() if path.exists()]
        return compute_repr_hash([(name, status.st_size, int(status.st_mtime)) for name, status in statuses])
