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
    "prepare-timit": Op("asrcrf.stages.phone_corpora"),
    "prepare-aishell": Op("asrcrf.stages.phone_corpora"),
    "prepare-phones": Op("asrcrf.stages.phone_corpora"),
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
    "train-detectors": Op("asrcrf.stages.detectors"),
    "score-detectors": Op("asrcrf.stages.detectors", prints=True),
    "apply-detectors": Op("asrcrf.stages.detectors"),
    "export-detections": Op("asrcrf.stages.detectors"),
    "detector-columns": Op("asrcrf.stages.detectors", prints=True),
    "train-frame-crf": Op("asrcrf.stages.frame_crf"),
    "train-unaligned-crf": Op("asrcrf.stages.frame_crf"),
    "weigh-lexicon": Op("asrcrf.stages.acoustic"),
    "align-phones": Op("asrcrf.stages.timing"),
    "detect-phones": Op("asrcrf.stages.timing"),
    "detect-words": Op("asrcrf.stages.timing"),
    "train-hmm-classifier": Op("asrcrf.stages.classification"),
    "train-hcrf-classifier": Op("asrcrf.stages.classification"),
    "classify": Op("asrcrf.stages.classification"),
    "score-segments": Op("asrcrf.stages.classification", prints=True),
    "train-hmm-detector": Op("asrcrf.stages.hmm_detectors"),
    "train-template-crf": Op("asrcrf.stages.hmm_detectors"),
    "tune": Op("asrcrf.stages.decoding"),
    "decode": Op("asrcrf.stages.decoding"),
    "decode-lattices": Op("asrcrf.stages.decoding"),
    "train-chain": Op("asrcrf.stages.chain"),
    "tag": Op("asrcrf.stages.chain", prints=True),
    "score": Op("asrcrf.stages.scoring", prints=True),
    "lattice-copy": Op("asrcrf.stages.lattices"),
    "lattice-to-slf": Op("asrcrf.stages.lattices"),
    "nbest-to-lattice": Op("asrcrf.stages.lattices"),
    "lattice-scale": Op("asrcrf.stages.lattices"),
    "lattice-prune": Op("asrcrf.stages.lattices"),
    "lattice-1best": Op("asrcrf.stages.lattices"),
    "lattice-to-nbest": Op("asrcrf.stages.lattices"),
    "lattice-align-words": Op("asrcrf.stages.lattices"),
    "lattice-lmrescore": Op("asrcrf.stages.lattices"),
    "lattice-best-path": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-tune": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-oracle": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-mbr-decode": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-to-sausages": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-arc-post": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-depth": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-draw": Op("asrcrf.stages.lattice_results", prints=True),
    "lattice-to-ctm-conf": Op("asrcrf.stages.lattice_results"),
    "nbest-to-ctm": Op("asrcrf.stages.lattice_results"),
    "score-ctm": Op("asrcrf.stages.timed_scoring", prints=True),
    "train-scrf": Op("asrcrf.stages.segmental"),
    "rescore": Op("asrcrf.stages.segmental", prints=True),
    "rescore-lattices": Op("asrcrf.stages.segmental"),
    "streams-to-lattice": Op("asrcrf.stages.segmental"),
    "decode-scrf": Op("asrcrf.stages.segmental", prints=True),
    "scrf-weights": Op("asrcrf.stages.segmental", prints=True),
    "scrf-explain": Op("asrcrf.stages.segmental", prints=True),
    "prepare-lattices": Op("asrcrf.stages.lattice_sets"),
    "first-pass": Op("asrcrf.stages.rescoring"),
    "train-on-sets": Op("asrcrf.stages.rescoring"),
    "rescore-set": Op("asrcrf.stages.rescoring", prints=True),
    "scrf-families": Op("asrcrf.stages.rescoring", prints=True),
}
