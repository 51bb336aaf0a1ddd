"""A PyMC model as functions of one unconstrained vector."""

import warnings
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import Function, SharedVariable
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph import FunctionGraph, graph_replace, vectorize_graph
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.linker import NumbaLinker

from ..binding.model import BoundModel
from ..priors.parameter import Tensor, Values
from ..priors.sticks import ShortTails
from ..tensor.output import WriteGradient

_UNCOMPILED = Mode("py", optimizer=None)


class _ThreadedLinker(NumbaLinker):
    """Compiles without the GIL, so that chains can be threads."""

    def jit_compile(self, fn_and_cache: tuple[Dispatcher, str | None]) -> Dispatcher:
        function, key = fn_and_cache
        return numba_njit(function.py_func, final_function=True, cache=bool(key), nogil=True)


@lru_cache(maxsize=32)
def _compile(frozen: FrozenFunctionGraph) -> Function:
    graph = frozen.unfreeze()
    logp = rewrite_pregrad(graph.outputs[0])
    mode = Mode(_ThreadedLinker(), get_mode("NUMBA").provided_optimizer)
    (position, *data), buffer = graph.inputs, pt.dvector()
    with warnings.catch_warnings():
        # Without a C compiler PyTensor fuses smaller loops, and says so.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        # pm.Interpolated's density is Python code, with an old style of gradient.
        warnings.filterwarnings("ignore", "Numba will use object mode|SplineWrapper")
        output = WriteGradient()(logp, pytensor.grad(logp, position), buffer)
        inputs = [*data, position, buffer]
        return pm.pytensorf.compile(inputs, [output], mode=mode, on_unused_input="ignore")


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
        self.function, data = self._joined(model.logp())
        # Takes a position and a buffer for the gradient, and runs no Python code.
        self.compiled = partial(self.function.vm.jit_fn, *data)

    def _joined(self, logp: Tensor) -> tuple[Function, list[np.ndarray]]:
        """Compile `logp` with all data as arguments, which makes it safe to share."""
        shared = [x for x in graph_inputs([logp]) if isinstance(x, SharedVariable)]
        arguments = [x.type() for x in shared]
        position = pt.dvector()
        edges = [pt.lscalar() for _ in self._edges]
        replacements = dict(zip(shared, arguments, strict=True))
        for i, (variable, shape) in enumerate(zip(self._variables, self._shapes, strict=True)):
            part = position[edges[i] : edges[i + 1]]
            part = part if len(shape) == 1 else part.reshape(shape)
            replacements[variable] = pt.specify_shape(part, variable.type.shape) if shape else part
        joined = graph_replace(logp, replacements, strict=False)
        function = _compile(FunctionGraph([position, *edges, *arguments], [joined]).freeze())
        return function, [*map(np.array, self._edges), *(x.get_value(borrow=True) for x in shared)]

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty(self.size)
        return self.compiled(position, gradient)[0], gradient

    def heights(self, positions: np.ndarray) -> np.ndarray:
        """The log density at positions (D, size)."""
        gradient = np.empty(self.size)
        return np.array([self.compiled(x, gradient)[0] for x in np.ascontiguousarray(positions)])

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
