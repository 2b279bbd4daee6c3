from collections import Counter, OrderedDict

import numpy as np
import pycrfsuite
import pytest

from asrcrf.models.chain.attributes import Attributes
from asrcrf.models.chain.flat_dicts import read_entries

TEXTS = ["", "a", "a:b", "b", "abcd", "abcde", "abcdf", "é", "中文", "x" * 300, "x" * 301]
NUMBERS = [True, False, 0, 1, -7, 300, 2**31 - 1, 0.5, -1e-3, 1.0]


def random_items(count):
    """Some of the strings and numbers are shared objects, and some are copies."""
    random, values = np.random.default_rng(0), TEXTS + NUMBERS

    def pick(choices):
        value = choices[random.integers(len(choices))]
        if random.random() < 0.5:
            return value
        return value.encode().decode() if isinstance(value, str) else value * 1.0

    return [{pick(TEXTS): pick(values) for _ in range(random.integers(6))} for _ in range(count)]


def encoded(items):
    attributes = Attributes()
    rows = attributes.encode([items]).rows
    names, found = [None, *attributes.names], [Counter() for _ in items]
    for row, item in enumerate(found):
        for entry in range(rows.first[row], rows.first[row + 1]):
            item[names[rows.columns[entry]]] += float(rows.values[entry])
    return list(map(dict, found))


def test_entries_are_those_of_a_plain_walk():
    items = random_items(3000)
    entries = read_entries(items)
    names, which, values = entries.names, entries.which, entries.values
    pairs = [pair for item in items for pair in item.items()]
    assert [names[k] for k in which] == [f"{k}:{v}" if isinstance(v, str) else k for k, v in pairs]
    assert values.tolist() == [1 if isinstance(v, str) else np.float32(v) for _, v in pairs]


@pytest.mark.parametrize(
    "items",
    [
        [{"w": "a", "n": 2}] * 3,
        [OrderedDict(w="a", n=2)],
        [{"w": "a", "n": 2**40}],
        [{"w": "a", "tags": ["x", "y"], "left": {"w": "b"}}, {"w": "c"}],
        [{"w": "a"}, ["x", "y"]],
    ],
)
def test_other_items_are_encoded_as_by_crfsuite(items):
    assert encoded(items) == pycrfsuite.ItemSequence(items).items()


def test_numpy_scalars_and_odd_characters_keep_their_values():
    item = {"w": np.str_("a"), "n": np.float64(0.5), "i": np.int64(3), "b": np.True_}
    assert encoded([item]) == [{"w:a": 1, "n": 0.5, "i": 3, "b": 1}]
    assert encoded([{"w": "a\0b", "v": "c"}]) == [{"w:a\0b": 1, "v:c": 1}]
    assert encoded([{"w": "\ud800"}]) == [{"w:\ud800": 1}]


@pytest.mark.parametrize("item", [{1: "a"}, {"a": None}, {"a": b"x"}, {"a": {}}, {"a": 1j}])
def test_what_is_not_flat_is_left_to_the_general_way(item):
    assert read_entries([{"w": "a"}, item]) is None


@pytest.mark.parametrize("odd", [[], ["w:a\0b"]])
def test_known_names_get_the_columns_that_a_dict_gives(odd):
    random = np.random.default_rng(0)
    letters = ["a", "b", "é", "\ud800", ""]
    words = ["".join(letters[n] for n in row) for row in random.integers(5, size=(3000, 6))]
    known = [*odd, *dict.fromkeys(f"w:{word}" for word in words[:500])]
    column = {name: place for place, name in enumerate(known, 1)}
    expected = [column.get(f"w:{word}", 0) for word in words]
    assert 0 < expected.count(0) < 2500
    items = [[{"w": word} for word in words]]
    assert Attributes(known).encode(items).rows.columns.tolist() == expected
    assert not Attributes([]).encode(items).rows.columns.any()
