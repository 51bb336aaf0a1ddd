"""One frame with columns of every kind, and a model for each way to use a formula or a wrapper."""

import numpy as np
import pandas as pd
import pymc as pm

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t
from tests.oracles import simulate_states


def panel(subjects=12, steps=30):
    rng, n = np.random.default_rng(0), subjects * steps
    matrix = np.array([[0.9, 0.1], [0.15, 0.85]])
    z, ids = simulate_states(rng, matrix, n), np.arange(n) // steps
    x, own = rng.normal(50, 2, n), rng.normal(0, 0.5, subjects)[ids]
    trials = rng.integers(5, 12, n)
    frame = pd.DataFrame({"id": ids, "x": x, "w": rng.normal(size=n), "hour": np.arange(n) % 6})
    frame = frame.assign(
        t=rng.uniform(0.5, 1.5, n).cumsum(),
        sex=np.array(["f", "m"])[ids % 2],
        copies=1 + ids % 3,
        trials=trials,
        ceiling=20.0 + trials,
        limit=np.where(ids % 2, 0.0, np.nan),
        y=rng.normal(6 * z + 0.3 * (x - 50) + own),
        y2=rng.normal(40 - 30 * z, 5),
        size=rng.gamma(4, np.where(z, 5.0, 0.25)),
        angle=rng.vonmises(np.where(z, 0.5, -2), 6),
        count=rng.poisson(np.where(z, 2.0, 0.2) * trials),
        wins=rng.binomial(trials, rng.beta(2 + 16 * z, 18 - 16 * z)),
        symbol=np.where(rng.random(n) < 0.9, np.array(["a", "b"])[z], "c"),
        state=simulate_states(rng, np.array([[5, 4, 1], [1, 5, 4], [4, 1, 5]]) / 10, n),
    )
    zeros = rng.random(n) < 0.15
    frame = frame.assign(losses=trials - frame["wins"], step=frame["size"].mask(zeros, 0))
    frame = frame.assign(catch=frame["count"].mask(zeros, 0), tied=frame["y"].clip(upper=7))
    return frame.assign(gappy=frame["y"].mask(rng.random(n) < 0.1))


FRAME = panel()
MOVES = {(0, 1): "x", (1, 2): "x + w", (2, 0): "w + offset(w / 5)"}


def hmm(emission, value, *parts, **keywords):
    return bm.HMM(2, emission, *parts), {"value": value} | keywords


def chain(transition, initial=None, **keywords):
    return bm.MarkovChain(transition, initial=initial), {"value": "state"} | keywords


MODELS = {
    "mean and sd": hmm(e.Normal("x + sex", "w"), "gappy"),
    "a shared term": hmm(e.Normal(bm.Formula("x * w", shared="x:w"), shared="sigma"), "y"),
    "a shared parameter": hmm(e.Normal(sigma="w", shared="sigma"), "y"),
    "stated coefficients": hmm(e.Normal(bm.Formula("w", pm.Normal.dist([3, 0], 4))), "y"),
    "state by state": hmm(e.Normal([0.0, "x"], [None, pm.HalfNormal.dist(2)]), "y"),
    "a spread beside ties": hmm(e.Normal(sigma="w"), "tied"),
    "an offset": hmm(e.Poisson("w + offset(log(trials))"), "count"),
    "a probability": hmm(e.Binomial("trials", "w"), "wins"),
    "a direction": hmm(e.VonMises("w", "sex"), "angle"),
    "an intercept by group": hmm(e.Normal("x + (1|id)"), "y"),
    "slopes by group": hmm(e.Normal(bm.Formula("x + (1 + x|id)", shared="(1 + x|id)")), "y"),
    "two groups": hmm(e.Normal("(1|id) + (1|hour)"), "y"),
    "a smooth": hmm(e.Gamma(mu="s(x, k=6)"), "size"),
    "Regression": hmm(e.Regression(bm.Formula("x + (1|id)", shared="x"), 1, sigma="w"), "y"),
    "MvNormal": hmm(e.MvNormal("x"), ["gappy", "y2"]),
    "symbols": hmm(e.Categorical("w"), "symbol"),
    "initial": hmm(e.Normal(), "y", bm.Dirichlet(), bm.Formula("sex")),
    "initial of a chain": chain(bm.Dirichlet(), bm.Formula("sex")),
    "stationary, Logit": hmm(e.Normal(), "y", t.Logit("x"), "stationary"),
    "stationary, Rates": chain(t.Rates(formula="w", shared="w"), "stationary", time="t"),
    "Logit by move": chain(t.Logit(MOVES, shared={"x": "all"})),
    "Rates by move": chain(t.Rates(formula=MOVES, shared={"x": [(0, 1), (1, 2)]}), time="t"),
    "Logit, cycle and group": hmm(e.Normal(), "y", t.Logit("s(hour, period=6) + (1|id)")),
    "Rates by group": chain(t.Rates(formula="(1|id)", shared="(1|id)"), time="t"),
    "Weibull": hmm(e.Weibull(), "size"),
    "WrappedCauchy": hmm(e.WrappedCauchy(), "angle"),
    "BetaBinomial": hmm(e.BetaBinomial("trials"), "wins"),
    "Multinomial": hmm(e.Multinomial("trials"), ["wins", "losses"]),
    "Multinomial, a formula": hmm(e.Multinomial("trials", "w"), ["wins", "losses"]),
    "Hurdle": hmm(e.Hurdle(e.Gamma(mu=None), psi="w"), "step"),
    "Hurdle of counts": hmm(e.Hurdle(e.Poisson()), "catch"),
    "ZeroInflated": hmm(e.ZeroInflated(e.Poisson()), "catch"),
    "Censored": hmm(e.Censored(e.Normal(), "limit", 7), "y"),
    "Censored Gamma": hmm(e.Censored(e.Gamma(mu=None), 0.5, "ceiling"), "size"),
    "Censored counts": hmm(e.Censored(e.Poisson(), upper=20), "count"),
    "Independent": hmm(e.Independent(e.Normal("w")), ["gappy", "y2", "tied"]),
    "Independent counts": hmm(e.Independent(e.ZeroInflated(e.Poisson())), ["count", "catch"]),
    "weights": hmm(e.Categorical(), "symbol", weights="copies"),
    "weights of a chain": chain(bm.Dirichlet(), bm.Dirichlet(), weights="copies"),
}
