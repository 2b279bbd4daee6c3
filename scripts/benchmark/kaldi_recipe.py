"""Time Kaldi's Gaussian systems, from audio to best paths on dev and test.

This needs Kaldi's programs on PATH, and KALDI_SCRIPTS set to a folder with its `steps` and `utils`.
Kaldi is spared some of our work: it gets WAV files and a ready LM, and tunes nothing.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import soundfile

from asrcrf.data.arpa import write_arpa
from asrcrf.data.corpus import Corpus, load_audio
from asrcrf.data.data_dir import write_data_dir
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.tables import write_lines
from asrcrf.search.pronouncing import phone_lexicon
from asrcrf.stages.corpora import prepare_an4
from asrcrf.stages.phone_corpora import prepare_phones
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.timing import Bench, Cost, in_turn, run

_MONOPHONES = """
for set in train dev test; do
    steps/make_mfcc.sh --nj 1 data/$set
    steps/compute_cmvn_stats.sh data/$set
done
utils/prepare_lang.sh {options} data/dict '<unk>' data/tmp data/lang
arpa2fst --disambig-symbol=#0 --read-symbol-table=data/lang/words.txt lm.arpa data/lang/G.fst
steps/train_mono.sh --nj 1 data/train data/lang exp/mono
"""
_TRIPHONES = """
steps/align_si.sh --nj 1 data/train data/lang exp/mono exp/ali
steps/train_deltas.sh {sizes} data/train data/lang exp/ali exp/tri
"""
_DECODE = """
utils/mkgraph.sh data/lang {model} {model}/graph
for set in data/dev data/test; do
    apply-cmvn --utt2spk=ark:$set/utt2spk scp:$set/cmvn.scp scp:$set/feats.scp ark:- |
        add-deltas ark:- ark:- |
        gmm-decode-faster --beam=13 --max-active=7000 --acoustic-scale={scale} \
            {model}/final.mdl {model}/graph/HCLG.fst ark:- ark,t:$set/heard
done
"""
_ADAPTED = """
steps/align_si.sh --nj 1 data/train data/lang exp/tri exp/tri_ali
steps/train_lda_mllt.sh {sizes} data/train data/lang exp/tri_ali exp/lda
steps/align_si.sh --nj 1 data/train data/lang exp/lda exp/lda_ali
steps/train_sat.sh {sizes} data/train data/lang exp/lda_ali exp/sat
utils/mkgraph.sh data/lang exp/sat exp/sat/graph
for set in dev test; do
    steps/decode_fmllr.sh --nj 1 --skip-scoring true exp/sat/graph data/$set exp/sat/decode_$set
done
"""
# The settings of Kaldi's AN4 recipe, and of its TIMIT recipe.
_WORDS = {"options": "", "sizes": "1800 9000", "scale": "0.083333"}
_PHONES = {
    "options": "--sil-prob 0.0 --position-dependent-phones false --num-sil-states 3",
    "sizes": "2500 15000",
    "scale": "0.2",
}


def is_available() -> bool:
    return "KALDI_SCRIPTS" in os.environ and shutil.which("gmm-est") is not None


def time_an4(bench: Bench) -> Iterator[Cost]:
    an4 = prepare_an4(corpus=bench.corpus("an4"))
    return _time_systems(bench, "an4", (an4.train, an4.dev, an4.test), an4.lexicon, an4.lm, _WORDS)


def time_phones(bench: Bench) -> Iterator[Cost]:
    data = prepare_phones(corpus=bench.corpus("librispeech-small"))
    strings = list(data.train.transcripts.values())
    lexicon, lm = phone_lexicon(sorted(set[str]().union(*strings))), estimate_ngram(strings, 2)
    return _time_systems(bench, "phones", (data.train, data.dev, data.test), lexicon, lm, _PHONES)


def an4_triphones(bench: Bench) -> Path:
    """A folder with Kaldi's data, exp/tri and its graph. It is made unless it was kept."""
    if not (bench.kept / "kaldi/an4/exp/tri/graph/HCLG.fst").exists():
        list(islice(time_an4(bench), 2))
    return bench.kept / "kaldi/an4"


def _time_systems(
    bench: Bench,
    name: str,
    sets: Sequence[Corpus],
    lexicon: Lexicon,
    lm: NgramModel,
    settings: Mapping[str, str],
) -> Iterator[Cost]:
    """From audio to the result of monophones, triphones, and adapted triphones, as asked for."""
    folder = bench.kept / "kaldi" / name
    shutil.rmtree(folder, ignore_errors=True)
    kept = (Corpus(each.utterances[: bench.size(len(each.utterances))]) for each in sets)
    _lay_out(folder, dict(zip(("train", "dev", "test"), kept, strict=True)), lexicon, lm)

    def cost(script: str, model: str = "") -> Cost:
        return run(". ./path.sh" + script.format(model=model, **settings), folder)

    monophones = cost(_MONOPHONES)
    yield in_turn(monophones, cost(_DECODE, "exp/mono"))
    triphones = in_turn(monophones, cost(_TRIPHONES))
    yield in_turn(triphones, cost(_DECODE, "exp/tri"))
    yield in_turn(triphones, cost(_ADAPTED))


def _lay_out(folder: Path, sets: Mapping[str, Corpus], lexicon: Lexicon, lm: NgramModel) -> None:
    for name in ("conf", "wav", "data/dict"):
        (folder / name).mkdir(parents=True)
    for name in ("steps", "utils"):
        (folder / name).symlink_to(Path(os.environ["KALDI_SCRIPTS"], name).resolve())
    for name, corpus in sets.items():
        utterances = []
        for each, audio in zip(corpus.utterances, load_audio(corpus.utterances), strict=True):
            soundfile.write(path := folder / "wav" / f"{each.id}.wav", audio.samples, audio.rate)
            utterances.append(replace(each, source=path, segment=None))
        write_data_dir(folder / "data" / name, Corpus(tuple(utterances)))
    write_arpa(folder / "lm.arpa", lm)
    entries = [(word, *each.phones) for word, ways in lexicon.entries.items() for each in ways]
    files = {
        "path.sh": ["export PATH=$PWD/utils:$PATH LC_ALL=C"],
        "conf/mfcc.conf": ["--use-energy=false"],
        "data/dict/lexicon.txt": ["<unk> SIL", *map(" ".join, entries)],
        "data/dict/nonsilence_phones.txt": [phone for phone in lexicon.phones if phone != "SIL"],
        "data/dict/silence_phones.txt": ["SIL"],
        "data/dict/optional_silence.txt": ["SIL"],
        "data/dict/extra_questions.txt": [],
    }
    for name, lines in files.items():
        write_lines(folder / name, lines)
