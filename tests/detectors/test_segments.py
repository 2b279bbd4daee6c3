from itertools import pairwise

import numpy as np
import pytest

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions
from asrcrf.training.segments import Segments, segments_of

MARKS = Ctm({"u": (Token(0, 0.3, "a"), Token(0.3, 0.72, "b"))})


def frames(folder, count, settings=None):
    return write_features(folder, FeatureStream([("u", np.zeros((count, 13)))], settings or {}))


def test_states_share_a_phones_time():
    segments = Segments(("b", "a", "b"), np.array([0, 6, 6, 7]))
    assert segments.labels({"a": 0, "b": 1}, 3).tolist() == [3, 3, 4, 4, 5, 5, 4]


def test_short_phones_borrow_frames_from_both_sides_and_long_ones_stay():
    segments = Segments(tuple("abcd"), np.array([0, 10, 11, 20, 30]))
    assert segments.at_least(3).edges.tolist() == [0, 9, 12, 20, 30]
    random = np.random.default_rng(0)
    for _ in range(200):
        total = random.integers(15, 25)
        edges = np.sort([0, total, *random.integers(total + 1, size=4)])
        moved = Segments(tuple("abcde"), edges).at_least(3).edges
        assert (moved[0], moved[-1]) == (0, total)
        assert np.diff(moved).min() >= 3


def test_marks_follow_the_frame_shift_of_the_features(tmp_path):
    settings = FrontEnd(MfccOptions(sample_frequency=16000, frame_shift=5)).to_settings()
    assert segments_of(MARKS, frames(tmp_path, 200, settings))["u"].edges.tolist() == [0, 60, 200]


@pytest.mark.parametrize(
    ("rate", "starts", "edges"),
    [
        (16000, [0.0031, 0.3075, 0.5061], [0, 30, 50]),  # Frames 29 and 30 meet at 0.3075 s.
        (16000, [0.01, 0.3, 0.5], [1, 30, 50]),
        (22050, [0.01, 0.299, 0.499], [1, 30, 50]),  # Its frames are 220 samples apart.
    ],
)
def test_true_times_allow_for_the_window_and_counted_frames_stay(tmp_path, rate, starts, edges):
    tokens = (Token(start, end - start, "a") for start, end in pairwise([0, *starts, 1]))
    feats = frames(tmp_path, 100, FrontEnd(MfccOptions(sample_frequency=rate)).to_settings())
    assert segments_of(Ctm({"u": tuple(tokens)}), feats)["u"].edges.tolist() == [0, *edges, 100]


def test_frames_at_another_shift_than_is_known_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"u: the marks run from 0.00 to 1.02 s, but 200 frames"):
        segments_of(MARKS, frames(tmp_path, 200))


def test_a_gap_in_the_marks_is_refused(tmp_path):
    marks = Ctm({"u": (Token(0, 0.3, "a"), Token(0.6, 0.4, "b"))})
    with pytest.raises(InputError, match=r"(?s)mark silences too.*u: a mark ends at 0.30"):
        segments_of(marks, frames(tmp_path, 100))


def test_a_few_unmarked_utterances_are_listed_and_many_are_refused(train, caplog):
    few = Ctm({key: train.marks[key] for key in train.feats.ids[1:]})
    assert list(segments_of(few, train.feats)) == list(few)
    assert "u000: it has no time marks" in caplog.text
    with pytest.raises(InputError, match="80 of 80 utterances cannot be labelled"):
        segments_of(MARKS, train.feats)
    with pytest.raises(InputError, match="frames are too few"):
        segments_of(train.marks, train.feats, least_frames=9)
