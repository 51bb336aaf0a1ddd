"""Every transition model, with an observed chain and two emissions."""

import numpy as np
import pandas as pd
import pytest

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t
from tests.oracles import graph_likelihood, one_draw, unsampled, values_of

TRANSITIONS = {
    "dirichlet": bm.Dirichlet(),
    "logit": t.Logit("x + ward"),
    "hierarchical": t.Hierarchical("id"),
    "reversible": t.Reversible(),
    "rates": t.Rates(),
    "rates_by_covariate": t.Rates(formula="x"),
    "rates_with_exact_entry": t.Rates(exact=[1]),
}
EMISSIONS = {"observed": None, "gaps": None, "categorical": e.Categorical(), "normal": e.Normal()}
COLUMNS = {"sequence": "id", "time": "t"}


def panel():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(list("abcd"), 15), "t": np.tile(np.arange(15), 4)})
    frame = frame.assign(x=rng.normal(50, 9, 60), ward=rng.choice(["east", "west"], 60))
    frame = frame.assign(observed=rng.integers(2, size=60), normal=rng.normal(size=60))
    return frame.assign(
        gaps=frame["observed"].mask(frame["t"].isin([0, 6])),
        categorical=rng.choice(list("uvw"), 60),
    )


def model_of(transition, emission):
    if EMISSIONS[emission] is None:
        return bm.MarkovChain(TRANSITIONS[transition])
    return bm.HMM(2, EMISSIONS[emission], TRANSITIONS[transition])


@pytest.mark.parametrize("emission", EMISSIONS)
@pytest.mark.parametrize("transition", TRANSITIONS)
def test_it_works_throughout(tmp_path, transition, emission):
    frame = panel()
    fit = unsampled(model_of(transition, emission), frame, 60, value=emission, **COLUMNS)
    if (transition, emission) != ("hierarchical", "observed"):  # where the rows are integrated out
        assert graph_likelihood(fit) == pytest.approx(
            float(one_draw(fit).log_likelihood()), rel=1e-9
        )
    future = pd.DataFrame({"x": [40.0, 60.0], "ward": "east"})
    ahead = {"future": future, "interval": 0.5 if "rates" in transition else None, "random_seed": 1}
    ahead |= {"draws": 30, "progressbar": False}
    forecast = fit.forecast(2, **ahead)
    np.testing.assert_allclose(forecast["probability"].sum("state"), np.ones(8))
    assert fit.simulate(data=frame.drop(columns=emission), start=0, draws=2)["states"].shape == (
        1,
        2,
        60,
    )
    assert np.isfinite(fit.score(frame.assign(id=frame["id"] + "'")[:20])).all()
    assert np.isfinite(bm.compare({"only": fit})["elpd"]).all()
    fit.sample_prior_predictive(3, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.idata.identical(fit.idata)
    assert loaded.forecast(2, **ahead).identical(forecast)
    if emission == {"logit": "normal", "hierarchical": "categorical"}.get(transition, "observed"):
        loaded.idata = loaded.idata.isel(draw=slice(10))
        loaded.report(tmp_path / "report.html")
        assert "prior on" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("transition", TRANSITIONS)
def test_relabelling_leaves_the_likelihood_alone(transition):
    from bayesmarkov.binding.symmetry import permuted
    from bayesmarkov.sampling.draws import reported

    fit = unsampled(model_of(transition, "normal"), panel(), 1, value="normal", **COLUMNS)
    process = fit._likelihood.model
    fit.idata["posterior"] = reported(
        process, process.prior_draws(np.random.default_rng(0), (1, 1))
    )
    before = float(fit.log_likelihood())
    fit.idata["posterior"] = reported(
        process, permuted(values_of(fit), process.dims, np.array([1, 0]))
    )
    exchangeable = "exact" not in transition
    assert fit._likelihood.symmetry.size == 1 + exchangeable
    assert (float(fit.log_likelihood()) == pytest.approx(before)) == exchangeable


@pytest.mark.parametrize("transition", TRANSITIONS)
def test_jax_gives_the_same_density_and_gradient(transition):
    import jax
    from pymc.sampling.jax import get_jaxified_logp

    model = model_of(transition, "normal").build(panel(), value="normal", **COLUMNS)
    rng, start = np.random.default_rng(0), model.initial_point()
    point = [start[v.name] + rng.normal(0, 0.3, start[v.name].shape) for v in model.value_vars]
    value, gradient = jax.value_and_grad(get_jaxified_logp(model))(point)
    expected = model.logp_dlogp_function(ravel_inputs=True)(np.concatenate(point, axis=None))
    assert value == pytest.approx(expected[0], rel=1e-10)
    np.testing.assert_allclose(np.concatenate(gradient, axis=None), expected[1], 1e-8, 1e-8)
