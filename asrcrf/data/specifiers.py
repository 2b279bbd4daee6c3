"""Kaldi's names for tables, such as `ark:-`, `scp,p:feats.scp` and `ark,scp:a.ark,a.scp`."""

import re
from dataclasses import dataclass
from pathlib import Path

from asrcrf.data.streams import is_plain_file
from asrcrf.errors import InputError

# Apart from p, these are hints for random access or buffering, which change no result.
_READ_FLAGS = ("ark", "scp", "t", "b", "p", "np", "o", "no", "s", "ns", "cs", "ncs", "bg")
_WRITE_FLAGS = ("ark", "scp", "t", "b", "p", "f", "nf")


@dataclass(frozen=True)
class ReadSpecifier:
    location: str
    is_script: bool
    permissive: bool


@dataclass(frozen=True)
class WriteSpecifier:
    archive: str | None
    script: str | None
    text: bool
    flush: bool


def is_specifier(argument: str) -> bool:
    return re.match(r"(\w+, *)*(ark|scp)(, *\w+)*:", argument) is not None


def parse_rspecifier(specifier: str) -> ReadSpecifier:
    flags, location = _split(specifier, _READ_FLAGS)
    if "ark" in flags and "scp" in flags:
        raise InputError(f"{specifier!r}: read from either ark or scp, not both")
    return ReadSpecifier(location, "scp" in flags, "p" in flags)


def parse_wspecifier(specifier: str) -> WriteSpecifier:
    flags, location = _split(specifier, _WRITE_FLAGS)
    kinds = [flag for flag in flags if flag in ("ark", "scp")]
    locations = [part.strip() for part in location.split(",", len(kinds) - 1)]
    if len(locations) < len(kinds) or not all(locations):
        raise InputError(f"{specifier!r} needs two files, as in ark,scp:feats.ark,feats.scp")
    places = dict(zip(kinds, locations, strict=True))
    if len(places) == 2:
        if not is_plain_file(places["ark"]):
            raise InputError(
                f"{specifier!r}: an scp file holds offsets, so the archive must be a plain file"
            )
        if Path(places["ark"]).resolve() == Path(places["scp"]).resolve():
            raise InputError(f"{specifier!r}: give the archive and the scp file different names")
    return WriteSpecifier(places.get("ark"), places.get("scp"), "t" in flags, "f" in flags)


def _split(specifier: str, known: tuple[str, ...]) -> tuple[list[str], str]:
    head, _, location = specifier.partition(":")
    if not is_specifier(specifier) or not location.strip():
        raise InputError(f"{specifier!r} is not a specifier; write ark:FILE, ark:- or scp:FILE")
    flags = [flag.strip() for flag in head.split(",")]
    for flag in flags:
        if flag not in known:
            raise InputError(f"{specifier!r}: {flag!r} is not one of {', '.join(known)}")
    return flags, location.strip()
