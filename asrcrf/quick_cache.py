"""A quicker start for kernels that are compiled already. It rests on numba's private parts."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class QuickCache(FunctionCache):
    """numba's own cache first imports all that compiling needs, SciPy included, which takes longer
    than transcribing a file. Code that is compiled already needs only numba's allocator.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
