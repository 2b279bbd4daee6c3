"""Stages that train biphone HMMs as detectors, and a CRF on templates over what they hear."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from asrcrf.data.attributes import PHONE_CLASS, AttributeTable, Shipped, read_attributes
from asrcrf.data.ctm import Ctm
from asrcrf.data.shards import Features
from asrcrf.errors import InputError, unknown
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.recognition.recognizer import Recognizer, phone_recognizer
from asrcrf.recognition.template_training import TemplateSettings, fit_template_crf, usual_templates
from asrcrf.stages.acoustic import flat_model
from asrcrf.stages.chain import read_templates
from asrcrf.stages.fitting import require_fit
from asrcrf.training.biphones import STATES, Biphones, train_biphones
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.segments import phones_in, segments_of

log = logging.getLogger(__name__)

_DETECTOR_SCHEDULE = HmmSchedule(flat_passes=1, rounds=10)


def train_hmm_detector(
    marks: Ctm,
    feats: Features,
    *,
    attribute: Annotated[str, Option("a class of the table, or phone for phones")] = PHONE_CLASS,
    attributes: Annotated[Shipped, Option("a shipped table of attributes")] = "english",
    attribute_table: Annotated[Path | None, Option("a table of your own, in its place")] = None,
    silence: Annotated[str, Option("the phone that keeps its name, in any letter case")] = "SIL",
    min_count: Annotated[int, Option("a rarer pair backs off to a context-free HMM", 1)] = 80,
    acoustic_scale: Annotated[float, Option("weight of the HMMs in decoding", 0.001, 0.999)] = 0.07,
    beam: Annotated[float, Option("how far below the best a path may fall", 1)] = 14.0,
    schedule: HmmSchedule = _DETECTOR_SCHEDULE,
) -> Recognizer:
    """Train a recogniser of one attribute's values, or of phones, as right-context biphone HMMs."""
    segments = segments_of(marks, feats, STATES)
    if attribute != PHONE_CLASS:
        table = read_attributes(attribute_table or attributes)
        value = _values(table, attribute, phones_in(segments.values()), silence)
        segments = {
            key: replace(each, phones=tuple(value[phone] for phone in each.phones))
            for key, each in segments.items()
        }
    biphones = Biphones.count(segments.values(), min_count)
    log.info("%d HMMs for %s", biphones.model.max() + 1, " ".join(biphones.phones))
    model = train_biphones(flat_model(feats, biphones.hmms), biphones, feats, segments, schedule)
    return phone_recognizer(replace(model, acoustic_scale=acoustic_scale), beam)


def train_template_crf(
    detectors: Sequence[Recognizer],
    marks: Ctm,
    feats: Features,
    *,
    templates: Annotated[Path | None, Option("CRF++ templates; column c is detector c")] = None,
    settings: TemplateSettings,
) -> AcousticModel:
    """Train a frame CRF on binary templates over the units that some recognisers hear."""
    if not detectors:
        raise InputError("give one or more `detectors`, such as train-hmm-detector makes")
    for place, detector in enumerate(detectors):
        if detector.language:
            raise InputError(f"detector {place} recognises words; give one made without a lexicon")
        if detector.model.adapter:
            raise InputError(f"detector {place} adapts to speakers; give one that does not")
        require_fit(detector.model, feats)
    columns = len(detectors)
    lines = read_templates(templates, columns) if templates else usual_templates(columns)
    return fit_template_crf(detectors, feats, segments_of(marks, feats, STATES), lines, settings)


def _values(
    table: AttributeTable, attribute: str, phones: Sequence[str], silence: str
) -> dict[str, str]:
    """Silence would otherwise share the HMM of `none` with speech."""
    if attribute not in table.classes:
        raise InputError(unknown("attribute", attribute, (*table.classes, PHONE_CLASS)))
    silent = {phone: phone for phone in phones if phone.casefold() == silence.casefold()}
    rows = table.look_up(phone for phone in phones if phone not in silent)
    return {phone: row[table.classes.index(attribute)] for phone, row in rows.items()} | silent
