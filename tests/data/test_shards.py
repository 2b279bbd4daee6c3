import numpy as np
import pytest

from asrcrf.data.shards import Features, FeatureStream, write_features
from asrcrf.errors import InputError


def matrices(lengths):
    random = np.random.default_rng(0)
    return {key: random.random((length, 3), np.float32) for key, length in lengths.items()}


def test_arrays_come_back_read_only_and_in_byte_order(tmp_path):
    written = matrices({"b": 4000, "é": 1, "a": 3000, "B": 2, "c": 7000})
    write_features(tmp_path, FeatureStream(written.items(), {"made": "so"}))
    features = Features(tmp_path)
    assert features.shards == (("B", "a", "b"), ("c",), ("é",))
    assert (features.dimension, features.settings, features.lengths["a"]) == (
        3,
        {"made": "so"},
        3000,
    )
    assert [key for key, _ in features.stream().entries] == list(written)
    for key, matrix in written.items():
        np.testing.assert_array_equal(features[key], matrix, strict=True)
        assert features[key].flags.c_contiguous and not features[key].flags.writeable


def test_labels_are_stored_as_integers(tmp_path):
    labels = write_features(tmp_path, FeatureStream([("a", np.array([3, 2**30 + 1]))]))
    np.testing.assert_array_equal(labels["a"], np.array([3, 2**30 + 1], np.int32), strict=True)


@pytest.mark.parametrize(
    ("key", "array", "message"),
    [
        ("a", np.ones((2, 3)), "a occurs twice"),
        ("b", np.ones((0, 3)), "b has no frames"),
        ("b", np.ones((2, 4)), r"b has float32 frames of shape \(4,\)"),
        ("b", np.array([[1, 1, 1], [1, np.nan, 1]]), "b has a NaN or an infinity in frame 1"),
    ],
)
def test_a_bad_array_leaves_nothing_that_opens(tmp_path, key, array, message):
    with pytest.raises(InputError, match=message):
        write_features(tmp_path, FeatureStream([("a", np.ones((2, 3))), (key, array)]))
    with pytest.raises(InputError, match="holds no features"):
        Features(tmp_path)


@pytest.mark.parametrize("name", ["frames.bin", "features.json", "features.safetensors"])
def test_a_cut_off_file_is_noticed_on_opening(tmp_path, name):
    write_features(tmp_path, FeatureStream(matrices({"a": 5}).items()))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-12])
    with pytest.raises(InputError, match="damaged"):
        Features(tmp_path)


def test_labels_at_another_frame_shift_are_named(tmp_path):
    features = write_features(tmp_path, FeatureStream(matrices({"a": 196}).items()))
    features.require_lengths({"a": 196}, "the alignment")
    with pytest.raises(InputError, match="a has 98 frames in the alignment but 196"):
        features.require_lengths({"a": 98}, "the alignment")
