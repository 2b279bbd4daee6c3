"""Small data under the names that the pages use, from two minutes of the built-in corpus."""

import gzip
import shutil
from pathlib import Path
from types import SimpleNamespace

import soundfile

from asrcrf.cli import main
from asrcrf.data.corpus import load_audio
from asrcrf.data.data_dir import read_data_dir
from asrcrf.stages import corpora

SPEAKERS = {"train": 6, "dev": 3, "test": 1}
UTTERANCES = {"train": 12, "dev": 3, "test": 3}  # For each speaker.


def asrcrf(command):
    assert main([*command.split(), "--jobs=1"]) == 0


def shrink_corpora(folder, patch):
    """Make `demo` and `an4` both read a small part of the built-in corpus."""
    whole = corpora.DEMO_FOLDER
    shutil.copytree(whole, folder)
    for name, speakers in SPEAKERS.items():
        recordings = [f"{name}{number + 1:02}" for number in range(speakers)]
        kept = {f"{each}-{n + 1:02}" for each in recordings for n in range(UTTERANCES[name])}
        for table in ("wav.scp", "segments", "text", "utt2spk", "phones.ctm.gz"):
            opener = gzip.open if table.endswith(".gz") else open
            with opener(whole / name / table, "rt") as lines:
                wanted = [line for line in lines if line.split()[0] in {*kept, *recordings}]
            with opener(folder / name / table, "wt") as file:
                file.writelines(wanted)
    patch.setattr(corpora, "DEMO_FOLDER", folder)

    asrcrf(f"estimate-lm --order=1 --lexicon={folder}/lexicon.txt {folder}/train {folder}/lm")
    sets = {name: read_data_dir(folder / name) for name in SPEAKERS}
    an4 = SimpleNamespace(**sets, lexicon_path=folder / "lexicon.txt", lm_path=folder / "lm")
    patch.setattr(corpora, "download_an4", lambda: folder)
    patch.setattr(corpora, "read_an4", lambda _: an4)


def lay_out():
    """Fill the current folder. One small HMM stands for every model that a page takes as given."""
    asrcrf("prepare-demo data")
    shutil.copy("data/lexicon", "lexicon.txt")
    _recordings()
    _model()
    _lattices()
    Path("names.txt").write_text("ANNA AE N AH\n")
    Path("orders").write_text("a FIND ANNA\nb GO FORWARD\n")
    asrcrf("estimate-lm --order=2 orders orders.arpa")
    Path("orders").write_text("a go forward\n")
    asrcrf("estimate-lm --order=2 orders lm.arpa.gz")
    Path("orders").unlink()


def _recordings():
    utterances = read_data_dir("data/train").utterances[::4]
    for utterance, audio in zip(utterances, load_audio(utterances), strict=True):
        path = Path("recordings", utterance.speaker, f"{utterance.id}.wav")
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, audio.samples, audio.rate)
        path.with_suffix(".txt").write_text(" ".join(utterance.words))
    for name in ("speech.wav", "new.wav", "call.wav", "speech.txt"):
        shutil.copy(path.with_suffix(Path(name).suffix), name)


def _model():
    asrcrf("run demo --system hmm hmm.rounds=4")
    for name in ("demo/models/hcrf", "demo/models/crf", "an4/models/hcrf", "hmm"):
        shutil.copytree("exp/demo/models/hmm", f"exp/{name}")
    asrcrf("model-feats exp/hmm data/train exp/mfcc")
    asrcrf("model-feats exp/hmm data/dev feats")
    asrcrf("copy-feats feats ark,scp:feats.ark,feats.scp")


def _lattices():
    for name, feats in (("train", "exp/mfcc"), ("dev", "feats")):
        asrcrf(f"decode-lattices --lattice-beam=3 exp/hmm {feats} {name}")
        asrcrf(f"detect-phones exp/hmm {feats} {name}.phones.ctm")
    shutil.copytree("dev", "aligned")
    Path("text").write_text(Path("data/train/text").read_text() + Path("data/dev/text").read_text())
