import itertools
import re
import shlex
import struct
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from asrcrf.data.htk.definitions import read_models
from asrcrf.data.htk.parameters import read_parameters
from asrcrf.data.lexicon import read_lexicon
from asrcrf.data.tables import write_table
from asrcrf.recognition.saved import load_model
from asrcrf.search.beam import forced_path
from asrcrf.search.forward_backward import forward_backward
from asrcrf.search.graph import expand
from asrcrf.search.pronouncing import Pronouncer
from asrcrf.training.sequence_loss import SequenceLoss
from tests.toy_speech import SOUNDS, toy_set

MMF = """~o <STREAMINFO> 1 2 <VecSize> 2<NULLD><USER><DIAGC>
~v "wide" <VARIANCE> 2 4.0 9.0
~u "origin" <MEAN> 2 0.0 0.0
~m "quiet" ~u "origin" ~v "wide" <GCONST> 7.26
~s "pause" ~m "quiet"
~t "skips" <TRANSP> 4 0.0 0.75 0.25 0.0  0.0 0.5 0.25 0.25  0.0 0.125 0.5 0.375  0.0 0.0 0.0 0.0
~h "a" <BEGINHMM> <NUMSTATES> 4
<STATE> 2 <NUMMIXES> 3
<MIXTURE> 1 0.25 <MEAN> 2 1.0 2.0 <VARIANCE> 2 0.5 2.0
<MIXTURE> 3 0.75 <MEAN> 2 -1.0 3.0 ~v "wide"
<STATE> 3 ~s "pause" ~t "skips" <ENDHMM>
~h "sp" <BEGINHMM> <NUMSTATES> 3 <STATE> 2 ~s "pause"
<TRANSP> 3 0.0 0.25 0.75  0.0 0.5 0.5  0.0 0.0 0.0 <ENDHMM>
"""
CODES = {
    "BEGINHMM": 0, "ENDHMM": 2, "NUMMIXES": 3, "NUMSTATES": 4, "STATE": 15, "MIXTURE": 17,
    "MEAN": 20, "VARIANCE": 21, "GCONST": 24, "TRANSP": 27,
}  # fmt: skip


def in_binary(text):
    def packed(found):
        if found[1] not in CODES:
            return found[0]
        numbers = [
            struct.pack(">f", float(number)) if "." in number else struct.pack(">h", int(number))
            for number in found[2].split()
        ]
        return (b":" + bytes([CODES[found[1]]]) + b"".join(numbers)).decode("latin-1")

    return re.sub(r"<(\w+)>([-\d.\s]*)", packed, text).encode("latin-1")


def one_state_hmms(means):
    """An MMF in which each model has a state of its own."""
    return "~o <USER>\n" + "".join(
        f'~h "{name}" <BEGINHMM> <NUMSTATES> 3 <STATE> 2 <MEAN> {len(mean)} '
        f"{' '.join(map(str, mean))} <VARIANCE> {len(mean)} {'1 ' * len(mean)}"
        "<TRANSP> 3 0 1 0 0 0.8 0.2 0 0 0 <ENDHMM>\n"
        for name, mean in means.items()
    )


@pytest.fixture
def imported(asrcrf):
    def call(mmf, dictionary, *options, status=0):
        Path("mmf").write_bytes(mmf if isinstance(mmf, bytes) else mmf.encode())
        Path("dict").write_text(dictionary)
        outcome = asrcrf("import-htk", "--mmf=mmf", *options, "dict", "htk", status=status)
        if status:
            return outcome.err
        return load_model(Path("htk/model")), read_lexicon(Path("htk/lexicon"))

    return call


def transcript_graph(model, lexicon, words):
    return expand(Pronouncer(lexicon, model.hmms.phones, None).transcript(words), model.hmms)


@pytest.mark.parametrize("mmf", [MMF, in_binary(MMF), "\ufeff" + MMF.lower().replace("\n", "\r\n")])
def test_the_likelihood_is_the_sum_over_htks_paths(imported, mmf):
    model, lexicon = imported(mmf, "A a sp\n", "--silence-probability=0")
    frames = np.random.default_rng(0).normal(1, 2, (4, 2))

    def density(mean, variance):
        return norm.logpdf(frames, mean, np.sqrt(variance)).sum(axis=1)

    pause = density([0, 0], [4, 9])
    mixture = np.logaddexp(
        np.log(0.25) + density([1, 2], [0.5, 2]), np.log(0.75) + density([-1, 3], [4, 9])
    )
    # The two states of `a`, then that of `sp`. The choice of `sp` is weighed as by the lexicon.
    enter, leave = [0.75, 0.25, 0], np.array([0.25, 0.375, 0])
    move = np.array([[0.5, 0.25, 0], [0.125, 0.5, 0], [0, 0, 0.5]])
    move[:, 2] += leave * 0.25**0.1
    end = leave * 0.75**0.1 + [0, 0, 0.5]
    expected = sum(
        enter[path[0]]
        * move[path[:-1], path[1:]].prod()
        * end[path[-1]]
        * np.exp(np.array([mixture, pause, pause])[path, range(4)].sum())
        for path in itertools.product(range(3), repeat=4)
    )
    graph = transcript_graph(model, lexicon, ["A"])
    sums = forward_backward(graph, graph.weigh(model.transitions), model.scorer.scores(frames), 99)
    assert sums.total == pytest.approx(np.log(expected), abs=1e-4)
    assert model.scorer.columns == 2


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ("a+b a-b b+a b-a a-b+b b-b+a", [], "a+b a-b b+a b-a"),
        ("a+b a-b b+a b-a a-b+b b-b+a", ["--cross-word"], "a+b a-b+b b-b+a b-a"),
        ("sil-a+b a-b+b b-b+a b-a+sil a+b", [], "sil-a+b a-b+b b-b+a b-a+sil"),
        ("a b sil-a a-b b-b b-a", [], "sil-a a-b b-b b-a"),
        ("a b a-b b-b b-a", [], "a a-b b b-a"),
        ("a b a+b b+b b+a", [], "a+b b b+a a"),
        ("a b sil-a+b b-a+a", [], "sil-a+b b b a"),
        ("sil-a+b a-b+a b-b+b b-a+a", [], "sil-a+b a-b+a a-b+a b-a+a"),
    ],
)
def test_each_phone_takes_the_model_of_its_context(imported, names, options, expected):
    names = ["sil", *names.split()]
    mmf = one_state_hmms({name: [number] for number, name in enumerate(names)})
    model, lexicon = imported(mmf, "AB a b\nBA b a\n", *options)
    graph = transcript_graph(model, lexicon, ["AB", "BA"])
    scores = np.zeros((4, model.scorer.columns), np.float32)
    path = forced_path(graph, graph.weigh(model.transitions), scores, 1.0)
    means = model.scorer.moments()[1] * model.scorer.spread + model.scorer.centre
    assert [names[round(means[c, 0])] for c in graph.columns_along(path.arcs)] == expected.split()


@pytest.mark.parametrize("spoken", ["a+b a-b sp a+b a-b", "a+b a-b a+b a-b sp sil"])
def test_the_loss_counts_paths_through_a_short_pause_among_all_paths(imported, spoken):
    means = {name: [9 * n] for n, name in enumerate(["a", "b", "a+b", "a-b", "sil", "sp"])}
    *others, pause = one_state_hmms(means).splitlines()
    mmf = "\n".join([*others, pause.replace("3 0 1 0", "3 0 0.5 0.5")])
    model, lexicon = imported(mmf, "AB a b sp\n")
    loss = SequenceLoss(model.hmms, 99)
    phones = Pronouncer(lexicon, model.hmms.phones, "sil").transcript(["AB", "AB"])
    scores = model.scorer.scores(np.float32([means[name] for name in spoken.split()]))
    weights = model.transitions, model.phone_bigram.ravel()
    assert loss(loss.transcript_graph(phones), scores, *weights).value > -1e-4


def test_a_tied_list_names_the_models_and_a_hyphen_may_be_part_of_a_phone(imported):
    Path("list").write_text("sil\nax-h x\nb x\n")
    mmf = one_state_hmms({"sil": [0], "x": [1], "unused": [2]})
    dictionary = "\\'EM ax-h b\n!ENTER []\nSTART [] sil\nODD zz\n"
    model, lexicon = imported(mmf, dictionary, "--hmm-list=list")
    assert (model.hmms.phones, model.hmms.columns) == (("ax-h", "b", "sil"), 2)
    assert list(lexicon.entries) == ["'EM", "START"]


@pytest.mark.parametrize("contexts", [[], ["b+a", "b-a", "c-a+b"], ["sil-b+a", "c-a+b"]])
def test_an_imported_model_decodes_and_starts_a_hidden_crf(asrcrf, imported, contexts):
    means = {name.replace("_", "sil"): mean for name, mean in SOUNDS.items()}
    means |= {name: SOUNDS[name.split("-")[-1][0]] for name in contexts}
    imported(one_state_hmms(means), "BA b a\nCAB c a b\nDA d a\nCD c d\n")
    write_table("text", toy_set(Path("feats"), 40, 0, noise=0.6)[0])
    inputs = ["--lexicon=htk/lexicon", "text", "feats"]
    asrcrf("estimate-lm", "--order=0", "text", "lm")
    log = asrcrf("train-hcrf", "--verbose=1", "--epochs=4", "htk/model", *inputs, "hcrf").err
    losses = [float(loss) for loss in re.findall(r"loss (-?[\d.]+)", log)]
    assert 0 < losses[-1] < losses[0]
    for model in ("htk/model", "hcrf"):
        asrcrf("tune", "--lm=lm", model, *inputs, "graph")
        asrcrf("decode", "graph", "feats", "hyp")
        assert float(re.search(r"([\d.]+)%", asrcrf("score", "text", "hyp").out)[1]) < 10


def test_triphones_start_from_models_of_one_phone_that_differ_in_length(asrcrf, imported):
    means = {name.replace("_", "sil"): mean for name, mean in SOUNDS.items()}
    state = "<MEAN> 3 2 0 0 <VARIANCE> 3 1 1 1"
    longer = (
        f'~h "b-a" <BEGINHMM> <NUMSTATES> 4 <STATE> 2 {state} <STATE> 3 {state} '
        "<TRANSP> 4 0 1 0 0 0 0.5 0.5 0 0 0 0.5 0.5 0 0 0 0 <ENDHMM>\n"
    )
    imported(one_state_hmms(means) + longer, "BA b a\nCAB c a b\nDA d a\nCD c d\n")
    write_table("text", toy_set(Path("feats"), 40, 0)[0])
    inputs = ["--lexicon=htk/lexicon", "text", "feats"]
    asrcrf("train-tri", "htk/model", *inputs, "tri")
    asrcrf("estimate-lm", "--order=0", "text", "lm")
    asrcrf("tune", "--lm=lm", "tri", *inputs, "graph")
    asrcrf("decode", "graph", "feats", "hyp")
    assert float(re.search(r"([\d.]+)%", asrcrf("score", "text", "hyp").out)[1]) < 10


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<DIAGC>", "<FULLC>", "full covariances (<FULLC>)"),
        ("<VARIANCE> 2 0.5", "<INVCOVAR> 2 0.5 0", "line 9: the models have full covariances"),
        ("<STREAMINFO> 1 2", "<STREAMINFO> 2 1 1", "several streams"),
        ("<USER>", "<DISCRETE>", "discrete output"),
        ("<MIXTURE> 1 0.25", "<TMIX> mix 0.25", "tied mixtures"),
        ("<NULLD>", "<GAMMAD>", "duration models"),
        ("<DIAGC>", '<INPUTXFORM> ~j "hlda"', "input transform"),
        ("<USER>", "", "no parameter kind"),
        ('~v "wide" <V', '~v "other" <V', "~v wide is not defined yet"),
        ('~h "sp"', '~h "a"', "~h a is defined twice"),
        ("4.0 9.0", "4.0 0.0", "not positive"),
        ("4.0 9.0", "4.0 nan", "NaN"),
        ("4.0 9.0", "4,0 9,0", "line 2: expected numbers"),
        ("1.0 2.0", "1e300 2.0", "out of range"),
        ("<MEAN> 2 1.0", "<MEAN> 3 1.0 1.0", "the size is 3 here but 2 before"),
        ("<TRANSP> 4", "<TRANSP> 32767", "expected 1073676289 numbers"),
        ("<NUMSTATES> 4", "<NUMSTATES> 4000000000", "from 1 to 32767"),
        ("<STATE> 3", "<STATE> 2", "needs states 2 to 3"),
        ("0.0 0.5 0.5", "0.0 0.5 0.4", "sum to 1"),
        ("0.0 0.5 0.5", "0.0 1.0 0.0", "no path through the HMM of sp"),
        ("~o", "RIFF", "is this a file of HTK model definitions?"),
        ('~h "a"', '~h "b"', "A: no model for a"),
    ],
)
def test_other_kinds_and_damage_are_refused_by_name(imported, old, new, message):
    assert message in imported(MMF.replace(old, new), "A a\n", "--silence=sp", status=1)
    assert not Path("htk").exists()


@pytest.mark.parametrize("whole", [MMF.strip().encode(), in_binary(MMF)])
def test_a_file_that_is_cut_anywhere_is_refused(imported, whole):
    for length in range(0, len(whole), 13):
        assert "error" in imported(whole[:length], "A a sp\n", "--silence=sp", status=1)


@pytest.mark.parametrize(
    ("settings", "status", "message"),
    [
        ("SOURCERATE=625 NUMCEPS=2 DOUBLEFFT=T", 0, "cannot reproduce DOUBLEFFT"),
        ("NUMCEPS=2", 1, "give the models' sample-frequency"),
        ("SOURCERATE=625", 1, "gives 12 dimensions of MFCC, but the models take 2"),
        ("TARGETKIND=PLP", 1, "makes PLP, but the models take MFCC"),
    ],
)
def test_a_config_that_does_not_serve_is_named(asrcrf, settings, status, message):
    Path("config").write_text("\n".join(["TARGETKIND=MFCC", "TARGETRATE=1e5", *settings.split()]))
    Path("mmf").write_text(MMF.replace("USER", "MFCC"))
    Path("dict").write_text("A a\n")
    options = ["--mmf=mmf", "--silence=sp", "--htk-config=config"]
    assert message in asrcrf("import-htk", *options, "dict", "htk", status=status).err


def test_public_models_give_their_stated_contents(shared):
    folder = shared("formats/htk-mmf")
    (proto,) = read_models([folder / "proto-flat.mmf"]).hmms.values()
    assert (len(proto.transitions), len(proto.states[0].gaussians[0].mean)) == (18, 5)
    mono, tied = (
        read_models([folder / name / "macros", folder / name / "hmmdefs"])
        for name in ("monophones", "tied-triphones")
    )
    assert (len(mono.hmms), len(tied.hmms), str(tied.kind)) == (27, 47, "MFCC_0_D_A")
    assert mono.hmms["sp"].skip_probability > 0
    assert mono.hmms["sp"].states[0] is mono.hmms["sil"].states[1]


def test_public_triphones_score_and_hear_what_hvite_did_by_the_documented_commands(asrcrf, shared):
    models = shared("formats/htk-mmf/tied-triphones")
    audio = shared("formats/htk-features/compressed")
    links = {"hmm15": models, "tiedlist": models / "tiedlist", "dict": models / "dict"}
    links |= {"hcopy.conf": audio / "wav_config.conf", "speech.wav": audio / "test1.wav"}
    for name, target in links.items():
        Path(name).symlink_to(target)
    Path("text").write_text("test1 NO THATS ALL\ntest10 YEAH\n")
    for script, labels in (("train.scp", "words.mlf"), ("dev.scp", "dev.mlf")):
        Path(script).write_text(f'"{audio}/test1.mfc"\n"{audio}/test10.mfc"\n')
        asrcrf("text-to-htk", "text", labels)
    asrcrf("estimate-lm", "--order=0", "--lexicon=dict", "text", "lm.arpa")
    page = (Path(__file__).parents[2] / "docs/htk.md").read_text()
    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", "").splitlines():
        printed = asrcrf(*shlex.split(line, comments=True)[1:]).out
    assert printed == "speech NO THATS ALL\n"

    model = load_model(Path("htk/model"))
    Path("plain").write_text("THATS dx ei tx s\n")
    graph = transcript_graph(model, read_lexicon(Path("plain")), ["THATS"])
    scores = model.scorer.scores(read_parameters(audio / "test1.mfc").frames[78:122])
    path = forced_path(graph, graph.weigh(model.transitions), scores, 1.0).arcs
    transitions = model.transitions[path["label"][path["label"] >= 0]].sum()
    total = transitions + scores[range(len(scores)), graph.columns_along(path)].sum()
    assert total == pytest.approx(-3290.643311, abs=0.01)  # As in htk-labels/recout.mlf.


def test_a_small_file_that_stands_for_a_huge_model_is_refused(imported):
    ones = "30000" + " 1" * 30000
    components = "".join(f'<MIXTURE> {number} 0.0005 ~m "m" ' for number in range(1, 2001))
    mmf = f'~o <USER> ~m "m" <MEAN> {ones} <VARIANCE> {ones} <BEGINHMM> <NUMSTATES> 3 <STATE> 2 '
    mmf += f"<NUMMIXES> 2000 {components} <TRANSP> 3 0 1 0 0 0.5 0.5 0 0 0 <ENDHMM>"
    assert "over 100,000,000 parameters" in imported(mmf, "A mmf\n", status=1)
