"""Independence Metropolis is exact, and stands down where it cannot mix."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import special

import bayesmarkov as bm
from bayesmarkov.emissions.starts import random_groups
from bayesmarkov.sampling.independence import independent_chains
from bayesmarkov.sampling.settings import Settings
from bayesmarkov.sampling.starts import Mode
from tests.oracles import assert_frequency, assert_mean, quietly, simulate_states

STICKY = 0.85 * np.eye(3) + 0.05
NORMAL = bm.HMM(3, bm.emissions.Normal())


def test_it_samples_a_skewed_density_exactly(rng):
    """Mixed logs of Gamma variables, from an approximation that is off in place and width."""
    shapes, mixing = np.array([1.0, 2, 5, 40]), np.eye(4) + 0.4 * np.eye(4, k=1)

    def heights(x):
        logs = x @ np.linalg.inv(mixing)
        return (shapes * logs - np.exp(logs)).sum(1)

    peak = np.log(1.1 * shapes) @ mixing
    mode = Mode(peak, heights(peak[None])[0], 0.8 * mixing.T / np.sqrt(shapes), 0.0)
    positions, statistics = independent_chains(mode, heights, Settings(draws=5000), rng)
    logs = xr.DataArray(positions @ np.linalg.inv(mixing), dims=("chain", "draw", "entry"))
    assert_mean(logs, special.digamma(shapes))
    assert_mean((logs - special.digamma(shapes)) ** 2, special.polygamma(1, shapes))
    np.testing.assert_allclose(statistics["lp"][0], heights(positions[0]))


def test_it_stands_down_in_a_funnel(rng):
    def heights(x):
        return (
            -(x[:, 0] ** 2) / 18 - np.square(x[:, 1:]).sum(1) / np.exp(x[:, 0]) / 2 - 4.5 * x[:, 0]
        )

    peak = np.append(-40.5, np.zeros(9))
    mode = Mode(peak, heights(peak[None])[0], np.diag([3, *[np.exp(-20.25)] * 9]), 0.0)
    with np.errstate(all="ignore"):
        assert independent_chains(mode, heights, Settings(), rng) is None


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    return rng.normal(2.5 * simulate_states(rng, STICKY, 16_000))


def test_long_data_gets_it_and_the_posterior_of_nuts(series, tmp_path):
    y = series[:5000]
    fit, nuts = NORMAL.fit(y, random_seed=1, progressbar=False), quietly(NORMAL, y, method="nuts")
    assert [x.idata.posterior.attrs["method"] for x in (fit, nuts)] == ["metropolis", "nuts"]
    assert "independence Metropolis" in repr(fit)
    for name in ("mu", "sigma", "transition", "initial"):
        ours, theirs = (x.idata.posterior[name] for x in (fit, nuts))
        assert_mean(ours, theirs.mean(("chain", "draw")).values, 4.5 * az.mcse(theirs).values)
    assert fit.check().verdict == "agree"
    assert quietly(NORMAL, y, cores=1).idata.posterior.equals(fit.idata.posterior)
    fit.report(tmp_path / "fit.html")
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").diagnose() == "Sampling went well."


def test_check_judges_long_data_near_the_draws(series):
    fit = quietly(NORMAL, series)
    assert "near the draws" in fit.check().reason
    assert fit.check() is fit.check()
    mu = fit.idata.posterior["mu"].values
    mu[..., 1] += mu[..., 1].std() / 2
    assert fit.check().verdict == "disagree"


@pytest.mark.parametrize("n_states", [3, 4])
def test_a_regime_between_the_pieces_of_the_search_is_found(series, n_states):
    """The pieces are 100 steps of each 320, and miss these 40, which earn a state either way."""
    y = series.copy()
    y[130:170] += 300
    fit = quietly(bm.HMM(n_states, bm.emissions.Normal()), y)
    assert fit.idata.posterior["mu"].values[..., -1].min() > 290


def test_a_level_that_no_start_saw_keeps_its_effect(rng):
    x, promoted = rng.normal(size=20_000), np.isin(np.arange(20_000), range(900, 1200))
    y = x + 2 * promoted + rng.normal(size=20_000)
    model = bm.HMM(1, bm.emissions.Regression("x + promoted", lags=2))
    fit = quietly(model, {"x": x, "promoted": promoted, "y": y}, value="y")
    draws = fit.idata.posterior["coefficients"].sel(term="promoted")
    assert abs(draws.mean() - 2) < 4 * draws.std() < 0.3


def test_some_starts_put_a_state_on_a_stretch_that_stands_out(rng):
    y = rng.normal(size=(24_000, 1))
    y[7310:7910] = rng.normal(0, 0.03, (600, 1))
    groups = [random_groups(rng, y, np.arange(24_000), 2) for _ in range(200)]
    assert_frequency([x[0].min() >= 7310 and x[0].max() < 7910 for x in groups], 0.21)
