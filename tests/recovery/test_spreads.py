"""With every default, an emission's posterior sits on the maximum likelihood estimate.

The states are far enough apart for that to be the estimate from each state's own steps.
"""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov.results.solvers import statement_of
from tests.oracles import likelihood_of, quietly, unsampled, values_of


def interleaved(parts, spells=5):
    """The states' observations in turn, in several spells each."""
    pieces = zip(*(np.array_split(part, spells) for part in parts), strict=True)
    return np.concatenate([piece for turn in pieces for piece in turn])


def negative_binomial(y):
    def cost(log_alpha):
        alpha = np.exp(log_alpha)
        return -stats.nbinom.logpmf(y, alpha, alpha / (alpha + y.mean())).sum()

    alpha = np.exp(optimize.minimize_scalar(cost, bounds=(-8, 12)).x)
    return {"mu": y.mean(), "alpha": alpha}


def gamma(y):
    alpha = stats.gamma.fit(y, floc=0)[0]
    return {"alpha": alpha, "beta": alpha / y.mean()}


def named(names, values):
    return dict(zip(names, values, strict=False))


def student_t(y):
    # From its own start, SciPy stops short of the maximum when the tails are heavy.
    return named(("nu", "mu", "sigma"), stats.t.fit(y, 4, loc=np.median(y), scale=stats.iqr(y)))


ESTIMATES = {
    e.Normal: lambda y: {"mu": y.mean(), "sigma": y.std()},
    e.LogNormal: lambda y: ESTIMATES[e.Normal](np.log(y)),
    e.StudentT: student_t,
    e.MvNormal: lambda y: {"mu": y.mean(0), "cov": np.cov(y.T, bias=True)},
    e.Gamma: gamma,
    e.Exponential: lambda y: {"lam": 1 / y.mean()},
    e.Beta: lambda y: named(("alpha", "beta"), stats.beta.fit(y, floc=0, fscale=1)),
    e.VonMises: lambda y: named(("kappa",), stats.vonmises.fit(y, fscale=1)),
    e.Poisson: lambda y: {"mu": y.mean()},
    e.NegativeBinomial: negative_binomial,
}

# Each state's observations, in the order of the states' locations.
CASES = {
    "idle beside a ceiling": (
        e.Normal,
        lambda r: [r.normal(5, 0.05, 75), r.normal(100, 20, 1925).clip(max=110)],
    ),
    "mixed scales": (e.Normal, lambda r: [r.normal(0, 0.001, 30), r.normal(5000, 1000, 500)]),
    "a rare wide state": (e.Normal, lambda r: [r.normal(0, 1, 3000), r.normal(5000, 1000, 30)]),
    "a rare far state": (e.Normal, lambda r: [r.normal(0, 1, 2000), r.normal(1e4, 1, 30)]),
    "rounded": (
        e.Normal,
        lambda r: [r.normal(0, 0.4, 1000).round(), r.normal(60, 10, 1000).round()],
    ),
    "rare and common counts": (e.Poisson, lambda r: [r.poisson(0.01, 2000), r.poisson(1e4, 50)]),
    "vectors": (
        e.MvNormal,
        lambda r: [
            r.normal([5, 0], [0.05, 0.001], (150, 2)),
            r.normal([100, 0], [20, 1000], (850, 2)).clip(max=[110, np.inf]),
        ],
    ),
    "StudentT": (
        e.StudentT,
        lambda r: [5 + 0.05 * r.standard_t(2, 400), 1000 + 20 * r.standard_t(5, 2000)],
    ),
    "LogNormal": (
        e.LogNormal,
        lambda r: [r.lognormal(-3, 0.002, 75), r.lognormal(4, 1, 925).clip(max=100)],
    ),
    "Gamma": (e.Gamma, lambda r: [r.gamma(400, 1e-4, 75), r.gamma(8, 10, 925).clip(max=100)]),
    "Beta": (e.Beta, lambda r: [r.beta(400, 19600, 75), r.beta(12, 4, 925).clip(max=0.82)]),
    "VonMises": (
        e.VonMises,
        lambda r: [r.vonmises(-1.5, 1e4, 75), r.vonmises(0.5, 8, 925).clip(max=0.7)],
    ),
    "Exponential": (e.Exponential, lambda r: [r.exponential(1e-3, 50), r.exponential(1e3, 950)]),
    "NegativeBinomial": (
        e.NegativeBinomial,
        lambda r: [r.negative_binomial(0.05, 0.05, 1000), r.negative_binomial(1000, 0.1, 200)],
    ),
}
QUICK = ("idle beside a ceiling", "mixed scales", "rounded", "rare and common counts")


def assert_sits_on(draws, estimate):
    """A flat prior alone moves the median of a spread of 30 steps by a third of its sd."""
    over = ("chain", "draw")
    tolerance = draws.std(over) / 2 + 4 * az.mcse(draws.rename("x"), method="median")
    np.testing.assert_array_less(abs(draws.median(over) - estimate), tolerance, draws.name)


@pytest.mark.parametrize(
    "case", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_the_posterior_sits_on_the_estimate(case, rng):
    family, simulate = CASES[case]
    parts = simulate(rng)
    fit = quietly(bm.HMM(2, family()), interleaved(parts))
    assert not fit.idata.sample_stats["diverging"].any()
    for state, part in enumerate(parts):
        for name, estimate in ESTIMATES[family](part).items():
            assert_sits_on(fit.idata.posterior[name].isel(state=state), estimate)


def test_a_state_of_zeros_leaves_its_neighbour_free(rng, tmp_path):
    parts = [np.zeros(100), rng.normal(5, 0.05, 75), rng.normal(100, 10, 300)]
    fit = quietly(bm.HMM(3, e.Normal()), interleaved(parts))
    assert not fit.idata.sample_stats["diverging"].any()
    sigma = fit.idata.posterior["sigma"]
    assert sigma.sel(state=0).max() < 0.05
    assert_sits_on(sigma.sel(state=[1, 2]), [part.std() for part in parts[1:]])
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").priors.equals(fit.priors)


def test_the_reference_confirms_a_state_that_is_held(rng):
    y = interleaved([np.zeros(60), rng.gamma(2, 2, 140)])
    fit = quietly(bm.HMM(2, e.Normal()), y)
    [width] = fit._likelihood.model.defaults.priors["sigma"].ties["widths"]
    assert float(fit.idata.posterior["sigma"].sel(state=0).mean()) == pytest.approx(width, 0.1)
    check = fit.check()
    assert (check.verdict, check.unchecked) == ("agree", ())


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "family", [e.Normal, e.StudentT, e.LogNormal, e.Gamma, e.Beta, e.VonMises, e.MvNormal]
)
def test_pymc_and_the_reference_hold_ties_alike(family, shared, rng):
    y = rng.beta(3, 3, (200, 2) if family is e.MvNormal else 200).clip(0.3, 0.6)
    fit = unsampled(bm.HMM(2, family(shared=list(family.domains)[-1:] * shared)), y, 1)
    values, model = {name: x[0] for name, x in values_of(fit).items()}, fit.model
    point = {name: x[0] for name, x in values.items()}
    unknowns = fit._likelihood.model.unknowns
    free = {k: x for p in unknowns for k, x in p.given(point).free_values(point[p.name]).items()}
    [term] = (x for x in model.potentials if x.name.endswith("_ties_prior"))
    found = term.eval(free, mode="FAST_COMPILE", on_unused_input="ignore")
    assert found < 0
    assert found == pytest.approx(statement_of(fit._likelihood).joint_log_prior(values)[0], 1e-8, 0)


def test_only_a_default_prior_is_held_and_only_on_ties(rng):
    def terms(family, y):
        return [x.name for x in bm.HMM(2, family).build(y).potentials if "ties" in x.name]

    y = rng.normal(size=500)
    assert terms(e.Normal(), y.clip(0)) == ["sigma_ties_prior"]
    assert not terms(e.Normal(sigma=pm.HalfNormal.dist(1)), y.clip(0))
    assert not terms(e.Normal(), y)
    assert not terms(e.Normal(), (2 * y).round())


def test_the_width_of_a_ceiling_does_not_hang_on_its_nearest_neighbours(rng):
    # The others are even on (0, 1), so the nearest quarter of them reach 0.25, with sd 0.014.
    for y in rng.uniform(0, 2, (300, 2000)).clip(max=1):
        [width] = e.Normal().priors(y)["sigma"].ties["widths"]
        assert abs(2 * width - 0.25) < 5 * 0.014


def test_ties_follow_the_units(rng):
    y = rng.normal(size=500).clip(-1, 0.5)
    first, second = (
        likelihood_of(bm.HMM(2, e.Normal()), x).model.defaults.priors["sigma"].ties
        for x in (y, 7 - 1e6 * y)
    )
    np.testing.assert_allclose(second["widths"], 1e6 * first["widths"])


def test_a_vector_cannot_collapse_beside_a_tie(rng):
    """Rows of zeros, as on holidays: a state once escaped the term by correlations near 1."""
    y = rng.normal(size=(600, 1)) + rng.normal(size=(600, 3))
    y[rng.random(600) < 0.05] = 0
    fit = quietly(bm.HMM(2, e.MvNormal()), y, chains=2, draws=300)
    narrowest = np.sqrt(np.linalg.eigvalsh(fit.idata.posterior["cov"].values)).min()
    assert narrowest > fit._likelihood.model.parameters[-1].ties["widths"].min() / 4
    assert "sits on a repeated value" in fit.diagnose()
