"""The stage that makes features with a pretrained speech encoder."""

from pathlib import Path
from typing import Annotated

from asrcrf.data.recordings import Recordings
from asrcrf.data.shards import FeatureStream
from asrcrf.features.corpus import Intake, extract_all
from asrcrf.features.encoders.files import pin
from asrcrf.features.encoders.settings import Encoding
from asrcrf.features.encoders.windows import network_of
from asrcrf.options import Option


def pretrained(
    data: Recordings,
    *,
    encoder: Annotated[Path | str, Option("a folder, or Hugging Face's NAME or NAME@REVISION")],
    encoding: Encoding,
    intake: Intake,
) -> FeatureStream:
    """Compute frames with a pretrained speech encoder, such as wav2vec 2.0, HuBERT or WavLM."""
    pinned = pin(encoder, encoding)
    network_of(pinned)  # A damaged encoder is no utterance's fault.
    return extract_all(data, pinned, intake=intake)
