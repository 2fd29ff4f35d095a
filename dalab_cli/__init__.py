"""The `dalab` command: argument parsing and printing only.

It is a separate package, because importing `dalab` loads torch and `--help` should be instant. Each command
imports `dalab` only after its arguments have been parsed.
"""

import atexit
import gc
import sys
import warnings

import typer.main

from .arguments import PAIRED_FLAGS
from .commands import app
from .messages import replace_parameters_with_flags


def expand_multi_value_flags(arguments: list[str]) -> list[str]:
    """Repeat the flag before each value of `--cfg-options a=1 b=2` and `--labelled images labels`.

    Typer takes one value for each occurrence of a repeatable option.
    """
    expanded: list[str] = []
    for index, argument in enumerate(arguments):
        is_value = not argument.startswith("-")
        if is_value and "=" in argument and expanded[-2:-1] == ["--cfg-options"]:
            expanded.append("--cfg-options")
        if is_value and index > 1 and arguments[index - 2] in PAIRED_FLAGS:
            expanded.append(arguments[index - 2])
        expanded.append(argument)
    return expanded


def main(*command: str) -> None:
    """Run the command line. The scripts in `tools/` pass their command's name."""
    atexit.register(gc.freeze)  # otherwise the final collection spends seconds on torch's modules
    arguments = [*command, *expand_multi_value_flags(sys.argv[1:])]

    def format_message(message: object) -> str:
        invoked_command = typer.main.get_group(app).commands.get(next(iter(arguments), ""))
        return replace_parameters_with_flags(str(message), invoked_command.params if invoked_command else [])

    warnings.formatwarning = lambda message, *_, **__: f"Warning: {format_message(message)}\n"
    # MMSegmentation's heads warn about settings that dalab chooses on purpose.
    warnings.filterwarnings("ignore", module=r"mmseg\.|mmcv\.")
    try:
        app(arguments, prog_name="dalab")
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        from dalab import InputError
        from dalab.utils.device import is_out_of_memory

        if is_out_of_memory(error):
            sys.exit("Error: out of memory. Give a smaller --scale, or smaller frames.")
        if not isinstance(error, InputError | OSError):
            raise
        sys.exit(f"Error: {format_message(error)}")
