"""A lattice in Graphviz's dot language."""

from collections.abc import Iterator

from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.search.lattice.paths import forward_backward, viterbi
from asrcrf.search.lattice.scales import UNSCALED, Scales

# Graphviz reads both backslash escapes and HTML entities in a label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def dot_lines(lattices: Lattices, place: int, scales: Scales = UNSCALED) -> Iterator[str]:
    """Nodes show seconds, and arcs their word and posterior. The best path is red."""
    lattice = lattices.select([place])
    scores = scales.scores(lattice)
    posteriors = forward_backward(lattice.graph, *scores).arc
    best = set(viterbi(lattice.graph, *scores).arcs.tolist())
    yield "digraph {"
    yield f"  rankdir=LR; label={_quoted(lattice.ids[0])};"
    for node, (time, is_final) in enumerate(zip(lattice.node_time, lattice.is_final, strict=True)):
        shape = "doublecircle" if is_final else "circle"
        yield f'  {node} [label="{time * lattice.frame_shift:.2f}", shape={shape}];'
    for arc, word in enumerate(lattice.arc_word):
        label = _quoted(f"{lattice.words[word]} {posteriors[arc]:.2f}")
        yield (
            f"  {lattice.arc_source[arc]} -> {lattice.arc_target[arc]} [label={label}, "
            f"penwidth={0.5 + 3 * posteriors[arc]:.1f}, color={'red' if arc in best else 'black'}, "
            f"style={'dashed' if word == EPSILON else 'solid'}];"
        )
    yield "}"


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
