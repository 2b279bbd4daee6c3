import numpy as np
import pytest

from asrcrf.data.librispeech import read_librispeech
from asrcrf.errors import InputError
from tests.phones.mock_corpora import librispeech, put


@pytest.fixture
def corpus(tmp_path):
    return librispeech(tmp_path / "LibriSpeech")


def rewrite(corpus, change):
    lines = (corpus / "phones.ctm").read_text().splitlines()
    put(corpus / "phones.ctm", "\n".join(change(lines)))


def test_transcripts_are_the_marks_with_their_silences(corpus):
    sets = read_librispeech(corpus.parent)
    assert [len(each.corpus) for each in sets.values()] == [12, 3, 3]
    assert set(sets["train"].corpus.speakers.values()) == {"19"}
    lines = [line.split() for line in (corpus / "phones.ctm").read_text().splitlines()]
    expected = tuple(fields[4] for fields in lines if fields[0] == "84-7-0001")
    assert sets["dev"].corpus.transcripts["84-7-0001"] == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: [line for line in lines if "SIL" not in line],
        lambda lines: [line.replace("SIL", "sil") for line in reversed(lines)],
    ],
)
def test_silence_may_be_left_out_or_in_lower_case(corpus, change):
    clean = read_librispeech(corpus)["dev"]
    rewrite(corpus, change)
    changed = read_librispeech(corpus)["dev"]
    assert changed.corpus == clean.corpus
    times = [[token[:2] for token in each.marks["84-7-0000"]] for each in (clean, changed)]
    np.testing.assert_allclose(*times, atol=1e-9)


def test_audio_without_phones_is_refused(corpus):
    rewrite(corpus, lambda lines: [line for line in lines if not line.startswith("61-7-0002")])
    with pytest.raises(InputError, match=r"lacks 1 utterances.*\n  61-7-0002"):
        read_librispeech(corpus)


def test_phones_without_audio_are_listed(corpus, caplog):
    (corpus / "dev/84/7/84-7-0001.flac").unlink()
    assert len(read_librispeech(corpus)["dev"].corpus) == 2
    assert "84-7-0001" in caplog.text


def test_a_speaker_in_two_sets_is_flagged(corpus, caplog):
    (corpus / "dev/84").rename(corpus / "dev/19")
    read_librispeech(corpus)
    assert "training speakers are in dev or test too" in caplog.text


def test_a_missing_set_or_ctm_is_named(corpus):
    (corpus / "test").rename(corpus / "other")
    with pytest.raises(InputError, match="no audio in test/SPEAKER/CHAPTER"):
        read_librispeech(corpus)
    (corpus / "phones.ctm").unlink()
    with pytest.raises(InputError, match=r"no phones\.ctm"):
        read_librispeech(corpus)
