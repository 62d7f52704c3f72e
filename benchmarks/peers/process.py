"""Running a driver without a network, and measuring it from outside."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.peers.job import RESULT_FILE, Job

_POLL_SECONDS = 0.25
_LOG_LINES_SHOWN = 12


class Measured(NamedTuple):
    seconds: list[float]  # of each timed step, or of the whole command
    peak_bytes: int


class FailedError(Exception):
    pass


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For the copies of the data and the programs' folders. It is also yolofw's cache, so the user's is untouched."""
    with tempfile.TemporaryDirectory(prefix="yolofw-peers-") as scratch:
        os.environ["YOLOFW_CACHE"] = scratch
        yield Path(scratch)


def run(python: Path, driver: str, job: Job, folder: Path) -> Measured:
    """`folder` is the program's working folder and its home."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [python, "-m", "benchmarks.peers.drivers", driver, json.dumps(asdict(job))]
    started, log_file = time.perf_counter(), folder / "log.txt"
    with log_file.open("w") as log:
        process = psutil.Popen(
            ["unshare", "--map-root-user", "--net", *command],
            cwd=folder,
            env=_environment(folder, job.threads),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        peak = _peak_until_exit(process)
        whole = time.perf_counter() - started
    finally:
        with suppress(ProcessLookupError):  # loader workers outlive a program that was stopped
            os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        ending = log_file.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        raise FailedError("\n".join([f"{driver} ended with status {process.returncode}:", *ending]))
    result = folder / RESULT_FILE
    return Measured(json.loads(result.read_text()) if result.exists() else [whole], peak)


def _environment(folder: Path, threads: int) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "HOME": str(folder),
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": str(threads),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLOv5_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(folder),
        "YOLOV5_CONFIG_DIR": str(folder),
        # Shared, since a user does not wait for matplotlib's font list at each start.
        "MPLCONFIGDIR": str(folder.parent / "matplotlib"),
    }


def _peak_until_exit(process: psutil.Popen) -> int:
    """The kernel's high-water mark for the program, plus the most that its children held of their own."""
    own = children = 0
    while True:
        with suppress(psutil.Error, OSError):
            marks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            own = max([own, *(1024 * int(mark) for mark in marks)])
            held = sum(child.memory_full_info().uss for child in process.children(recursive=True))
            children = max(children, held)
        with suppress(psutil.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return own + children
