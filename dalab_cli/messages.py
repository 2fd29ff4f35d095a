"""Printing the library's results and messages on the command line."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def replace_parameters_with_flags(message: str, parameters: Iterable[Any]) -> str:
    """Replace each backquoted parameter name in `message` with the command's flag for it.

    The library names Python parameters, such as `label_format`. Any other name, such as a config key, is
    left unchanged.

    Args:
        parameters: The arguments and options of the invoked command.
    """
    flags = {option.name: option.opts[0] for option in parameters if option.opts[0].startswith("--")}
    return re.sub(r"`(\w+)`", lambda match: flags.get(match[1], match[0]), message)


def check_report_paths(json_path: Path | None, csv_path: Path | None = None) -> None:
    """Raise before the slow work if a report would replace a file that dalab did not write."""
    from dalab.evaluation.output_files import check_csv_output, check_json_output

    if json_path:
        check_json_output(json_path)
    if csv_path:
        check_csv_output(csv_path)


def print_result(result: Any, json_path: Path | None = None, csv_path: Path | None = None) -> None:
    """Print a string or a report in the main process, and write the report to the given files."""
    from mmengine.dist import is_main_process

    from dalab.utils.console import result_console

    if not is_main_process():
        return
    result_console.print(result, soft_wrap=isinstance(result, str))
    if json_path:
        result.write_json(json_path)
    if csv_path:
        result.write_csv(csv_path)
