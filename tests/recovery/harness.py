"""Fits a scenario with all defaults. ``python -m tests.recovery.harness`` prints the table."""

import sys
from typing import NamedTuple

import numpy as np

from tests.oracles import quietly

from .scenarios import SCENARIOS

COLUMNS = {"value": "y", "sequence": "id", "time": "t"}
PLENTY = 10


def fitted(scenario, rng, times=1):
    data, fewer = scenario.simulate(rng, times), {"draws": 100} if scenario.exact else {}
    fit = quietly(scenario.model, data, random_seed=rng, **fewer, **COLUMNS)
    posterior = fit.idata["posterior"]
    draws = {
        name: np.concatenate(posterior[name].values)[:: 1 if fewer else 5]
        for name in scenario.truth
    }
    return fit, draws


class Coverage(NamedTuple):
    """For each replication."""

    entries: np.ndarray
    derived: np.ndarray
    diverged: np.ndarray


def coverage(scenario, replications, rng):
    rows = []
    for _ in range(replications):
        fit, draws = fitted(scenario, rng)
        shares = []
        for quantity in (scenario.entries, scenario.derived):
            low, high = np.quantile(quantity(draws), [0.05, 0.95], axis=0)
            truth = quantity(scenario.truth)
            shares.append(np.mean((low <= truth) & (truth <= high)))
        diverged = 0 if scenario.exact else fit.idata["sample_stats"]["diverging"].values.mean()
        rows.append((*shares, diverged))
    return Coverage(*np.transpose(rows))


def distance_from_maximum(scenario, rng):
    """Of the derived quantity's median on plentiful data, in posterior standard deviations."""
    fit, draws = fitted(scenario, rng, PLENTY)
    best = fit.maximum_likelihood().values
    drawn = scenario.derived(draws)
    # A row that is never reached has no estimate, and no weight either.
    at_best = scenario.derived({name: np.nan_to_num(best[name]) for name in scenario.truth})
    return abs(np.median(drawn) - at_best) / drawn.std()


if __name__ == "__main__":
    for name, scenario in SCENARIOS.items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            n, rng = 100 if scenario.exact else 30, np.random.default_rng(0)
            entries, derived, diverged = (x.mean() for x in coverage(scenario, n, rng))
            cells = name + " *" * (not scenario.held_out), n, f"{entries:.0%}", f"{derived:.0%}"
            distance = distance_from_maximum(scenario, rng) if scenario.has_maximum else np.nan
            print("", *cells, f"{distance:.2f}", f"{diverged:.2%} |", sep=" | ", flush=True)
