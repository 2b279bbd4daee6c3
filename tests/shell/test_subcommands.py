"""Rules that hold for every op in the registry, whatever is added to it."""

import json
import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

from asrcrf.errors import InputError
from asrcrf.pipeline.planner import plan_recipe
from asrcrf.stages.artifacts import CODECS, codec_of
from asrcrf.stages.declaration import Options, Stage, stage_of
from asrcrf.stages.registry import OPS
from asrcrf.stages.settings import REQUIRED, spell

RESERVED = {"config", "jobs", "allow-commands", "verbose", "print-args", "help", "output"}
# What Kaldi keeps in tables.
TABLES = {
    "Recordings", "Features", "FeatureStream", "CmvnStats", "Transcripts", "Speakers",
    "Alignments", "Lattices", "LatticeStream", "LatticeSource",
}  # fmt: skip


class Called(Exception):
    pass


@pytest.fixture
def called_with(asrcrf, monkeypatch):
    """The inputs and options that a command hands to its stage. An input is just its name."""

    def stop(self, inputs, values):
        given = {name: list(artifacts.values()) for name, artifacts in inputs.items()}
        raise Called(given, {name: values[name] for name in self.options.settings})

    def call(op, *arguments):
        for kind in {wanted.kind for wanted in stage_of(op).inputs.values()}:
            module, _, name = CODECS[kind].partition(":")
            codec = replace(codec_of(kind), load=str)
            codec = replace(codec, read_specifier=codec.read_specifier and str)
            monkeypatch.setattr(pkgutil.resolve_name(module), name, codec)
        with pytest.raises(Called) as called:
            asrcrf(op, *arguments)
        return called.value.args

    monkeypatch.setattr(Stage, "call", stop)
    return call


def candidates(setting):
    kind, default, limits = setting.item_type, setting.default, setting.option
    if get_origin(kind) is Literal:
        return list(map(spell, get_args(kind)))
    if kind in (int, float):
        near = [default + 1, default // 2] if isinstance(default, int | float) else []
        return [spell(kind(each)) for each in (*near, limits.minimum or 1, limits.maximum or 2)]
    return ["true", "false"] if kind is bool else [str(Path("file").absolute()), "a=b"]


def unusual_options(stage):
    """Text for as many options as can leave their defaults together."""
    Path("file").touch()
    settings = stage.options.settings
    texts = {
        name: candidates(each)[0] for name, each in settings.items() if each.default is REQUIRED
    }
    for name, setting in settings.items():
        for text in candidates(setting):
            try:
                values = {
                    key: settings[key].parse(each) for key, each in (texts | {name: text}).items()
                }
                stage.options.arguments(values)
            except InputError:
                continue
            if values[name] != setting.default:
                texts[name] = text
                break
    return texts


def command_line(stage, source):
    """Arguments that give `source(name, kind)` to each input, and name an output."""
    arguments = []
    for name, wanted in stage.inputs.items():
        text = "label=" * (wanted.shape == "mapping") + source(name, wanted.kind)
        is_positional = wanted.required and wanted.shape == "one"
        arguments.append(text if is_positional else f"--{name.replace('-', '_')}={text}")
    return arguments + ["out"] * (not stage.prints)


def a_file(name, kind):
    (path := Path(f"{name}.in").absolute()).touch()
    return str(path)


@pytest.mark.parametrize("op", OPS)
def test_a_subcommand_gets_what_its_recipe_op_gets(called_with, op):
    stage = stage_of(op)
    options = unusual_options(stage)
    inputs = {}
    for name, wanted in stage.inputs.items():
        path = a_file(name, wanted.kind)
        inputs[name] = {"one": path, "list": [path], "mapping": {"label": path}}[wanted.shape]
    recipe = {
        "stages": {"it": {"op": op, "in": inputs, "with": options}},
        "outputs": {"it": f"it.{next(iter(stage.outputs))}".rstrip(".")},
    }
    Path("recipe.yaml").write_text(json.dumps(recipe))
    step = plan_recipe("recipe.yaml", {}).outputs["it"].step
    expected = {link.input: [str(link.source)] for link in step.links}, dict(step.values)

    arguments = command_line(stage, a_file)
    spelled = [f"--{name}={text}" for name, text in options.items()]
    Path("a.conf").write_text("".join(f"{option}  # why\n" for option in spelled))
    as_kaldi_allows = [
        f"--{name.upper().replace('-', '_')}={text}" for name, text in options.items()
    ]
    assert called_with(op, *spelled, *arguments) == expected
    assert called_with(op, *arguments, *as_kaldi_allows, "--verbose=1", "--print-args") == expected
    assert called_with(op, "--config=a.conf", *arguments) == expected


@pytest.mark.parametrize("op", OPS)
def test_a_subcommand_takes_specifiers_for_all_that_kaldi_keeps_in_tables(called_with, op):
    stage = stage_of(op)

    def source(name, kind):
        return f"ark,s,cs:cat {name} |" if kind in TABLES else a_file(name, kind)

    arguments = command_line(stage, source)
    if stage.prints:
        arguments.append("ark,t:-")
    elif (kind := stage.outputs.get("")) in TABLES:
        assert codec_of(kind).write_specifier
        arguments[-1] = "ark,t:| gzip > out.gz"
    options = [f"--{name}={text}" for name, text in unusual_options(stage).items()]
    inputs, _ = called_with(op, *options, *arguments)
    assert inputs == {name: [source(name, each.kind)] for name, each in stage.inputs.items()}


@pytest.mark.parametrize("op", OPS)
def test_no_two_arguments_of_a_subcommand_share_a_name(op):
    stage = stage_of(op)
    codec = codec_of(stage.outputs[""]) if "" in stage.outputs else None
    writer = codec and (codec.show if stage.prints else codec.write_specifier)
    assert writer or not stage.prints
    names = [*stage.inputs, *stage.options.settings, *(Options(writer).settings if writer else ())]
    assert len({*names, *RESERVED}) == len(names) + len(RESERVED)
