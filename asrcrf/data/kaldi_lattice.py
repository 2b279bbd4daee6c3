"""Tables of Kaldi's Lattice and CompactLattice, text or binary, a shard at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from asrcrf.data import kaldi_lattice_binary as binary
from asrcrf.data import kaldi_lattice_text as text
from asrcrf.data.archives import read_entries, tolerating, write_entries
from asrcrf.data.lattice import DEFAULT_FRAME_SHIFT, SHARD_ARCS, Lattices
from asrcrf.data.lattice_assembly import assemble, lattices_from
from asrcrf.data.lattice_chains import join_chains, split_chains
from asrcrf.data.lattice_words import numbered_words
from asrcrf.data.specifiers import parse_rspecifier, parse_wspecifier
from asrcrf.data.streams import open_input
from asrcrf.errors import InputError, blaming

Entry = binary.BinaryLattice | text.TextLattice

_BLOCK_BYTES = 1 << 18
_LISTED_BLOCK_BYTES = 1 << 15  # What is read past an scp file's lattice is thrown away.
_MAX_KEY_BYTES = 4096
_SPARE_FRAMES, _MOST_FRAMES_PER_ARC = 1 << 20, 1000
_KEY = re.compile(rb"(?:\s|\xef\xbb\xbf)*+([^\x00- ]*)")
_TEXT_START = re.compile(rb"[ \t\r]*\n")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")


def read_kaldi_lattices(
    rspecifiers: Iterable[str], frame_shift: float = DEFAULT_FRAME_SHIFT
) -> Iterator[Lattices]:
    """Yield the shards of one or more tables. The words are numbers: see `with_symbols`."""
    words = numbered_words(0)
    for rspecifier in rspecifiers:
        for batch in _batches(_entries(rspecifier)):
            with blaming(parse_rspecifier(rspecifier).location):
                shard = _shard(batch, words, frame_shift)
            words = shard.words
            yield shard


def write_kaldi_lattices(wspecifier: str, shards: Iterable[Lattices], compact: bool = True) -> None:
    """Each word is written as its place in the lattices' table."""
    encode = text.encode if parse_wspecifier(wspecifier).text else binary.encode

    def entries() -> Iterator[tuple[str, bytes]]:
        for shard in map(_with_transitions, shards):
            encoded = encode(shard if compact else split_chains(shard), compact)
            yield from zip(shard.ids, encoded, strict=True)

    write_entries(wspecifier, entries(), lambda content, _: content)


def _with_transitions(lattices: Lattices) -> Lattices:
    """Kaldi tells time only by counting transition ids, so arcs with none get 1, 2, 2, ..."""
    if len(lattices.transitions):
        return lattices
    frames = lattices.arc_frames
    if frames.sum(dtype=np.int64) > _SPARE_FRAMES + _MOST_FRAMES_PER_ARC * len(frames):
        raise InputError(
            f"lattice {lattices.ids[lattices.arc_lattice[frames.argmax()]]} has an arc of "
            f"{frames.max():,} frames, and Kaldi's form takes a number for each; check its times "
            "and the frame shift"
        )
    return replace(
        lattices,
        transitions=np.append(1, np.full(lattices.arc_frames.max(initial=0), 2)),
        arc_first_transition=np.zeros_like(lattices.arc_first_transition),
    )


class _Window:
    """The unread part of a stream. A lattice does not state its size, so this reads ahead."""

    def __init__(self, read: Callable[[int], bytes], block_bytes: int = _BLOCK_BYTES) -> None:
        self._read, self._block_bytes = read, block_bytes
        self._content = b""
        self._position = self._dropped = 0

    @property
    def offset(self) -> int:
        return self._dropped + self._position

    def key(self) -> str:
        """The next key, or nothing at the end."""
        while True:
            found = _KEY.match(self._content, self._position)
            assert found, "the pattern matches the empty string"
            is_long = len(found[1]) > _MAX_KEY_BYTES
            if is_long or found.end() < len(self._content) or not self._extend():
                break
        key = found[1].decode(errors="surrogateescape")
        following = self._content[found.end() : found.end() + 1]
        if is_long or not key.isprintable() or following.strip():
            raise InputError("expected a key in UTF-8, then a space; is this a Kaldi archive?")
        self._position = found.end() + (following == b" ")
        return key

    def lattice(self) -> Entry:
        while len(self._content) - self._position < _MAX_KEY_BYTES and self._extend():
            pass
        if _TEXT_START.match(self._content, self._position):
            return self._text()
        if not binary.MAGIC.startswith(self._content[self._position : self._position + 4]):
            raise InputError(
                "this is not a lattice; give Kaldi's lattices, binary or as text with LF or CRLF"
            )
        while not (found := binary.measure(self._content, self._position)):
            if not self._extend():
                raise InputError("it is cut off; copy or make the file again")
        lattice, self._position = found
        return lattice

    def _text(self) -> text.TextLattice:
        while not (blank := _BLANK_LINE.search(self._content, self._position)) and self._extend():
            pass
        start, self._position = self._position, blank.end() if blank else len(self._content)
        return text.decode(self._content[start : self._position], is_closed=bool(blank))

    def _extend(self) -> bool:
        """Read as much again as is held, and say whether there was any more."""
        held = self._content[self._position :]
        if len(held) > binary.MAX_LATTICE_BYTES:
            raise InputError(f"it is over {binary.MAX_LATTICE_BYTES:,} bytes; prune the lattice")
        if block := self._read(max(len(held), self._block_bytes)):
            self._content, self._position, self._dropped = held + block, 0, self.offset
        return bool(block)


def _entries(rspecifier: str) -> Iterator[tuple[str, Entry]]:
    specifier = parse_rspecifier(rspecifier)
    if specifier.is_script:
        yield from read_entries(
            rspecifier, lambda reader: _Window(reader.read_up_to, _LISTED_BLOCK_BYTES).lattice()
        )
        return
    name = "standard input" if specifier.location == "-" else specifier.location
    with open_input(specifier.location) as stream, tolerating(specifier.permissive):
        window = _Window(stream.read)
        while True:
            where = f"at byte {window.offset}"
            try:
                if not (key := window.key()):
                    return
                where = f"entry {key} at byte {window.offset}"
                lattice = window.lattice()
            except (InputError, OSError) as error:
                raise InputError(f"{name}, {where}: {error}") from None
            yield key, lattice


def _batches(entries: Iterable[tuple[str, Entry]]) -> Iterator[dict[str, Entry]]:
    """Runs of entries of one kind, with about `SHARD_ARCS` arcs and no key twice."""
    batch: dict[str, Entry] = {}
    arcs, kind = 0, None
    for key, entry in entries:
        if batch and (arcs >= SHARD_ARCS or kind != (type(entry), entry.compact) or key in batch):
            yield batch
            batch, arcs = {}, 0
        batch[key], kind = entry, (type(entry), entry.compact)
        arcs += entry.arcs if isinstance(entry, binary.BinaryLattice) else len(entry.arrays.word)
    if batch:
        yield batch


def _shard(batch: dict[str, Entry], words: tuple[str, ...], frame_shift: float) -> Lattices:
    """`words` is the table so far, which the shard's extends."""
    if packed := [entry for entry in batch.values() if isinstance(entry, binary.BinaryLattice)]:
        first_node, first_arc, arrays = binary.decode(packed)
        words = numbered_words(int(arrays.word.max(initial=len(words) - 1)))
        shard = assemble(tuple(batch), words, first_node, first_arc, arrays, frame_shift, None)
    else:
        parts = {
            key: entry.arrays for key, entry in batch.items() if isinstance(entry, text.TextLattice)
        }
        largest = max(part.word.max(initial=len(words) - 1) for part in parts.values())
        words = numbered_words(int(largest))
        shard = lattices_from(parts, words, frame_shift=frame_shift, word_aligned=None)
    return shard if next(iter(batch.values())).compact else join_chains(shard)
