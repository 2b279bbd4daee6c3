"""The kernel that turns samples into mel energies, sixteen frames at a time.

A `Lanes` value holds one number from each of sixteen neighbouring frames in SIMD registers. The
window, the FFT and the filters are written as for one frame and run on all sixteen, with no
shuffling between lanes, and a 512-point transform stays in the first-level cache.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from asrcrf.compiled import intrinsic, kernel, subroutine

LANES = 16
REAL, IMAGINARY = 0, LANES  # A row of complex numbers holds its real parts, then the others.


class Analysis(NamedTuple):
    """What the kernel needs. N is the size of the real FFT, done as a complex one of N / 2."""

    shift: int
    window: np.ndarray  # (frame length,)
    preemphasis: float
    remove_dc_offset: bool
    raw_energy: bool
    use_power: bool
    radices: np.ndarray  # their product is N / 2
    roots: np.ndarray  # (N,) exp(-2 pi i k / N)
    row_of_bin: np.ndarray  # (N / 2,) where the FFT leaves each frequency
    filters: np.ndarray  # (mel bins, N / 2)
    filter_spans: np.ndarray  # (mel bins, 2): a filter is zero outside [first, end)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
_vector = ir.VectorType(ir.FloatType(), LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector))


def _define_operator(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(operation, _lanes, _lanes)(
        lambda _, builder, __, operands: getattr(builder, instruction)(*operands)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    row_start = builder.mul(values[1], builder.extract_value(matrix.shape, 1))
    first = builder.gep(matrix.data, [builder.add(row_start, values[2])])
    return builder.bitcast(first, _vector.as_pointer())


@intrinsic
def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]` of a C-contiguous float32 matrix."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.none(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def _all(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_vector(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@subroutine
def _rotate(real: Any, imaginary: Any, root: complex) -> tuple[Any, Any]:
    cosine, sine = _all(root.real), _all(root.imag)
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@intrinsic
def _store_complex(_: Any, matrix: Any, row: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for part, column in enumerate((REAL, IMAGINARY)):
            place = (values[0], values[1], values[1].type(column))
            address = _address(context, builder, signature, place)
            builder.store(builder.extract_value(values[2], part), address, align=4)

    return types.none(matrix, types.intp, parts), emit


@kernel
def add_dither(samples: np.ndarray, position: int, key: int, deviation: float) -> None:
    """Add noise that depends only on `key` and on each sample's `position` in its recording.

    The four bytes of a hash are summed, which is close to a Gaussian.
    """
    scale = np.float32(deviation / (4 * (256**2 - 1) / 12) ** 0.5)
    for index in range(len(samples)):
        bits = np.uint32(key + position + index)
        bits = np.uint32(np.uint32(bits ^ (bits >> 16)) * 0x7FEB352D)
        bits = np.uint32(np.uint32(bits ^ (bits >> 15)) * 0x846CA68B)
        bits = np.uint32(bits ^ (bits >> 16))
        total = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)
        samples[index] += scale * np.float32(np.int32(total - 510))


@subroutine
def _cut_frames(samples: np.ndarray, shift: int, strip: np.ndarray, frames: np.ndarray) -> None:
    """Set `frames[n, lane] = samples[lane * shift + n]`.

    Frames overlap, so each sample is moved singly only once, into a strip `shift` rows high.
    """
    height, width = strip.shape
    for column in range(width):
        hop = samples[column * shift :]
        for row in range(height):
            strip[row, column] = hop[row]
    for column in range(width - LANES + 1):
        for row in range(min(height, len(frames) - column * shift)):
            _store(frames, column * shift + row, 0, _load(strip, row, column))


@subroutine
def _apply_window(frames: np.ndarray, analysis: Analysis) -> Any:
    """Remove the offset, pre-emphasise, taper and pad with zeros. Return the energies."""
    window = analysis.window
    zero = mean = raw_energy = energy = _all(0.0)
    if analysis.remove_dc_offset:
        first = _load(frames, 0, 0)  # Summing differences keeps a constant signal exact.
        for n in range(len(window)):
            mean = mean + (_load(frames, n, 0) - first)
        mean = first + mean * _all(1 / len(window))
    previous = _load(frames, 0, 0) - mean
    for n in range(len(window)):
        sample = _load(frames, n, 0) - mean
        tapered = (sample - _all(analysis.preemphasis) * previous) * _all(window[n])
        _store(frames, n, 0, tapered)
        raw_energy = raw_energy + sample * sample
        energy = energy + tapered * tapered
        previous = sample
    for n in range(len(window), len(frames)):
        _store(frames, n, 0, zero)
    return raw_energy if analysis.raw_energy else energy


@subroutine
def _radix_four_pass(points: np.ndarray, span: int, roots: np.ndarray) -> None:
    """Split each transform of `span` points into four, in place (decimation in frequency)."""
    gap, step = span // 4, len(roots) // span
    for start in range(0, len(points), span):
        for k in range(gap):
            a, b, c, d = start + k, start + k + gap, start + k + 2 * gap, start + k + 3 * gap
            ar, ai = _load(points, a, REAL), _load(points, a, IMAGINARY)
            br, bi = _load(points, b, REAL), _load(points, b, IMAGINARY)
            cr, ci = _load(points, c, REAL), _load(points, c, IMAGINARY)
            dr, di = _load(points, d, REAL), _load(points, d, IMAGINARY)
            ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
            br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
            _store_complex(points, a, (ar + br, ai + bi))
            _store_complex(points, b, _rotate(cr + di, ci - dr, roots[k * step]))
            _store_complex(points, c, _rotate(ar - br, ai - bi, roots[2 * k * step]))
            _store_complex(points, d, _rotate(cr - di, ci + dr, roots[3 * k * step]))


@subroutine
def _any_radix_pass(
    points: np.ndarray, span: int, radix: int, roots: np.ndarray, inputs: np.ndarray
) -> None:
    """As `_radix_four_pass`, by the definition of the DFT. `inputs` is scratch space."""
    gap, step, turn = span // radix, len(roots) // span, len(roots) // radix
    for start in range(0, len(points), span):
        for k in range(gap):
            for j in range(radix):
                row = start + k + j * gap
                _store_complex(inputs, j, (_load(points, row, REAL), _load(points, row, IMAGINARY)))
            for output in range(radix):
                real, imaginary = _load(inputs, 0, REAL), _load(inputs, 0, IMAGINARY)
                for j in range(1, radix):
                    root = roots[j * output % radix * turn]
                    term = _rotate(_load(inputs, j, REAL), _load(inputs, j, IMAGINARY), root)
                    real, imaginary = real + term[0], imaginary + term[1]
                rotated = _rotate(real, imaginary, roots[output * k * step])
                _store_complex(points, start + k + output * gap, rotated)


@subroutine
def _power_spectrum(points: np.ndarray, analysis: Analysis, power: np.ndarray) -> None:
    """From the transform Z of x[2n] + i x[2n + 1], find |X[k]|^2 below the Nyquist frequency.

    With M = N / 2, E = Z[k] + conj Z[M - k] and O = root^k (Z[k] - conj Z[M - k]) / i,
    2 X[k] = E + O and 2 conj X[M - k] = E - O.
    """
    half, quarter = len(points), _all(0.25)
    for k in range(half // 2 + 1):
        a, b = analysis.row_of_bin[k], analysis.row_of_bin[half - k if k else 0]
        ar, ai = _load(points, a, REAL), _load(points, a, IMAGINARY)
        br, bi = _load(points, b, REAL), _load(points, b, IMAGINARY)
        odd_real, odd_imaginary = _rotate(ai + bi, br - ar, analysis.roots[k])
        real, imaginary = ar + br - odd_real, ai - bi - odd_imaginary
        _store(power, half - k, 0, (real * real + imaginary * imaginary) * quarter)
        real, imaginary = ar + br + odd_real, ai - bi + odd_imaginary
        _store(power, k, 0, (real * real + imaginary * imaginary) * quarter)
    if not analysis.use_power:
        for k in range(half):
            for lane in range(LANES):
                power[k, lane] = np.sqrt(power[k, lane])


@kernel
def mel_energies(samples: np.ndarray, analysis: Analysis, energies: np.ndarray) -> None:
    """Fill `energies` (mel bins + 1, frames); the last row is each frame's own energy.

    The frames number a multiple of LANES, and `samples` holds frames * shift + frame length.
    """
    size, length, shift = len(analysis.roots), len(analysis.window), analysis.shift
    strip = np.empty((min(shift, length), LANES + (length - 1) // shift), np.float32)
    # numba aligns arrays to 32 bytes; a load that straddles two cache lines costs double.
    memory = np.empty((size + size // 2 + 2) * LANES, np.float32)
    memory = memory[-np.int64(memory.ctypes.data) % 64 // 4 :]
    frames = memory[: size * LANES].reshape(size, LANES)
    points = frames.reshape(size // 2, 2 * LANES)
    power = memory[size * LANES : (size + size // 2 + 1) * LANES].reshape(-1, LANES)
    scratch = np.empty((size // 2, 2 * LANES), np.float32)
    filters, spans = analysis.filters, analysis.filter_spans
    for first in range(0, energies.shape[1], LANES):
        _cut_frames(samples[first * shift :], shift, strip, frames[:length])
        _store(energies, len(filters), first, _apply_window(frames, analysis))
        span = len(points)
        for radix in analysis.radices:
            if radix == 4:
                _radix_four_pass(points, span, analysis.roots)
            else:
                _any_radix_pass(points, span, radix, analysis.roots, scratch)
            span //= radix
        _power_spectrum(points, analysis, power)
        for band in range(len(filters)):
            total = _all(0.0)
            for k in range(spans[band, 0], spans[band, 1]):
                total = total + _all(filters[band, k]) * _load(power, k, 0)
            _store(energies, band, first, total)
