"""What a fit costs before it samples: with an empty cache, in a new process, and a second time."""

import importlib
import os
import tempfile
from unittest.mock import patch

from ..jobs import sequences
from ..measure import duration, in_new_process, row, time_row, timed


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


def tiny_scan():
    from ..peers import scan

    return scan.sample("clear", sequences("clear", 500), 4)[1]


def with_empty_cache(*functions):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        with patch.dict(os.environ, caches):
            return [in_new_process(function)[2] for function in functions]


def run():
    (_, cold, *_), (imports, first, second, compiled) = with_empty_cache(tiny_fits, tiny_fits)
    yield time_row("first fit ever", cold, {"scaled scan": with_empty_cache(tiny_scan)[0]}, 1)
    yield time_row("first fit of a new process", first, {"importing the stack": imports}, 1)
    found = f"{duration(second)}, {compiled} compilations"
    yield row("second fit, on data of another length", found, target="none compiled")
