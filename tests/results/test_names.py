import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t
from tests.oracles import quietly, unsampled

FRAME = pd.DataFrame(
    {
        "s": [*"aabbabcc", *"babbaacc"],
        "y": np.random.default_rng(0).normal(size=16),
        "known": ["a", None, None, "b"] * 4,
        "id": np.repeat([1, 2], 8),
        "t": np.tile(np.arange(8), 2),
    }
)
WEIGHTS = pd.DataFrame(np.arange(1.0, 10).reshape(3, 3), [*"cab"], [*"bca"])
TURNED = {"a": "b", "b": "c", "c": "a"}
CASES = {
    "labelled prior": (bm.MarkovChain(bm.Dirichlet(WEIGHTS), initial={"a": 0.3, "b": 0.7}), {}),
    "constraints": (bm.MarkovChain(bm.Dirichlet(absorbing="c", fixed={("a", "b"): 0.2})), {}),
    "order": (bm.MarkovChain(order=2), {}),
    "subjects": (bm.MarkovChain(t.Hierarchical("id", bm.Dirichlet(WEIGHTS))), {}),
    "rates": (bm.MarkovChain(t.Rates(exact="c", absorbing="c")), {}),
    "logit": (bm.MarkovChain(t.Logit("y", absorbing="c")), {}),
    "symbols named like states": (bm.HMM([*"abc"], e.Categorical(bm.Dirichlet(WEIGHTS))), {}),
    "fixed symbols": (bm.HMM([*"abc"], e.Categorical(bm.Dirichlet(fixed={("a", "b"): 0.5}))), {}),
    "known states": (
        bm.HMM([*"abc"], e.Normal(mu={"b": 1, "c": 2, "a": 0})),
        {"value": "y", "known_state": "known"},
    ),
}


@pytest.mark.parametrize("names", [TURNED, {"a": 7, "c": ("x", 1)}], ids=["turned", "mixed"])
@pytest.mark.parametrize("case", CASES)
def test_renaming_changes_only_the_names(case, names, tmp_path):
    model, columns = CASES[case]
    columns = {"value": "s", "sequence": "id", "time": "t"} | columns
    fit = unsampled(model, FRAME, **columns)
    new = fit.rename_states(names)
    assert fit.states == ("a", "b", "c")
    assert new.states == tuple(names.get(x, x) for x in "abc")
    assert new.idata.posterior["to_state"].values.tolist() == list(new.states)
    assert new.priors.equals(fit.priors)
    assert_array_equal(new.score(), fit.score())
    column = columns.get("known_state", None if isinstance(model, bm.HMM) else "s")
    if column and names is TURNED:
        assert_array_equal(
            new.score(FRAME.assign(**{column: FRAME[column].map(names)})), fit.score()
        )
    new.save(tmp_path / "fit.nc")
    assert_array_equal(bm.load(tmp_path / "fit.nc").score(), fit.score())


def test_counts_and_predictions_are_renamed():
    counted = bm.MarkovChain().fit_counts([[5, 1], [2, 9]]).rename_states({0: 1, 1: 0})
    assert counted.states == (1, 0)
    assert counted.check().verdict == "agree"
    fit = bm.MarkovChain().fit([0, 0, 1, 0], draws=10)
    fit.sample_posterior_predictive()
    fit.compute_log_likelihood()
    idata = fit.rename_states({0: "dry", 1: "wet"}).idata
    assert idata["observed_data"]["observations"].values.tolist() == ["dry", "dry", "wet", "dry"]
    assert idata["log_likelihood"].to_dataset().equals(fit.idata["log_likelihood"].to_dataset())


@pytest.mark.parametrize("names", [{"z": "y"}, {"a": "b"}, ["x", "y"]])
def test_bad_names_are_refused(names):
    with pytest.raises(ValueError, match="renam"):
        bm.MarkovChain().fit("aab").rename_states(names)


def test_names_that_went_by_order_say_so(rng, tmp_path):
    growth = rng.normal(np.tile(np.repeat([2, -2], 15), 4), 1)
    fit = quietly(bm.HMM(["expansion", "recession"], e.Normal()), growth)
    assert "names go by increasing mean: expansion -" in repr(fit)
    fit.report(tmp_path / "fit.html")
    assert "names go by increasing mean" in (tmp_path / "fit.html").read_text()
    fit = fit.rename_states({"expansion": "recession", "recession": "expansion"})
    assert fit.idata.posterior["mu"].sel(state="expansion").min() > 0
    assert "names go" not in repr(fit)
    assert "names go" not in repr(unsampled(bm.HMM([*"ab"], e.Normal(mu=[2, -2])), growth))
