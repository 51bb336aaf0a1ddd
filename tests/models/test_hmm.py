import warnings
from copy import copy

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest

import bayesmarkov as bm
from bayesmarkov.sampling.density import Density
from bayesmarkov.tensor.fused import FusedLikelihood
from tests.oracles import assert_mean, one_draw, published, quietly, simulate_symbols

SHORT = [0, 0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1]
STICKY = np.array([[0.95, 0.05], [0.15, 0.85]])
EMITS = np.array([[0.7, 0.2, 0.1], [0.05, 0.15, 0.8]])
QUIET = {"random_seed": 1, "progressbar": False}


def informed(emission=((5, 1), (1, 5)), **options):
    return bm.HMM(2, bm.emissions.Categorical(bm.Dirichlet(emission)), **options)


EXACT = informed(transition=bm.Dirichlet([[4, 1], [1, 4]]), initial=[0.5, 0.5])


@pytest.fixture(scope="module")
def symbols():
    return simulate_symbols(np.random.default_rng(0), STICKY, EMITS, 800)


@pytest.fixture(scope="module")
def fit(symbols):
    letters = np.array(list("abc"), object)[symbols]
    letters[::17] = None
    return bm.HMM(2).fit([letters[:500], letters[500:501], letters[501:]], **QUIET)


def test_recovers_the_truth_in_a_fixed_order(fit):
    for name, truth in (("transition", STICKY), ("emission", EMITS), ("stationary", [0.75, 0.25])):
        draws = fit.idata.posterior[name]
        assert (abs(draws.mean(("chain", "draw")) - truth) < 4 * draws.std(("chain", "draw"))).all()
    assert fit.diagnose() == "Sampling went well."
    check = fit.check()
    assert (check.verdict, check.unchecked, len(check.table)) == ("agree", (), 14)


def test_arviz_takes_the_result_as_it_is(fit):
    assert "emission[1, c]" in az.summary(fit.idata).index
    assert az.rhat(fit.idata)["emission"].max() < 1.01
    assert az.plot_trace(fit.idata).viz["plot"]["transition"].size == 4
    plt.close("all")


def test_the_default_fit_runs_the_kernel(monkeypatch):
    called, call = set(), Density.__call__
    monkeypatch.setattr(Density, "__call__", lambda d, x: called.add(d.graph) or call(d, x))
    with pytest.warns(bm.SamplingWarning):
        bm.HMM(2).fit(SHORT, draws=20, tune=20, **QUIET)
    with pytest.warns(bm.SamplingWarning):
        bm.HMM(2, transition=bm.Dirichlet(0.3)).fit("other data", draws=20, tune=20, **QUIET)
    [graph] = called  # both fits share one differentiated graph
    assert [type(n.op) for n in graph.apply_nodes].count(FusedLikelihood) == 1


def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores(symbols):
    one, two, other = (
        bm.HMM(2).fit(symbols, cores=cores, random_seed=seed, progressbar=False).idata.posterior
        for cores, seed in ((1, 5), (2, 5), (2, 6))
    )
    assert one.equals(two)
    assert not one.equals(other)


def corrupted(fit, **variables):
    idata = fit.idata.copy(deep=True)
    for name, values in variables.items():
        idata.posterior[name].values[...] = values
    other = copy(fit)
    other.idata = idata
    return other.check()


def test_check_disagrees_with_corrupted_draws(fit):
    transition, emission = (fit.idata.posterior[name].values for name in ("transition", "emission"))
    assert corrupted(fit, transition=transition.swapaxes(2, 3)).verdict == "disagree"
    shift = 0.5 * emission[..., 1, 0].std() * np.array([[0, 0, 0], [1, -1, 0]])
    check = corrupted(fit, emission=emission + shift)
    assert check.verdict == "disagree"
    assert list(check.table.query("not agrees").index) == ["emission[1, a]", "emission[1, b]"]


def test_check_disagrees_with_draws_from_another_prior(symbols):
    flat = bm.HMM(2).fit(symbols, **QUIET)
    with warnings.catch_warnings(action="ignore", category=bm.SamplingWarning):
        other = bm.HMM(2, transition=bm.Dirichlet(10.0)).fit(symbols, **QUIET)
    flat.idata = other.idata
    assert flat.check().verdict == "disagree"


def test_check_aligns_exchangeable_states_on_short_data():
    with warnings.catch_warnings(action="ignore", category=bm.SamplingWarning):
        fit = bm.HMM(2).fit(SHORT, **QUIET)
    assert fit.check().verdict == "agree"
    means = fit.idata.posterior["emission"].mean(("chain", "draw"))
    assert means[1, 1] > means[0, 1]


def test_exact_posterior_of_short_data():
    # The priors mirror each other only if the symbols are swapped too, so nothing is relabelled.
    fit = EXACT.fit(SHORT, **QUIET)
    for name, means in (("transition", [0.730891, 0.855349]), ("emission", [0.828739, 0.813903])):
        assert_mean(fit.idata.posterior[name][..., 0], [means[0], 1 - means[1]], 5e-7)
    check = fit.check()
    assert check.verdict == "agree"
    assert check.table.loc["transition[0, 0]", "solver"] == "enumeration"


def test_plain_pymc_samples_the_built_model():
    with EXACT.build(SHORT):
        idata = pm.sample(chains=2, **QUIET)
    assert_mean(idata.posterior["transition"][..., 0, 0], 0.730891, 5e-7)
    solved = bm.reference.stationary_by_solve(idata.posterior["transition"].values)
    np.testing.assert_allclose(idata.posterior["stationary"], solved, rtol=1e-9)


@pytest.mark.parametrize("flipped", [False, True])
def test_priors_that_tell_states_apart_choose_the_labelling(symbols, flipped):
    order = slice(None, None, -1 if flipped else 1)
    fit = informed(np.array([[6, 2, 1], [1, 2, 6]])[order]).fit(symbols, **QUIET)
    likeliest = fit.idata.posterior["emission"].values.argmax(-1)
    assert (likeliest == np.array([0, 2])[order]).all()


def test_stationary_start(symbols):
    fit = bm.HMM(2, initial="stationary").fit(symbols.reshape(40, 20), **QUIET)
    np.testing.assert_array_equal(fit.idata.posterior["initial"], fit.idata.posterior["stationary"])
    assert fit.check().verdict == "agree"


def test_an_unseen_symbol_keeps_its_prior_mass():
    fit = bm.HMM(1, bm.emissions.Categorical(symbols="abc")).fit("aab", **QUIET)
    assert_mean(fit.idata.posterior["emission"], [[3 / 6, 2 / 6, 1 / 6]])


IDENTITY = bm.emissions.Categorical(bm.Dirichlet(allowed=np.eye(2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.HMM(0), "number of states"),
        (lambda: bm.HMM(2.5), "number of states"),
        (lambda: bm.HMM(10**9), "limit"),
        (lambda: bm.HMM(2, emission="normal"), "emission must be a family"),
        (lambda: bm.HMM(2, bm.emissions.Categorical(symbols="ab")).fit("abc"), "step 2.*symbols="),
        (lambda: informed().fit("abc"), r"emission: concentration has shape \(2, 2\)"),
        (
            lambda: bm.HMM(2, IDENTITY, bm.Dirichlet(absorbing=[0])).fit([0, 1]),
            "impossible.*sequence 0, step 1",
        ),
        (
            lambda: bm.HMM(2, transition=bm.Dirichlet(absorbing=[0, 1]), initial="stationary").fit(
                "ab"
            ),
            "several closed classes",
        ),
    ],
)
def test_bad_input_is_refused_before_compiling(monkeypatch, call, message):
    monkeypatch.delattr(pm, "Model")
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_the_search_reaches_the_published_likelihood_of_biofam():
    columns = {"value": "state", "sequence": "id", "time": "age"}
    fit = quietly(bm.HMM(5), published("biofam"), draws=100, chains=1, **columns)
    assert float(one_draw(fit).log_likelihood()) > -16781.99


def test_new_data_may_have_known_states_where_the_fitted_data_had_none(fit):
    found = fit.smooth(["a", "a", "c"], known_state=[1, None, 0], draws=20)
    np.testing.assert_allclose(found[[0, 2]], [[0, 1], [1, 0]], atol=1e-12)
    assert fit.viterbi(["a", "a"], known_state=[1, 0], draws=20).values.tolist() == [1, 0]
    with pytest.raises(ValueError, match="zzz"):
        fit.score(["a", "a"], known_state=["zzz", None])


def test_a_frozen_chain_confirms_nothing(fit):
    draws = fit.idata.posterior["emission"].values.copy()
    draws[0] = draws.mean((0, 1))
    assert corrupted(fit, emission=draws).verdict != "agree"
