"""The settings of MFCC, PLP and filter-bank features, under Kaldi's names and defaults."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np

from asrcrf.errors import InputError
from asrcrf.options import Option

Window = Literal["povey", "hamming", "hanning", "sine", "blackman", "rectangular"]
MAX_FRAME_SAMPLES = 1 << 14


@dataclass(frozen=True, kw_only=True)
class Checked:
    """A record of settings that checks its own fields against their annotations."""

    def __post_init__(self) -> None:
        for field in fields(self):
            hint, option = get_args(field.type)
            value = getattr(self, field.name)
            if isinstance(value, np.generic):
                object.__setattr__(self, field.name, value := value.item())
            if (value is not None or field.default is not None) and (
                expected := _expectation(value, hint, option)
            ):
                raise InputError(
                    f"{field.name.replace('_', '-')} must be {expected}, not {value!r}"
                )


def _expectation(value: Any, hint: Any, option: Option) -> str | None:
    """What `value` should have been, if it is wrong."""
    if hint in (int, float, float | None):
        if not isinstance(value, int if hint is int else int | float) or not math.isfinite(value):
            return "a whole number" if hint is int else "a finite number"
        if option.minimum is not None and value < option.minimum:
            return f"at least {option.minimum}"
        if option.maximum is not None and value > option.maximum:
            return f"at most {option.maximum}"
        return None
    if hint in (str, Path | None):
        return None if isinstance(value, hint) else "text" if hint is str else "a path"
    if hint == tuple[float, ...]:
        return None if all(map(math.isfinite, value)) else "finite numbers"
    choices = (True, False) if hint is bool else get_args(hint)
    return None if value in choices else f"one of {', '.join(map(str, choices))}"


@dataclass(frozen=True, kw_only=True)
class MelOptions(Checked):
    """What all three kinds of feature share: framing, mel filters and energy."""

    kind: ClassVar[str]

    sample_frequency: Annotated[
        float | None, Option("rate in Hz to resample to; by default the audio's own", 1, 10**6)
    ] = None
    frame_length: Annotated[float, Option("milliseconds in a frame", 0)] = 25.0
    frame_shift: Annotated[float, Option("milliseconds from one frame to the next", 0)] = 10.0
    snip_edges: Annotated[bool, Option("keep only whole frames, or else mirror the ends")] = True
    dither: Annotated[float, Option("deviation of added noise, in 16-bit steps", 0, 32768)] = 1.0
    seed: Annotated[int, Option("with the utterance id, fixes the dither")] = 0
    remove_dc_offset: Annotated[bool, Option("subtract each frame's mean")] = True
    preemphasis_coefficient: Annotated[float, Option("k in x[n] - k x[n-1]", 0, 1)] = 0.97
    window_type: Annotated[Window, Option("the taper")] = "povey"
    blackman_coeff: Annotated[float, Option("constant term of the Blackman window", 0, 1)] = 0.42
    round_to_power_of_two: Annotated[bool, Option("pad the FFT to a power of two")] = True
    num_mel_bins: Annotated[int, Option("triangular filters", 3, 1024)] = 23
    low_freq: Annotated[float, Option("lower edge of the filters in Hz", 0)] = 20.0
    high_freq: Annotated[float, Option("upper edge in Hz; from Nyquist if not positive")] = 0.0
    use_power: Annotated[bool, Option("filter the power spectrum, or else the magnitude")] = True
    vtln_warp: Annotated[float, Option("vocal tract length warp factor", 0.1, 10)] = 1.0
    vtln_low: Annotated[float, Option("lower knee of the warp in Hz")] = 100.0
    vtln_high: Annotated[float, Option("upper knee in Hz; from Nyquist if negative")] = -500.0
    use_energy: Annotated[bool, Option("put log energy in place of C0")] = True
    raw_energy: Annotated[bool, Option("measure energy before pre-emphasis and taper")] = True
    energy_floor: Annotated[float, Option("least energy, before the log", 0, 1e30)] = 0.0
    htk_compat: Annotated[bool, Option("put energy or C0 last, scaled as in HTK")] = False
    htk_mode: Annotated[bool, Option("place, trim and floor the filters exactly as in HTK")] = False
    pitch: Annotated[bool, Option("add two last columns: voicing and log pitch")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_frequency is None:
            return
        if self.sample_frequency != self.rate:
            raise InputError(f"sample-frequency must be whole hertz, not {self.sample_frequency}")
        longest = 1000 * MAX_FRAME_SAMPLES / self.rate
        if (
            max(self.frame_length, self.frame_shift) > longest
            or self.frame_samples < 4
            or self.shift_samples < 1
        ):
            raise InputError(
                f"frame-length {self.frame_length:g} and frame-shift {self.frame_shift:g} are in "
                f"milliseconds; at {self.rate} Hz they must span from 4 samples (1 for the shift) "
                f"to {MAX_FRAME_SAMPLES}"
            )
        if self.fft_size % 2:
            raise InputError(
                f"a frame of {self.fft_size} samples is odd; change frame-length, or set "
                "round-to-power-of-two"
            )
        if not self.low_freq < self.top_frequency <= self.rate / 2:
            raise InputError(
                f"low-freq {self.low_freq:g} and high-freq {self.top_frequency:g} must rise and "
                f"lie within {self.rate / 2:g} Hz, which is half the sample rate"
            )

    @property
    def rate(self) -> int:
        if self.sample_frequency is None:
            raise InputError("the feature settings have no sample-frequency yet; name one")
        return int(self.sample_frequency)

    @property
    def frame_samples(self) -> int:
        return self._samples_in(self.frame_length)

    @property
    def shift_samples(self) -> int:
        return self._samples_in(self.frame_shift)

    @property
    def fft_size(self) -> int:
        length = self.frame_samples
        return 1 << (length - 1).bit_length() if self.round_to_power_of_two else length

    @property
    def top_frequency(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.rate / 2 + self.high_freq

    @property
    def dimension(self) -> int:
        return self.spectral_dimension + 2 * self.pitch

    @property
    def spectral_dimension(self) -> int:
        raise NotImplementedError

    def frame_count(self, samples: int) -> int:
        """The number of frames in `samples` samples, for features, labels and times alike."""
        if self.snip_edges:
            return max(0, 1 + (samples - self.frame_samples) // self.shift_samples)
        return (samples + self.shift_samples // 2) // self.shift_samples

    def first_sample(self, frame: int) -> int:
        """Where a frame starts. Without `snip_edges` that may be before the recording does."""
        centring = 0 if self.snip_edges else self.shift_samples // 2 - self.frame_samples // 2
        return frame * self.shift_samples + centring

    def _samples_in(self, milliseconds: float) -> int:
        # Rounded down from single precision, which is what decides Kaldi's frame counts.
        return int(self.rate * 0.001 * float(np.float32(milliseconds)))


@dataclass(frozen=True, kw_only=True)
class FbankOptions(MelOptions):
    kind = "fbank"

    use_energy: Annotated[bool, Option("add a column of log energy")] = False
    use_log_fbank: Annotated[bool, Option("take the log of each filter's output")] = True

    @property
    def spectral_dimension(self) -> int:
        return self.num_mel_bins + self.use_energy


@dataclass(frozen=True, kw_only=True)
class CepstralOptions(MelOptions):
    num_ceps: Annotated[int, Option("coefficients, counting C0", 1)] = 13
    cepstral_lifter: Annotated[float, Option("liftering constant; 0 for none", 0, 10**4)] = 22.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.cepstral_lifter < 1e-6:  # The lifter divides by it.
            raise InputError(f"cepstral-lifter {self.cepstral_lifter:g} is too small; 0 means none")

    @property
    def spectral_dimension(self) -> int:
        return self.num_ceps


@dataclass(frozen=True, kw_only=True)
class MfccOptions(CepstralOptions):
    kind = "mfcc"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_ceps > self.num_mel_bins:
            raise InputError(f"num-ceps {self.num_ceps} exceeds num-mel-bins {self.num_mel_bins}")


@dataclass(frozen=True, kw_only=True)
class PlpOptions(CepstralOptions):
    kind = "plp"

    lpc_order: Annotated[int, Option("order of linear prediction", 1, 48)] = 12
    compress_factor: Annotated[float, Option("power applied to loudness", 0, 1)] = 0.33333
    cepstral_scale: Annotated[float, Option("factor on the cepstra", -(10**6), 10**6)] = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_ceps > self.lpc_order + 1:
            raise InputError(
                f"num-ceps {self.num_ceps} needs lpc-order {self.num_ceps - 1} or more"
            )
