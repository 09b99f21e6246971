"""Keep compiled kernels on disk, where processes on different machines can share them.

Numba files a function's builds under its name and a running number, with no lock. Two processes that compile
at once take the same number, and one's code is then loaded for the other's processor or argument types.
Numba also misses an edit to an imported module. So here each build has a name of its own.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from uamp._util.sources import fingerprint, with_imports
from uamp.errors import notice


def stored(kernel: Any) -> Any:
    """Cache the builds of `kernel` on disk. It must come from `numba.njit`, without `cache=True`."""
    function, compile_for = kernel.py_func, kernel.compile
    name, code = function.__qualname__, fingerprint(with_imports(Path(function.__code__.co_filename)))

    def compile_or_load(signature: tuple) -> Any:
        with global_compiler_lock:
            build = code, signature, kernel.targetctx.codegen().magic_tuple(), numba.__version__
            function.__qualname__ = f"{name}_{hashlib.sha256(repr(build).encode()).hexdigest()[:16]}"
            try:
                kernel.enable_caching()
            except RuntimeError:
                _say_that_nothing_is_stored()
            return compile_for(signature)

    kernel.compile = compile_or_load
    return kernel


@cache
def _say_that_nothing_is_stored() -> None:
    notice("uamp's folder and your home are read-only, so each run compiles anew: set NUMBA_CACHE_DIR")
