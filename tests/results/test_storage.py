import datetime
import json
import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayesmarkov as bm
from bayesmarkov.components.predictor import Terms
from bayesmarkov.results.files import replacing
from tests.oracles import unsampled

SAVED = sorted((Path(__file__).parent / "saved").glob("*.nc"))
LITTLE = sorted((Path(__file__).parent / "saved" / "little").glob("*.nc"))


def round_trip(fit, folder):
    fit.save(folder / "fit.nc")
    loaded = bm.load(folder / "fit.nc")
    assert loaded.idata.identical(fit.idata)
    assert [(x, type(x)) for x in loaded.states] == [(x, type(x)) for x in fit.states]
    return loaded


@pytest.mark.parametrize(
    "labels",
    [
        ["晴", "<script>", "a/b"],
        [1, "1", 2.5],
        [True, False],
        [("a", 1), ("b", 2)],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        list(pd.interval_range(0, 2)),
        [2**60, 2**60 + 1],
    ],
    ids=str,
)
def test_labels_keep_their_types(tmp_path, rng, labels):
    column = pd.Series(
        [labels[k] for k in rng.integers(len(labels), size=20)] + [None], dtype=object
    )
    fit = bm.MarkovChain(states=labels).fit({"y": column}, draws=5)
    fit.sample_posterior_predictive()
    assert round_trip(fit, tmp_path).score().equals(fit.score())


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-03-29", periods=4, tz="Europe/Oslo"),
        pd.date_range("2024-03-29", periods=4, tz="+05:30"),
        pd.date_range("2024-03-29", periods=4, freq="h"),
        pd.period_range("2024Q1", periods=4, freq="Q"),
        pd.to_timedelta(range(4), "h"),
        pd.Categorical(list("dcba"), list("dcba"), ordered=True),
        [0.5, 1.0, 1.5, 2.0],
    ],
    ids=lambda x: str(x[0]),
)
def test_times_and_ids_come_back(tmp_path, times):
    frame = pd.DataFrame(
        {"y": pd.Categorical(list("abba"), list("bac"), ordered=True), "t": times, "i": 1, "j": "x"}
    )
    fit = bm.MarkovChain().fit(frame, value="y", time="t", sequence=["i", "j"], draws=5)
    fit.sample_posterior_predictive()
    loaded = round_trip(fit, tmp_path)
    assert loaded.forecast(2, random_seed=1).identical(fit.forecast(2, random_seed=1))
    assert loaded.score(frame).identical(fit.score())


def test_counts_and_labelled_priors(tmp_path):
    counts = pd.DataFrame([[5, 1], [0, 3]], list("ab"), list("ab"))
    prior = bm.Dirichlet(counts.iloc[::-1] + 1, absorbing="b", fixed={("a", "a"): 0.5})
    fit = bm.MarkovChain(prior, states="ab").fit_counts(counts)
    assert round_trip(fit, tmp_path).log_marginal_likelihood() == fit.log_marginal_likelihood()


@pytest.fixture
def saved(tmp_path):
    bm.MarkovChain().fit("aabab", random_seed=1).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_xarray_and_arviz_open_it(saved):
    assert "transition[a, b]" in az.summary(xr.load_datatree(saved)).index


def test_a_new_process_uses_it_without_pymc(saved):
    code = (
        "import sys, bayesmarkov as bm; fit = bm.load(sys.argv[1]); fit.forecast(2); fit.score();"
        "fit.report(sys.argv[1] + '.html'); print(fit.check().verdict, 'pymc' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, text=True)
    assert (run.stdout, run.returncode) == ("agree False\n", 0), run.stderr


def test_what_cannot_be_stored_is_refused_before_writing(saved):
    before = saved.read_bytes()
    foreign = unsampled(bm.HMM(2, bm.emissions.Normal(pm.Gumbel.dist(0, 1))), [0.0, 1.0], 2)
    with pytest.raises(ValueError, match=r"Gumbel.*idata\.to_netcdf"):
        foreign.save(saved)
    cut = bm.load(saved)
    cut.idata = cut.idata.isel(to_state=[0], missing_dims="ignore")
    with pytest.raises(ValueError, match=r"cannot be saved.*transition.*shape"):
        cut.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="needs RLIMIT_FSIZE")
def test_a_full_disk_leaves_the_process_the_fit_and_the_old_file(saved):
    code = """
import errno, gc, resource, sys
import bayesmarkov as bm
fit = bm.load(sys.argv[1])
for room in (0, 2000, 50_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        fit.save(sys.argv[1])
    except OSError as error:
        print(error.errno == errno.EFBIG and "fit.nc" in str(error))
    gc.collect()
print(fit.idata.identical(bm.load(sys.argv[1]).idata))
"""
    before = saved.read_bytes()
    run = subprocess.run([sys.executable, "-B", "-c", code, saved], capture_output=True, text=True)
    assert (run.stdout.split(), run.returncode) == (["True"] * 4, 0), run.stderr
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_writing_over_a_file_keeps_its_mode(saved, mode):
    fit = bm.load(saved)
    saved.chmod(mode)
    fit.save(saved)
    assert saved.stat().st_mode & 0o777 == mode
    with replacing(saved) as partial:
        assert partial.stat().st_mode & 0o077 == 0
    if mode == 0o600:
        fit.report(saved)
    assert saved.stat().st_mode & 0o777 == mode


def test_a_new_file_has_the_usual_mode(saved):
    saved.with_name("other").touch()
    assert saved.stat().st_mode == saved.with_name("other").stat().st_mode


def set_attribute(path, name, change):
    with h5py.File(path, "r+") as file:
        file.attrs[name] = change(file.attrs[name])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "truncated"),
        (lambda path: path.write_text("a,b"), "not a netCDF"),
        (lambda path: xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf"), "not written by"),
        (lambda path: set_attribute(path, "bayesmarkov_format", lambda _: 99), "newer"),
        (
            lambda path: set_attribute(
                path, "bayesmarkov", lambda x: x.replace("MarkovChain", "eval")
            ),
            "damaged",
        ),
    ],
)
def test_bad_files_are_named(saved, spoil, message):
    spoil(saved)
    with pytest.raises(ValueError, match=rf"fit\.nc.*{message}"):
        bm.load(saved)


def described_priors(path):
    with h5py.File(path) as file:
        return json.loads(file.attrs["bayesmarkov"])["priors"]


@pytest.mark.parametrize("path", LITTLE, ids=lambda path: path.stem)
def test_fits_of_little_data_keep_the_priors_that_they_had(tmp_path, path):
    """Each holds the quartiles of 200,000 draws from its priors, made by the code that saved it."""
    fit = round_trip(bm.load(path), tmp_path)
    assert fit.priors["prior"].to_dict() == described_priors(path)
    assert float(fit.log_likelihood()) == pytest.approx(fit.idata.attrs["log_likelihood"], rel=1e-9)
    prior = fit._likelihood.model.prior_draws(np.random.default_rng(1), (20_000,))
    for name, quartiles in json.loads(fit.idata.attrs["prior_quartiles"]).items():
        varies = np.ptp(prior[name], axis=0) > 0
        shares = (prior[name][:, None] < np.array(quartiles)).mean(0)[:, varies]
        assert abs(shares.T - [0.25, 0.75]).max() < 5 * np.sqrt(1.1 * 0.25 * 0.75 / 20_000), name
    if "families" not in path.stem:  # whose draws are no posterior
        assert fit.check().verdict == "agree"


def test_a_saved_fit_derives_no_default_again(tmp_path, monkeypatch):
    frame = pd.DataFrame({"y": [0.1, 2, 1.5, 3, 0.2], "x": [1, 5, 2, 8, 3]})
    model = bm.HMM(2, bm.emissions.Normal(sigma=1), bm.transitions.Logit("scale(x)"), [0.5, 0.5])
    fit = unsampled(model, frame, 2, value="y")
    assert fit.priors["default"].to_dict() == {
        "initial": False,
        "transition_coefficients": True,
        "mu": True,
        "sigma": False,
    }
    fit.save(tmp_path / "fit.nc")
    monkeypatch.delattr(bm.emissions.Normal, "priors")
    monkeypatch.delattr(Terms, "default_prior")
    monkeypatch.setattr(np, "mean", None)  # which formulaic's scale() would learn its centre by
    loaded = bm.load(tmp_path / "fit.nc")
    monkeypatch.undo()
    assert loaded.priors.equals(fit.priors)
    assert loaded.score().equals(fit.score())


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_files_of_every_released_format_open_whole(path):
    """These files are never written again. Each holds the likelihood that it had when saved."""
    fit = bm.load(path)
    saved = fit.idata.attrs["log_likelihood"]
    if "hierarchical" in path.stem:  # subjects' rows are drawn, so it has Monte Carlo error
        again = []
        for seed in range(100):
            fit.idata["posterior"].attrs["random_seed"] = seed
            again.append(float(fit.log_likelihood()))
        assert min(again) < saved < max(again)
    else:
        assert float(fit.log_likelihood()) == pytest.approx(saved, rel=1e-9)
    assert fit.priors["prior"].to_dict() == described_priors(path)
    ahead = fit.forecast(1, future={"x": [0.0]}, interval=1.0 if "rates" in path.stem else None)
    assert np.isfinite(ahead["probability"]).all()
