"""Columns as labels and as numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bayesmarkov.data import MAX_LABELS, check_labels, read

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))


@pytest.mark.parametrize(
    ("data", "declared", "codes", "labels"),
    [
        (["b", None, np.nan, pd.NA, pd.NaT, "", " ", "a"], None, [1, *[-1] * 6, 0], ("a", "b")),
        ([2.0, np.nan, 1.0], None, [1, -1, 0], (1, 2)),
        ([0.5, 1.0], None, [0, 1], (0.5, 1.0)),
        (np.array([0.1, 0.2], dtype="f4"), None, [0, 1], (0.1, 0.2)),
        (np.array([7, 3, 7, 5]), None, [2, 0, 2, 1], (3, 5, 7)),
        (np.array([127, -128] * 40, dtype="i1"), None, [1, 0] * 40, (-128, 127)),
        (np.array([10**12, 0]), None, [1, 0], (0, 10**12)),
        (pd.array([2, None, 1]), None, [1, -1, 0], (1, 2)),
        (np.array([True, False]), None, [1, 0], (False, True)),
        ([True, np.nan, False], None, [1, -1, 0], (False, True)),
        (pd.array([True, None]), None, [0, -1], (True,)),
        (pl.Series([True, None, False]), None, [1, -1, 0], (False, True)),
        ([" a", "a\u00a0", "b"], None, [0, 0, 1], ("a", "b")),
        (["a\0", "\ufeffa", "b"], None, [0, 0, 1], ("a", "b")),
        (["10", "9", "1"], None, [2, 1, 0], ("1", "9", "10")),
        (["x", 10, 9], None, [2, 1, 0], (9, 10, "x")),
        (pd.Categorical(["b"], ["c", "b", "a"]), None, [1], ("a", "b", "c")),
        (pd.Categorical(["lo"], ["lo", "hi"], ordered=True), None, [0], ("lo", "hi")),
        ([pd.Categorical(["lo"], ["lo", "hi"], ordered=True)] * 2, None, [0, 0], ("lo", "hi")),
        (pl.Series(["lo", None], dtype=pl.Enum(["lo", "hi"])), None, [0, -1], ("lo", "hi")),
        (pl.Series(["z", "y"], dtype=pl.Categorical), None, [1, 0], ("y", "z")),
        (pd.Series(["b", "a"], dtype=DICTIONARY), None, [1, 0], ("a", "b")),
        ([-1, 0, 1], None, [0, 1, 2], (-1, 0, 1)),
        ([-1, 1], None, [0, 1], (-1, 1)),
        ([-3, -2, 2], None, [0, 1, 2], (-3, -2, 2)),
        (["a", "b"], ["c", "b", "a"], [2, 1], ("c", "b", "a")),
        (["a", "A"], ["a", "A"], [0, 1], ("a", "A")),
        (["2", "1.0", " 1"], np.array([1, 2]), [1, 0, 0], (1, 2)),
        (list("a b"), "ab ", [0, 2, 1], ("a", "b", " ")),
        ([-999, 0], [0, -999], [1, 0], (0, -999)),
        (pd.Categorical(["a"], ["a", "unused"]), ["a"], [0], ("a",)),
    ],
)
def test_labels(data, declared, codes, labels):
    coded = read(data).labels(declared=declared)
    assert_array_equal(coded.codes, codes)
    assert coded.codes.dtype == np.int32
    assert repr(coded.labels) == repr(labels)


@pytest.mark.parametrize(
    ("data", "declared", "message"),
    [
        (["a", "A"], None, r"'a' \(sequence 0, step 0\) and 'A' .* case, .* both in symbols="),
        ([COMPOSED, DECOMPOSED], None, "Unicode form"),
        ([COMPOSED, DECOMPOSED], [COMPOSED], r"cafe\\u0301.* written differently"),
        (["good", "good."], None, "a full stop"),
        ([1, "1"], None, "both 1 .* and '1'"),
        (["1", "1.0"], None, "how a number is written"),
        ([["a"], ["a", "c"]], "ab", r"sequence 1, step 1 holds 'c', .* symbols= \('a', 'b'\)"),
        ("a b", "ab", "step 1 holds ' '"),
        (np.linspace(0, 1, 12), None, "continuous"),
        (np.tile(np.linspace(0, 1, 30), 50).astype(str), None, "continuous"),
        (np.arange(200), None, "200 distinct values that look like ids"),
        (np.arange(MAX_LABELS + 1), None, "10,001 distinct values, and the limit is 10,000"),
    ],
)
def test_refused_labels(data, declared, message):
    with pytest.raises(ValueError, match=message):
        read(data).labels(declared=declared, argument="symbols")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "is empty"),
        ({"a"}, "is a set"),
        (3, "must be a list"),
        ([1, 1.0], "holds 1.0 twice"),
        (["a", None], "holds None, which marks a gap"),
        (["a", ""], "holds '', which marks a gap"),
        ([[1]], "holds .1., which is not hashable"),
    ],
)
def test_refused_declarations(labels, message):
    with pytest.raises(ValueError, match=f"states= {message}"):
        check_labels(labels, "states")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([1, None, 2.5], [1, np.nan, 2.5]),
        (pd.array([1, None]), [1, np.nan]),
        ([True, False], [1, 0]),
        (pd.Categorical([3, None]), [3, np.nan]),
        ([" 1.5", "", "-2e3", "1.234"], [1.5, np.nan, -2000, 1.234]),
        (["1,5", "1,234", "2"], [1.5, 1.234, 2]),
        (["0,123"], [0.123]),
    ],
)
def test_numbers(data, expected):
    assert_array_equal(read(data).numbers(), np.array(expected, dtype=float), strict=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["5", "1,234"], "'1,234' at sequence 0, step 1, which is ambiguous"),
        (["1,5", "1.234"], "'1.234' at sequence 0, step 1, which is ambiguous"),
        (["1", "1", "x"], "'x' at sequence 0, step 2, which is not a number"),
        ([1, np.inf], "inf at sequence 0, step 1"),
        (pd.date_range("2020", periods=2), "Timestamp.* not a number"),
    ],
)
def test_refused_numbers(values, message):
    with pytest.raises(ValueError, match=f"column 'y' holds {message}"):
        read({"y": values}).numbers()
