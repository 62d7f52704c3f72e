"""Ctrl-C and SIGTERM as requests to stop after the current step."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from yolofw.errors import YolofwError

_ECHO_SECONDS = 0.5  # a launcher such as torchrun passes on a Ctrl-C that the terminal has already sent


class StoppedError(YolofwError):
    def __init__(self, message: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the list of signals received. A second Ctrl-C stops at once."""
    received: list[int] = []
    first_at = 0.0

    def note(number: int, _frame: object) -> None:
        nonlocal first_at
        first_at = first_at or time.monotonic()
        if number == signal.SIGINT and time.monotonic() - first_at > _ECHO_SECONDS:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
