"""HTK's model definitions (MMFs) and lists of models: one stream of diagonal Gaussians."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from asrcrf.data.htk.kinds import BASES, Kind
from asrcrf.data.htk.scanner import END, Scanner
from asrcrf.data.htk.strings import line_fields
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError

Part = TypeVar("Part")

_LEAST_MIXTURE_WEIGHT = 1e-5  # HTK passes over lighter components.
_MAX_NUMBERS = 10**8
_REFUSED = {
    token: what
    for what, tokens in {
        "full covariances": "<FULLC> <INVCOVAR> <LLTC> <LLTCOVAR> ~i ~c",
        "transformed covariances": "<XFORMC> <XFORM> ~x",
        "inverse variances": "<INVDIAGC>",
        "tied mixtures": "<TMIX>",
        "discrete output distributions": "<DPROB>",
        "duration models": "<POISSOND> <GAMMAD> <RELD> <GEND> <DURATION> ~d",
        "an input transform, such as HLDA": "<INPUTXFORM> <PROJSIZE> ~j",
        "semi-tied covariances or adaptation transforms": "<PARENTXFORM> ~a ~f ~g ~y",
        "regression classes": "~b ~r",
        "multi-space distributions, as in HTS": "<MSDINFO> ~p",
        "neural networks": "<TARGETSOURCE> ~n ~l",
        "the macros of HTK 1": "<USE>",
    }.items()
    for token in tokens.split()
}


class Gaussian(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class State:
    """Tied states are one object."""

    weights: tuple[float, ...]
    gaussians: tuple[Gaussian, ...]


@dataclass(frozen=True, eq=False)
class Hmm:
    """`transitions[i, j]` is a probability. Its first and last states read no frame."""

    states: tuple[State, ...]
    transitions: np.ndarray

    @property
    def skip_probability(self) -> float:
        """Of taking no frame at all. Above 0, this is a tee model, such as `sp`."""
        return float(self.transitions[0, -1])


@dataclass(frozen=True)
class HtkModels:
    kind: Kind
    dimension: int
    hmms: Mapping[str, Hmm]  # by logical name


def read_models(paths: Sequence[Path], model_list: Path | None = None) -> HtkModels:
    """Read the files in order, as HTK's `-H` options do. Without a list, every HMM is used."""
    parser, files = _Parser(), ", ".join(map(str, paths))
    for path in paths:
        parser.read(Scanner(path), path.name)
    hmms = {name: part for (macro, name), part in parser.macros.items() if macro == "~h"}
    if not hmms:
        raise InputError(f"{files}: no HMM (~h) is defined; give hmmdefs too")
    if parser.kind is None:
        raise InputError(f"{files}: no parameter kind (~o) is named; give the file `macros` too")
    # Macros let a small file stand for a great many numbers.
    states = {state for hmm in hmms.values() for state in hmm.states}
    numbers = 2 * parser.dimension * sum(len(state.gaussians) for state in states)
    if numbers + sum(hmm.transitions.size for hmm in hmms.values()) > _MAX_NUMBERS:
        raise InputError(f"{files}: over {_MAX_NUMBERS:,} parameters; import a smaller set")
    hmms = _listed(model_list, hmms) if model_list else hmms
    return HtkModels(parser.kind, parser.dimension, hmms)


def _listed(path: Path, physical: Mapping[str, Hmm]) -> dict[str, Hmm]:
    hmms: dict[str, Hmm] = {}
    for line in read_lines(path):
        names = [field.text for field in line_fields(path, line)]
        if len(names) > 2 or names[-1] not in physical:
            raise InputError(
                f"{path}, line {line.number}: expected `[LOGICAL] PHYSICAL`, but no HMM is "
                f"called {' '.join(names[1:] or names):.60}; give the list that the models have"
            )
        if hmms.setdefault(names[0], physical[names[-1]]) is not physical[names[-1]]:
            raise InputError(f"{path}, line {line.number}: {names[0]} is listed twice; keep one")
    if not hmms:
        raise InputError(f"{path} lists no models; write the name of one on each line")
    return hmms


class _Parser:
    """A method for each rule of HTK's grammar. Macros last from one file to the next."""

    _scanner: Scanner

    def __init__(self) -> None:
        self.macros: dict[tuple[str, str], Any] = {}
        self.kind: Kind | None = None
        self.dimension = 0

    def read(self, scanner: Scanner, file_name: str) -> None:
        self._scanner = scanner
        rules = {
            "~h": self._hmm, "~s": self._state, "~m": self._gaussian, "~u": self._mean,
            "~v": self._variance, "~t": self._transitions, "~w": self._stream_weights,
        }  # fmt: skip
        while (token := self._token()) != END:
            if scanner.take("~o"):
                self._options()
                continue
            # A file may hold one bare HMM, which takes the file's name.
            key = (token, scanner.name()) if token in rules and scanner.take(token) else None
            key = key or ("~h", file_name)
            if key in self.macros:
                raise scanner.error(f"{key[0]} {key[1]} is defined twice; keep one")
            self.macros[key] = rules[key[0]]()

    def _token(self) -> str:
        if (token := self._scanner.token) in _REFUSED:
            raise self._refusal(f"{_REFUSED[token]} ({token})")
        return token

    def _refusal(self, what: str) -> InputError:
        return self._scanner.error(
            f"the models have {what}; only plain mixtures of diagonal Gaussians in one stream "
            "can be imported"
        )

    def _expect(self, token: str) -> None:
        self._token()
        self._scanner.expect(token)

    def _shared(self, macro: str, rule: Callable[[], Part]) -> Part:
        """A part that is written out, or named by a macro."""
        if not self._scanner.take(macro):
            return rule()
        if (key := (macro, self._scanner.name())) not in self.macros:
            raise self._scanner.error(
                f"{macro} {key[1]} is not defined yet; give the file that defines it first"
            )
        return self.macros[key]

    def _options(self) -> None:
        scanner = self._scanner
        while True:
            token = self._token()
            if token[1:-1].partition("_")[0] in BASES:
                self._set_kind(token[1:-1])
                scanner.expect(token)
            elif scanner.take("<VECSIZE>"):
                self._set_dimension(scanner.integer())
            elif scanner.take("<STREAMINFO>"):
                self._one_stream()
                self._set_dimension(scanner.integer())
            elif scanner.take("<HMMSETID>"):
                scanner.name()
            elif not (scanner.take("<DIAGC>") or scanner.take("<NULLD>")):
                return

    def _set_kind(self, name: str) -> None:
        try:
            kind = Kind.parse(name).content
        except InputError as error:
            raise self._scanner.error(str(error)) from None
        if kind.base == "DISCRETE" or "V" in kind:
            raise self._refusal(f"discrete output distributions ({kind})")
        if self.kind not in (None, kind):
            raise self._scanner.error(f"the kind is {kind} here but {self.kind} before; use one")
        self.kind = kind

    def _set_dimension(self, dimension: int) -> int:
        if self.dimension not in (0, dimension):
            raise self._scanner.error(f"the size is {dimension} here but {self.dimension} before")
        self.dimension = dimension
        return dimension

    def _one_stream(self) -> None:
        if self._scanner.integer() != 1:
            raise self._refusal("several streams")

    def _hmm(self) -> Hmm:
        scanner = self._scanner
        self._expect("<BEGINHMM>")
        self._options()
        self._expect("<NUMSTATES>")
        size = scanner.integer()
        self._options()
        states = {}
        while scanner.take("<STATE>"):
            number = scanner.integer()
            states[number] = self._shared("~s", self._state)
        transitions = self._shared("~t", self._transitions)
        if size < 3 or sorted(states) != list(range(2, size)) or len(transitions) != size:
            raise scanner.error(f"an HMM of {size} states needs states 2 to {size - 1}, and a "
                                f"transition matrix of size {size}")  # fmt: skip
        self._expect("<ENDHMM>")
        return Hmm(tuple(states[number] for number in range(2, size)), transitions)

    def _state(self) -> State:
        scanner = self._scanner
        most = scanner.integer() if scanner.take("<NUMMIXES>") else 1
        if scanner.token in ("<SWEIGHTS>", "~w"):
            self._shared("~w", self._stream_weights)
        if scanner.take("<STREAM>"):
            self._one_stream()
        if scanner.token != "<MIXTURE>":
            return State((1.0,), (self._shared("~m", self._gaussian),))
        components = {}
        while scanner.take("<MIXTURE>"):
            number, weight = scanner.integer(), float(scanner.numbers(1)[0])
            if number > most or not 0 <= weight <= 1.01:
                raise scanner.error(f"expected a component up to {most}, and a weight up to 1")
            components[number] = weight, self._shared("~m", self._gaussian)
        kept = [pair for pair in components.values() if pair[0] > _LEAST_MIXTURE_WEIGHT]
        if not kept:
            raise scanner.error("every component of this state has the weight 0; train it again")
        return State(*zip(*kept, strict=True))

    def _stream_weights(self) -> None:
        self._expect("<SWEIGHTS>")
        self._one_stream()
        if self._scanner.numbers(1)[0] != 1:
            raise self._refusal("stream weights")

    def _gaussian(self) -> Gaussian:
        if self._scanner.take("<RCLASS>"):
            self._scanner.integer()
        gaussian = Gaussian(self._shared("~u", self._mean), self._shared("~v", self._variance))
        if gaussian.variance.min() <= 0:
            raise self._scanner.error("a variance is not positive; train with a variance floor")
        if self._scanner.take("<GCONST>"):
            self._scanner.numbers(1)  # It follows from the variances.
        return gaussian

    def _mean(self) -> np.ndarray:
        return self._vector("<MEAN>")

    def _variance(self) -> np.ndarray:
        return self._vector("<VARIANCE>")

    def _vector(self, keyword: str) -> np.ndarray:
        self._expect(keyword)
        return self._scanner.numbers(self._set_dimension(self._scanner.integer()))

    def _transitions(self) -> np.ndarray:
        self._expect("<TRANSP>")
        size = self._scanner.integer()
        matrix = self._scanner.numbers(size * size).reshape(size, size)
        if (
            matrix.min() < 0
            or matrix[:, 0].any()
            or (abs(matrix[:-1].sum(axis=1) - 1) > 0.01).any()
        ):
            raise self._scanner.error(
                "each row of a transition matrix but the last must be probabilities that sum to "
                "1, and none may lead into the first state"
            )
        return matrix
