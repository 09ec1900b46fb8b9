"""The cores and memory that this job was granted, which on a cluster is far less than the node has."""

import contextlib
import math
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from kmr.platform.system import machine_memory

_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
_MEGABYTE = 1 << 20
OWN_PROCESS = {"OPENBLAS_NUM_THREADS": "1"}
"""For a process that is kmr's alone. BLAS would start a thread for each core of the node, and give them no work."""


def available_threads(root: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if cores := _scheduler_cores():
        limits.append(cores)
    for group in _cgroups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def available_memory(root: Path = Path("/")) -> int:
    """Bytes: the least of the job's limits and of what the machine has free, shared among the tasks of an `srun`."""
    shared = [machine_memory()]
    shared += [int(line.split()[1]) * 1024 for line in _lines(root / "proc/meminfo") if line.startswith("MemAvailable")]
    own: list[int] = []
    for group in _cgroups(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            (own if group.name.startswith("task_") else shared).extend(_numbers(group / name))
    if per_node := _variable("SLURM_MEM_PER_NODE"):
        shared.append(per_node * _MEGABYTE)
    elif per_core := _variable("SLURM_MEM_PER_CPU"):
        own.append(per_core * (_scheduler_cores() or 1) * _MEGABYTE)
    return min([min(shared) // _tasks_on_node(), *own])


def reserved_address_space() -> int:
    """Bytes that count against `address_space_limit` but hold no memory, such as libraries that are only mapped."""
    words = " ".join(_lines(Path("/proc/self/statm"))).split()
    return (int(words[0]) - int(words[1])) * mmap.PAGESIZE if words else 0


def _scheduler_cores() -> int | None:
    for name in _CORE_VARIABLES:
        if cores := _variable(name):
            return max(1, cores // _tasks_on_node()) if name == "SLURM_CPUS_ON_NODE" else cores
    return None


def _tasks_on_node() -> int:
    """How many tasks `srun` has started here, from a list such as `4(x2),3`. A batch script itself runs only once."""
    listed = os.environ.get("SLURM_TASKS_PER_NODE", "") if "SLURM_STEP_ID" in os.environ else ""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", listed))
    counts = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))] or [1]
    return max(1, counts[min(_variable("SLURM_NODEID") or 0, len(counts) - 1)])


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups, v1 or v2, and their ancestors: a scheduler sets limits on the job, above the task."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, path = root / "sys/fs/cgroup" / (controllers and controller), Path(group.lstrip("/"))
            yield from (mount / folder for folder in (path, *path.parents))


def _lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text().splitlines()
    return []


def _numbers(*paths: Path) -> list[int]:
    """The files' integers, or none if any word is not one, as `max` and `-1` stand for no limit."""
    words = [word for path in paths for line in _lines(path) for word in line.split()]
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
