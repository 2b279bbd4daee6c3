from pathlib import Path

import numpy as np
import soundfile

SECOND = (1, 8000, 1)
CLEAN = {
    "a.wav": SECOND,
    "d/wav.scp": "a a.wav\n",
    "d/text": "a <s> SEVEN two </s>\n",
    "lexicon": "seven S EH V N\ntwo T UW\n",
}


def arpa(*words):
    unigrams = "".join(f"-1 {word}\n" for word in ("<s>", "</s>", *words))
    return f"\\data\\\nngram 1={len(words) + 2}\n\n\\1-grams:\n{unigrams}\n\\end\\\n"


def test_a_clean_corpus_is_summed_up(asrcrf, files):
    files(CLEAN | {"lm": arpa("seven", "two", "spare")})
    status, out, err = asrcrf("validate", "d", "--lexicon=lexicon", "--lm=lm")
    assert (status, out) == (0, "")
    assert "d: 1 utterances, 1 speakers, 0.0 minutes at 8000 Hz" in err
    assert "as the lexicon lacks them: spare" in err


def test_every_problem_is_listed_once_in_one_pass(asrcrf, files):
    recordings = ["ok", "missing", "cut", "stereo", "wide", "nan"]
    segments = {
        "far": "ok 0 9",
        "over": "ok 0 1.2",
        "back": "ok 0.5 0.2",
        "tiny": "ok 0 0.01",
        "long": "ok 0 0.1",
        "orphan": "nowhere 0 1",
        **dict.fromkeys(["empty", "space", "latin", "typo", "mute"], "ok 0 1"),
        **{name: f"{name} 0 1" for name in recordings[1:]},
    }
    text = dict.fromkeys(segments, b"two") | {
        "empty": b"",
        "space": "two\u00a0two".encode(),
        "latin": b"two \xe9",
        "typo": b"sevn",
        "long": b"seven",
        "stray": b"zebra",
    }
    del text["mute"]
    files(
        {
            **dict.fromkeys(["ok.wav", "cut.wav"], SECOND),
            "stereo.wav": (1, 8000, 2),
            "wide.wav": (1, 16000, 1),
            "d/wav.scp": "".join(f"{name} {name}.wav\n" for name in [*recordings, "ok"]),
            "d/segments": "".join(f"{key} {rest}\n" for key, rest in segments.items()),
            "d/text": b"".join(b"%b %b\n" % (key.encode(), said) for key, said in text.items()),
            "d/utt2spk": "".join(f"{key} s{' x' * (key == 'far')}\n" for key in segments),
            "lexicon": "seven S EH V N\nbare\ntwo T UW\nodd 1.5 A\n",
            "lm": arpa("two", "sevn", "zebra", "\ufffd"),
        }
    )
    Path("cut.wav").write_bytes(Path("cut.wav").read_bytes()[:999])
    soundfile.write("nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    before = {path: path.read_bytes() for path in Path("d").iterdir()}
    status, out, err = asrcrf("validate", "d", "absent", "--lexicon=lexicon", "--lm=lm")
    expected = [
        "error: lexicon, line 2: bare has no phones",
        "error: lexicon, line 4: odd has probability 1.5",
        "error: absent is not a Kaldi data directory",
        "error: d/wav.scp, line 7: ok is also on line 1",
        "U+00A0",
        "byte 0xE9",
        "back must start at 0 or later",
        "nowhere is not in wav.scp",
        "utt2spk, line 1: expected UTTERANCE SPEAKER",
        "stray is not in segments",
        "text lacks mute",
        "utterance far: the segment runs from 0 to 9 s",
        "utterance missing: cannot read",
        "cut.wav is cut off",
        "stereo.wav has 2 channels",
        "nan.wav holds NaN",
        "utterance wide: its rate is 16000 Hz, but most have 8000 Hz",
        "error: d: utterance tiny: 0.01 s is less than a frame",
        "warning: d: utterance over: its segment is clipped",
        "warning: d: utterance empty: its transcript is empty",
        "warning: d: utterance long: its transcript is too long for 0.10 s, needing 12 frames",
        "error: d: the lexicon lacks sevn (in typo); did you mean seven?",
        "the lexicon lacks zebra",
        "the lexicon lacks \ufffd",
        "warning: d: the LM lacks seven (in long)",
    ]
    assert {part: out.count(part) for part in expected} == dict.fromkeys(expected, 1)
    assert (status, len(out.splitlines())) == (1, len(expected))
    assert "Errors: 21, warnings: 4" in err
    assert before == {path: path.read_bytes() for path in Path("d").iterdir()}


def test_a_named_rate_and_channel_settle_those_problems(asrcrf, files):
    files(CLEAN | {"b.wav": (1, 44100, 2), "e/wav.scp": "a b.wav\n", "e/text": "a two\n"})
    assert len(asrcrf("validate", "d", "e").out.splitlines()) == 2
    assert asrcrf("validate", "d", "e", "--channel=0", "--sample-frequency=8000").status == 0


def test_a_file_that_cannot_be_read_at_all_is_one_problem_and_hides_no_other(asrcrf, files):
    files(CLEAN | {"d/wav.scp": "a cat a.wav |\nb cat a.wav |\n", "d/text": "a two\nb too\n"})
    files({"d/utt2spk": "a s\nb s\n".encode("utf-16"), "lm": arpa("deux")})
    lines = asrcrf("validate", "d", "--lexicon=lexicon", "--lm=lm").out.splitlines()
    parts = ["save the file as UTF-8", "--allow-commands", "share no word", "lacks too"]
    assert all(part in line for part, line in zip(parts, lines, strict=True))


def test_warnings_alone_leave_the_status_0(asrcrf, files):
    files(CLEAN | {"lm": arpa("two")})
    status, out, err = asrcrf("validate", "d", "--lexicon=lexicon", "--lm=lm")
    assert (status, out.split()[0], "Errors: 0, warnings: 1" in err) == (0, "warning:", True)


def test_each_fault_of_an_lm_is_listed(asrcrf, files):
    bigrams = "\\2-grams:\n-1 two six\n-1 two\n0.5 two two\n-1 <s> two\n-2 <s> two\n\\end\\"
    lm = arpa("seven", "two").replace("1=4", "1=4\nngram 2=6").replace("\\end\\", bigrams)
    files(CLEAN | {"lm": lm, "worse": lm.replace("-1 seven", "x seven").replace("-1 </s>", "x")})
    expected = {
        "lm": ["`-1 two six`", "`-1 two`", "declares 6", "above 0", "`<s> two` is listed twice"],
        "worse": ["`x`", "`x seven`", "`-1 two`", "declares 6", "above 0"],
    }
    for name, parts in expected.items():
        lines = asrcrf("validate", "d", "--lm", name).out.splitlines()
        assert all(part in line for part, line in zip(parts, lines, strict=True))


def test_an_unused_channel_is_noticed_here_and_when_features_are_made(asrcrf, files):
    files(CLEAN)
    soundfile.write("a.wav", np.tile([0, 0.1], (8000, 1)), 8000)
    assert "utterance a: all its samples are 0" in asrcrf("validate", "d", "--channel=0").out
    assert "samples are 0" in asrcrf("mfcc", "--channel=0", "d", "feats").err
    assert asrcrf("validate", "d", "--channel=1").out == ""
    assert asrcrf("mfcc", "--channel=1", "d", "feats").err == ""
