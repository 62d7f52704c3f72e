"""Limits that a container, a Slurm job or an affinity mask sets."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from yolofw.runtime import machine
from yolofw.runtime.ranks import Ranks
from yolofw.training import defaults
from yolofw.training.settings import TrainSettings

GB = 2**30


@pytest.fixture
def big_machine(tmp_path, monkeypatch):
    """64 cores and 512 GB. Returns a function that writes this process's control groups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=512 * GB))
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


CONTAINER = {
    "membership": "0::/",
    "cpu.max": "350000 100000",
    "memory.max": 32 * GB,
    "memory.current": 30 * GB,
    "memory.stat": f"anon {2 * GB}\ninactive_file {28 * GB}",
}
LIMIT_ON_A_PARENT = {
    "membership": "0::/job/step",
    "job/cpu.max": "400000 100000",
    "job/memory.max": 32 * GB,
    "job/memory.current": 2 * GB,
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
    "job/step/memory.current": GB,
}
VERSION_1 = {
    "membership": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc",
    "cpu,cpuacct/cpu.cfs_quota_us": 400000,
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
    "memory/memory.limit_in_bytes": 32 * GB,
    "memory/memory.usage_in_bytes": 3 * GB,
    "memory/memory.stat": f"total_inactive_file {GB}",
}
UNLIMITED = VERSION_1 | {"cpu,cpuacct/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 2**63 - 4096}


@pytest.mark.parametrize(
    ("files", "cores", "gigabytes"),
    [(CONTAINER, 4, 30), (LIMIT_ON_A_PARENT, 4, 30), (VERSION_1, 4, 30), (UNLIMITED, 64, 512), ({}, 64, 512)],
)
def test_control_groups_limit_the_workers_and_the_cache(big_machine, files, cores, gigabytes):
    big_machine(files)
    assert (machine.usable_cores(), machine.usable_memory()) == (cores, gigabytes * GB)
    assert defaults.workers(TrainSettings(), Ranks()) == min(cores, 16)
    assert defaults.cache_bytes(TrainSettings(), Ranks()) == gigabytes * GB / 4


@pytest.mark.usefixtures("big_machine")
@pytest.mark.parametrize("memory", [("SLURM_MEM_PER_NODE", "32768"), ("SLURM_MEM_PER_CPU", "4096")])
def test_slurm_limits_them_too(monkeypatch, memory):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    monkeypatch.setenv(*memory)
    assert machine.usable_cores() == 8
    assert machine.usable_memory() == pytest.approx(32 * GB - psutil.Process().memory_info().rss, rel=0.01)


@pytest.mark.usefixtures("big_machine")
def test_so_does_the_affinity_mask(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 5})
    assert machine.usable_cores() == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only PyTorch's Linux builds use GNU OpenMP")
@pytest.mark.parametrize(("chosen", "spins"), [({}, 1000), ({"OMP_WAIT_POLICY": "PASSIVE"}, 0)])
def test_the_program_sets_how_threads_wait_before_openmp_starts(chosen, spins):
    inherited = {name: value for name, value in os.environ.items() if name not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    command, environment = (
        [sys.executable, "-m", "yolofw", "train"],
        inherited | chosen | {"OMP_DISPLAY_ENV": "VERBOSE"},
    )
    assert (
        f"GOMP_SPINCOUNT = '{spins}'" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    )
