"""Kaldi's own programs read what we write, and we read what they write."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrcrf.cli import main
from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.audio import read_audio
from asrcrf.data.ctm import read_ctm
from asrcrf.data.lexicon import write_lexicon
from asrcrf.data.matrices import encode_array, read_integers, read_matrix
from asrcrf.data.tables import read_table, write_table
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions, MfccOptions, PlpOptions
from asrcrf.features.steps import Normalisation, Splice, Transform
from asrcrf.recognition.recognizer import Language, Search, make_recognizer
from asrcrf.recognition.saved import save_recognizer
from asrcrf.stages.acoustic import train_hcrf
from asrcrf.stages.kaldi_front_end import write_front_end
from asrcrf.stages.language import estimate_lm
from asrcrf.training.hidden_crf import HiddenCrfSchedule
from tests.kaldi import tiny_kaldi

KALDI_ALIGN = (
    "gmm-align --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=200 "
    "{folder}/tree {folder}/final.mdl L.fst ark:feats.ark ark:text.int ark:theirs"
)
POSITIONS = {"B": "begin", "E": "end", "I": "internal", "S": "singleton", "L": "nonword"}


def asrcrf(line):
    assert main(line.split()) == 0


def table(path, read=read_integers):
    return {key: value.tolist() for key, value in read_entries(f"ark:{path}", read)}


def write_lang(kaldi, lexicon, phones, spell):
    """L.fst with optional silence, as utils/prepare_lang.sh makes it."""
    half, state = np.log(2), 2
    lines = [f"0 1 0 0 {half}", f"0 2 0 0 {half}", "2 1 1 0"]
    for number, word in enumerate(lexicon.entries, 1):
        *first, last = (phones.index(phone) + 1 for phone in spell(word))
        source, output = 1, number
        for phone in first:
            lines.append(f"{source} {(state := state + 1)} {phone} {output}")
            source, output = state, 0
        lines += [f"{source} {target} {last} {output} {half}" for target in (1, 2)]
    Path("L.txt").write_text("\n".join([*lines, "1\n"]))
    kaldi("fstcompile L.txt | fstarcsort --sort_type=olabel > L.fst")


@pytest.fixture(autouse=True)
def files(kaldi, tmp_path, monkeypatch, speech, lexicon):
    monkeypatch.chdir(tmp_path)
    text, words = speech[0], ["<eps>", *lexicon.entries]
    write_entries("ark:feats.ark", speech[1].items(), encode_array)
    write_lexicon(Path("lexicon.txt"), lexicon)
    write_table("text", text)
    write_table("text.int", {key: [str(words.index(w)) for w in text[key]] for key in text})
    write_table("words.txt", {word: str(number) for number, word in enumerate(words)})


@pytest.fixture
def lang(kaldi, lexicon):
    write_lang(kaldi, lexicon, tiny_kaldi.PHONES, lambda word: tiny_kaldi.positioned([word]))


@pytest.mark.parametrize("scale_on", ["gaussians", "states"])
def test_kaldi_scores_an_exported_hidden_crf_as_we_do(
    kaldi, tiny, speech, lexicon, export, scale_on
):
    export(train_hcrf(tiny, *speech, lexicon, schedule=HiddenCrfSchedule(2, scale_on=scale_on)))
    kaldi("gmm-compute-likes exported/final.mdl ark:feats.ark ark:theirs")
    asrcrf("compute-likes model ark:feats.ark ark:ours")
    theirs, ours = table("theirs", read_matrix), table("ours", read_matrix)
    for key in speech[0]:
        np.testing.assert_allclose(ours[key], theirs[key], rtol=0, atol=1e-3)


def test_kaldi_aligns_with_an_exported_own_model_as_we_do(kaldi, own, lexicon, export):
    export(own)
    write_lang(kaldi, lexicon, own.hmms.phones, list)
    kaldi(KALDI_ALIGN.format(folder="exported"))
    asrcrf("align-transitions --lexicon lexicon.txt model text ark:feats.ark ark:ours")
    for name in ("ours", "theirs"):  # Equal neighbours can trade frames at no cost.
        kaldi(f"ali-to-pdf exported/final.mdl ark:{name} ark:{name}.pdf")
    assert table("ours.pdf") == table("theirs.pdf")
    kaldi("gmm-init-model-flat --dim=2 exported/tree exported/topo flat.mdl")
    assert (
        kaldi("gmm-info flat.mdl").split("\n")[:4]
        == kaldi("gmm-info exported/final.mdl").split("\n")[:4]
    )


@pytest.mark.usefixtures("lang")
@pytest.mark.parametrize("folder", ["exp/tri", "exported"])
def test_alignments_go_both_ways(kaldi, tiny, speech, export, folder):
    export(tiny)
    kaldi(KALDI_ALIGN.format(folder=folder))
    asrcrf("align-transitions --lexicon lexicon.txt model text ark:feats.ark ark,t:ours")
    ours, theirs = table("ours"), table("theirs")
    for key, words in speech[0].items():
        if ("a", "a") not in pairwise(words):  # Equal neighbours can trade frames at no cost.
            assert ours[key] == theirs[key]
    kaldi(f"gmm-acc-stats-ali {folder}/final.mdl ark:feats.ark ark:ours sums")
    kaldi(f"ali-to-phones --ctm-output {folder}/final.mdl ark:theirs theirs.ctm")
    kaldi("mkdir ali && gzip < theirs > ali/ali.1.gz")
    asrcrf("ali-to-marks model ali ours.ctm")
    theirs, ours = read_ctm(Path("theirs.ctm")), read_ctm(Path("ours.ctm"))
    for key, tokens in theirs.items():
        names = [tiny_kaldi.PHONES[int(token.label) - 1].partition("_")[0] for token in tokens]
        assert [token.label for token in ours[key]] == names
        np.testing.assert_allclose([t[:2] for t in ours[key]], [t[:2] for t in tokens], atol=1e-6)


@pytest.mark.usefixtures("lang")
def test_log_likelihoods_decode_alike_on_kaldis_graph(kaldi, tiny, export, lexicon):
    export(tiny)
    loop = " ".join(f"0 0 {word} {word} {word / 2}\\n" for word in range(1, 5))
    kaldi(f"printf 'g\\n{loop}0\\n\\n' > grammar.ark")
    kaldi(
        "compile-train-graphs-fsts --transition-scale=1 --self-loop-scale=0.1 "
        "exp/tri/tree exp/tri/final.mdl L.fst ark:grammar.ark 'scp:echo g HCLG.fst|'",
        tolerated="no disambiguation symbols",
    )
    asrcrf("import-kaldi-graph --acoustic-scale=0.2 --beam=50 model . recognizer")
    asrcrf("compute-likes model ark:feats.ark ark:ours")
    kaldi("gmm-compute-likes exp/tri/final.mdl ark:feats.ark ark:theirs")
    kaldi(
        "latgen-faster-mapped --acoustic-scale=0.2 --beam=50 --lattice-beam=1 exp/tri/final.mdl "
        "HCLG.fst ark:ours ark:/dev/null ark,t:words"
    )
    asrcrf("decode-likes recognizer ark:theirs hypotheses")
    words = [*lexicon.entries]
    expected = {key: tuple(words[n - 1] for n in each) for key, each in table("words").items()}
    assert read_table("hypotheses") == expected


def test_kaldi_follows_the_words_phones_and_times_of_our_lattices(kaldi, tiny, speech, lexicon):
    language = Language(lexicon, estimate_lm(speech[0], lexicon, order=2))
    recognizer = make_recognizer(tiny, language, Search(0.25))
    save_recognizer(Path("recognizer"), recognizer)
    boundaries = {str(n): POSITIONS[name[-1]] for n, name in enumerate(tiny_kaldi.PHONES, 1)}
    write_table("word_boundary.int", boundaries)
    asrcrf(
        "decode-lattices --lattice-beam=3 --write-words=ours.txt recognizer ark:feats.ark ark:lats"
    )
    kaldi(
        "lattice-align-words word_boundary.int exp/tri/final.mdl ark:lats ark:aligned",
        tolerated="not deterministic",
    )
    kaldi("lattice-1best --acoustic-scale=0.25 ark:aligned ark:- | nbest-to-ctm ark:- best.ctm")
    kaldi("lattice-best-path --acoustic-scale=0.25 ark:lats ark:/dev/null ark:best.ali")
    kaldi("gmm-acc-stats-ali exp/tri/final.mdl ark:feats.ark ark:best.ali sums")
    names = {fields[0]: word for word, fields in read_table("ours.txt").items()}
    for key, theirs in read_ctm(Path("best.ctm")).items():
        ours = recognizer.timed_words(speech[1][key])
        assert [names[token.label] for token in theirs] == [token.label for token in ours]
        np.testing.assert_allclose([t[:2] for t in theirs], [t[:2] for t in ours], atol=1e-6)


@pytest.mark.parametrize("options", [MfccOptions, PlpOptions, FbankOptions])
def test_kaldi_makes_our_features_from_the_exported_options(kaldi, options):
    random = np.random.default_rng(0)
    soundfile.write("u.wav", random.normal(size=4000) / 10, 8000, "PCM_16")
    extraction = options(sample_frequency=8000, dither=0, num_mel_bins=15, window_type="hamming")
    transform = Transform.of(random.normal(size=(5, 3 * extraction.dimension + 1)) / 10)
    steps = Normalisation(by="speaker", norm_vars=True), Splice(left=2, right=0), transform
    write_front_end(Path(), front_end := FrontEnd(extraction, steps))
    kaldi(
        f"compute-{options.kind}-feats --config={options.kind}.conf 'scp:echo u u.wav|' ark:raw && "
        "compute-cmvn-stats ark:raw ark:stats && apply-cmvn $(cat cmvn_opts) ark:stats ark:raw "
        "ark:- | splice-feats $(cat splice_opts) ark:- ark:- | "
        "transform-feats final.mat ark:- ark:theirs"
    )
    ours = front_end.apply(read_audio("u.wav"))
    np.testing.assert_allclose(ours, table("theirs", read_matrix)["u"], rtol=0, atol=2e-3)
