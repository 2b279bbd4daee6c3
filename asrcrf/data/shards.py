"""Per-frame arrays of a corpus on disk: features, posteriors or integer labels.

A folder holds all frames in one flat file, in the order in which they came, and an index. The
file is memory-mapped, and the index cuts it into shards: fixed pieces of work for threads.
"""

import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.parallel import runs_filling

_FRAMES_FILE = "frames.bin"
_TYPES = {"float32": np.dtype("<f4"), "int32": np.dtype("<i4")}
# A shard is a minute of speech. Beyond a thousand of those it grows, up to ten minutes.
_SHARD_FRAMES, _SHARD_COUNT, _MAX_SHARD_FRAMES = 6_000, 1_000, 60_000


@dataclass(frozen=True)
class FeatureStream:
    """Arrays by utterance id that are made as they are read, once.

    `settings`, and `durations` (the seconds of audio behind each entry, where known) may be
    filled in along the way, and are complete when `entries` is exhausted. `speakers` names
    the speaker of each id, where that is known.
    """

    entries: Iterable[tuple[str, np.ndarray]]
    settings: Mapping[str, Any] = field(default_factory=dict)
    durations: Mapping[str, float] = field(default_factory=dict)
    speakers: Mapping[str, str] = field(default_factory=dict)


class Features(Mapping[str, np.ndarray]):
    """What `write_features` stored. `features[id]` is a read-only, C-contiguous array.

    Attributes:
        ids: in byte order.
        lengths: the number of frames, by id.
        dimension: the number of columns; 1 for arrays with one value a frame.
        shards: `ids`, cut into runs by their lengths alone.
        settings: how the arrays were made; for features, `FrontEnd.to_settings()`.
        speakers: by id; empty if they are not known.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        index, arrays = read_stored(folder, "features")
        try:
            keys, lengths = index["ids"], arrays["lengths"].tolist()
            self.settings: Mapping[str, Any] = MappingProxyType(index["settings"])
            self.speakers: Mapping[str, str] = MappingProxyType(index.get("speakers", {}))
            self._frames = _map(folder, _TYPES[index["type"]], (sum(lengths), *index["row_shape"]))
            self.lengths: Mapping[str, int] = MappingProxyType(
                dict(zip(keys, lengths, strict=True))
            )
            self.ids: tuple[str, ...] = tuple(sorted(keys))
            if min(lengths) < 1 or len(self.lengths) < len(keys) or self._frames.ndim > 2:
                raise ValueError("the index is inconsistent")
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise InputError(
                f"{folder}: the stored features are damaged ({error}); make them again"
            ) from None
        self._ends = dict(zip(keys, np.cumsum(lengths).tolist(), strict=True))
        self.dimension: int = self._frames[0].size
        self.shards = _cut(self.ids, self.lengths)

    def __getitem__(self, key: str) -> np.ndarray:
        end = self._ends[key]
        return self._frames[end - self.lengths[key] : end]

    def __contains__(self, key: object) -> bool:
        return key in self.lengths

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    # Mapping would compare every frame.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens the folder for itself."""
        return _reopened, (self.folder.absolute(), (self.folder / _FRAMES_FILE).stat().st_mtime_ns)

    def stream(self) -> FeatureStream:
        """The arrays in the order in which they were written."""
        entries = ((key, self[key]) for key in self.lengths)
        return FeatureStream(entries, self.settings, speakers=self.speakers)

    def mapped(
        self, convert: Callable[[str, np.ndarray], np.ndarray], settings: Mapping[str, Any]
    ) -> "Features":
        """A view that passes each id and array through `convert`, which keeps their lengths."""
        return _Mapped(self, convert, settings)

    def require_lengths(self, lengths: Mapping[str, int], name: str) -> None:
        """Check that `name`, such as "the alignment", has as many frames for each of its ids."""
        for key, length in lengths.items():
            if length != self.lengths.get(key):
                raise InputError(
                    f"utterance {key} has {length} frames in {name} but "
                    f"{self.lengths.get(key, 'none')} in {self.folder}; make both from the same "
                    "audio, with the same frame shift"
                )


@lru_cache(maxsize=8)
def _reopened(folder: Path, written_at: int) -> Features:
    return Features(folder)


class _Mapped(Features):
    def __init__(
        self,
        source: Features,
        convert: Callable[[str, np.ndarray], np.ndarray],
        settings: Mapping[str, Any],
    ) -> None:
        vars(self).update(vars(source))
        self._source, self._convert, self.settings = source, convert, settings
        self.dimension = self[self.ids[0]].shape[1]

    def __getitem__(self, key: str) -> np.ndarray:
        return self._convert(key, self._source[key])

    def __reduce__(self) -> tuple[Any, ...]:
        return _Mapped, (self._source, self._convert, self.settings)


def write_features(folder: Path, stream: FeatureStream) -> Features:
    """Store arrays of shape (frames, dimension) or (frames,), as float32 or else as int32.

    The index is written last, so a folder that was left unfinished does not open.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lengths: dict[str, int] = {}
    layout = None
    with (folder / _FRAMES_FILE).open("xb", buffering=1 << 20) as file:
        for key, array in stream.entries:
            kind = "float32" if array.dtype.kind == "f" else "int32"
            layout = layout or (kind, array.shape[1:])
            if key in lengths:
                raise InputError(f"utterance {key} occurs twice; keep one of them")
            if array.size == 0:
                raise InputError(f"utterance {key} has no frames; leave it out")
            if (kind, array.shape[1:]) != layout:
                raise InputError(
                    f"utterance {key} has {kind} frames of shape {array.shape[1:]}, but those "
                    f"before it have {layout[0]} of shape {layout[1]}; make all in the same way"
                )
            array = np.ascontiguousarray(array, _TYPES[kind])
            require_finite(key, array)
            file.write(array.data)
            lengths[key] = len(array)
    if layout is None:
        raise InputError("there are no utterances to store; check that the input is not empty")
    index = {
        "settings": dict(stream.settings),
        "type": layout[0],
        "row_shape": layout[1],
        "ids": list(lengths),
        "speakers": {key: stream.speakers[key] for key in lengths if key in stream.speakers},
    }
    write_stored(folder, "features", index, {"lengths": np.array(list(lengths.values()))})
    return Features(folder)


def require_finite(key: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        frame = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(
            f"utterance {key} has a NaN or an infinity in frame {frame}; make it again or leave "
            "it out"
        )


def _map(folder: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    with (folder / _FRAMES_FILE).open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    expected = dtype.itemsize * int(np.prod(shape))
    if len(memory) != expected:
        raise ValueError(f"{_FRAMES_FILE} has {len(memory)} bytes instead of {expected}")
    return np.frombuffer(memory, dtype).reshape(shape)


def _cut(ids: tuple[str, ...], lengths: Mapping[str, int]) -> tuple[tuple[str, ...], ...]:
    target = min(max(_SHARD_FRAMES, sum(lengths.values()) // _SHARD_COUNT), _MAX_SHARD_FRAMES)
    return tuple(ids[run] for run in runs_filling(target, [lengths[key] for key in ids]))
