"""What the user reads while a command runs. Library code logs; only the command line shows the log."""

import errno
import logging
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

log = logging.getLogger("yolofw")

# File and class names are the user's text, never markup.
_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LOG_LINES = 60


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            _console.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)
        except OSError as error:
            if error.errno != errno.EIO:  # the terminal has been closed, and a run has yet to save
                raise


def show_log(*, quiet: bool = False) -> None:
    log.handlers = [_ConsoleHandler()]
    log.propagate = False
    log.setLevel(logging.ERROR if quiet else logging.INFO)


def command_line(*arguments: str) -> str:
    """`arguments` quoted for this system's shell, for a hint that the user will paste."""
    return subprocess.list2cmdline(arguments) if sys.platform == "win32" else shlex.join(arguments)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is aligned left and the others right."""
    if not log.isEnabledFor(logging.INFO):
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console.print(table, soft_wrap=False)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yields `update(fraction_done, note)`: a bar on a terminal, and a line a minute in a log file."""
    if not (sys.stdout.isatty() and log.isEnabledFor(logging.INFO)):
        yield _occasional_lines(title)
        return
    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = (TextColumn(title, markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, note_column, console=_console, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=1, note="")
        yield lambda fraction, note: bar.update(task, completed=fraction, note=note)


def _occasional_lines(title: str) -> Callable[[float, str], None]:
    last_line = time.monotonic()

    def update(fraction: float, note: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            log.info("%s %.0f%% %s", title, 100 * fraction, note)

    return update
