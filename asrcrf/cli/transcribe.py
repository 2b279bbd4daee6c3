"""`asrcrf transcribe`."""

from pathlib import Path

import asrcrf
from asrcrf.cli.common import Parser, running
from asrcrf.cli.terminal import complain, emit
from asrcrf.errors import InputError
from asrcrf.parallel import map_in_order


def transcribe(arguments: list[str]) -> int:
    """Print the words of each audio file, after the file's stem.

    A file that cannot be read is named, the others are finished, and the exit status is 1.
    """
    parser = Parser("transcribe", transcribe)
    parser.add_argument("model", type=Path, metavar="MODEL", help="such as exp/demo/models/hcrf")
    parser.add_argument("audio", type=Path, nargs="+", metavar="AUDIO", help="WAV, FLAC or SPHERE")
    parser.add_argument("--channel", type=int, metavar="N", help="which of several, from 0")
    parser.add_common_options()
    options = parser.parse_intermixed_args(arguments)

    def attempt(path: Path) -> str | Exception:
        try:
            return recognizer.transcribe(path, channel=options.channel)
        except (InputError, OSError) as error:
            return error

    status = 0
    with running(options):
        recognizer = asrcrf.load(options.model)
        for path, words in zip(options.audio, map_in_order(attempt, options.audio), strict=True):
            if isinstance(words, Exception):
                complain(words)
                status = 1
            else:
                # With a space in it, the stem would read as an id and a word.
                emit(" ".join(["_".join(path.stem.split()), *words.split()]))
    return status
