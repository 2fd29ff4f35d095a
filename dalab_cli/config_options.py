"""The options of the commands that take a config."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from .arguments import allow_local_imports

ConfigFile = Annotated[Path, Argument(help="A config file, or a shipped one such as gta5/dacs_r18.py.")]
CfgOptions = Annotated[list[str] | None, Option(metavar="KEY=VALUE ...", help="Override config keys.")]
Amp = Annotated[
    bool | None, Option(help="Mixed precision where the hardware has it (the default), or float32.")
]


def parse_config_options(assignments: list[str] | None, amp: bool | None) -> dict[str, Any]:
    """Return the overrides of `--cfg-options` and `--amp`, by dotted config key."""
    for assignment in assignments or []:
        if "=" not in assignment:
            raise BadParameter(f"'{assignment}' is not KEY=VALUE.", param_hint="--cfg-options")
    from mmengine.config import DictAction

    from dalab.utils.errors import prefix_config_errors

    allow_local_imports()  # for the config's `custom_imports`
    options = {} if amp is None else {"fast.precision": "auto" if amp else "float32"}
    for assignment in assignments or []:
        key, _, value = assignment.partition("=")
        with prefix_config_errors(key):
            options[key] = DictAction._parse_iterable(value)
    return options
