"""The stage that scores hypotheses, and how a score is stored and shown."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import SENTENCE_MARKS
from asrcrf.data.stored import read_stored, write_stored
from asrcrf.data.tables import itemize, read_table, write_lines, write_table
from asrcrf.data.transcripts import Transcripts
from asrcrf.metrics.bootstrap import CONFIDENCE
from asrcrf.metrics.edits import Convention
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.metrics.score import Score
from asrcrf.metrics.score import score as score_transcripts
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.language import as_json

log = logging.getLogger(__name__)

_GAP = "***"


def score(
    ref: Transcripts,
    hyp: Transcripts,
    lexicon: Lexicon | None = None,
    *,
    normalisation: Normalisation = PLAIN,
    convention: Annotated[
        Convention, Option("Whose costs and tie rule align the tokens; positions allows no gaps")
    ] = "kaldi",
    unit: Annotated[str, Option("What a token is called in the result")] = "word",
    seed: Annotated[int, Option("Seed of the bootstrap interval", minimum=0)] = 0,
) -> Score:
    """Count the errors of hypotheses against references, given as Kaldi text or sclite trn.

    Given the recogniser's lexicon, references take its spelling and lose `<s>` and `</s>`.
    """
    if lexicon:
        ref = as_recognised(ref, lexicon)
    result = score_transcripts(ref, hyp, normalisation, convention=convention, unit=unit, seed=seed)
    if result.missing:
        heading = f"{len(result.missing)} of {len(ref)} references have no hypothesis"
        log.warning("%s", itemize(f"{heading}, and count as deleted", result.missing))
    _warn_of_letter_case(result)
    if normalisation.ignore or normalisation.replace:
        _warn_of_idle_rules(normalisation, set[str]().union(*ref.values(), *hyp.values()))
    log.info("%s", "\n".join(_summary_lines(result)))
    return result


def as_recognised(references: Transcripts, lexicon: Lexicon) -> Transcripts:
    """The references as a recogniser with `lexicon` would write them. Unknown words stay."""
    return Transcripts(
        {
            key: tuple(lexicon.find(word) or word for word in words if word not in SENTENCE_MARKS)
            for key, words in references.items()
        }
    )


def _warn_of_letter_case(result: Score) -> None:
    known = set[str]().union(*result.references.values())
    said = {token.casefold(): token for token in known}
    heard = set[str]().union(*result.hypotheses.values()) - known
    if token := min((token for token in heard if token.casefold() in said), default=None):
        log.warning(
            "the hypotheses have %s where the references have %s; "
            "set ignore-case if letter case should not count",
            token,
            said[token.casefold()],
        )


def _warn_of_idle_rules(normalisation: Normalisation, tokens: set[str]) -> None:
    """References may have taken the recogniser's letter case, which rules must then follow."""
    if normalisation.ignore_case:
        return
    named = {*normalisation.ignore, *(rule.rpartition("=")[0] for rule in normalisation.replace)}
    others = {token.casefold(): token for token in sorted(tokens - named)}
    for token in sorted(named - tokens):
        if found := others.get(token.casefold()):
            log.warning(
                "replace or ignore names %s, which has no effect, since it is scored as %s; "
                "write it so",
                token,
                found,
            )


def _summary_lines(result: Score) -> Iterator[str]:
    summary = result.summary()
    rate = "undefined" if result.rate is None else f"{result.rate:.2f}%"
    yield (
        f"{result.unit} error rate {rate} [ {result.errors} / {result.tokens}, "
        f"{result.insertions} ins, {result.deletions} del, {result.substitutions} sub ]"
    )
    if result.interval:
        yield f"{CONFIDENCE}% interval {result.interval[0]:.2f}% to {result.interval[1]:.2f}%"
    yield (
        f"{summary['utterances']} utterances, {summary['utterances_with_errors']} with errors, "
        f"{len(result.missing)} with no hypothesis"
    )
    yield f"{result.convention} alignment; {result.normalisation}"


def _alignment_lines(result: Score) -> Iterator[str]:
    for utterance, pairs in result.alignments():
        aligned = " ; ".join(f"{said or _GAP} {heard or _GAP}" for said, heard in pairs)
        yield f"{utterance} {aligned}".rstrip()


def _show(
    result: Score,
    *,
    json: Annotated[bool, Option("Print one JSON object")] = False,
    details: Annotated[bool, Option("Print each utterance's alignment too")] = False,
) -> Iterator[str]:
    if json:
        alignments = {"alignments": dict(result.alignments())} if details else {}
        yield as_json(result.summary() | alignments)
        return
    if details:
        yield from _alignment_lines(result)
    yield from _summary_lines(result)


def _save(folder: Path, result: Score) -> None:
    write_stored(folder, "score", result.summary(), {})
    write_table(folder / "ref.txt", result.references)
    write_table(folder / "hyp.txt", result.hypotheses)
    if result.convention != "positions":
        write_lines(folder / "alignment.txt", _alignment_lines(result))


def _load(folder: Path) -> Score:
    summary, _ = read_stored(folder, "score")
    steps = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in summary["normalisation"].items()
    }
    return Score(
        read_table(folder / "ref.txt"),
        read_table(folder / "hyp.txt"),
        tuple(summary["missing"]),
        Normalisation(**steps),  # type: ignore[arg-type]
        summary["convention"],
        summary["unit"],
        summary["seed"],
    )


SCORE = Codec(load=_load, save=_save, show=_show)
