"""From labelled frames to detectors, and how often detectors are right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import add

import numpy as np

from asrcrf.data.attributes import PHONE_CLASS, AttributeTable
from asrcrf.data.shards import Features
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Moments
from asrcrf.models.detectors import Affine, Detector, Detectors
from asrcrf.parallel import runs_of, sum_in_order, sum_shards
from asrcrf.spool import Lookup
from asrcrf.training.detectors.batches import TrainingFrames
from asrcrf.training.detectors.settings import DetectorSettings
from asrcrf.training.segments import Segments, phones_in

_SAMPLE_FRAMES = 50_000
_PIECE_UTTERANCES = 16


def fit_detectors(
    segments: Mapping[str, Segments],
    fine: Mapping[str, Segments],
    feats: Features,
    perturbed: Sequence[Features],
    table: AttributeTable | None,
    settings: DetectorSettings,
) -> Detectors:
    """`segments` give the phone detector's targets, and `fine` those of the attributes."""
    phones, parts = phones_in(segments.values()), settings.phone_parts
    sounds = phones_in(fine.values())
    rows = table.look_up(sounds) if table else {}

    # Late, since it imports torch.
    from asrcrf.training.detectors.networks import Bank, train_banks

    # A frame's label pairs a part of a phone with a sound.
    own, sound = np.divmod(np.arange(len(phones) * parts * len(sounds)), len(sounds))
    labels = Lookup(
        segments,
        lambda key: (
            segments[key].labels(_numbered(phones), parts) * len(sounds)
            + fine[key].labels(_numbered(sounds))
        ),
    )
    moments = reduce(add, (Moments.of(feats[key]) for key in segments))
    centre, spread = moments.mean.astype(np.float32), np.sqrt(moments.variance).astype(np.float32)
    frames = TrainingFrames([feats, *perturbed], labels, centre, spread, settings)

    random = np.random.default_rng(settings.seed)
    banks, heads = [], []
    if table:
        heads = [(name, table.values(name), 1) for name in table.classes]
        values = [values for _, values, _ in heads]
        targets = np.array([[*map(tuple.index, values, rows[each])] for each in sounds])[sound]
        sizes = [*map(len, values)]
        banks.append(Bank(frames.width, settings.attribute_layers, sizes, targets, random))
    heads.append((PHONE_CLASS, phones, parts))
    sizes = [len(phones) * parts]
    banks.append(Bank(frames.width, settings.phone_layers, sizes, own[:, None], random))
    train_banks(banks, frames, settings, random)

    trained = (layers for bank in banks for layers in bank.members())
    members = tuple(Detector(*head, layers) for head, layers in zip(heads, trained, strict=True))
    identity = Affine.identity(sum(len(member.values) * member.parts for member in members))
    front_end = FrontEnd.from_settings(feats.settings)
    detectors = Detectors(front_end, settings.offsets, centre, spread, table, members, identity)
    return with_klt(detectors, [feats[key] for key in sample(segments)])


def sample(segments: Mapping[str, Segments]) -> dict[str, Segments]:
    """Evenly spaced utterances, enough for a covariance or an accuracy."""
    frames = sum(int(each.edges[-1]) for each in segments.values())
    return dict(islice(segments.items(), 0, None, max(1, frames // _SAMPLE_FRAMES)))


def frame_accuracies(
    detectors: Detectors,
    segments: Mapping[str, Segments],
    fine: Mapping[str, Segments],
    feats: Features,
) -> dict[str, float]:
    """For each detector, the share of frames on which its likeliest value is the right one."""
    phones, sounds = phones_in(segments.values()), phones_in(fine.values())
    rows = detectors.table.look_up(sounds) if detectors.table else dict.fromkeys(sounds, ())
    attributes, members = np.array([rows[sound] for sound in sounds], str), detectors.members
    cuts = np.cumsum([len(member.values) for member in members])[:-1]

    def count(key: str) -> tuple[np.ndarray, int]:
        outputs = np.hsplit(detectors.outputs(feats[key], "linear", whole=True), cuts)
        guesses = [
            np.take(member.values, logits.argmax(axis=1))
            for member, logits in zip(members, outputs, strict=True)
        ]
        said = np.take(phones, segments[key].labels(_numbered(phones)))
        truth = np.column_stack([attributes[fine[key].labels(_numbered(sounds))], said])
        return (np.column_stack(guesses) == truth).sum(axis=0), len(truth)

    pieces = runs_of(_PIECE_UTTERANCES, list(segments))
    right, frames = sum_shards(lambda keys: sum_in_order(count, keys), pieces)
    return {member.name: float(n / frames) for member, n in zip(members, right, strict=True)}


def _numbered(phones: Sequence[str]) -> dict[str, int]:
    return {phone: number for number, phone in enumerate(phones)}


def with_klt(detectors: Detectors, utterances: Sequence[np.ndarray]) -> Detectors:
    def moments(frames: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        outputs = detectors.outputs(frames, "linear").astype(np.float64)
        return len(outputs), outputs.sum(axis=0), outputs.T @ outputs

    count, sums, products = sum_in_order(moments, utterances)
    mean = sums / count
    vectors = np.linalg.eigh(products / count - np.outer(mean, mean)).eigenvectors[:, ::-1]
    return replace(detectors, klt=Affine.checked(vectors, -mean @ vectors))
