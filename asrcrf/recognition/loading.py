"""`asrcrf.load`: any saved model that turns audio into words."""

from pathlib import Path

from asrcrf.data.arpa import read_arpa
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.errors import InputError
from asrcrf.recognition.saved import load_recognizer
from asrcrf.recognition.transcriber import Transcriber
from asrcrf.recognition.vocabulary import as_lexicon


def load(
    folder: Path | str,
    *,
    lexicon: Lexicon | Path | str | None = None,
    lm: NgramModel | Path | str | None = None,
) -> Transcriber:
    """Load a model that a recipe saved, such as `exp/demo/models/hcrf`.

    `lexicon` adds words, and the ARPA file `lm` takes the place of the model's own LM.
    """
    model = _load(Path(folder))
    if lexicon is None and lm is None:
        return model
    return model.with_language(
        None if lexicon is None else as_lexicon(lexicon),
        read_arpa(Path(lm)) if isinstance(lm, Path | str) else lm,
    )


def _load(folder: Path) -> Transcriber:
    if not (folder / "rescorer.json").is_file():
        return load_recognizer(folder)
    if not (folder / "ensemble.json").is_file():
        raise InputError(f"{folder} rescores lattices and cannot hear audio; use `asrcrf rescore`")
    from asrcrf.recognition.two_pass import load_two_pass  # Spares other models its imports.

    return load_two_pass(folder)
