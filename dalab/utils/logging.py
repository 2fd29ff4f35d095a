"""Routing MMEngine's log messages to the shared console."""

import logging
from typing import Any

from mmengine.logging import MMLogger

from .console import message_console


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message_console.print(record.getMessage())


def get_quiet_logger(name: str, **options: Any) -> MMLogger:
    """Return MMEngine's logger `name`, which prints only warnings and errors, above any progress bar.

    Args:
        options: Arguments of `MMLogger`, used only if the logger is new. A `log_file` gets every message.
    """
    if MMLogger.check_instance_created(name):
        logger = MMLogger.get_instance(name)
    else:
        logger = MMLogger.get_instance(name, **options)
    file_handlers = [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
    logger.handlers = [*file_handlers, _ConsoleHandler(logging.WARNING)]
    return logger
