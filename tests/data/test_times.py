"""Times: their order, their spacing and the gaps between them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesmarkov.data import read


def dates(start, freq, tz=None):
    return pd.date_range(start, periods=6, freq=freq, tz=tz)


def read_times(times, rows=None, **keywords):
    rows = np.arange(len(times)) if rows is None else np.array(rows)
    frame = pd.DataFrame({"t": times, "y": range(len(times))}).iloc[rows]
    return read(frame, value="y", time="t", **keywords)


SPRING = dates("2021-03-26", "D", "Europe/Paris")
WAVES = ["one", "two", "three", "four", "five", "six"]
EVEN = [
    (pd.Index(range(0, 30, 5)), 5),
    (pd.Index(np.arange(6) * 0.1), 0.1),
    (dates("2020-02-27", "D"), "D"),
    (dates("2020-01-06", "W-MON"), "7D"),
    (dates("2020-01-01", "MS"), "MS"),
    (dates("2019-11-30", "ME"), "ME"),
    (dates("2020-01-15 09:00", pd.DateOffset(months=1)), "MS"),
    (pd.Index([pd.Timestamp("2020-11-30") + pd.DateOffset(months=i) for i in range(6)]), "MS"),
    (dates("2020-01-01", "QS"), "3MS"),
    (dates("2019-12-31", "YE"), "12ME"),
    (SPRING, "D"),
    (dates("2021-01-01", "MS", "America/New_York"), "MS"),
    (dates("2021-10-31", "h", "Europe/Paris"), "h"),
    (dates("2021-03-26", "D", "UTC").tz_convert("Europe/Paris"), "24h"),
    (pd.period_range("2020-11", periods=6, freq="M"), 1),
    (pd.timedelta_range(0, periods=6, freq="90s"), "90s"),
    (pd.CategoricalIndex(WAVES, WAVES, ordered=True), 1),
    (pd.CategoricalIndex(range(6, 0, -1), range(6, 0, -1), ordered=True), 1),
]


@pytest.mark.parametrize(("times", "spacing"), EVEN)
def test_even_times_are_one_step_each(times, spacing):
    data = read_times(times, [3, 0, 5, 1, 4, 2])
    assert_array_equal(data.numbers(), range(6))
    assert data.times.equals(times)
    assert data.spacing == spacing


@pytest.mark.parametrize(
    ("times", "step"),
    [
        *EVEN,
        (dates("2020-01-02", "B"), "B"),
        (dates("2020-01-31", "BME"), pd.offsets.BMonthEnd()),
        (dates("2020-01-06", "W-MON"), "W"),
        (dates("2020-01-01", "QS"), "Q"),
        (SPRING, datetime.timedelta(days=1)),
        (pd.period_range("2020-11", periods=6, freq="M"), "M"),
    ],
)
def test_skipped_times_become_gaps(times, step):
    rows = [5, 0, 1, 4]
    with pytest.raises(ValueError, match=r"unevenly spaced.* step=.* step='row'.* Rates"):
        read_times(times, rows)
    data = read_times(times, rows, step=step)
    assert_array_equal(data.numbers(), [0, 1, np.nan, np.nan, 4, 5])
    assert data.times.equals(times)
    for keywords in ({"step": "row"}, {"irregular": True}):
        assert_array_equal(read_times(times, rows, **keywords).numbers(), [0, 1, 4, 5])


DAYS = [datetime.date(2020, 1, day) for day in (10, 9, 11)]


@pytest.mark.parametrize(
    ("times", "spacing"),
    [
        (["10", "9", " 11"], 1),
        (["1,0", "0,5", "1,5"], 0.5),
        (["2020-01-10", "2020-01-09", "2020-01-11T00:00"], "D"),
        (["2021-01", "2020-12", "2021-02"], "MS"),
        (["2021Q1", "2020Q4", "2021Q2"], 1),
        (SPRING[[2, 1, 3]].astype(str), "D"),
        ([datetime.datetime.fromisoformat(str(t)) for t in SPRING[[2, 1, 3]]], "D"),
        (DAYS, "D"),
        (pl.Series(DAYS), "D"),
        (pa.array(DAYS), "D"),
        (np.array(DAYS, dtype="M8[D]"), "D"),
        (pd.Series(DAYS, dtype="date32[pyarrow]"), "D"),
        (np.array([1000.2, 1000.1, 1000.3], dtype="f4"), pytest.approx(0.1, rel=1e-3)),
    ],
)
def test_times_in_other_types(times, spacing):
    data = read({"t": times, "y": [1, 0, 2]}, value="y", time="t")
    assert_array_equal(data.numbers(), [0, 1, 2])
    assert data.spacing == spacing


def test_each_sequence_has_its_own_grid():
    frame = {"id": list("aaabbc"), "t": [0, 2, 6, 0.5, 4.5, 9], "y": [True, False] * 3}
    data = read(frame, value="y", sequence="id", time="t", step=2)
    assert_array_equal(data.offsets, [0, 4, 7, 8])
    assert_allclose(data.times, [0, 2, 4, 6, 0.5, 2.5, 4.5, 9])
    assert_array_equal(data.labels().codes, [1, 0, -1, 1, 0, -1, 1, 0])
    assert repr(data.labels().labels) == "(False, True)"


def test_spacing_must_agree_between_sequences():
    frame = {"id": list("aabb"), "t": [0, 1, 0, 2], "y": [0] * 4}
    with pytest.raises(ValueError, match="from 0 to 1 at first, but from 0 to 2 at sequence 'b'"):
        read(frame, value="y", sequence="id", time="t")


@pytest.mark.parametrize(
    ("times", "keywords", "message"),
    [
        (["1/10/2020", "2/10/2020"], {}, "'1/10/2020' at row 0.* never guessed"),
        (["1/10/2020", "2/10/2020"], {"step": "row"}, "never guessed"),
        (["2020-01-01", "2020-02-30"], {}, "'2020-02-30' at row 1"),
        (["1", "two"], {}, "'two' at row 1"),
        (["2020-01-01 00:00Z", "2020-01-02 00:00"], {}, "Give every time a zone"),
        (["1", "1.0"], {}, "duplicate time"),
        ([1, 1], {"irregular": True}, "duplicate time"),
        ([1, np.inf], {}, "infinite"),
        ([True, False], {}, "numbers or dates"),
        ([0, 1, 2.05], {}, "unevenly"),
        (pd.Categorical([2000, 2001, 2005], ordered=True), {}, "unevenly"),
        ([0, 2, 5], {"step": 2}, r"off the grid of step=2 at sequence 0, step 2 \(time 5\)"),
        ([0, 1e-9, 1], {"step": 1}, "off the grid"),
        (["2020-01-01", "2020-03-02"], {"step": "MS"}, r"off the grid .*\(time 2020-03-02\)"),
        (["2020-01-03", "2020-01-04"], {"step": "B"}, r"off the grid .*\(time 2020-01-04\)"),
        ([0, 10**15], {"step": 1}, "would insert 999,999,999,999,999 gaps"),
        (DAYS, {"step": "ms"}, "would insert"),
        (DAYS, {"step": 1}, "Give a frequency"),
        ([0, 1], {"step": "D"}, "Give a number"),
        ([0, 1], {"step": 0}, "step= must be a positive number"),
        (DAYS, {"step": "daily"}, "not 'daily'"),
        ([0, 1], {"step": 1, "irregular": True}, "continuous time"),
    ],
)
def test_refused(times, keywords, message):
    with pytest.raises(ValueError, match=message):
        read_times(times, **keywords)


def test_step_needs_time():
    with pytest.raises(ValueError, match="step=1 needs time="):
        read([0, 1], step=1)
