"""An altered file gives a usable fit or a ValueError, quickly, and nothing else happens."""

import copy
import json
import random
import shutil
import time
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz

import bayesmarkov as bm
from bayesmarkov.results import storage

FOLDER = Path(__file__).parent / "saved"
CODE = "print('ran')"
VALUES = [
    *(None, True, 0, -1, 1, 3, 30, 10**9, 10**30, 0.5, 1e308, float("nan"), [], [[]], [0, 7], {}),
    *("", "x", CODE, f"I({CODE})", "U999999999", "O", "V8", "M8[as]", "999999999D", "stationary"),
    {"range": [0, 10**12, 1]},
    {"array": [{"range": [0, 10**6, 1]}] * 1000},
    {"frame": [0, {"range": [0, 10**5, 1]}, {"range": [0, 10**5, 1]}]},
    {"array": [[1, 2, 3]]},
    {"tuple": ["a", "b", "c"]},
    {"decimal": "1e999999999"},
    {"Named": {"name": "Unknown", "arguments": {"tuple": [1]}}},
    {"Named": {"name": "Normal", "arguments": {"tuple": []}}},
    {"eval": CODE},
]
TAGS = ["tuple", "range", "dict", "array", "bytes", "timestamp", "HMM", "Named", "Poisson", "eval"]


def places(node):
    """Every (container, key) in the JSON."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutate(contents, rng):
    groups = contents["groups"]
    parts = [contents, contents["model"], groups["/bayesmarkov_data"], groups["/posterior"]]
    node, key = rng.choice(list(places(rng.choice(parts))))
    match rng.randrange(6):
        case 0:
            del node[key]
        case 1 if isinstance(node, dict):
            node[rng.choice(TAGS)] = node.pop(key)
        case 1 | 2 if isinstance(node, list):
            node.append(node[key])
        case 3:
            node[key] = copy.deepcopy(rng.choice([x[k] for x, k in places(contents)]))
        case _:
            node[key] = rng.choice(VALUES)


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    folder = tmp_path_factory.mktemp("current")
    times = pd.date_range("2024", periods=4, tz=tz.gettz("Europe/Oslo"))
    frame = {"y": pd.array([1, None, 2, 1]), "t": times, "id": times[[0] * 4]}
    bm.MarkovChain().fit(frame, value="y", time="t", sequence="id", draws=2).save(folder / "zoned")
    counts = pd.DataFrame([[5, 1], [2, 3]], list("ab"), list("ab"))
    bm.MarkovChain(bm.Dirichlet(counts)).fit_counts(counts, draws=2).save(folder / "counted")
    return folder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [x.name for x in sorted(FOLDER.glob("*.nc"))] + ["zoned", "counted"]
)
def test_mutated_contents(name, current, monkeypatch, capsys, tmp_path):
    path = (FOLDER if name.endswith(".nc") else current) / name
    tree, rng = storage._opened(path), random.Random(name)
    original = tree.attrs["bayesmarkov"]
    monkeypatch.setattr(storage, "_opened", lambda _: tree)  # reading HDF5 is the slow part
    monkeypatch.chdir(tmp_path)
    bm.load(path)
    for _ in range(60):
        mutate(contents := json.loads(original), rng)
        tree.attrs["bayesmarkov"] = json.dumps(contents)
        began, fit, message = time.process_time(), None, ""
        tracemalloc.start()
        try:
            fit = bm.load(path)
        except ValueError as error:
            message = str(error)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 2e8, contents
        assert time.process_time() - began < 20, contents  # it may have to compile a kernel
        assert "MemoryError" not in message, contents
        if fit is None:
            assert name in message
        elif name == "counted":
            assert np.allclose(fit.transition.stationary().sum("state"), 1)
        else:
            try:
                assert not np.isnan(fit.log_likelihood()).any(), contents
            except ValueError as error:
                assert "has no draws of" in str(error), contents  # noqa: PT017
    assert capsys.readouterr().out == ""
    assert not list(tmp_path.iterdir())


def altered(source, folder, old, new):
    path = shutil.copy(source, folder / "fit.nc")
    with h5py.File(path, "r+") as file:
        assert old in file.attrs["bayesmarkov"]
        file.attrs["bayesmarkov"] = file.attrs["bayesmarkov"].replace(old, new)
    return path


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("chain", '"states": null', '"states": {"range": [0, 1000000000000, 1]}', "ranges"),
        ("chain", '"states": null', '"states": ["rain", "sun", "fog"]', "shape"),
        ("chain", '"states": null', '"states": ' + "[" * 10**5 + "]" * 10**5, "Recursion"),
        ("chain", '"states": null', '"states": [{"decimal": "1e999999999"}]', "too long"),
        ("order", '"order": 2', '"order": 3', "shape"),
        ("order", '"order": 2', '"order": 1000000000', "order"),
        ("regression", '"lags": 1', '"lags": 1000000000', "lags"),
        ("regression", '"lags": 1', '"lags": 2', "shape"),
        ("counts", '"tuple": [0, 1]', '"tuple": [0, 1, 2]', "shape"),
        ("measurements", '"name": "Normal"', '"name": "Unknown"', "Unknown"),
    ],
    ids=lambda text: text[:30],
)
def test_contents_that_do_not_suit_the_draws(tmp_path, kind, old, new, message):
    with pytest.raises(ValueError, match=rf"fit\.nc is damaged.*{message}"):
        bm.load(altered(FOLDER / f"format1_{kind}.nc", tmp_path, old, new))


def test_the_stated_width_of_text_is_not_used(tmp_path):
    fit = bm.load(altered(FOLDER / "format1_chain.nc", tmp_path, "<U4", "<U999999999"))
    assert fit.idata["posterior"]["to_state"].dtype == "U4"


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.assign(offsets=x["offsets"] * 1000),
        lambda x: x.assign(offsets=x["offsets"] - 1),
        lambda x: x.assign(offsets=x["offsets"] * [1, 1000, 1]),
        lambda x: x.assign(offsets=x["offsets"] * 1.0),
        lambda x: x.isel(column_0_0=slice(3)),
        lambda x: x.isel(names_0=[0]),
    ],
)
def test_offsets_and_lengths_are_checked(tmp_path, change):
    tree = xr.load_datatree(FOLDER / "format1_categorical.nc")
    tree["bayesmarkov_data"] = change(tree["bayesmarkov_data"].to_dataset()).drop_encoding()
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match=r"damaged.*sequences"):
        bm.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("form", ["{}", "dateutil/{}", "tzfile('{}')", "../../../..{}"])
def test_a_zone_is_never_read_from_a_path(tmp_path, current, form):
    planted = shutil.copy(tz.gettz("Asia/Tokyo")._filename, tmp_path / "planted")
    text = json.dumps(form.format(planted))
    for source, old, new in [
        (FOLDER / "format1_chain.nc", '"zone": null', f'"zone": {text}'),
        (current / "zoned", '"Europe/Oslo"', text),
    ]:
        with pytest.warns(UserWarning, match="times are in UTC"):
            fit = bm.load(altered(source, tmp_path, old, new))
        assert str(fit._likelihood.data.times.tz) == "UTC"
