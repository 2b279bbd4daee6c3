import sys

import numba
import pytest

from asrcrf.compiled import kernel


def doubled(value):
    return 2 * value


@pytest.mark.parametrize("is_known", [True, False])
def test_kernels_are_cached_under_any_version_of_numba(monkeypatch, tmp_path, is_known):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    if not is_known:
        monkeypatch.setattr(numba, "version_info", numba.version_info._replace(short=(9, 9)))
        monkeypatch.setitem(sys.modules, "asrcrf.quick_cache", None)  # It cannot be imported.
    first, second = kernel(doubled), kernel(doubled)
    assert first(2) == second(2) == 4
    assert (len(first.stats.cache_hits), len(second.stats.cache_hits)) == (0, 1)
