import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import bayesmarkov as bm
from bayesmarkov.priors.defaults import Defaults
from bayesmarkov.priors.dirichlet import Evidence, stated_rows

STATES = ("a", "b", "c")
AXES = {"from_state": STATES, "to_state": STATES}


def rows(**prior):
    return rows_of(bm.Dirichlet(**{"concentration": 1.0} | prior))


def rows_of(prior):
    evidence = Evidence(lambda: np.zeros((3, 3)), None)
    return stated_rows("transition", prior, AXES, Defaults(), evidence)


def test_options_combine():
    allowed = [[1, 1, 1], [0, 1, 1], [1, 1, 1]]
    prior = rows(
        concentration=[1, 2, 3], sticky=5, allowed=allowed, absorbing="c", fixed={("a", "b"): 0.25}
    )
    assert prior.concentration.tolist() == [[6, 0, 3], [0, 7, 3], [0, 0, 0]]
    assert prior.fixed.tolist() == [[0, 0.25, 0], [0, 0, 0], [0, 0, 1]]


def test_labelled_priors_are_aligned_by_label():
    frame = pd.DataFrame(np.arange(1, 10).reshape(3, 3), STATES, STATES)
    shuffled = frame.loc[["c", "a", "b"], ["b", "c", "a"]]
    np.testing.assert_array_equal(rows(concentration=shuffled).concentration, frame)


def test_the_prior_keeps_its_own_copy():
    concentration = np.ones(3)
    prior = bm.Dirichlet(concentration)
    concentration[0] = 9
    assert rows_of(prior).concentration.max() == 1


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"concentration": -1}, "positive and finite"),
        ({"concentration": [1, 0, 1]}, "row 'a' has a concentration of 0"),
        ({"concentration": np.ones((2, 2))}, r"concentration has shape \(2, 2\).*needs \(3, 3\)"),
        ({"concentration": pd.Series(1, ["a", "b", "x"])}, "is labelled"),
        ({"sticky": -1}, "sticky must"),
        ({"allowed": np.full((3, 3), 0.5)}, "True and False"),
        ({"allowed": np.triu(np.ones((3, 3)), 1)}, "row 'c' cannot add up to 1"),
        ({"absorbing": ["z"]}, "absorbing names 'z'"),
        ({"fixed": {("a", "a"): 0.6, ("a", "b"): 0.6}}, "more than 1"),
        ({"fixed": {("a", "a"): 2}}, "not a probability"),
        ({"fixed": {"a": 0.5}}, "pairs as keys"),
        ({"fixed": {("c", "a"): 0.5}, "absorbing": ["c"]}, "contradicts"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(ValueError, match=message):
        rows(**prior)


@pytest.mark.parametrize("concentration", [0.001, 0.3, 4.0])
def test_draws_have_beta_marginals_and_keep_their_support(rng, concentration):
    prior = rows(concentration=concentration, allowed=np.tri(3))
    draws = prior.draw(rng, (4000,))
    np.testing.assert_allclose(draws.sum(-1), 1, rtol=1e-15)
    assert ((draws > 0) == np.tri(3)).all()
    for cut in (1e-100, 0.01, 0.5):
        below = stats.beta.cdf(cut, concentration, 2 * concentration)
        assert stats.binomtest(int((draws[:, 2, 0] < cut).sum()), 4000, below).pvalue > 1e-5


@pytest.mark.parametrize("least", [0.01, 0.6])
def test_the_model_has_the_dirichlet_density_and_draws(rng, least):
    concentration = rng.uniform(0.6, 3, (3, 3))
    concentration[[0, 1], [2, 0]] = least
    prior, value = rows(concentration=concentration), rng.dirichlet(np.ones(3), 3)
    with pm.Model(coords=AXES) as model:
        matrix = prior.build()
    [logits] = prior.free_values(value).values()
    logp = pm.logp(model["transition_logit"], logits).sum().eval(mode="FAST_COMPILE")
    found = matrix.eval({model["transition_logit"]: logits}, mode="FAST_COMPILE")
    np.testing.assert_allclose(found, value, rtol=1e-12)
    # The Jacobian of stick-breaking logits is the product of the probabilities.
    densities = map(stats.dirichlet.logpdf, value, concentration, strict=True)
    assert logp == pytest.approx(sum(densities) + np.log(value).sum(), rel=1e-12)
    draws = pm.draw(matrix, 500, random_seed=rng, mode="FAST_COMPILE")[:, 1, 2]
    assert (
        stats.kstest(draws, stats.beta(concentration[1, 2], concentration[1, :2].sum()).cdf)[1]
        > 1e-4
    )


@pytest.mark.parametrize("shapes", [(1e-4, 2.0), (0.05, 0.2), (3.0, 0.01)])
def test_short_tails_keep_the_beta_distribution(shapes):
    evidence, axes = Evidence(lambda: np.array([0.0, 50.0]), None), {"state": ("a", "b")}
    with pm.Model(coords=axes) as model:
        first = stated_rows("p", bm.Dirichlet(shapes), axes, Defaults(), evidence).build()[0]
    outputs = [model.logp(), *model.replace_rvs_by_values([first])]
    function = model.compile_fn(
        outputs, mode="FAST_COMPILE", point_fn=False, inputs=model.value_vars
    )
    grid = np.linspace(-50, 50, 2001)
    logp, p = np.transpose([function([x]) for x in grid])
    below = integrate.cumulative_trapezoid(np.exp(logp), grid, initial=0)
    inside = (p > 1e-290) & (p < 1 - 1e-9)
    # The trapezoid rule errs by at most step^2 / 12 of the density's slope, which is under 1.
    np.testing.assert_allclose(below[inside], stats.beta.cdf(p[inside], *shapes), atol=0.05**2 / 12)
    assert below[-1] == pytest.approx(1, abs=0.05**2 / 12)
