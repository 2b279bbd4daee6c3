"""Acoustic models as the files that Kaldi's programs read."""

import logging
import math
from pathlib import Path

import numpy as np

from asrcrf.data.kaldi_folder import FIRST_PASS_FILE, SILENCE_FILE, TARGET_FILE
from asrcrf.data.kaldi_gmm import Mixtures, write_gmm_model
from asrcrf.data.kaldi_tree import write_tree
from asrcrf.data.lattice import EPSILON_NAME
from asrcrf.data.lattice_words import write_symbols
from asrcrf.data.tables import write_lines
from asrcrf.data.transition_model import topology_lines
from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel, Scorer
from asrcrf.models.gaussians import Gaussians
from asrcrf.recognition.kaldi_import import SUFFIXES
from asrcrf.search.topology import HmmSet
from asrcrf.search.transition_ids import SELF_LOOP_SCALE, KaldiIds

log = logging.getLogger(__name__)

_LOG_RANGE = 87.0  # Of single precision, either side of zero.


def export_model(folder: Path, model: AcousticModel) -> None:
    """Write all but the front end. Without Gaussians, final.mdl is the transition model alone."""
    hmms, ids = model.hmms, KaldiIds(model.hmms)

    def write(name: str, source: AcousticModel, scorer: Scorer) -> None:
        weights = source.transitions * (source.acoustic_scale / SELF_LOOP_SCALE)
        mixtures = _mixtures(scorer, name) if isinstance(scorer, Gaussians) else None
        write_gmm_model(folder / name, ids.transition_model(weights), mixtures)

    write("final.mdl", model, model.scorer)
    if model.adapter:
        first_pass = model.adapter.first_pass
        write(FIRST_PASS_FILE, first_pass, first_pass.scorer)
        write(TARGET_FILE, first_pass, model.adapter.target)
    write_tree(folder / "tree", _pdf_tables(hmms))
    write_lines(folder / "topo", topology_lines(ids.topology))
    names = [hmms.phones[phone] + SUFFIXES[position] for phone, position in hmms.variants.tolist()]
    # From "#0", prepare_lang.sh learns where to start numbering its disambiguation symbols.
    write_symbols(folder / "phones.txt", (EPSILON_NAME, *(names or hmms.phones), "#0"))
    if model.silence:
        (folder / SILENCE_FILE).parent.mkdir()
        write_lines(folder / SILENCE_FILE, [model.silence])


def _pdf_tables(hmms: HmmSet) -> dict[int, np.ndarray]:
    tables = {}
    for variant in range(hmms.tying.shape[1]):
        chosen = np.roll(hmms.tying[:, variant], 1, axis=(0, 1))  # The edge goes first.
        states = np.arange(np.diff(hmms.first_state)[chosen[0, 0]])
        tables[variant + 1] = hmms.state_column[hmms.first_state[chosen][:, :, None] + states]
    return tables


def _mixtures(gaussians: Gaussians, name: str) -> Mixtures:
    """The occupancy weights become mixture weights, which then need not sum to one.

    Kaldi keeps those in single precision. If they do not fit, all are divided by one number,
    which moves every score alike and so changes no decision.
    """
    if not gaussians.has_variances:
        raise InputError("a second-moment weight is not negative, so the model is not Gaussian")
    weights, means, variances = gaussians.moments()
    lowest, highest = np.log(np.maximum([weights.min(), weights.max()], np.finfo(float).tiny))
    if highest > _LOG_RANGE:
        if highest - lowest > 2 * _LOG_RANGE:
            raise InputError(
                "the mixture weights span more than Kaldi's single precision holds; train the "
                "hidden CRF with --scale-on=states"
            )
        log.info("%s gives log-likelihoods %.4f below the model's", name, (lowest + highest) / 2)
        weights = weights * math.exp(-(lowest + highest) / 2)
    return Mixtures(
        np.maximum(weights, math.exp(-_LOG_RANGE)),
        means * gaussians.spread + gaussians.centre,
        variances * gaussians.spread**2,
        gaussians.first_component,
    )
