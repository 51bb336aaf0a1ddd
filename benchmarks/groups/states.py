"""Hidden states of a Normal HMM with 3 states: the time a draw, and memory over many."""

import jax
import numpy as np
from dynamax import hidden_markov_model as dynamax

import bayesmarkov as bm

from ..fits import model_of
from ..jobs import MEANS, SPREADS, TRANSITION, sequences
from ..measure import best_time, duration, in_new_process, row, time_row
from .gradient import LENGTH, normal_hmmlearn

DRAWS = 400


def jitted(function, y):
    def whole(mu, sigma, transition):
        logs = jax.scipy.stats.norm.logpdf(y[:, None], mu, sigma)
        return function(np.full(3, 1 / 3), transition, logs)

    compiled = jax.jit(whole)
    return best_time(lambda: jax.block_until_ready(compiled(MEANS, SPREADS, TRANSITION)), 0.5)


def streamed(fit, method):
    return getattr(fit, method)(sequences("Normal", 100_000), progressbar=False).nbytes / 1e9


def run():
    (y,), hmmlearn = sequences("Normal", LENGTH), normal_hmmlearn()
    fit = model_of("Normal").fit(y, random_seed=1, progressbar=False)
    known = bm.HiddenChain(TRANSITION, bm.emissions.Normal(MEANS, SPREADS), np.full(3, 1 / 3))
    key, long = jax.random.key(0), np.tile(y, 50)
    jobs = {
        "filter": (lambda *x: dynamax.hmm_filter(*x).filtered_probs, None),
        "smooth": (lambda *x: dynamax.hmm_smoother(*x).smoothed_probs, hmmlearn.predict_proba),
        "viterbi": (dynamax.hmm_posterior_mode, hmmlearn.decode),
        "sample_paths": (lambda *x: dynamax.hmm_posterior_sample(key, *x)[1], None),
        "score": (lambda *x: dynamax.hmm_filter(*x).marginal_loglik, hmmlearn.score),
    }

    def peer_times(name, y):
        function, method = jobs[name]
        times = {"hmmlearn": best_time(lambda: method(y[:, None]), 0.3)} if method else {}
        return times | {"dynamax": jitted(function, y)}

    def known_row(name, y, peers):
        ours = best_time(lambda: getattr(known, name)(y), 0.3)
        return time_row(f"HiddenChain.{name}, {len(y):,} steps", ours, peers)

    for name in jobs:
        peers = peer_times(name, y)
        ours = best_time(lambda name=name: getattr(fit, name)(draws=DRAWS, progressbar=False))
        yield time_row(f"fit.{name}, {LENGTH:,} steps, a draw", ours / DRAWS, peers, 2)
        yield known_row(name, y, peers)
        yield known_row(name, long, peer_times(name, long))
    for name in ("smooth", "sample_paths"):
        seconds, peak, result = in_new_process(streamed, fit, name)
        found = f"{duration(seconds)}, {peak - result:.2f} GB beside the result"
        yield row(f"fit.{name}, 4,000 draws x 100,000 steps", found, target="1 GB")
