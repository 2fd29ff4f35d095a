"""Suppressing the diagnostic output of the ONNX exporter and the quantiser."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr


@contextmanager
def suppress_diagnostics() -> Iterator[None]:
    """Discard logs, warnings and stderr, which address a network's author. Parity checks find real errors."""
    previous_level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(previous_level)
