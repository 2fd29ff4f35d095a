"""The options of `fit` that replace parts of its automatic plan."""

from dataclasses import asdict, dataclass
from typing import Any

from ..io.images import check_scale
from ..runs.config import get_enabled_entries
from ..runs.run_directory import RunDirectory
from ..utils.errors import InputError
from .budget import TOKEN_CELL_SIZE

MAX_SCALE_TOKEN_COUNT = 2**15  # a 2048x1024 frame


@dataclass(frozen=True)
class FitControls:
    """The arguments `init`, `steps` and `scale` of `dalab.fit`. None leaves each to the plan."""

    init: str | None = None
    steps: int | None = None
    scale: list[int] | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and (not isinstance(self.steps, int) or self.steps < 1):
            raise InputError(f"`steps` must be a positive integer, not {self.steps}.")
        max_pixel_count = MAX_SCALE_TOKEN_COUNT * TOKEN_CELL_SIZE**2
        scale = check_scale(self.scale)
        if scale and (scale[0] * scale[1] > max_pixel_count or min(scale) < TOKEN_CELL_SIZE):
            raise InputError(
                f"`scale` must have sides of at least {TOKEN_CELL_SIZE}, and at most {max_pixel_count:,} "
                f"pixels; not {scale}."
            )

    def to_request(self) -> dict[str, Any]:
        """Return the given options, as `planned_by.fit` stores them."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def build_init_options(self) -> dict[str, Any]:
        """Return the config keys that load the weights of `init`."""
        return {"load_from": self.init, "load_new_classes": True} if self.init else {}

    def read_init_encoder(self) -> str | None:
        """Return the encoder of the run `init`, or None without one."""
        if self.init is None:
            return None
        config, _ = RunDirectory(self.init).read()
        if "fit" not in get_enabled_entries(config, "planned_by"):
            raise InputError(f"`init` must be a run of `dalab fit`, but {self.init} is not.")
        return str(config["model"]["backbone"]["pretrained"])
