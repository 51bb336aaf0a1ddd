"""Users' own families and priors, over many of PyMC's distributions."""

import pickle
from dataclasses import make_dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayesmarkov as bm
from bayesmarkov import emissions as e
from tests.oracles import assert_mean, graph_likelihood, quietly, unsampled


class WithZeros:
    """A SciPy distribution that is replaced by 0 with chance 1 - psi."""

    def __init__(self, psi, rest):
        self.psi, self.rest = psi, rest

    def logpmf(self, y):
        return np.log(self.psi * self.rest.pmf(y) + (1 - self.psi) * (y == 0))

    def logpdf(self, y):
        return np.log(np.where(y == 0, 1 - self.psi, self.psi * self.rest.pdf(y)))

    def mean(self):
        return self.psi * self.rest.mean()


# The support, the parameters, and the twin.
OWN = {
    "Weibull": ("positive", "alpha beta", lambda a, b: stats.weibull_min(a, 0, b)),
    "Gumbel": ("real", "mu beta", stats.gumbel_r),
    "Logistic": ("real", "mu s", stats.logistic),
    "Cauchy": ("real", "alpha beta", stats.cauchy),
    "Moyal": ("real", "mu sigma", stats.moyal),
    "SkewNormal": ("real", "alpha mu sigma", stats.skewnorm),
    "HalfNormal": ("positive", "sigma", lambda s: stats.halfnorm(0, s)),
    "HalfCauchy": ("positive", "beta", lambda s: stats.halfcauchy(0, s)),
    "InverseGamma": ("positive", "alpha beta", lambda a, b: stats.invgamma(a, 0, b)),
    "Wald": ("positive", "mu lam", lambda mu, lam: stats.invgauss(mu / lam, 0, lam)),
    "Rice": ("positive", "nu sigma", lambda nu, s: stats.rice(nu / s, 0, s)),
    "ExGaussian": ("real", "mu sigma nu", lambda m, s, nu: stats.exponnorm(nu / s, m, s)),
    "AsymmetricLaplace": (
        "real",
        "kappa mu b",
        lambda k, m, b: stats.laplace_asymmetric(k, m, 1 / b),
    ),
    "ZeroInflatedPoisson": ("count", "psi mu", lambda psi, mu: WithZeros(psi, stats.poisson(mu))),
    "HurdleGamma": (
        "non-negative",
        "psi alpha beta",
        lambda psi, a, b: WithZeros(psi, stats.gamma(a, 0, 1 / b)),
    ),
}


def own_family(name):
    support, names, twin = OWN[name]
    domains = {x: "fraction" if x == "psi" else "positive" for x in names.split()}
    priors = {"fraction": pm.Beta.dist(1, 1), "positive": pm.LogNormal.dist(0, 1)}
    namespace = {
        "domains": domains,
        "support": support,
        "twin": lambda self, **values: twin(*(values[x] for x in domains)),
        "priors": lambda self, y: {x: priors[domain] for x, domain in domains.items()},
        "estimate": lambda self, y: dict.fromkeys(domains, y.mean() / (1 + y.mean())),
    }
    fields = [(x, Any, None) for x in domains]
    return make_dataclass(name, fields, bases=(e.Family,), namespace=namespace, frozen=True)


def data_for(name, rng):
    y = rng.gamma(np.repeat([2, 6, 2], 20))
    if "psi" in OWN[name][1]:
        y *= rng.random(60) < 0.7
    return y.round() if OWN[name][0] == "count" else y


@pytest.mark.parametrize("name", OWN)
def test_the_recipe_serves_many_distributions(rng, name):
    for shared in ((), OWN[name][1].split()):
        fit = unsampled(bm.HMM(2, own_family(name)(shared=shared)), data_for(name, rng), 1)
        assert graph_likelihood(fit) == pytest.approx(float(fit.log_likelihood()), rel=1e-9)


SAMPLED = [x if x == "HurdleGamma" else pytest.param(x, marks=pytest.mark.slow) for x in OWN]


@pytest.mark.parametrize("name", SAMPLED)
def test_own_families_sample(rng, name):
    model = bm.HMM(2, own_family(name)(), [[0.9, 0.1], [0.2, 0.8]], [1, 0])
    assert quietly(model, data_for(name, rng)).check().verdict != "disagree"


class Mine(e.Normal):
    pass


class Logistic(e.Normal):
    def distribution(self, mu, sigma):
        return pm.Logistic.dist(mu, sigma)

    def twin(self, mu, sigma):
        return stats.logistic(mu, sigma)


@pytest.mark.parametrize(("family", "twin"), [(Mine, stats.norm), (Logistic, stats.logistic)])
def test_a_subclass_of_a_family(family, twin):
    fit = unsampled(bm.HMM(1, family(sigma=2)), [1.0, 2.5], 1)
    expected = twin.logpdf([1.0, 2.5], fit.idata.posterior["mu"].item(), 2).sum()
    assert graph_likelihood(fit) == pytest.approx(expected)
    assert float(fit.log_likelihood()) == pytest.approx(expected)


GRID = np.linspace(-6, 6, 12001)
PRIORS = {
    "Truncated": (
        pm.Truncated.dist(pm.Laplace.dist(0, 1), 0.5, 6),
        stats.laplace.pdf(GRID) * (GRID > 0.5),
    ),
    "Mixture": (
        pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(-1, 1), pm.Normal.dist(1, 1)]),
        0.3 * stats.norm.pdf(GRID, -1) + 0.7 * stats.norm.pdf(GRID, 1),
    ),
    "Interpolated": (
        pm.Interpolated.dist(np.array([-6.0, 0, 6]), np.array([0.0, 1, 3])),
        np.interp(GRID, [-6, 0, 6], [0, 1, 3]),
    ),
}


@pytest.mark.parametrize("name", PRIORS)
def test_any_proper_prior_samples(name):
    prior, density = PRIORS[name]
    assert unsampled(bm.HMM(2, e.Normal(prior)), [0.0, 1.0], 1).idata.posterior["mu"].size == 2
    with pytensor.config.change_flags(floatX="float32" if name == "Mixture" else "float64"):
        fit = quietly(bm.HMM(1, e.Normal(prior, 2)), [0.0, 1.0])
    weights = density * stats.norm.pdf(0.5, GRID, 2**0.5)
    assert_mean(fit.idata.posterior["mu"], weights @ GRID / weights.sum(), 1e-3)  # the grid's step
    assert "mu" in fit.model.named_vars
    assert pickle.loads(pickle.dumps(fit)).score().equals(fit.score())


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (lambda a, b: a + b, "'c' .* linear function of 'a', 'b'"),
        (lambda a, b: (1.8 * b + 32).astype("f4"), "'c' .* linear function of 'b'"),
        (lambda a, b: np.where(a > 0, 0.3, 0.1 + 0.2), r"'c' .* always 0\.3"),
    ],
)
def test_a_dimension_that_adds_nothing_is_named(rng, third, message):
    a, b = rng.normal(size=(2, 50))
    with pytest.raises(ValueError, match=message):
        bm.HMM(2, e.MvNormal()).fit({"a": a, "b": b, "c": third(a, b)}, value=list("abc"))
