"""Transcribe or align many recordings, so that a bad one stops none of the others."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from asrcrf.data.annotation import Annotation
from asrcrf.data.batch import Item, find_items, with_texts
from asrcrf.data.folders import TEXT_SUFFIXES
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.typed_text import read_typed, spoken_words
from asrcrf.errors import InputError
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.transcriber import Recording, Transcriber

Result = TypeVar("Result")


def annotate_all(
    model: Transcriber, *paths: Path | str, channel: int | None = None
) -> dict[str, Annotation | InputError]:
    """By id, what `model` hears in each file at or under `paths`, or why it could not."""
    items = find_items([*map(Path, paths)])
    results = attempts(lambda item: model.annotate(recording_of(item, channel)), items)
    return {item.key: result for item, result in results}


def align_all(
    model: Transcriber,
    audio: Path | str,
    texts: Path | str | None = None,
    *,
    channel: int | None = None,
    lexicon: Lexicon | Path | str | None = None,
    text_tier: str | None = None,
) -> dict[str, Annotation | InputError]:
    """Likewise for a folder, with transcripts beside the audio or in the folder `texts`."""
    root = Path(audio)
    items = with_texts(find_items([root]), root, Path(texts) if texts else None, text_tier)
    results = alignments(model, items, channel, lexicon, text_tier)
    return {item.key: result for item, result in results}


def alignments(
    model: Transcriber,
    items: Sequence[Item],
    channel: int | None,
    lexicon: Lexicon | Path | str | None,
    text_tier: str | None,
) -> Iterator[tuple[Item, Annotation | InputError]]:
    """Transcripts that cannot be used come first, before any audio is read."""
    spellings, words = model.spellings(lexicon), {}
    for item, found in attempts(lambda item: words_of(item, spellings, text_tier), items):
        if isinstance(found, InputError):
            if lexicon is None and model.lexicon is None and item.text is not None:
                found.add_note("This model knows only phones. To align words, give --lexicon")
            yield item, found
        else:
            words[item] = found
    yield from attempts(
        lambda item: model.align_words(recording_of(item, channel), words[item], spellings),
        list(words),
    )


def recording_of(item: Item, channel: int | None) -> Recording:
    key = item.source.stem if isinstance(item.source, Path) else item.source.id
    return Recording(item.read(channel), key, str(item))


def attempts(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterable[tuple[Item, Result | InputError]]:
    """Threads share the items or, if there is only one, its pieces."""

    def attempt(item: Item) -> tuple[Item, Result | InputError]:
        try:
            return item, function(item)
        except InputError as error:
            is_named = any(str(name) in str(error) for name in (item, item.text or item))
            return item, error if is_named else InputError(f"{item}: {error}")

    if len(items) == 1:
        return map(attempt, items)
    return track(map_in_order(attempt, items), "recordings", len(items))


def words_of(item: Item, lexicon: Lexicon, text_tier: str | None) -> tuple[str, ...]:
    if item.text is None:
        if isinstance(item.source, Path) and not os.path.lexists(item.source):
            raise InputError(f"{item} does not exist")
        raise InputError(
            f"{item} has no transcript; write one of the same name, "
            f"ending in {' or '.join(TEXT_SUFFIXES)}"
        )
    if not isinstance(item.text, Path):
        return spoken_words(item.text, lexicon, str(item))
    tokens = read_typed(item.text, text_tier)
    # `asrcrf transcribe`, and Kaldi's tables, put the id first.
    if tokens[:1] == [item.key] and not lexicon.find(item.key):
        del tokens[0]
    return spoken_words(tokens, lexicon, str(item.text))
