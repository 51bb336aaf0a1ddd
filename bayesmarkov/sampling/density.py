"""A PyMC model as functions of one unconstrained vector."""

import warnings
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable, optdb
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph, graph_replace, vectorize_graph
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import graph_inputs

from ..binding.model import BoundModel
from ..kernels.threads import streamed
from ..priors.parameter import Values
from ..priors.sticks import ShortTails
from ..tensor.lowering import lowered
from ..tensor.tape import Program

_WORTH_THREADS = 50_000
_UNCOMPILED = Mode("py", optimizer=None)
_REWRITES = RewriteDatabaseQuery(
    include=[
        "merge",
        "useless",
        "canonicalize",
        "stabilize",
        "local_check_parameter_to_ninf_switch",
        "bayesmarkov_fuse_likelihood",
    ],
    exclude=["cxx_only", "BlasOpt", "fusion", "inplace"],
)


@lru_cache(maxsize=32)
def _with_gradient(frozen: FrozenFunctionGraph, n_unknowns: int) -> FunctionGraph:
    """The data are inputs of the graph, so that all fits of a kind share this work."""
    graph = frozen.unfreeze()
    logp = rewrite_pregrad(graph.outputs[0])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SplineWrapper")  # pm.Interpolated's style of gradient
        gradient = pytensor.grad(logp, graph.inputs[:n_unknowns])
    graph = FunctionGraph(graph.inputs, [logp, *gradient])
    optdb.query(_REWRITES).rewrite(graph)
    return graph


class Density:
    """The log posterior density with its gradient, and the maps between positions and values."""

    def __init__(self, model: pm.Model, bound: BoundModel, example: Values) -> None:
        self._bound = bound
        self._variables = model.value_vars
        self._free_names = [rv.name for rv in model.free_RVs]
        self.has_spikes = any(isinstance(x, ShortTails) for x in model.rvs_to_transforms.values())
        self._unconstrain = _unconstraining_function(model)
        self._shapes = [x.shape for x in self._unconstrained(example)]
        self._edges = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self._shapes)])
        self.size = int(self._edges[-1])

        outputs = model.replace_rvs_by_values([model[p.name] for p in bound.unknowns])
        batches = [pt.tensor(shape=(None, *v.type.shape)) for v in self._variables]
        batched = vectorize_graph(outputs, dict(zip(self._variables, batches, strict=True)))
        self._constrain = pytensor.function(
            batches, batched, mode=_UNCOMPILED, on_unused_input="ignore"
        )

        logp = model.logp()
        shared = [x for x in graph_inputs([logp]) if isinstance(x, SharedVariable)]
        arguments = {x: x.type() for x in shared}
        inputs = [*self._variables, *arguments.values()]
        plain = FunctionGraph(inputs, [graph_replace(logp, arguments, strict=False)])
        self.graph = _with_gradient(plain.freeze(), len(self._variables))
        self._data = [x.get_value(borrow=True) for x in shared]
        self.program = self._lowered(self.graph.outputs)

    def _lowered(self, outputs: list) -> Program:
        unknowns, data = (
            self.graph.inputs[: len(self._shapes)],
            self.graph.inputs[len(self._shapes) :],
        )
        shapes = dict(zip(unknowns, self._shapes, strict=True))
        return lowered(outputs, shapes, dict(zip(data, self._data, strict=True)))

    @cached_property
    def _without_gradient(self) -> Program:
        return self._lowered(self.graph.outputs[:1])

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty(self.size)
        with self.program.runner() as run:
            return run(position, gradient), gradient

    def heights(
        self, positions: np.ndarray, cores: int | None = 1, advance: Callable[[int], object] = int
    ) -> np.ndarray:
        """The log density at positions (D, size)."""
        program, nothing = self._without_gradient, np.empty(0)

        def of(part: np.ndarray) -> list[float]:
            with program.runner() as run:
                return [run(x, nothing) for x in part]

        # Threads that take turns every few microseconds only wait for each other.
        cores = cores if program.work > _WORTH_THREADS else 1
        parts = np.array_split(np.ascontiguousarray(positions), -(-len(positions) // 16))
        found: list[float] = []
        for each in streamed(of, parts, cores):
            found += each
            advance(len(each))
        return np.array(found)

    def _unconstrained(self, values: Values) -> list[np.ndarray]:
        free: Values = {}
        allowed = dict(self._bound.constants)
        for parameter in self._bound.unknowns:
            allowed[parameter.name] = parameter.nearest(values[parameter.name])
            free |= parameter.given(allowed).free_values(allowed[parameter.name])
        return self._unconstrain(*(free[name] for name in self._free_names))

    def position(self, values: Values) -> np.ndarray:
        """The position of one set of values, or of the nearest that the priors allow."""
        return np.concatenate([x.ravel() for x in self._unconstrained(values)])

    def values(self, positions: np.ndarray) -> Values:
        """The unknowns at positions (D, size)."""
        parts = np.split(positions, self._edges[1:-1], axis=1)
        batches = [x.reshape(-1, *shape) for x, shape in zip(parts, self._shapes, strict=True)]
        names = [parameter.name for parameter in self._bound.unknowns]
        return dict(zip(names, self._constrain(*batches), strict=True))


def _unconstraining_function(model: pm.Model) -> Callable:
    inputs = [rv.type() for rv in model.free_RVs]
    outputs = []
    for rv, value in zip(model.free_RVs, inputs, strict=True):
        transform = model.rvs_to_transforms[rv]
        outputs.append(value if transform is None else transform.forward(value, *rv.owner.inputs))
    return pytensor.function(inputs, outputs, mode=_UNCOMPILED)
