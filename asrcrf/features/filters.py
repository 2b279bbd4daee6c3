"""The tables that the spectrum kernel reads: window, FFT plan and mel filters."""

from functools import lru_cache

import numpy as np

from asrcrf.errors import InputError
from asrcrf.features.options import MelOptions
from asrcrf.features.spectrum import Analysis


@lru_cache(maxsize=64)
def plan_analysis(options: MelOptions) -> Analysis:
    size = options.fft_size
    radices = _radices(size // 2)
    filters = _mel_filters(options)
    spans = [(bins[0], bins[-1] + 1) for bins in map(np.flatnonzero, filters)]
    return Analysis(
        shift=options.shift_samples,
        window=_window(options).astype(np.float32),
        preemphasis=float(options.preemphasis_coefficient),
        remove_dc_offset=bool(options.remove_dc_offset),
        raw_energy=bool(options.raw_energy),
        use_power=bool(options.use_power),
        radices=np.array(radices),
        roots=np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64),
        row_of_bin=np.arange(size // 2).reshape(radices).T.flatten(),  # digits reversed
        filters=filters,
        filter_spans=np.array(spans),
    )


def centre_frequencies(options: MelOptions) -> np.ndarray:
    """The peak of each filter, in Hz."""
    return _hertz(_mel_edges(options)[1:-1])


def _radices(size: int) -> list[int]:
    """Factors of `size`: fours, for which the FFT has a fast pass, and then primes."""
    radices = []
    for radix in (4, *range(2, size + 1)):
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return radices


def _window(options: MelOptions) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, options.frame_samples)
    cosine, constant = np.cos(angle), options.blackman_coeff
    return {
        "povey": (0.5 - 0.5 * cosine) ** 0.85,
        "hamming": 0.54 - 0.46 * cosine,
        "hanning": 0.5 - 0.5 * cosine,
        "sine": np.sin(angle / 2),
        "blackman": constant - 0.5 * cosine + (0.5 - constant) * np.cos(2 * angle),
        "rectangular": np.ones_like(angle),
    }[options.window_type]


def _mel(hertz: np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


def _hertz(mel: np.ndarray) -> np.ndarray:
    return 700 * np.expm1(mel / 1127)


def _filter_rate(options: MelOptions) -> float:
    """HTK places its filters by the sample period rounded down to whole ticks of 100 ns."""
    return 10**7 / (10**7 // options.rate) if options.htk_mode else options.rate


def _top_frequency(options: MelOptions) -> float:
    return options.top_frequency if options.high_freq else _filter_rate(options) / 2


def _mel_filters(options: MelOptions) -> np.ndarray:
    """(mel bins, FFT size / 2): triangles on the mel scale, of height 1."""
    spacing = _filter_rate(options) / options.fft_size
    hertz = np.arange(options.fft_size // 2) * spacing
    mel = _mel(hertz)
    edges = _mel_edges(options)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    filters = np.minimum((mel - left) / (centre - left), (right - mel) / (right - centre))
    filters = filters.clip(min=0).astype(np.float32)
    if options.htk_mode:  # HTK skips an FFT bin within half a step of either end of the band.
        low, high = options.low_freq + spacing / 2, _top_frequency(options) - spacing / 2
        filters[:, (hertz <= low) | (hertz > high)] = 0
    if not filters.any(axis=1).all():
        raise InputError(
            f"with {options.num_mel_bins} mel bins, some filters cover no FFT bin; lower "
            "num-mel-bins or raise frame-length"
        )
    return filters


def _mel_edges(options: MelOptions) -> np.ndarray:
    """Filter `i` rises from edge `i` to edge `i + 1` and ends at edge `i + 2`."""
    low, high, warp = options.low_freq, _top_frequency(options), options.vtln_warp
    lowest, highest = _mel(np.array([low, high]))
    edges = np.linspace(lowest, highest, options.num_mel_bins + 2)
    if warp == 1:
        return edges
    # Frequencies between the knees are divided by the warp, and the band's ends stay in place.
    vtln_high = options.vtln_high + (options.rate / 2 if options.vtln_high < 0 else 0)
    knees = np.array([options.vtln_low * max(1, warp), vtln_high * min(1, warp)])
    if not (low < options.vtln_low and knees[0] < knees[1] and vtln_high < high):
        raise InputError(
            f"vtln-low {options.vtln_low:g} and vtln-high {vtln_high:g} must rise, even when "
            f"warped by {warp:g}, and lie between low-freq {low:g} and high-freq {high:g}"
        )
    return _mel(np.interp(_hertz(edges), [low, *knees, high], [low, *knees / warp, high]))
