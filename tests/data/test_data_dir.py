import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrcrf.data.commands import allow_commands
from asrcrf.data.corpus import check_corpus, load_audio
from asrcrf.data.data_dir import read_data_dir, write_data_dir
from asrcrf.data.tables import read_table
from asrcrf.errors import InputError
from asrcrf.parallel import map_in_order, threads

PCM = np.random.default_rng(0).integers(-9000, 9000, 48000).astype(np.int16)


@pytest.fixture(autouse=True)
def three_seconds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", PCM, 16000)


@pytest.fixture
def commands_allowed():
    token = allow_commands.set(True)
    yield
    allow_commands.reset(token)


def corpus_of(wav_scp="r a.wav", **tables):
    Path("data").mkdir(exist_ok=True)
    for name, content in {"wav.scp": wav_scp, **tables}.items():
        Path("data", name).write_text(content, encoding="utf-8")
    return read_data_dir("data")


def pcm_of(utterances, channel=None):
    return [(audio.samples * 32768).tolist() for audio in load_audio(utterances, channel)]


def problems_of(function, *arguments, **options):
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


def test_tables_are_joined_by_id():
    corpus = corpus_of("b a.wav\na a.wav", text="a\nb GO ON", utt2spk="b bo\na al")
    assert list(corpus.transcripts.items()) == [("a", ()), ("b", ("GO", "ON"))]
    assert corpus.speakers == {"a": "al", "b": "bo"}
    assert corpus.audio_files() == [Path.cwd() / "a.wav"]


def test_wav_scp_alone_is_enough_until_words_are_needed():
    corpus = corpus_of()
    assert corpus.speakers == {"r": "r"}
    with pytest.raises(InputError, match="utterance r has no transcript"):
        _ = corpus.transcripts


def test_all_mismatches_are_listed_in_one_pass():
    segments = "a r 0 1\nb lost 0 1"
    assert problems_of(corpus_of, segments=segments, text="a\nc X", utt2spk="a s t\nb s") == [
        "segments, line 2: lost is not in wav.scp",
        "utt2spk, line 1: expected UTTERANCE SPEAKER: 'a s t'",
        "text, line 2: c is not in segments",
        "text lacks b, of segments",
    ]


@pytest.mark.parametrize(
    "times", ["1 1", "2 1", "-1 2", "0 nan", "nan -1", "0 inf", "0,5 1", "0", "0 1 A", "0 1 0 0"]
)
def test_impossible_segments_are_refused(times):
    with pytest.raises(InputError, match="segments, line 1"):
        corpus_of(segments=f"a r {times}")


@pytest.mark.parametrize("name", ["b.wav", "b.flac"])
def test_segment_edges_are_rounded_and_small_overshoots_clipped(name, caplog):
    soundfile.write(name, PCM, 16000)
    corpus = corpus_of(f"r {name}", segments="a r 2.01 -1\nb r 1 1.05\nover r 2.5 3.2")
    expected = [PCM[32160:], PCM[16000:16800], PCM[40000:]]
    assert pcm_of(corpus.utterances) == [part.tolist() for part in expected]
    assert [extent.length for extent in check_corpus(corpus).values()] == [15840, 800, 8000]
    assert caplog.messages == ["segments clipped to the end of their recording:\n  over"]


def test_a_large_overshoot_is_refused_on_loading_too():
    with pytest.raises(InputError, match=r"utterance b: .* 3.6 s, but .*a.wav lasts 3 s"):
        pcm_of(corpus_of(segments="a r 0 1\nb r 1 3.6\nc r 1 2").utterances)


def test_a_lossy_segment_is_the_same_alone_as_with_others():
    soundfile.write("a.ogg", PCM, 16000, subtype="OPUS")
    utterances = corpus_of("r a.ogg", segments="a r 0 1\nb r 2 3").utterances
    assert pcm_of(utterances)[1:] == pcm_of(utterances[1:])


def test_a_segment_may_name_its_channel():
    soundfile.write("two.wav", np.stack([PCM, -PCM], axis=1), 16000)
    corpus = corpus_of("r two.wav", segments="a r 0 -1 1\nb r 0 -1")
    assert pcm_of(corpus.utterances, channel=0) == [(-PCM).tolist(), PCM.tolist()]


def test_the_check_lists_every_problem_with_the_audio():
    soundfile.write("slow.wav", PCM, 8000)
    soundfile.write("stereo.wav", np.zeros((99, 2)), 16000)
    for name in ("cut.wav", "cut.flac"):
        soundfile.write(name, PCM, 16000)
        Path(name).write_bytes(Path(name).read_bytes()[:-100])
    causes = {
        "absent.wav": "No such file",
        "cut.flac": "cut off",
        "cut.wav": "cut off",
        "stereo.wav": "2 channels",
        "slow.wav": "8000 Hz, but most have 16000 Hz",
    }
    corpus = corpus_of("a a.wav\nb a.wav\n" + "".join(f"{name} {name}\n" for name in causes))
    for problem, name in zip(problems_of(check_corpus, corpus), causes, strict=True):
        assert problem.startswith(f"utterance {name}:") and causes[name] in problem
    extents = check_corpus(corpus_of("a a.wav\nb slow.wav"), mixed_rates=True)
    assert [extent.duration for extent in extents.values()] == [3, 6]


def test_a_command_does_not_run_until_allowed():
    with pytest.raises(InputError, match=r"wav.scp, line 1 is a shell command.*--allow-commands"):
        corpus_of("r touch ran; cat a.wav |")
    assert not Path("ran").exists()


def test_an_allowed_command_runs_once_even_on_a_worker_thread(commands_allowed):
    corpus = corpus_of("r echo >> runs; cat a.wav|", segments="a r 0 1\nb r 1 2")
    with threads(2):
        (samples,) = map_in_order(pcm_of, [corpus.utterances])
    assert samples == [PCM[:16000].tolist(), PCM[16000:32000].tolist()]
    assert Path("runs").read_text() == "\n"


@pytest.mark.parametrize("ending", ["|", "| cat |"])
def test_a_failed_command_shows_its_status_and_message(commands_allowed, ending):
    corpus = corpus_of(f"r (cat a.wav; echo disk $((6 * 7)) >&2; exit 3) {ending}")
    with pytest.raises(InputError, match=r"utterance r: .*status 3: disk 42"):
        pcm_of(corpus.utterances)


@pytest.mark.parametrize("entry", ["my  a.wav", "cat 'my  a.wav' |"])
def test_a_written_directory_works_from_anywhere(tmp_path, monkeypatch, commands_allowed, entry):
    home = tmp_path / "语音\u3000it's här"
    home.mkdir()
    shutil.move("a.wav", home / "my  a.wav")
    monkeypatch.chdir(home)
    corpus = corpus_of(
        f"r {entry}", segments="a r 0.12345 -1 0", text="a 你好", reco2file_and_channel="r f A"
    )
    write_data_dir("copy", corpus)
    monkeypatch.chdir(tmp_path)
    write_data_dir("second", read_data_dir(home / "copy"))
    copy = read_data_dir("second")
    assert pcm_of(copy.utterances) == [PCM[1975:].tolist()]
    assert (copy.transcripts, copy.sides) == ({"a": ("你好",)}, (("r", "f", "A"),))
    assert copy.audio_files() == [home / "my  a.wav"]


def test_an_order_that_kaldi_refuses_is_accepted_with_a_warning(caplog):
    write_data_dir("copy", corpus_of("1_2 a.wav\n13_1 a.wav", utt2spk="1_2 1\n13_1 13"))
    assert Path("copy/utt2spk").read_text() == "13_1 13\n1_2 1\n"
    assert "Kaldi would refuse" in caplog.text


def test_writing_beside_another_corpus_is_refused():
    plain = corpus_of()
    Path("data/segments").write_text("a r 0 1")
    with pytest.raises(InputError, match="segments belongs to another corpus"):
        write_data_dir("data", plain)
    assert Path("data/wav.scp").read_text() == "r a.wav"


@pytest.mark.parametrize("name", ["plain", "segments", "pipe"])
def test_kaldis_directories_give_kaldis_durations(shared, monkeypatch, commands_allowed, name):
    if name == "pipe" and not (shutil.which("sox") and shutil.which("flac")):
        pytest.skip("needs sox and flac")
    monkeypatch.chdir(shared("kaldi/fixtures"))
    corpus = read_data_dir(f"data/{name}")
    expected = [float(seconds) for (seconds,) in read_table(f"data/{name}/utt2dur").values()]
    assert [audio.duration for audio in load_audio(corpus.utterances)] == expected
