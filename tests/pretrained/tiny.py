"""Tiny encoders with random weights, and a language of tones for them to hear."""

import numpy as np
import pytest
import soundfile

from tests.toy_speech import SPELLINGS, speak

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", reason="needs the extra asrcrf[pretrained]")

RATE, SHIFT = 16_000, 320
# Each has whole periods in a frame, so even random weights tell them apart.
TONES = {"a": 300, "b": 700, "c": 1500, "d": 2600, "_": 0}


def save_encoder(folder, kind="wav2vec2", seed=0, standardise=True, shard="1GB", **settings):
    """Save a model of four layers as transformers does, and return it."""
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        kind,
        hidden_size=24,
        intermediate_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        conv_dim=(12, 16, 20),
        conv_kernel=(40, 10, 3),
        conv_stride=(20, 8, 2),
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        **settings,
    )
    model = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
    for parameter in model.parameters():  # Norms start at 1 and biases at 0, which hides faults.
        parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=shard)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=standardise).save_pretrained(folder)
    return model


def layer_output(model, folder, samples, layer):
    """What a layer gives when transformers runs the whole model in the usual way."""
    inputs = transformers.Wav2Vec2FeatureExtractor.from_pretrained(folder)(
        samples, sampling_rate=RATE, return_tensors="pt"
    )
    outputs = []
    hook = model.encoder.layers[layer - 1].register_forward_hook(
        lambda _, __, output: outputs.append(output[0] if isinstance(output, tuple) else output)
    )
    with hook, torch.no_grad():
        model(inputs.input_values)
    return outputs[0][0].numpy()


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0.02, 0.1, int(seconds * RATE)).astype(np.float32)


def write_tones(folder, utterances, seed):
    """A Kaldi data directory in the words of `toy_speech`, with a phones.ctm."""
    folder.mkdir()
    random = np.random.default_rng(seed)
    files = {"wav.scp": "", "text": "", "utt2spk": "", "phones.ctm": ""}
    for number in range(utterances):
        key, words = f"{folder.name}{number:03}", random.choice(list(SPELLINGS), 3).tolist()
        labels = speak(words, random, 0)[1]
        pitch = np.repeat([TONES[label] for label in (*labels, labels[-1])], SHIFT)
        samples = 0.3 * np.sin(2 * np.pi * pitch * np.arange(len(pitch)) / RATE)
        soundfile.write(folder / f"{key}.wav", samples + random.normal(0, 0.01, len(pitch)), RATE)
        files["wav.scp"] += f"{key} {folder / key}.wav\n"
        files["text"] += f"{key} {' '.join(words)}\n"
        files["utt2spk"] += f"{key} {key}\n"
        starts = [0, *np.flatnonzero(labels[1:] != labels[:-1]) + 1]
        for start, end in zip(starts, [*starts[1:], len(labels)], strict=True):
            phone = labels[start].replace("_", "SIL")
            files["phones.ctm"] += f"{key} 1 {start / 50:.2f} {(end - start) / 50:.2f} {phone}\n"
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder
