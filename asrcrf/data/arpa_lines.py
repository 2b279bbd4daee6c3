"""Kernels that turn the n-gram lines of an ARPA file into arrays, and back.

Text is an array of UTF-8 bytes that ends in a line feed, which stops every scan.
"""

import numpy as np

from asrcrf.compiled import kernel, subroutine

FINE, MALFORMED, UNLISTED_WORD, TOO_MANY = range(4)
NUMBER_WIDTH = 20  # Bytes enough for one formatted number and its separator.

_TAB, _LINE_FEED, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _BACKSLASH = b"\t\n +-.0\\"
_LOWER_CASE = 32
_E, _I, _N, _F = b"einf"
_DECIMALS = 7
_POWERS_OF_TEN = 10.0 ** np.arange(23)


@subroutine
def _skip_blanks(text: np.ndarray, position: int) -> int:
    while text[position] <= _SPACE and text[position] != _LINE_FEED:
        position += 1
    return position


@subroutine
def _parse_number(text: np.ndarray, position: int) -> tuple[float, int]:
    """Return the value of the field at `position`, NaN if it has none, and where it ends."""
    sign = -1.0 if text[position] == _MINUS else 1.0
    if text[position] == _MINUS or text[position] == _PLUS:
        position += 1
    if (
        text[position] | _LOWER_CASE == _I
        and text[position + 1] | _LOWER_CASE == _N
        and text[position + 2] | _LOWER_CASE == _F
    ):
        while text[position] > _SPACE:
            position += 1
        return sign * np.inf, position
    mantissa, digits, decimals, past_point = 0.0, 0, 0, False
    while True:
        if _ZERO <= text[position] <= _ZERO + 9:
            mantissa = 10 * mantissa + (text[position] - _ZERO)
            digits += 1
            decimals += past_point
        elif text[position] == _POINT and not past_point:
            past_point = True
        else:
            break
        position += 1
    value = mantissa / (_POWERS_OF_TEN[decimals] if decimals < 23 else 10.0**decimals)
    if text[position] | _LOWER_CASE == _E:
        position += 1
        direction = -1.0 if text[position] == _MINUS else 1.0
        if text[position] == _MINUS or text[position] == _PLUS:
            position += 1
        exponent = 0.0 if _ZERO <= text[position] <= _ZERO + 9 else np.nan
        while _ZERO <= text[position] <= _ZERO + 9:
            exponent = 10 * exponent + (text[position] - _ZERO)
            position += 1
        value *= 10.0 ** (direction * exponent)
    if digits == 0 or text[position] > _SPACE:
        return np.nan, position
    return sign * value, position


@subroutine
def _find_word(
    text: np.ndarray, start: int, slots: np.ndarray, spans: np.ndarray
) -> tuple[int, int]:
    """Return the slot that holds the word at `start`, or would hold it, and where the word ends."""
    code, end = 0, start
    while text[end] > _SPACE:
        code = (code ^ text[end]) * 0x100000001B3
        end += 1
    mask = len(slots) - 1
    slot = (code ^ (code >> 32)) & mask
    while slots[slot] >= 0:
        known = spans[slots[slot], 0]
        if spans[slots[slot], 1] - known == end - start:
            same = 0
            while start + same < end and text[known + same] == text[start + same]:
                same += 1
            if start + same == end:
                break
        slot = (slot + 1) & mask
    return slot, end


@kernel
def parse_section(
    text: np.ndarray,
    position: int,
    slots: np.ndarray,
    spans: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    count: int,
) -> tuple[int, int, int]:
    """Parse lines up to the next backslash line; return a status, the position and a count.

    Fills `words` (rows, order) and `values` (2, rows: probabilities, then back-offs, as written),
    from the row `count` on.
    Unigrams also fill the vocabulary: `spans` (words, 2) says where each lies in `text`, and
    `slots` is a hash table of their indices, -1 where free, whose size is a power of two.
    """
    order = words.shape[1]
    while position < len(text):
        position = _skip_blanks(text, position)
        if text[position] == _BACKSLASH:
            break
        if text[position] != _LINE_FEED:
            if count == len(words):
                return TOO_MANY, position, count
            probability, position = _parse_number(text, position)
            if np.isnan(probability):
                return MALFORMED, position, count
            for column in range(order):
                start = _skip_blanks(text, position)
                slot, position = _find_word(text, start, slots, spans)
                if position == start:
                    return MALFORMED, position, count
                if order == 1:
                    spans[count, 0], spans[count, 1] = start, position
                    if slots[slot] < 0:
                        slots[slot] = count
                elif slots[slot] < 0:
                    return UNLISTED_WORD, start, count
                words[count, column] = slots[slot]
            backoff = 0.0
            position = _skip_blanks(text, position)
            if text[position] != _LINE_FEED:
                backoff, position = _parse_number(text, position)
                position = _skip_blanks(text, position)
            if np.isnan(backoff) or text[position] != _LINE_FEED:
                return MALFORMED, position, count
            values[0, count], values[1, count] = probability, backoff
            count += 1
        position += 1
    return FINE, position, count


@subroutine
def _format_number(text: np.ndarray, position: int, value: float) -> int:
    scaled = int(min(abs(value), 1e8) * 10**_DECIMALS + 0.5)
    if value < 0 and scaled > 0:
        text[position] = _MINUS
        position += 1
    width, limit = _DECIMALS + 2, 10 ** (_DECIMALS + 1)
    while scaled >= limit:
        width, limit = width + 1, limit * 10
    for place in range(width):
        if place == _DECIMALS:
            text[position + width - 1 - place] = _POINT
        else:
            text[position + width - 1 - place] = _ZERO + scaled % 10
            scaled //= 10
    return position + width


@kernel
def format_section(
    text: np.ndarray,
    spellings: np.ndarray,
    offsets: np.ndarray,
    words: np.ndarray,
    probabilities: np.ndarray,
    backoffs: np.ndarray,
) -> int:
    """Write a line into `text` for each row of `words`, and return the number of bytes.

    Word `i` is `spellings[offsets[i]:offsets[i + 1]]`. A back-off of zero is left out.
    """
    position = 0
    for row in range(len(words)):
        position = _format_number(text, position, probabilities[row])
        for column in range(words.shape[1]):
            text[position] = _SPACE if column else _TAB
            position += 1
            word = words[row, column]
            for byte in range(offsets[word], offsets[word + 1]):
                text[position] = spellings[byte]
                position += 1
        if backoffs[row] != 0:
            text[position] = _TAB
            position = _format_number(text, position + 1, backoffs[row])
        text[position] = _LINE_FEED
        position += 1
    return position
