"""Codes for missing values are gaps if they are named, and errors if they are not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import bayesmarkov as bm
from bayesmarkov.binding.model import KNOWN
from bayesmarkov.binding.reader import Reader
from bayesmarkov.data import read, read_counts

NAN = np.nan
NOISE = np.random.default_rng(0).normal(size=200)
CHAIN = bm.MarkovChain()


@pytest.mark.parametrize(
    ("data", "code"),
    [
        ([0, -1, 1, 2], -1),
        ([0, -1], -1),
        ([-2, -1, 2], -1),
        ([True, -1, False], -1),
        ([-1, -99, 1], -99),
        ([9, -9, -8], -9),
        (["1", "-9999"], "-9999"),
        (["a", -999, "b"], -999),
        (["a", "NA"], "NA"),
        (np.array(["a", NAN]), "nan"),
        (pd.Categorical(["a", "NA"]), "NA"),
    ],
)
def test_codes_are_no_labels(data, code):
    with pytest.raises(ValueError, match=rf"step 1\).* missing={code!r} .* missing=\(\) .*states="):
        CHAIN.fit(data)
    with pytest.raises(ValueError, match="missing="):
        CHAIN.fit(data, missing=77)
    assert code in read(data, missing=()).labels().labels
    assert code in read(data).labels(declared=list(dict.fromkeys(data))).labels
    assert read(data, missing=code).labels().codes[1] == -1


@pytest.mark.parametrize(
    ("data", "missing", "labels"),
    [
        (np.array([1, -999, 2]), -999, (1, 2)),
        (np.array([1, 255, 2], "u1"), [-999, 255, "NA"], (1, 2)),
        (np.array([1, -9.9, 2], "f4"), -9.9, (1, 2)),
        (pd.array([1, -999, 2]), "-999", (1, 2)),
        ([2**60, 2**60 + 1, 2**60 + 2], 2**60 + 1, (2**60, 2**60 + 2)),
        (["a", " -999.0", "b"], np.int64(-999), ("a", "b")),
        (pd.Series(["a", "?", "b"]), {"?"}, ("a", "b")),
        (pd.Categorical([1, -9, 2]), -9, (1, 2)),
        (pl.Series(["z", "NA", "a"], dtype=pl.Enum(["z", "NA", "a"])), "NA", ("z", "a")),
        ("ANC", "N", ("A", "C")),
    ],
)
def test_named_codes_are_gaps(data, missing, labels):
    coded = read(data, missing=missing).labels()
    assert coded.codes.tolist() == [0, -1, 1]
    assert repr(coded.labels) == repr(labels)


@pytest.mark.parametrize(
    ("others", "code"),
    [
        *((NOISE, code) for code in (-9, -99, -999, -9999)),
        (np.exp(NOISE), -1),
        (np.exp(NOISE), -9),
        (0.01 * NOISE, -1),
        ([5.1, 4.9, 5.3], -1),
        ([1, 2, 3, 4, 5] * 4, -1),
        ([3.0], -999),
    ],
)
def test_codes_that_stand_apart_are_no_measurements(others, code):
    y = np.insert(others, 1, code)
    for data, vector in ((y, False), (np.column_stack([np.full(len(y), -1e5), y]), True)):
        with pytest.raises(ValueError, match=rf"step 1\).* missing={code} "):
            read(data, vector=vector).numbers()
        assert_array_equal(read(data, vector=vector, missing=()).numbers(), data)
        blanked = read(data, vector=vector, missing=code).numbers()
        assert_array_equal(blanked, np.where(data == code, NAN, data))


@pytest.mark.parametrize(
    "y",
    [
        [-1.0],
        [-1.0, 0.5, 2.0],
        [-1.0, 0.2, 0.3],
        [-9, 0, 9],
        [-1, 1] * 20,
        [-1, 0] * 20,
        [-1, 0, 1, 2] * 20,
        np.linspace(-1, 1),
        np.linspace(-1, 1, 4),
        np.clip(NOISE, -1, 1),
        np.maximum(np.round(5 + 6 * NOISE), -9),
        np.append(1000 * NOISE, -999),
    ],
)
def test_signed_measurements_raise_no_alarm(y):
    assert_array_equal(read(y).numbers(), y)


def test_which_columns_missing_applies_to():
    frame = {"y": [0, 3, -99], "x": [0, 1, -99], "g": ["a", "NA", "0"], "known": ["u", "NA", -99]}
    model = bm.HMM(["u", "v"], {"y": bm.emissions.Regression("x + C(g)")})
    data = Reader(model).read(frame, known_state="known", missing=[0, -99, "NA"])
    assert_array_equal(data.numbers("y"), [NAN, 3, NAN])
    assert_array_equal(data.numbers("x"), [0, 1, NAN])
    assert (data.categories("g").codes < 0).tolist() == [False, True, False]
    assert data.labels(KNOWN, model.states).codes.tolist() == [0, -1, -1]
    with pytest.raises(ValueError, match="column 'x' holds -99"):
        Reader(model).read(frame).numbers("x")
    for key in ("x", "g"):
        with pytest.raises(ValueError, match=f"column '{key}' holds .* missing="):
            Reader(model).read(frame).categories(key)
    subjects = bm.MarkovChain(bm.transitions.Hierarchical("x"))
    assert Reader(subjects).read(frame, value="y", missing=-99).columns["x"].tolist() == [0, 1, -99]
    listed = Reader(bm.HMM(2)).read([5, 6], known_state=[-1, 1], missing=-1)
    assert listed.labels(KNOWN, (0, 1)).codes.tolist() == [-1, 1]


def test_every_entry_point_takes_missing():
    coded, gapped = [0, 1, 1, 0, 0, -999], [0, 1, 1, 0, 0, None]
    fit = CHAIN.fit(coded, missing=np.array([-999]), random_seed=1)
    assert fit.idata.identical(CHAIN.fit(gapped, random_seed=1).idata)
    assert fit._reader.keywords == {"missing": (-999,)}
    assert fit.score({"y": coded}).identical(fit.score(gapped))
    groups = bm.fit_groups(CHAIN, {"g": [1] * 6, "y": coded}, "g", value="y", missing=-999)
    assert groups[1].states == (0, 1)
    assert_array_equal(bm.TransitionMatrix.maximum_likelihood(coded, missing=-999), [[0.5] * 2] * 2)
    known = bm.HiddenChain([[1.0]], [[0.5, 0.5]])
    assert float(known.log_likelihood(coded, missing=-999)) == pytest.approx(5 * np.log(0.5))


def test_codes_in_a_table_of_counts():
    y = pd.Series(["a", "a", "NA", "b", "a"], dtype="category")
    table = pd.crosstab(y[:-1].array, y[1:].array)
    with pytest.raises(ValueError, match=r"counts holds 'NA' .* missing='NA'"):
        CHAIN.fit_counts(table)
    assert CHAIN.fit_counts(table, missing=()).states == ("NA", "a", "b")
    counts, states = read_counts(table, missing=("NA",))
    assert (counts.tolist(), states) == ([[1, 0], [1, 0]], ("a", "b"))


@pytest.mark.parametrize(
    ("missing", "message"),
    [({"y": -9}, "must be a value"), ([[-9]], "must be a value"), ([1, 2], "only gaps")],
)
def test_refused(missing, message):
    with pytest.raises(ValueError, match=message):
        CHAIN.fit([1, 2], missing=missing)
