"""What must hold for any data: seeded, on random panels with gaps."""

import random

import numpy as np
import pandas as pd
import pytest

import bayesmarkov as bm
from tests.oracles import graph_likelihood, one_draw, quietly, unsampled, values_of

COLUMNS = {"value": "y", "sequence": "id", "time": "t"}
seeded = pytest.mark.parametrize("seed", range(5))


def random_panel(rng, gaps):
    lengths = rng.integers(3, 30, rng.integers(2, 6))
    frame = pd.DataFrame({"id": np.repeat(np.arange(len(lengths)), lengths)})
    frame = frame.assign(t=frame.index, y=rng.permutation(frame.index % 3))
    return frame.assign(y=frame["y"].mask(rng.random(len(frame)) < gaps))


def disguised(rng, frame):
    """The same with other labels, ids and order of rows; and the new name of each label."""
    names = rng.permutation(["雨", "b c", "A"]).tolist()
    ids = rng.permutation(frame["id"].max() + 1)
    other = frame.assign(y=frame["y"].map(dict(enumerate(names))), id=ids[frame["id"]])
    return other.sample(frac=1, random_state=rng), names


@seeded
def test_names_and_order_do_not_change_a_chains_draws(seed):
    rng = np.random.default_rng(seed)
    frame = random_panel(rng, 0)
    other, names = disguised(rng, frame)
    fit = quietly(bm.MarkovChain(initial=bm.Dirichlet()), frame, **COLUMNS)
    twin = quietly(bm.MarkovChain(states=names, initial=bm.Dirichlet()), other, **COLUMNS)
    for name, draws in fit.idata["posterior"].items():
        np.testing.assert_array_equal(twin.idata["posterior"][name], draws)
    undeclared = quietly(bm.MarkovChain(initial=bm.Dirichlet()), other, **COLUMNS)
    assert undeclared.log_marginal_likelihood() == pytest.approx(fit.log_marginal_likelihood())


@seeded
def test_graph_kernel_and_reference_agree_whatever_the_names_and_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame, n = random_panel(rng, 0.2), rng.integers(2, 5)
    other, names = disguised(rng, frame)
    prior = bm.Dirichlet(allowed=(rng.random((n, n)) < 0.5) | np.eye(n, dtype=bool))
    fit = unsampled(bm.HMM(n, transition=prior), frame, 1, **COLUMNS)
    twin = unsampled(bm.HMM(n, bm.emissions.Categorical(symbols=names), prior), other, 1, **COLUMNS)
    twin.idata["posterior"] = fit.idata["posterior"].to_dataset().assign_coords(symbol=names)
    twin.save(tmp_path / "fit.nc")

    values = {name: x[0, 0] for name, x in values_of(fit).items()}
    table = np.log(np.vstack([values["emission"].T, np.ones(n)]))
    expected = sum(
        bm.reference.forward_backward(
            values["initial"], values["transition"], table[y.fillna(-1).astype(int)]
        ).log_likelihood
        for _, y in frame.groupby("id")["y"]
    )
    for each in (fit, twin, bm.load(tmp_path / "fit.nc")):
        assert graph_likelihood(each) == pytest.approx(expected, rel=1e-12)
        assert float(one_draw(each).log_likelihood()) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("model", [bm.MarkovChain(), bm.HMM(2)], ids=["chain", "hidden"])
def test_inputs_and_global_random_state_are_untouched(rng, model):
    frame = disguised(rng, random_panel(rng, 0))[0]
    copy, states = frame.copy(), (random.getstate(), str(np.random.get_state()))  # noqa: NPY002
    fit = model.fit_quietly(frame, draws=50, **COLUMNS)[0]
    for method in (fit.smooth, fit.impute, fit.residuals, fit.simulate, fit.check, fit.fit_checks):
        method()
    pd.testing.assert_frame_equal(frame, copy)
    assert states == (random.getstate(), str(np.random.get_state()))  # noqa: NPY002
