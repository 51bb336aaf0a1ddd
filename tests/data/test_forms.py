"""Every accepted container gives the same sequences; the rest are refused."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import bayesmarkov as bm
from bayesmarkov.data import VALUE, Sequences, read

X = [2, 1, 1, 2]
LONG = {"id": ["b", "a", "b", "a", "a"], "t": [2, 3, 1, 1, 2], "y": ["u", "w", "v", "u", None]}
KEYS = {"value": "y", "sequence": "id", "time": "t"}


def decoded(data):
    codes, labels = data.labels()
    values = [None if code < 0 else labels[code] for code in codes]
    return [values[a:b] for a, b in zip(data.offsets, data.offsets[1:], strict=False)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (X, [X]),
        (tuple(X), [X]),
        (np.array(X, dtype=np.uint8), [X]),
        (np.array(X, dtype=">f8"), [X]),
        (np.array(X)[:, None], [X]),
        (pd.Series(X, index=[9, 3, 5, 0]), [X]),
        (pd.Index(X), [X]),
        (pd.DataFrame({"y": X}), [X]),
        ({"y": X}, [X]),
        (pl.Series(X), [X]),
        (pl.DataFrame({"y": X}), [X]),
        (pa.array(X), [X]),
        (pa.chunked_array([X[:1], X[1:]]), [X]),
        (xr.DataArray(X), [X]),
        (range(3), [[0, 1, 2]]),
        ("a bA", [["a", " ", "b", "A"]]),
        (["sun", "rain"], [["sun", "rain"]]),
        (np.array([b"a", b"b"]), [["a", "b"]]),
        (np.ma.array(X, mask=[0, 1, 0, 0]), [[2, None, 1, 2]]),
        ([X, [1]], [X, [1]]),
        ([["a", None], ("b",)], [["a", None], ["b"]]),
        ([np.array(X), np.array([[1], [2]])], [X, [1, 2]]),
        ([np.array(["a"]), np.array([3])], [["a"], [3]]),
        ([pd.Series(["a", None]), pl.Series(["b"]), ["a"]], [["a", None], ["b"], ["a"]]),
        (pd.Series([X, [1]]), [X, [1]]),
        (pl.Series([X, [1]]), [X, [1]]),
        (np.asfortranarray([[1, 2, 2], [2, 1, 1]]), [[1, 2, 2], [2, 1, 1]]),
        (xr.DataArray([[1, 2], [1, 2], [2, 2]], dims=("time", "id")), [[1, 1, 2], [2, 2, 2]]),
    ],
)
def test_forms(data, expected):
    result = read(data)
    assert decoded(result) == expected
    assert result.offsets.dtype == np.int64
    assert_array_equal(result.names, range(len(expected)))


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda d: pd.DataFrame(d).astype("category"),
        lambda d: pd.DataFrame(d).convert_dtypes(),
        lambda d: pd.DataFrame(d).convert_dtypes(dtype_backend="pyarrow"),
        lambda d: pd.DataFrame(d).set_index(["id", "t"]),
        lambda d: pd.DataFrame(d).reindex([0, 9, 1, 2, 3, 4, 8]),
        lambda d: pd.DataFrame(d).astype(str).reindex([0, 1, 9, 2, 3, 4]).fillna(" "),
        lambda d: {**d, "id": ["b ", "a", "b", " a", "a"]},
    ],
)
def test_long_frames(make):
    data = read(make(LONG), **KEYS)
    assert decoded(data) == [["u", None, "w"], ["v", "u"]]
    assert [list(part) for part in data.coordinates()] == [list("aaabb"), [1, 2, 3, 1, 2]]
    assert (data.spacing, data.n_steps, list(data.lengths)) == (1, 5, [3, 2])
    assert data.where(4) == "sequence 'b', step 1 (time 2)"


def test_rows_keep_their_order_without_time():
    data = read(LONG, value="y", sequence="id")
    assert decoded(data) == [["w", "u", None], ["u", "v"]]
    assert_array_equal(data.coordinates()[1], [0, 1, 2, 0, 1])
    assert data.where(3) == "sequence 'b', step 0"


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (["10", "9", "10"], ["9", "10"]),
        ([10.0, 9.0, 10.0], [9, 10]),
        ([10**15, -5, 10**15], [-5, 10**15]),
        (pd.Categorical(["a", "z", "a"], ["z", "unused", "a"], ordered=True), ["z", "a"]),
    ],
)
def test_ids_are_sorted(ids, names):
    data = read({"id": ids, "y": [0, 1, 2]}, value="y", sequence="id")
    assert repr(data.names.tolist()) == repr(names)
    assert decoded(data) == [[1], [0, 2]]


def test_ids_over_several_columns():
    data = read({**LONG, "arm": [1, 2, 1, 1, 1]}, value="y", sequence=["id", "arm"], time="t")
    assert data.names.tolist() == [("a", 1), ("a", 2), ("b", 1)]
    assert decoded(data) == [["u", None], ["w"], ["v", "u"]]


def test_carried_columns_follow_the_steps():
    frame = {"t": [3, 0, 1], "x": [30, 0, 10], "g": ["a ", "", "a"]}
    data = read(frame, time="t", step=1, columns=["x", "g"])
    assert VALUE not in data.columns
    expected = pd.DataFrame({"x": [0, 10, np.nan, 30], "g": [None, "a", None, "a"]})
    pd.testing.assert_frame_equal(data.frame(["x", "g"]), expected)


M = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("data", "keywords", "lengths"),
    [
        (M, {}, [3]),
        (M.tolist(), {}, [3]),
        ([M[:1], M[1:]], {}, [1, 2]),
        ([M[:1].tolist(), pd.DataFrame(M[1:])], {}, [1, 2]),
        ([pd.DataFrame(M[:1]), M[1:]], {}, [1, 2]),
        (M.reshape(3, 1, 2), {}, [1, 1, 1]),
        ({"a": ["0,0", "2", "4"], "b": M[:, 1]}, {"value": ["a", "b"]}, [3]),
    ],
)
def test_vectors(data, keywords, lengths):
    result = read(data, vector=True, **keywords)
    assert_array_equal(result.numbers(), M)
    assert_array_equal(result.lengths, lengths)


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: [y], lambda y: {"y": y}])
def test_result_does_not_alias_the_input(wrap):
    y = np.array(X, dtype=np.int32)
    data = read(wrap(y))
    y[:] = 0
    data.labels().codes[:] = 0
    data.numbers()[:] = 0
    assert decoded(data) == [X]


def test_rebuilt_from_its_fields():
    data = read("a A")
    fields = {field.name: getattr(data, field.name) for field in dataclasses.fields(data)}
    assert decoded(Sequences(**fields)) == [["a", " ", "A"]]


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ({1, 2}, {}, "not set"),
        (iter(X), {}, "not list_iterator"),
        (3, {}, "not int"),
        (np.array(3), {}, "in step order"),
        ([], {}, "data is empty"),
        ("", {}, "data is empty"),
        (np.zeros((2, 0)), {}, "data is empty"),
        (pd.DataFrame({"y": []}), {}, "data is empty"),
        ({"t": [None], "y": [None]}, {"value": "y", "time": "t"}, "every row is blank"),
        ([[1], []], {}, "no steps in sequence 1"),
        ([None, np.nan, " "], {}, "data holds only gaps"),
        ([[1], "ab"], {}, "sequence 1 is 'ab'"),
        ([1, [2]], {}, "holds a container"),
        (np.zeros((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        ([M, M], {}, r"sequence 0 of data has shape \(3, 2\)"),
        ([[1, 2], [3]], {"vector": True}, "1 dimensions in step 1 but 2"),
        ([M, M.T], {"vector": True}, "3 dimensions in sequence 1 but 2"),
        ({"a": [1], "b": [1, 2]}, {}, r"list\(data.values\(\)\)"),
        (X, {"time": "t"}, "time= can only name columns of a frame"),
        (X, {"columns": ["x"]}, "'x' can only name columns of a frame"),
        (LONG, {}, "columns 'id', 't', 'y'. Name the observed one with value="),
        (LONG, {"value": "z"}, "value= must name a column .* 'z'. The columns are 'id', 't', 'y'"),
        (LONG, {"value": "y", "time": np.arange(5)}, "time= must name a column"),
        (LONG, {"value": ["y", "t"]}, "value= names 2 columns"),
        (LONG, {"value": "id", "sequence": "id"}, "also the id or time"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), {"value": "y"}, "several columns named 'y'"),
        ({**LONG, "id": ["b", "", "b", "a", "a"]}, KEYS, "'id' is missing in row 1"),
        ({**LONG, "t": [2, 3, None, 1, 2]}, KEYS, "'t' is missing in row 2"),
        ({**LONG, "id": [1, "1", 1, 2, 2]}, KEYS, "1 both as text and as a number"),
        ({**LONG, "id": [1e18] * 5}, KEYS, "too large to tell ids apart"),
        ({**LONG, "t": [2, 3, 2, 1, 2]}, KEYS, "duplicate time in rows 0 and 2, at sequence 'b'"),
    ],
)
def test_refused(data, keywords, message):
    with pytest.raises(ValueError, match=message):
        read(data, **keywords)


GAUSSIAN = bm.HiddenChain(np.full((2, 2), 0.5), bm.emissions.Normal(mu=[0, 1], sigma=1))
TALL = np.arange(12.0).reshape(6, 2)
ONE_HOT = np.eye(3, dtype=int)[[0, 1, 2, 2, 1]]


@pytest.mark.parametrize("form", [np.asarray, np.ma.array, xr.DataArray])
def test_rows_of_numbers_that_may_be_steps_are_refused(form):
    families = bm.emissions.Normal(), bm.emissions.Poisson(), bm.emissions.Regression(lags=1)
    for call in (GAUSSIAN.score, *(bm.HMM(2, family).fit for family in families)):
        with pytest.raises(ValueError, match=r"shape \(6, 2\).* list\(X\).*MvNormal"):
            call(form(TALL))
    assert GAUSSIAN.score(list(form(TALL))).identical(GAUSSIAN.score(TALL.tolist()))


@pytest.mark.parametrize(
    "rows",
    [
        ONE_HOT,
        ONE_HOT > 0,
        xr.DataArray(ONE_HOT),
        np.vstack([ONE_HOT, [np.nan] * 3]),
        np.eye(9)[:3],
    ],
)
def test_one_hot_rows_are_refused(rows):
    matrix, fit = bm.TransitionMatrix(np.full((2, 2), 0.5)), bm.MarkovChain().fit([0, 1, 1])
    estimate = bm.TransitionMatrix.maximum_likelihood
    for call in (bm.MarkovChain().fit, bm.HMM(2).fit, fit.score, estimate, matrix.log_probability):
        with pytest.raises(ValueError, match=r"X.argmax\(1\).* list\(X\)"):
            call(rows)


@pytest.mark.parametrize(
    ("emission", "data", "lengths"),
    [
        (bm.emissions.Normal(), TALL.T, [6, 6]),
        (bm.emissions.Normal(), TALL[:, :1], [6]),
        (bm.emissions.Normal(), TALL.tolist(), [2] * 6),
        (bm.emissions.Normal(), xr.DataArray(TALL, dims=("time", "id")), [6, 6]),
        (bm.emissions.Normal(), xr.DataArray(TALL, dims=("id", "time")), [2] * 6),
        (bm.emissions.MvNormal(), TALL, [6]),
        (bm.emissions.Categorical(), np.arange(16_000).reshape(1000, 16) % 3, [16] * 1000),
        (bm.emissions.Categorical(), list(ONE_HOT), [3] * 5),
        (bm.emissions.Categorical(), np.vstack([*[ONE_HOT] * 3, [1, 1, 0]]), [3] * 16),
    ],
)
def test_arrays_with_one_reading(emission, data, lengths):
    assert bm.HMM(2, emission)._read(data, {}).lengths.tolist() == lengths
