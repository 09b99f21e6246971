"""A time after which an analysis gives up. Every walk over a form checks it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from math import inf
from time import perf_counter

GROWTH = 8  # A small part says little about the time of a large one.

_END = ContextVar("deadline", default=inf)


class OutOfTime(Exception):
    """Only whoever set the deadline catches it."""


def deadline(seconds: float) -> AbstractContextManager[None]:
    return _ending_at(min(_END.get(), perf_counter() + seconds))


def no_deadline() -> AbstractContextManager[None]:
    return _ending_at(inf)


@contextmanager
def _ending_at(end: float) -> Iterator[None]:
    token = _END.set(end)
    try:
        yield
    finally:
        _END.reset(token)


def time_left() -> float:
    return _END.get() - perf_counter()


def check_deadline() -> None:
    if time_left() <= 0:
        raise OutOfTime


def paced(total: int, least: int = 1) -> Iterator[slice]:
    """Consecutive parts of `range(total)`. The time that the caller takes over each sets the next one's size.

    A part that the deadline cuts off is lost, so none is planned to take over half of the time that is left.
    """
    done, size = 0, total if time_left() == inf else least
    while done < total:
        check_deadline()
        start = perf_counter()
        yield slice(done, done := min(done + size, total))
        fitting = size * time_left() / (2 * max(perf_counter() - start, 1e-9))
        size = int(max(least, min(fitting, GROWTH * size)))
