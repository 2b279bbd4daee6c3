"""How a lattice's two costs make one score."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.errors import InputError
from asrcrf.options import Option

MAX_SCALE = 1e6


@dataclass(frozen=True)
class Scales:
    """cost = lm_scale * graph + acoustic_scale * acoustic + word_ins_penalty for each word."""

    acoustic_scale: Annotated[float, Option("Weight of the acoustic costs", 0, MAX_SCALE)] = 1.0
    lm_scale: Annotated[float, Option("Weight of the graph costs", 0, MAX_SCALE)] = 1.0
    word_ins_penalty: Annotated[float, Option("Cost of each word", -MAX_SCALE, MAX_SCALE)] = 0.0
    inv_acoustic_scale: Annotated[
        float, Option("The LM weight: divides the acoustic costs", 1 / MAX_SCALE, MAX_SCALE)
    ] = 1.0

    def __post_init__(self) -> None:
        if self.acoustic_scale != 1 and self.inv_acoustic_scale != 1:
            raise InputError("set either acoustic-scale or inv-acoustic-scale, not both")

    def scores(self, lattices: Lattices) -> tuple[np.ndarray, np.ndarray]:
        """(arcs,) and (nodes,): minus the cost of each arc, and of ending at each node."""
        graph, acoustic, final_graph, final_acoustic = self._costs(lattices)
        return -(graph + acoustic), -(final_graph + final_acoustic)

    def apply(self, lattices: Lattices) -> Lattices:
        """The lattices with these scales built into their costs."""
        graph, acoustic, final_graph, final_acoustic = self._costs(lattices)
        return replace(
            lattices,
            arc_graph=graph,
            arc_acoustic=acoustic,
            final_graph=final_graph,
            final_acoustic=final_acoustic,
        )

    def _costs(self, lattices: Lattices) -> tuple[np.ndarray, ...]:
        lm, acoustic = np.array([self.lm_scale, self.acoustic_scale / self.inv_acoustic_scale])
        final_graph = np.full(len(lattices.final_graph), np.inf)
        np.multiply(lm, lattices.final_graph, out=final_graph, where=lattices.is_final)
        return (
            lm * lattices.arc_graph + self.word_ins_penalty * (lattices.arc_word != EPSILON),
            acoustic * lattices.arc_acoustic,
            final_graph,
            acoustic * lattices.final_acoustic,
        )


UNSCALED = Scales()
