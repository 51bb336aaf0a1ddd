"""The PyMC model of a problem: the one definition of its posterior."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..data.aligned import coordinate
from ..priors.rows import Rows
from ..tensor.likelihood import log_likelihood
from ..tensor.stationary import stationary_distribution
from .problem import Problem


def _data(name: str, array: np.ndarray) -> Any:
    # As inputs and not constants, so that other data reuses the compiled graph.
    return pytensor.shared(array, name=f"data_{name}")


def build_model(problem: Problem) -> pm.Model:
    process, encoded = problem.process, problem.encoded
    coords = {dim: coordinate(labels) for dim, labels in process.coords.items()}
    with pm.Model(coords=coords, model=None) as model:
        initial = process.initial.build() if isinstance(process.initial, Rows) else None
        matrices = process.dynamics.build(encoded.design.inputs)
        if process.has_stationary:
            law = pm.Deterministic("stationary", stationary_distribution(matrices[0]), dims="state")
            if process.initial == "stationary":
                initial = pm.Deterministic("initial", law, dims="state")

        terms = []
        if problem.pairs is not None:
            *entries, counts = (_data(f"pair_{k}", x) for k, x in problem.pairs._asdict().items())
            terms.append((counts * pt.log(matrices[tuple(entries)])).sum())
        if len(problem.stretches.weights):
            terms.append(_recursion(problem, initial, matrices))
        pm.Potential("likelihood", pt.add(*terms) if len(terms) > 1 else terms[0])
    return model


def _recursion(problem: Problem, initial: Any, matrices: Any) -> Any:
    process, encoded, stretches = problem.process, problem.encoded, problem.stretches
    n = len(process.states)
    tables = [
        pt.concatenate([channel.build(seen.distinct), np.zeros((1, n))])
        for channel, seen in zip(process.channels, encoded.observations, strict=True)
    ]
    if len(tables) > 1:
        picked = [table[_data(f"picks_{c}", encoded.picks[c])] for c, table in enumerate(tables)]
        tables = [pt.add(*picked)]
    if initial is None:
        first = np.ones((1, n))
    elif process.hidden:
        first = initial[None]
    else:
        first = pt.switch(_data("opening", stretches.opening)[:, None], initial, 1.0)
    values = log_likelihood(
        first,
        matrices,
        _data("moves", stretches.moves),
        tables[0],
        _data("rows", stretches.rows),
        _data("offsets", stretches.offsets),
    )
    return (values * _data("weights", stretches.weights)).sum()
