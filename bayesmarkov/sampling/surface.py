"""The log-likelihood alone, as a function of a position in a `Chart`.

A climb takes few evaluations, so the graph runs in NumPy around the kernel and is not compiled.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.gradient import disconnected_grad

from ..binding.likelihood import Likelihood
from ..priors.parameter import lifted
from ..tensor.fused import FusedLikelihood
from .chart import Chart
from .draws import BUILDING
from .graph import double_precision, recursion_inputs

# PyTensor's own BLAS calls would make it search for a library with the C compiler.
_IN_NUMPY = Mode("py", "fast_compile").excluding("BlasOpt")


class Point(NamedTuple):
    position: np.ndarray
    height: float  # the log-likelihood; -inf where it or its gradient is undefined
    gradient: np.ndarray
    fewest: float  # the expected number of steps in the rarest hidden state


class Surface:
    def __init__(self, likelihood: Likelihood, chart: Chart) -> None:
        model = likelihood.model
        with BUILDING, double_precision():
            position = pt.dvector()
            values = {name: lifted(pt, name, x) for name, x in model.constants.items()}
            values |= chart.values(pt, position)
            values |= model.derived(pt, values)
            counted = likelihood.counted_term(pt, values)
            height = linear = pt.as_tensor(0.0 if counted is None else counted, dtype="float64")
            fewest = pt.as_tensor(np.inf)
            if inputs := recursion_inputs(likelihood, values):
                inputs = tuple(map(pt.as_tensor, inputs))
                each, *slopes = FusedLikelihood(model.space.size)(*inputs)
                height, fewest = height + (each * inputs[-1]).sum(), slopes[2].sum(0).min()
                # A function with the same gradient, which the kernel gives for each table.
                for i, slope in zip((0, 1, 3), slopes, strict=True):
                    linear += (inputs[i] * disconnected_grad(slope)).sum()
            gradient = pytensor.grad(linear, position, disconnected_inputs="ignore")
            self._function = pm.pytensorf.compile(
                [position],
                [height, gradient, fewest],
                mode=_IN_NUMPY,
                on_unused_input="ignore",
            )

    def __call__(self, position: np.ndarray) -> Point:
        with np.errstate(all="ignore"):
            height, gradient, fewest = self._function(position)
        if not (np.isfinite(height) and np.isfinite(gradient).all()):
            return Point(position, -np.inf, np.zeros_like(position), 0.0)
        return Point(position, float(height), gradient, float(fewest))
