"""How much memory this process may take before it is killed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # In versions 2 and 1 of cgroups.


class MemoryLimit(NamedTuple):
    size: int
    holder: str


@cache
def memory_limit() -> MemoryLimit:
    """The smallest of the machine's, the container's and the Slurm job's memory limits, in bytes."""
    limits = [MemoryLimit(psutil.virtual_memory().total, "this machine")]
    limits += [MemoryLimit(size, "this container or job") for size in (*_cgroup_limits(), _slurm_limit())]
    return min(limit for limit in limits if limit.size > 0)


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's cgroup and its ancestors. A container may see its own as the root."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in LIMIT_FILES:
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    yield int((CGROUPS / controller / folder / LIMIT_FILES[controller]).read_text())


def _slurm_limit() -> int:
    """The Slurm job's memory limit, or 0 if it has none. Some clusters enforce it without cgroups."""
    texts = (os.environ.get(f"SLURM_{name}", "") for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"))
    per_node, per_cpu, cpus = (int(text) if text.isdecimal() else 0 for text in texts)
    return 2**20 * (per_node or per_cpu * cpus)
