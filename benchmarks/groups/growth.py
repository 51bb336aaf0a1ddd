"""Whole fits at ten times the usual size, one gradient on ten million steps, and real data."""

import numpy as np

import bayesmarkov as bm

from ..fits import whole_call
from ..jobs import published, sequences
from ..measure import duration, in_new_process, row, timed


def huge_gradient():
    symbols = np.random.default_rng(0).integers(6, size=10_000_000, dtype=np.int8)
    function = bm.HMM(4).build(symbols).logp_dlogp_function(ravel_inputs=True)
    function(np.zeros(35))
    return timed(lambda: function(np.zeros(35)))[0]


def fitted(job, model, data, **keywords):
    whole_call(model, data, keywords | {"draws": 1, "tune": 1, "chains": 1})
    ess, seconds = whole_call(model, data, keywords)
    return row(job, f"{duration(seconds)}, ESS {ess:,.0f}")


def run():
    for times in (1, 10):
        yield fitted(f"{5000 * times:,} steps", bm.HMM(3), sequences("clear", 5000 * times))
    for count in (2000, 20_000):
        yield fitted(f"{count:,} sequences", bm.HMM(3), sequences("ragged", count=count))
    in_new_process(huge_gradient)
    _, peak, seconds = in_new_process(huge_gradient)
    found = f"{duration(seconds)}, {peak:.2f} GB"
    yield row("one gradient, 10,000,000 steps, K = 4", found, target="1.5 GB")
    yield fitted("lambda_phage, K = 2", bm.HMM(2), published("lambda_phage"))
    panel = {"value": "state", "sequence": "id"}
    yield fitted("biofam, K = 5", bm.HMM(5), published("biofam"), time="age", **panel)
    yield fitted("mvad, K = 4", bm.HMM(4), published("mvad"), time="t", **panel)
