"""Truths that are awkward but ordinary, simulated without the package."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import expm

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t


class Scenario(NamedTuple):
    """`entries` and `derived` take parameters by name, with or without a leading axis of draws."""

    model: object
    truth: dict
    simulate: Callable  # (rng, how many times the usual size) to a frame
    entries: Callable
    derived: Callable
    held_out: bool = True  # whether it had no part in choosing the defaults
    exact: bool = False  # whether draws are conjugate, and so quick
    has_maximum: bool = True


def walks(rng, matrices, starts, length):
    """(len(starts), length). `matrices` broadcasts to (sequences, length, K, K)."""
    n, size = len(starts), np.shape(matrices)[-1]
    ladders = np.broadcast_to(np.cumsum(matrices, -1), (n, length, size, size))
    paths, chances = np.empty((n, length), int), rng.random((length, n, 1))
    paths[:, 0] = starts
    for k in range(1, length):
        rows = ladders[np.arange(n), k - 1, paths[:, k - 1]]
        paths[:, k] = np.minimum((chances[k] > rows).sum(1), size - 1)
    return paths


def long(y, **columns):
    ids = np.broadcast_to(np.arange(len(y))[:, None], y.shape)
    columns = {"t": np.arange(y.shape[1])} | columns | {"y": y, "id": ids}
    return pd.DataFrame({k: np.broadcast_to(x, y.shape).ravel() for k, x in columns.items()})


def rows_of(weights):
    return weights / weights.sum(-1, keepdims=True)


def ring(size, moves):
    return sum(p * np.roll(np.eye(size), step, 1) for step, p in moves.items())


def stationary(matrix):
    return np.linalg.matrix_power(matrix, 2**20)[0]


def mean_stay(name="transition"):
    return lambda v: np.einsum("...ii->...", v[name]) / v[name].shape[-1]


def mean_sojourn(v):
    return (-1 / np.einsum("...ii->...i", v["rates"])).mean(-1)


def in_first(steps):
    return lambda v: np.linalg.matrix_power(v["transition"], steps)[..., 0, 0]


def timescale(v):
    return -1 / np.log(np.sort(abs(np.linalg.eigvals(v["transition"])))[..., -2])


def steps_to_last(v):
    inner = v["transition"][..., :-1, :-1]
    return np.linalg.inv(np.eye(inner.shape[-1]) - inner)[..., 0, :].sum(-1)


def observed(matrix, sequences, length, derived, prior=None, starts=None, gaps=0.0, **roles):
    """Entries are those that the data is expected to show at least once."""
    size = len(matrix)
    starts = stationary(matrix) if starts is None else starts
    visits = sum(starts @ np.linalg.matrix_power(matrix, k) for k in range(length - 1))
    shown = (sequences * visits[:, None] * matrix >= 1) & (matrix < 1)

    def simulate(rng, times):
        y = walks(rng, matrix, rng.choice(size, sequences * times, p=rows_of(starts)), length)
        return long(np.where(rng.random(y.shape) < gaps, np.nan, y) if gaps else y)

    model = bm.MarkovChain(prior or bm.Dirichlet(), states=range(size))
    exact = not gaps and not isinstance(prior, t.Reversible)
    truth = {"transition": matrix}
    return Scenario(
        model, truth, simulate, lambda v: v["transition"][..., shown], derived, exact=exact, **roles
    )


def wells(size, height, width, tilt=0.0):
    x = np.linspace(-1.5, 1.5, size)
    energy = height * (x * x - 1) ** 2 + tilt * x
    proposals = np.exp(-0.5 * ((x[:, None] - x) / width) ** 2)
    moves = proposals / proposals.sum(1).max() * np.minimum(1, np.exp(energy[:, None] - energy))
    return moves + np.diag(1 - moves.sum(1))


def grades(size):
    moves = 0.25 * np.exp(-1.5 * abs(np.subtract.outer(range(size), range(size))))
    matrix = moves + np.diag(1 - moves.sum(1))
    matrix[-1] = np.eye(size)[-1]
    return matrix


def site(size):
    """Each page links to five, and a quarter of the visits are the last."""
    rng, links = np.random.default_rng(1), np.zeros((size + 1, size + 1))
    for row in links[:-1]:
        row[rng.choice(size, 5, False, rows_of(1 / np.arange(1, size + 1)))] = rng.gamma(2, size=5)
        row[:] = np.append(0.75 * rows_of(row[:-1]), 0.25)
    links[-1, -1] = 1
    return links


def second_order():
    """Eight states, where a move tends to go on in the direction of the last."""
    now, before = np.arange(64) % 8, np.arange(64) // 8
    ahead = np.where((now - before) % 8 == 7, -1, 1)
    rows = 0.85 * np.eye(8)[(now + ahead) % 8] + 0.15 * np.eye(8)[(now - ahead) % 8]
    used = np.isin((now - before) % 8, (1, 7))
    square = rows[:, now] * (now[:, None] == before)

    def simulate(rng, times):
        return long(walks(rng, square, rng.choice(np.flatnonzero(used), 20 * times), 50) % 8)

    return Scenario(
        bm.MarkovChain(order=2),
        {"transition": rows},
        simulate,
        lambda v: v["transition"][..., (rows > 0) & used[:, None]],
        lambda v: v["transition"][..., (rows > 0.5) & used[:, None]].mean(-1),
        exact=True,
    )


def subjects():
    mean = ring(8, {0: 0.8, 1: 0.15, 3: 0.05})

    def simulate(rng, times):
        own = rows_of(rng.gamma(15 * mean, size=(40 * times, 1, 8, 8)))
        return long(walks(rng, own, rng.integers(8, size=len(own)), 60))

    model, truth = bm.MarkovChain(t.Hierarchical("id")), {"population": mean}
    return Scenario(
        model, truth, simulate, lambda v: v["population"][..., mean > 0], mean_stay("population")
    )


def continuous(rates, simulate, prior, **roles):
    truth, model = {"rates": rates}, bm.MarkovChain(prior, states=range(len(rates)))
    return Scenario(
        model, truth, simulate, lambda v: v["rates"][..., rates > 0], mean_sojourn, **roles
    )


def whole_paths():
    def simulate(rng, times):
        steps = np.arange(120 * times + 1)
        return long(steps[None] % 12, t=rng.exponential(size=len(steps)).cumsum())

    prior = t.Rates(exact=range(12))
    return continuous(ring(12, {0: -1, 1: 1}), simulate, prior, held_out=False, exact=True)


def panel(rates, intervals, sequences):
    matrices = expm(rates * intervals[:, None, None])

    def simulate(rng, times):
        y = walks(rng, matrices, rng.integers(len(rates), size=sequences * times), len(intervals))
        return long(y, t=intervals.cumsum() - intervals)

    return continuous(rates, simulate, t.Rates())


def logit(formula, covariates, slopes, intercept):
    """State 0 is left with these log odds, and state 1 with a chance of a half."""

    def simulate(rng, times):
        columns, terms = covariates(rng, (200 * times, 11))
        leave = (1 + np.tanh((intercept + np.stack(terms, -1) @ slopes) / 2)) / 2
        matrices = np.full((*leave.shape, 2, 2), 0.5)
        matrices[..., 0, :] = np.stack([1 - leave, leave], -1)
        return long(walks(rng, matrices, np.zeros(len(leave), int), 11), **columns)

    name, truth = "transition_coefficients", np.zeros((2, 2, 1 + len(slopes)))
    truth[0, 1] = intercept, *slopes
    return Scenario(
        bm.MarkovChain(t.Logit(formula)),
        {name: truth},
        simulate,
        lambda v: v[name][..., [0, 1], [1, 0], :],
        lambda v: np.exp(v[name][..., 0, 1, -1]),
    )


def by_year(rng, shape):
    year, dose = 1990.0 + np.arange(shape[1]), rng.normal(50, 5, (shape[0], 1))
    return {"year": year, "dose": dose}, np.broadcast_arrays(year, dose, year * dose)


def skewed(rng, shape):
    x = rng.pareto(1.2, shape)
    return {"x": x}, [x]


def hidden(family, matrix, length, draw, derived=None, **truth):
    """The states are in the order in which a fit reports them, by their location."""

    def simulate(rng, times):
        z = walks(rng, matrix, rng.choice(len(matrix), times, p=stationary(matrix)), length)
        return long(draw(rng, z, *(np.asarray(x)[z] for x in truth.values())))

    shown = length * stationary(matrix)[:, None] * matrix >= 1

    def entries(v):
        flat = [np.reshape(v[k], (*v["transition"].shape[:-2], -1)) for k in truth]
        positive = [x[..., np.ravel(truth[k]) != 0] for k, x in zip(truth, flat, strict=True)]
        return np.concatenate([v["transition"][..., shown], *positive], -1)

    values = {"transition": matrix} | {k: np.array(x, float) for k, x in truth.items()}
    return Scenario(bm.HMM(len(matrix), family), values, simulate, entries, derived or timescale)


def normal(rng, z, mu, sigma):
    return rng.normal(mu, sigma)


def symbols(rng, z, rows):
    return (rng.random((*z.shape, 1)) > rows.cumsum(-1)[..., :-1]).sum(-1)


STICKY = ring(2, {0: 0.97, 1: 0.03})
RARE = np.array([[0.97, 0.025, 0.005], [0.04, 0.95, 0.01], [0.1, 0.1, 0.8]])
DENSE = np.random.default_rng(2).dirichlet(np.full(8, 2.0), 8)
POPULAR = rows_of(np.random.default_rng(3).gamma(0.5, size=(30, 30)) / np.arange(1, 31))
BRANDS = 0.6 * np.eye(15) + 0.4 * rows_of(0.7 ** np.arange(15))
WORDS = rows_of(np.array([np.arange(60) < 6, np.arange(60) >= 4]) * 1.0)
LADDER = np.diag([0.5, 0.3, 0.8, 0.2], 1) + np.diag([0.2, 0.4, 0.1, 0.3], -1)
FAST = np.array([[-300.0, 300.0], [0.01, -0.01]])


def with_formula(family, draw, name, truth, sequences=8, length=60):
    """Two persistent states. ``draw(rng, states)`` gives the columns, and `truth` is of `name`."""

    def simulate(rng, times):
        starts = rng.integers(2, size=sequences * times)
        columns = draw(rng, walks(rng, ring(2, {0: 0.9, 1: 0.1}), starts, length))
        return long(columns.pop("y"), **columns)

    return Scenario(
        bm.HMM(2, family),
        {key: np.array(x, float) for key, x in truth.items()},
        simulate,
        lambda v: np.concatenate(
            [v[k].reshape(*v[k].shape[: -np.ndim(x)], -1) for k, x in truth.items()], -1
        ),
        lambda v: v[name].reshape(*v[name].shape[: -np.ndim(truth[name])], -1)[..., -1],
    )


def yearly_counts(rng, z):
    year, days = rng.integers(2000, 2021, z.shape), rng.lognormal(3, 1, z.shape)
    rate = np.exp(np.where(z, -199 + 0.1 * year, 97 - 0.05 * year))
    return {"y": rng.poisson(days * rate), "year": year, "days": days}


def by_subject(rng, z):
    x, own = rng.lognormal(0, 1.5, z.shape), rng.normal(0, [0.3, 2], (len(z), 2))
    mean = np.where(z, 130 + own[:, 1:] + 0.5 * x, 100 + own[:, :1])
    return {"y": rng.normal(mean, np.where(z, 2, 0.5)), "x": x}


def on_a_curve(rng, z):
    x, other = rng.uniform(0, 1000, z.shape), rng.normal(size=z.shape)
    return {"y": rng.normal(8 * z + np.sin(x / 100) + 0.3 * other, 0.5), "x": x, "other": other}


def resting(rng, z):
    steps = rng.gamma(np.where(z, 2.25, 1), np.where(z, 400 / 0.3, 50))
    return {"y": steps * (rng.random(z.shape) < np.where(z, 0.98, 0.7))}


SCENARIOS = {
    "cycle of 20": observed(ring(20, {0: 0.9, 1: 0.1}), 20, 100, in_first(10), held_out=False),
    "cycle of 50": observed(ring(50, {0: 0.9, 1: 0.1}), 20, 100, in_first(10), held_out=False),
    "two wells, 25 states": observed(wells(25, 5, 0.2), 500, 200, timescale, held_out=False),
    "tilted wells, 40 states": observed(wells(40, 4, 0.12, 0.5), 500, 200, timescale),
    "dense, 8 states, 200 moves": observed(DENSE, 10, 21, mean_stay()),
    "30 states of unequal fame": observed(POPULAR, 100, 30, in_first(30), held_out=False),
    "15 brands, loyal to a degree": observed(BRANDS, 300, 6, in_first(30)),
    "10 grades and default": observed(
        grades(10),
        4000,
        2,
        lambda v: np.linalg.matrix_power(v["transition"], 10)[..., 5, -1],
        bm.Dirichlet(absorbing=9),
        np.append(np.full(9, 1 / 9), 0),
    ),
    "100 pages": observed(
        site(100), 3000, 12, steps_to_last, bm.Dirichlet(absorbing=100), np.eye(101)[0]
    ),
    "order 2, 8 states": second_order(),
    "Rates, whole paths of 12 stages": whole_paths(),
    "10 states, a third unseen": observed(
        ring(10, {0: 0.8, 1: 0.15, -2: 0.05}), 20, 60, mean_stay(), gaps=0.33
    ),
    "Reversible, 10 states": observed(wells(10, 2, 0.3), 50, 100, timescale, t.Reversible()),
    "Hierarchical, 8 states": subjects(),
    "Rates, a ladder of 5": panel(LADDER - np.diag(LADDER.sum(1)), np.tile([0.5, 1.0], 5), 80),
    "Rates, 300 beside .01": panel(FAST, np.tile([0.003, 0.003, 80], 4), 150)._replace(
        derived=lambda v: 1 / v["rates"][..., 0, 1]  # the slow move is hardly ever seen
    ),
    "Logit, year by dose": logit("year*dose", by_year, np.array([-0.5, -19.95, 0.01]), 997.0),
    "Logit, Pareto covariate": logit("x", skewed, np.array([0.6]), -2.0),
    "Normal HMM, persistent, 150 steps": hidden(
        e.Normal(), STICKY, 150, normal, mu=[1, 4], sigma=[1, 1]
    ),
    "Normal HMM, a rare state, mixed scales": hidden(
        e.Normal(), RARE, 1500, normal, mu=[1, 5, 400], sigma=[0.01, 1, 100]
    ),
    "Poisson HMM, 5 states in a cycle": hidden(
        e.Poisson(),
        ring(5, {0: 0.95, 1: 0.05}),
        1000,
        lambda rng, z, mu: rng.poisson(mu),
        mean_stay(),
        mu=[0.2, 6, 30, 200, 5000],
    )._replace(held_out=False),
    "LogNormal HMM, 4 states on a ladder": hidden(
        e.LogNormal(),
        rows_of(np.eye(4) + 0.03 * (np.eye(4, k=1) + np.eye(4, k=-1))),
        800,
        lambda rng, z, mu, sigma: rng.lognormal(mu, sigma),
        mean_stay(),
        mu=[-2, 0.5, 2, 5],
        sigma=[0.8, 0.4, 0.4, 1],
    ),
    "Categorical HMM, 60 symbols": hidden(
        e.Categorical(symbols=range(60)), STICKY, 1200, symbols, emission=WORDS
    ),
    "Poisson HMM, years and an offset": with_formula(
        e.Poisson("year + offset(log(days))"),
        yearly_counts,
        "mu_coefficients",
        {"mu_coefficients": [[97, -0.05, 1], [-199, 0.1, 1]]},
    )._replace(
        entries=lambda v: v["mu_coefficients"][..., :2],
        derived=lambda v: np.exp(10 * v["mu_coefficients"][..., 1, 1]),
    ),
    "Normal HMM, subjects and a skewed covariate": with_formula(
        e.Normal("x + (1|id)"),
        by_subject,
        "mu_id_sd",
        {"mu_coefficients": [[100, 0], [130, 0.5]], "mu_id_sd": [0.3, 2], "sigma": [0.5, 2]},
        12,
        30,
    )._replace(has_maximum=False),
    "Normal HMM, a smooth": with_formula(
        e.Normal("other + s(x)"),
        on_a_curve,
        "sigma",
        {"mu_coefficients": [[0, 0.3, 0], [8, 0.3, 0]], "sigma": [0.5, 0.5]},
    )._replace(entries=lambda v: v["mu_coefficients"][..., 1], has_maximum=False),
    "Hurdle HMM, Gamma by mean": with_formula(
        e.Hurdle(e.Gamma(mu=None)),
        resting,
        "mu",
        {"mu": [50, 3000], "sigma": [50, 2000], "psi": [0.7, 0.98]},
    ),
    "Censored HMM, a third under the limit": with_formula(
        e.Censored(e.LogNormal(), lower=50),
        lambda rng, z: {"y": rng.lognormal(np.where(z, 9, 3.5), 1).clip(50)},
        "sigma",
        {"mu": [3.5, 9], "sigma": [1, 1]},
    ),
}
