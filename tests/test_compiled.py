import errno
import importlib.util
import math
import sys
from pathlib import Path

import numba
import pytest

from asrcrf.compiled import kernel, subroutine

with_quick_cache = pytest.mark.skipif(
    not type(kernel(lambda: None)._cache).__module__.startswith("asrcrf"),
    reason="this version of numba keeps its own cache",
)


def doubled(value):
    return 2 * value


@subroutine
def ratio(top, bottom):
    return top / bottom


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_cached(value):
    fresh = kernel(doubled)
    assert fresh(value) == 2 * value
    return bool(fresh.stats.cache_hits)


@pytest.mark.parametrize("is_known", [True, False])
def test_kernels_are_cached_under_any_version_of_numba(monkeypatch, is_known):
    if not is_known:
        monkeypatch.setattr(numba, "version_info", numba.version_info._replace(short=(9, 9)))
        monkeypatch.setitem(sys.modules, "asrcrf.quick_cache", None)  # It cannot be imported.
    assert [is_cached(2), is_cached(2)] == [False, True]


def test_a_subroutine_has_the_arithmetic_of_a_kernel():
    assert kernel(lambda: ratio(1.0, 0.0))() == math.inf


@with_quick_cache
@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored[:500] + bytes([stored[500] ^ 1]) + stored[501:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(cache, damage):
    is_cached(2)
    (file,) = cache.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [is_cached(2), is_cached(2)] == [False, True]


@with_quick_cache
def test_no_signature_takes_the_code_of_another(cache):
    assert [is_cached(2), is_cached(0.25), is_cached(2), is_cached(0.25)] == [0, 0, 1, 1]
    first, second = cache.rglob("*.nbc")
    swapped = second.read_bytes(), first.read_bytes()
    first.write_bytes(swapped[0])
    second.write_bytes(swapped[1])
    assert not is_cached(2) and not is_cached(0.25)


@with_quick_cache
def test_after_an_edit_a_full_disk_neither_fails_nor_brings_back_old_code(monkeypatch, tmp_path):
    def answer_of(source):
        (tmp_path / "edited.py").write_text(source)
        spec = importlib.util.spec_from_file_location("edited", tmp_path / "edited.py")
        monkeypatch.setitem(sys.modules, "edited", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["edited"])
        return kernel(sys.modules["edited"].answer)()

    def refuse(path, contents):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert answer_of("def answer(): return 1") == 1
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert [answer_of("def answer(): return 22") for _ in range(2)] == [22, 22]
