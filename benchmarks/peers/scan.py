"""A scaled forward pass in a scan, under `pm.sample`. Models start at the truth."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..jobs import EMISSION, MEANS, SLOPES, SPREADS, TRANSITION
from ..measure import ess_by_chain, timed


def scaled_scan(initial, transition, densities):
    """`densities` is (T, K) or (T, N, K), and `transition` is (K, K) or (T, K, K)."""

    def filtered(density, predicted, matrix):
        joint = predicted * density
        total = joint.sum(-1, keepdims=True)
        return (joint / total) @ matrix, total

    first = [pt.zeros_like(densities[0]) + initial, None]
    if transition.ndim == 2:
        found = pytensor.scan(filtered, [densities], first, [transition], return_updates=False)
    else:
        found = pytensor.scan(
            lambda density, matrix, predicted: filtered(density, predicted, matrix),
            [densities, transition],
            first,
            return_updates=False,
        )
    return pt.log(found[1]).sum()


def _normal_densities(y):
    mu = pm.Normal("mu", 0, 4, shape=3, initval=MEANS)
    sigma = pm.LogNormal("sigma", 0, 1.25, shape=3, initval=SPREADS)
    return pt.exp(pm.logp(pm.Normal.dist(mu, sigma), y[:, None]))


def model_of(kind, data):
    with pm.Model() as model:
        initial = pm.Dirichlet("initial", np.ones(3))
        if kind == "covariate":
            moves = ~np.eye(3, dtype=bool)
            truth = np.stack([np.log(TRANSITION.T / TRANSITION.diagonal()).T[moves], SLOPES[moves]])
            weights = pm.Normal("weights", 0, 2.5, shape=(2, 6), initval=truth)
            odds = pt.zeros((2, 3, 3))[(slice(None), *moves.nonzero())].set(weights)
            transition = pt.special.softmax(odds[0] + odds[1] * data["x"].values[:, None, None], -1)
            densities = _normal_densities(data["y"].values)
        else:
            transition = pm.Dirichlet("transition", np.ones((3, 3)), initval=TRANSITION)
        if kind == "Normal":
            densities = _normal_densities(data[0])
        elif kind in EMISSION:
            emission = pm.Dirichlet("emission", np.ones((3, 6)), initval=EMISSION[kind])
            # Sequences move side by side, padded with a symbol that every state emits.
            padded = np.full((max(map(len, data)), len(data)), 6)
            for column, symbols in zip(padded.T, data, strict=True):
                column[: len(symbols)] = symbols
            table = pt.concatenate([emission.T, np.ones((1, 3))])
            densities = table[padded if len(data) > 1 else data[0]]
        pm.Potential("likelihood", scaled_scan(initial, transition, densities))
    return model


def sample(kind, data, draws=1000):
    """The smallest ESS, and the seconds of the whole call."""
    with model_of(kind, data):
        options = {"tune": min(draws, 400), "chains": 2, "cores": 2, "progressbar": False}
        seconds, idata = timed(lambda: pm.sample(draws, random_seed=1, **options))
    draws = [x.values.reshape(*x.shape[:2], -1) for x in idata["posterior"].data_vars.values()]
    return ess_by_chain(np.concatenate(draws, 2)), seconds
