"""`check()` must not follow the sampler into a fault, wherever that lies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t
from bayesmarkov.binding import counted, likelihood
from bayesmarkov.components import initial, predictor
from bayesmarkov.emissions import categorical, parametric, regression
from bayesmarkov.priors import dirichlet
from bayesmarkov.transitions import hierarchical, logit, rates, reversible
from tests.oracles import quietly, simulate_states

RNG = np.random.default_rng(0)
STATES = simulate_states(RNG, np.array([[0.9, 0.1], [0.35, 0.65]]), 240)
FRAME = pd.DataFrame(
    {
        "s": STATES,
        "cycle": simulate_states(RNG, np.array([[5, 4, 1], [1, 5, 4], [4, 1, 5]]) / 10, 240),
        "y": RNG.normal(4 * STATES + 10),
        "symbol": np.where(RNG.random(240) < 0.9, STATES, 2),
        "x": RNG.normal(3, 1, 240),
        "t": RNG.uniform(0.5, 1.5, 240).cumsum(),
        "id": np.arange(240) // 12,
        "pair": np.arange(240) // 3,
    }
)
NORMAL, SYMBOLS = bm.HMM(2, e.Normal()), bm.HMM(2)


def after(change):
    """A fault in what a function returns."""
    return lambda function: lambda *args, **keywords: change(function(*args, **keywords))


def before(change):
    """A fault in what a function is given."""
    return lambda function: lambda *args: function(*change(*args))


def with_inputs(**changes):
    return after(
        lambda x: x._replace(inputs=x.inputs | {k: f(x.inputs[k]) for k, f in changes.items()})
    )


# The model, its data keywords, and where the fault goes.
FAULTS = {
    "counting contexts": (
        bm.MarkovChain(order=2),
        {"value": "s"},
        (counted.Counted, "_counted", after(lambda x: x._replace(targets=1 - x.targets))),
    ),
    "sticky": (
        bm.MarkovChain(bm.Dirichlet(1, sticky=30)),
        {"value": "s"},
        (dirichlet, "_constraints", before(lambda k, x, *rest: (k, replace(x, sticky=0), *rest))),
    ),
    "a labelled prior": (
        bm.MarkovChain(bm.Dirichlet(pd.Series([40, 1], [1, 0]))),
        {"value": "s"},
        (dirichlet, "aligned", before(lambda x, *rest: (np.asarray(x), *rest))),
    ),
    "merging": (
        SYMBOLS,
        {"value": "symbol", "sequence": "pair"},
        (likelihood, "merged", after(lambda x: x._replace(weights=np.ones_like(x.weights)))),
    ),
    "initial": (
        NORMAL,
        {"value": "y", "sequence": "id"},
        (initial.Initial, "table", after(lambda x: x[..., ::-1])),
    ),
    "Logit": (
        bm.MarkovChain(t.Logit("x")),
        {"value": "cycle"},
        (
            logit.BoundLogit,
            "pair_likelihood",
            before(lambda *x: (*x[:4], x[4]._replace(origins=x[4].targets, targets=x[4].origins))),
        ),
    ),
    "the predictor's origin": (
        bm.MarkovChain(t.Rates(rates=pm.Gamma.dist(2, 2), formula="x")),
        {"value": "s", "time": "t"},
        (rates, "Predictor", before(lambda *x: (*x[:3], x[3] + 3, *x[4:]))),
    ),
    "Rates": (
        bm.MarkovChain(t.Rates(formula="x")),
        {"value": "s", "time": "t"},
        (rates.BoundRates, "index", with_inputs(length=lambda x: 2 * x)),
    ),
    "Reversible": (
        bm.MarkovChain(t.Reversible(20)),
        {"value": "cycle"},
        (reversible, "aligned", after(lambda x: x / 20)),
    ),
    "Hierarchical": (
        bm.MarkovChain(t.Hierarchical("id")),
        {"value": "s", "sequence": "id"},
        (hierarchical, "adjacent_pairs", after(lambda x: x._replace(targets=1 - x.targets))),
    ),
    "a family": (
        NORMAL,
        {"value": "y"},
        (e.Normal, "distribution", lambda _: lambda _, mu, sigma: pm.Normal.dist(mu, 1.3 * sigma)),
    ),
    "a floor": (
        NORMAL,
        {"value": "y"},
        (parametric, "floored", before(lambda k, x, axes: (k, replace(x, floor=1.0), axes))),
    ),
    "Categorical": (
        SYMBOLS,
        {"value": "symbol"},
        (
            categorical.BoundCategorical,
            "index",
            after(lambda x: x._replace(codes=(x.codes + 1) % 3)),
        ),
    ),
    "lags": (
        bm.HMM(1, e.Regression("x", 1)),
        {"value": "y"},
        (predictor.Terms, "lagged", before(lambda self, data, y: (self, data, np.roll(y, 3)))),
    ),
    "Regression": (
        bm.HMM(1, e.Regression("x", 1)),
        {"value": "y"},
        (regression.BoundRegression, "index", with_inputs(y=lambda y: y + 0.5)),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(monkeypatch, name):
    model, columns, (owner, attribute, fault) = FAULTS[name]
    monkeypatch.setattr(owner, attribute, fault(getattr(owner, attribute)))
    assert quietly(model, FRAME, **columns).check(False).verdict == "disagree"


@pytest.mark.parametrize("name", FAULTS)
def test_without_it_the_same_fit_is_confirmed(name):
    model, columns, _ = FAULTS[name]
    assert quietly(model, FRAME, **columns).check(False).verdict == "agree"
