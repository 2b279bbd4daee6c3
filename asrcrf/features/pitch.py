"""Voicing and pitch, by normalised cross-correlation.

A frame's candidate periods are the peaks of its correlation with what follows it. The highest peak
is often at twice or half the period, so a first choice gives only the speaker's usual pitch near
that frame, and a second choice prefers peaks close to that.
"""

import math

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.data.audio import Audio, resample
from asrcrf.features.options import MelOptions

LOWEST_HERTZ, HIGHEST_HERTZ = 50, 500
_RATE, _WINDOW = 8000, 160
_SHORTEST_LAG, _LONGEST_LAG = _RATE // HIGHEST_HERTZ, _RATE // LOWEST_HERTZ
_LOW_PASS = np.hanning(11).astype(np.float32)  # Keeps the first harmonics, below about 700 Hz.
_QUIET = 0.003  # A frame with this share of the recording's power gets half its correlation.
_VOICED = 0.7
_SUBHARMONIC_COST, _JUMP_COST = 0.05, 0.3  # Each for an octave, in units of correlation.
_USUAL_FRAMES = 25  # Voiced frames on each side that tell the usual pitch.
_NO_PITCH_HERTZ = 150.0


def pitch_features(samples: np.ndarray, options: MelOptions) -> np.ndarray:
    """(frames, 2): voicing from 0 to 1, and the natural log of the pitch in hertz.

    Pitch is interpolated through frames that have none.
    """
    frames = np.arange(options.frame_count(len(samples)))
    centres = options.first_sample(0) + frames * options.shift_samples + options.frame_samples / 2
    signal = resample(Audio(samples.astype(np.float32), options.rate), _RATE).samples
    margin = _WINDOW + _LONGEST_LAG
    places = np.rint(centres * _RATE / options.rate).astype(np.int64).clip(0, len(signal))
    smooth = np.convolve(np.pad(signal, margin), _LOW_PASS, "same")
    ballast = _QUIET * _WINDOW * float(smooth.var()) + 1e-12
    correlations = _correlate(smooth, places + margin, ballast)

    usual = np.full(len(frames), math.log2(HIGHEST_HERTZ))
    for cost in (_SUBHARMONIC_COST, _JUMP_COST):
        voicing, octaves = _best_peaks(correlations, usual, cost)
        voiced = np.flatnonzero(voicing > _VOICED)
        if not len(voiced):
            return np.column_stack([voicing, np.full(len(frames), math.log(_NO_PITCH_HERTZ))])
        usual = np.interp(frames, voiced, _running_median(octaves[voiced], _USUAL_FRAMES))
    contour = np.interp(frames, voiced, _running_median(octaves[voiced], 2))
    return np.column_stack([voicing, contour * math.log(2)])


def _running_median(values: np.ndarray, reach: int) -> np.ndarray:
    padded = np.pad(values, reach, "symmetric")
    return np.sort(np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1))[:, reach]


@vector_kernel
def _correlate(signal: np.ndarray, centres: np.ndarray, ballast: float) -> np.ndarray:
    """(frames, lags): the correlation of two windows, a lag apart, on either side of a centre."""
    sums, squares = np.zeros(len(signal) + 1), np.zeros(len(signal) + 1)
    for n in range(len(signal)):
        value = np.float64(signal[n])
        sums[n + 1], squares[n + 1] = sums[n] + value, squares[n] + value * value
    correlations = np.zeros((len(centres), _LONGEST_LAG + 2), np.float32)
    for t in range(len(centres)):
        for lag in range(_SHORTEST_LAG - 1, _LONGEST_LAG + 2):
            a = centres[t] - (_WINDOW + lag) // 2
            b = a + lag
            earlier, later, product = signal[a:], signal[b:], np.float32(0)
            for n in range(_WINDOW):
                product += earlier[n] * later[n]
            sum_a, sum_b = sums[a + _WINDOW] - sums[a], sums[b + _WINDOW] - sums[b]
            power_a = squares[a + _WINDOW] - squares[a] - sum_a * sum_a / _WINDOW
            power_b = squares[b + _WINDOW] - squares[b] - sum_b * sum_b / _WINDOW
            scale = math.sqrt(max(power_a * power_b, 0.0)) + ballast
            correlations[t, lag] = (product - sum_a * sum_b / _WINDOW) / scale
    return correlations


@vector_kernel
def _best_peaks(
    correlations: np.ndarray, usual: np.ndarray, cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """The height and the log2 frequency of each frame's best peak, placed by a parabola.

    A peak loses `cost` for each octave from the frame's `usual` log2 frequency.
    """
    heights, octaves = np.zeros(len(usual)), np.zeros(len(usual))
    for t in range(len(usual)):
        row, best = correlations[t], -np.inf
        for lag in range(_SHORTEST_LAG, _LONGEST_LAG + 1):
            rise, fall = row[lag] - row[lag - 1], row[lag] - row[lag + 1]
            if rise > 0 and fall >= 0 and row[lag] > 0:
                octave = math.log2(_RATE / (lag + 0.5 * (rise - fall) / (rise + fall)))
                merit = row[lag] - cost * abs(octave - usual[t])
                if merit > best:
                    best, heights[t], octaves[t] = merit, min(row[lag], 1.0), octave
    return heights, octaves
