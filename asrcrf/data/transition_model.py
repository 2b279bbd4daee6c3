"""The transition model that begins each of Kaldi's final.mdl files, and word_boundary.int."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.kaldi_tokens import TokenReader, TokenWriter, as_count, as_integer, open_tokens
from asrcrf.data.tables import read_keyed_lines
from asrcrf.errors import InputError

WORD_POSITIONS = ("begin", "internal", "end", "singleton", "nonword")


class HmmState(NamedTuple):
    forward_class: int  # which of the phone's pdfs it emits; -1 in the last state, which has none
    loop_class: int
    transitions: tuple[tuple[int, float], ...]  # next state and initial probability


Hmm = tuple[HmmState, ...]


class TransitionIds(NamedTuple):
    """Arrays by transition id. Ids count from 1, and entry 0 means nothing."""

    phone: np.ndarray
    state: np.ndarray
    next_state: np.ndarray
    pdf: np.ndarray
    ends_phone: np.ndarray
    can_end_phone: np.ndarray  # Some transition out of the same state ends the phone.


@dataclass(frozen=True, eq=False)
class TransitionModel:
    topology: Mapping[int, Hmm]  # by phone
    states: tuple[tuple[int, int, int, int], ...]  # phone, HMM state, forward pdf, self-loop pdf
    log_probability: np.ndarray  # by transition id

    @cached_property
    def transition_ids(self) -> TransitionIds:
        """The ids run through `states`, and through the transitions out of each."""
        rows = [(0, 0, 0, 0, False, False)]
        for phone, state, forward_pdf, loop_pdf in self.states:
            last = len(self.topology[phone]) - 1
            targets = [target for target, _ in self.topology[phone][state].transitions]
            for target in targets:
                pdf = loop_pdf if target == state else forward_pdf
                rows.append((phone, state, target, pdf, target == last, last in targets))
        return TransitionIds(*map(np.array, zip(*rows, strict=True)))


def read_transition_model(path: Path) -> TransitionModel:
    with open_tokens(path) as tokens:
        return parse_transition_model(tokens)


def parse_transition_model(tokens: TokenReader) -> TransitionModel:
    """Leave `tokens` at the acoustic model that follows, be it Gaussians or a network."""
    tokens.expect("<TransitionModel>")
    tokens.expect("<Topology>")
    topology = _binary_topology(tokens) if tokens.is_binary else _text_topology(tokens)
    tag = tokens.expect("<Triples>", "<Tuples>")
    states, ids = [], 0
    for _ in range(as_count(tokens.integer())):
        phone, state, pdf = tokens.integer(), tokens.integer(), tokens.integer()
        if not 0 <= state < len(topology.get(phone, ())):
            raise InputError(f"the topology has no state {state} of the phone {phone}")
        states.append((phone, state, pdf, tokens.integer() if tag == "<Tuples>" else pdf))
        ids += len(topology[phone][state].transitions)
    tokens.expect(tag.replace("<", "</"))
    tokens.expect("<LogProbs>")
    log_probability = tokens.vector()
    if len(log_probability) != ids + 1:
        raise InputError(f"it has {ids} transitions but {len(log_probability) - 1} probabilities")
    tokens.expect("</LogProbs>")
    tokens.expect("</TransitionModel>")
    return TransitionModel(topology, tuple(states), log_probability)


def write_transition_model(tokens: TokenWriter, model: TransitionModel) -> None:
    """The model must emit one pdf in each state, whichever transition it takes."""
    phones, hmms = sorted(model.topology), list(dict.fromkeys(model.topology.values()))
    hmm_of_phone = np.full(phones[-1] + 1, -1)
    hmm_of_phone[phones] = [hmms.index(model.topology[phone]) for phone in phones]
    tokens.write("<TransitionModel>", "<Topology>", np.array(phones), hmm_of_phone, len(hmms))
    for hmm in hmms:
        tokens.write(len(hmm))
        for state in hmm:
            tokens.write(state.forward_class, len(state.transitions), *chain(*state.transitions))
    tokens.write("</Topology>", "<Triples>", len(model.states))
    for phone, hmm_state, pdf, _ in model.states:
        tokens.write(phone, hmm_state, pdf)
    tokens.write("</Triples>", "<LogProbs>", model.log_probability, "</LogProbs>")
    tokens.write("</TransitionModel>")


def topology_lines(topology: Mapping[int, Hmm]) -> Iterator[str]:
    """The text of a lang folder's `topo`."""
    yield "<Topology>"
    for hmm in dict.fromkeys(topology.values()):
        phones = " ".join(str(phone) for phone in sorted(topology) if topology[phone] == hmm)
        yield from ("<TopologyEntry>", "<ForPhones>", phones, "</ForPhones>")
        for number, state in enumerate(hmm):
            fields = [f"<PdfClass> {state.forward_class}"] if state.transitions else []
            fields += [f"<Transition> {target} {share:g}" for target, share in state.transitions]
            yield " ".join([f"<State> {number}", *fields, "</State>"])
        yield "</TopologyEntry>"
    yield "</Topology>"


def _binary_topology(tokens: TokenReader) -> dict[int, Hmm]:
    phones, hmm_of_phone = tokens.integers().tolist(), dict(enumerate(tokens.integers().tolist()))
    count = tokens.integer()
    has_loop_classes = count == -1

    def state() -> HmmState:
        forward_class = tokens.integer()
        loop_class = tokens.integer() if has_loop_classes else forward_class
        transitions = ((tokens.integer(), tokens.real()) for _ in range(as_count(tokens.integer())))
        return HmmState(forward_class, loop_class, tuple(transitions))

    hmms = {
        number: tuple(state() for _ in range(as_count(tokens.integer())))
        for number in range(as_count(tokens.integer() if has_loop_classes else count))
    }
    tokens.expect("</Topology>")
    return {phone: hmms.get(hmm_of_phone.get(phone, -1), ()) for phone in phones}


def _text_topology(tokens: TokenReader) -> dict[int, Hmm]:
    topology: dict[int, Hmm] = {}
    while tokens.expect("<TopologyEntry>", "</Topology>") == "<TopologyEntry>":
        tokens.expect("<ForPhones>")
        phones, states = [*map(as_integer, iter(tokens.token, "</ForPhones>"))], []
        while tokens.expect("<State>", "</TopologyEntry>") == "<State>":
            states.append(_text_state(tokens))
        topology |= dict.fromkeys(phones, tuple(states))
    return topology


def _text_state(tokens: TokenReader) -> HmmState:
    tokens.integer()  # The state's number, which is its place.
    classes = dict.fromkeys(["<PdfClass>", "<ForwardPdfClass>", "<SelfLoopPdfClass>"], -1)
    transitions = []
    while (tag := tokens.expect(*classes, "<Transition>", "</State>")) != "</State>":
        if tag in classes:
            classes[tag] = tokens.integer()
        else:
            transitions.append((tokens.integer(), tokens.real()))
    both, forward_class, loop_class = classes.values()
    return HmmState(max(both, forward_class), max(both, loop_class), tuple(transitions))


def read_word_positions(path: Path) -> dict[int, str]:
    """Where in a word each phone stands."""
    positions = {}
    for phone, line in read_keyed_lines(path).items():
        if not phone.isdecimal() or len(phone) > 9 or line.rest not in WORD_POSITIONS:
            raise InputError(
                f"{path}, line {line.number}: expected a phone's number and one of "
                f"{', '.join(WORD_POSITIONS)}; give phones/word_boundary.int"
            )
        positions[int(phone)] = line.rest
    return positions
