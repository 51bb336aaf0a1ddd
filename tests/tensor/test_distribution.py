import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy.special import logit

import bayesmarkov as bm
from tests.oracles import EMISSION, INITIAL, TRANSITION, assert_frequency

Y = [0, 1, 1]
SWAP = [[0.0, 1.0], [1.0, 0.0]]


@pytest.fixture
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def symbols():
    return pm.Categorical.dist(EMISSION)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("observed", "keywords", "likelihood"),
    [
        (Y, {}, 0.0867),
        ([0, np.nan, 1], {}, 0.1935),
        (np.ma.masked_equal([0, 9, 1], 9), {}, 0.1935),
        (Y, {"lengths": [2, 1]}, 0.0855),
        ([Y, [0, np.nan, 1]], {}, [0.0867, 0.1935]),
        (Y, {"transition": np.array([TRANSITION, SWAP])}, 0.077),
        (Y, {"transition": np.array([SWAP, TRANSITION, SWAP])}, 0.1755),
        (
            [Y, Y],
            {"transition": np.array([[TRANSITION, SWAP], [SWAP, TRANSITION]])},
            [0.077, 0.1755],
        ),
        (Y, {"transition": 2 * TRANSITION}, 0.0),
    ],
)
def test_likelihoods(observed, keywords, likelihood):
    with pm.Model() as model:
        given = {"transition": TRANSITION, "initial": INITIAL, "emission": symbols()} | keywords
        bm.HiddenMarkov("y", **given, observed=observed)
    assert not model.free_RVs
    np.testing.assert_allclose(np.exp(model.compile_logp(sum=False)({})[0]), likelihood)


@pytest.mark.usefixtures("uncompiled")
def test_draws_follow_the_model():
    moves = np.array([TRANSITION, SWAP])
    drawn = pm.draw(
        bm.HiddenMarkov.dist(moves, INITIAL, symbols(), shape=(20_000, 3)), random_seed=1
    )
    assert_frequency((drawn == Y).all(1), 0.077)
    ragged = bm.HiddenMarkov.dist(TRANSITION, INITIAL, symbols(), lengths=[2, 1], size=20_000)
    assert_frequency((pm.draw(ragged, random_seed=1) == Y).all(1), 0.0855)


@pytest.mark.usefixtures("uncompiled")
def test_vector_and_time_varying_emissions(rng):
    y, mu = rng.normal(size=(5, 2)), np.array([[0.0, 0.0], [1.0, 2.0]])
    vectors = bm.HiddenMarkov.dist(
        TRANSITION, "stationary", pm.MvNormal.dist(mu, np.eye(2)), steps=5
    )
    expected = bm.HiddenChain(TRANSITION, bm.emissions.MvNormal(mu, np.eye(2))).log_likelihood(y)
    assert pm.logp(vectors, y).eval() == pytest.approx(float(expected))
    assert pm.draw(vectors).shape == (5, 2)
    trend = bm.HiddenMarkov.dist(TRANSITION, INITIAL, pm.Normal.dist(y[:, 1:] * [1, -1]), steps=5)
    known = bm.HiddenChain(TRANSITION, bm.emissions.Regression("x", 0, 0, [1, -1], 1), INITIAL)
    expected = known.log_likelihood({"y": y[:, 0], "x": y[:, 1]})
    assert pm.logp(trend, y[:, 0]).eval() == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"emission": pm.Normal.dist([0, 1, 2])}, "States belong"),
        ({"emission": EMISSION}, r"\.dist\(\)"),
        ({"lengths": [2, 2]}, "add up"),
        ({"initial": "uniform"}, "not 'uniform'"),
        ({"initial": np.eye(2), "lengths": [2, 1]}, "the same for all"),
        ({"observed": [0, 0.5, np.nan]}, "discrete"),
        ({"observed": [[0, 1], [1]]}, "ragged"),
        ({"observed": [[0, np.nan]], "emission": pm.MvNormal.dist(EMISSION, np.eye(2))}, "partly"),
        ({"transition": np.array([TRANSITION] * 5)}, "5 for 3 steps"),
    ],
)
def test_bad_input(keywords, message):
    given = {"transition": TRANSITION, "initial": INITIAL, "emission": symbols()} | keywords
    with pm.Model(), pytest.raises(ValueError, match=message):
        bm.HiddenMarkov("y", **{"observed": Y} | given)


@pytest.mark.usefixtures("uncompiled")
def test_a_gap_under_an_emission_without_a_support_point():
    censored = pm.Censored.dist(pm.Normal.dist([0, 2]), lower=0, upper=None)
    y = bm.HiddenMarkov.dist(bm.TransitionMatrix(TRANSITION), INITIAL, censored, steps=2, gaps=True)
    assert np.exp(pm.logp(y, [0, np.nan]).eval()) == pytest.approx((0.5 + 0.02275013) / 2)


def test_relabelling_never_moves_only_part_of_a_model():
    sizes = {"mu": ("chain", "draw", "state"), "A": ("chain", "draw", "A_dim_0", "A_dim_1")}
    posterior = xr.Dataset({name: (dims, np.ones([2] * len(dims))) for name, dims in sizes.items()})
    for dims in (None, ["state", "A_dim0"]):
        with pytest.raises(ValueError, match="must name all"):
            bm.relabel(xr.DataTree.from_dict({"posterior": posterior}), dims=dims)


TRUTH = bm.HiddenChain(TRANSITION, bm.emissions.Normal([-2, 2], 1), INITIAL)


def own_model():
    y = TRUTH.simulate(150, random_seed=1)["observations"].values
    y[7] = np.nan
    coords = dict.fromkeys(["state", "from_state", "to_state"], ("low", "high")) | {
        "time": range(150)
    }
    with pm.Model(coords=coords) as model:
        rows = pm.Dirichlet("A", np.ones((2, 2)), dims=("from_state", "to_state"))
        emission = pm.Normal.dist(pm.Normal("mu", 0, 3, dims="state"))
        bm.HiddenMarkov("y", rows, INITIAL, emission, lengths=[100, 50], observed=y, dims="time")
    return model, y


def test_relabelling_and_hidden_states_of_a_users_draws():
    model, y = own_model()
    draws = {
        "A": (("chain", "draw", "from_state", "to_state"), [[TRANSITION[::-1, ::-1], TRANSITION]]),
        "mu": (("chain", "draw", "state"), [[[2.0, -2.0], [-2.0, 2.0]]]),
    }
    idata = bm.relabel(xr.DataTree.from_dict({"posterior": xr.Dataset(draws)}))
    np.testing.assert_array_equal(idata.posterior["A"][0], [TRANSITION] * 2)
    found = bm.hidden_states(model, idata, draws=3)
    np.testing.assert_allclose(found["smoothed"], TRUTH.smooth([y[:100], y[100:]]))
    np.testing.assert_array_equal(found["viterbi"] == "high", TRUTH.viterbi([y[:100], y[100:]]))
    assert found["paths"].shape == (3, 150)


def test_hidden_states_keep_a_modelled_covariate_as_observed(rng):
    x, states = rng.normal(0, 5, 60), np.repeat([0, 1, 0], 20)
    y = x + 8 * states + rng.normal(size=60)
    with pm.Model() as model:
        covariate = pm.Normal("x", 0, 5, observed=x)
        emission = pm.Normal.dist(covariate[:, None] + pm.Normal("mu", shape=2))
        bm.HiddenMarkov("y", TRANSITION, INITIAL, emission, observed=y)
    posterior = xr.Dataset({"mu": (("chain", "draw", "state"), [[[0.0, 8.0]]])})
    found = bm.hidden_states(model, xr.DataTree.from_dict({"posterior": posterior}), draws=1)
    known = bm.HiddenChain(TRANSITION, bm.emissions.Normal([0, 8], 1), INITIAL)
    np.testing.assert_allclose(found["smoothed"], known.smooth(y - x))


def test_hidden_states_of_a_built_model_follow_its_relabelling():
    sequences = [[-2.0, 0.1, 2.0], [0.3, -0.2, 1.0, 0.0], [-2.0, 0.1, 2.0]]  # one is repeated
    model = bm.HMM(2, bm.emissions.Normal(sigma=1), bm.Dirichlet(1.0), INITIAL).build(sequences)
    draws = {
        "transition": (("from_state", "to_state"), [TRANSITION[::-1, ::-1], TRANSITION]),
        "transition_logit": (("stick",), logit([[0.8, 0.1], [0.9, 0.2]])),
        "mu": (("state",), [[2.0, -2.0], [-2.0, 2.0]]),
    }
    posterior = xr.Dataset({k: (("chain", "draw", *dims), [x]) for k, (dims, x) in draws.items()})
    idata = xr.DataTree.from_dict({"posterior": posterior})
    for _ in range(2):
        idata = bm.relabel(idata, "mu", ["state", "from_state", "to_state"])
        found = bm.hidden_states(model, idata.isel(draw=[0]), draws=1)
        np.testing.assert_allclose(found["smoothed"], TRUTH.smooth(sequences))


@pytest.mark.parametrize("sampler", ["nutpie", "numpyro"])
def test_pymc_samples_it(sampler):
    model, _ = own_model()
    with model:
        idata = bm.relabel(
            pm.sample(500, chains=1, nuts_sampler=sampler, random_seed=1, progressbar=False)
        )
    mu = idata.posterior["mu"]
    assert (abs(mu.mean(("chain", "draw")) - [-2, 2]) < 4 * mu.std(("chain", "draw"))).all()
    if sampler == "nutpie":
        few = idata.isel(draw=slice(5))
        with model, pytensor.config.change_flags(mode="FAST_COMPILE"):
            assert pm.sample_prior_predictive(4).prior_predictive["y"].shape == (1, 4, 150)
            assert (
                pm.sample_posterior_predictive(few, progressbar=False)
                .posterior_predictive["y"]
                .dims[2]
                == "time"
            )
            assert np.isfinite(
                pm.compute_log_likelihood(few, progressbar=False).log_likelihood["y"]
            ).all()
