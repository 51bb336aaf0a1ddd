"""Smallest bulk ESS per second of a whole fit, in a new process with a warm disk cache."""

import numpy as np
from deeptime.markov import hmm

from ..fits import model_of, warm_in_new_process
from ..jobs import EMISSION, TRANSITION, sequences
from ..measure import ess_by_chain, in_new_process, rate_row, timed
from ..peers import scan, stan


def gibbs(kind, data):
    truth = hmm.HiddenMarkovModel(TRANSITION, hmm.DiscreteOutputModel(EMISSION[kind]))
    start = hmm.MaximumLikelihoodHMM(truth, 1, reversible=False).fit_fetch(data)
    sampler = hmm.BayesianHMM(start, n_samples=4000, reversible=False)
    seconds, posterior = timed(lambda: sampler.fit(data).fetch_model())
    draws = [
        np.append(x.transition_model.transition_matrix, x.output_probabilities)
        for x in posterior.samples
    ]
    return ess_by_chain(np.array([draws])), seconds


def run():
    for kind in ("clear", "blurred", "Normal", "ragged"):
        data, job, standard = sequences(kind), f"{kind} job", kind in ("clear", "blurred")
        ours = warm_in_new_process(model_of(kind), data)
        yield rate_row(job, ours, "Stan", stan.sample(kind, data), 20 if standard else 10)
        in_new_process(scan.sample, kind, data, 4)
        theirs = in_new_process(scan.sample, kind, data)[2]
        yield rate_row(job, ours, "scaled scan", theirs, 50 if standard else 30)
        if standard:
            yield rate_row(job, ours, "deeptime Gibbs", gibbs(kind, data), 4)
