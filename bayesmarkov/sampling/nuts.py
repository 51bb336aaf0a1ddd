"""Sampler plumbing: one nutpie chain per start, in threads that share a compiled density."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Event

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from ..priors.parameter import Values
from ..tensor.tape import Runner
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


def _answers(compiled: Runner, mode: Mode) -> Generator[tuple[float, np.ndarray], np.ndarray]:
    """Answers each point z that is sent with the log density and gradient there.

    In z the mode is about standard normal, which makes nutpie's diagonal adaptation as efficient
    as its low-rank one. This is a generator, and calls no Python function, because each such call
    from one of nutpie's threads maps memory for a new stack: that doubles the time of a small fit.
    """
    centre, root, gradient = mode.position, mode.root, np.zeros(len(mode.position))
    multiply = np.matmul if root.ndim == 2 else np.multiply
    value = np.nan
    while True:
        z = yield value, multiply(gradient, root)
        value = compiled(centre + multiply(root, z), gradient)


def run_chains(
    density: Density,
    modes: list[Mode],
    settings: Settings,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Positions (chains, draws, n) and statistics (chains, draws). One chain for each mode."""
    stopped = Event()

    def run(mode: Mode, seed: int) -> tuple[np.ndarray, Values]:
        with density.program.runner() as compiled:
            return chain(compiled, mode, seed)

    def chain(compiled: Runner, mode: Mode, seed: int) -> tuple[np.ndarray, Values]:
        answers = _answers(compiled, mode)
        next(answers)
        model = from_pyfunc(
            density.size,
            lambda: answers.send,
            lambda *_: partial(dict.fromkeys, ["z"]),  # z to {"z": z}, with no Python call
            [np.dtype(float)],
            [(density.size,)],
            ["z"],
            make_initial_point_fn=lambda s: np.random.default_rng(s).normal(size=density.size),
        )
        reported = 0

        def report(chains: list[nutpie.ChainProgress]) -> None:
            nonlocal reported
            advance(chains[0].finished_draws - reported)
            reported = chains[0].finished_draws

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
            progress_callback=report,
            blocking=False,
        )
        trace = None
        while trace is None:
            if stopped.is_set():
                sampler.cancel()
                raise InterruptedError
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=0.1)
        statistics = {ours: trace["sample_stats"][k].values[0] for k, ours in _STATISTICS.items()}
        return mode.displaced(trace["posterior"]["z"].values[0]), statistics

    seeds = rng.integers(2**63, size=len(modes)).tolist()
    with ThreadPoolExecutor(settings.cores) as pool:
        try:
            runs = list(pool.map(run, modes, seeds))
        finally:
            stopped.set()
    statistics = {name: np.stack([run[1][name] for run in runs]) for name in _STATISTICS.values()}
    return np.stack([run[0] for run in runs]), statistics
