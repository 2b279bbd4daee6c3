"""Let a transcript's graph pass over sound that the transcript does not account for."""

import numpy as np

from asrcrf.search.arcs import NONE, WORD_END, arc_columns
from asrcrf.search.graph import Graph


def with_filler(graph: Graph, column: int, entry_weight: float) -> Graph:
    """Add a loop that reads `column`, before the first word and after each."""
    arcs = graph.arcs.copy()
    gaps = np.union1d(arcs["target"][0], arcs["target"][arcs["marks"] & WORD_END != 0])
    # Loops come just after the start, as an arc that takes no time must lead to a higher node.
    loops, gaps = np.arange(len(gaps)) + 1, gaps + len(gaps)
    arcs["source"][arcs["source"] > 0] += len(loops)
    arcs["target"] += len(loops)
    columns = np.insert(graph.column, 1, np.full(len(loops), column))
    arcs = np.concatenate(
        [
            arcs,
            arc_columns(gaps, target=loops, weight=entry_weight),
            arc_columns(loops, target=loops),
            arc_columns(loops, target=gaps),
        ]
    )
    return Graph(arcs[np.lexsort((columns[arcs["target"]] == NONE, arcs["source"]))], columns)
