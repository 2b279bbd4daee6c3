"""What a run leaves for its user: results.json, the scored texts, models and named outputs."""

import json
from collections.abc import Iterator
from typing import Any

from asrcrf.data.stored import read_stored
from asrcrf.pipeline.cache import Cache
from asrcrf.pipeline.plan import Output, Plan, lineage
from asrcrf.pipeline.workspace import Workspace

Row = dict[str, Any]

_RESULTS = "results.json"
_TOTALS = ("unit", "errors", "tokens", "rate")
_DETAILS = ("interval", "substitutions", "deletions", "insertions")


def places(plan: Plan) -> Iterator[str]:
    """Everything that `publish` may write."""
    if plan.systems:
        yield _RESULTS
    yield from (place for place, _, _ in _copies(plan))


def publish(plan: Plan, cache: Cache, workspace: Workspace) -> list[Row]:
    """Copy out all that is up to date. A system that is not gets no rows, so none is stale."""
    for place, output, needs in _copies(plan):
        if all(cache.find(needed.step) for needed in needs):
            workspace.publish(place, cache.path(output))
    rows = [
        row
        for name, system in plan.systems.items()
        if all(map(cache.find, system.steps()))
        for set_name, score in system.scores.items()
        if (row := _row(name, set_name, score, cache))
    ]
    if plan.systems:
        with workspace.temporary() as folder:
            text = json.dumps(rows, indent=1, ensure_ascii=False)
            (folder / _RESULTS).write_text(text + "\n", encoding="utf-8")
            workspace.publish(_RESULTS, folder / _RESULTS)
    return rows


def listed_systems(workspace: Workspace) -> set[str]:
    try:
        return {row["system"] for row in json.loads((workspace.folder / _RESULTS).read_bytes())}
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return set()


def _copies(plan: Plan) -> Iterator[tuple[str, Output, tuple[Output, ...]]]:
    """Each place, what is copied there, and what must be ready first."""
    for name, system in plan.systems.items():
        needs = (system.model, *system.scores.values())
        yield f"models/{name}", system.model, needs
        for set_name, score in system.scores.items():
            yield _score_place(name, set_name), score, needs
    for name, output in plan.outputs.items():
        yield f"outputs/{name}", output, (output,)


def _score_place(system: str, set_name: str) -> str:
    return f"scores/{system}/{set_name}"


def _row(system: str, set_name: str, score: Output, cache: Cache) -> Row | None:
    """A set with no utterances, such as a test set that the user does not have, gets no row."""
    summary, _ = read_stored(cache.path(score), "score")
    if not summary["utterances"]:
        return None
    cpu_seconds = sum(cache.entry(step).record.cpu_seconds for step in lineage([score.step]))
    place = _score_place(system, set_name)
    return {
        "system": system,
        "set": set_name,
        **{key: summary[key] for key in _TOTALS},
        "cpu_seconds": round(cpu_seconds, 3),
        "ref": f"{place}/ref.txt",
        "hyp": f"{place}/hyp.txt",
        **{key: summary[key] for key in _DETAILS},
    }
