"""What all scripts share: flags made from the signature of `main`, and the job's log."""

import argparse
import gc
import inspect
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

from uamp._util.runtime import leave_unused_gpus_alone, runtime, using
from uamp.errors import UampError

Result = TypeVar("Result")

WORK_SHARE = 2 / 3  # Of a job's memory. The rest is for the interpreter, the inputs and the result.
LEAST_JOB_MB = 100

# Imports make many objects and no garbage. Not searching them saves a sixth of JAX's import.
gc.disable()


def run(main: Callable[..., None]) -> None:
    gc.freeze()
    gc.enable()
    parser = argparse.ArgumentParser(description=inspect.getdoc(sys.modules[main.__module__]))
    for name, parameter in inspect.signature(main).parameters.items():
        # `list[X]` takes any number of X, and `X | None` takes one.
        item_types = get_args(parameter.annotation)
        parser.add_argument(
            "--" + name.replace("_", "-"),
            type=item_types[0] if item_types else parameter.annotation,
            nargs="*" if get_origin(parameter.annotation) is list else None,
            required=parameter.default is parameter.empty,
            default=parameter.default,
        )
    try:
        leave_unused_gpus_alone()
        with using(memory_gb=_budget_gb()):
            main(**vars(parser.parse_args()))
    except (UampError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: the memory ran out: lower the setting compute.memory_gb, or give the job more")
    # Snakemake's benchmarks only sample the memory, and miss short peaks.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"done; peak memory {peak / 1e6:.0f} MB")


def _budget_gb() -> float | None:
    """On a cluster, what the job's `mem_mb` leaves for its work, unless the config's budget is lower."""
    if not (megabytes := os.environ.get("UAMP_JOB_MB")):
        return None
    budget = min(WORK_SHARE * max(int(megabytes), LEAST_JOB_MB) / 1000, runtime().memory_gb or float("inf"))
    print(f"memory budget {budget:.3g} GB, within the job's mem_mb", flush=True)
    return budget


def timed(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def timed_warm(
    analysis: Callable[..., Result], model: Any, graph: Any, *arguments: Any, **options: Any
) -> tuple[Result, float]:
    """After an untimed call on a few nodes. Loading the kernels takes longer than a small graph's work."""
    few = np.arange(graph.num_nodes) < 16
    analysis(model, graph.edges_within(few), *arguments, **options | {"nodes": few})
    return timed(analysis, model, graph, *arguments, **options)
