"""Stages that say when each phone or word was spoken."""

from collections.abc import Callable, Sequence

import numpy as np

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.models.acoustic import AcousticModel
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.paths import Spans, phone_spans, word_spans
from asrcrf.stages.acoustic import require_fit, word_examples
from asrcrf.training.examples import align


def align_phones(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None = None
) -> Ctm:
    """Find the times of the phones of known transcripts, silence included."""
    examples, hmms = word_examples(model, data, feats, lexicon), model.hmms
    paths = track(align(model, examples), "aligning", len(examples))
    return Ctm(
        {
            key: _tokens(model, hmms.phones, phone_spans(graph, hmms, path))
            for (key, _, graph), path in zip(examples, paths, strict=True)
        }
    )


def detect_phones(recognizer: Recognizer, feats: Features) -> Ctm:
    """Recognise speech, and give the phones with their times."""
    graph, hmms = recognizer.graph, recognizer.model.hmms
    return _detect(recognizer, feats, hmms.phones, lambda path: phone_spans(graph, hmms, path))


def detect_words(recognizer: Recognizer, feats: Features) -> Ctm:
    """Recognise speech, and give the words with their times."""
    graph = recognizer.graph
    return _detect(recognizer, feats, recognizer.words, lambda path: word_spans(graph, path))


def _detect(
    recognizer: Recognizer,
    feats: Features,
    names: Sequence[str],
    spans_of: Callable[[np.ndarray], Spans],
) -> Ctm:
    model = recognizer.model
    require_fit(model, feats)

    def detect(frames: np.ndarray) -> tuple[Token, ...]:
        path = recognizer.best_path(model.scorer.scores(frames))
        return _tokens(model, names, spans_of(path.arcs))

    found = track(map_in_order(detect, feats.values()), "decoding", len(feats))
    return Ctm(dict(zip(feats, found, strict=True)))


def _tokens(model: AcousticModel, names: Sequence[str], spans: Spans) -> tuple[Token, ...]:
    shift = model.front_end.frame_shift
    return tuple(
        Token(start * shift, (end - start) * shift, names[unit])
        for unit, start, end in np.column_stack(spans).tolist()
    )
