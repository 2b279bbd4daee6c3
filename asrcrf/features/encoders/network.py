"""An encoder's lower layers, built by transformers from settings and tensors that we hand it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from torch import nn

from asrcrf.features.encoders.convolutions import Convolutions
from asrcrf.features.encoders.files import damaged, read_config, verified_folder, weight_files
from asrcrf.features.encoders.settings import Encoder
from asrcrf.tensors import one_thread, placed, plain, precision

logger = logging.getLogger(__name__)

_UNUSED = {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "add_adapter": False}


@lru_cache(maxsize=2)
def load_network(encoder: Encoder, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from float32 samples to (frames, dimension), which threads may share."""
    folder = verified_folder(encoder)
    config = read_config(folder, folder)
    try:
        with _quiet():
            model = _lower_layers(folder, config, encoder.layer)
    except Exception as error:  # There is no one kind of error for settings that do not fit.
        raise damaged(folder, error) from None
    model.to(device)
    dtype = precision() if encoder.precision == "auto" else torch.float32
    logger.info("%s: layer %d, with products in %s", encoder.source, encoder.layer, dtype)
    model.feature_extractor = Convolutions(model.feature_extractor.conv_layers, encoder, dtype)
    for module in model.encoder.layers.modules():
        if isinstance(module, nn.Linear):
            module.to(dtype)

    def network(samples: np.ndarray) -> np.ndarray:
        mixed = torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16)
        with one_thread(), torch.inference_mode(), mixed:
            return plain(model(placed(samples)[None]).last_hidden_state[0].float())

    return network


def _lower_layers(folder: Path, stated: dict[str, Any], layers: int) -> Any:
    """The model up to the output of one layer.

    Only the architecture's own settings are passed on: others can name code or further files.
    """
    kind: Any = transformers.CONFIG_MAPPING[stated["model_type"]]
    known = kind().to_dict().keys() - transformers.PretrainedConfig().to_dict().keys()
    settings = stated | _UNUSED | {"num_hidden_layers": layers}
    config = kind(**{name: settings[name] for name in known & settings.keys()})
    tensors: dict[str, torch.Tensor] = {}
    for file in weight_files(folder):
        tensors |= safetensors.torch.load_file(file)
    architecture: Any = transformers.MODEL_MAPPING[kind]
    model, report = architecture.from_pretrained(
        None,
        config=config,
        state_dict=tensors,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    if wrong := [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]:
        raise ValueError(f"{len(wrong)} weights are missing or misshapen, such as {min(wrong)}")
    if getattr(config, "do_stable_layer_norm", False):
        model.encoder.layer_norm = nn.Identity()  # It belongs after the whole encoder's top layer.
    return model.eval().requires_grad_(False)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep transformers from listing the weights that are left out on purpose."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
