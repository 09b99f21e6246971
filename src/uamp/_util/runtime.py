"""`uamp.using`: how much memory an analysis may take, and where it runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from uamp.errors import TooLarge, UampError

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


DEVICES = ("cpu", "gpu", "jax-cpu")
COMFORTABLE_BYTES = 2.5e9  # Without a budget, work that can be divided stays below this.


@dataclass(frozen=True)
class Runtime:
    memory_gb: float | None
    device: str

    @property
    def most_bytes(self) -> float:
        """Work that cannot be divided any further is refused above this."""
        return min(memory_limit().size, 1e9 * (self.memory_gb or float("inf")))

    @property
    def usual_bytes(self) -> float:
        """The size above which work is split into chunks."""
        return self.most_bytes if self.memory_gb else min(COMFORTABLE_BYTES, self.most_bytes / 2)


_CHOSEN: ContextVar[Runtime] = ContextVar("runtime")


def runtime() -> Runtime:
    chosen = _CHOSEN.get(None)
    return chosen or _checked(
        os.environ.get("UAMP_MEMORY_GB") or None, os.environ.get("UAMP_DEVICE") or "cpu"
    )


@contextmanager
def using(*, memory_gb: float | None = None, device: str | None = None) -> Iterator[None]:
    """Settings for the calls inside a `with` block. None keeps a setting as it is.

    Outside a block, the environment variables `UAMP_MEMORY_GB` and `UAMP_DEVICE` apply.

    Args:
        memory_gb: the most working memory for an analysis, beside its arguments and its result. Larger work
            is divided, or refused where it cannot be.
        device: `cpu`, or `gpu` to train, sample, smooth and hold dense covariances there through JAX.
            `jax-cpu` runs the GPU's code on the CPU.
    """
    outer = runtime()
    token = _CHOSEN.set(_checked(outer.memory_gb if memory_gb is None else memory_gb, device or outer.device))
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def leave_unused_gpus_alone() -> None:
    """Stop JAX from starting GPUs that uamp will not use. Call it only if uamp owns the process."""
    if runtime().device != "gpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
        if jax := sys.modules.get("jax"):
            jax.config.update("jax_platforms", "cpu")


def _checked(memory_gb: float | str | None, device: str) -> Runtime:
    if device not in DEVICES:
        raise UampError(f"unknown device {device!r}: choose from {', '.join(DEVICES)}")
    try:
        if memory_gb is None or float(memory_gb) > 0:
            return Runtime(None if memory_gb is None else float(memory_gb), device)
    except (TypeError, ValueError):
        pass
    raise UampError(f"`memory_gb=` must be a positive number of gigabytes, not {memory_gb!r}")


def check_memory(needed_bytes: float, work: str, remedy: str, limit: float | None = None) -> None:
    """Raise `TooLarge` above the memory budget, or above `limit` for a caller that can split the work."""
    most, (available, holder) = runtime().most_bytes, memory_limit()
    if needed_bytes > (limit or most):
        bound = "the budget `memory_gb=` is" if most < available else f"{holder} has"
        raise TooLarge(f"{work} needs about {_gb(needed_bytes)}, and {bound} {_gb(most)}: {remedy}")


def _gb(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.2g} GB"
