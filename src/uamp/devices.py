"""Run on the JAX device that `uamp.using` chose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# Several jobs may share a GPU, and JAX would reserve most of it for the first.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

from uamp.errors import UampError
from uamp.runtime import runtime


@cache
def _process_that_started_jax() -> int:
    return os.getpid()


def chosen_device() -> jax.Device:
    if _process_that_started_jax() != os.getpid():
        raise UampError(
            "JAX would hang in this process, which was forked after JAX had started: "
            'make the pool with multiprocessing.get_context("spawn")'
        )
    if runtime().device != "gpu":
        return jax.devices("cpu")[0]
    try:
        return jax.devices("gpu")[0]
    except RuntimeError:
        raise UampError(
            "`device=gpu` is set, but JAX sees no GPU: install uamp's extra 'gpu' on a machine that has one"
        ) from None


@contextmanager
def on_device(*, double: bool) -> Iterator[None]:
    """With full-precision products: a GPU's default for float32 keeps only ten bits."""
    with jax.default_device(chosen_device()), jax.enable_x64(double), jax.default_matmul_precision("highest"):
        yield
