"""`asrcrf align`."""

from pathlib import Path

import asrcrf
from asrcrf.cli.annotations import Output, add_options
from asrcrf.cli.common import Parser, running
from asrcrf.data.batch import find_items, with_texts
from asrcrf.errors import InputError
from asrcrf.recognition.batches import alignments


def align(arguments: list[str]) -> int:
    """Find when each word and phone of a transcript was spoken.

    Without TEXT, each recording's transcript is the .lab, .txt or .TextGrid file of its name.
    A recording that cannot be aligned is named, the others are finished, and the exit status is 1.
    """
    parser = Parser("align", align)
    parser.add_argument("model", type=Path, metavar="MODEL", help="such as exp/demo/models/hmm")
    parser.add_argument(
        "audio", type=Path, metavar="AUDIO", help="a file, a folder or a data directory"
    )
    parser.add_argument(
        "text", type=Path, nargs="?", metavar="TEXT", help="a transcript, or a folder of them"
    )
    add_options(parser, "ctm")
    parser.add_argument("--text-tier", metavar="NAME", help="the TextGrid tier with the words")
    options = parser.parse_intermixed_args(arguments)
    with running(options):
        problems: list[InputError] = []
        items = find_items([options.audio], problems)
        items = with_texts(items, options.audio, options.text, options.text_tier)
        model = asrcrf.load(options.model)
        output = Output(options, items, model.tier_names, problems)
        choices = options.channel, options.lexicon, options.text_tier
        with output.progress():
            return output.deliver(alignments(model, output.writable(items), *choices))
