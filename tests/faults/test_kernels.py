import numba
import numpy as np

from asrcrf.compiled import kernel, vector_kernel
from tests.test_compiled import with_quick_cache


def strict(x, y):
    return x**2 - y


def fused(x, y):
    return x**2 - y


@with_quick_cache
def test_a_kernels_rounding_does_not_depend_on_what_was_compiled_before(monkeypatch, tmp_path):
    """Else a run that is killed while it compiles would end with other models."""
    pairs = np.random.default_rng(0).normal(size=(50, 2))

    def results(folder):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / folder))
        compiled = vector_kernel(fused)
        return [compiled(*pair) for pair in pairs]

    numba.core.registry.cpu_target.target_context.cached_internal_func.clear()
    first = results("first")
    numba.core.registry.cpu_target.target_context.cached_internal_func.clear()
    kernel(strict)(1.0, 1.0)
    assert results("second") == first
