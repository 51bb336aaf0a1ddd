"""Labels, ids and times that differ never merge."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesmarkov as bm
from bayesmarkov.data import read, unseen
from bayesmarkov.data.aligned import coordinate

A, B = 2**60 + 1, 2**60 + 2
GAPPED = [A, None, B]
CHAIN = bm.MarkovChain()


@pytest.mark.parametrize(
    "data",
    [
        GAPPED,
        [A, np.nan, B],
        [np.int64(A), np.nan, np.int64(B)],
        [Decimal(A), None, Decimal(B)],
        pd.array(GAPPED),
        pd.Series(GAPPED, dtype="int64[pyarrow]"),
        pl.Series(GAPPED),
        pl.Series([[A, None], [B]]),
        pl.DataFrame({"y": GAPPED}),
        pa.array(GAPPED),
        pa.table({"y": GAPPED}),
        np.ma.array([A, 0, B], mask=[0, 1, 0]),
        [np.array([A]), np.array([np.nan]), np.array([B], "u8")],
        [pd.Categorical([A, None]), np.array([B])],
    ],
)
def test_large_labels(data):
    coded = read(data).labels()
    assert (coded.codes.tolist(), coded.labels) == ([0, -1, 1], (A, B))


def test_large_labels_as_text_and_past_int64():
    assert read([str(B), str(A)]).labels(declared=[A, B]).codes.tolist() == [1, 0]
    labels = (-2, 2**63 + 1, 2**63 + 2)
    assert read(list(labels)).labels().labels == labels == tuple(coordinate(labels))


@pytest.mark.parametrize("make", [dict, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", [int, str])
def test_large_ids_and_times_beside_a_blank_row(make, kind):
    times = [kind(A), kind(A + 2), None, kind(B)]
    frame = make({"id": [A, A, None, B], "t": times, "y": [A, B, None, B]})
    data = read(frame, value="y", sequence="id", time="t", step=1)
    assert data.names.tolist() == [A, B]
    assert data.times.tolist() == [A, A + 1, A + 2, B]
    assert data.labels().codes.tolist() == [0, -1, 1, 1]
    fits = bm.fit_groups(CHAIN, frame, "id", value="y", time="t", step=1)
    assert {name: fit.states for name, fit in fits.items()} == {A: (A, B), B: (B,)}


def test_large_labels_and_times_in_results():
    frame = {"t": A + np.arange(5), "y": np.array([A, B, A, B, -999])}
    fit = CHAIN.fit(frame, value="y", time="t", missing=-999, draws=20, random_seed=1)
    forecast = fit.forecast(2, random_seed=1)
    assert forecast["time"].values.tolist() == [A + 5, A + 6]
    assert set(forecast["states"].values.ravel().tolist()) == {A, B}
    seen = fit.sample_posterior_predictive(random_seed=1)["observed_data"]["observations"]
    assert seen.values.tolist() == [A, B, A, B, None]


def test_epoch_nanoseconds_in_continuous_time():
    data = read({"t": [0, A, B], "y": [0, 1, 0]}, value="y", time="t", irregular=True)
    assert np.diff(unseen.elapsed(data)).tolist() == [A, 1]
    assert unseen.extended(data, 1, None, (), 2.0, True).times.tolist() == [0, A, B, B + 2]
    with pytest.raises(ValueError, match="floats would round"):
        unseen.extended(data, 1, None, (), 0.5, True)


@pytest.mark.parametrize("start", [-0.3, 1.7e9])
def test_future_times_are_matched_relative_to_the_step(start):
    times = start + 0.1 * np.arange(6)
    fit = CHAIN.fit({"t": times[:3], "y": [0, 1, 0]}, value="y", time="t", draws=5)
    found = fit.forecast(2, future={"t": times[3:5].round(6)})
    np.testing.assert_allclose(found["time"], times[3:5], rtol=0, atol=1e-5)
    for wrong in (times[4:], times[3:5] + 0.01):
        with pytest.raises(ValueError, match="where the next one is"):
            fit.forecast(2, future={"t": wrong})


@pytest.mark.parametrize(
    ("states", "contexts"),
    [
        (["a", "b"], ["a > a", "a > b", "b > a", "b > b"]),
        (["a", "a > a"], ["a > a", "'a' > 'a > a'", "'a > a' > 'a'", "a > a > a > a"]),
        ([1, "1"], ["1 > 1", "1 > '1'", "'1' > 1", "'1' > '1'"]),
    ],
)
def test_contexts_have_distinct_labels(states, contexts):
    fit = bm.MarkovChain(states=states, order=2).fit(states * 3, draws=5)
    assert list(fit.transition.states) == contexts
