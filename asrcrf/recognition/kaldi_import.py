"""Kaldi's GMM-HMMs as acoustic models, and its graphs as recognisers."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from asrcrf.data.fst import read_fst
from asrcrf.data.kaldi_gmm import Mixtures, read_gmm_model
from asrcrf.data.kaldi_tree import Tree, read_tree
from asrcrf.data.lattice_words import read_symbols
from asrcrf.data.transition_model import Hmm, TransitionModel
from asrcrf.errors import InputError, blaming
from asrcrf.features.front_end import FrontEnd
from asrcrf.models.acoustic import AcousticModel, SpeakerAdapter
from asrcrf.models.fmllr import stiffness_of
from asrcrf.models.gaussians import Gaussians
from asrcrf.recognition.recognizer import Recognizer, Search
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END
from asrcrf.search.kaldi_graph import graph_of_hclg
from asrcrf.search.topology import NO_WORD, HmmSet, Topology, tied_hmms
from asrcrf.search.transition_ids import SELF_LOOP_SCALE, KaldiIds

SUFFIXES = {0: "_I", WORD_BEGIN: "_B", WORD_END: "_E", WORD_BEGIN | WORD_END: "_S", NO_WORD: ""}
MAX_CONTEXTS = 1 << 27  # Of all phones together: enough for triphones of 511 phones.
MAX_STATES = 32
_LEAST_WEIGHT = 1e-300
_FMLLR_PRIOR_FRAMES = 100.0


def import_model(
    model_file: Path, tree_file: Path, phones_file: Path, front_end: FrontEnd
) -> AcousticModel:
    """A model with no optional silence. Kaldi stores no phone bigram, so that one is flat."""
    transitions, mixtures = read_gmm_model(model_file)
    tree, names = read_tree(tree_file), read_symbols(phones_file)
    with blaming(f"{model_file}, with {tree_file} and {phones_file}"):
        hmms = _hmms(transitions, tree, names)
    edges = len(hmms.phones) + 1
    return AcousticModel(
        front_end,
        hmms,
        *_weights(hmms, transitions, mixtures, f"{model_file}, with {tree_file}"),
        np.full((edges, edges), -math.log(edges)),
        silence=None,
        silence_probability=0.0,
        acoustic_scale=SELF_LOOP_SCALE,
    )


def with_adapter(model: AcousticModel, first_pass_file: Path, target_file: Path) -> AcousticModel:
    """Complete a model of speaker-adaptive training."""
    (rough, transitions), (target, _) = (
        _weights(model.hmms, *read_gmm_model(path), str(path))
        for path in (first_pass_file, target_file)
    )
    if not rough.dimension == target.dimension == model.scorer.dimension:
        raise InputError(f"{first_pass_file} and final.mdl differ in dimension; copy both again")
    first_pass = replace(model, scorer=rough, transitions=transitions)
    adapter = SpeakerAdapter(first_pass, target, stiffness_of(target, _FMLLR_PRIOR_FRAMES))
    return replace(model, adapter=adapter)


def import_graph(
    model: AcousticModel, graph_file: Path, words_file: Path, search: Search
) -> Recognizer:
    """As in Kaldi, the graph's own transition weights count, and the model's do not."""
    fst, words = read_fst(graph_file), read_symbols(words_file)
    with blaming(graph_file):
        if (highest := fst.arcs["output"].max(initial=0)) >= len(words):
            raise InputError(f"{words_file} lacks its word {highest}; give the graph's words.txt")
        graph = graph_of_hclg(fst, model.hmms, search.acoustic_scale * model.transitions)
    return Recognizer(model, graph, words[1:], search)


def _hmms(transitions: TransitionModel, tree: Tree, names: tuple[str, ...]) -> HmmSet:
    count = len(transitions.topology)
    if not count or sorted(transitions.topology) != list(range(1, count + 1)):
        raise InputError("the model's phones are not numbered 1, 2, 3 ...; use prepare_lang.sh")
    phones = names[1 : count + 1]
    if sum(not name.startswith(("#", " ")) for name in names[1:]) != count or len(phones) < count:
        raise InputError(f"the model has {count} phones, but the list does not; give its own list")
    if count * (count + 1) ** (tree.sees_left + tree.sees_right) > MAX_CONTEXTS:
        raise InputError(f"{count} phones have over {MAX_CONTEXTS:,} contexts, which is the limit")

    def columns(phone: int) -> np.ndarray:
        classes = [state.forward_class for state in transitions.topology[phone][:-1]]
        table = tree.pdfs(phone, count, max(classes) + 1)[:, :, classes]
        if table.min() < 0:
            raise InputError(f"the tree lacks a pdf of {names[phone]}; take both from one folder")
        return np.roll(table, -1, axis=(0, 1))  # The edge of the utterance goes last.

    numbers = range(1, count + 1)
    topologies = [_topology(transitions.topology[phone], names[phone]) for phone in numbers]
    return _with_positions(tied_hmms(phones, topologies, [*map(columns, numbers)]))


def _topology(states: Hmm, phone: str) -> Topology:
    last = len(states) - 1
    ways = [
        (number, NONE if target == last else target)
        for number, state in enumerate(states)
        for target, _ in state.transitions
    ]
    if not (
        0 < last <= MAX_STATES
        and all(0 <= state.forward_class < MAX_STATES for state in states[:last])
        and all(0 <= target <= last for state in states for target, _ in state.transitions)
        and {number for number, target in ways if target != number} == set(range(last))
        and all(target != 0 for number, target in ways if number)
    ):
        raise InputError(
            f"the topology of {phone} cannot be imported: it must have 1 to {MAX_STATES} states, "
            "each with a pdf and a way out, and no way back to the first"
        )
    return ((NONE, 0), *ways)


def _with_positions(hmms: HmmSet) -> HmmSet:
    """Make one phone of AA_B, AA_E, AA_I and AA_S, where all four are present."""
    listed, phones, variants = set(hmms.phones), dict[str, int](), []
    positions = {suffix: position for position, suffix in SUFFIXES.items() if suffix}
    for name in hmms.phones:
        stem, position = name[:-2], positions.get(name[-2:], NO_WORD)
        if position == NO_WORD or not all(stem + suffix in listed for suffix in positions):
            stem, position = name, NO_WORD
        variants.append((phones.setdefault(stem, len(phones)), position))
    if len(phones) == len(listed):
        return hmms
    return replace(hmms, phones=tuple(phones), variants=np.array(variants, np.int32))


def _weights(
    hmms: HmmSet, transitions: TransitionModel, mixtures: Mixtures, source: str
) -> tuple[Gaussians, np.ndarray]:
    ids = KaldiIds(hmms)
    expected = ids.transition_model(np.zeros(len(hmms.transitions)))
    if (
        hmms.columns != len(mixtures.first_component) - 1
        or expected.states != transitions.states
        or len(expected.log_probability) != len(transitions.log_probability)
    ):
        raise InputError(
            f"{source}: the tree's pdfs are not the model's; take both from one folder"
        )
    try:
        with np.errstate(all="ignore"):
            weights = np.asarray_chkfinite(ids.weights(transitions.log_probability))
            return _gaussians(mixtures), weights
    except ValueError:
        raise InputError(f"{source}: a weight is out of range; copy or train it again") from None


def _gaussians(mixtures: Mixtures) -> Gaussians:
    weights, means, variances, first_component = mixtures
    centre = means.mean(axis=0)
    spread = np.sqrt(means.var(axis=0) + variances.mean(axis=0))
    return Gaussians.from_moments(
        np.maximum(weights, _LEAST_WEIGHT),
        (means - centre) / spread,
        variances / spread**2,
        first_component,
        centre,
        spread,
    )
