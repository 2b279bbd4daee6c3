"""Small files that claim to be huge are refused by the command, within 1 GiB of memory."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from asrcrf.data.kaldi_lattice_binary import MAGIC
from asrcrf.data.streams import open_file, read_file
from asrcrf.errors import InputError
from asrcrf.search.arcs import arc_columns, epsilon_order
from tests.fuzz import samples
from tests.kaldi import tiny_kaldi

HUGE = 2**31 - 1
UNPACKS = "unpacks to over 200 times"
# Running out of memory would end a command with status 1 too, but with another message.
CAPPED = """
import contextlib, io, json, os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from asrcrf.cli import main
for folder, command in json.load(sys.stdin):
    os.chdir(folder)
    with contextlib.redirect_stderr(io.StringIO()) as message:
        print(json.dumps([main(command.split()), message.getvalue()]))
"""


def bomb(unit, head=b""):
    """Two gigabytes of `unit` in two megabytes, as gzip members end to end."""
    return gzip.compress(head) + gzip.compress(unit * ((1 << 21) // len(unit))) * 1024


def sizes(*numbers):
    return b"".join(struct.pack("<bi", 4, number) for number in numbers)


def lattice(states, body=b""):
    names = b"".join(struct.pack("<i", len(name)) + name for name in (b"vector", b"lattice4"))
    return b"u " + MAGIC + names + struct.pack("<iiQqqq", 2, 0, 0, 0, states, 0) + body


def aliases():
    levels = (f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    return "vars:\n  a0: &a0 [x]\n" + "".join(levels)


def doubling_groups(last, levels=30):
    text = "stages: {{a: {{use: ./{0}.yaml}}, b: {{use: ./{0}.yaml}}}}"
    return {f"{n}.yaml": text.format(n + 1) for n in range(levels)} | {f"{levels}.yaml": last}


def with_flac_length(folder):
    soundfile.write(folder / "x.flac", samples.SOUND, samples.RATE)
    content = bytearray((folder / "x.flac").read_bytes())
    content[21:26] = bytes([content[21] | 15, 255, 255, 255, 255])
    return bytes(content)


def large_archive(folder):
    """Sparse, so it takes no room. All of it is less than its first matrix claims."""
    (folder / "x").write_bytes(b"u \0BFM " + sizes(2**24, 200))
    os.truncate(folder / "x", 2 << 30)


FEATS, BEST = "feat-to-len ark:x ark,t:-", "lattice-best-path x"
KALDI = "import-kaldi exp out"
HTK, MODEL = "import-htk --mmf=x dict out", "transcribe model speech.wav"
MFCC, RUN = "mfcc scp:wav.scp ark:out", "run ./0.yaml"
WAV = b"RF64\0\0\0\0WAVEds64" + struct.pack("<IQQQI", 28, 0, 2**60, 0, 0) + b"fmt "
WAV += struct.pack("<IHHIIHH", 16, 1, 1, 8000, 16000, 2, 16) + b"data\xff\xff\xff\xff" + bytes(99)
SPHERE = b"NIST_1A\n   1024\nsample_count -i 99999999999999\nend_head\n".ljust(2048)
TREE = "ContextDependency 3 1 ToPdf "
HUGE_HMM = "~o <USER> ~h a <BEGINHMM> <NUMSTATES> 32767 <TRANSP> 32767 0 1 0"

# By name: the command, its files, and what the refusal says.
CASES = {
    "matrix": (FEATS, {"x": b"u \0BFM " + sizes(HUGE, HUGE)}, "x, entry u.*header is damaged"),
    "matrix-in-range": (FEATS, {"x": b"u \0BDM " + sizes(2**16, 2**16)}, "x, entry u.*cut off"),
    "matrix-in-large-file": (FEATS, {"": large_archive}, "x, entry u.*cut off"),
    "compressed": (FEATS, {"x": b"u \0BCM " + struct.pack("<ffii", 0, 1, HUGE, HUGE)}, "cut off"),
    "marks-before-key": (FEATS, {"x": "\ufeff " * 9999}, "x, at byte.*expected a key"),
    "ark-gzip": (
        "feat-to-len ark:x.gz ark,t:-",
        {"x.gz": lambda _: bomb(b"\0", b"u \0BFM " + sizes(2**16, 2**16))},
        f"x.gz, entry u.*{UNPACKS}",
    ),
    "scp-gzip": (
        "feat-to-len scp:x ark,t:-",
        {"x": f"u x.gz:{HUGE}", "x.gz": lambda _: bomb(b"\0")},
        f"x.gz.*{UNPACKS}",
    ),
    "lattice-states": (BEST, {"x": lattice(2**60)}, "x, entry u.*claims a size"),
    "lattice-arcs": (BEST, {"x": lattice(1, struct.pack("<ffq", 0, 0, 2**25))}, "x, .*cut off"),
    "lattice-word": (BEST, {"x": f"u\n0 1 {HUGE} 0,0,1\n1\n\n"}, "x: a word has the number"),
    "lattice-gzip": ("lattice-best-path x.gz", {"x.gz": lambda _: bomb(b" ")}, UNPACKS),
    "slf-counts": (BEST, {"x": f"N={HUGE} L={HUGE}\n"}, "x claims"),
    "slf-time": (BEST, {"x": "N=2 L=1\nI=0\nI=1 t=1e7\nJ=0 S=0 E=1\n"}, "x: a node's time"),
    "slf-long-arc": (
        "lattice-copy x ark:out",
        {"x": "N=2 L=1\nI=0\nI=1 t=1e5\nJ=0 S=0 E=1\n"},
        "lattice x has an arc of 10,000,000 frames",
    ),
    "arpa": ("perplexity x dict", {"x": f"\\data\\\nngram 1={10**17}\n"}, "x is too short"),
    "arpa-gzip": ("perplexity x.gz dict", {"x.gz": lambda _: bomb(b"\n")}, f"x.gz.*{UNPACKS}"),
    "table-gzip": ("score dict x.gz", {"x.gz": lambda _: bomb(b"a\n")}, f"x.gz.*{UNPACKS}"),
    "htk-parameters": (
        "copy-feats-from-htk x.mfc out",
        {"x.mfc": struct.pack(">iihH", HUGE, 10**5, 32764, 9)},
        "x.mfc: it has 12 bytes",
    ),
    "htk-model": (HTK, {"x": HUGE_HMM}, "x, line 1: expected 1073676289 numbers"),
    "htk-binary-model": (HTK, {"x": b"~t a :\x1b\x7f\xff"}, "x, line 1: the file is cut off"),
    "htk-include": ("htk-feats x scp:wav.scp out", {"x": '#include "x"'}, "x includes over"),
    "final.mdl": (
        KALDI,
        {"exp/final.mdl": b"\0B<TransitionModel> <Topology> " + sizes(HUGE)},
        "final.mdl, .*claims a size",
    ),
    "tree-size": (KALDI, {"exp/tree": f"{TREE}TE 0 {HUGE} ( "}, "tree, .*claims a size"),
    "tree-depth": (KALDI, {"exp/tree": TREE + "SE 0 [ 1 ] { " * 9999}, "tree, .*nested"),
    "symbols": (KALDI, {"exp/phones.txt": "a 999999999\n"}, "phones.txt, line 1"),
    "fst-vector": (KALDI, {"exp/L.fst": samples.fst_header(b"vector", HUGE)}, "L.fst: it is cut"),
    "fst-const": (KALDI, {"exp/L.fst": samples.fst_header(b"const", HUGE, 2**60)}, "L.fst: .*cut"),
    "yaml-aliases": (RUN, {"0.yaml": aliases()}, "0.yaml, .*20,000 values"),
    "yaml-depth": (RUN, {"0.yaml": "vars: " + "[" * 99999}, "0.yaml, .*nested"),
    "recipe-cycle": (RUN, doubling_groups("base: {use: ./0.yaml}", 2), "0.yaml includes itself"),
    "recipe-doubling": (RUN, doubling_groups("vars: {a: 1}"), "more than 2,000 stages"),
    "recipe-outputs": (
        RUN,
        doubling_groups(json.dumps({"outputs": dict.fromkeys(map(str, range(900)), "a")})),
        "0.yaml has over 20,000",
    ),
    "recipe-settings": (
        RUN,
        doubling_groups(json.dumps({"set": {f"s{n}.a": "1" for n in range(900)}})),
        "sets options of more than 2,000",
    ),
    "wav": (MFCC, {"x": WAV}, "x is cut off"),
    "sphere": (MFCC, {"x": SPHERE}, "x is cut off"),
    "flac": (MFCC, {"x": with_flac_length}, "x is cut off"),
    "lhotse-depth": ("import-lhotse x.json out", {"x.json": "[" * 99999}, "x.json is not a Lhotse"),
    "lhotse-gzip": ("import-lhotse x.json.gz out", {"x.json.gz": lambda _: bomb(b" ")}, UNPACKS),
    "stored-depth": (MODEL, {"model/model.json": "[" * 99999}, "model: the stored model is dam"),
    "stored-header": (MODEL, {"model/model.safetensors": b"\xff" * 7 + b"\0{}"}, "model: .*dam"),
}


def lay_out(folder, command, files):
    folder.mkdir()
    if command == KALDI:
        tiny_kaldi.write_folder(folder / "exp")
    if command == MODEL:
        shutil.copytree(samples.STORED / "scrf/first-pass", folder / "model")
        soundfile.write(folder / "speech.wav", samples.SOUND, samples.RATE)
    for name, given in {"dict": "A a\n", "wav.scp": "u x\n", **files}.items():
        if content := given(folder) if callable(given) else given:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder), command


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """All the commands share one process, which spares their imports."""
    top = tmp_path_factory.mktemp("limits")
    jobs = [lay_out(top / name, command, files) for name, (command, files, _) in CASES.items()]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps(jobs),
        env=os.environ | {"PYTHONPATH": str(samples.ROOT)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    shutil.rmtree(top)
    return dict(zip(CASES, map(json.loads, done.stdout.splitlines()), strict=True))


def test_huge_claims_are_refused(refusals):
    assert not {
        name: (status, message)
        for name, (status, message) in refusals.items()
        if status != 1 or not re.search(CASES[name][2], message, re.DOTALL)
    }


def test_a_large_gzip_file_that_packs_as_usual_is_read(tmp_path):
    content = b"".join(np.random.default_rng(n).bytes(1 << 9) * 50 for n in range(200))
    (path := tmp_path / "x.gz").write_bytes(gzip.compress(content, 1))
    assert read_file(path) == content
    with open_file(str(path)) as file:
        for offset in (3_000_000, 5, 4_000_000):
            assert (file.seek(offset), file.read(9)) == (offset, content[offset : offset + 9])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"x\.gz: it is cut off"):
        read_file(path)


def test_epsilon_arcs_in_the_worst_order_are_sorted_or_refused():
    """A sweep for each step of the longest path would take hours."""
    nodes = np.arange(1_000_000, 0, -1)
    chain = arc_columns(nodes - 1, target=nodes)
    assert np.array_equal(epsilon_order(chain, nodes[0]), np.arange(nodes[0] + 1))
    chain["target"][-2] = 0
    with pytest.raises(ValueError, match="cycle"):
        epsilon_order(chain, nodes[0])
