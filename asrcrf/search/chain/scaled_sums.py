"""The kernels of forward-backward on scaled probabilities. `sums` gives the recurrences."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from asrcrf.compiled import intrinsic, subroutine, vector_kernel

# Factors are at most 1, so underflow takes under _LOST from any forward value. That changes Z by
# the share _LOST * backward / scale, which is negligible while backward / scale <= _TRUSTED.
_LOST = 1e-140
_TRUSTED = 1e120
_STRIP, _ROWS_AT_ONCE = 16, 4


@vector_kernel
def sum_scaled(
    first: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    dense: bool,
    bounds: np.ndarray,
    onward: np.ndarray,
    forward: np.ndarray,
    posteriors: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """Fill the last three arrays, and overwrite `onward`, which holds E at first.

    Return which sequences can be trusted. The others, and all first frames, get zero `onward`, so
    that they count towards no arc.
    """
    size = onward.shape[1]
    matrices = _in_strips(first, targets, factors[0], size if dense else 0)
    ahead, behind = matrices[0], matrices[1]
    given, result = np.zeros(size + _STRIP), np.empty(size + _STRIP)
    trusted = np.ones(len(bounds) - 1, np.bool_)
    for sequence in range(len(trusted)):
        start, end = bounds[sequence], bounds[sequence + 1]
        for t in range(start, end):
            if t == start:
                result[:] = 1.0
            elif dense:
                _times_matrix(given, ahead, result)
            else:
                _along_arcs(first, targets, factors[min(t, len(factors) - 1)], given, result[:size])
            total = 0.0
            for j in range(size):
                result[j] *= onward[t, j]
                total += result[j]
            scales[t] = max(total, _LOST)
            inverse = 1 / scales[t]
            for j in range(size):
                forward[t, j] = given[j] = result[j] * inverse if result[j] > _LOST else 0.0

        # Adding `lost` keeps `backward` an upper bound, so no path hides from the test.
        result[:], lost = 1.0, 0.0
        for t in range(end - 1, start - 1, -1):
            total, inverse = 0.0, 1 / scales[t]
            for j in range(size):
                posteriors[t, j] = forward[t, j] * result[j]
                backward = (result[j] + lost) * inverse
                onward[t, j] = given[j] = onward[t, j] * backward
                total += backward
            if not total <= _TRUSTED:
                trusted[sequence] = False
                break
            lost = _LOST * total
            if dense:
                _times_matrix(given, behind, result)
            else:
                _against_arcs(
                    first, targets, factors[min(t, len(factors) - 1)], given, result[:size]
                )
        onward[start : start + 1 if trusted[sequence] else end] = 0.0
    return trusted


@subroutine
def _in_strips(
    first: np.ndarray, targets: np.ndarray, factors: np.ndarray, size: int
) -> np.ndarray:
    """M and its transpose as `_times_matrix` takes them, padded and starting on a cache line."""
    strips, rows = -(-size // _STRIP), -(-size // _ROWS_AT_ONCE) * _ROWS_AT_ONCE
    room = np.zeros(2 * strips * rows * _STRIP + 8)
    start = -np.int64(room.ctypes.data) // 8 % 8
    matrices = room[start : start - 8].reshape(2, strips, rows, _STRIP)
    for i in range(size):
        for arc in range(first[i], first[i + 1]):
            j = targets[arc]
            matrices[0, j // _STRIP, i, j % _STRIP] = factors[arc]
            matrices[1, i // _STRIP, j, i % _STRIP] = factors[arc]
    return matrices


@intrinsic
def _times_matrix(typing: Any, vector: Any, matrix: Any, result: Any) -> Any:
    """result = vector @ matrix, for a matrix in strips: (columns / _STRIP, rows, _STRIP).

    numba would keep the sums in memory. Written with vector types they stay in registers, on any
    processor, and the product is several times faster.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, matrix, result = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        strip, flags = ir.VectorType(ir.DoubleType(), _STRIP), ("reassoc", "contract", "nsz")
        strips, rows, _ = cgutils.unpack_tuple(builder, matrix.shape)
        firsts = ir.Constant(ir.VectorType(ir.IntType(32), _STRIP), None)

        def strip_at(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, strip.as_pointer()), [index])

        with cgutils.for_range(builder, strips) as column:
            sums = [cgutils.alloca_once_value(builder, strip(None)) for _ in range(_ROWS_AT_ONCE)]
            with cgutils.for_range_slice(builder, rows.type(0), rows, rows.type(len(sums))) as loop:
                for offset, total in enumerate(sums):
                    row = builder.add(loop[0], rows.type(offset))
                    value = builder.load(builder.gep(vector.data, [row]))
                    single = builder.insert_element(strip(None), value, rows.type(0))
                    place = strip_at(matrix, builder.add(builder.mul(column.index, rows), row))
                    spread = builder.shuffle_vector(single, single, firsts)
                    product = builder.fmul(spread, builder.load(place, align=8), flags=flags)
                    builder.store(builder.fadd(builder.load(total), product, flags=flags), total)
            total = reduce(builder.fadd, map(builder.load, sums))
            builder.store(total, strip_at(result, column.index), align=8)

    return types.void(vector, matrix, result), generate


@subroutine
def _along_arcs(
    first: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    vector: np.ndarray,
    result: np.ndarray,
) -> None:
    result[:] = 0.0
    for i in range(len(result)):
        value, start = vector[i], first[i]
        if first[i + 1] - start == len(result):
            for j in range(len(result)):
                result[j] += value * factors[start + j]
        elif value > 0:
            for arc in range(start, first[i + 1]):
                result[targets[arc]] += value * factors[arc]


@subroutine
def _against_arcs(
    first: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    vector: np.ndarray,
    result: np.ndarray,
) -> None:
    for i in range(len(result)):
        total, start = 0.0, first[i]
        if first[i + 1] - start == len(result):
            for j in range(len(result)):
                total += factors[start + j] * vector[j]
        else:
            for arc in range(start, first[i + 1]):
                total += factors[arc] * vector[targets[arc]]
        result[i] = total


@vector_kernel
def arc_products(
    first: np.ndarray, targets: np.ndarray, forward: np.ndarray, onward: np.ndarray, rows: int
) -> np.ndarray:
    """forward[t-1, source] * onward[t, target] for each arc; summed over t if `rows` is 1."""
    products, size = np.zeros((rows, len(targets))), forward.shape[1]
    for t in range(1, len(forward)):
        row = min(t, rows - 1)
        for i in range(size):
            value, start = forward[t - 1, i], first[i]
            if first[i + 1] - start == size:
                for j in range(size):
                    products[row, start + j] += value * onward[t, j]
            elif value > 0:
                for arc in range(start, first[i + 1]):
                    products[row, arc] += value * onward[t, targets[arc]]
    return products
