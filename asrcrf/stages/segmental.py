"""Stages that train a semi-Markov CRF, apply it and explain it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Annotated

from asrcrf.data.ctm import Ctm
from asrcrf.data.lattice import LatticeStream
from asrcrf.data.lattice_sources import AS_WRITTEN, LatticeSource, Reading
from asrcrf.data.lattice_store import gathered
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.speakers import Speakers
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.models.segmental.design import is_general
from asrcrf.models.segmental.every_segment import Segmentation, every_segment
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.explanations import Contest, explain, strongest
from asrcrf.models.segmental.model import Decoder, Rescorer
from asrcrf.options import Option
from asrcrf.recognition.saved_rescorer import load_rescorer, save_rescorer
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.lattice_sets import read_named_and_aligned
from asrcrf.stages.text_codecs import Listing
from asrcrf.training.segmental.lexicons import lexicons_of
from asrcrf.training.segmental.settings import DEFAULTS, Settings
from asrcrf.training.segmental.trainer import RescorerTrainer

RESCORER = Codec(load=load_rescorer, save=save_rescorer)
_AT_DETECTIONS = Segmentation()
_DESPITE_ITS_SCORE = {
    "best-path": "it scores lower here, but higher in the utterance as a whole",
    "mbr": "it scores lower, but this model's decoder, mbr, chooses by expected errors",
}


def train_scrf(
    lattices: LatticeSource,
    text: Transcripts,
    lexicon: Lexicon,
    streams: Mapping[str, Ctm] | None = None,
    baseline: Ctm | None = None,
    speakers: Speakers | None = None,
    dev_lattices: LatticeSource | None = None,
    dev_text: Transcripts | None = None,
    dev_streams: Mapping[str, Ctm] | None = None,
    dev_baseline: Ctm | None = None,
    dev_speakers: Speakers | None = None,
    stream_lexicons: Mapping[str, Lexicon] | None = None,
    lm: NgramModel | None = None,
    old_lm: NgramModel | None = None,
    *,
    settings: Settings = DEFAULTS,
    reading: Reading = AS_WRITTEN,
) -> Rescorer:
    """Train a semi-Markov CRF on word-aligned lattices and any detector streams.

    The lattices and streams should come from models that never saw these utterances. Penalties are
    chosen on the dev lattices, or else by cross-validation. Without dev-text, dev-streams or
    dev-speakers, the dev utterances are looked up in text, streams or speakers.
    """
    train, dev = _evidence(lattices, streams, baseline, speakers, reading), None
    if dev_lattices is not None:
        sources = dev_streams or streams, dev_baseline, dev_speakers or speakers
        dev = _evidence(dev_lattices, *sources, reading)
    elif dev_text or dev_streams or dev_baseline or dev_speakers:
        raise InputError("the other dev inputs are of no use without dev-lattices; give those too")
    transcripts = {**text, **(dev_text or {})}
    lexicons = stream_lexicons or {}
    return RescorerTrainer(transcripts, lexicon, lm, old_lm, lexicons, (), settings).train(
        train, dev
    )


def rescore(
    model: Rescorer,
    lattices: LatticeSource,
    streams: Mapping[str, Ctm] | None = None,
    baseline: Ctm | None = None,
    speakers: Speakers | None = None,
    *,
    reading: Reading = AS_WRITTEN,
) -> Transcripts:
    """Find each lattice's words under a semi-Markov CRF."""
    return Transcripts(model.rescore(_evidence(lattices, streams, baseline, speakers, reading)))


def rescore_lattices(
    model: Rescorer,
    lattices: LatticeSource,
    streams: Mapping[str, Ctm] | None = None,
    baseline: Ctm | None = None,
    speakers: Speakers | None = None,
    *,
    reading: Reading = AS_WRITTEN,
) -> LatticeStream:
    """Put a semi-Markov CRF's scores in place of lattices' costs, for N-best lists or a CTM."""
    evidence = _evidence(lattices, streams, baseline, speakers, reading)
    return LatticeStream(model.lattices(evidence), reading.words is not None)


def streams_to_lattice(
    lexicon: Lexicon,
    streams: Mapping[str, Ctm],
    stream_lexicons: Mapping[str, Lexicon] | None = None,
    *,
    segmentation: Segmentation = _AT_DETECTIONS,
) -> LatticeStream:
    """Make lattices of every word on every stretch, to train a CRF that needs no first pass."""
    ids = set[str]().union(*streams.values())
    lexicons = lexicons_of(streams, ids, lexicon, stream_lexicons or {})
    return LatticeStream(every_segment(streams, lexicons, lexicon.entries, segmentation))


def decode_scrf(
    model: Rescorer,
    streams: Mapping[str, Ctm],
    speakers: Speakers | None = None,
    *,
    segmentation: Segmentation = _AT_DETECTIONS,
) -> Transcripts:
    """Recognise words from detector streams alone, with no lattice.

    Train the model on what streams-to-lattice makes, with the same options.
    """
    features = model.features
    if "lattice" in features.families and not features.costs_are_edits:
        raise InputError(
            "this model weighs a recogniser's costs, so it needs that recogniser's lattices; use "
            "rescore, or train a model on what streams-to-lattice makes"
        )
    shards = every_segment(streams, features.streams, features.lexicon.entries, segmentation)
    return Transcripts(model.rescore(Evidence(gathered(shards), streams, None, speakers or {})))


def scrf_weights(
    model: Rescorer,
    *,
    top: Annotated[int, Option("How many weights of particular words and units to list", 0)] = 40,
    containing: Annotated[str, Option("List only the features whose names hold this")] = "",
) -> Listing:
    """List a semi-Markov CRF's general weights, and then the strongest of the others."""
    pairs = [pair for pair in strongest(model.weights) if containing in pair[0]]
    general = sorted(pair for pair in pairs if is_general(pair[0]))
    particular = islice((pair for pair in pairs if not is_general(pair[0])), top)
    return Listing(list(_weight_lines([*general, *particular])))


def scrf_explain(
    model: Rescorer,
    lattices: LatticeSource,
    streams: Mapping[str, Ctm] | None = None,
    baseline: Ctm | None = None,
    speakers: Speakers | None = None,
    against: Transcripts | None = None,
    *,
    utterances: Annotated[tuple[str, ...], Option("Explain only these")] = (),
    top: Annotated[int, Option("How many features to name for each difference", 0)] = 8,
    reading: Reading = AS_WRITTEN,
) -> Listing:
    """Show which features made the CRF's words beat the baseline's, or those of `against`."""
    evidence = _evidence(lattices, streams, baseline, speakers, reading)
    ids = list(dict.fromkeys(utterances or against or evidence.lattices.ids))
    if not utterances:
        ids = [key for key in ids if key in evidence.lattices.index] or ids
    for key in ids:
        if key not in evidence.lattices.index:
            raise InputError(f"there is no lattice for {key}; check the id")
        if against is not None and key not in against:
            raise InputError(f"against has no words for {key}; add its line")
    contests = explain(model, evidence, against, ids)
    return Listing(line for one in contests for line in _contest_lines(one, model.decoder, top))


def _evidence(
    source: LatticeSource,
    streams: Mapping[str, Ctm] | None,
    baseline: Ctm | None,
    speakers: Speakers | None,
    reading: Reading,
) -> Evidence:
    lattices = read_named_and_aligned(source.location, reading)
    return Evidence(lattices, streams or {}, baseline, speakers or {})


def _weight_lines(pairs: Iterable[tuple[str, float]]) -> Iterator[str]:
    return (f"{value:+9.3f}  {name}" for name, value in pairs)


def _contest_lines(contest: Contest, decoder: Decoder, top: int) -> Iterator[str]:
    winner, loser = (" ".join(words) or "silence" for words in (contest.winner, contest.loser))
    start, end = contest.seconds
    yield f"{contest.utterance} {start:.2f}-{end:.2f} s: {winner} over {loser}: {contest.lead:+.3f}"
    if contest.lead < 0:
        yield f"  ({_DESPITE_ITS_SCORE[decoder]})"
    for side, is_exact in zip(("chosen", "other"), contest.is_exact, strict=True):
        if not is_exact:
            yield f"  (no path spells the utterance's {side} words, so the nearest one stands in)"
    reasons = list(contest.reasons.items())
    others = [(f"{len(reasons) - top} others", sum(value for _, value in reasons[top:]))]
    yield from _weight_lines(reasons[:top] + (others if len(reasons) > top else []))
