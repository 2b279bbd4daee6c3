"""Small random changes to bytes, to text, and to trees of values such as JSON or arguments."""

import gzip
import json
import math
import re
import struct

import numpy as np
import safetensors.numpy
import yaml

INTEGERS = [0, 1, 2, 3, -1, -2, 255, 4096, 32767, 65536, 10**6, 2**24, 2**31 - 1, -(2**31)]
FLOATS = [0.0, 0.5, -0.5, 1e-30, 1e-320, 1e6, 1e30, 3e38, -3e38, 1e308, -1e308]
FLOATS += [math.inf, -math.inf, math.nan]
NUMBERS = [*INTEGERS, *FLOATS, 2**32, 2**63, 10**30]
WORDS = ["", " ", "\0", "é", "²", "٣", "\ufeff", "\u2028", "\ud800", '"', "'", "\\", "\\377", "\r"]
WORDS += ["\n", "#", "[", "]", "{", "}", "=", ":", ",", ".", "/", "*", "$", "~nobody-at-all/x"]
WORDS += ["x" * 300, "9" * 400, "9" * 5000]
VALUES = [None, True, [], {}, [[]], [0], ["a"], {"a": 1}, 10**400]
TYPES = ["f2", "f4", "f8", "i1", "i4", "i8", "u1", "u8", "?"]

_TOKEN = re.compile(rb"-?\d+(?:\.\d*)?(?:e-?\d+)?|[A-Za-z_]+|[^\s\w]")


def changed_file(name, content, random):
    """Mostly a change that suits the file's form, so that it gets past the first checks."""
    if name.endswith(".gz") and random.random() < 0.7:
        return gzip.compress(changed_file(name[:-3], gzip.decompress(content), random), mtime=0)
    if random.random() < 0.8:
        if name.endswith((".json", ".jsonl")):
            return json.dumps(changed_value(json.loads(content), random)).encode()
        if name.endswith(".yaml") and random.random() < 0.6:
            tree = changed_value(yaml.load(content, yaml.CBaseLoader), random)
            return json.dumps(tree, indent=0).encode()
        if name.endswith(".safetensors"):
            arrays = safetensors.numpy.load(content) | {"extra": np.zeros(1)}
            key = random.choice(sorted(arrays))
            arrays[key] = changed_array(arrays[key], random).copy()
            return safetensors.numpy.save(arrays)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        is_text = b"\0" not in content and random.random() < 0.85
        content = (_changed_text if is_text else _changed_bytes)(content, random)
    return content


def changed_value(value, random):
    """A copy of a tree of dicts, lists, tuples and arrays with one change."""
    if isinstance(value, np.ndarray) and random.random() < 0.9:
        return changed_array(value, random)
    if isinstance(value, dict | list | tuple) and value and random.random() < 0.92:
        copy = dict(value) if isinstance(value, dict) else list(value)
        key = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if (chance := random.random()) < 0.06:
            del copy[key]
        elif chance < 0.12:
            copy[key] = random.choice(list(copy.values()) if isinstance(copy, dict) else copy)
        elif chance < 0.16 and isinstance(copy, list):
            copy.append(copy[key])
        else:
            copy[key] = changed_value(copy[key], random)
        return tuple(copy) if isinstance(value, tuple) else copy
    if isinstance(value, int | float) and random.random() < 0.8:
        return random.choice([value + 1, value - 1, -value, 2 * value, random.choice(NUMBERS)] * 3
                             + NUMBERS)  # fmt: skip
    return random.choice(random.choice([NUMBERS, WORDS, VALUES]))


def changed_array(array, random):
    with np.errstate(all="ignore"):
        if array.size and random.random() < 0.6:
            copy, place = array.copy(), random.randrange(array.size)
            near = [array.flat[random.randrange(array.size)], array.max() + 1, array.min() - 1.0]
            value = random.choice(random.choice([near, INTEGERS, FLOATS]))
            copy.flat[place : place + random.choice([1, 1, array.size])] = np.array(value).astype(
                array.dtype
            )
            return copy
        if random.random() < 0.3:
            return array.astype(random.choice(TYPES))
    array = np.atleast_1d(array)
    return random.choice([
        array[:0], array[:1], array[1:], array[..., :0], array[..., 1:], array[::-1], array.T,
        array[None], array[..., None], array.ravel(), np.concatenate([array, array]),
        np.concatenate([array, array], axis=-1), np.zeros((), array.dtype),
    ])  # fmt: skip


def _changed_text(content, random):
    tokens, lines = list(_TOKEN.finditer(content)), content.splitlines(keepends=True)
    if not tokens:
        return _changed_bytes(content, random)
    if random.random() < 0.25:
        line = lines.pop(random.randrange(len(lines)))
        for _ in range(random.randrange(3)):
            lines.insert(random.randint(0, len(lines)), line)
        return b"".join(lines)
    numbers = [token for token in tokens if token[0][-1:].isdigit()]
    if numbers and random.random() < 0.6:
        token = random.choice(numbers)
        new = str(random.choice([random.choice(NUMBERS), random.randrange(12)])).encode()
    else:
        token, word = random.choice(tokens), random.choice(WORDS).encode(errors="surrogatepass")
        new = random.choice([word, word + token[0], random.choice(tokens)[0], b""])
    return content[: token.start()] + new + content[token.end() :]


def _changed_bytes(content, random):
    """Small numbers and headers hold the sizes, so they are changed most often."""
    counts = [found.start() for found in re.finditer(rb"[\x01-\x40]\0\0\0", content[:4096])]
    anywhere = random.randint(0, len(content))
    place = random.choice([anywhere, anywhere, anywhere % 64, random.choice(counts or [anywhere])])
    order, before, after = random.choice("<<>"), content[:place], content[place:]
    if random.random() < 0.15:
        length = random.choice([1, 2, 4, 16])
        return before + random.choice([b"", after[length:], after[:length] + after])
    with np.errstate(over="ignore"):
        new = random.choice([
            random.randbytes(1),
            bytes([random.randrange(12)]),
            struct.pack(f"{order}i", random.choice(INTEGERS)),
            struct.pack(f"{order}q", random.choice([*INTEGERS, 2**40, 2**62])),
            np.array(random.choice(FLOATS), f"{order}f4").tobytes(),
        ])  # fmt: skip
    return before + new + after[len(new) :]
