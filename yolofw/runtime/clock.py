"""How long the current command has been running."""

import time

_started = time.monotonic()


def restart() -> None:
    global _started
    _started = time.monotonic()


def elapsed() -> float:
    return time.monotonic() - _started
