"""An observed chain, from its steps to posterior stationary distributions."""

import numpy as np
import pandas as pd
import polars as pl
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import BayesianMSM

import bayesmarkov as bm

from ..fits import warm_in_new_process
from ..jobs import walk
from ..measure import best_time, duration, ess_by_chain, rate_row, row, time_row, timed


def counting(n_rows=10_000_000):
    rng = np.random.default_rng(0)
    labels = pd.Series(["employed", "school", "jobless", "training", "retired"])
    frame = pd.DataFrame({"id": np.arange(n_rows) // 100, "t": np.arange(n_rows) % 100})
    frame["y"] = labels.take(rng.integers(5, size=n_rows)).array

    def by_pandas(rows, ordered):
        rows = rows if ordered else rows.sort_values(["id", "t"])
        return rows.groupby([rows.groupby("id")["y"].shift(), "y"]).size()

    def measured(name, rows, ordered, engine=lambda rows: rows, target=1):
        given = engine(rows)
        columns = {"value": "y", "sequence": "id", "time": "t"}
        ours = best_time(lambda: bm.MarkovChain().fit(given, **columns))
        peers = {"pandas shift and group-by": best_time(lambda: by_pandas(rows, ordered))}
        return time_row(f"{n_rows:,} labelled rows, {name}", ours, peers, target)

    yield measured("in order", frame, True)
    yield measured("in order, lazy Polars", frame, True, lambda x: pl.from_pandas(x).lazy(), None)
    yield measured("shuffled", frame.sample(frac=1, random_state=0), False)


def reversible(states):
    def deeptime():
        counts = TransitionCountEstimator(1, "sliding").fit_fetch(states)
        posterior = BayesianMSM(4000).fit_from_counts(counts, ignore_counting_mode=True)
        return [sample.transition_matrix.ravel() for sample in posterior.fetch_model().samples]

    model, (seconds, draws) = bm.MarkovChain(bm.transitions.Reversible()), timed(deeptime)
    ours, theirs = warm_in_new_process(model, states), (ess_by_chain(np.array([draws])), seconds)
    return rate_row("the same steps, reversible", ours, "deeptime BayesianMSM", theirs)


def run():
    rng = np.random.default_rng(0)
    states = walk(rng, rng.dirichlet(np.ones(10), 10), 1_000_000)

    def deeptime():
        # Plain counts: its default "effective" counting is slower still.
        counts = TransitionCountEstimator(1, "sliding").fit_fetch(states)
        sampler = BayesianMSM(n_samples=4000, reversible=False)
        posterior = sampler.fit_from_counts(counts, ignore_counting_mode=True).fetch_model()
        return [sample.stationary_distribution for sample in posterior.samples]

    second_order = bm.MarkovChain(order=2)
    ours = best_time(lambda: bm.MarkovChain().fit(states).idata.posterior["stationary"])
    job = "1,000,000 steps, 10 states, to 4,000 stationary distributions"
    yield time_row(job, ours, {"deeptime BayesianMSM": best_time(deeptime)}, 30)
    yield row("the same steps, order 2", duration(best_time(lambda: second_order.fit(states))))
    yield reversible(states)
    yield from counting()
