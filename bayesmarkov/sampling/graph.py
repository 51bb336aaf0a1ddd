"""The PyMC model of a likelihood and its priors: the one definition of the posterior."""

from contextlib import AbstractContextManager

import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..binding.likelihood import Likelihood
from ..data.aligned import coordinate
from ..priors.parameter import Tensor, Tensors, lifted
from ..tensor.likelihood import log_likelihood


def double_precision() -> AbstractContextManager:
    """The kernels work in float64, whatever PyTensor is set to."""
    return pytensor.config.change_flags(floatX="float64")


def build_model(likelihood: Likelihood) -> pm.Model:
    bound, encoded = likelihood.model, likelihood.encoded
    coords = {dim: coordinate(labels) for dim, labels in bound.coords.items()}
    with double_precision(), pm.Model(coords=coords, model=None) as model:
        values: Tensors = {}
        for parameter in bound.parameters:
            values[parameter.name] = parameter.given(values).tensor()
        for name, value in bound.derived(pt, values).items():
            values[name] = pm.Deterministic(name, value, dims=bound.dims[name])
        terms = [likelihood.counted_term(pt, values), _recursion(likelihood, values)]
        first, *others = (term for term in terms if term is not None)
        potential = pm.Potential("likelihood", sum(others, first))
    # The potential sums over distinct runs only, and `hidden_states` needs every step.
    potential.tag.steps = encoded.moves.codes, encoded.rows, encoded.offsets
    potential.tag.has_hidden_states = bool(bound.emissions)
    return model


def recursion_inputs(likelihood: Likelihood, values: Tensors) -> tuple[Tensor, ...]:
    """The fields of `Tables` and each stretch's weight; nothing if all moves are counted."""
    starts, *indices = likelihood.stretches
    if not len(starts):
        return ()
    initial, matrices, emission = likelihood.model.assembled(pt, values, likelihood.encoded, starts)
    names = likelihood.stretches._fields[1:]
    moves, rows, offsets, weights = (lifted(pt, *x) for x in zip(names, indices, strict=True))
    return initial, matrices, moves, emission, rows, offsets, weights


def _recursion(likelihood: Likelihood, values: Tensors) -> Tensor | None:
    if not (inputs := recursion_inputs(likelihood, values)):
        return None
    return (log_likelihood(*inputs[:-1]) * inputs[-1]).sum()
