import numpy as np
import pytest

from asrcrf.cli import main
from asrcrf.data.lattice_assembly import LatticeArrays, lattices_from

WORDS = ("<eps>", "a", "b", "c", "d")


def _random_arrays(rng):
    """Shuffled nodes and arcs, with dead ends, several endings, and now and then no path."""
    nodes, arcs = rng.integers(1, 8), rng.integers(0, 18)
    ends = np.sort(rng.integers(0, nodes, (arcs, 2)))
    source, target = ends[ends[:, 0] < ends[:, 1]].T
    times, name = np.cumsum(rng.integers(0, 4, nodes)), rng.permutation(nodes)
    finals = np.where(rng.random(nodes) < 0.5, rng.normal(size=(2, nodes)), np.inf)
    frames = times[target] - times[source]
    return LatticeArrays(
        name[source],
        name[target],
        rng.integers(0, len(WORDS), len(source)),
        *rng.normal(size=(2, len(source))).astype(np.float32),
        frames,
        *finals.astype(np.float32),
        transitions=rng.integers(1, 1000, frames.sum()),
        start=name[0],
    )


@pytest.fixture(scope="session")
def drafts():
    rng = np.random.default_rng(0)
    return {f"u{number:03}": _random_arrays(rng) for number in range(120)}


@pytest.fixture(scope="session")
def lattices(drafts):
    return lattices_from(drafts, WORDS, frame_shift=0.01, word_aligned=True)


@pytest.fixture(scope="session")
def every_path():
    """List a lattice's paths as (arcs, last node)."""

    def paths(lattices, place):
        start, end = lattices.first_node[place : place + 2]
        stack = [((), start)] if start < end else []
        while stack:
            arcs, node = stack.pop()
            if lattices.final_graph[node] < np.inf:
                yield list(arcs), node
            for arc in np.flatnonzero(lattices.arc_source == node):
                stack.append(((*arcs, arc), lattices.arc_target[arc]))

    return paths


@pytest.fixture(scope="session")
def assert_same_paths(every_path):
    """Compare two sets by their paths' words, costs and transition ids, or else frames."""

    def contents(lattices, place, ids):
        for arcs, node in every_path(lattices, place):
            starts, frames = lattices.arc_first_transition[arcs], lattices.arc_frames[arcs]
            runs = [lattices.transitions[a : a + n] for a, n in zip(starts, frames, strict=True)]
            yield (
                tuple(lattices.words[word] for word in lattices.arc_word[arcs] if word),
                [number for run in runs for number in run] if ids else [],
                lattices.arc_graph[arcs].sum(dtype=float) + lattices.final_graph[node],
                lattices.arc_acoustic[arcs].sum(dtype=float) + lattices.final_acoustic[node],
            )

    def check(one, other, ids=True):
        assert one.ids == other.ids
        for place in range(len(one)):
            found, wanted = (sorted(contents(side, place, ids)) for side in (one, other))
            assert [path[:2] for path in found] == [path[:2] for path in wanted]
            # Kaldi's text has six digits.
            costs = [[path[2:] for path in side] for side in (found, wanted)]
            np.testing.assert_allclose(*costs, rtol=2e-5, atol=1e-5)

    return check


@pytest.fixture
def command(capsys):
    """Run asrcrf, check its status, and return its lines of output, or else its complaint."""

    def run(*arguments, status=0):
        found = main([*map(str, arguments)])
        output, run.messages = capsys.readouterr()
        assert found == status, run.messages
        return " ".join(run.messages.split()) if status else output.splitlines()

    return run
