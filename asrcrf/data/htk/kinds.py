"""HTK's parameter kinds, such as MFCC_0_D_A: a base, and qualifiers."""

from dataclasses import dataclass
from typing import Self

from asrcrf.errors import InputError

# In the order of their codes. A qualifier is one bit, from bit 6 up.
BASES = (
    "WAVEFORM", "LPC", "LPREFC", "LPCEPSTRA", "LPDELCEP", "IREFC", "MFCC", "FBANK", "MELSPEC",
    "USER", "DISCRETE", "PLP",
)  # fmt: skip
QUALIFIERS = "ENDACZK0VT"
_BASE_BITS = 6


@dataclass(frozen=True)
class Kind:
    base: str
    qualifiers: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, name: str) -> Self:
        base, *qualifiers = name.upper().split("_")
        if base not in BASES or not set(qualifiers) <= set(QUALIFIERS):
            raise InputError(
                f"{name[:40]!r} is not an HTK parameter kind; write one such as MFCC_0_D_A or USER"
            )
        return cls(base, frozenset(qualifiers))

    @classmethod
    def from_code(cls, code: int) -> Self | None:
        flags, base = divmod(code, 1 << _BASE_BITS)
        qualifiers = frozenset(name for bit, name in enumerate(QUALIFIERS) if flags >> bit & 1)
        return cls(BASES[base], qualifiers) if base < len(BASES) else None

    @property
    def code(self) -> int:
        flags = sum(1 << QUALIFIERS.index(name) for name in self.qualifiers)
        return BASES.index(self.base) + (flags << _BASE_BITS)

    @property
    def content(self) -> "Kind":
        """Without compression and checksum, which say only how a file is stored."""
        return Kind(self.base, self.qualifiers - set("CK"))

    @property
    def derivatives(self) -> int:
        return len(self.qualifiers & set("DAT"))

    def __contains__(self, qualifier: str) -> bool:
        return qualifier in self.qualifiers

    def __str__(self) -> str:
        return "_".join([self.base, *(name for name in "E0NDATZCKV" if name in self)])
