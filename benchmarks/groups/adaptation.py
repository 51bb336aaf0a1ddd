"""The sampler's mass matrix: ours, a diagonal in the mode's coordinates, beside the others."""

from functools import partial
from unittest.mock import patch

import numpy as np
import nutpie

import bayesmarkov as bm

from ..fits import whole_call
from ..jobs import sequences
from ..measure import rate_row


def many_symbols(n_states=8, n_symbols=32):
    rng = np.random.default_rng(0)
    transition = 0.85 * np.eye(n_states) + 0.15 * rng.dirichlet(np.ones(n_states), n_states)
    known = bm.HiddenChain(transition, rng.dirichlet(np.full(n_symbols, 0.5), n_states))
    return known.simulate(8000, random_seed=1)["observations"].values


def with_adaptation(model, data, adaptation, largest_hessian):
    with (
        patch("nutpie.sample", partial(nutpie.sample, adaptation=adaptation)),
        patch("bayesmarkov.sampling.starts._LARGEST_HESSIAN", largest_hessian),
    ):
        return whole_call(model, data, {"method": "nuts"})


def run():
    jobs = {
        "blurred job, 23 parameters": (bm.HMM(3), sequences("blurred")),
        "8 states, 32 symbols, 311 parameters": (bm.HMM(8), many_symbols()),
    }
    others = {
        "diagonal alone": ("diag", 0),
        "low rank alone": ("low_rank", 0),
        "low rank in the mode's coordinates": ("low_rank", 1000),
    }
    for job, (model, data) in jobs.items():
        whole_call(model, data[:100], {"draws": 1, "tune": 1})
        ours = whole_call(model, data, {"method": "nuts"})
        for name, options in others.items():
            yield rate_row(job, ours, name, with_adaptation(model, data, *options))
