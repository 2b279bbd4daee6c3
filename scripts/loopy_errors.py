"""How far each approximate method is from enumeration on small graphs with loops.

python -m scripts.loopy_errors prints the table in docs/factor-graphs.md.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from asrcrf.search.factors.inference import FactorGraph

GRAPHS = 40
Factors = Mapping[str, tuple[Any, Any]]

_CELLS = np.arange(16).reshape(4, 4)
_GRID = [*np.c_[_CELLS[:, :-1].ravel(), _CELLS[:, 1:].ravel()], *np.c_[:12, 4:16]]
FAMILIES = {
    "4 x 4 grid, weak": (16, _GRID, 0.5),
    "4 x 4 grid, strong": (16, _GRID, 2.0),
    "8 fully linked, weak": (8, list(combinations(range(8), 2)), 0.5),
    "8 fully linked, strong": (8, list(combinations(range(8), 2)), 2.0),
}
METHODS: dict[str, dict[str, Any]] = {
    "tree": {},
    "tree, damping 0.5": {"damping": 0.5},
    "flooding": {"schedule": "flooding"},
    "flooding, damping 0.5": {"schedule": "flooding", "damping": 0.5},
}


def joint_scores(states: Sequence[int], factors: Factors) -> np.ndarray:
    """The score of every assignment, with an axis for each variable."""
    every, joint = np.indices(states, sparse=True), np.zeros(states)
    for variables, scores in factors.values():
        for place, own in enumerate(variables):
            table = scores if np.ndim(scores) == len(own) else scores[place]
            joint += np.asarray(table)[tuple(every[variable] for variable in own)]
    return joint


def marginal(joint: np.ndarray, variables: Sequence[int]) -> np.ndarray:
    probabilities = np.exp(joint - joint.max())
    return np.einsum(probabilities / probabilities.sum(), range(joint.ndim), [*map(int, variables)])


def errors(count: int, links: Any, spread: float, graphs: int = GRAPHS) -> dict[str, np.ndarray]:
    """By method, the means of: the worst marginal's error, log Z's, converged, and best found."""
    random, rows = np.random.default_rng(0), dict[str, list[Any]]()
    for _ in range(graphs):
        factors = {
            "own": (np.arange(count)[:, None], random.normal(size=(count, 2))),
            "links": (links, spread * random.normal(size=(len(links), 2, 2))),
        }
        for name, row in _compare([2] * count, factors):
            rows.setdefault(name, []).append(row)
    return {name: np.mean(own, axis=0) for name, own in rows.items()}


def _compare(states: Sequence[int], factors: Factors) -> Iterator[tuple[str, tuple[Any, ...]]]:
    graph, joint = FactorGraph(states, factors), joint_scores(states, factors)
    truth = np.array([marginal(joint, [variable]) for variable in range(len(states))])
    log_z = np.logaddexp.reduce(joint, axis=None)
    for name, options in METHODS.items():
        found, best = graph.marginals(**options), graph.best(**options)
        error, is_best = np.abs(found.variables - truth).max(), np.isclose(best.score, joint.max())
        yield name, (error, abs(found.log_z - log_z), found.converged, is_best)
    drawn = graph.sample()
    yield "Gibbs", (np.abs(drawn.variables - truth).max(), np.nan, drawn.converged, np.nan)


def main() -> None:
    print("| Graphs | Method | Marginals | log Z | Converged | Best found |\n" + "|---" * 6 + "|")
    for family, shape in FAMILIES.items():
        for method, (error, log_z, converged, best) in errors(*shape).items():
            figures = f"{error:.4f} | {log_z:.4f} | {converged:.0%} | {best:.0%}"
            print(f"| {family} | {method} | {figures.replace('nan%', '').replace('nan', '')} |")


if __name__ == "__main__":
    main()
