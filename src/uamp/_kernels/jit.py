"""The two ways in which uamp compiles a function."""

from collections.abc import Callable
from typing import Any

import numba

from uamp._kernels.cache import stored

inlined = numba.njit(inline="always")  # For the small parts of an inner loop.


def compiled(function: Callable[..., Any]) -> Any:
    # Fused multiply-add only: sums keep their order, so results do not depend on the number of threads.
    return stored(numba.njit(nogil=True, fastmath={"contract"}, error_model="numpy")(function))
