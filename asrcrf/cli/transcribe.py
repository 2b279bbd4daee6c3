"""`asrcrf transcribe`."""

from pathlib import Path

import asrcrf
from asrcrf.cli.annotations import Output, add_options
from asrcrf.cli.common import Parser, running
from asrcrf.cli.destination import require_replaceable, write_whole
from asrcrf.data.annotation import Annotation
from asrcrf.data.batch import Item, find_items
from asrcrf.errors import InputError
from asrcrf.recognition.batches import attempts, recording_of


def transcribe(arguments: list[str]) -> int:
    """Print the words of each audio file, after the file's stem.

    A file that cannot be read is named, the others are finished, and the exit status is 1.
    """
    parser = Parser("transcribe", transcribe)
    parser.add_argument("model", type=Path, metavar="MODEL", help="such as exp/demo/models/hcrf")
    parser.add_argument(
        "audio", type=Path, nargs="*", metavar="AUDIO", help="a file, a folder or a data directory"
    )
    add_options(parser, "text")
    parser.add_argument("--lm", type=Path, metavar="FILE", help="an ARPA file, for a new domain")
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="keep the model that --lexicon and --lm make"
    )
    options = parser.parse_intermixed_args(arguments)
    if not options.audio and not options.save:
        parser.error("the following arguments are required: AUDIO")
    if options.save:
        require_replaceable(options.save)

    def hear(item: Item) -> Annotation | str:
        recording = recording_of(item, options.channel)
        if options.format == "text" and options.tier == "words":
            return model.transcribe(recording)
        return model.annotate(recording)

    with running(options):
        problems: list[InputError] = []
        items = find_items(options.audio, problems)
        model = asrcrf.load(options.model, lexicon=options.lexicon, lm=options.lm)
        output = Output(options, items, model.tier_names, problems)
        if options.save:
            write_whole(options.save, model.save)
        with output.progress():
            return output.deliver(attempts(hear, output.writable(items)))
