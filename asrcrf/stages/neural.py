"""The stage that trains a neural CRF."""

from dataclasses import replace

import numpy as np

from asrcrf.data.attributes import read_attributes
from asrcrf.data.ctm import Ctm
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.models.acoustic import AcousticModel
from asrcrf.spool import Lookup
from asrcrf.stages.acoustic import loss_examples
from asrcrf.stages.detectors import OwnTable, ShippedTable
from asrcrf.stages.fitting import require_same_utterances
from asrcrf.stages.frame_crf import crf_model, with_phones_of
from asrcrf.training.neural.settings import Augmentation, NetworkShape, NeuralSchedule
from asrcrf.training.neural.trainer import NeuralTrainer
from asrcrf.training.segments import phones_in, segments_of


def train_neural(
    data: Transcripts,
    feats: Features,
    marks: Ctm,
    lexicon: Lexicon | None = None,
    like: AcousticModel | None = None,
    *,
    attributes: ShippedTable = None,
    attribute_table: OwnTable = None,
    shape: NetworkShape,
    augmentation: Augmentation,
    schedule: NeuralSchedule,
) -> AcousticModel:
    """Train a network through the CRF loss, with attribute detection as a side task.

    Any features serve; `normalise --stack=3` lowers their frame rate. `marks`, such as from
    align-phones, give the side task its targets: phones, and attributes if there is a table.
    Without a lexicon, the transcripts are taken to be phones. The CRF takes the silence of the
    model `like`, and any phones of it that the others lack.
    """
    source = attribute_table or attributes
    table = read_attributes(source) if source else None
    require_same_utterances(data, feats)
    marked = segments_of(marks, feats)
    phones = {*phones_in(marked.values()), *(lexicon.phones if lexicon else ())}
    usable = Lookup(marked, marks.__getitem__)
    trainer = NeuralTrainer(
        with_phones_of(like, phones), usable, feats, table, shape, augmentation, schedule
    )
    transitions = np.zeros(len(trainer.hmms.transitions))
    start = crf_model(trainer.hmms, trainer.untrained, transitions, trainer.bigram, like)
    # Transcripts that are phones hold their own silences.
    pronouncing = start if lexicon else replace(start, silence_probability=0.0)
    examples = loss_examples(pronouncing, trainer.loss, data, feats, lexicon)
    is_marked = [key in marked for key in examples.ids]
    return replace(start, scorer=trainer.fit(examples.at(np.flatnonzero(is_marked))))
