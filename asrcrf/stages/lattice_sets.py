"""The stage that reads a user's folder of lattices, and how each of its sets is stored."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

from asrcrf.data.ctm import ctm_lines
from asrcrf.data.ctm_store import open_ctm
from asrcrf.data.lattice import DEFAULT_FRAME_SHIFT, Lattices
from asrcrf.data.lattice_folders import (
    BASELINE,
    SETS,
    LatticeFolder,
    kaldi_file,
    lexicon_files,
    stream_files,
)
from asrcrf.data.lattice_sources import AS_WRITTEN, Reading, read_lattices
from asrcrf.data.lattice_store import gathered, read_lattice_store, write_lattice_store
from asrcrf.data.lattice_timing import misalignment
from asrcrf.data.lattice_words import is_numbered, read_symbols, with_symbols
from asrcrf.data.lexicon import Lexicon, read_lexicon, write_lexicon
from asrcrf.data.speakers import Speakers, read_speakers, write_speakers
from asrcrf.data.tables import itemize, read_table, write_lines, write_table
from asrcrf.data.transcripts import Transcripts
from asrcrf.data.transition_model import read_transition_model, read_word_positions
from asrcrf.errors import InputError, blaming, unknown
from asrcrf.models.segmental.checks import check_evidence
from asrcrf.models.segmental.evidence import Evidence, id_prefix
from asrcrf.options import Option
from asrcrf.search.lattice.oracle import references_for, spoken_words
from asrcrf.search.lattice.word_alignment import align_words, word_boundaries
from asrcrf.stages.artifacts import Codec

log = logging.getLogger(__name__)

_LOST_SHARE = 0.2  # If more of a set's utterances lack lattices, they were left out on purpose.


@dataclass(frozen=True)
class LatticeSet:
    """One of train, dev and test. Its evidence is None if the folder has no such set."""

    evidence: Evidence | None = None
    text: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    stream_lexicons: Mapping[str, Lexicon] = field(default_factory=dict)


class LatticeSets(NamedTuple):
    train: LatticeSet
    dev: LatticeSet
    test: LatticeSet
    dev_text: Transcripts
    test_text: Transcripts


def prepare_lattices(
    folder: LatticeFolder,
    text: Transcripts,
    speakers: Speakers | None = None,
    *,
    streams: Annotated[
        tuple[Path, ...], Option("More streams: [SET.]NAME.ctm files, or folders of them")
    ] = (),
    skip: Annotated[tuple[str, ...], Option("Names of streams to leave out, or 1best")] = (),
    reading: Reading = AS_WRITTEN,
) -> LatticeSets:
    """Read a folder's train, dev and test lattices, with their streams and transcripts."""
    locations, places = folder.sets(), [folder.path, *streams]
    for place in streams:
        if not any(stream_files([place], name) for name in SETS) and not lexicon_files([place]):
            raise InputError(f"streams: {place} is not a file [SET.]NAME.ctm or a folder of them")
    files = {name: stream_files(places, name) for name in locations}
    names = sorted(set[str]().union(*files.values()))
    if strays := set(skip).difference(names):
        raise InputError(unknown("stream", min(strays), names))
    names = [name for name in names if name not in (*skip, BASELINE)]
    lexicons = {x: read_lexicon(path) for x, path in lexicon_files(places).items() if x in names}

    found = {}
    for name, location in locations.items():
        if lacking := [stream for stream in names if stream not in files[name]]:
            raise InputError(
                f"the stream {lacking[0]} has no file for {name}; add {name}.{lacking[0]}.ctm, or "
                f"leave the stream out with skip={lacking[0]}"
            )
        best = None if BASELINE in skip else files[name].get(BASELINE)
        found[name] = Evidence(
            _without_transitions(read_named_and_aligned(location, reading)),
            {stream: open_ctm(files[name][stream]) for stream in names},
            open_ctm(best) if best else None,
            speakers or {},
        )
        with blaming(location):
            check_evidence(found[name])
    sets = {name: LatticeSet(found[name], _text(name, found, text), lexicons) for name in found}
    train, dev, test = (sets.get(name, LatticeSet()) for name in SETS)
    return LatticeSets(train, dev, test, Transcripts(dev.text), Transcripts(test.text))


def read_named_and_aligned(location: Path | str, reading: Reading) -> Lattices:
    """Name and align Kaldi's lattices, if they need it and the files for it are at hand."""
    nearby = partial(kaldi_file, lattices=Path(location))
    factor = nearby("frame_subsampling_factor")
    if factor and reading.frame_shift is None:
        if not (stated := factor.read_bytes().strip()).isdigit():
            raise InputError(f"{factor} should hold a whole number; set frame_shift instead")
        reading = replace(reading, frame_shift=DEFAULT_FRAME_SHIFT * int(stated))
    lattices = read_lattices(location, reading)
    if is_numbered(lattices) and (words := nearby("words.txt")):
        symbols = read_symbols(words)
        lattices = gathered(with_symbols(part, symbols, words) for part in lattices.parts())
    elif is_numbered(lattices) and lattices.arc_word.any():
        raise InputError(
            f"the words of {location} are numbers; put their words.txt beside it, or set words"
        )
    if len(lattices.transitions) and (reason := misalignment(lattices)):
        model, positions = nearby("final.mdl"), nearby("word_boundary.int")
        if model is None or positions is None:
            raise InputError(
                f"the lattices in {location} are not word-aligned ({reason}); put final.mdl and "
                "word_boundary.int beside them, or align them with lattice-align-words"
            )
        boundaries = word_boundaries(
            read_transition_model(model), read_word_positions(positions), True
        )
        lattices = gathered(lattices.map(lambda shard: align_words(shard, boundaries)))
    return lattices


def _without_transitions(lattices: Lattices) -> Lattices:
    """Once the words are aligned they have served their purpose, and they outweigh all the rest."""
    if not len(lattices.transitions):
        return lattices
    return replace(lattices, transitions=lattices.transitions[:0], word_aligned=True)


def _text(name: str, sets: Mapping[str, Evidence], text: Transcripts) -> dict[str, tuple[str, ...]]:
    """A set's references. A decoder that fails writes no lattice, which must not hide errors."""
    evidence = sets[name]
    references = references_for(evidence.lattices, text)
    others = [other for other in sets.values() if other is not evidence]
    own = set(evidence.speaker_of.values()).difference(*(one.speaker_of.values() for one in others))
    lost = [
        key
        for key in text
        if key not in references and (evidence.speakers.get(key) or id_prefix(key)) in own
    ]
    if not lost:
        return references
    is_scored = name != "train" and len(lost) <= max(1, _LOST_SHARE * len(references))
    outcome = "count as empty output" if is_scored else "are not used"
    heading = f"{len(lost)} utterances of the {name} set's speakers have no lattice, and {outcome}"
    log.warning("%s", itemize(heading, lost))
    return references | {key: spoken_words(text[key]) for key in lost if is_scored}


def _save(folder: Path, one: LatticeSet) -> None:
    folder.mkdir()
    write_table(folder / "text", one.text)
    if (evidence := one.evidence) is not None:
        write_lattice_store(folder / "lattices", evidence.lattices.parts())
        write_speakers(folder / "utt2spk", evidence.speaker_of)
        baseline = {} if evidence.baseline is None else {BASELINE: evidence.baseline}
        for name, stream in {**evidence.streams, **baseline}.items():
            own = ({key: tuple(stream.get(key, ()))} for key in evidence.lattices.ids)
            write_lines(folder / f"dev.{name}.ctm", chain.from_iterable(map(ctm_lines, own)))
    for name, lexicon in one.stream_lexicons.items():
        write_lexicon(folder / f"{name}.lexicon", lexicon)


def _load(folder: Path) -> LatticeSet:
    if not (folder / "text").is_file():
        raise InputError(f"{folder} is not one of the sets that prepare-lattices writes")
    if not (folder / "lattices").is_dir():
        return LatticeSet()
    streams = {name: open_ctm(path) for name, path in stream_files([folder], "dev").items()}
    baseline = streams.pop(BASELINE, None)
    lattices, speakers = read_lattice_store(folder / "lattices"), read_speakers(folder)
    lexicons = {name: read_lexicon(path) for name, path in lexicon_files([folder]).items()}
    evidence = Evidence(lattices, streams, baseline, speakers)
    return LatticeSet(evidence, read_table(folder / "text"), lexicons)


LATTICE_SET = Codec(load=_load, save=_save)
LATTICE_FOLDER = Codec(
    load=LatticeFolder,
    refers_to=lambda path: LatticeFolder(path).outside_files(),
)
