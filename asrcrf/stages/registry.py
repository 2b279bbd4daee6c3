"""The ops, by name. Nothing is imported until an op is used.

To add an op, write its function as `asrcrf.stages.declaration` describes and add one line to
`OPS`. That gives the recipe op and the subcommand. The function's name is the op's, with
underscores for hyphens, and `--help` reads its summary from the source.
"""

from typing import NamedTuple


class Op(NamedTuple):
    module: str
    # The subcommand takes no output path, and prints what its result's codec shows.
    prints: bool = False


OPS = {
    "prepare-an4": Op("asrcrf.stages.corpora"),
    "prepare-demo": Op("asrcrf.stages.corpora"),
    "mfcc": Op("asrcrf.stages.features"),
    "plp": Op("asrcrf.stages.features"),
    "fbank": Op("asrcrf.stages.features"),
    "normalise": Op("asrcrf.stages.features"),
    "copy-feats": Op("asrcrf.stages.features"),
    "add-deltas": Op("asrcrf.stages.features"),
    "splice-feats": Op("asrcrf.stages.features"),
    "estimate-lm": Op("asrcrf.stages.language"),
    "perplexity": Op("asrcrf.stages.language", prints=True),
    "train-hmm": Op("asrcrf.stages.acoustic"),
    "train-hcrf": Op("asrcrf.stages.acoustic"),
    "weigh-lexicon": Op("asrcrf.stages.acoustic"),
    "tune": Op("asrcrf.stages.decoding"),
    "decode": Op("asrcrf.stages.decoding"),
    "score": Op("asrcrf.stages.scoring", prints=True),
}
