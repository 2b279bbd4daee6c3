import numpy as np
import pytest

from asrcrf.products import product


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "inner", "columns"),
    [(12, 1, 16), (13, 5, 17), (301, 105, 48), (23, 300, 23), (19, 0, 20), (2, 3, 4), (18, 9, 300)],
)
def test_matches_exact_integer_products_in_any_layout(dtype, rows, inner, columns):
    rng = np.random.default_rng(0)
    left, right = rng.integers(-9, 9, (rows, inner)), rng.integers(-9, 9, (inner, columns))
    strided = np.repeat(left.astype(dtype), 2, axis=1)[:, ::2]
    for layout in (left.astype(dtype), left.astype(dtype, order="F"), strided):
        result = product(layout, right.astype(dtype))
        np.testing.assert_array_equal(result, (left @ right).astype(float), strict=True)
