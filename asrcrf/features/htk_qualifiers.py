"""The front-end step that does what HTK's qualifiers ask: _E, _Z, _D, _A, _T and _N."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from asrcrf.features.steps import Deltas, Step
from asrcrf.options import Option


@dataclass(frozen=True, kw_only=True)
class HtkQualifiers(Step):
    """Unlike Kaldi, HTK takes each derivative from the one before, whose own end frames repeat."""

    kind = "htk"

    last_column: Annotated[
        Literal["plain", "unwanted", "energy", "normalised-energy"],
        Option("an energy is neither scaled nor centred"),
    ] = "plain"
    scale: Annotated[float, Option("factor on the other columns", -(10**6), 10**6)] = 1.0
    energy_scale: Annotated[float, Option("factor on log energy, whose peak is 1", 0, 10**6)] = 0.1
    silence_floor: Annotated[float, Option("least energy, in dB below the peak", 0)] = 50.0
    zero_mean: Annotated[bool, Option("subtract the recording's mean")] = False
    delta_window: Annotated[int, Option("frames on each side; 0 for none", 0, 99)] = 0
    acceleration_window: Annotated[int, Option("likewise", 0, 99)] = 0
    third_window: Annotated[int, Option("likewise", 0, 99)] = 0
    simple_differences: Annotated[bool, Option("use only the ends of a window")] = False
    drop_energy: Annotated[bool, Option("keep only the derivatives of the last column")] = False

    def apply(self, features: np.ndarray) -> np.ndarray:
        parts = [self._statics(features)]
        for window in self._windows:
            parts.append(self._derivative(parts[-1], window))
        if self.drop_energy:
            parts[0] = parts[0][:, :-1]
        return np.hstack(parts, dtype=np.float32)

    def output_dimension(self, dimension: int) -> int:
        statics = dimension - (self.last_column == "unwanted")
        return statics * (1 + len(self._windows)) - self.drop_energy

    @property
    def _windows(self) -> list[int]:
        windows = self.delta_window, self.acceleration_window, self.third_window
        return [window for window in windows if window]

    def _statics(self, features: np.ndarray) -> np.ndarray:
        plain = self.scale * (features if self.last_column == "plain" else features[:, :-1])
        if self.zero_mean:
            plain = plain - plain.mean(axis=0, dtype=np.float64)
        if self.last_column in ("plain", "unwanted"):
            return plain
        energy = features[:, -1]
        if self.last_column == "normalised-energy":
            below_peak = np.minimum(energy.max() - energy, self.silence_floor * np.log(10) / 10)
            energy = 1 - self.energy_scale * below_peak
        return np.column_stack([plain, energy])

    def _derivative(self, features: np.ndarray, window: int) -> np.ndarray:
        if not self.simple_differences:
            return Deltas(order=1, window=window).apply(features)[:, features.shape[1] :]
        rows = np.arange(len(features))
        later, earlier = (features.take(rows + step, 0, mode="clip") for step in (window, -window))
        return (later - earlier) / (2 * window)
