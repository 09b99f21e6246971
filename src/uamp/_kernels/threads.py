"""Work on NUMBA_NUM_THREADS threads. No result depends on their number.

Each of Numba's own thread pools aborts the process either after a fork or when two callers overlap.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_threads(kernel: Callable[..., None], *arguments: object) -> None:
    """Run `kernel(*arguments, part, parts)` for all parts at once."""
    parts = thread_count()
    with ThreadPoolExecutor(parts) as pool:
        others = [pool.submit(kernel, *arguments, part, parts) for part in range(1, parts)]
        kernel(*arguments, 0, parts)
        for other in others:
            other.result()


def in_order(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map(work, items)` on threads, running up to `threads` items ahead of the one being yielded."""
    if threads == 1:
        yield from map(work, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def one_blas_thread() -> AbstractContextManager:
    """Limit BLAS to one thread. Its idle threads spin after a product, and take cores from uamp's."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
