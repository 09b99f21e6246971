"""Keep compiled kernels on disk, where processes on different machines can share them.

Numba files a function's builds under its name and a running number, with no lock. Two processes that compile
at once take the same number, and one's code is then loaded for the other's processor or argument types.
Numba also misses an edit to an imported module. So here each build has a name of its own.
"""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache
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
                kernel._cache = _OptionalCache(function)
            except RuntimeError:
                _say_that_nothing_is_stored()
            return compile_for(signature)

    kernel.compile = compile_or_load
    return kernel


class _OptionalCache(FunctionCache):
    """A full disk, or a file that a crash cut short, costs a compilation and nothing more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except (OSError, EOFError, UnpicklingError):
            _say_that_nothing_is_stored()


@cache
def _say_that_nothing_is_stored() -> None:
    notice(
        "the folder for compiled code is read-only or full, so each run compiles anew: set NUMBA_CACHE_DIR"
    )
