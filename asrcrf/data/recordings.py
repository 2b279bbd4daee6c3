"""Audio by utterance id, from a corpus or a Kaldi table, in batches that threads can decode."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asrcrf.data.archives import read_entries, script_path
from asrcrf.data.audio import Audio, decode_audio
from asrcrf.data.corpus import Corpus, Utterance, load_audio
from asrcrf.data.data_dir import read_wav_scp
from asrcrf.data.specifiers import parse_rspecifier
from asrcrf.data.streams import Reader
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

Batch = Callable[[int | None], Iterable[tuple[str, Audio]]]

# A batch ends with a recording, which is then decoded once, unless it has very many segments.
_MIN_BATCH, _MAX_BATCH = 8, 256
_ROUNDING = 0.001  # Seconds that rounding to samples and resampling may take from a segment.
_STREAMED_SIZE = 0x7FFFF000  # A piped WAV file claims this size or more, or else none.


@dataclass(frozen=True)
class Recordings:
    """Calling a batch with a channel decodes its utterances. The batches can be read once.

    `permissive` is Kaldi's `p` flag: leave out what cannot be read, with a warning.
    """

    batches: Iterable[Batch]
    permissive: bool = False


def recordings_of(corpus: Corpus) -> Recordings:
    runs: list[list[Utterance]] = []
    for utterance in corpus.utterances:
        same_recording = runs and runs[-1][-1].source == utterance.source
        if not runs or len(runs[-1]) >= (_MAX_BATCH if same_recording else _MIN_BATCH):
            runs.append([])
        runs[-1].append(utterance)
    return Recordings([partial(_load, run) for run in runs])


def read_recordings(rspecifier: str) -> Recordings:
    """A `wav.scp` file or an archive of WAV files, in its own order."""
    specifier = parse_rspecifier(rspecifier)
    if not specifier.is_script:
        entries = read_entries(rspecifier, read_wave)
        return Recordings((partial(_decode, *entry) for entry in entries), specifier.permissive)
    with script_path(specifier.location) as path:
        sources = read_wav_scp(path)
    batches: list[Batch] = []
    for key, source in sources.items():
        if isinstance(source, Path) and (place := re.fullmatch(r"(.+):(\d{1,18})", str(source))):
            batches.append(partial(_load_from_archive, key, Path(place[1]), int(place[2])))
        else:
            batches.append(partial(_load, [Utterance(key, key, None, source)]))
    return Recordings(batches, specifier.permissive)


def read_wave(reader: Reader) -> bytes:
    """The bytes of the WAV file that comes next in an archive."""
    header = reader.read(8)
    if header[:4] not in (b"RIFF", b"RIFX"):
        raise InputError("expected a WAV file; for a list of audio files, write scp: and not ark:")
    size = int.from_bytes(header[4:], "little" if header[:4] == b"RIFF" else "big")
    if 0 < size < _STREAMED_SIZE:
        return header + reader.read(size)
    return header + reader.read_up_to(sys.maxsize)


def _load(utterances: Sequence[Utterance], channel: int | None) -> Iterator[tuple[str, Audio]]:
    for utterance, audio in zip(utterances, load_audio(utterances, channel), strict=True):
        segment = utterance.segment
        if segment and segment.end and segment.end - segment.start > audio.duration + _ROUNDING:
            logger.warning("segment %s is clipped to the end of its recording", utterance.id)
        if utterance.words and not audio.samples.any():  # With no id, it is shown only once.
            logger.warning(
                "some utterances have words, but all their samples are 0; check the channel "
                "(`asrcrf validate` lists them)"
            )
        yield utterance.id, audio


def _decode(key: str, content: bytes, channel: int | None) -> list[tuple[str, Audio]]:
    return [(key, decode_audio(content, f"utterance {key}", channel))]


def _load_from_archive(
    key: str, archive: Path, offset: int, channel: int | None
) -> list[tuple[str, Audio]]:
    try:
        with archive.open("rb") as file:
            file.seek(offset)
            content = read_wave(Reader(file))
    except (InputError, OSError) as error:
        raise InputError(f"{archive}, entry {key} at byte {offset}: {error}") from None
    return _decode(key, content, channel)
