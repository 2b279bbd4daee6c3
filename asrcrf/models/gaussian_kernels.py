"""The kernels of `Gaussians`: expanding frames, scoring them, and summing statistics."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import types
from numba.core import cgutils

from asrcrf.compiled import intrinsic, vector_kernel

# So many components times so many frames fill half the vector registers.
_ROWS, _LANES = 8 if get_host_cpu_features().get("avx512f") else 2, 32
_FLOATS, _INTEGER = ir.VectorType(ir.FloatType(), _LANES), ir.IntType(32)
_FUSED = ("contract",)


@vector_kernel
def expand_frames(frames: np.ndarray, centre: np.ndarray, gain: np.ndarray) -> np.ndarray:
    dimension = len(centre)
    expanded = np.empty((len(frames), 1 + 2 * dimension), np.float32)
    for t in range(len(frames)):
        expanded[t, 0] = 1.0
        for d in range(dimension):
            z = (frames[t, d] - centre[d]) * gain[d]
            expanded[t, 1 + d], expanded[t, 1 + dimension + d] = z, z * z
    return expanded


@vector_kernel
def _exp(x: np.float32) -> np.float32:
    """e^x for x <= 0, to float32's precision. Unlike the library's, a loop of these vectorises."""
    x = max(x * np.float32(1 / math.log(2)), np.float32(-100))
    whole = np.floor(x + np.float32(0.5))
    rest = (x - whole) * np.float32(math.log(2))
    series = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@vector_kernel
def _log(x: np.float32) -> np.float32:
    """Likewise for the logarithm of a positive number, by the series of atanh."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32((bits - 0x3F3504F3) >> 23)  # Leaves a mantissa between 0.71 and 1.41.
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    series = np.float32(2 / 7)
    for coefficient in (2 / 5, 2 / 3, 2.0):
        series = series * ratio * ratio + np.float32(coefficient)
    return series * ratio + np.float32(exponent) * np.float32(math.log(2))


@vector_kernel
def _exponentiate(components: np.ndarray, peak: np.ndarray, total: np.ndarray) -> None:
    """Turn (components, frames) scores into e^(score - peak), noting each frame's peak and sum."""
    frames = components.shape[1]
    for t in range(frames):
        peak[t], total[t] = components[0, t], 0.0
    for component in range(1, len(components)):
        for t in range(frames):
            peak[t] = max(peak[t], components[component, t])
    for component in range(len(components)):
        for t in range(frames):
            components[component, t] = value = _exp(components[component, t] - peak[t])
            total[t] += value


@vector_kernel
def fill_scores(
    weights: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    expanded: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill some `columns` of `scores`. They own the rows of `weights`, so many each, in order.

    A strip of frames meets a few components at a time. Their products wait in a small ring, and are
    summed as soon as a column has them all, so that they never leave the first-level cache.
    """
    width, ring = weights.shape[1], _ROWS
    for size in sizes:
        while ring < size + _ROWS:
            ring *= 2
    room = np.zeros((width + ring + 1) * _LANES, np.float32)
    room = room[-np.int64(room.ctypes.data) // 4 % 16 :]  # Starts on a cache line.
    strip, waiting = room, room[width * _LANES :]
    for start in range(0, len(expanded), _LANES):
        frames = min(_LANES, len(expanded) - start)
        for t in range(frames):
            for d in range(width):
                strip[d * _LANES + t] = expanded[start + t, d]
        first = done = 0
        for place in range(len(columns)):
            last = first + sizes[place]
            while done < last:
                _multiply(weights, done, strip, waiting, done & (ring - 1))
                done += _ROWS
            peak, total = _lanes(-np.inf), _lanes(0.0)
            for component in range(first, last):
                _keep_larger(peak, waiting, component & (ring - 1))
            for component in range(first, last):
                row = (component & (ring - 1)) * _LANES
                for t in range(_LANES):
                    total[t] += _exp(waiting[np.uint64(row + t)] - peak[t])
            for t in range(_LANES):
                peak[t] += _log(total[t])
            column, first = np.uint64(columns[place]), last
            for t in range(frames):
                scores[np.uint64(start + t), column] = peak[t]


@vector_kernel
def mixture_statistics(
    weights: np.ndarray,
    first_component: np.ndarray,
    expanded: np.ndarray,
    frames: np.ndarray,
    columns: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """For each column: gather its frames, share them among components, and sum by one product."""
    ends = np.zeros(len(first_component), np.int64)
    for column in columns:
        ends[column + 1] += 1
    ends = np.cumsum(ends)
    starts, by_column = ends.copy(), np.empty(len(columns), np.uint32)
    for entry, column in enumerate(columns):
        by_column[ends[column]] = entry
        ends[column] += 1

    block, width = 128, weights.shape[1]
    statistics = np.zeros(weights.shape, np.float64)
    gathered = np.empty((block, width), np.float32)
    peak, total = np.empty(block, np.float32), np.empty(block, np.float32)
    for column in range(len(first_component) - 1):
        first, last = first_component[column], first_component[column + 1]
        for start in range(starts[column], ends[column], block):
            entries = by_column[start : min(start + block, ends[column])]
            for place in range(len(entries)):
                frame = expanded[frames[entries[place]]]
                for d in range(width):
                    gathered[place, d] = frame[d]
            components = weights[first:last] @ gathered[: len(entries)].T
            _exponentiate(components, peak, total)
            for place in range(len(entries)):
                total[place] = shares[entries[place]] / total[place]
            for component in range(last - first):
                for place in range(len(entries)):
                    components[component, place] *= total[place]
            sums = components @ gathered[: len(entries)]
            for component in range(last - first):
                into = statistics[first + component]
                for d in range(width):
                    into[d] += sums[component, d]
    return statistics


@intrinsic
def _multiply(typing: Any, weights: Any, top: Any, strip: Any, products: Any, into: Any) -> Any:
    """products[into + k] = weights[top + k] @ strip for k < _ROWS; past the end, the last row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, top, strip, products, into = _unpacked(context, builder, signature, values)
        count, width = cgutils.unpack_tuple(builder, weights.shape)
        last, steps = builder.sub(count, top.type(1)), [*map(top.type, range(_ROWS))]
        rows = [builder.add(top, step) for step in steps]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        rows = [builder.gep(weights.data, [builder.mul(row, width)]) for row in rows]
        ahead = builder.gep(rows[-1], [width])  # The next call's weights.
        sums = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in rows]
        with cgutils.for_range(builder, width) as loop:
            _prefetch(builder, builder.gep(ahead, [builder.mul(loop.index, top.type(_ROWS))]))
            lanes = builder.load(_row(builder, strip, loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                weight = builder.load(builder.gep(row, [loop.index]))
                term = builder.fmul(_spread(builder, weight), lanes, "", _FUSED)
                builder.store(builder.fadd(builder.load(total), term, "", _FUSED), total)
        for step, total in zip(steps, sums, strict=True):
            place = _row(builder, products, builder.add(into, step))
            builder.store(builder.load(total), place, align=4)

    return types.void(weights, top, strip, products, into), generate


@intrinsic
def _lanes(typing: Any, value: Any) -> Any:
    """_LANES copies of a value on the stack, from where the compiler moves them to registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once_value(builder, _spread(builder, values[0]))
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.float32), generate


@intrinsic
def _keep_larger(typing: Any, peak: Any, products: Any, row: Any) -> Any:
    """peak = maximum(peak, products[row]), which the compiler would not vectorise."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        peak, products, row = _unpacked(context, builder, signature, values)
        place = builder.bitcast(peak, _FLOATS.as_pointer())
        old, new = builder.load(place), builder.load(_row(builder, products, row), align=4)
        builder.store(builder.select(builder.fcmp_ordered(">", new, old), new, old), place)

    return types.void(peak, products, row), generate


def _unpacked(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _row(builder: Any, array: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(array.data, _FLOATS.as_pointer()), [index])


def _spread(builder: Any, value: Any) -> Any:
    single = builder.insert_element(_FLOATS(None), value, _INTEGER(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INTEGER, _LANES)(None))


def _prefetch(builder: Any, address: Any) -> None:
    """Ask for data that will be read soon. An address past an array's end is harmless."""
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[_INTEGER] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *map(_INTEGER, (0, 3, 1))])
