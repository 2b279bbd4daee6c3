"""The entries of flat feature dicts, read without a step of Python for each.

Walking the dicts in Python takes several times as long as tagging them. So `marshal` writes them
out, a kernel reads those bytes, and only the distinct names are looked up. Nothing is
unmarshalled.
"""

import marshal
from typing import Any, NamedTuple

import numpy as np

from asrcrf.compiled import kernel

# In this version of the format an object is a letter, then its contents. If the letter has the bit
# _SHARED, the object gets the next number, by which it is referred to from then on.
_VERSION, _SHARED = 4, 0x80
_DICT, _REFERENCE, _TRUE, _FALSE, _INTEGER, _FLOAT = b"{rTFig"
_SHORT_TEXTS, _LONG_TEXTS = tuple(b"zZ"), tuple(b"aAut")
_LIST_HEADER = 5
_COLON = ord(":")
_NUMBER, _OTHER = 0, -1  # What an object is, unless it is a text, which has a positive code.
_GOLDEN_RATIO = -0x61C8864680B583EB  # Times 2^64, as a signed multiplier for hashing.


class Entries(NamedTuple):
    """Entry k, in the order of the dicts, gives `names[which[k]]` the value `values[k]`."""

    spelt: np.ndarray  # The names in UTF-8, each with a zero byte after it.
    which: np.ndarray
    values: np.ndarray

    @property
    def names(self) -> list[str]:
        return self.spelt.tobytes().decode(errors="surrogatepass").split("\0")[:-1]


def read_entries(items: list[dict[str, Any]]) -> Entries | None:
    """None unless the dicts are distinct objects, and hold only built-in strings and numbers."""
    try:
        written = marshal.dumps(items, _VERSION)
    except ValueError:
        return None
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    size = int(lengths.sum())
    # A text takes a slot for every four bytes and one for its length; a name takes one more.
    table = np.zeros(1 << (len(written) // 3 + 4 * size).bit_length(), np.int64)
    which, values = np.empty(size, np.int32), np.empty(size, np.float32)
    spans, data = np.empty((size, 4), np.int64), np.frombuffer(written + bytes(4), np.uint8)
    if (distinct := _read(data, lengths, table, which, values, spans)) < 0:
        return None
    spelt = _spell(data, spans[:distinct])
    is_parted = len(spelt) - np.count_nonzero(spelt) == distinct  # No name holds a zero byte.
    return Entries(spelt, which, values) if is_parted else None


@kernel
def _read(
    data: np.ndarray,
    lengths: np.ndarray,
    table: np.ndarray,
    which: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Fill the last three arrays, and return the number of distinct names, or -1 to give up.

    A name's row of `spans` has the start and end of its key, then of its value if that is a text.
    """
    room = 2 * len(which) + len(lengths) + 1
    objects, numbers = np.empty((room, 3), np.int64), np.empty(room)  # Code, start and end.
    name_of = np.zeros(len(table) + 1, np.int32)
    place, shared, entry, distinct = _LIST_HEADER, 0, 0, 0
    key = key_start = key_end = 0
    if data[0] & _SHARED:
        objects[0, 0], shared = _OTHER, 1
    for length in lengths:
        if data[place] & (_SHARED - 1) != _DICT:
            return -1
        if data[place] & _SHARED:
            objects[shared, 0] = _OTHER
            shared += 1
        place += 1
        for turn in range(2 * length):
            letter, is_shared = data[place] & (_SHARED - 1), data[place] & _SHARED
            code, start, end, number = _NUMBER, 0, 0, 1.0
            place += 1
            if letter == _REFERENCE:
                row = _word(data, place)
                code, start, end = objects[row, 0], objects[row, 1], objects[row, 2]
                number, place = numbers[row], place + 4
            elif letter in (_TRUE, _FALSE):
                number = 1.0 if letter == _TRUE else 0.0
            elif letter in _SHORT_TEXTS or letter in _LONG_TEXTS:
                start = place + (1 if letter in _SHORT_TEXTS else 4)
                place = end = start + (data[place] if start == place + 1 else _word(data, place))
                code = _slot(table, 1 + end - start)
                for at in range(start, end, 4):
                    piece = _word(data, at) & ((1 << 8 * min(end - at, 4)) - 1)
                    code = _slot(table, code << 32 | piece)
            elif letter == _FLOAT:
                bits = np.int64(_word(data, place + 4) << 32 | _word(data, place))
                number, place = float(bits.view(np.float64)), place + 8
            elif letter == _INTEGER:
                number, place = float(np.int32(_word(data, place))), place + 4
            else:
                return -1
            if is_shared:
                objects[shared, 0], objects[shared, 1], objects[shared, 2] = code, start, end
                numbers[shared] = number
                shared += 1
            if code == _OTHER or (turn % 2 == 0 and code == _NUMBER):
                return -1
            if turn % 2 == 0:
                key, key_start, key_end = code, start, end
                continue
            name = key if code == _NUMBER else _slot(table, -(key << 32 | code))
            if name_of[name] == 0:
                spans[distinct, 0], spans[distinct, 1] = key_start, key_end
                spans[distinct, 2], spans[distinct, 3] = start, end
                name_of[name] = distinct = distinct + 1
            which[entry], values[entry] = name_of[name] - 1, number
            entry += 1
        place += 1
    return distinct


@kernel
def _word(data: np.ndarray, place: int) -> int:
    """Four bytes, the lowest first."""
    word: Any = 0
    for byte in range(4):
        word |= np.int64(data[np.uint64(place + byte)]) << 8 * byte
    return word


@kernel
def _slot(table: np.ndarray, content: int) -> int:
    """The place, from 1, of `content` in a hash table, to which it is added if it is new.

    A text's code comes from chaining these over its pieces, so equal codes mean equal texts.
    """
    mask = len(table) - 1
    slot = (content ^ content >> 29) * _GOLDEN_RATIO >> 32 & mask
    while table[slot] != content and table[slot] != 0:
        slot = (slot + 1) & mask
    table[slot] = content
    return slot + 1


@kernel
def _spell(data: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each name as `key` or `key:value`, with a zero byte after it."""
    size = 0
    for key_start, key_end, start, end in spans:
        size += key_end - key_start + end - start + 2
    spelt, place = np.zeros(size, np.uint8), 0
    for key_start, key_end, start, end in spans:
        for at in range(key_start, key_end):
            spelt[place] = data[at]
            place += 1
        for at in range(start - 1, end if start else -1):
            spelt[place] = data[at] if at >= start else _COLON
            place += 1
        place += 1
    return spelt[:place]
