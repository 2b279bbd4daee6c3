"""A confidence interval for an error rate, by resampling utterances (Bisani and Ney, 2004)."""

import numpy as np

CONFIDENCE = 95
_RESAMPLES = 2000


def bootstrap_interval(
    errors: np.ndarray, tokens: np.ndarray, seed: int = 0
) -> tuple[float, float] | None:
    """Return the central 95% of resampled rates, in percent, given counts for each utterance.

    One utterance says nothing about the spread, so it has no interval.
    """
    if len(tokens) < 2 or not tokens.any():
        return None
    # Utterances with equal counts are interchangeable, so it is enough to draw how many of each
    # kind a resample holds. The cost then hardly grows with the size of the test set.
    base = tokens.max() + 1
    kinds, frequency = np.unique(errors * base + tokens, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(
        len(tokens), frequency / len(tokens), _RESAMPLES
    )
    drawn_errors, drawn_tokens = draws @ (kinds // base), draws @ (kinds % base)
    rates = 100 * drawn_errors[drawn_tokens > 0] / drawn_tokens[drawn_tokens > 0]
    low, high = np.percentile(rates, [50 - CONFIDENCE / 2, 50 + CONFIDENCE / 2])
    return float(low), float(high)
