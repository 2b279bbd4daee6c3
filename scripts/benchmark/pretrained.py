"""A pretrained encoder's frames, beside transformers used in the usual way."""

from collections.abc import Iterator

import numpy as np
import torch
import transformers

from asrcrf.errors import InputError
from asrcrf.features.encoders.files import pin, verified_folder
from asrcrf.features.encoders.settings import Encoding
from asrcrf.features.extraction import extract
from scripts.benchmark.timing import Bench, Row, call

NAME = "facebook/wav2vec2-base-960h"


def measure(bench: Bench) -> Iterator[Row]:
    try:
        encoder = pin(NAME, Encoding())
    except InputError:  # It cannot be downloaded.
        return
    exact = pin(NAME, Encoding(precision="float32"))
    model = transformers.AutoModel.from_pretrained(verified_folder(encoder))
    random = np.random.default_rng(0)
    clips = [random.normal(0, 1, n * encoder.rate).astype(np.float32) for n in (2, 4, 6, 8, 10)]
    clips = clips[: bench.size(len(clips))]
    torch.set_num_threads(1)

    @torch.inference_mode()
    def usual() -> None:
        for clip in clips:
            model(torch.from_numpy(clip)[None], output_hidden_states=True)

    job, peer = "wav2vec 2.0's layer 9, 30 s", call(usual, 2)
    yield Row(job, call(lambda: [extract(clip, encoder) for clip in clips]), "transformers", peer)
    ours = call(lambda: [extract(clip, exact) for clip in clips], 2)
    yield Row("The same in float32", ours, "transformers", peer)
