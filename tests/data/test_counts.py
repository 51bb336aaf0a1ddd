"""Tables of transition counts."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_array_equal

from bayesmarkov.data import read_counts

C = [[1, 2], [3, 4]]
FLIPPED = [[4, 3], [2, 1]]
LEVELS = pd.CategoricalIndex(["lo", "hi"], ["lo", "mid", "hi"], ordered=True)


def csv(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


@pytest.mark.parametrize(
    ("counts", "states", "expected", "labels"),
    [
        (C, None, C, (0, 1)),
        (np.array(C), "ba", C, ("b", "a")),
        (scipy.sparse.csr_array(C), None, C, (0, 1)),
        (np.eye(2), None, np.eye(2), (0, 1)),
        ([[0.5, 2], [0, 0]], None, [[0.5, 2], [0, 0]], (0, 1)),
        (pd.DataFrame(C, ["b", "a"], ["b", "a"]), None, FLIPPED, ("a", "b")),
        (pd.DataFrame(C, ["a", "b"], ["b", "a"]), "ba", [[3, 4], [1, 2]], ("b", "a")),
        (pd.DataFrame(C, columns=["b", "a"]), None, FLIPPED, ("a", "b")),
        (pl.DataFrame({"a": [1, 3], "b": [2, 4]}), None, C, ("a", "b")),
        (xr.DataArray(C, {"i": ["b", "a"], "j": ["b", "a"]}), None, FLIPPED, ("a", "b")),
        (csv(",10,9\n10,1,2\n9,3,4"), None, FLIPPED, (9, 10)),
        (csv(",1,0\n0,2,1\n1,4,3"), None, C, (0, 1)),
        (csv(",1,2\n1,5,6"), None, [[5, 6], [0, 0]], (1, 2)),
        (csv(",0,1\n0,5,6"), None, [[5, 6], [0, 0]], (0, 1)),
        (pd.crosstab([0, 1], [1, 2]), None, [[0, 1, 0], [0, 0, 1], [0, 0, 0]], (0, 1, 2)),
        (pd.DataFrame([[7]], ["a"], ["b"]), "ab", [[0, 7], [0, 0]], ("a", "b")),
        (
            pd.DataFrame(C, LEVELS, LEVELS),
            None,
            [[1, 0, 2], [0, 0, 0], [3, 0, 4]],
            ("lo", "mid", "hi"),
        ),
    ],
)
def test_counts(counts, states, expected, labels):
    matrix, found = read_counts(counts, states)
    assert_array_equal(matrix, np.array(expected, dtype=float), strict=True)
    assert repr(found) == repr(labels)


@pytest.mark.parametrize(
    ("counts", "states", "message"),
    [
        ([1, 2], None, "square table"),
        ([[1, 2], [3]], None, "square table"),
        ([[1, 2]], None, r"square .* \(1, 2\)"),
        (np.zeros((0, 0)), None, "empty"),
        (C, "abc", "2 rows, but states= has 3"),
        ([[1, -2], [3, 4]], "ab", "-2 at row 'a', column 'b'"),
        ([[1, 2], [np.nan, 4]], None, "nan at row 1, column 0"),
        ([[1, 2], [3, np.inf]], None, "inf at row 1, column 1"),
        ([[0.33, 0.66], [0.5, 0.5]], None, "looks like probabilities"),
        (pd.crosstab([0, 1, 1], [1, 0, 1], margins=True), None, "row 'All' .* margins"),
        (csv(",a,b,Total\na,1,2,3\nb,3,4,7"), None, "column 'Total' .* margins"),
        (csv(",a,b\na,1,2\nb,3,4"), "a", "holds 'b', which is not in states="),
        (csv(",a,b\na,1,2\na,3,4"), None, "repeated label, 'a', at row 1"),
        (csv(",a,B\na,1,2\nb,3,4"), None, "differ only by case"),
        (csv(",to_a,to_b\na,1,2\nb,3,4"), None, "no label in common"),
        (csv("from,a,b\na,1,2\nb,3,4").reset_index(), None, "set_index"),
        (pd.DataFrame(C, columns=[1, 2]), None, "Set both its index and its columns"),
    ],
)
def test_refused(counts, states, message):
    with pytest.raises(ValueError, match=message):
        read_counts(counts, states)
