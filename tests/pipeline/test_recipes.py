import re
from pathlib import Path

import pytest

from asrcrf.errors import InputError, UsageError
from asrcrf.pipeline.plan import lineage
from asrcrf.pipeline.planner import plan_recipe


@pytest.fixture
def plan(write):
    def plan(text, assignments=None):
        return plan_recipe(str(write("recipe.yaml", text)), assignments or {})

    return plan


def steps(plan):
    return {step.name: step for step in lineage(output.step for output in plan.outputs.values())}


def sources(step):
    return {str(link): str(link.source) for link in step.links}


@pytest.mark.parametrize(
    ("written", "option", "value"),
    [
        ("1e-3", "rate", 0.001),
        ("1.0e3", "rate", 1000.0),
        ('""', "rate", None),
        ("011", "times", 11),
        ("no", "text", "no"),
        ("011", "text", "011"),
        ("1_2", "text", "1_2"),
        ("null", "text", "null"),
        ("True", "loud", True),
        ('[on, off, "#0", "!SIL", "a,b"]', "words", ("on", "off", "#0", "!SIL", "a,b")),
    ],
)
def test_values_take_their_type_from_the_option(plan, written, option, value):
    planned = plan(f"stages:\n  a:\n    op: say\n    with:\n      {option}: {written}\n")
    assert steps(planned)["a"].values[option] == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("with:\n      text: #0", "line 6: a value is missing; put quotes"),
        ("with: {text: !SIL }", "line 5: .*!SIL.*put quotes"),
        ("with: {text: !!python/object/apply:os.getcwd []}", "line 5: .*tag"),
        ("with: {times: 1, times: 2}", "line 5: duplicate key 'times'"),
        ("with: {tims: 1}", "line 5: unknown option of say 'tims'; did you mean 'times'"),
        ("with: {times: 1.5}", "line 5: times must be a whole number"),
        ("with: {times: 0}", "at least 1"),
        ("with: {times: 100}", "at most 99"),
        ("with: {rate: nan}", "finite"),
        ("with: {loud: maybe}", "true or false"),
        ("with: {style: fancy}", "one of plain, odd"),
        ("with: {text: [a]}", "one value, not a list"),
        ("with: {low: 21}", "line 4: low is above high"),
        ("with: {source: nowhere}", "line 5: source: there is no file"),
        ("with: {text: $txt}", "line 5: unknown variable 'txt'"),
        ("wiht: {}", "line 5: unknown key 'wiht'; did you mean 'with'"),
        ("preset: mfc", "did you mean 'mfcc'"),
        ("with: {text: a", "not valid YAML"),
        ("\twith: {}", "indent with spaces"),
    ],
)
def test_a_bad_option_is_named_with_its_line(plan, line, message):
    with pytest.raises(InputError, match=message):
        plan(f"stages:\n  fine: {{op: say}}\n  a:\n    op: say\n    {line}\n")


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("b: {op: pak}", "did you mean 'pack'"),
        ("b: {op: pack}", "needs the input note"),
        ("b: {op: fail}", "needs the option how"),
        ("b: {op: pack, in: {note: helo}}", "unknown stage 'helo'; did you mean 'hello'"),
        ("b: {op: pack, in: {note: hello.x}}", "has one output"),
        ("b: {op: pack, in: {note: two}}", "two.first"),
        ("b: {op: pack, in: {note: two.second}}", "takes Note, but two.second gives Box"),
        ("b: {op: pack, in: {note: ./absent}}", "no file or folder"),
        ("b: {op: join, in: {notes: [b]}}", "cycle: b needs b"),
        ("b: {use: recipe.yaml}", "includes itself"),
        ("../b: {op: say}", "cannot be a name"),
        ("hello: {op: say}", "duplicate key 'hello', also on line 3"),
    ],
)
def test_even_an_unused_stage_is_checked(plan, stage, message):
    with pytest.raises(InputError, match=f"line 5: .*{message}"):
        plan(f"""
            outputs: {{result: hello}}
            stages:
              hello: {{op: say}}
              two: {{op: halve, in: {{note: hello}}}}
              {stage}
        """)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)
)
LONG_CHAIN = "stages:\n" + "".join(
    f"  s{n}: {{op: join, in: {{notes: s{n + 1}}}}}\n" for n in range(1500)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIAS_BOMB, "more than 20,000 values"),
        ("a: " + "[" * 100_000, "nested more than 20 deep"),
        ("a: &a [*a]", "no earlier anchor"),
        ("# padding\n" * 100_000, "too long"),
        (LONG_CHAIN, "chained too deep"),
        ("", "one YAML document"),
        ("vars: {}", "no stages"),
        ("vars: {a: $b, b: $a}\nstages: {s: {op: say, with: {text: $a}}}", "in terms of itself"),
    ],
    ids=range(8),
)
def test_a_recipe_past_the_limits_is_refused(plan, text, message):
    with pytest.raises(InputError, match=message):
        plan(text)


def test_groups_that_multiply_are_refused(plan, write):
    write("g0.yaml", "stages: {a: {op: say}}")
    for depth in range(1, 30):
        use = f"{{use: g{depth - 1}.yaml}}"
        write(f"g{depth}.yaml", f"stages: {{a: {use}, b: {use}}}")
    with pytest.raises(InputError, match="more than 2,000 stages"):
        plan("stages: {a: {use: g29.yaml}}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_the_same(encoding):
    text = "stages:\r\n  a: {op: say, with: {text: café}}\r\n"
    Path("recipe.yaml").write_bytes(text.encode(encoding))
    assert steps(plan_recipe("recipe.yaml", {}))["a"].values["text"] == "café"


def test_bytes_that_are_not_utf8_are_named():
    Path("recipe.yaml").write_bytes("vars: {a: café}\n".encode("latin-1"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        plan_recipe("recipe.yaml", {})


VARIABLES = """
    vars:
      text: {help: what to say}
      times: ""
      note: {default: a}
      voice: {default: soft, choices: [soft, loud]}
    stages:
      a: {op: say, with: {text: $text, times: $times}}
      b: {op: say, with: {loud: true}}
      c:
        op: pack
        in:
          note: $note
          extra: {$voice: {soft: a, loud: b}}
"""


def test_variables_have_defaults_and_may_be_left_out(plan):
    planned = steps(plan(VARIABLES, {"text": "$5"}))
    assert (planned["a"].values["text"], planned["a"].values["times"]) == ("$5", 1)
    assert sources(planned["c"]) == {"note": "a", "extra": "a"}


def test_a_typed_input_is_a_path_and_a_choice_selects_a_stage(plan, write):
    write("b", "a file with a stage's name")
    planned = steps(plan(VARIABLES, {"text": "x", "note": "b", "voice": "loud"}))
    assert [link.source for link in planned["c"].links][0] == Path("b")  # noqa: RUF015
    assert list(planned["c"].parents()) == [planned["b"]]


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ({}, r"needs the variable text \(what to say\)"),
        ({"txt": "x"}, "did you mean 'text'"),
        ({"text": "x", "voice": "shrill"}, "one of soft, loud"),
        ({"text": "x", "times": "many"}, "whole number"),
        ({"text": "x", "a.times": "0"}, "at least 1"),
        ({"text": "x", "a.tims": "2"}, "did you mean 'times'"),
        ({"text": "x", "z.times": "2"}, "unknown stage 'z'"),
    ],
)
def test_the_command_line_obeys_the_same_schema(plan, assignments, message):
    with pytest.raises(UsageError, match=message):
        plan(VARIABLES, assignments)


def test_paths_in_a_recipe_start_at_its_folder(write):
    write("sub/notes/a.txt", "x")
    write(
        "sub/recipe.yaml",
        "vars: {root: ./notes}\nstages: {a: {op: pack, in: {note: $root/a.txt}}}",
    )
    (link,) = steps(plan_recipe("sub/recipe.yaml", {}))["a"].links
    assert link.source == Path("sub/notes/a.txt")


def test_a_group_is_used_twice_and_sees_its_callers_variables(plan, write):
    write(
        "group.yaml",
        """
        vars: {note: , extra: }
        stages: {box: {op: pack, in: {note: $note, extra: $extra}}}
        outputs: {packed: box}
        """,
    )
    planned = plan("""
        vars: {extra: box}
        stages:
          box: {op: say}
          two: {op: halve, in: {note: box}}
          left: {use: group.yaml, with: {note: two.first}}
          right: {use: group.yaml, with: {note: box}}
        outputs: {left: left.packed, right: right.packed}
    """)
    assert sources(steps(planned)["left.box"]) == {"note": "two.first", "extra": "box"}
    assert sources(steps(planned)["right.box"]) == {"note": "box", "extra": "box"}


def test_a_star_sets_an_option_in_every_group(plan, write):
    write("group.yaml", "stages: {box: {op: say}}\noutputs: {box: box}")
    text = """
        stages: {box: {op: say}, inbox: {op: say}, a: {use: group.yaml}, b: {use: group.yaml}}
        outputs: {box: box, inbox: inbox, a: a.box, b: b.box}
    """
    planned = steps(plan(text, {"b.box.times": "3", "*.box.times": "2"}))
    times = {name: step.values["times"] for name, step in planned.items()}
    assert times == {"box": 2, "a.box": 2, "b.box": 3, "inbox": 1}
    with pytest.raises(InputError, match="unknown stage"):
        plan(text, {"*.ox.times": "2"})


def test_a_recipe_builds_on_a_base_and_replaces_a_stage(plan, write):
    write(
        "base.yaml",
        """
        vars: {note: , weight: 0}
        stages:
          extra: {op: say}
          box: {op: pack, in: {note: $note, extra: extra}, with: {weight: $weight}}
        """,
    )
    text = """
        base: {use: base.yaml, with: {note: mine}}
        stages:
          mine: {op: say}
          extra: {op: say, with: {text: replaced}}
    """
    planned = steps(plan(text, {"weight": "2"}))
    assert sources(planned["box"]) == {"note": "mine", "extra": "extra"}
    assert (planned["extra"].values["text"], planned["box"].values["weight"]) == ("replaced", 2)
    with pytest.raises(UsageError, match="unknown variable 'note'"):
        plan(text, {"note": "bound by the recipe"})


def test_the_outermost_setting_of_an_option_wins(plan, write):
    write("preset.yaml", "{text: preset, times: 2, rate: 2, low: 2, high: 12}")
    write(
        "group.yaml",
        """
        stages: {a: {op: say, preset: preset.yaml, with: {times: 3, rate: 3, low: 3, high: 13}}}
        set: {a.rate: 4, a.low: 4, a.high: 14}
        """,
    )
    planned = plan(
        "stages: {g: {use: group.yaml}}\nset: {g.a.low: 5, g.a.high: 15}", {"g.a.high": "16"}
    )
    values = steps(planned)["g.a"].values
    assert [values[name] for name in ("text", "times", "rate", "low", "high")] == [
        "preset",
        3,
        4,
        5,
        16,
    ]


def test_an_optional_stage_takes_those_that_need_it_with_it(plan):
    text = """
        vars: {more: ""}
        stages:
          always: {op: say}
          maybe: {op: say, if: $more}
          needs: {op: pack, in: {note: maybe}}
          likes: {op: pack, in: {note: always, extra: maybe}}
    """
    assert list(steps(plan(text))) == ["always", "likes"]
    assert list(steps(plan(text, {"more": "true"}))) == ["always", "maybe", "needs", "likes"]


@pytest.mark.parametrize(("lm", "estimated"), [("flat", False), ("bigram", True)])
def test_an4_estimates_a_language_model_only_when_asked(lm, estimated):
    systems = plan_recipe("an4", {"lm": lm}).systems
    needed = {step.name: step for step in systems["hcrf"].steps()}
    assert ("ngram" in needed) == estimated
    assert systems["hcrf"].scores["test"].step.values["replace"] == ("OH=O",)


@pytest.mark.parametrize("recipe", ["demo", "an4"])
def test_no_shipped_model_depends_on_the_test_set(recipe):
    for system in plan_recipe(recipe, {}).systems.values():
        used = {str(link.source) for step in lineage([system.model.step]) for link in step.links}
        assert f"{recipe}.dev" in used
        assert f"{recipe}.test" not in used


def test_the_documented_recipes_pass_the_checks(plan, write):
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    estimating, on_plp = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert list(plan(estimating, {"train": str(write("text", "u a\n"))}).outputs) == ["lm", "fit"]
    ops = {step.stage.op for step in plan(on_plp).systems["hmm"].steps()}
    assert "plp" in ops and "mfcc" not in ops
