"""Modes are weighed as grids, symmetry and closed forms say."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesmarkov as bm
from bayesmarkov.sampling import weighing
from bayesmarkov.sampling.bridge import Mass, bridged
from bayesmarkov.sampling.starts import Mode
from tests.oracles import quietly, simulate_symbols

QUIET = {"random_seed": 1, "progressbar": False}
MATRIX = np.array([[0.95, 0.05], [0.05, 0.95]])
TWO_FOR_THREE = bm.HMM(2, bm.emissions.Normal(pm.Normal.dist(0, 5), 1), MATRIX, [0.5, 0.5])


def three_runs(lowest):
    """Mirror images of each other, if `lowest` is -4."""
    half = stats.norm.ppf(np.array([7, 2, 4, 9, 0, 5, 3, 8, 1, 6]) / 10 + 0.05)
    return (np.array([[lowest], [0], [4]]) + np.append(half, -half[::-1])).ravel()


def on_a_grid(y):
    """The probability that the lowest run has a state to itself."""
    mu = np.stack(np.meshgrid(*[np.linspace(-7, 7.01, 280)] * 2), -1)
    forward, height = np.full(mu.shape, 0.5), -(mu**2).sum(-1) / 50
    for value in y:
        forward = forward @ MATRIX * np.exp(-((value - mu) ** 2) / 2)
        height += np.log(forward.sum(-1))
        forward /= forward.sum(-1, keepdims=True)
    return special.softmax(height)[mu.sum(-1) < 0].sum()


@pytest.mark.parametrize("lowest", [-4.0, -4.03, -4.08, -3.92])
def test_the_draws_hold_each_mode_in_its_share(lowest):
    y = three_runs(lowest)
    fit, exact = TWO_FOR_THREE.fit(y, **QUIET), on_a_grid(y)
    alone = fit.idata.posterior["mu"].values.sum(-1) < 0
    modes, error = fit.modes, fit.modes["error"].max()
    assert len(modes) == 2
    assert error < 0.01
    assert abs(alone.mean() - exact) < 4 * error + 2 / 4000  # the shares are whole draws
    assert abs(modes["probability"][0] - max(exact, 1 - exact)) < 4 * error + 1 / 4000
    assert len(set(zip(alone.flat, fit.idata.sample_stats["mode"].values.flat, strict=True))) == 2
    assert "mu[0]" in modes["set_apart_by"][1]
    assert "2 modes" in fit.diagnose()
    assert fit.check().verdict == "agree"


def test_check_finds_modes_in_the_wrong_shares():
    fit = TWO_FOR_THREE.fit(three_runs(-4.03), **QUIET)
    mu, modes = fit.idata.posterior["mu"].values, fit.idata.sample_stats["mode"].values
    one_each = [np.resize(mu[modes == m], (2, 1000, 2)) for m in (0, 1)]
    mu[...], modes[:2], modes[2:] = np.concatenate(one_each), 0, 1
    assert fit.check().verdict != "agree"


@pytest.mark.parametrize("options", [{}, {"chains": 1, "draws": 600}])
def test_equal_modes_are_equal_however_many_chains_there_are(options, tmp_path):
    # Two states for three equal regimes: any two of them can be merged.
    fit = quietly(bm.HMM(2), [[symbol] * 60 for symbol in "abc"], **options)
    assert (abs(fit.modes["probability"] - 1 / 3) < 4 * fit.modes["error"]).all()
    assert len(fit.modes) == 3
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").modes.equals(fit.modes)


def test_unsure_weights_are_not_shuffled_away(monkeypatch):
    monkeypatch.setattr(weighing, "bridged", lambda *given: Mass(bridged(*given).log, 0.5))
    monkeypatch.setattr(weighing, "_MOST_ROUNDS", 1)
    with pytest.warns(bm.SamplingWarning, match="several modes.*could not be established"):
        fit = TWO_FOR_THREE.fit(three_runs(-4.03), **QUIET)
    assert az.rhat(fit.idata, var_names="mu")["mu"].min() > 1.1
    assert "could not be established" in fit.diagnose()
    assert fit.check().verdict == "inconclusive"


def test_one_mode_is_certain():
    assert bm.MarkovChain().fit("aab").modes["probability"].tolist() == [1]


@pytest.mark.parametrize("size", [3, 60])
def test_a_bridge_finds_a_known_mass_within_its_error(rng, size):
    """Of skewed, correlated coordinates: mixed logs of Gamma variables."""
    shapes, mixing = rng.uniform(0.7, 5, size), np.eye(size) + 0.3 * np.eye(size, k=1)

    def density(x):
        logs = x @ np.linalg.inv(mixing)
        return (shapes * logs - np.exp(logs)).sum(1)

    mode = Mode(np.log(shapes) @ mixing, 0.0, mixing.T / np.sqrt(shapes), 0.0)
    scores = []
    for _ in range(12):
        draws = np.log(rng.gamma(shapes, size=(1000, size))) @ mixing
        found = bridged(draws, density(draws), mode, density, rng)
        scores.append((found.log - special.gammaln(shapes).sum()) / found.error)
        assert found.error < 0.1
    assert 1e-4 < stats.chi2.sf(np.square(scores).sum(), len(scores)) < 1 - 1e-4


def test_the_search_goes_on_until_all_of_many_equal_modes_are_found(rng):
    """Six states for seven regimes in a ring, in data that turning the ring leaves unchanged."""
    moves = 0.93 * np.eye(7) + 0.07 * np.roll(np.eye(7), 1, 1)
    symbols = simulate_symbols(rng, moves, 0.85 * np.eye(7) + 0.15 / 7, 300)
    modes = quietly(bm.HMM(6), [(symbols + turn) % 7 for turn in range(7)]).modes
    assert len(modes) == 7
    assert (abs(modes["probability"] - 1 / 7) < 4 * modes["error"]).all()
