"""Every kind of model, with priors that were fixed before anything was simulated."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Beta, Gamma, LogNormal, Normal

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t

from .harness import COLUMNS, from_prior, judged, ranks_of


def panel(sequences, steps, labels=0, gaps=0.0, irregular=False):
    """Covariates, times and gaps. The observations only hold the place of simulated ones."""
    rng, n = np.random.default_rng(0), sequences * steps
    frame = pd.DataFrame({"id": np.arange(n) // steps, "t": np.arange(n), "x": rng.normal(size=n)})
    y = np.arange(n) // steps % labels if labels else rng.uniform(0.1, 0.9, n)
    frame["y"] = np.where((rng.random(n) < gaps) & (frame["t"] % steps > 0), np.nan, y)
    frame["z"] = rng.normal(size=n)
    return frame.assign(t=rng.uniform(0.3, 1.5, n).cumsum()) if irregular else frame


def jump_paths(whole):
    """Illness and death by Gillespie's method: every jump, or else visits and the death."""

    def simulations(model, frame, n, rng, columns):
        for _ in range(n):
            rates, rows = rng.gamma(4, 1 / 12, (3, 3)) * ILLNESS, []
            for subject in range(40):
                state, now, visits = 0, 0.0, np.append(rng.uniform(0, 5, 4 * (not whole)), [0, 5])
                while state < 2 and now < 5:
                    until = now + rng.exponential(1 / rates[state].sum())
                    rows += [(subject, x, state) for x in visits if now <= x < until]
                    state, now = rng.choice(3, p=rates[state] / rates[state].sum()), until
                    rows += [(subject, now, state)] * int(now < 5 and (whole or state == 2))
            dims = {"from_state": range(3), "to_state": range(3)}
            truth = {"rates": (("draw", *dims), [rates - np.diag(rates.sum(1))])}
            truth["stationary"] = ("draw", "state"), [[0.0, 0, 1]]
            yield xr.Dataset(truth, dims), pd.DataFrame(rows, columns=["id", "t", "y"])

    return simulations


@dataclass
class Kind:
    model: Any
    frame: pd.DataFrame = field(default_factory=lambda: panel(2, 75, gaps=0.05))
    replications: int = 50
    columns: dict = field(default_factory=COLUMNS.copy)
    simulations: Any = from_prior

    def calibrated(self, name, fitted=None, alter=lambda frame: frame):
        """Simulate from `model`, and fit it or the model `fitted` to the altered data."""
        rng = np.random.default_rng(0)
        simulations = self.simulations(self.model, self.frame, self.replications, rng, self.columns)
        altered = ((truth, alter(frame)) for truth, frame in simulations)
        return judged(name, ranks_of(fitted or self.model, altered, rng, self.columns))


def hidden(emission, transition=None):
    return bm.HMM(2, emission, transition or bm.Dirichlet(1.0, sticky=8), bm.Dirichlet(1.0))


def chain(transition=None, n=3, **keywords):
    return bm.MarkovChain(transition or bm.Dirichlet(1.0), range(n), **keywords)


ILLNESS = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0]])
MU, SIGMA, RATES = Normal.dist(0, 3), LogNormal.dist(0, 0.4), Gamma.dist(4, 12)
SHAPE, SLOPE, SHARE = LogNormal.dist(1.5, 0.7), Normal.dist(0, 0.25), Beta.dist(1, 1)
NORMAL, COUNTS = e.Normal(MU, SIGMA), panel(2, 75, 2, 0.05)
SUBJECTS = t.Hierarchical("id", bm.Dirichlet(2.0, sticky=4), LogNormal.dist(2.5, 0.7))
LOGIT = t.Logit("x", Normal.dist([-1.5, 0], 0.7))
LINE, SPREAD = bm.Formula("x", Normal.dist(0, [3, 0.5])), LogNormal.dist(-1, 0.5)
PAIRS = panel(2, 75, 2).assign(z=lambda x: 4 - x["y"])

KINDS = {
    "chain": Kind(chain(initial=bm.Dirichlet(1.0)), panel(6, 10, 3), 200),
    "chain with gaps": Kind(chain(), panel(6, 15, 3, 0.25), 200),
    "chain of order 2": Kind(chain(n=2, order=2), panel(4, 20, 2), 200),
    "Reversible": Kind(chain(t.Reversible(1.0)), panel(3, 20, 3)),
    "Logit": Kind(chain(LOGIT), panel(6, 25, 3)),
    "Hierarchical": Kind(chain(SUBJECTS, 2), panel(20, 15, 2), 200),
    "Rates": Kind(chain(t.Rates(rates=RATES)), panel(15, 8, 3, irregular=True)),
    "Rates with a covariate": Kind(
        chain(t.Rates(None, RATES, "x", coefficients=SLOPE), 2), panel(15, 8, 2, irregular=True)
    ),
    "Rates, exact death": Kind(
        chain(t.Rates(ILLNESS, RATES, exact=[2])), simulations=jump_paths(0)
    ),
    "Rates, whole paths": Kind(
        chain(t.Rates(ILLNESS, RATES, exact=range(3))), replications=200, simulations=jump_paths(1)
    ),
    "Categorical HMM": Kind(hidden(e.Categorical(bm.Dirichlet(1.0), range(3))), COUNTS, 200),
    "Normal HMM": Kind(hidden(NORMAL), replications=200),
    "Normal HMM, 6,000 steps": Kind(  # with states far enough apart for independence Metropolis
        hidden(e.Normal(Normal.dist([-2, 2], 0.5), SIGMA)), panel(1, 6000), 100
    ),
    "StudentT HMM": Kind(hidden(e.StudentT(Gamma.dist(4, 0.5), MU, SIGMA))),
    "MvNormal HMM": Kind(
        hidden(e.MvNormal(MU, sigma=SIGMA)), panel(2, 75), columns=COLUMNS | {"value": ["y", "z"]}
    ),
    "LogNormal HMM": Kind(hidden(e.LogNormal(MU, SIGMA))),
    "Gamma HMM": Kind(hidden(e.Gamma(SHAPE, SHAPE))),
    "Exponential HMM": Kind(hidden(e.Exponential(LogNormal.dist(0, 1.5)))),
    "Beta HMM": Kind(hidden(e.Beta(SHAPE, SHAPE))),
    "VonMises HMM": Kind(hidden(e.VonMises(Normal.dist(0, 0.8), SHAPE))),
    "Poisson HMM": Kind(hidden(e.Poisson(SHAPE)), COUNTS),
    "NegativeBinomial HMM": Kind(hidden(e.NegativeBinomial(SHAPE, SHAPE)), COUNTS),
    "Binomial HMM": Kind(hidden(e.Binomial(6, SHARE)), COUNTS),
    "Bernoulli HMM": Kind(hidden(e.Bernoulli(SHARE)), COUNTS),
    "Regression HMM": Kind(hidden(e.Regression("x", 1, MU, SLOPE, SIGMA)), panel(2, 75)),
    "Normal HMM, Logit": Kind(hidden(NORMAL, LOGIT)),
    "Normal HMM, Hierarchical": Kind(hidden(NORMAL, SUBJECTS), panel(6, 25)),
    "Gamma HMM by mean": Kind(hidden(e.Gamma(mu=SHAPE, sigma=SIGMA))),
    "Weibull HMM": Kind(hidden(e.Weibull(SHAPE, SHAPE))),
    "WrappedCauchy HMM": Kind(hidden(e.WrappedCauchy(Normal.dist(0, 0.8), Beta.dist(5, 2)))),
    "BetaBinomial HMM": Kind(hidden(e.BetaBinomial(12, SHAPE, SHAPE)), COUNTS),
    "Multinomial HMM": Kind(
        hidden(e.Multinomial(4, bm.Dirichlet(1.0))), PAIRS, columns=COLUMNS | {"value": ["y", "z"]}
    ),
    "Hurdle HMM": Kind(hidden(e.Hurdle(e.LogNormal(MU, SIGMA), Beta.dist(4, 2)))),
    "ZeroInflated HMM": Kind(hidden(e.ZeroInflated(e.Poisson(SHAPE), Beta.dist(4, 2))), COUNTS),
    "Censored HMM": Kind(hidden(e.Censored(NORMAL, -3, 3))),
    "Independent HMM": Kind(
        hidden(e.Independent(e.Poisson(SHAPE))), PAIRS, columns=COLUMNS | {"value": ["y", "z"]}
    ),
    "Normal HMM, formulas on mu and sigma": Kind(hidden(e.Normal(LINE, bm.Formula("z", SLOPE)))),
    "Normal HMM, slopes by group": Kind(
        hidden(e.Normal(bm.Formula("x + (1 + x|id)", LINE.coefficients, sd=SPREAD), SIGMA)),
        panel(6, 25),
    ),
    "Normal HMM, a formula on initial": Kind(
        bm.HMM(2, NORMAL, bm.Dirichlet(1.0), bm.Formula("x", Normal.dist(0, 1))), panel(30, 5)
    ),
    "Logit, a smooth and a group": Kind(
        chain(t.Logit("s(x, k=5) + (1|id)", LOGIT.coefficients, sd=SPREAD), 2), panel(6, 25, 2)
    ),
    "Normal HMM, Rates": Kind(hidden(NORMAL, t.Rates(rates=RATES)), panel(5, 30, irregular=True)),
}
