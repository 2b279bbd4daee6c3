"""A quicker and safer cache of compiled kernels. It rests on numba's private parts."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_SEAL_BYTES = hashlib.sha256().digest_size


class QuickCache(FunctionCache):
    """numba's own cache first imports all that compiling needs, SciPy included, which takes longer
    than transcribing a file. Code that is compiled already needs only numba's allocator.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _SealedFiles(stem, self._impl.locator.get_source_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        _forget_float_helpers(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        _forget_float_helpers(data.target_context)
        with contextlib.suppress(OSError):  # On a full disk, the kernel still runs.
            self._save_overload(sig, data)


def _forget_float_helpers(context: Any) -> None:
    """numba compiles helpers such as `x ** 2` once, with the arithmetic of their first caller.

    A kernel's rounding would then depend on which others the same process had compiled.
    """
    helpers = context.cached_internal_func
    for key in [key for key in helpers if isinstance(key[1].return_type, numba.types.Float)]:
        del helpers[key]


class _SealedFiles:
    """A file for each signature of a kernel, headed by a digest of its contents and their origin.

    numba keeps numbered files and an index, so a kill or a second process can leave a signature
    with another's machine code. Here a file that is stale, damaged or half written is just a miss.
    """

    def __init__(self, stem: Path, source_stamp: Any) -> None:
        self._stem, self._source_stamp = stem, source_stamp

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        seal, contents = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        return pickle.loads(contents) if seal == self._seal(key, contents) else None

    def save(self, key: Any, data: Any) -> None:
        contents = dumps(data)
        self._path(key).write_bytes(self._seal(key, contents) + contents)

    def _path(self, key: Any) -> Path:
        signature, processor, _ = key
        digest = hashlib.sha256(repr((signature, processor)).encode()).hexdigest()
        return Path(f"{self._stem}.{digest[:16]}.nbc")

    def _seal(self, key: Any, contents: bytes) -> bytes:
        origin = repr((key, self._source_stamp, numba.__version__))
        return hashlib.sha256(origin.encode() + contents).digest()
