"""What all scripts share: flags made from the signature of `main`, and the job's log."""

import argparse
import inspect
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, get_args

from uamp.checks import UampError

Result = TypeVar("Result")


def run(main: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser(description=inspect.getdoc(sys.modules[main.__module__]))
    for name, parameter in inspect.signature(main).parameters.items():
        item_types = get_args(parameter.annotation)
        parser.add_argument(
            "--" + name.replace("_", "-"),
            type=item_types[0] if item_types else parameter.annotation,
            nargs="+" if item_types else None,
            required=parameter.default is parameter.empty,
            default=parameter.default,
        )
    try:
        main(**vars(parser.parse_args()))
    except (UampError, OSError) as error:
        sys.exit(f"error: {error}")
    # Snakemake's benchmarks only sample the memory, and miss short peaks.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"done; peak memory {peak / 1e6:.0f} MB")


def timed(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start
