"""What a small fit costs: with an empty cache, in a new process, and a second time."""

import importlib
import os
import tempfile
from unittest.mock import patch

from ..jobs import sequences, with_covariate
from ..measure import cost_row, duration, in_new_process, row, time_row, timed


def tiny_fits():
    """Seconds of the imports and of two fits that hardly sample; what the second compiled."""
    imports, fits = timed(lambda: importlib.import_module("benchmarks.fits"))
    from numba.core.event import install_recorder

    def fit(length):
        data = sequences("clear", length)
        return fits.whole_call(fits.model_of("clear"), data, {"draws": 10, "tune": 10})[1]

    first = fit(500)
    with install_recorder("numba:compile") as compiled:
        return imports, first, fit(700), len(compiled.buffer)


def trying_models():
    """Seconds of the imports, and of whole default fits of 400 steps, one after another."""
    imports, fits = timed(lambda: importlib.import_module("benchmarks.fits"))
    bm, frame = fits.bm, with_covariate(400)
    normal, y = bm.emissions.Normal(), frame["y"].to_numpy()
    jobs = {
        "first fit ever, a Normal HMM": (bm.HMM(3, normal), y, {}),
        "then another K": (bm.HMM(2, normal), y, {}),
        "then StudentT": (bm.HMM(3, bm.emissions.StudentT()), y, {}),
        "then Logit": (bm.HMM(3, normal, bm.transitions.Logit("x")), frame, {"value": "y"}),
        "then Categorical": (bm.HMM(3), sequences("clear", 400), {}),
        "then Categorical with another K": (bm.HMM(2), sequences("clear", 400), {}),
        "then Categorical with a state too many": (bm.HMM(4), sequences("clear", 400), {}),
    }
    return imports, {name: fits.whole_call(*job)[1] for name, job in jobs.items()}


def with_empty_cache(*functions):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        with patch.dict(os.environ, caches):
            return [in_new_process(function)[2] for function in functions]


def run():
    [(imports, times)] = with_empty_cache(trying_models)
    for (job, seconds), most in zip(times.items(), [7] + [3] * 6, strict=True):
        yield cost_row(job, seconds, "importing the stack", imports, most)
    _, (imports, first, second, compiled) = with_empty_cache(tiny_fits, tiny_fits)
    yield time_row("first fit of a new process", first, {"importing the stack": imports}, 1)
    found = f"{duration(second)}, {compiled} compilations"
    yield row("second fit, on data of another length", found, target="none compiled")
