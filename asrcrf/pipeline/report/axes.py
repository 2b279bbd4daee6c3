"""Round numbers for the axes of charts."""

import math


def ticks(low: float, high: float, about: int = 4, least_step: float = 0) -> list[float]:
    """Two or more multiples of 1, 2 or 5 times a power of ten, which span `low` to `high`."""
    rough = max((high - low) / about, least_step, 1e-6 * abs(high)) or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.99)
    first = math.floor(low / step)
    return [step * place for place in range(first, max(math.ceil(high / step), first + 1) + 1)]
