import gzip
import json
from pathlib import Path

import pytest

from asrcrf.data.commands import allow_commands
from asrcrf.data.corpus import load_audio
from asrcrf.data.ctm import Token
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.textgrid import format_textgrid

SECOND, STEREO = (1, 8000, 1), (1, 8000, 2)
DIALOGUE = format_textgrid(
    {
        "Ann Lee": [Token(0.1, 0.2, "good"), Token(0.35, 0.15, "day."), Token(0.8, 0.2, "bye")],
        "../鮑勃": [Token(0.5, 0.25, '<script>\n"x"')],
    },
    1.0,
)


def listed(folder="data"):
    return {
        each.id: (each.speaker, " ".join(each.words)) for each in read_data_dir(folder).utterances
    }


def heard(folder="data"):
    """The length and the level of each utterance, which tells its channel."""
    audio = load_audio(read_data_dir(folder).utterances)
    return [(one.duration, float(one.samples[0]) * 8) for one in audio]


def test_text_files_with_speakers_from_subfolders(asrcrf, files):
    files(
        {
            "my audio/Иван П/a b.wav": SECOND,
            "my audio/Иван П/a b.txt": "\ufeffПривет,\r\nмир\u00a0!\r\n",
            "my audio/Иван П/a_b.FLAC": SECOND,
            "my audio/Иван П/a_b.LAB": "don't [noise]",
            "my audio/sam/day 2/v1.2.wav": SECOND,
            "my audio/sam/day 2/v1.2.lab": "0 500000 one -3.5\n500000 900000 two -4\n",
            "my audio/loose.wav": SECOND,
            "my audio/loose.txt": "0 8000 She had.",
            "my audio/sam/untranscribed.wav": SECOND,
            "my audio/sam/._resource fork.wav": "x",
            "my audio/notes.txt": "no audio",
        }
    )
    status, _, err = asrcrf("import-folder", "my audio", "data")
    assert status == 0
    assert listed() == {
        "loose": ("loose", "She had"),
        "sam-day_2-v1.2": ("sam", "one two"),
        "Иван_П-a_b": ("Иван_П", "Привет мир"),
        "Иван_П-a_b-2": ("Иван_П", "don't [noise]"),
    }
    assert heard() == [(1, 1)] * 4
    assert "untranscribed.wav" in err and "notes.txt" in err and "Kaldi would refuse" not in err


def test_speakers_from_file_names_and_punctuation_kept(asrcrf, files):
    files({"in/s1_a.wav": SECOND, "in/s1_a.txt": "?a:", "in/s1-b.wav": SECOND, "in/s1-b.txt": ""})
    assert asrcrf("import-folder", "--speakers=prefix", "--keep-punctuation", "in", "data")[0] == 0
    assert listed() == {"s1-b": ("s1", ""), "s1-s1_a": ("s1", "?a:")}


def test_intervals_become_segments_and_tiers_speakers(asrcrf, files):
    files({"in/talk.wav": SECOND, "in/talk.TextGrid": DIALOGUE.encode("utf-16")})
    assert asrcrf("import-folder", "--speakers=tier", "--join=0.1", "in", "data").status == 0
    assert listed() == {
        "Ann_Lee-talk-0001": ("Ann_Lee", "good day"),
        "Ann_Lee-talk-0002": ("Ann_Lee", "bye"),
        "__鮑勃-talk-0003": ("__鮑勃", "<script> x"),
    }
    assert heard() == [(0.4, 1), (0.2, 1), (0.25, 1)]
    assert sorted(path.name for path in Path().iterdir()) == ["data", "in"]


def test_a_tier_is_never_guessed(asrcrf, files):
    files({"in/talk.wav": SECOND, "in/talk.TextGrid": DIALOGUE})
    assert "has the tiers 'Ann Lee', '../鮑勃'" in asrcrf("import-folder", "in", "data").err
    assert "did you mean 'Ann Lee'" in asrcrf("import-folder", "--tiers=Ann Le", "in", "data").err
    assert not Path("data").exists()
    assert asrcrf("import-folder", "--tiers=Ann Lee", "in", "data").status == 0
    assert [words for _, words in listed().values()] == ["good", "day", "bye"]


def test_every_unreadable_transcript_is_named(asrcrf, files):
    files({"in/a.wav": SECOND, "in/a.txt": b"caf\xe9", "in/b.wav": SECOND, "in/b.TextGrid": "x"})
    status, _, err = asrcrf("import-folder", "in", "data")
    assert status == 1 and "a.txt, line 1" in err and "b.TextGrid" in err


def test_nothing_of_the_users_is_overwritten(asrcrf, files):
    files({"in/a.wav": SECOND, "in/a.txt": "one"})
    assert asrcrf("import-folder", "in", "in").status == 1
    assert [asrcrf("import-folder", "in", "data").status for _ in range(2)] == [0, 0]
    files({"data/text": "a won\n"})
    assert asrcrf("import-folder", "in", "data").status == 1
    assert listed() == {"a": ("a", "won")}


def test_librispeech(asrcrf, files):
    chapter = "Libri/dev-clean/19/198/19-198"
    files({f"{chapter}-0001.flac": SECOND, f"{chapter}.trans.txt": "19-198-0001 HE'S HERE\n"})
    assert asrcrf("import-librispeech", "Libri", "data").status == 0
    assert listed() == {"19-198-0001": ("19", "HE'S HERE")}
    files({f"{chapter}.trans.txt": "19-198-0001 A\n19-198-0002 B\n"})
    assert "19-198-0002" in asrcrf("import-librispeech", "Libri", "data").err


def test_the_librispeech_sample(asrcrf, shared):
    assert asrcrf("import-librispeech", shared("corpora/librispeech-small/dev"), "data")[0] == 0
    speakers, sentences = zip(*listed().values(), strict=True)
    assert (len(set(speakers)), len(sentences), len(" ".join(sentences).split())) == (4, 107, 1972)


RECORDING = {
    "id": "rec 1",
    "sources": [
        {"type": "file", "channels": [0], "source": "audio/mono.wav"},
        {"type": "file", "channels": [2, 1], "source": "audio/two sides.wav"},
    ],
}
SAID = {"id": "../a b", "recording_id": "rec 1", "start": 0.25, "duration": 0.5, "text": "x  y"}


def json_lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.fixture
def import_cuts(asrcrf, files):
    def run(*changes, options=()):
        cut = {"id": "c", "type": "MonoCut", "start": 0, "duration": 1, "recording": RECORDING}
        cuts = json_lines(*({**cut, **change} for change in changes))
        files({"audio/mono.wav": SECOND, "audio/two sides.wav": STEREO, "cuts.jsonl": cuts})
        return asrcrf("import-lhotse", *options, "cuts.jsonl", "data")

    return run


def test_lhotse_recordings_and_supervisions(asrcrf, files):
    others = [{**SAID, "id": f"c{n}", "channel": n, "speaker": "Jo B"} for n in (1, 2)]
    files(
        {
            "project/audio/mono.wav": SECOND,
            "project/audio/two sides.wav": STEREO,
            "project/m/r.json": json.dumps([RECORDING]),
            "project/m/s.jsonl.gz": gzip.compress(json_lines(SAID, *others).encode()),
        }
    )
    arguments = "project/m/r.json", "--supervisions=project/m/s.jsonl.gz", "data"
    assert asrcrf("import-lhotse", *arguments).status == 0
    assert listed() == {"__a_b": ("__a_b", "x y"), "c1": ("Jo_B", "x y"), "c2": ("Jo_B", "x y")}
    assert heard() == [(0.5, 1), (0.5, 2), (0.5, 1)]


def test_a_cuts_supervisions_start_where_it_does_and_count_once(import_cuts):
    early = {"start": 0.125, "supervisions": [SAID]}
    late = {"start": 0.5, "supervisions": [{**SAID, "start": -0.125}]}
    assert import_cuts(early, late).status == 0
    (utterance,) = read_data_dir("data").utterances
    assert (utterance.segment.start, utterance.segment.end) == (0.375, 0.875)


def test_several_channels_need_a_choice(import_cuts):
    cut = {"type": "MultiCut", "supervisions": [{**SAID, "channel": [0, 1]}]}
    assert "choose with `channel`" in import_cuts(cut).err
    assert import_cuts(cut, options=["--channel=1"]).status == 0
    assert heard() == [(0.5, 2)]


def with_source(kind, source):
    sources = [{"type": kind, "channels": [0], "source": source}]
    return {"recording": {"id": "r", "sources": sources}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "MixedCut"}, "not part of one recording"),
        ({"recording": {**RECORDING, "transforms": [{"name": "Speed"}]}}, "transform Speed"),
        ({"supervisions": [{"id": "s"}]}, "lacks the field 'duration'"),
        ({"supervisions": [{**SAID, "start": "soon"}]}, "wrong form"),
        ({"supervisions": [{**SAID, "duration": 0}]}, "last more than 0 s"),
        ({"supervisions": [{**SAID, "text": "a\x1bb"}]}, "U+001B"),
        (with_source("memory", "UklGRg"), "type memory"),
        (with_source("command", "cat audio/mono.wav"), "--allow-commands"),
        (with_source("file", "a; touch made |"), "wav.scp cannot hold"),
        (with_source("file", "a.wav\nb c.wav"), "wav.scp cannot hold"),
    ],
)
def test_what_cannot_be_imported_rightly_is_refused(import_cuts, change, message):
    status, _, err = import_cuts(change)
    assert status == 1 and message in err
    assert not Path("data").exists()


@pytest.fixture
def commands_allowed():
    token = allow_commands.set(True)
    yield
    allow_commands.reset(token)


def test_lhotses_own_manifests(asrcrf, shared, commands_allowed):
    folder = shared("formats/lhotse")

    def imported(manifest, *options):
        status, _, err = asrcrf(
            "import-lhotse", "--allow-commands", folder / manifest, *options, "d"
        )
        assert status == 0
        return read_data_dir("d").utterances, err

    utterances, _ = imported(
        "recordings.jsonl.gz", f"--supervisions={folder}/supervisions.jsonl.gz"
    )
    assert len(utterances) == 38
    assert (utterances[0].speaker, utterances[0].segment.end) == ("lbi-1272-135031", 10.885)
    (cut,), _ = imported("cuts.json")
    assert (cut.words, cut.segment.end) == (("EXAMPLE", "OF", "TEXT"), 10)
    audio = "test/fixtures/audio.json"
    _, err = imported(audio, f"--supervisions={folder}/test/fixtures/supervision.json")
    assert "3 of 4 utterances have no transcript" in err
    assert listed("d") == {"segment-1": ("Norman_Dyhrentfurth", "transcript of the first segment")}
    assert [duration for duration, _ in heard("d")] == [0.3]
    imported(audio, "--channel=0")
    assert [duration for duration, _ in heard("d")] == [0.5, 1, 1, 0.5]
