"""From an HTK config to the front end that gives the same features, with HTK's defaults."""

from dataclasses import replace
from typing import Any

import numpy as np

from asrcrf.data.htk.config import HtkConfig
from asrcrf.data.htk.kinds import Kind
from asrcrf.data.htk.parameters import TICKS_A_SECOND, Parameters
from asrcrf.errors import InputError, blaming
from asrcrf.features.htk_qualifiers import HtkQualifiers
from asrcrf.features.options import FbankOptions, MelOptions, MfccOptions, PlpOptions

_TICKS_A_MILLISECOND = TICKS_A_SECOND // 1000
_CEPSTRAL = ("MFCC", "PLP")
# HTK applies these to stored features too, as it loads them.
_TRANSFORM_FILES = ("MATTRANFN", "CMEANDIR", "VARSCALEFN", "VARSCALEDIR", "SIDEXFORMMASK")
_TRANSFORM_FLAGS = ("V1COMPAT", "HIGHDIFF")


def unreproducible(config: HtkConfig, kind: Kind) -> list[str]:
    """The settings, by name, that keep asrcrf from making these features from audio."""
    checks = {
        f"the kind {kind.base}": kind.base not in (*_CEPSTRAL, "FBANK", "MELSPEC"),
        "_0 together with _E": "0" in kind and "E" in kind,
        f"_0 with {kind.base}": "0" in kind and kind.base in ("FBANK", "MELSPEC"),
        "_V": "V" in kind,
        "WARPFREQ": config.number("WARPFREQ", 1) != 1,
        "DOUBLEFFT": config.flag("DOUBLEFFT", False),
        "USESILDET": config.flag("USESILDET", False),
        "NUMCEPS above LPCORDER": kind.base == "PLP"
        and config.whole("NUMCEPS", 12) > config.whole("LPCORDER", 12),
        "NUMCEPS of NUMCHANS or more": kind.base == "MFCC"
        and config.whole("NUMCEPS", 12) >= config.whole("NUMCHANS", 20),
    }
    return [name for name, applies in checks.items() if applies] + _transforms(config)


def extraction_of(config: HtkConfig, kind: Kind, sample_frequency: float | None) -> MelOptions:
    """Without a `sample_frequency` or a SOURCERATE, the rate is left to the audio."""
    cure = "give the config with which HCopy made features from audio"
    if (source := config.values.get("SOURCEKIND", "ANON").upper()) not in ("ANON", "WAVEFORM"):
        raise InputError(f"{config.path} has the SOURCEKIND {source}; {cure}")
    if config.number("TARGETRATE", 0) <= 0:
        raise InputError(f"{config.path} has no TARGETRATE; {cure}")
    if sample_frequency is None and (period := config.number("SOURCERATE", 0)) > 0:
        sample_frequency = _rate(period)
    settings: dict[str, Any] = {
        "sample_frequency": sample_frequency,
        "frame_length": config.number("WINDOWSIZE", 256000) / _TICKS_A_MILLISECOND,
        "frame_shift": config.number("TARGETRATE", 0) / _TICKS_A_MILLISECOND,
        "dither": abs(config.number("ADDDITHER", 0)) / 3**0.5,  # HTK's is uniform.
        "remove_dc_offset": config.flag("ZMEANSOURCE", False),
        "preemphasis_coefficient": max(config.number("PREEMCOEF", 0.97), 0),
        "window_type": "hamming" if config.flag("USEHAMMING", True) else "rectangular",
        "num_mel_bins": config.whole("NUMCHANS", 20),
        "low_freq": max(config.number("LOFREQ", 0), 0),
        "high_freq": max(config.number("HIFREQ", 0), 0),
        "use_power": config.flag("USEPOWER", False),
        "use_energy": "E" in kind,
        "raw_energy": config.flag("RAWENERGY", True),
        "htk_compat": True,
        "htk_mode": True,
    }
    if kind.base in _CEPSTRAL:
        settings["num_ceps"] = config.whole("NUMCEPS", 12) + 1
        settings["cepstral_lifter"] = max(config.number("CEPLIFTER", 22), 0)
    if kind.base == "PLP":
        settings["lpc_order"] = config.whole("LPCORDER", 12)
        settings["compress_factor"] = config.number("COMPRESSFACT", 0.33)
    with blaming(f"{config.path}, in Kaldi's terms"):
        if kind.base in _CEPSTRAL:
            return (MfccOptions if kind.base == "MFCC" else PlpOptions)(**settings)
        return FbankOptions(**settings, use_log_fbank=kind.base == "FBANK")


def qualifiers_of(config: HtkConfig, kind: Kind) -> HtkQualifiers:
    """The step that follows `extraction_of`."""
    step = _added_on_loading(config, kind)
    changes: dict[str, Any] = {}
    if kind.base in _CEPSTRAL:
        changes["scale"] = config.number("CEPSCALE", 1)
        if "0" not in kind and "E" not in kind:
            changes["last_column"] = "unwanted"
    if "E" in kind and config.flag("ENORMALISE", True):
        changes["last_column"] = "normalised-energy"
        changes["energy_scale"] = config.number("ESCALE", 0.1)
        changes["silence_floor"] = config.number("SILFLOOR", 50)
    with blaming(config.path):
        return replace(step, **changes)


def converted(stored: Parameters, config: HtkConfig, target: Kind) -> np.ndarray:
    """The frames that HTK's tools make of a file that is stored with other qualifiers."""
    if transforms := _transforms(config):
        raise InputError(
            f"asrcrf cannot reproduce {', '.join(transforms)} of {config.path}; have HCopy store "
            f"the features as {target}, and read those without a config"
        )
    source = stored.kind.content
    if source == target:
        return stored.frames
    extras = [name for name in "0E" if name in source]  # In the order of their columns.
    statics = stored.frames.shape[1] // (source.derivatives + 1)
    if (
        source.base != target.base
        or any(name in target and name not in source for name in "0E")
        or any(name in source and name not in target for name in "ZN")
        or statics <= len(extras)
    ):
        raise InputError(f"{source} cannot be turned into {target}; make the features again")
    first_extra = statics - len(extras)
    kept = [first_extra + place for place, name in enumerate(extras) if name in target]
    return _added_on_loading(config, target).apply(stored.frames[:, [*range(first_extra), *kept]])


def _added_on_loading(config: HtkConfig, kind: Kind) -> HtkQualifiers:
    needs = {"A": "D", "T": "A", "N": "D"}
    if any(name in kind and needed not in kind for name, needed in needs.items()) or (
        "N" in kind and "E" not in kind and "0" not in kind
    ):
        raise InputError(f"in {kind}: _A needs _D, _T needs _A, and _N needs _D with _E or _0")
    names = {"D": "DELTAWINDOW", "A": "ACCWINDOW", "T": "THIRDWINDOW"}
    windows = [config.whole(name, 2) if wanted in kind else 0 for wanted, name in names.items()]
    if sum(0 < window < 100 for window in windows) != kind.derivatives:
        raise InputError(f"{config.path}: {', '.join(names.values())} must be from 1 to 99")
    return HtkQualifiers(
        last_column="energy" if "E" in kind else "plain",
        zero_mean="Z" in kind,
        delta_window=windows[0],
        acceleration_window=windows[1],
        third_window=windows[2],
        simple_differences=config.flag("SIMPLEDIFFS", False),
        drop_energy="N" in kind,
    )


def _transforms(config: HtkConfig) -> list[str]:
    files = [name for name in _TRANSFORM_FILES if name in config.values]
    return files + [name for name in _TRANSFORM_FLAGS if config.flag(name, False)]


def _rate(period: float) -> int:
    """Periods are often written rounded, as 907 for 11,025 Hz."""
    rounded = (rate for rate in (11025, 22050, 44100, 48000) if abs(period - 1e7 / rate) < 1)
    return next(rounded, round(min(TICKS_A_SECOND / period, TICKS_A_SECOND)))
