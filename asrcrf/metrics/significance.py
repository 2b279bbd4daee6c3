"""Whether two systems differ by more than chance, on the same utterances."""

import numpy as np

_NEGLIGIBLE = 1e-16


def paired_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p-value of the paired permutation test, given each utterance's errors.

    If the systems are alike, each utterance's difference d is as likely to have either sign. The
    result is the chance that random signs give a total at least as far from 0 as the one seen.
    Nothing is sampled: the total's characteristic function is the product of cos(w d), and one
    inverse FFT turns it into probabilities, right to about 1e-12. With one token an utterance,
    this is McNemar's exact test.
    """
    differences = np.asarray(first, np.int64) - np.asarray(second, np.int64)
    seen = abs(int(differences.sum()))
    if seen == 0:
        return 1.0
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    length = 2 << int(sizes @ counts).bit_length()  # No total wraps round to meet another.
    characteristic = np.ones(length // 2 + 1)
    live = np.arange(len(characteristic))  # Most frequencies soon fade, and need no more work.
    for size, count in zip(sizes, counts, strict=True):
        characteristic[live] *= np.cos(2 * np.pi / length * size * live) ** count
        live = live[np.abs(characteristic[live]) > _NEGLIGIBLE]
    probabilities = np.fft.irfft(characteristic, length)
    return float(np.clip(2 * probabilities[seen : length // 2].sum(), 0, 1))
