"""What follows a fit of the clear job, at its usual size and at ten times that."""

import tempfile
from pathlib import Path

import arviz as az

import bayesmarkov as bm

from ..jobs import sequences
from ..measure import duration, row, time_row, timed


def measured(length, folder):
    data, quiet = sequences("clear", length), {"progressbar": False}
    fitting, fit = timed(lambda: bm.HMM(3).fit(data, random_seed=1, **quiet))
    jobs = {
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: bm.load(folder / "fit.nc"),
        "check": lambda: fit.check(**quiet),  # which the report then reuses
        "report": lambda: fit.report(folder / "fit.html"),
        "compare": lambda: bm.compare([fit], **quiet),
        "fit_checks": lambda: fit.fit_checks(**quiet),
        "forecast": lambda: fit.forecast(100, **quiet),
    }
    times = {name: timed(job)[0] for name, job in jobs.items()}
    for name in ("save", "load"):
        yield time_row(f"{name}, {length:,} steps", times.pop(name), {"our fit": fitting}, 1)
    if length <= 5000:
        fit.compute_log_likelihood(**quiet)
        loo = {"az.loo": timed(lambda: az.loo(fit.idata))[0]}
        for name, most in {"compare": 1.5, "report": 3}.items():
            yield time_row(f"{name}, {length:,} steps", times.pop(name), loo, 1 / most)
    for name, seconds in times.items():
        yield row(f"{name}, {length:,} steps", duration(seconds))


def run():
    with tempfile.TemporaryDirectory() as folder:
        list(measured(200, Path(folder)))  # loads what is imported and compiled late
        for length in (5000, 50_000):
            yield from measured(length, Path(folder))
