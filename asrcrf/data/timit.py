"""TIMIT: read sentences with phone boundaries, split and folded by the standard protocol."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.folders import files_under
from asrcrf.data.marked import SETS, checked_durations, end_of, marked_corpus
from asrcrf.data.tables import itemize, read_lines
from asrcrf.errors import InputError
from asrcrf.progress import NOTE

log = logging.getLogger(__name__)

RATE = 16000  # Of the sample numbers in a .PHN file.
STANDARD_COUNTS = {"train": 3696, "dev": 400, "test": 192}

DEV_SPEAKERS = """
    fadg0 faks0 fcal1 fcmh0 fdac1 fdms0 fdrw0 fedw0 fgjd0 fjem0 fjmg0 fjsj0 fkms0 fmah0 fmml0 fnmr0
    frew0 fsem0 majc0 mbdg0 mbns0 mbwm0 mcsh0 mdlf0 mdls0 mdvc0 mers0 mgjf0 mglb0 mgwt0 mjar0 mjfc0
    mjsw0 mmdb1 mmdm2 mmjr0 mmwh0 mpdf0 mrcs0 mreb0 mrjm4 mrjr0 mroa0 mrtk0 mrws1 mtaa0 mtdt0 mteb0
    mthc0 mwjg0
""".split()  # noqa: SIM905
CORE_TEST_SPEAKERS = """
    fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0 mjdh0 mjln0 mjmp0 mklt0
    mlll0 mlnt0 mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0
""".split()  # noqa: SIM905

_GLOTTAL_STOP = "q"
_KEPT = """
    aa ae ah ao aw ax ay b ch d dh dx eh el en epi er ey f g hh ih ix iy jh k l m n ng ow oy p r s
    sh t th uh uw v w y z zh
""".split()  # noqa: SIM905
# The 48 phones that are trained, for each of TIMIT's labels but the glottal stop.
FOLDING = {
    **{phone: phone for phone in _KEPT},
    **dict.fromkeys(("bcl", "dcl", "gcl"), "vcl"),
    **dict.fromkeys(("pcl", "tcl", "kcl"), "cl"),
    **dict.fromkeys(("h#", "pau"), "sil"),
    **{"ax-h": "ax", "axr": "er", "em": "m", "eng": "ng", "hv": "hh", "nx": "n", "ux": "uw"},
}

_SENTENCE_FILE = re.compile(r"(train|test)/dr\d/([fm][a-z]{3}\d)/(s[aix]\d+)(\..+)")
_AUDIO_SUFFIXES = (".wav", ".wav.wav", ".sph", ".flac")


class TimitSet(NamedTuple):
    corpus: Corpus  # in 48 phones
    marks: Ctm  # likewise
    fine_marks: Ctm  # in TIMIT's own 61 labels


class _Sentence(NamedTuple):
    part: str
    speaker: str
    name: str


def read_timit(root: Path, splits: Path | None = None) -> dict[str, TimitSet]:
    """The train, dev and test sets, without the SA sentences that every speaker reads."""
    sentences = _find_sentences(root)
    set_of = _read_splits(splits, sentences) if splits else _standard_split(sentences)
    utterances, fine_marks = _read_sentences(
        {sentence: files for sentence, files in sentences.items() if sentence.speaker in set_of}
    )
    _report_split(root, splits, Counter(set_of[each.speaker] for each in utterances))
    checked_durations(utterances, fine_marks)
    marks = {key: fold(tokens) for key, tokens in fine_marks.items()}
    sets = {}
    for name in SETS:
        members = [each for each in utterances if set_of[each.speaker] == name]
        sets[name] = TimitSet(
            *marked_corpus(members, marks), marked_corpus(members, fine_marks).marks
        )
    return sets


def fold(tokens: Sequence[Token]) -> tuple[Token, ...]:
    """From 61 labels to 48. A glottal stop joins the phone before it, or the next if it is first.

    Neighbours that fold to the same phone stay apart.
    """
    kept = [token for token in tokens if token.label != _GLOTTAL_STOP]
    edges = [tokens[0].start, *(token.start for token in kept[1:]), end_of(tokens[-1])]
    return tuple(
        Token(start, end - start, FOLDING[token.label])
        for token, start, end in zip(kept, edges, edges[1:], strict=False)
    )


def _find_sentences(root: Path) -> dict[_Sentence, dict[str, Path]]:
    """The files of each SI and SX sentence, by their suffix in lower case."""
    sentences: dict[_Sentence, dict[str, Path]] = {}
    for path in files_under(root, "TIMIT"):
        match = _SENTENCE_FILE.fullmatch("/".join(path.parts[-4:]).lower())
        if match and not match[3].startswith("sa"):
            files = sentences.setdefault(_Sentence(match[1], match[2], match[3]), {})
            if (first := files.setdefault(match[4], path)).parent != path.parent:
                raise InputError(
                    f"{root} holds two copies of TIMIT, with {first} and {path}; "
                    "give the folder of one"
                )
    if not sentences:
        raise InputError(
            f"{root} holds no files such as TRAIN/DR1/FCJF0/SI648.PHN, in either letter case; "
            "give the folder with TIMIT's TRAIN and TEST"
        )
    return sentences


def _standard_split(sentences: Iterable[_Sentence]) -> dict[str, str]:
    held_out = dict.fromkeys(DEV_SPEAKERS, "dev") | dict.fromkeys(CORE_TEST_SPEAKERS, "test")
    return {each.speaker: "train" for each in sentences if each.part == "train"} | held_out


def _read_splits(path: Path, sentences: Iterable[_Sentence]) -> dict[str, str]:
    speakers = {sentence.speaker for sentence in sentences}
    set_of: dict[str, str] = {}
    for line in read_lines(path):
        speaker, *rest = (field.lower() for field in line.fields)
        where = f"{path}, line {line.number}"
        if speaker == "speaker":
            continue
        if len(rest) != 1 or rest[0] not in SETS:
            raise InputError(
                f"{where}: expected a speaker, then train, dev or test, with a tab or a space "
                f"between them, not {line.text[:80]!r}"
            )
        if speaker not in speakers:
            raise InputError(f"{where}: the corpus has no speaker {line.fields[0]}")
        if set_of.setdefault(speaker, rest[0]) != rest[0]:
            raise InputError(f"{where}: {line.fields[0]} is in {set_of[speaker]} too; keep one")
    if spare := sorted(speakers - set_of.keys()):
        log.warning("%s", itemize(f"{path} leaves out {len(spare)} speakers", spare, 5))
    return set_of


def _read_sentences(
    sentences: Mapping[_Sentence, Mapping[str, Path]],
) -> tuple[list[Utterance], dict[str, tuple[Token, ...]]]:
    utterances, marks, problems = [], {}, []
    for (_, speaker, name), files in sentences.items():
        audio = next((files[suffix] for suffix in _AUDIO_SUFFIXES if suffix in files), None)
        if audio and ".phn" in files:
            utterances.append(Utterance(f"{speaker}_{name}", speaker, None, audio))
            marks[f"{speaker}_{name}"] = _read_labels(files[".phn"])
        else:
            problems.append(f"{min(files.values())} has no {'.PHN' if audio else '.WAV'} beside it")
    if problems:
        raise InputError(itemize("this copy of TIMIT lacks files; copy it again", problems))
    return utterances, marks


def _read_labels(path: Path) -> tuple[Token, ...]:
    tokens = []
    for line in read_lines(path):
        match = re.fullmatch(r"([0-9]{1,9}) ([0-9]{1,9}) (\S+)", " ".join(line.fields).lower())
        if not match or (start := int(match[1])) > (end := int(match[2])):
            raise InputError(
                f"{path}, line {line.number}: expected a first sample, a later last sample and a "
                f"phone, not {line.text[:80]!r}"
            )
        if match[3] not in FOLDING and match[3] != _GLOTTAL_STOP:
            raise InputError(
                f"{path}, line {line.number}: {line.fields[2]} is not one of TIMIT's 61 labels; "
                "use the original .PHN files"
            )
        tokens.append(Token(start / RATE, (end - start) / RATE, match[3]))
    if all(token.label == _GLOTTAL_STOP for token in tokens):
        raise InputError(f"{path} holds no phones; copy it again")
    return tuple(tokens)


def _report_split(root: Path, splits: Path | None, counts: Counter[str]) -> None:
    if empty := [name for name in SETS if not counts[name]]:
        if splits:
            raise InputError(f"{splits} puts no speaker in {' or '.join(empty)}; add one")
        own = root / "splits.tsv"
        raise InputError(
            f"{root} has none of the standard {' or '.join(empty)} speakers. For a part of TIMIT, "
            f"add splits={own if own.is_file() else 'FILE'}, with a speaker and then train, dev "
            "or test on each line"
        )

    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{counts[name]:,} {name}" for name in SETS)

    if splits is None and counts == STANDARD_COUNTS:
        log.log(NOTE, "the standard split, without SA: %s utterances", listed(counts))
    else:
        log.warning(
            "%s utterances, without SA. This is not TIMIT's standard split (%s), so results "
            "cannot be compared with published ones",
            *(listed(counts), listed(STANDARD_COUNTS)),
        )
    log.log(
        NOTE,
        "Kaldi's convention: q is deleted, 48 phones are trained and 39 scored, silence counts, "
        "and no neighbours are merged",
    )
