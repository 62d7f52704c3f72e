"""The cores and memory that this process may use: a container or a Slurm job gets less than the machine has."""

import math
import os
from pathlib import Path

import psutil

_MEMBERSHIP, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the usage, and the part of the usage that is only cached files, in cgroups v2 and v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def usable_cores() -> int:
    """The fewest cores that the affinity mask, the control groups' quotas and Slurm allow."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if quota and quota[0].isdigit():
            limits.append(int(quota[0]) / int(quota[1]))
    if slurm_cores := _slurm("CPUS_ON_NODE"):
        limits.append(slurm_cores)
    return math.ceil(min(limits))


def usable_memory() -> int:
    """The bytes that are still free within the machine's, the control groups' and Slurm's limits."""
    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for limit_file, usage_file, cached_key in _MEMORY_FILES:
            limit, usage, counts = (_words(group / name) for name in (limit_file, usage_file, "memory.stat"))
            if limit and usage and limit[0].isdigit():
                cached = dict(zip(counts[::2], counts[1::2], strict=True)).get(cached_key, 0)
                free.append(int(limit[0]) - int(usage[0]) + int(cached))
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        free.append(megabytes * 2**20 - psutil.Process().memory_info().rss)
    return max(min(free), 0)


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's control group and of those around it, any of which may set a limit."""
    folders = []
    for line in _MEMBERSHIP.read_text(encoding="utf-8").splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            folders += [_CONTROL_GROUPS / controllers / group for group in (own, *own.parents)]
    return folders


def _words(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8").split() if os.access(file, os.R_OK) else []


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0
