"""What is done to the tokens of both sides before they are compared."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from asrcrf.errors import InputError
from asrcrf.options import Option


@dataclass(frozen=True)
class Normalisation:
    """Unicode form and letter case come first, and apply to `replace` and `ignore` too.

    A token is replaced once, not in chains. It is dropped if `ignore` lists it or its replacement.
    """

    unicode_form: Annotated[
        Literal["NFC", "NFKC", "none"], Option("Unicode form in which tokens are compared")
    ] = "NFC"
    ignore_case: Annotated[bool, Option("Compare tokens in lower case")] = False
    replace: Annotated[
        tuple[str, ...], Option("Rules OLD=NEW, such as OH=O; `q=` deletes the token q")
    ] = ()
    ignore: Annotated[tuple[str, ...], Option("Tokens that are not scored, such as SIL")] = ()

    def __post_init__(self) -> None:
        _ = self._replacements  # Bad rules are reported before any work is done.

    def apply(self, tokens: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(self._token, tokens)))

    def apply_to_all(self, transcripts: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
        """As `apply` on each transcript, but work out each distinct token only once."""
        forms = {token: self._token(token) for token in set[str]().union(*transcripts.values())}
        if all(form == token for token, form in forms.items()):
            return {key: tuple(tokens) for key, tokens in transcripts.items()}
        return {
            key: tuple(filter(None, map(forms.__getitem__, tokens)))
            for key, tokens in transcripts.items()
        }

    def __str__(self) -> str:
        steps = [
            "" if self.unicode_form == "none" else f"Unicode {self.unicode_form}",
            "case ignored" if self.ignore_case else "case kept",
            f"replaced {' '.join(self.replace)}" if self.replace else "",
            f"ignored {' '.join(self.ignore)}" if self.ignore else "",
        ]
        return "; ".join(filter(None, steps))

    def _token(self, token: str) -> str:
        """Return the form that is scored, which is empty if the token is dropped."""
        token = self._spell(token)
        return self._replacements.get(token, token)

    def _spell(self, token: str) -> str:
        if self.unicode_form != "none":
            # NFKC turns a spacing accent into a space and a mark; a token must stay one field.
            token = unicodedata.normalize(self.unicode_form, token).replace(" ", "")
        return token.casefold() if self.ignore_case else token

    @cached_property
    def _replacements(self) -> dict[str, str]:
        for item in (*self.replace, *self.ignore):
            if item.split() != [item]:
                raise InputError(f"{item!r} is not one token; part list items with commas alone")
        rules: dict[str, str] = {}
        for rule in self.replace:
            old, equals, new = self._spell(rule).rpartition("=")
            if not (old and equals):
                raise InputError(f"replace takes rules OLD=NEW, or OLD= to delete, not {rule!r}")
            if rules.setdefault(old, new) != new:
                raise InputError(f"replace has two rules for {old}; keep one")
        ignored = dict.fromkeys(map(self._spell, self.ignore), "")
        return {old: ignored.get(new, new) for old, new in rules.items()} | ignored


PLAIN = Normalisation()  # Tokens are equal only if they are the same text.
