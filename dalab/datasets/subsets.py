"""Selecting a dataset's frames by name."""

import fnmatch
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..io.frame_lists import read_frame_list
from ..utils.errors import InputError, check_choice

Subset = str | Path | float | Mapping[str, int] | None


@dataclass(frozen=True)
class FrameSelection:
    """The options of `RoadScenes` that select frames."""

    match: str = "*"
    exclude: str = ""
    subset: Subset = None
    subset_seed: int = 0
    rest: bool = False

    def select_names(self, names: Collection[str], unusable_names: Collection[str]) -> list[str]:
        """Return the selected `names` in sorted order. A list file may also name `unusable_names`."""
        candidates = [
            name
            for name in sorted(names)
            if fnmatch.fnmatchcase(name, self.match)
            and not fnmatch.fnmatchcase(name, self.exclude)
            and name not in unusable_names
        ]
        if isinstance(self.subset, str | Path):
            subset_names = read_frame_list(Path(self.subset).expanduser(), list(names))
        else:
            subset_names = set(
                _sample_subset(candidates, self.subset, self.subset_seed) if candidates else []
            )
        return [name for name in candidates if (name in subset_names) != self.rest]


def _sample_subset(names: list[str], subset: float | Mapping[str, int] | None, seed: int) -> list[str]:
    if subset is None:
        return names
    if isinstance(subset, Mapping):
        for key in subset:
            check_choice(dict.fromkeys(["start", "stop", "step"]), key, "key of `subset`")
        return names[subset.get("start") : subset.get("stop") : subset.get("step")]
    is_fraction = isinstance(subset, float)
    if not 0 < subset <= (1 if is_fraction else len(names)):
        raise InputError(f"`subset` is a fraction up to 1.0 or a count up to {len(names)}, not {subset}.")
    count = max(1, round(subset * len(names))) if is_fraction else int(subset)
    # Ordering by a hash keeps a subset the same across library versions.
    return sorted(names, key=lambda name: hashlib.sha1(f"{seed}/{name}".encode()).digest())[:count]
