"""Slow, obvious answers and small models that the tests share."""

from copy import copy
from itertools import product
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytensor
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

from bayesmarkov.binding.reader import Reader
from bayesmarkov.kernels.tables import Tables
from bayesmarkov.models.model import checked
from bayesmarkov.priors.parameter import DRAW_KEYS
from bayesmarkov.results.fit import Fit
from bayesmarkov.sampling.draws import reported

INITIAL = np.array([0.5, 0.5])
TRANSITION = np.array([[0.9, 0.1], [0.2, 0.8]])
EMISSION = np.array([[0.8, 0.2], [0.3, 0.7]])


def published(name):
    """A public data set kept beside the checkout; the test is skipped without it."""
    path = Path(__file__).parents[2] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not available")
    return pd.read_csv(path)


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def tables_of(sequences, initial=INITIAL, matrices=TRANSITION, log_emission=None, moves=None):
    """Tables for sequences of rows of `log_emission`, with None for a gap."""
    table = log(EMISSION.T) if log_emission is None else np.asarray(log_emission, float)
    n = table.shape[1]
    rows = np.array([len(table) if y is None else y for s in sequences for y in s], np.int32)
    return Tables(
        np.array(initial, float).reshape(-1, n),
        np.array(matrices, float).reshape(-1, n, n),
        np.zeros_like(rows) if moves is None else np.array(moves, np.int32),
        np.vstack([table, np.zeros(n)]).copy(),
        rows,
        np.cumsum([0, *map(len, sequences)]),
    )


def random_tables(rng, n_states, longest=4, zeros=0.3, spread=1.0):
    """Ragged, time-varying tables with gaps and zeros, whose rows do not sum to 1."""

    def sparse(*shape):
        return rng.uniform(0.05, 1.5, shape) * (rng.random(shape) >= zeros)

    lengths = rng.integers(1, longest + 1, size=3)
    sequences = [
        [None if rng.random() < 0.2 else rng.integers(4) for _ in range(n)] for n in lengths
    ]
    return tables_of(
        sequences,
        sparse(rng.choice([1, 3]), n_states),
        sparse(2, n_states, n_states),
        log(sparse(4, n_states)) + spread * rng.normal(size=(4, n_states)),
        rng.integers(2, size=lengths.sum()),
    )


def paths_of(tables, sequence=0):
    """Every path through one sequence, and its log joint probability with the data."""
    initial, matrices, moves, log_emission, rows, offsets = tables
    steps = np.arange(offsets[sequence], offsets[sequence + 1])
    paths = np.array(list(product(range(matrices.shape[1]), repeat=len(steps))))
    joint = log(initial[min(sequence, len(initial) - 1)][paths[:, 0]])
    joint += log(matrices[moves[steps[:-1]], paths[:, :-1], paths[:, 1:]]).sum(1)
    return paths, joint + log_emission[rows[steps], paths].sum(1)


def enumerated(tables):
    return np.array([logsumexp(paths_of(tables, n)[1]) for n in range(len(tables.offsets) - 1)])


def differenced(tables, weights, field, step=1e-5):
    """Central differences of the weighted possible sequences; 0 at structural zeros."""
    array, possible = getattr(tables, field), np.isfinite(enumerated(tables))
    gradient = np.zeros(array.shape)
    for at in np.ndindex(array.shape):
        if np.isfinite(array[at]) and (array[at] or field == "log_emission"):
            for sign in (1, -1):
                moved = array.copy()
                moved[at] += sign * step
                values = enumerated(tables._replace(**{field: moved}))
                gradient[at] += sign * values[possible] @ weights[possible] / (2 * step)
    return gradient


def simulate_states(rng, transition, length):
    states, cumulative = [0], np.cumsum(transition, axis=1)
    for u in rng.random(length - 1):
        states.append(int(np.searchsorted(cumulative[states[-1]], u)))
    return np.array(states)


def simulate_symbols(rng, transition, emission, length):
    cumulative = np.cumsum(emission, axis=1)[simulate_states(rng, transition, length)]
    return (cumulative < rng.random((length, 1))).sum(1)


def assert_mean(draws, expected, rounding=1e-12):
    """The mean of (chain, draw, ...) is within Monte Carlo error, at level 1e-4 overall."""
    with np.errstate(invalid="ignore", divide="ignore"):
        error = np.nan_to_num(az.mcse(draws.rename("x")).values)
    tolerance = stats.norm.isf(1e-4 / (2 * error.size)) * error + rounding
    np.testing.assert_array_less(np.abs(draws.mean(("chain", "draw")).values - expected), tolerance)


def likelihood_of(model, data, **columns):
    return checked(model, model._read(data, columns))


def values_of(fit):
    """Every parameter and all that follows from them, (chain, draw, ...)."""
    posterior = fit._posterior()
    return {k: posterior.unflattened(x) for k, x in posterior.values.items() if k != DRAW_KEYS}


def unsampled(model, data, draws=40, **columns):
    """A fit whose draws are plausible values and no posterior, so that nothing is compiled."""
    likelihood, rng = likelihood_of(model, data, **columns), np.random.default_rng(0)
    starts = [likelihood.start(rng) for _ in range(draws)]
    values = {name: np.array([[start[name] for start in starts]]) for name in starts[0]}
    posterior = reported(likelihood.model, likelihood.model.completed(values, (1, draws)))
    reader = Reader(model).after(columns, likelihood.data)
    return Fit(likelihood, reader, xr.DataTree.from_dict({"posterior": posterior}))


def graph_likelihood(fit, draw=0):
    """The log-likelihood that the PyMC model gives to one draw, without compiling."""
    process, model = fit._likelihood.model, fit.model
    values = {name: x[0, draw] for name, x in values_of(fit).items()}
    free = {}
    for parameter in process.unknowns:
        free |= parameter.given(values).free_values(values[parameter.name])
    inputs = {rv: pytensor.tensor.as_tensor(free[rv.name]) for rv in model.free_RVs}
    likelihood = pytensor.graph.graph_replace(model["likelihood"], inputs, strict=False)
    return float(likelihood.eval(mode=pytensor.Mode("py", None)))


def one_draw(fit, draw=0):
    other = copy(fit)
    other.idata = fit.idata.isel(draw=[draw])
    return other


def quietly(model, data, **keywords):
    """A fit whose sampling problems, if any, are not the subject of the test."""
    return model.fit_quietly(data, **{"random_seed": 1, "progressbar": False} | keywords)[0]


def assert_frequency(hits, chance):
    """Within binomial error, at level 1e-5."""
    assert stats.binomtest(int(np.sum(hits)), np.size(hits), chance).pvalue > 1e-5
