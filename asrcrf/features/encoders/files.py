"""An encoder's files: reading, downloading and pinning them, and copying them into a model.

Only JSON and safetensors are ever fetched or opened, so an encoder can run no code.
"""

import hashlib
import json
import logging
import math
import shutil
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from asrcrf.errors import InputError
from asrcrf.features.encoders.settings import MAX_LAYERS, Encoder, Encoding
from asrcrf.progress import NOTE

logger = logging.getLogger(__name__)

# Convolutions over the waveform and then a transformer, with one frame rate throughout.
KINDS = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_CONFIG, _PREPROCESSOR = "config.json", "preprocessor_config.json"
_WEIGHTS, _SHARDS = "model.safetensors", "model-*-of-*.safetensors"
_MAX_JSON_BYTES = 1 << 22
_DEFAULT_DEPTH = 3 / 4  # Higher layers serve the task that the encoder was trained on.


def pin(source: Path | str, encoding: Encoding) -> Encoder:
    """Describe the encoder in a folder, or the hub's NAME or NAME@REVISION, as it is now."""
    require_extra()
    if isinstance(source, Path):
        if not source.is_dir():
            raise InputError(f"there is no folder {source}; give an encoder's folder or its name")
        folder = source = source.resolve()
        revision = ""
    else:
        source, _, revision = source.partition("@")
        folder = _download(source, revision or "main")
        revision = folder.name
    config, digest = read_config(folder, source), _digest(folder, source)
    preprocessor = _read_json(folder / _PREPROCESSOR, source)
    try:
        depth = int(config["num_hidden_layers"])
        kernels, strides = ([*map(int, config[name])] for name in ("conv_kernel", "conv_stride"))
        if not (1 <= depth <= MAX_LAYERS and len(kernels) == len(strides) <= MAX_LAYERS):
            raise ValueError("the numbers of layers are out of range")
        steps = [math.prod(strides[:place]) for place in range(len(strides))]
        layer = encoding.layer or math.ceil(_DEFAULT_DEPTH * depth)
        encoder = Encoder(
            **asdict(replace(encoding, layer=layer)),
            source=str(source),
            revision=revision,
            digest=digest,
            sample_frequency=preprocessor["sampling_rate"],
            frame_samples=1 + sum((k - 1) * step for k, step in zip(kernels, steps, strict=True)),
            shift_samples=math.prod(strides),
            dimension=config["hidden_size"],
            standardise=preprocessor["do_normalize"],
        )
    except (KeyError, TypeError, ValueError, OverflowError, InputError) as error:
        raise damaged(source, error) from None
    if layer > depth:
        raise InputError(f"{source} has {depth} layers, so layer cannot be {layer}")
    return encoder


def require_extra() -> None:
    if not find_spec("transformers"):
        raise InputError(
            "a pretrained encoder needs transformers: pip install 'asrcrf[pretrained]'"
        )


def verified_folder(encoder: Encoder) -> Path:
    """Where the very files are that `encoder` was pinned to."""
    if encoder.copy:
        folder, cure = encoder.copy, "copy the whole model again"
    elif encoder.revision:
        require_extra()
        folder, cure = _download(encoder.source, encoder.revision), "delete it to download it again"
    else:
        folder, cure = Path(encoder.source), "put it back, or make the features again"
    if not folder.is_dir():
        raise InputError(f"the encoder's folder {folder} is gone; {cure}")
    if _digest(folder, folder) != encoder.digest:
        raise InputError(f"the encoder in {folder} has changed since it made the features; {cure}")
    return folder


def copy_encoder(encoder: Encoder, target: Path) -> None:
    folder = verified_folder(encoder)
    target.mkdir(parents=True)
    for file in _files(folder, folder):
        shutil.copyfile(file, target / file.name)


def files_outside(encoder: Encoder) -> list[Path]:
    """The user's own files that `encoder` points at."""
    folder = Path(encoder.source)
    return [] if encoder.revision else [folder / _CONFIG, *weight_files(folder)]


def at_its_copy(encoder: Encoder) -> Encoder:
    """The same encoder, for features that must find it without the model that carries it."""
    if encoder.copy is None:
        return encoder
    return replace(encoder, source=str(encoder.copy.resolve()), revision="")


def read_config(folder: Path, name: Path | str) -> dict[str, Any]:
    config = _read_json(folder / _CONFIG, name)
    if (kind := config.get("model_type")) not in KINDS:
        raise InputError(
            f"{name} is a model of the kind {kind!r}, which asrcrf cannot use as a front end; "
            f"give one of the kinds {', '.join(KINDS)}"
        )
    return config


def weight_files(folder: Path) -> list[Path]:
    return [folder / _WEIGHTS] if (folder / _WEIGHTS).is_file() else sorted(folder.glob(_SHARDS))


def damaged(name: Path | str, error: Exception) -> InputError:
    problem = f"{error} is missing" if isinstance(error, KeyError) else error
    return InputError(f"{name}: the encoder is damaged ({problem}); copy or save it again")


def _download(name: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    def fetch(*patterns: str) -> Path:
        try:
            if not try_to_load_from_cache(name, _CONFIG, revision=revision):
                logger.log(NOTE, "downloading %s from the Hugging Face hub", name)
            with disable_progress_bars():  # They are drawn even when all is cached.
                return Path(snapshot_download(name, revision=revision, allow_patterns=[*patterns]))
        except Exception as error:  # The hub's client passes on its HTTP library's own errors.
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"there is no folder {name}, and no model of that name could be downloaded "
                f"({reason}). Check the name, or use a local folder: on a machine that reaches "
                f"the hub run `hf download {name} --local-dir FOLDER`, copy FOLDER here, and "
                "give its path in place of the name"
            ) from None

    read_config(fetch(_CONFIG), name)  # Refuse a model before its weights come.
    return fetch(_CONFIG, _PREPROCESSOR, _WEIGHTS, _SHARDS)


def _read_json(path: Path, name: Path | str) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            f"{name} has no {path.name}; give the folder in which save_pretrained put both the "
            "model and its feature extractor"
        )
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError(f"it has over {_MAX_JSON_BYTES:,} bytes")
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON object of settings ({error}); repair it") from None


def _files(folder: Path, name: Path | str) -> list[Path]:
    if not (weights := weight_files(folder)):
        raise InputError(
            f"{name} has no {_WEIGHTS}, and asrcrf opens no pickles such as pytorch_model.bin, "
            "which can run code. Give a NAME@REVISION that has one, or, if you trust it, load "
            "it with transformers and give the folder that save_pretrained then writes"
        )
    return [file for file in (folder / _CONFIG, folder / _PREPROCESSOR, *weights) if file.is_file()]


def _digest(folder: Path, name: Path | str) -> str:
    whole = hashlib.sha256()
    for file in _files(folder, name):
        with file.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    return whole.hexdigest()
