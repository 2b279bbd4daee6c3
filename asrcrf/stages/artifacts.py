"""Artifacts: what stages take and give, and how each kind is stored.

To add a kind, define a `Codec` beside the stages that make it, and list it in `CODECS` under the
name of its class:

    LEXICON = Codec(load=read_lexicon, save=write_lexicon)

A stage may return a lazy stream in place of the stored class. List the stream's class under the
same codec: `save` then receives the stream, and `load` gives the stored class.

A recipe always saves a result and loads it again, so a reused stage and a fresh one feed the same
values to the next.
"""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrcrf.stages.plugins import ARTIFACTS, blaming, find_plugin, plugin_names

CODECS = {
    "Path": "asrcrf.stages.importers:PATH",
    "Corpus": "asrcrf.stages.corpora:CORPUS",
    "Recordings": "asrcrf.stages.feature_codecs:RECORDINGS",
    "Features": "asrcrf.stages.feature_codecs:FEATURES",
    "FeatureStream": "asrcrf.stages.feature_codecs:FEATURE_STREAM",
    "CmvnStats": "asrcrf.stages.feature_tables:CMVN_STATS",
    "HtkConfig": "asrcrf.stages.htk:HTK_CONFIG",
    "HtkScript": "asrcrf.stages.htk:HTK_SCRIPT",
    "HtkFiles": "asrcrf.stages.htk_files:HTK_FILES",
    "Lexicon": "asrcrf.stages.language:LEXICON",
    "NgramModel": "asrcrf.stages.language:LM",
    "Transcripts": "asrcrf.stages.text_codecs:TRANSCRIPTS",
    "Columns": "asrcrf.stages.chain:COLUMNS",
    "ChainCRF": "asrcrf.stages.chain:CHAIN_CRF",
    "ChainEstimator": "asrcrf.stages.chain_variants:CHAIN_ESTIMATOR",
    "Examples": "asrcrf.stages.variants:EXAMPLES",
    "Variant": "asrcrf.stages.variants:VARIANT",
    "Score": "asrcrf.stages.scoring:SCORE",
    "Perplexity": "asrcrf.stages.language:PERPLEXITY",
    "AcousticModel": "asrcrf.stages.acoustic:ACOUSTIC_MODEL",
    "KaldiFolder": "asrcrf.stages.kaldi_models:KALDI_FOLDER",
    "Alignments": "asrcrf.stages.kaldi_tables:ALIGNMENTS",
    "KaldiExport": "asrcrf.stages.kaldi_models:KALDI_EXPORT",
    "Speech": "asrcrf.stages.adaptation:SPEECH",
    "Detectors": "asrcrf.stages.detectors:DETECTORS",
    "NumpyArchive": "asrcrf.stages.detectors:NUMPY_ARCHIVE",
    "Ensemble": "asrcrf.stages.two_pass:ENSEMBLE",
    "TwoPass": "asrcrf.stages.two_pass:TWO_PASS",
    "Recognizer": "asrcrf.stages.decoding:RECOGNIZER",
    "Lattices": "asrcrf.stages.lattice_codecs:LATTICES",
    "LatticeStream": "asrcrf.stages.lattice_codecs:LATTICES",
    "LatticeSource": "asrcrf.stages.lattice_codecs:LATTICE_SOURCE",
    "SlfFolder": "asrcrf.stages.lattice_codecs:SLF_FOLDER",
    "Ctm": "asrcrf.stages.text_codecs:CTM",
    "Listing": "asrcrf.stages.text_codecs:LISTING",
    "Rescorer": "asrcrf.stages.segmental:RESCORER",
    "Speakers": "asrcrf.stages.text_codecs:SPEAKERS",
    "LatticeFolder": "asrcrf.stages.lattice_sets:LATTICE_FOLDER",
    "LatticeSet": "asrcrf.stages.lattice_sets:LATTICE_SET",
}


def _input_only(path: Path, value: object) -> None:
    raise TypeError(f"{type(value).__name__} is an input only; no stage may return it")


@dataclass(frozen=True)
class Codec:
    """How one kind of artifact is read and written.

    Attributes:
        load: `load(path)` reads what `save` wrote, or a user's own file or folder.
        save: `save(path, value)` makes a file or a folder at `path`, which does not exist yet
            and is renamed afterwards. A kind that is only ever an input leaves it out.
        also_loads: other kinds whose stored form `load` understands. Transcripts list "Corpus",
            so their `load` must take a data directory too.
        refers_to: `refers_to(path)` gives the files outside `path` that are part of the
            artifact's identity, such as the audio of a corpus.
        is_specifier: tells a command-line argument such as `ark:-` from a path.
        read_specifier: `read_specifier(argument)` stands in for `load` on such an argument.
        write_specifier: `write_specifier(argument, value, **options)` stands in for `save`.
        show: `show(value, **options)` gives the lines that a printing op writes.

    The keyword-only parameters of `write_specifier` and `show`, declared like a stage's, become
    options of the subcommand, such as `--compress` and `--json`.
    """

    load: Callable[[Path], Any]
    save: Callable[[Path, Any], object] = _input_only
    also_loads: tuple[str, ...] = ()
    refers_to: Callable[[Path], Iterable[Path]] | None = None
    is_specifier: Callable[[str], bool] | None = None
    read_specifier: Callable[[str], Any] | None = None
    write_specifier: Callable[..., object] | None = None
    show: Callable[..., Iterable[str]] | None = None


def is_kind(name: str) -> bool:
    return name in CODECS or name in plugin_names(ARTIFACTS)


def codec_name(kind: str) -> str:
    """Where the kind's codec is, as `MODULE:NAME`."""
    entry = None if kind in CODECS else find_plugin(ARTIFACTS, kind)
    return f"{entry.module}:{entry.attr}" if entry else CODECS[kind]


def codec_of(kind: str) -> Codec:
    entry = None if kind in CODECS else find_plugin(ARTIFACTS, kind)
    if entry is None:
        return pkgutil.resolve_name(CODECS[kind])
    with blaming(entry):
        if not isinstance(codec := entry.load(), Codec):
            raise TypeError("it is not an asrcrf.stages.artifacts.Codec")
        return codec


def fits(given: str, wanted: str) -> bool:
    """Can a stored artifact of the kind `given` be loaded as the kind `wanted`?"""
    return codec_name(given) == codec_name(wanted) or given in codec_of(wanted).also_loads
