"""An observed chain, from its steps to posterior stationary distributions."""

import numpy as np
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import BayesianMSM

import bayesmarkov as bm

from ..jobs import walk
from ..measure import best_time, time_row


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
