"""Small, sound files of each format, for the fuzzer to damage. Each function fills a folder."""

import gzip
import json
import shutil
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import asrcrf
from asrcrf.data.archives import write_entries
from asrcrf.data.ctm import Token
from asrcrf.data.htk.kinds import Kind
from asrcrf.data.htk.parameters import Parameters, encode_parameters
from asrcrf.data.kaldi_gmm import read_gmm_model, write_gmm_model
from asrcrf.data.kaldi_lattice import read_kaldi_lattices, write_kaldi_lattices
from asrcrf.data.kaldi_lattice_binary import MAGIC
from asrcrf.data.kaldi_tree import read_tree, write_tree
from asrcrf.data.matrices import encode_array
from asrcrf.data.textgrid import write_textgrid
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions
from asrcrf.features.steps import Deltas, Normalisation, Splice, Transform
from asrcrf.models.acoustic import SpeakerAdapter
from asrcrf.models.detectors import Affine, Detector, Detectors
from asrcrf.models.network import Network
from asrcrf.models.neural import NeuralScorer
from tests.htk.test_models import MMF, in_binary
from tests.kaldi import tiny_kaldi

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored/version-1"
FRAMES = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
SOUND = np.random.default_rng(0).uniform(-0.1, 0.1, 2400)
RATE = 8000
LABELS = list("aabbcaabbcab")

LATTICES = """u1
0 1 0 0.5,2,3_1_1
0 2 1 1.5,1,21_20_20
1 3 1 1,4.25,21_20
2 3 2 2,3,21_20
3 4 0 0,1,2_5
3 0.5,1,3
4 0,0,

u2
0 1 2 1,1,21
1

"""
SLF = """VERSION=1.0
UTTERANCE="a b" base=10 tscale=1 start=0 end=4
N=5 L=6
I=0 t=0.00
I=1 t=0.10 W=BA
I=2 t=0.12 W=DA
I=3 t=0.30 W=CAB
I=4 t=0.35 W=</s>
J=0 S=0 E=1 a=-10.5 l=-1
J=1 S=0 E=2 a=-12 l=-0.5 r=-0.1
J=2 S=1 E=3 a=-20 l=-2
J=3 S=2 E=3 W=\\'CD a=-19 l=-2
J=4 S=3 E=4 a=-5
J=5 S=1 E=4 a=-40
"""
ARPA = """\\data\\
ngram 1=5
ngram 2=4
ngram 3=2

\\1-grams:
-99 <s> -0.5
-0.7 </s>
-0.6 BA -0.3
-0.6 DA -1e-1
-2 <unk>

\\2-grams:
-0.2 <s> BA -0.1
-0.4 BA DA -0.2
-0.5 DA </s>
-0.9 DA BA

\\3-grams:
-0.1 <s> BA DA
-0.3 DA DA </s>

\\end\\
"""
HTK_CONFIG = """# HCopy
#include "more.config"
SOURCERATE = 1250
TARGETRATE = 100000.0
HPARM: WINDOWSIZE = 250000.0
NUMCHANS = 12
NUMCEPS = 6 # cepstra
LPCORDER = 8
CEPLIFTER = 22
LOFREQ = 60
HIFREQ = 3800
PREEMCOEF = 0.97
DELTAWINDOW = 2
ESCALE = 0.1
SILFLOOR = 50
CEPSCALE = 10
COMPRESSFACT = 0.33
ADDDITHER = 1
USEHAMMING = T
"""
MLF = """#!MLF!#
"*/u1.lab"
0 100000 sil -3.5
100000 400000 b -2 BA
400000 900000 "1"
.
"*/u2.rec"
0 500000 \\303\\251
///
0 500000 a
.
"""
RECIPE = """vars:
  data: {default: ./more.yaml, help: a file}
  kind: {default: a, choices: [a, b]}
  order: &order 2
  off: ""
base: {use: ./base.yaml, with: {bins: 20}}
stages:
  grams: {op: estimate-lm, in: {transcripts: $data}, with: {order: {$kind: {a: *order, b: 3}}}}
  group: {use: ./more.yaml, with: {size: $order}}
  never: {op: perplexity, if: $off}
set:
  "*.lm.order": 3
  feats.num-ceps: 12
outputs: {grams: grams, more: group.lm}
"""
GROUP = """vars: {size: , text: ./recipe.yaml}
stages:
  lm: {op: estimate-lm, in: {transcripts: $text}, with: {order: $size}}
outputs: {lm: lm}
"""
BASE = """vars: {bins: 23, folder: ., window: povey}
stages:
  feats:
    op: mfcc
    preset: mfcc
    in: {data: $folder/more.yaml}
    with: {num-mel-bins: $bins, window-type: $window, use-energy: false, low-freq: 1e1}
  deltas: {op: add-deltas, in: {feats: feats}}
  errors: {op: score, in: {ref: ./more.yaml, hyp: ./base.yaml}, with: {replace: [OH=O, A=B]}}
systems:
  plain: {model: deltas, test: errors}
"""


def write(folder, files):
    for name, content in files.items():
        content = content.encode() if isinstance(content, str) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


def archives(folder):
    matrices = [("a", FRAMES[:9]), ("b", FRAMES[:2].astype(float))]
    for method in (1, 5):
        encode = partial(encode_array, compression_method=method)
        write_entries(f"ark:{folder}/matrix{method}.ark", matrices, encode)
    for kind, entries in {
        "matrix": matrices,
        "vector": [("a", FRAMES[0]), ("b", FRAMES[1].astype(float))],
        "integers": [("a", np.arange(4)), ("b", np.arange(2))],
    }.items():
        for flags, suffix in (("ark", "ark"), ("ark,t", "txt"), ("ark", "ark.gz")):
            write_entries(f"{flags}:{folder}/{kind}.{suffix}", entries, encode_array)
    lines = "a matrix.ark:2[0:3,1:2]\nb matrix1.ark:2[:,0:1]\nc matrix.ark.gz:2\nd matrix.txt:2\n"
    write(folder, {"matrix.scp": lines})


def kaldi_lattices(folder):
    write(folder, {"compact.txt": LATTICES})
    shards = list(read_kaldi_lattices([f"ark:{folder}/compact.txt"]))
    write_kaldi_lattices(f"ark:{folder}/compact.ark", shards)
    write_kaldi_lattices(f"ark:{folder}/compact.gz", shards)
    write_kaldi_lattices(f"ark:{folder}/plain.ark", shards, compact=False)
    write_kaldi_lattices(f"ark,t:{folder}/plain.txt", shards, compact=False)
    write(folder, {"lat.scp": "u1 compact.ark:3\nu2 plain.txt:3\n"})


def slf(folder):
    sphinx = "# Lattice generated by PocketSphinx\n" + SLF.replace("start=0 end=4", "")
    write(folder, {"htk.slf": SLF, "sphinx.slf": sphinx, "packed.slf.gz": SLF})


def arpa(folder):
    write(folder, {"lm.arpa": ARPA, "lm.arpa.gz": ARPA})


def htk_parameters(folder):
    for kind, order in (("MFCC_E", "big"), ("USER_C_K", "big"), ("IREFC", "little")):
        stored = Parameters(FRAMES[:4] / 4, Kind.parse(kind), 100_000)
        write(folder, {f"{kind}.mfc": encode_parameters(stored, order)})
    write(folder, {"files.scp": 'u1.mfc=MFCC_E.mfc[0,2]\nin.wav "MFCC_E.mfc"\n'})


def htk_labels(folder):
    write(folder, {"all.mlf": MLF, "one.lab": "0 100000 sil\n100000 b\n300000 400000 a 0.5 BA\n"})


def htk_configs(folder):
    write(folder, {"more.config": "ZMEANSOURCE = F\n"})
    for kind in ("MFCC_E_D_A_Z", "PLP_0_D", "FBANK"):
        write(folder, {f"{kind}.config": f"{HTK_CONFIG}TARGETKIND = {kind}\n"})


def htk_models(folder):
    listed = "a\nsp\na-a+sp a\nsp-a a\n"
    write(folder, {"text.mmf": MMF, "binary.mmf": in_binary(MMF), "tiedlist": listed})
    write(folder, {"dict.txt": "A [A] 0.5 a sp\nAA a a\n"})


def fst_header(layout, states, arcs=0):
    names = b"".join(struct.pack("<i", len(name)) + name for name in (layout, b"standard"))
    return MAGIC + names + struct.pack("<iiQqqq", 2, 0, 0, 0, states, arcs)


def fst(layout, states):
    """`states` holds each one's final cost and arcs of (input, output, cost, target)."""
    heads, bodies, first = [], [], 0
    for cost, arcs in states:
        counts = ("<fq", cost, len(arcs))
        if layout == b"const":
            counts = ("<fIIq", cost, first, len(arcs), 0)
        heads.append(struct.pack(*counts))
        bodies.append(b"".join(struct.pack("<iifi", *arc) for arc in arcs))
        first += len(arcs)
    parts = heads + bodies if layout == b"const" else map(bytes.__add__, heads, bodies)
    return fst_header(layout, len(states), first) + b"".join(parts)


def kaldi_models(folder):
    text, binary = (tiny_kaldi.write_folder(folder / name) for name in ("in-text", "in-binary"))
    write_gmm_model(binary / "final.mdl", *read_gmm_model(text / "final.mdl"))
    tree = read_tree(text / "tree")
    write_tree(binary / "tree", {n: tree.pdfs(n, 9, 1 + (n == 1)) for n in range(1, 10)})
    shutil.copy(binary / "final.mdl", binary / "final.alimdl")
    graph = [
        (0, [(3, 0, 0.5, 1), (21, 1, 1, 2)]),
        (np.inf, [(1, 0, 0.1, 1), (0, 0, 0, 0)]),
        (1, [(20, 0, 0.1, 2), (0, 0, 0.5, 0), (21, 2, 1, 2)]),
    ]
    lexicon = [(np.inf, [(0, 0, 0.7, 1), (0, 0, 0.7, 1)]), (0, [])]
    for each, layout in ((text, b"vector"), (binary, b"const")):
        write(each, {"HCLG.fst": fst(layout, graph), "words.txt": "<eps> 0\na 1\nb 2\n"})
        write(each, {"phones/optional_silence.txt": "SIL\n"})
    write(text, {"L.fst": fst(b"vector", lexicon)})
    write(text, {"mfcc.conf": "--num-ceps=2\n--sample-frequency=8000 # Hz\n--low-freq=20\n"})
    write(text, {"splice_opts": "--left-context=1 --right-context=0\n"})
    write(text, {"final.mat": " [\n 1 0 0.5 0 1\n 0 1 0 0.5 0 ]\n", "cmvn_opts": "--norm-vars\n"})


def recipes(folder):
    write(folder, {"recipe.yaml": RECIPE, "more.yaml": GROUP, "base.yaml": BASE})


def marks(folder):
    tiers = {"words": [Token(0.2, 0.5, 'a "b"')], "phones": [Token(0, 0.3, "é")]}
    write_textgrid(folder / "long.TextGrid", tiers, 1.0)
    short = '"ooTextFile"\n"TextGrid"\n0 1 <exists> 1 "TextTier" "bell" 0 1 1 0.5 "ding"\n'
    ctm = ";; a comment\nr 1 0.1 0.2 BA 0.9\nr 1 0.4 0.3 DA\n"
    choice = "r 1 * * <ALT_BEGIN>\nr 1 1 0.2 A\nr 1 * * <ALT>\nr 1 1 0.2 @\nr 1 * * <ALT_END>\n"
    stm = "r 1 s 0 0.8 <o,f0> BA { DA / CD A / @ }\nr 1 s 0.8 2 (UH) A;tag\n"
    write(folder, {"short.TextGrid.gz": short, "plain.ctm": ctm, "choices.ctm": ctm + choice})
    write(folder, {"ref.stm": stm})


def audio(folder):
    for name, subtype in {
        "a.wav": "PCM_16", "float.wav": "FLOAT", "adpcm.wav": "IMA_ADPCM", "a.rf64": "PCM_24",
        "a.nist": "PCM_16", "a.flac": "PCM_16", "a.ogg": "VORBIS", "a.aiff": "PCM_16",
    }.items():  # fmt: skip
        soundfile.write(folder / name, SOUND[:300], RATE, subtype)


def corpora(folder):
    soundfile.write(folder / "a.wav", SOUND, RATE)
    source = {"type": "file", "channels": [0], "source": "a.wav"}
    recording = {"id": "r", "sources": [source], "transforms": [{"name": "Resample"}]}
    said = {"id": "u", "start": 0.05, "duration": 0.1, "channel": 0, "text": "BA", "speaker": "s"}
    cut = {"id": "c", "type": "MonoCut", "start": 0, "duration": 0.3, "recording": recording}
    write(folder, {
        "cuts.jsonl.gz": json.dumps(cut | {"supervisions": [said]}),
        "cuts.json": json.dumps([cut, recording]),
        "data/wav.scp": "r a.wav\n",
        "data/segments": "u1 r 0 0.1\nu2 r 0.1 -1 0\n",
        "data/text": "u1 BA\nu2 DA BA\n",
        "data/utt2spk": "u1 s\nu2 s\n",
    })  # fmt: skip


def recognizers(folder):
    """The released two-pass model, made to take audio, and two variants of its first pass."""
    shutil.copytree(STORED / "scrf", folder / "scrf")
    steps = Normalisation(by="speaker"), Deltas(order=1), Splice(left=1, right=0)
    extraction = MfccOptions(sample_frequency=RATE, num_ceps=2)
    front_end = FrontEnd(extraction, steps).then(Transform.of(np.eye(3, 9)))
    for path in folder.rglob("model.json"):
        settings = json.loads(path.read_text()) | {"front_end": front_end.to_settings()}
        path.write_text(json.dumps(settings))
    plain = asrcrf.load(folder / "scrf/first-pass")
    model, ones = plain.model, partial(np.ones, dtype=np.float32)
    layers = {"input": np.resize(FRAMES, (4, 9)), "block0": np.resize(FRAMES, (4, 12))}
    weights = {f"{name}.weights": layer for name, layer in layers.items()}
    network = Network(0, (1,), weights | {f"{name}.biases": ones(4) for name in layers})
    phones = Detector("phone", model.hmms.phones, 1, (Affine(ones((4, 5)), ones(5)),))
    parts = front_end, (0,), ones(3), ones(3), None, (phones,), Affine.identity(5), network
    linear = Affine(np.resize(FRAMES, (4, model.scorer.columns)), ones(model.scorer.columns))
    for name, change in {
        "neural": {"scorer": NeuralScorer(Detectors(*parts), linear)},
        "adapting": {"adapter": SpeakerAdapter(model, model.scorer, np.ones((3, 4)))},
    }.items():
        replace(plain, model=replace(model, **change)).save(folder / name)


def stores(folder):
    for name in ("features", "lattices"):
        shutil.copytree(STORED / name, folder / name)


def estimators():
    """By name: a class, its options and one example."""
    dicts = [{"word": label, "size": 0.5 * place} for place, label in enumerate(LABELS)]
    labels, items = np.arange(12) % 2, np.arange(12)
    flags = np.float32(np.array(LABELS * 5)[:, None] == ["a", "b", "c"])
    templates = {"own": ("tag",), "next": ("tag", "tag")}
    cliques = {"own": (items[:, None], FRAMES), "next": (np.c_[items[:-1], items[1:]],)}
    return {
        "dense": (asrcrf.ChainCRF, {"order": 2, "transition_features": True}, FRAMES, LABELS),
        "sparse": (asrcrf.ChainCRF, {"l1": 0.01, "min_count": 1}, dicts, LABELS),
        "latent": (asrcrf.LatentCRF, {"hidden_states": 2}, FRAMES, LABELS),
        "kernel": (asrcrf.KernelCRF, {"centres": 4}, FRAMES, LABELS),
        "induced": (asrcrf.InducedCRF, {"shifts": (-1, 0), "max_rounds": 1}, flags, LABELS * 5),
        "grid": (asrcrf.GridCRF, {}, FRAMES.reshape(3, 4, 3), labels.reshape(3, 4)),
        "factorial": (asrcrf.FactorialCRF, {}, FRAMES, np.c_[labels, labels[::-1]]),
        "general": (asrcrf.FactorCRF, {"templates": templates}, cliques, {"tag": labels}),
    }


def as_example(kind, x):
    if kind is asrcrf.FactorCRF:
        return {name: asrcrf.Cliques(*parts) for name, parts in x.items()}
    return x


def saved_estimators(folder):
    for name, (kind, options, x, y) in estimators().items():
        kind(max_iterations=2, **options).fit([as_example(kind, x)] * 2, [y] * 2).save(
            folder / name
        )
