import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import bayesmarkov as bm
from tests.oracles import assert_mean, log, paths_of, published, tables_of


def fitted(data, *prior, **options):
    settings = {key: options.pop(key) for key in ("method",) if key in options}
    return bm.MarkovChain(*prior, **options).fit(data, random_seed=1, progressbar=False, **settings)


def test_no_state_is_dropped_and_an_empty_row_keeps_its_prior():
    fit = fitted([0, 0, 1, 2, 1, 2, 2, 1, 3], bm.Dirichlet(1.0), states=range(5))
    assert_mean(fit.idata.posterior["transition"][:, :, 0], np.array([2, 2, 1, 1, 1]) / 7)
    assert_mean(fit.idata.posterior["transition"][:, :, 3:], 0.2)
    assert "[3, 4]" in fit.diagnose()
    assert "keeps its prior" in fit.diagnose()


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_constraints_hold_in_every_draw(method):
    prior = bm.Dirichlet(
        1.0, fixed={(0, 0): 0.5}, allowed=[[1, 1, 1], [0, 1, 1], [1, 1, 1]], absorbing=[2]
    )
    counts = [[7, 3, 1], [0, 4, 0], [0, 0, 5]]
    fit = bm.MarkovChain(prior).fit_counts(counts, method=method, random_seed=1, progressbar=False)
    draws = fit.idata.posterior["transition"]
    assert_mean(draws, [[1 / 2, 1 / 3, 1 / 6], [0, 5 / 6, 1 / 6], [0, 0, 1]])
    assert (draws[..., 0, 0] == 0.5).all()
    assert (draws[..., 1, 0] == 0).all()
    assert ("sample_stats" in fit.idata) == (method == "nuts")
    assert fit.check().verdict == "agree"
    assert np.isfinite(fit.summary(round_to="none")["mean"]).all()


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_stationary_is_the_mean_of_a_function(method):
    assert_mean(fitted([0, 1], method=method).idata.posterior["stationary"][..., 0], 0.409137, 5e-7)


def test_first_states_inform_the_initial_distribution():
    fit = fitted([list("ab"), list("aa"), ["b", None], ["a"]], initial=bm.Dirichlet(1))
    assert "sample_stats" not in fit.idata
    assert_mean(fit.idata.posterior["initial"], [4 / 6, 2 / 6])
    assert fit.check().verdict == "agree"


def test_gaps_are_summed_over_by_nuts():
    fit = fitted([0, None, 1])
    assert "sample_stats" in fit.idata
    # The likelihood is (1 - a) a + a (1 - b), with a = P[0, 1] and b = P[1, 0] uniform.
    assert_mean(fit.idata.posterior["transition"][:, :, :, 0], [2 / 5, 2 / 5])
    assert fit.check().verdict == "agree"


@pytest.mark.parametrize("initial", [None, [0.2, 0.3, 0.5]])
def test_the_model_likelihood_matches_enumeration(rng, initial):
    sequences = [
        [None if rng.random() < 0.4 else int(k) for k in rng.integers(3, size=n)]
        for n in rng.integers(1, 7, 25)
    ]
    chain = bm.MarkovChain(states=range(3), initial=initial)
    matrix, model = rng.dirichlet(np.ones(3), 3), chain.build(sequences)
    expected = 0.0
    for sequence in sequences:
        seen = [t for t, state in enumerate(sequence) if state is not None]
        if seen:
            steps = sequence if initial else sequence[seen[0] :]
            tables = tables_of([steps], initial or np.ones(3), matrix, log(np.eye(3)))
            expected += logsumexp(paths_of(tables)[1])
    value = model["likelihood"].eval({model["transition"]: matrix}, mode="FAST_COMPILE")
    assert value == pytest.approx(expected, rel=1e-12)


def test_a_long_frame_keeps_its_labels_and_ignores_row_order():
    frame = pd.DataFrame({"id": list("xxxyy"), "t": [1, 2, 3, 7, 8], "s": list("BABBB")})
    fit = bm.MarkovChain().fit(frame[::-1], value="s", sequence="id", time="t", random_seed=1)
    assert fit.idata.posterior.equals(fitted([list("BAB"), list("BB")]).idata.posterior)
    assert "transition[A, B]" in az.summary(fit.idata).index
    assert fit.transition.stationary().equals(fit.idata.posterior["stationary"])


def test_a_stationary_distribution_that_is_not_unique_is_left_out():
    fit = fitted([list("ba"), list("bc")], bm.Dirichlet(absorbing=["a", "c"]))
    assert "stationary" not in fit.idata.posterior
    with pytest.raises(ValueError, match=r"not unique.*\['a'\], \['c'\]"):
        fit.transition.stationary()


def test_sparse_priors_give_finite_stationary_draws():
    laws = fitted([0, 0], bm.Dirichlet(0.001), states=range(5)).idata.posterior["stationary"]
    np.testing.assert_allclose(laws.sum("state", skipna=False), 1, rtol=1e-14)


def test_exact_draws_import_no_pymc():
    code = (
        "import sys, bayesmarkov as bm; f = bm.MarkovChain().fit('abba'); f.check(); f.diagnose();"
        "f.summary(); assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_published_rain_counts():
    counts = np.array([[362, 126, 60], [136, 90, 68], [50, 79, 124]])
    fit = bm.MarkovChain().fit(published("alofi_rain"), value="rain", time="t", random_seed=1)
    assert fit.states == ("0", "1-5", "6+")
    assert_mean(fit.idata.posterior["transition"], (counts + 1) / (counts + 1).sum(1)[:, None])


ONE_WAY = bm.MarkovChain(bm.Dirichlet(allowed=[[1, 1], [0, 1]]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.MarkovChain().fit([]), "empty"),
        (lambda: bm.MarkovChain(states="ab").fit(["a", "c"]), "'c'.*states="),
        (lambda: bm.MarkovChain().fit_counts([[1, -1], [0, 1]]), "counts"),
        (lambda: ONE_WAY.fit([[0, 1], [0, 1, 0]]), "sequence 1, step 2.*allow"),
        (lambda: ONE_WAY.fit([0, 1, None, 0]), "sequence 0, step 3"),
        (lambda: ONE_WAY.fit_counts([[1, 1], [2, 1]]), "moves from 1 to 0"),
        (lambda: bm.MarkovChain(initial=[1, 0]).fit([[0], [1]]), "sequence 1, step 0"),
        (lambda: bm.MarkovChain(initial=[0.5, 0.6]).fit([0, 1]), "initial must be probabilities"),
        (lambda: bm.MarkovChain(initial="sun"), "'stationary'"),
        (lambda: bm.MarkovChain(1.0), "transition must be a prior"),
        (lambda: bm.MarkovChain().fit([0, 1], draws=0), "draws must be"),
        (lambda: bm.MarkovChain().fit([0, 1], method="gibbs"), "method must be"),
        (lambda: bm.MarkovChain(states=range(1000)).fit([0, 1]), "GiB.*fewer draws"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_simulation_like_the_data_takes_another_start():
    drawn = bm.MarkovChain().fit([[0, 1, 0], [1, 0, 1]], draws=20).simulate(start=0)
    assert not drawn["states"][..., [0, 3]].any()
