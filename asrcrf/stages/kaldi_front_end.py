"""A front end from, and as, the option files that Kaldi's decoding scripts read."""

import logging
from collections.abc import Callable
from dataclasses import fields, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, TypeGuard, TypeVar

import numpy as np

from asrcrf.data.archives import read_entries
from asrcrf.data.kaldi_tokens import TokenWriter, open_tokens
from asrcrf.data.matrices import read_matrix
from asrcrf.data.tables import read_lines, write_lines
from asrcrf.errors import InputError, blaming, unknown
from asrcrf.features.corpus import Intake
from asrcrf.features.extraction import Extraction
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions, MelOptions, MfccOptions, PlpOptions
from asrcrf.features.steps import Deltas, Moments, Normalisation, Splice, Step, Transform, in_turn
from asrcrf.stages.declaration import Options
from asrcrf.stages.settings import spell

log = logging.getLogger(__name__)

Made = TypeVar("Made")

_KINDS = (MfccOptions, PlpOptions, FbankOptions)
_KALDI_RATE = 16000
_INCIDENTAL = ("seed", "vtln_warp")


def read_front_end(folder: Path, config: Path | None) -> FrontEnd:
    """What steps/decode.sh does: normalise, then add deltas, or splice if there is a final.mat."""
    extraction = _read_extraction(config) if config else None
    steps = _read_options(folder / "cmvn_opts", _apply_cmvn)
    if not (folder / "final.mat").is_file():
        return FrontEnd(extraction, steps + _read_options(folder / "delta_opts", _add_deltas))
    splice = _read_options(folder / "splice_opts", _splice_feats)
    with open_tokens(folder / "final.mat", "final.mat") as tokens:
        matrix = tokens.matrix()
        # One more column than the spliced frames have is an offset.
        spliced = splice.output_dimension(extraction.dimension if extraction else 1)
        if matrix.shape[1] % spliced != 1:
            matrix = np.pad(matrix, ((0, 0), (0, 1)))
        return FrontEnd(extraction, (*steps, splice, Transform.of(matrix)))


def write_front_end(folder: Path, front_end: FrontEnd) -> None:
    extraction, steps = front_end.extraction, list(front_end.steps)
    normalisation = steps.pop(0) if steps and isinstance(steps[0], Normalisation) else None
    options: dict[str, dict[str, Any]] = {"cmvn_opts": {"norm_means": False}}
    if isinstance(normalisation, Normalisation):
        options["cmvn_opts"] = {"norm_vars": normalisation.norm_vars}
        if normalisation.by == "utterance":
            log.warning("the model normalises by utterance, so make each one a speaker in Kaldi")
    match steps:
        case []:
            options["delta_opts"] = {"delta_order": 0}
        case [Deltas(order=order, window=window)]:
            options["delta_opts"] = {"delta_order": order, "delta_window": window}
        case [Splice(left=left, right=right), *rest] if rest and _all_transforms(rest):
            options["splice_opts"] = {"left_context": left, "right_context": right}
            # One speaker's model has further transforms after LDA's.
            tokens, matrix = TokenWriter(), reduce(in_turn, (step.matrix for step in rest))
            tokens.write(matrix if matrix[:, -1].any() else matrix[:, :-1])
            (folder / "final.mat").write_bytes(tokens.content)
        case _:
            options = {}
    if not options or (extraction and not _kaldi_can_extract(extraction)):
        log.warning(
            "Kaldi's scripts cannot make this model's features; write them to an archive with "
            "`asrcrf model-feats`"
        )
    elif extraction:
        options[f"{extraction.kind}.conf"] = {
            field.name: getattr(extraction, field.name)
            for field in fields(extraction)
            if getattr(extraction, field.name) != field.default and field.name not in _INCIDENTAL
        }
    for name, values in options.items():
        lines = (f"--{key.replace('_', '-')}={_spelt(value)}" for key, value in values.items())
        write_lines(folder / name, lines if name.endswith(".conf") else [" ".join(lines)])


def with_prior(front_end: FrontEnd, cmvn_scp: Path, frames: float) -> FrontEnd:
    """Pool the training speakers' statistics, which then steady those of one short file."""
    if not front_end.steps or not isinstance(front_end.steps[0], Normalisation):
        return front_end
    statistics = [matrix for _, matrix in read_entries(f"scp:{cmvn_scp}", read_matrix)]
    if len({each.shape for each in statistics}) != 1 or any(
        len(each) != 2 or not each[0, -1] > 0 for each in statistics
    ):
        raise InputError(f"{cmvn_scp} lists no CMVN statistics; give data/train/cmvn.scp")
    moments = reduce(add, (Moments(each[0, -1], each[:, :-1]) for each in statistics))
    steady = replace(front_end.steps[0], prior_frames=frames).with_prior(moments)
    return replace(front_end, steps=(steady, *front_end.steps[1:]))


def _all_transforms(steps: list[Step]) -> TypeGuard[list[Transform]]:
    return all(isinstance(step, Transform) for step in steps)


def _kaldi_can_extract(extraction: Extraction) -> bool:
    return (
        isinstance(extraction, MelOptions)
        and not (extraction.pitch or extraction.htk_mode)
        and (extraction.use_power or isinstance(extraction, FbankOptions))
    )


def _read_extraction(config: Path) -> MelOptions:
    kinds = [options for options in _KINDS if config.name.startswith(options.kind)]
    if not kinds:
        raise InputError(f"{config}: begin its name with mfcc, plp or fbank, to say which it is")
    if not config.is_file():
        raise InputError(f"there is no file {config}")
    options = _read_options(config, kinds[0], ignored=Intake)
    with blaming(config):
        return replace(options, sample_frequency=options.sample_frequency or _KALDI_RATE)


def _read_options(path: Path, make: Callable[..., Made], ignored: type | None = None) -> Made:
    """Call `make` with the options in a file. One that is absent holds none, as in Kaldi."""
    options, values = Options(make), {}
    skipped = Options(ignored).settings if ignored else {}
    lines = list(read_lines(path)) if path.is_file() else []
    where = str(path)
    try:
        for line in lines:
            where = f"{path}, line {line.number}"
            for argument in line.text.partition("#")[0].split():
                name, equals, text = argument.removeprefix("--").partition("=")
                name = name.lower().replace("_", "-")
                if name in options.settings:
                    values[name] = options.settings[name].parse(text if equals else "true")
                elif name not in skipped:
                    raise InputError(unknown("option", name, options.settings))
        where = str(path)
        return make(**options.arguments(values))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _apply_cmvn(*, norm_means: bool = True, norm_vars: bool = False) -> tuple[Step, ...]:
    return (Normalisation(by="speaker", norm_vars=norm_vars),) if norm_means else ()


def _add_deltas(*, delta_order: int = 2, delta_window: int = 2) -> tuple[Step, ...]:
    return (Deltas(order=delta_order, window=delta_window),) if delta_order else ()


def _splice_feats(*, left_context: int = 4, right_context: int = 4) -> Splice:
    return Splice(left=left_context, right=right_context)


def _spelt(value: Any) -> str:
    """Kaldi wants no decimal point where it takes a whole number, as for PLP's lifter."""
    return f"{value:.10g}" if isinstance(value, float) else spell(value)
