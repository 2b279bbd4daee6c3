"""Minimisers of a function of one flat float64 vector.

An objective maps weights to `(loss, gradient)`. It leaves the weights alone and returns a new
gradient each time. A loss of +inf rejects the step that led there, and its gradient is not read.
"""

from asrcrf.training.optimisers.conjugate import conjugate_gradient
from asrcrf.training.optimisers.descent import Minimum, Objective, Point, Stop, Stopping, descend
from asrcrf.training.optimisers.quasi_newton import lbfgs

__all__ = [
    "Minimum",
    "Objective",
    "Point",
    "Stop",
    "Stopping",
    "conjugate_gradient",
    "descend",
    "lbfgs",
]
