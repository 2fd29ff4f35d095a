"""The consoles that progress bars, tables and log messages share."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Results go to stdout and all other output to stderr. Markup is disabled, so that brackets and colons in
# file and class names are printed verbatim.
result_console = Console(markup=False, emoji=False, highlight=False)
message_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def create_progress_bar(visible: bool = True) -> Progress:
    """Return a transient progress bar, which is drawn only if `visible` and stderr is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=message_console,
        transient=True,
        refresh_per_second=2,
        disable=not (visible and message_console.is_terminal),
    )
