"""Work on as many nodes as a span of time allows."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
from jaxtyping import Bool, Int

Positions = Int[np.ndarray, " positions"]

GROWTH = 8  # A small batch says little about the time of a large one.


def timed_batches(order: Positions, seconds: float) -> Iterator[Positions]:
    """Consecutive parts of `order`. The time that the caller takes over each decides the next one's size.

    The first is not counted, because it may have to compile the kernels.
    """
    yield order[:1]
    done, size, deadline = 1, 1, perf_counter() + seconds
    while done < len(order) and size:
        start = perf_counter()
        yield order[done : done + size]
        done, now = done + size, perf_counter()
        size = int(np.clip((deadline - now) * size / max(now - start, 1e-9), 0, GROWTH * size))


def interleaved(first: Positions, second: Positions) -> Positions:
    """Two orders of the same positions, taken in turns."""
    both = np.column_stack([first, second]).ravel()
    return both[np.sort(np.unique(both, return_index=True)[1])]


def finished_start(order: Positions, done: Bool[np.ndarray, " positions"]) -> Positions:
    """If the order is random, this is a random sample, whichever other positions were done."""
    return order[: np.append(done[order], False).argmin()]
