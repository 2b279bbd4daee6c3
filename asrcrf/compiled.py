"""The one way in which kernels are compiled.

numba's cache notices an edit only to the file of the cached function, so a kernel and the
kernels that it calls live in one module. Kernels check no bounds: their callers do.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` to run without the GIL, with strict IEEE arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered so that they vectorise. Infinities still work."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def intrinsic(generator: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call, written in LLVM's terms where it needs vector types."""
    return numba.extending.intrinsic(generator)


class _QuickCache(FunctionCache):
    """numba's own cache first imports all that compiling needs, SciPy included, which takes longer
    than transcribing a file. Code that is compiled already needs only numba's allocator.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere is writable: run uncached.
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)
