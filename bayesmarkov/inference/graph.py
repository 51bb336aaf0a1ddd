"""The PyMC model of a problem: the one definition of its posterior."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..data.aligned import coordinate
from ..priors.parameter import lifted
from ..tensor.likelihood import log_likelihood
from ..tensor.stationary import stationary_distribution
from .problem import Problem


def double_precision() -> Any:
    """The kernels work in float64, whatever PyTensor is set to."""
    return pytensor.config.change_flags(floatX="float64")


def build_model(problem: Problem) -> pm.Model:
    process, inputs = problem.process, problem.encoded.design.inputs
    coords = {dim: coordinate(labels) for dim, labels in process.coords.items()}
    with double_precision(), pm.Model(coords=coords, model=None) as model:
        tensors: dict[str, Any] = {}
        for parameter in process.parameters:
            tensors[parameter.name] = parameter.given(tensors).tensor()
        derived = process.derived(pt, tensors)
        if process.has_stationary:
            derived["stationary"] = stationary_distribution(process.dynamics.steady(pt, tensors))
        if process.initial == "stationary":
            derived["initial"] = derived["stationary"]
        tensors |= {k: pm.Deterministic(k, x, dims=process.dims[k]) for k, x in derived.items()}

        terms = []
        if problem.pairs is not None:
            terms.append(process.dynamics.pair_likelihood(pt, tensors, inputs, problem.pairs))
        if len(problem.stretches.weights):
            terms.append(_recursion(problem, tensors))
        likelihood = pm.Potential("likelihood", pt.add(*terms) if len(terms) > 1 else terms[0])
    encoded = problem.encoded
    likelihood.tag.steps = encoded.design.moves, encoded.rows, encoded.offsets
    likelihood.tag.hidden = process.hidden
    return model


def _recursion(problem: Problem, tensors: dict[str, Any]) -> Any:
    process, encoded, stretches = problem.process, problem.encoded, problem.stretches
    n = process.size
    tables = [
        pt.concatenate([channel.build(tensors, seen.distinct), np.zeros((1, n))])
        for channel, seen in zip(process.channels, encoded.observations, strict=True)
    ]
    if len(tables) > 1:
        picks = (lifted(pt, f"picks_{c}", x) for c, x in enumerate(encoded.picks))
        tables = [pt.add(*(table[x] for table, x in zip(tables, picks, strict=True)))]
    if "initial" not in tensors:
        first = np.ones((1, n))
    elif process.hidden:
        first = tensors["initial"][None]
    else:
        first = pt.switch(
            lifted(pt, "opening", stretches.opening)[:, None], tensors["initial"], 1.0
        )
    values = log_likelihood(
        first,
        process.dynamics.matrices(pt, tensors, encoded.design.inputs),
        lifted(pt, "moves", stretches.moves),
        tables[0],
        lifted(pt, "rows", stretches.rows),
        lifted(pt, "offsets", stretches.offsets),
    )
    return (values * lifted(pt, "weights", stretches.weights)).sum()
