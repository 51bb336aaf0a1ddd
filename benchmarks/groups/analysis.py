"""`TransitionMatrix` over a posterior, in simulation, and on a million sparse states."""

import numpy as np
import quantecon
from deeptime.markov.tools import analysis
from pydtmc import MarkovChain
from scipy import sparse

import bayesmarkov as bm

from ..measure import best_time, in_new_process, row, time_row


def looped(function, matrices):
    """The time of a peer's loop over all draws, from a sample of them."""
    sample = matrices[:40]
    return best_time(lambda: [function(x) for x in sample], 0.3) * len(matrices) / len(sample)


def over_draws(n_states, target):
    counts = np.random.default_rng(0).integers(50, size=(n_states, n_states))
    fit = bm.MarkovChain().fit_counts(counts, random_seed=1)
    matrices = fit.idata.posterior["transition"].values.reshape(-1, n_states, n_states)
    posterior = fit.transition

    def stationary():
        vars(posterior._chain).pop("class_laws", None)  # or it would be remembered
        return posterior.stationary()

    peers = {
        "quantecon": looped(quantecon.gth_solve, matrices),
        "deeptime": looped(analysis.stationary_distribution, matrices),
        "PyDTMC": looped(lambda x: MarkovChain(x).pi, matrices),
    }
    yield time_row(
        f"4,000 stationary distributions, K = {n_states}", best_time(stationary), peers, target
    )
    peers = {
        "deeptime": looped(lambda x: analysis.mfpt(x, 0), matrices),
        "PyDTMC": looped(lambda x: MarkovChain(x).hitting_times("mean", [0]), matrices),
    }
    ours = best_time(lambda: posterior.mean_passage_time(0))
    yield time_row(f"4,000 passage times to a state, K = {n_states}", ours, peers, target)


def simulation(n_states, steps, paths):
    matrix = np.random.default_rng(0).dirichlet(np.ones(n_states), n_states)
    ours, theirs = bm.TransitionMatrix(matrix), quantecon.MarkovChain(matrix)
    peers = {"quantecon": best_time(lambda: theirs.simulate(steps, 0, paths))}
    job = f"simulate {paths or 1:,} x {steps:,} steps, K = {n_states}"
    return time_row(job, best_time(lambda: ours.simulate(steps, 0, paths=paths)), peers, 1)


def million_states(kind):
    """Return the largest relative error of the stationary distribution."""
    n = 1000 if kind == "grid" else 1_000_000
    line = sparse.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])
    weights = sparse.csr_array(sparse.kronsum(line, line) if kind == "grid" else line)
    chain = bm.TransitionMatrix(weights, normalize=True)
    chain.classes(), chain.periods()
    error = np.abs(chain.stationary().values / (weights.sum(1) / weights.sum()) - 1).max()
    ends = np.zeros(1_000_000)
    ends[[0, -1]] = 1
    ending = sparse.diags_array(1 - ends) @ weights + sparse.diags_array(ends)
    bm.TransitionMatrix(ending, normalize=True).absorption_probability()
    return error


def run():
    yield from over_draws(10, 10)
    yield from over_draws(100, 2)
    for job in [(3, 1_000_000, None), (100, 1_000_000, None), (10, 100, 10_000), (10, 1000, None)]:
        yield simulation(*job)
    for kind in ("birth-death", "grid"):
        seconds, gigabytes, error = in_new_process(million_states, kind)
        job = f"1,000,000-state {kind}: classes, periods, stationary, absorption"
        yield row(job, f"{seconds:.1f} s, {gigabytes:.1f} GB, error {error:.0e}", "", "", "", None)
