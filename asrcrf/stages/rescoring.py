"""The stages of the `rescore` recipe, which work on the sets that prepare-lattices makes."""

from dataclasses import replace
from typing import Annotated, NamedTuple

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.metrics.score import score
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.features import Family, FeatureSet
from asrcrf.models.segmental.model import Rescorer, Words, first_pass_words
from asrcrf.options import Option
from asrcrf.stages.lattice_sets import LatticeSet
from asrcrf.stages.text_codecs import Listing
from asrcrf.training.segmental.settings import DEFAULTS, Settings
from asrcrf.training.segmental.targets import first_pass_weights, tune_first_pass
from asrcrf.training.segmental.trainer import RescorerTrainer

Folds = Annotated[int, Option("Most folds of speakers, where dev is cross-validated", 2)]


class Baseline(NamedTuple):
    model: Rescorer
    dev: Transcripts
    test: Transcripts


class Trained(NamedTuple):
    model: Rescorer
    dev: Transcripts


def first_pass(
    dev: LatticeSet, test: LatticeSet, lexicon: Lexicon, *, normalisation: Normalisation = PLAIN
) -> Baseline:
    """Give each set's own 1-best words, or else its best paths under scales tuned on dev."""
    scales = tune_first_pass(_evidence(dev).lattices, dev.text, normalisation)
    model = Rescorer(FeatureSet(("lattice",), lexicon, scales), first_pass_weights(scales))
    words = (first_pass_words(one.evidence, scales) if one.evidence else {} for one in (dev, test))
    return Baseline(model, *map(Transcripts, words))


def train_on_sets(
    train: LatticeSet,
    dev: LatticeSet,
    lexicon: Lexicon,
    lm: NgramModel | None = None,
    old_lm: NgramModel | None = None,
    *,
    folds: Folds = 10,
    settings: Settings = DEFAULTS,
) -> Trained:
    """Train a semi-Markov CRF and rescore dev; by cross-validation if there is no training set."""
    trainer = _trainer(train, dev, lexicon, lm, old_lm, settings)
    model, words = _train(trainer, train.evidence, _evidence(dev), folds)
    return Trained(model, Transcripts(words))


def rescore_set(model: Rescorer, lattices: LatticeSet) -> Transcripts:
    """Rescore one of the sets that prepare-lattices makes."""
    return Transcripts(model.rescore(lattices.evidence) if lattices.evidence else {})


def scrf_families(
    train: LatticeSet,
    dev: LatticeSet,
    lexicon: Lexicon,
    lm: NgramModel | None = None,
    old_lm: NgramModel | None = None,
    *,
    folds: Folds = 10,
    settings: Settings = DEFAULTS,
) -> Listing:
    """Tabulate dev's word errors without each feature family, and with it alone.

    "Alone" keeps the lattices' own costs. Every cell is trained and tuned afresh.
    """

    def errors(without: tuple[Family, ...]) -> tuple[Rescorer, str]:
        fewer = replace(settings, without=(*settings.without, *without))
        trainer = _trainer(train, dev, lexicon, lm, old_lm, fewer)
        model, words = _train(trainer, train.evidence, _evidence(dev), folds)
        result = score(dev.text, words, settings.normalisation)
        return model, f"{result.rate or 0:.2f} ({result.errors})"

    model, with_all = errors(())
    families = model.features.families
    lines = [
        "| Family | Without it | Alone |",
        "|---|---|---|",
        f"| none left out | {with_all} | |",
    ]
    for family in families:
        others = tuple(other for other in families if other not in (family, "lattice"))
        lines.append(f"| `{family}` | {errors((family,))[1]} | {errors(others)[1]} |")
    return Listing(lines)


def _trainer(
    train: LatticeSet,
    dev: LatticeSet,
    lexicon: Lexicon,
    lm: NgramModel | None,
    old_lm: NgramModel | None,
    settings: Settings,
) -> RescorerTrainer:
    text = {**train.text, **dev.text}
    return RescorerTrainer(text, lexicon, lm, old_lm, dev.stream_lexicons, settings=settings)


def _train(
    trainer: RescorerTrainer, train: Evidence | None, dev: Evidence, folds: int
) -> tuple[Rescorer, Words]:
    if train is None:
        words = trainer.cross_validate(dev, folds)
        return trainer.train(dev), words
    model = trainer.train(train, dev)
    return model, model.decode(dev)


def _evidence(dev: LatticeSet) -> Evidence:
    if dev.evidence is None:
        raise InputError("the dev set has no lattices; give a set that has")
    return dev.evidence
