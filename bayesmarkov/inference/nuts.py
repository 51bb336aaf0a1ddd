"""Sampler plumbing: one nutpie chain per start, in threads that share a compiled density."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import pythonapi
from itertools import count
from threading import Event, local

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from .density import Density
from .settings import Settings
from .starts import Mode

# nutpie's names for its statistics, and those that ArviZ and PyMC use.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


_thread = local()


def _keep_thread_state(wanted: bool) -> None:
    """Python builds and frees a thread state for each call from one of nutpie's threads, with
    system calls that stall the other chains too. Holding on to it halves the time of a small fit.
    """
    if wanted and not hasattr(_thread, "hold"):
        _thread.hold = pythonapi.PyGILState_Ensure()
    elif not wanted and hasattr(_thread, "hold"):
        pythonapi.PyGILState_Release(vars(_thread).pop("hold"))


def run_chains(
    density: Density,
    modes: list[Mode],
    settings: Settings,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Positions (chains, draws, n) and statistics (chains, draws). Chains take modes in turn."""
    stopped = Event()
    failures: list[Exception] = []

    def run(mode: Mode, seed: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        # The chain moves in coordinates where its mode is about standard normal, which
        # makes nutpie's diagonal adaptation as efficient as its low-rank one.
        centre, root = mode.position, mode.root
        multiply = np.dot if root.ndim == 2 else np.multiply

        drawn = count(1)

        def logp(z: np.ndarray) -> tuple[float, np.ndarray]:
            try:
                value, gradient = density(centre + multiply(root, z))
            except Exception as error:  # inside nutpie it would become a Rust panic
                failures.append(error)
                stopped.set()
                return np.nan, z
            return value, multiply(gradient, root)

        def expand(z: np.ndarray) -> dict[str, np.ndarray]:
            tick()
            _keep_thread_state(next(drawn) < settings.tune + settings.draws)
            return {"z": z}

        model = from_pyfunc(
            density.size,
            lambda: logp,
            lambda *_: expand,
            [np.dtype(float)],
            [(density.size,)],
            ["z"],
            make_initial_point_fn=lambda s: np.random.default_rng(s).normal(size=density.size),
        )
        sampler = nutpie.sample(
            model,
            draws=settings.draws,
            tune=settings.tune,
            chains=1,
            cores=1,
            seed=seed,
            target_accept=settings.target_accept,
            maxdepth=settings.max_treedepth,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        trace = None
        while trace is None:
            if stopped.is_set():
                sampler.cancel()
                raise failures[0] if failures else InterruptedError
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=0.1)
        statistics = {ours: trace["sample_stats"][k].values[0] for k, ours in _STATISTICS.items()}
        return mode.displaced(trace["posterior"]["z"].values[0]), statistics

    seeds = rng.integers(2**63, size=settings.chains).tolist()
    with ThreadPoolExecutor(settings.cores) as pool:
        try:
            runs = list(pool.map(run, (modes * settings.chains)[: settings.chains], seeds))
        finally:
            stopped.set()
    statistics = {name: np.stack([run[1][name] for run in runs]) for name in _STATISTICS.values()}
    return np.stack([run[0] for run in runs]), statistics
