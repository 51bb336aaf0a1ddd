import numpy as np

import bayesmarkov as bm
from bayesmarkov import emissions as e
from tests.oracles import quietly


def test_a_state_on_an_outlier_is_named_and_hardly_diverges(rng):
    y = rng.normal(size=1500)
    y[700] = 100
    fit = quietly(bm.HMM(2, e.Normal()), y)
    assert "State 1 sits on one outlier, 100, at row 700" in fit.diagnose()
    assert fit.idata.sample_stats["diverging"].mean() < 0.01


def test_a_state_on_a_repeated_value_is_named(rng):
    y = rng.normal(10, 1, 400)
    y[5::10] = 0
    advice = quietly(bm.HMM(["shut", "open"], e.Normal()), y).diagnose()
    assert "State 'shut' sits on a repeated value: 40 of its 40 steps have 0" in advice
    assert "row 5 " in advice


def test_an_empty_state_is_named_and_a_sound_one_is_not(rng):
    y = rng.normal(np.repeat([0, 5, 0, 5], 50))
    assert quietly(bm.HMM(2, e.Normal()), y).diagnose() == "Sampling went well."
    advice = quietly(bm.HMM(3, e.Normal(mu=[0, 5, 60], sigma=1)), y).diagnose()
    assert "State 2 is nearly empty" in advice


def test_scattered_typos_are_named(rng):
    y = rng.normal(6, 0.3, 400)
    y[[50, 100, 200, 300, 350]] *= 10
    assert "a few outliers" in quietly(bm.HMM(2, e.Normal()), y).diagnose()


def test_a_narrow_state_in_rounded_data_is_sound_and_keeps_its_spread(rng):
    narrow = np.tile(np.repeat([True, False], 50), 3)
    y = np.where(narrow, rng.normal(20, 0.4, 300), rng.normal(25, 2, 300)).round()
    fit = quietly(bm.HMM(2, e.Normal()), y)
    assert fit.diagnose() == "Sampling went well."
    sigma = fit.idata.posterior["sigma"].values[..., 0]
    assert abs(sigma.mean() - y[narrow].std()) < sigma.std()
