"""Delay importing Numba, which takes half a second, for kernels in modules that every job imports."""

from collections.abc import Callable
from functools import cache


def compiled_on_first_call(function: Callable[..., None]) -> Callable[..., None]:
    @cache
    def kernel() -> Callable[..., None]:
        from uamp._kernels.jit import compiled

        return compiled(function)

    return lambda *arguments: kernel()(*arguments)
