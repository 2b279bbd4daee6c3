"""run.sh, which does AN4 in the style of a Kaldi recipe."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.phones.mock_corpora import encoded, put, sound

ROOT = Path(__file__).parents[2]
WORDS = {"GO": "G OW", "NO": "N OW", "YES": "Y EH S"}


def make_corpus(root):
    """Chords for phones, in AN4's layout."""
    random = np.random.default_rng(0)
    put(root / "etc/an4.dic", "".join(f"{word} {phones}\n" for word, phones in WORDS.items()))
    unigrams = "".join(f"-0.6 {word}\n" for word in [*WORDS, "</s>"])
    put(root / "etc/an4.lm", f"\\data\\\nngram 1=5\n\\1-grams:\n-99 <s>\n{unigrams}\\end\\\n")
    for part, speakers in (("train", range(14)), ("test", [20, 21])):
        names, lines = [], []
        for name in (f"{part}/s{s:02}/an{n}-s{s:02}-b" for s in speakers for n in range(3)):
            words = random.permutation(list(WORDS))
            phones = ["sil", *" ".join(WORDS[word] for word in words).split(), "sil"]
            samples = sound(phones, random.integers(1200, 2400, len(phones)), random)
            put(root / f"wav/{name}.wav", encoded(samples, "WAV"))
            names.append(name)
            lines.append(f"{' '.join(words)} ({Path(name).name})")
        put(root / f"etc/an4_{part}.fileids", "\n".join(names))
        put(root / f"etc/an4_{part}.transcription", "\n".join(lines))


def error_rates(printed):
    return {name: float(rate) for rate, name in re.findall(r"([\d.]+)% .* exp/(\S+)", printed)}


def test_run_sh_goes_in_stages_and_leaves_files_that_kaldi_reads(shell, tmp_path):
    make_corpus(tmp_path / "my corpus")
    shell("asrcrf init an4 'my work'")
    early = shell("'my work/run.sh' --corpus 'my corpus' --dir='my work' --stop-stage 1 --nj 1")
    assert early.out == "" and not (tmp_path / "my work/exp").exists()
    late = shell("cd 'my work'; ./run.sh --stage=2 --nj 1")
    assert re.findall(r"stage (\d)", early.err + late.err) == list("012345")
    rates = error_rates(late.out)
    assert len(rates) == 6 and max(rates.values()) < 10

    if not shutil.which("compute-wer"):
        pytest.skip("the rest needs Kaldi's programs on PATH")
    with_kaldi = """cd 'my work'
        feat-to-dim scp:exp/kaldi/feats.scp -
        gunzip -c exp/kaldi/lat.1.gz | lattice-prune --beam=4 ark:- ark:- |
          asrcrf lattice-best-path --words=exp/kaldi/words.txt ark:- ark,t:- |
          compute-wer --text ark:data/test/text ark:-"""
    assert shell(with_kaldi).out.startswith("13\n%WER 0.00")


def test_run_sh_trains_monophones_on_an4(shell, shared):
    printed = shell(f"{ROOT}/recipes/run.sh --corpus {shared('corpora/an4')} --stop-stage 2").out
    assert error_rates(printed)["mono/wer_dev"] < 12


@pytest.mark.parametrize("options", ["--stag 1", "--stage", "--stage two", "--stage 'x[$(id)]'"])
def test_run_sh_refuses_bad_options(shell, tmp_path, options):
    assert "usage: run.sh" in shell(f"bash {ROOT}/recipes/run.sh {options}", status=2).err
    assert not any(tmp_path.iterdir())
