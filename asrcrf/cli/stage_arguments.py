"""The command line of a stage, made from its declaration.

Required single inputs are positional and the output comes last. Other inputs are options.
"""

import argparse
from collections.abc import Mapping

from asrcrf.cli import kaldi_options
from asrcrf.cli.common import Parser
from asrcrf.errors import unknown
from asrcrf.stages.artifacts import codec_of
from asrcrf.stages.declaration import Stage
from asrcrf.stages.settings import Setting

_COMMON = ("config", "jobs", "device", "allow-commands", "verbose", "print-args", "help")


def parse_arguments(
    stage: Stage, settings: Mapping[str, Setting], arguments: list[str]
) -> argparse.Namespace:
    parser = Parser(stage.op, stage.function)
    positionals, optional = [], []
    for name, wanted in stage.inputs.items():
        described = _described(wanted.kind)
        if wanted.required and wanted.shape == "one":
            parser.add_argument(name, nargs=1, type=_filled, metavar=name.upper(), help=described)
            positionals.append(name.upper())
        else:
            parser.add_argument(
                f"--{name}",
                dest=name,
                action="append",
                type=_filled,
                required=wanted.required,
                metavar="NAME=PATH" if wanted.shape == "mapping" else "PATH",
                help=described if wanted.shape == "one" else f"{described}; repeat for each",
            )
            optional.append(name)
    if stage.prints:
        described = "ark,t:FILE, in place of standard output"
        parser.add_argument("output", nargs="?", type=_filled, metavar="OUTPUT", help=described)
    else:
        kind = stage.outputs.get("")
        described = _described(kind) if kind else f"a folder for {', '.join(stage.outputs)}"
        parser.add_argument("output", type=_filled, metavar="OUTPUT", help=described)
    positionals.append("[OUTPUT]" if stage.prints else "OUTPUT")
    parser.usage = " ".join(["%(prog)s [OPTION ...]", *positionals])
    kaldi_options.add_options(parser, settings)
    parser.add_common_options()

    others = [*optional, *_COMMON]
    flags = [f"--{name}" for name in (*settings, *others)]
    arguments = list(kaldi_options.respelled(arguments, settings, others))
    for flag in (argument.partition("=")[0] for argument in arguments):
        if flag.startswith("--") and flag not in (*flags, "--"):
            parser.error(unknown("option", flag, flags))
    return parser.parse_intermixed_args(arguments)


def _filled(argument: str) -> str:
    if not argument:
        raise argparse.ArgumentTypeError("is empty")
    return argument


def _described(kind: str) -> str:
    return f"{kind}: a path{' or a Kaldi specifier' if codec_of(kind).is_specifier else ''}"
