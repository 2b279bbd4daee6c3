"""Kaldi's final.mdl of a GMM-HMM: a transition model, then a diagonal mixture for each pdf."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.kaldi_tokens import (
    TokenReader,
    TokenWriter,
    UnsupportedModelError,
    as_count,
    open_tokens,
)
from asrcrf.data.ragged import offsets
from asrcrf.data.transition_model import (
    TransitionModel,
    parse_transition_model,
    write_transition_model,
)
from asrcrf.errors import InputError

_OTHER_KINDS = {
    "<Nnet>": "an nnet2 network",
    "<Nnet3>": "an nnet3 network",
    "<SGMM>": "a subspace Gaussian model (SGMM)",
    "<SGMM2>": "a subspace Gaussian model (SGMM)",
    "<FullGMM>": "a model of full-covariance Gaussians",
}


class Mixtures(NamedTuple):
    """Pdf `p` owns the components `first_component[p]:first_component[p + 1]`."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, dimension)
    variances: np.ndarray
    first_component: np.ndarray


def read_gmm_model(path: Path) -> tuple[TransitionModel, Mixtures]:
    with open_tokens(path) as tokens:
        transitions = parse_transition_model(tokens)
        states = itertools.chain(*transitions.topology.values())
        if any(state.forward_class != state.loop_class for state in states):
            raise _unsupported("a chain model")
        if tokens.at_end():
            raise _unsupported("only a transition model, like that of an nnet1 network")
        _expect_gaussians(tokens, "<DIMENSION>")
        dimension = as_count(tokens.integer())
        tokens.expect("<NUMPDFS>")
        mixtures = [_mixture(tokens, dimension) for _ in range(as_count(tokens.integer()))]
        if not mixtures:
            raise InputError("it has no pdfs")
    weights, means, variances = map(np.concatenate, zip(*mixtures, strict=True))
    sizes = [len(mixture[0]) for mixture in mixtures]
    return transitions, Mixtures(weights, means, variances, offsets(sizes))


def write_gmm_model(path: Path, transitions: TransitionModel, mixtures: Mixtures | None) -> None:
    """Without mixtures, the file serves the programs that take log-likelihoods."""
    tokens = TokenWriter()
    write_transition_model(tokens, transitions)
    if mixtures:
        weights, means, variances, first = mixtures
        terms = np.log(2 * math.pi * variances) + means**2 / variances
        constants = np.log(weights) - 0.5 * terms.sum(axis=1)
        tokens.write("<DIMENSION>", means.shape[1], "<NUMPDFS>", len(first) - 1)
        for own in itertools.starmap(slice, itertools.pairwise(first)):
            tokens.write("<DiagGMM>", "<GCONSTS>", constants[own], "<WEIGHTS>", weights[own])
            tokens.write("<MEANS_INVVARS>", means[own] / variances[own])
            tokens.write("<INV_VARS>", 1 / variances[own], "</DiagGMM>")
    path.write_bytes(tokens.content)


def _mixture(tokens: TokenReader, dimension: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    _expect_gaussians(tokens, "<DiagGMM>")
    if tokens.expect("<GCONSTS>", "<WEIGHTS>") == "<GCONSTS>":
        tokens.vector()  # Kaldi, too, works these out afresh.
        tokens.expect("<WEIGHTS>")
    weights = tokens.vector().astype(np.float64)
    tokens.expect("<MEANS_INVVARS>")
    scaled_means = tokens.matrix().astype(np.float64)
    tokens.expect("<INV_VARS>")
    precisions = tokens.matrix().astype(np.float64)
    tokens.expect("</DiagGMM>")
    if not scaled_means.shape == precisions.shape == (len(weights), dimension) or not dimension:
        raise InputError(f"a mixture does not hold {len(weights)} Gaussians of width {dimension}")
    finite = all(np.isfinite(part).all() for part in (weights, scaled_means, precisions))
    if not (finite and weights.any() and weights.min() >= 0 and precisions.min() > 0):
        raise InputError("a mixture has a weight or a variance that is out of range")
    return weights, scaled_means / precisions, 1 / precisions


def _expect_gaussians(tokens: TokenReader, wanted: str) -> None:
    if (found := tokens.token()) in _OTHER_KINDS:
        raise _unsupported(_OTHER_KINDS[found])
    if found != wanted:
        raise InputError(f"expected {wanted}, not {found[:30]!r}")


def _unsupported(kind: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"is {kind}, which cannot be imported; give a model of diagonal Gaussians, such as the "
        "one whose alignments this was trained on"
    )
