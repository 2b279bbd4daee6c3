"""Matrix products with a small factor, such as frames times a few dozen labels.

BLAS spends much of such a product on packing its operands, and often misses the processor's widest
instructions. Here a tile of the result stays in vector registers, whatever the processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import types
from numba.core import cgutils

from asrcrf.compiled import intrinsic, vector_kernel

# A tile fills 12 registers, and a row of it takes one of AVX-512's or two of AVX2's.
_TILE_ROWS, _TILE_BYTES = 12 if get_host_cpu_features().get("avx512f") else 6, 64
_BLOCK = 128  # So much of both operands fits the first-level cache.
_WIDEST = 256


def product(left: np.ndarray, right: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """`left @ right`, no narrower than `dtype`. Both are float32, or both float64."""
    (rows, inner), columns = left.shape, right.shape[1]
    if inner != len(right) or left.dtype != right.dtype:
        raise ValueError("the factors differ in size or type")
    fits = rows >= _TILE_ROWS and _TILE_BYTES // right.itemsize <= columns <= _WIDEST
    if not fits or inner == 0 or min(rows, inner) > _WIDEST:
        with np.errstate(all="ignore"):
            return (left @ right).astype(np.result_type(dtype, left), copy=False)
    result: np.ndarray = np.empty((rows, columns), np.result_type(dtype, left))
    transposed = not left.flags.c_contiguous
    flat = left.ravel("F" if transposed else "C")
    row_stride, inner_stride = (1, rows) if transposed else (inner, 1)
    _product(flat, row_stride, inner_stride, np.ascontiguousarray(right), result)
    return result


@vector_kernel
def _product(
    left: np.ndarray, row_stride: int, inner_stride: int, right: np.ndarray, result: np.ndarray
) -> None:
    """The last tile in each direction overlaps its neighbour, so none is partial."""
    (rows, columns), width = result.shape, _TILE_BYTES // right.itemsize
    part = np.empty((rows if len(right) > _BLOCK else 0, columns), result.dtype)
    for start in range(0, len(right), _BLOCK):
        block, target = right[start : start + _BLOCK], part if start else result
        for top in range(0, rows, _TILE_ROWS):
            row = min(top, rows - _TILE_ROWS)
            corner = left[row * row_stride + start * inner_stride :]
            for side in range(0, columns, width):
                _tile(
                    corner, row_stride, inner_stride, block, target, row, min(side, columns - width)
                )
        for row in range(rows if start else 0):
            for column in range(columns):
                result[row, column] += part[row, column]


@intrinsic
def _tile(
    typing: Any,
    left: Any,
    row_stride: Any,
    inner_stride: Any,
    right: Any,
    result: Any,
    row: Any,
    column: Any,
) -> Any:
    """Set the tile of `result` at (row, column). `left` is flat, and starts at that row."""
    width = _TILE_BYTES * 8 // right.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, row_stride, inner_stride, right, result, row, column = (
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        )
        lanes = ir.VectorType(context.get_value_type(signature.args[0].dtype), width)
        stored = ir.VectorType(context.get_value_type(signature.args[4].dtype), width)
        firsts, flags = ir.VectorType(ir.IntType(32), width)(None), ("contract",)
        inner, columns = cgutils.unpack_tuple(builder, right.shape)

        def address(array: Any, index: Any, stride: Any, offset: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(index, stride), offset)])

        sums = [cgutils.alloca_once_value(builder, lanes(None)) for _ in range(_TILE_ROWS)]
        with cgutils.for_range(builder, inner) as loop:
            place = builder.bitcast(address(right, loop.index, columns, column), lanes.as_pointer())
            strip, along = builder.load(place, align=4), builder.mul(loop.index, inner_stride)
            for offset, total in enumerate(sums):
                value = builder.load(address(left, row.type(offset), row_stride, along))
                single = builder.insert_element(lanes(None), value, row.type(0))
                term = builder.fmul(
                    builder.shuffle_vector(single, single, firsts), strip, "", flags
                )
                builder.store(builder.fadd(builder.load(total), term, "", flags), total)
        for offset, total in enumerate(sums):
            place = address(result, builder.add(row, row.type(offset)), columns, column)
            widened = builder.load(total)
            widened = widened if lanes == stored else builder.fpext(widened, stored)
            builder.store(widened, builder.bitcast(place, stored.as_pointer()), align=4)

    return types.void(left, row_stride, inner_stride, right, result, row, column), generate
