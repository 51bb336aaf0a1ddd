"""Whole fits with groups, smooths and many columns, in a new process with a warm disk cache."""

import numpy as np

import bayesmarkov as bm
from bayesmarkov import emissions

from ..fits import whole_call
from ..jobs import TRANSITION, tracks, walk
from ..measure import duration, in_new_process, rate_row, row
from ..peers import stan


def run():
    frame, moves = tracks(), bm.transitions.Logit("s(hour, period=24) + (1|id)")
    model = bm.HMM(2, {"step": emissions.Gamma(mu=None), "angle": emissions.VonMises()}, moves)
    in_new_process(whole_call, model, tracks(3, 50), {"sequence": "id", "draws": 10, "tune": 10})
    _, memory, ours = in_new_process(whole_call, model, frame, {"sequence": "id"})
    job = "50 tracks of 500 steps, a group and a cyclic smooth"
    yield row(job, f"{duration(ours[1])}, ESS {ours[0]:,.0f}, {memory:.2f} GB", target="2 GB")
    yield rate_row("the same", ours, "Stan", stan.sample_tracks(frame, 1000), 20)

    rng = np.random.default_rng(2)
    counts = rng.poisson(rng.lognormal(0, 1, (3, 27))[walk(rng, TRANSITION, 2000)])
    model = bm.HMM(3, emissions.Independent(emissions.Poisson()))
    ess, seconds = in_new_process(whole_call, model, counts, {})[2]
    yield row("27 Poisson columns, 2,000 steps", f"{duration(seconds)}, ESS {ess:,.0f}")
