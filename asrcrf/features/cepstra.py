"""From mel energies to cepstra. Arrays are (coefficients, frames), so work runs along frames."""

from functools import lru_cache

import numpy as np

from asrcrf.features.filters import centre_frequencies
from asrcrf.features.options import CepstralOptions, MfccOptions, PlpOptions

ENERGY_FLOOR = np.finfo(np.float32).eps


def floored_log(energies: np.ndarray) -> np.ndarray:
    floored = np.maximum(energies, ENERGY_FLOOR)
    return np.log(floored, out=floored)


def mel_cepstra(energies: np.ndarray, options: MfccOptions) -> np.ndarray:
    # einsum, since BLAS would wake its threads for a product too small to repay them.
    return np.einsum("cb,bf->cf", _liftered_dct(options), floored_log(energies))


def perceptual_cepstra(energies: np.ndarray, options: PlpOptions) -> np.ndarray:
    """The cepstra of an all-pole model of loudness (Hermansky's perceptual linear prediction).

    With predictor a, c[n] = -a[n] - sum(k c[k] a[n - k] for 0 < k < n) / n.
    """
    sensitivity, inverse_dft = _perceptual_tables(options)
    loudness = (np.maximum(energies, ENERGY_FLOOR) * sensitivity) ** options.compress_factor
    predictor, residual = _linear_prediction(np.einsum("lb,bf->lf", inverse_dft, loudness))
    cepstra = np.empty((options.num_ceps, energies.shape[1]))
    # Kaldi's C0 is never negative.
    cepstra[0] = np.log(residual if options.htk_mode else np.maximum(residual, 1))
    for n in range(1, options.num_ceps):
        earlier = np.einsum(
            "k,kf,kf->f", np.arange(1, n) / n, cepstra[1:n], predictor[n - 1 : 0 : -1]
        )
        cepstra[n] = -predictor[n] - earlier
    return cepstra * (options.cepstral_scale * _lifter(options))


def _linear_prediction(autocorrelation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictor, with a[0] = 1, and its residual energy, by Levinson and Durbin's recursion."""
    predictor = np.zeros_like(autocorrelation)
    predictor[0] = 1
    residual = autocorrelation[0].copy()
    for order in range(1, len(autocorrelation)):
        error = np.einsum("kf,kf->f", predictor[:order], autocorrelation[order:0:-1])
        reflection = (-error / residual).clip(-1, 1)
        predictor[1 : order + 1] += reflection * predictor[order - 1 :: -1]
        residual = np.maximum(residual * np.maximum(1 - reflection**2, 1e-5), 1e-100)
    return predictor, residual


def _lifter(options: CepstralOptions) -> np.ndarray:
    """(coefficients, 1) weights 1 + Q / 2 sin(pi n / Q)."""
    n, constant = np.arange(options.num_ceps)[:, None], options.cepstral_lifter
    return 1 + constant / 2 * np.sin(np.pi * n / constant) if constant else np.ones(n.shape)


@lru_cache(maxsize=64)
def _liftered_dct(options: MfccOptions) -> np.ndarray:
    bins = options.num_mel_bins
    angles = np.outer(np.arange(options.num_ceps), np.arange(bins) + 0.5) * np.pi / bins
    dct = np.sqrt(2 / bins) * np.cos(angles)
    if not options.htk_compat:  # HTK does not make the first row's length 1.
        dct[0] /= np.sqrt(2)
    return (dct * _lifter(options)).astype(np.float32)


@lru_cache(maxsize=64)
def _perceptual_tables(options: PlpOptions) -> tuple[np.ndarray, np.ndarray]:
    """The equal-loudness curve (bins, 1), and the map from loudness to autocorrelation."""
    square = centre_frequencies(options)[:, None] ** 2
    sensitivity = (square / (square + 1.6e5)) ** 2 * (square + 1.44e6) / (square + 9.61e6)
    steps = options.num_mel_bins + 1
    angles = np.outer(np.arange(options.lpc_order + 1), np.arange(steps + 1)) * np.pi / steps
    cosines = np.cos(angles) / steps
    # The outermost filters also stand for 0 Hz and the Nyquist frequency, at half weight.
    cosines[:, [1, -2]] += cosines[:, [0, -1]] / 2
    return sensitivity, cosines[:, 1:-1]
