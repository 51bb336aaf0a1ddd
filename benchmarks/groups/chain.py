"""An observed chain, from its steps to posterior stationary distributions."""

import numpy as np
import pandas as pd
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import BayesianMSM

import bayesmarkov as bm

from ..jobs import walk
from ..measure import best_time, time_row


def counting(n_rows=10_000_000):
    rng = np.random.default_rng(0)
    labels = pd.Series(["employed", "school", "jobless", "training", "retired"])
    frame = pd.DataFrame({"id": np.arange(n_rows) // 100, "t": np.arange(n_rows) % 100})
    frame["y"] = labels.take(rng.integers(5, size=n_rows)).array

    def by_pandas(rows, ordered):
        rows = rows if ordered else rows.sort_values(["id", "t"])
        return rows.groupby([rows.groupby("id")["y"].shift(), "y"]).size()

    def measured(name, rows, ordered):
        columns = {"value": "y", "sequence": "id", "time": "t"}
        ours = best_time(lambda: bm.MarkovChain().fit(rows, **columns))
        peers = {"pandas shift and group-by": best_time(lambda: by_pandas(rows, ordered))}
        return time_row(f"{n_rows:,} labelled rows, {name}", ours, peers, 1)

    yield measured("in order", frame, True)
    yield measured("shuffled", frame.sample(frac=1, random_state=0), False)


def run():
    rng = np.random.default_rng(0)
    states = walk(rng, rng.dirichlet(np.ones(10), 10), 1_000_000)

    def deeptime():
        # Plain counts: its default "effective" counting is slower still.
        counts = TransitionCountEstimator(1, "sliding").fit_fetch(states)
        sampler = BayesianMSM(n_samples=4000, reversible=False)
        posterior = sampler.fit_from_counts(counts, ignore_counting_mode=True).fetch_model()
        return [sample.stationary_distribution for sample in posterior.samples]

    ours = best_time(lambda: bm.MarkovChain().fit(states).idata.posterior["stationary"])
    job = "1,000,000 steps, 10 states, to 4,000 stationary distributions"
    yield time_row(job, ours, {"deeptime BayesianMSM": best_time(deeptime)}, 30)
    yield from counting()
