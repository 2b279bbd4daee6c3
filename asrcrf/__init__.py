"""Speech recognition with conditional random fields."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `import asrcrf` and `asrcrf --help` are instant.
_HOMES = {
    "ChainCRF": "asrcrf.training.chain.estimator",
    "InducedCRF": "asrcrf.training.chain.induction",
    "KernelCRF": "asrcrf.training.chain.kernel",
    "LatentCRF": "asrcrf.training.chain.latent",
    "relief_scores": "asrcrf.training.chain.relief",
    "CrfLoss": "asrcrf.training.neural.torch_loss",
    "FactorGraph": "asrcrf.search.factors.inference",
    "FactorCRF": "asrcrf.training.factors.general",
    "Cliques": "asrcrf.models.cliques",
    "FactorialCRF": "asrcrf.training.factors.variants",
    "GridCRF": "asrcrf.training.factors.variants",
    "RelationalCRF": "asrcrf.training.factors.variants",
    "SkipChainCRF": "asrcrf.training.factors.variants",
    "TreeCRF": "asrcrf.training.factors.variants",
    "InputError": "asrcrf.errors",
    "align_all": "asrcrf.recognition.batches",
    "annotate_all": "asrcrf.recognition.batches",
    "fbank": "asrcrf.features.extraction",
    "load": "asrcrf.recognition.loading",
    "mfcc": "asrcrf.features.extraction",
    "plp": "asrcrf.features.extraction",
    "Evidence": "asrcrf.models.segmental.evidence",
    "RescorerTrainer": "asrcrf.training.segmental.trainer",
    "load_rescorer": "asrcrf.recognition.saved_rescorer",
    "save_rescorer": "asrcrf.recognition.saved_rescorer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
