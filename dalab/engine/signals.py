"""Deferring SIGTERM and SIGINT until the run is saved."""

import signal
import threading
from typing import Any, NoReturn

from ..utils.distributed import all_reduce_max

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class SignalHandler:
    """A context manager within which a stop signal is only recorded. A second SIGINT interrupts at once."""

    def __init__(self) -> None:
        self.local_signal = 0
        self.global_signal = 0  # the highest signal number that any process received
        self.previous_handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        for number in STOP_SIGNALS:
            # An ignored signal, as SIGINT is for a background job, stays ignored.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self.previous_handlers[number] = signal.signal(number, self._record_signal)

    def __exit__(self, *exception_info: object) -> None:
        for number, handler in self.previous_handlers.items():
            signal.signal(number, handler)

    def _record_signal(self, number: int, frame: object) -> None:
        if self.local_signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.local_signal = number

    def is_stop_requested(self) -> bool:
        """Return whether any process received a signal. Every process must call it after the same step."""
        self.global_signal = all_reduce_max(self.local_signal)
        return bool(self.global_signal)

    def raise_deferred_signal(self) -> NoReturn:
        """Raise `KeyboardInterrupt` for SIGINT, or exit with the shell's status for the signal."""
        if self.global_signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + self.global_signal)


def ignore_signals_in_worker(worker_id: int) -> None:
    """A terminal or a job scheduler also signals the loader's workers, which the step still needs."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
