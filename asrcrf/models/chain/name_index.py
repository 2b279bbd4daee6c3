"""Looking up many names at once, without making a Python string of each.

Names are spelt end to end in UTF-8, each with a zero byte after it.
"""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from asrcrf.compiled import kernel

_FNV_PRIME = np.uint32(16_777_619)


class NameIndex(NamedTuple):
    spelt: np.ndarray
    table: np.ndarray  # (slots, 2): a name's place from 1, or 0 if empty, and its first byte

    @classmethod
    def of(cls, names: Collection[str]) -> Self | None:
        """None if some name holds a zero byte, or they are too long for the table."""
        text = "\0".join([*names, ""]).encode(errors="surrogatepass")
        if text.count(0) != len(names) or len(text) >= 1 << 32:
            return None
        spelt = np.frombuffer(bytearray(text), np.uint8)
        table = np.zeros((2 << len(names).bit_length(), 2), np.uint32)
        _find(spelt, spelt, table, True, np.empty(len(names), np.int32))
        return cls(spelt, table)

    def places(self, spelt: np.ndarray) -> np.ndarray:
        """The place of each name, from 1, or 0 if it is unknown."""
        found = np.empty(len(spelt) - np.count_nonzero(spelt), np.int32)
        _find(spelt, *self, False, found)
        return found


@kernel
def _find(
    wanted: np.ndarray, known: np.ndarray, table: np.ndarray, adding: bool, found: np.ndarray
) -> None:
    start, mask = 0, len(table) - 1
    for number in range(len(found)):
        end, code = start, np.uint32(1)
        while wanted[end]:
            code = np.uint32((code ^ wanted[end]) * _FNV_PRIME)
            end += 1
        slot = np.int64(code ^ code >> 15) & mask
        while table[slot, 0]:
            at, shift = start, table[slot, 1] - start
            while at <= end and wanted[at] == known[at + shift]:
                at += 1
            if at > end:
                break
            slot = (slot + 1) & mask
        if adding:
            table[slot, 0], table[slot, 1] = number + 1, start
        found[number], start = table[slot, 0], end + 1
