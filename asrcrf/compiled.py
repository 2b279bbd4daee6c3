"""The one way in which kernels are compiled.

numba's cache notices an edit only to the file of the cached function, so a kernel and the
subroutines that it calls live in one module. Kernels check no bounds: their callers do.

Every user waits for the compiler once. So what only kernels call is a `subroutine`, and numpy's
larger functions stay outside kernels: `np.diff` or a copy between slices takes seconds to compile.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Those that the quick cache has been tested with. Any other keeps numba's own cache.
_QUICK_CACHE_VERSIONS = {(0, 68)}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` to run without the GIL, with strict IEEE arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered so that they vectorise. Infinities still work."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def subroutine(function: Function) -> Function:
    """Compile `function` into the kernels that call it, with their arithmetic.

    It has no entry from Python, which would often take longer to compile than its body. Called from
    Python, it is interpreted.
    """
    return numba.extending.register_jitable(**_OPTIONS)(function)


def intrinsic(generator: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call, written in LLVM's terms where it needs vector types."""
    return numba.extending.intrinsic(generator)


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere is writable: run uncached.
        if numba.version_info.short in _QUICK_CACHE_VERSIONS:
            from asrcrf.quick_cache import QuickCache

            compiled._cache = QuickCache(function)
        else:
            compiled.enable_caching()
    return cast(Function, compiled)
