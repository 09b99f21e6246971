"""Run on the JAX device that `uamp.using` chose."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# Several jobs may share a GPU, and JAX would reserve most of it for the first.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

from uamp._util.runtime import runtime
from uamp.errors import TooLarge, UampError


@cache
def _process_that_started_jax() -> int:
    return os.getpid()


def chosen_device() -> jax.Device:
    if _process_that_started_jax() != os.getpid():
        raise UampError(
            "JAX would hang in this process, which was forked after JAX had started: "
            'make the pool with multiprocessing.get_context("spawn")'
        )
    platform = "gpu" if runtime().device == "gpu" else "cpu"
    try:
        return jax.devices(platform)[0]
    except RuntimeError as error:
        if platform == "cpu":
            raise UampError(f"JAX cannot start: {error}") from None
        raise UampError(
            "`device=gpu` is set, but JAX sees no GPU: install uamp's extra 'gpu' (driver 580 or newer) "
            f"or 'gpu-cuda12' on a machine that has one. JAX says: {error}"
        ) from None


@contextmanager
def on_device(*, double: bool) -> Iterator[None]:
    """Use the chosen device, with full-precision products: a GPU's float32 default keeps ten bits."""
    device = chosen_device()
    try:
        with jax.default_device(device), jax.enable_x64(double), jax.default_matmul_precision("highest"):
            yield
    except (RuntimeError, ValueError) as error:
        if not re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
            raise
        raise TooLarge(
            f"the {device.platform.upper()}'s memory ran out: set `memory_gb=` below what is free there, "
            "or use a smaller model or graph"
        ) from None
