"""Whatever `save` accepts, `load` returns equal."""

import datetime as dt
import time
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz

import bayesmarkov as bm
from bayesmarkov.results.serial import from_json, pack, to_json, unpack
from tests.oracles import unsampled

OLD = Path(__file__).parent / "saved" / "zones"
HOUR, BIG = dt.timedelta(hours=1), 2**60
ZONES = [
    None,
    dt.UTC,
    ZoneInfo("Europe/Oslo"),
    ZoneInfo("CET"),
    dt.timezone(HOUR, "CET"),
    dt.timezone(-3.5 * HOUR),
    dt.timezone(2 * HOUR, "CEST"),
    dt.datetime.now().astimezone().tzinfo,
    tz.gettz("America/New_York"),
    tz.tzutc(),
    tz.tzoffset(None, 3600),
    tz.tzoffset("IST", 19800),
    tz.tzlocal(),
]
COLUMNS = [
    pd.array([BIG + 1, None, BIG + 2], "Int64"),
    pd.array([2**64 - 1, None, 2**64 - 2], "UInt64"),
    pd.array([1, None, 2], "Int8"),
    pd.array([0.5, None, 2], "Float32"),
    pd.array([True, None, False], "boolean"),
    pd.array(["a", None, "b"], "string"),
    pd.array(["a", None, "b"], "str"),
    pd.array([None, None, None], "Int64"),
    pd.Categorical([BIG + 1, None, BIG + 2]),
    pd.Categorical(pd.date_range("2024", periods=3, tz=tz.gettz("Asia/Tokyo"), unit="s")),
    pd.period_range("2024", periods=3, freq="M").array,
    np.array([True, 1, 1.0, (True,), (1,), None, BIG + 1, "1"], object),
    np.array([BIG + 1, BIG + 2]),
    np.array([0.5, 1.5], np.float16),
    np.array([["a", "bcd"]]),
    np.array([["2024-01-01", "NaT"]], "M8[ns]"),
]


def described(values):
    """Equality alone would pass True for 1, and one instant for the same in another zone."""
    items = values.ravel().tolist() if isinstance(values, np.ndarray) else list(values)
    return getattr(values, "dtype", None), [None if pd.isna(x) else repr(x) for x in items]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda x: str(x.dtype))
def test_arrays_keep_their_values_and_types(column):
    assert described(unpack(*pack(column))) == described(column)


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_single_times_keep_their_zones(zone):
    summer = dt.datetime(2024, 7, 1, tzinfo=zone)
    times = [summer, pd.Timestamp(summer).as_unit("ns") + pd.Timedelta(1), (summer, "a")]
    assert described(from_json(to_json(times), {})) == described(times)


@pytest.mark.parametrize("seed", range(2 * len(ZONES)))
def test_fits_over_labels_ids_types_and_zones(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    def labels():
        stamps = pd.date_range("2024-06-01", periods=2, tz=pick(ZONES))
        objects = [["a", "晴"], [Decimal("1.5"), Decimal(2)], [(1, "a"), (2, "b")], ["a", 2.5]]
        objects += [list(stamps), list(stamps.to_pydatetime()), list(stamps.date)]
        arrays = [pd.array([BIG + 1, BIG + 2], pick(["Int64", "UInt64", "int64"])), stamps]
        arrays += [pd.array([True, False], "boolean"), pd.Categorical(["b", "a"], ["b", "a"], True)]
        return pd.Series(*pick([(x, None, object) for x in objects] + [(x,) for x in arrays]))

    zone, unit = ZONES[seed % len(ZONES)], pick(["s", "ms", "us", "ns"])
    times = pd.date_range(pick(["2024-03-28", "2024-10-24"]), periods=6, tz=zone, unit=unit)
    frame = pd.DataFrame(
        {
            "y": labels().iloc[[0, 1, 1, 0, 0] * 2].reset_index(drop=True),
            "id": labels().repeat(5).reset_index(drop=True),
            "t": times[[0, 1, 2, 3, 5] * 2],
        }
    )
    columns = {"value": "y", "sequence": "id", "time": "t", "step": "D"}
    fit = unsampled(bm.MarkovChain(), frame, 2, **columns)
    fit.sample_posterior_predictive()
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.idata.identical(fit.idata)
    assert described(loaded.states) == described(fit.states)
    before, after = (
        [x.names, x.times, *x.columns.values()]
        for x in (fit._likelihood.data, loaded._likelihood.data)
    )
    assert list(map(described, after)) == list(map(described, before))
    assert loaded.forecast(2, random_seed=1).identical(fit.forecast(2, random_seed=1))


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs to change the local zone")
def test_the_local_zone_stays_that_of_the_machine_that_saved(monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "Europe/Oslo")
            time.tzset()
            packed = pack(pd.date_range("2024-03-31", periods=2, tz=tz.tzlocal()))
            patch.setenv("TZ", "Asia/Tokyo")
            time.tzset()
            times = list(map(str, unpack(*packed)))
    finally:
        time.tzset()
    assert times == ["2024-03-31 00:00:00+01:00", "2024-04-01 00:00:00+02:00"]


def test_a_zone_with_its_own_rules_is_refused(tmp_path):
    fit = bm.MarkovChain().fit("abba", draws=2)
    fit.idata.attrs["when"] = dt.datetime(2024, 1, 1, tzinfo=tz.tzstr("AAA3BBB"))
    with pytest.raises(ValueError, match=r"cannot be saved.*time zone.*tz_convert"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_indexes_of_pandas_types_in_a_users_group(tmp_path):
    fit = bm.MarkovChain().fit("abba", draws=2)
    coords = {"t": pd.date_range("2024", periods=3, tz=tz.tzutc()), "i": pd.Index(COLUMNS[0])}
    fit.idata["own"] = xr.Dataset({"x": ("t", COLUMNS[1]), "scalar": np.array("a", object)}, coords)
    fit.save(tmp_path / "fit.nc")
    own = bm.load(tmp_path / "fit.nc").idata["own"]
    for name in "tix":
        assert described(own[name].to_index()) == described(fit.idata["own"][name].to_index())
    assert own["scalar"].item() == "a"


def shown(times):
    return [f"{time:%m-%d %H:%M%z}" for time in times.to_index()]


def test_format_1_zones_are_recovered():
    """Version 0.1.0 saved these times on two days around a change of clocks."""
    fit = bm.load(OLD / "format1_recoverable.nc")
    assert shown(fit.smooth()["time"]) == ["03-31 00:00+0100", "04-01 00:00+0200"]
    assert list(map(str, fit.states)) == ["2024-03-31 00:00:00+01:00", "2024-04-01 00:00:00+02:00"]
    offsets = {
        "tzfile": ("+0100", "+0200"),
        "gettz": ("+0100", "+0200"),
        "from_file": ("+0100", "+0200"),
        "zone_cet": ("+0100", "+0200"),
        "fixed_cet": ("+0100", "+0100"),
        "cest": ("+0200", "+0200"),
        "ist": ("+0530", "+0530"),
        "tzutc": ("+0000", "+0000"),
        "tzoffset": ("+0100", "+0100"),
        "named_tzoffset": ("-0300", "-0300"),
        "unnamed": ("-0330", "-0330"),
    }
    zones = fit.idata["zones"]
    for name, (first, second) in offsets.items():
        assert shown(zones[name]) == [f"03-31 00:00{first}", f"04-01 00:00{second}"], name
    assert shown(zones["noon_fixed_cet"]) == ["03-30 12:00+0100", "03-31 12:00+0100"]
    assert shown(zones["noon_zone_cet"]) == ["03-30 12:00+0100", "03-31 12:00+0200"]


def test_format_1_zones_that_are_lost_keep_their_instants_and_warn():
    with pytest.warns(UserWarning, match="saved time zone") as caught:
        zones = bm.load(OLD / "format1_lost.nc").idata["zones"]
    assert [str(x.message).split("'")[1] for x in caught] == ["Ship time", "IST", "CET"]
    assert shown(zones["ship"]) == ["07-01 09:00+0000"]
    assert shown(zones["ist"]) == ["07-01 06:30+0000"]
    assert shown(zones["cet"]) == ["07-01 12:00+0200"]
