"""Stages that turn speech into examples: of frames, and of recognition errors."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from asrcrf.data.attributes import Shipped, read_attributes
from asrcrf.data.corpus import Corpus
from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.examples import Examples
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError, unknown
from asrcrf.metrics.score import score
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.parallel import map_in_order
from asrcrf.recognition.lattices import make_lattices
from asrcrf.recognition.recognizer import Language, Search, make_recognizer
from asrcrf.search.lattice.mbr import consensus
from asrcrf.search.lattice.scales import Scales
from asrcrf.stages.fitting import heard_by, require_same_utterances
from asrcrf.stages.scoring import as_recognised
from asrcrf.training.segments import phones_in, segments_of

_LATTICE_BEAM = 6.0
_SUREST = 0.999


def frame_examples(
    marks: Ctm,
    feats: Features,
    *,
    classes: Annotated[tuple[str, ...], Option("attributes to label too, such as place")] = (),
    attributes: Annotated[Shipped, Option("the table that has those classes")] = "english",
) -> Examples:
    """Give each frame its phone and attributes, as labels (frames, 1 + classes)."""
    segments = segments_of(marks, feats)
    phones = phones_in(segments.values())
    columns = [phones]
    if classes:
        table = read_attributes(attributes)
        rows = table.look_up(phones)
        for name in classes:
            if name not in table.classes:
                raise InputError(unknown("class", name, table.classes))
            columns.append(tuple(rows[phone][table.classes.index(name)] for phone in phones))
    labels, numbers = np.column_stack(columns), {phone: at for at, phone in enumerate(phones)}
    arrays = {key: (feats[key], labels[each.labels(numbers)]) for key, each in segments.items()}
    return Examples(arrays, {"chains": ("phone", *classes)})


def error_examples(
    model: AcousticModel,
    lexicon: Lexicon,
    lm: NgramModel,
    data: Corpus,
    feats: Features,
    *,
    acoustic_scale: Annotated[float, Option("weight of the frames against the LM", 0.01)] = 0.15,
    beam: Annotated[float, Option("how far below the best a path may fall", 1)] = 12.0,
) -> Examples:
    """Recognise words, and label each as right or wrong. An example is all of one speaker's.

    The model and the LM should not have been trained on this speech, or they make too few errors.
    """
    require_same_utterances(data.transcripts, feats)
    recognizer = make_recognizer(model, Language(lexicon, lm), Search(acoustic_scale, beam=beam))
    feats, speakers = heard_by(recognizer, feats), data.speakers

    def hear(keys: tuple[str, ...]) -> dict[str, Sequence[Token]]:
        lattices = make_lattices(recognizer, {key: feats[key] for key in keys}, _LATTICE_BEAM)
        found = consensus(lattices, Scales(acoustic_scale), minimise_risk=False)
        return {key: one.tokens for key, one in zip(lattices.ids, found, strict=True)}

    heard = {key: row for shard in map_in_order(hear, feats.shards) for key, row in shard.items()}
    words = {key: [token.label for token in tokens] for key, tokens in heard.items()}
    references, rows = as_recognised(Transcripts(data.transcripts), lexicon), defaultdict(list)
    for key, pairs in score(references, words).alignments():
        marks = ["right" if said == word else "wrong" for said, word in pairs if word]
        for token, mark in zip(heard[key], marks, strict=True):
            rows[speakers[key]].append((_clues(token), token.label, mark))
    return Examples.of_rows(rows, {})


def _clues(word: Token) -> list[float]:
    """The word's lattice posterior and its log odds, and the logs of its length in two senses."""
    posterior = float(np.clip(word.confidence or 0, 1 - _SUREST, _SUREST))
    odds = posterior / (1 - posterior)
    return [posterior, *np.log([odds, 0.01 + word.duration, len(word.label)])]
