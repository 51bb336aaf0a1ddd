from functools import partial

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client

import bayesmarkov as bm
from bayesmarkov.data.lazy import count_lazily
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
    "infinite": (numbered(float).replace({"y": {0: np.inf}}), {}),
    "large labels": (numbered("Int64").assign(y=lambda x: x["y"] + 2**60), {}),
    "large labels, no gap": (panel().assign(y=lambda x: x["t"] ** 2 % 5 + 2**60), {}),
    "large times": (panel(2**60 + np.arange(30))[:70], {"step": 1}),
    "microseconds": (panel(pd.date_range("2020", periods=30, freq="us")), {}),
    "coded numbers": (numbered("Int64").replace({"y": {0: -999}}), {"missing": -999}),
    "coded fractions": (numbered("f4").replace({"y": {0: -9.9}}), {"missing": -9.9}),
    "coded text": (panel().replace({"y": {"a": "-999 ", "c": "NA"}}), {"missing": [-999, "NA"]}),
    "coded category": (panel().astype({"y": "category"}), {"missing": "a"}),
    "real codes": (panel().replace({"y": {"a": "NA"}}), {"missing": ()}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ENGINES)
def test_counting_in_the_engine_gives_the_same_likelihood(tmp_path, engine, case):
    frame, keywords = CASES[case]
    eager, lazy = (
        unsampled(CHAIN, x, 1, **COLUMNS | keywords) for x in (frame, ENGINES[engine](frame))
    )
    assert lazy._likelihood.data.n_steps == 0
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
        (panel(np.arange(30) * 10**12 + (np.arange(30) > 5)), "unevenly"),
        (panel().replace({"y": {"a": "NA"}}), "missing='NA'"),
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


@pytest.mark.parametrize("engine", ENGINES)
def test_a_lazy_frame_needs_times(engine):
    lazy, keywords = ENGINES[engine](panel()), {"value": "y", "sequence": "id"}
    fit = CHAIN.fit(panel(), **keywords)
    known = bm.HiddenChain([[1.0]], pd.DataFrame([[0.2, 0.3, 0.5]], columns=list("abc")))
    for call in (
        CHAIN.fit,
        bm.HMM(2).fit,
        fit.score,
        known.score,
        bm.TransitionMatrix.maximum_likelihood,
        partial(bm.fit_groups, CHAIN, by="id"),
        partial(bm.choose_states, bm.HMM(1)),
    ):
        with pytest.raises(ValueError, match=r"no fixed order.* time=, or sort and collect"):
            call(lazy, **keywords)


def test_a_lazy_frame_is_collected_once():
    frame = pl.DataFrame({"g": [0] * 50 + [1] * 50, "t": [*range(50)] * 2})
    frame = frame.with_columns(y=pl.col("t") * pl.col("g") % 2)
    runs = []

    def shuffled(rows):
        runs.append(1)
        return rows.sample(fraction=1, shuffle=True, seed=len(runs))

    lazy = frame.lazy().map_batches(shuffled)
    fits = bm.fit_groups(bm.MarkovChain(states=[0, 1]), lazy, "g", value="y", time="t")
    assert len(runs) == 1
    assert fits[0]._likelihood.counts.tolist() == [[49, 0], [0, 0]]
    assert fits[1]._likelihood.counts.tolist() == [[0, 25], [24, 0]]
    fits[1].score(lazy, sequence="g")
    assert len(runs) == 2


def test_codes_in_a_lazy_enum():
    y = pl.Series(["lo", "NA", "hi", "hi", "lo"], dtype=pl.Enum(["lo", "NA", "hi"]))
    lazy = pl.LazyFrame({"t": range(5), "y": y})
    with pytest.raises(ValueError, match="missing='NA'"):
        CHAIN.fit(lazy, value="y", time="t")
    counts = count_lazily(lazy, None, value="y", time="t", missing="NA")
    assert counts.states == ("lo", "hi")
    assert counts.table.tolist() == [[0, 0], [1, 1]]
    assert counts.longer.tolist() == [[0, 1, 2, 1]]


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
        fit._likelihood.counts, np.roll(np.eye(3), 1, axis=1) * (rows - 3000) / 3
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
