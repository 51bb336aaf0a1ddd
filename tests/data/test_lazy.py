import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client

import bayesmarkov as bm
from tests.oracles import graph_likelihood, unsampled

COLUMNS = {"value": "y", "sequence": "id", "time": "t"}
ENGINES = {
    "polars": lambda frame: pl.from_pandas(frame).lazy(),
    "duckdb": duckdb.from_df,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3, sort=False).reset_index(drop=True),
}
CHAIN = bm.MarkovChain()


def panel(times=range(30)):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(list("uvw"), 30), "t": np.tile(times, 3)})
    return frame.assign(y=rng.choice(["a", "b", " b", "c"], 90)).sample(frac=1, random_state=0)


def numbered(dtype):
    return panel().assign(y=lambda x: (x["t"] ** 2 % 5).mask(x["t"] == 4).astype(dtype))


MONTHS = pd.date_range("2020-01-01", periods=30, freq="MS")
CASES = {
    "plain": (panel(), {}),
    "months": (panel(MONTHS), {}),
    "one sequence": (panel().query("id == 'u'"), {"sequence": None}),
    "gaps": (panel().assign(y=lambda x: x["y"].mask(x["t"] % 7 == 0).mask(x["t"] == 8, "")), {}),
    "skipped times": (panel(np.arange(30) * 2)[:70], {"step": 2}),
    "by row": (panel()[:70], {"step": "row"}),
    "days": (panel(pd.date_range("2020-02-20", periods=30)), {}),
    "padded ids": (panel().assign(id=lambda x: x["id"].mask(x["t"] > 9, x["id"] + "\xa0")), {}),
    "blank row": (pd.concat([panel(), pd.DataFrame({"id": [""], "y": [""]})]), {}),
    "Int64": (numbered("Int64"), {}),
    "floats": (numbered(float), {}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ENGINES)
def test_counting_in_the_engine_gives_the_same_likelihood(tmp_path, engine, case):
    frame, keywords = CASES[case]
    eager, lazy = (
        unsampled(CHAIN, x, 1, **COLUMNS | keywords) for x in (frame, ENGINES[engine](frame))
    )
    assert lazy._problem.data is None
    assert lazy.states == eager.states
    lazy.save(tmp_path / "fit.nc")
    assert graph_likelihood(bm.load(tmp_path / "fit.nc")) == pytest.approx(
        float(eager.log_likelihood())
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (panel()[:70], "unevenly"),
        (panel(np.arange(30) // 2), "duplicate"),
        (panel().assign(id=lambda x: x["id"].mask(x["t"] == 3)), "3 rows lack"),
        (panel().assign(y=np.linspace(0, 1, 90)), "continuous"),
        (panel().assign(id=lambda x: x["id"].mask(x["t"] == 3, "")), "3 rows lack"),
        (panel(np.where(np.arange(30) == 3, np.inf, np.arange(30))), "3 rows lack"),
        (panel(np.arange(30) * 1000 + (np.arange(30) > 5)), "unevenly"),
        (panel(MONTHS + pd.to_timedelta(1 * (np.arange(30) == 2), "D")), "unevenly"),
        (panel().drop(columns="t"), "no column 't'"),
    ],
)
def test_bad_lazy_data_is_named(frame, message):
    with pytest.raises(ValueError, match=message):
        CHAIN.fit(ENGINES["polars"](frame), **COLUMNS)


@pytest.mark.parametrize("case", ["plain", "days", "months"])
def test_new_data_keeps_the_spacing_that_was_counted(case):
    frame = CASES[case][0]
    forms = frame, ENGINES["polars"](frame)
    eager, lazy = (CHAIN.fit(x, random_seed=1, **COLUMNS) for x in forms)
    every_other = frame.sort_values(["id", "t"])[::2]
    assert lazy.score(every_other).identical(eager.score(every_other))


def test_parquet_larger_than_the_engines_memory(tmp_path):
    path, rows = tmp_path / "big.parquet", 3_000_000
    columns = "md5((i // 1000)::TEXT) AS id, i AS t, (i % 3)::TEXT AS y, md5(i::TEXT) AS note"
    query = f"SELECT {columns} FROM range({rows}) r(i)"
    duckdb.sql(query).write_parquet(str(path), compression="uncompressed")
    assert path.stat().st_size > 100e6
    with duckdb.connect(
        config={"memory_limit": "100MB", "threads": 1, "temp_directory": str(tmp_path)}
    ) as engine:
        fit = CHAIN.fit(engine.read_parquet(str(path)), **COLUMNS)
    np.testing.assert_array_equal(
        fit._problem.counts, np.roll(np.eye(3), 1, axis=1) * (rows - 3000) / 3
    )


def test_a_dask_cluster_counts_and_runs_batches():
    frame, seeded = panel(), COLUMNS | {"random_seed": 1}
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        counted = CHAIN.fit(ENGINES["dask"](frame), **seeded)
        fits = bm.fit_groups(CHAIN, frame, "id", executor=client.get_executor(), **seeded)
    assert counted.idata.identical(CHAIN.fit(frame, **seeded).idata)
    assert fits["v"].idata.identical(bm.fit_groups(CHAIN, frame, "id", **seeded)["v"].idata)
