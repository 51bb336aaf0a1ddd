"""Our side of the whole fits. Importing this imports the stack, as the scan peer does."""

import arviz  # noqa: F401
import nutpie  # noqa: F401
import pymc  # noqa: F401

import bayesmarkov as bm

from .measure import in_new_process, least_ess, timed


def model_of(kind):
    """With flat rows, as the peers have."""
    flat = bm.Dirichlet(1.0)
    emission = bm.emissions.Normal() if kind == "Normal" else bm.emissions.Categorical(flat)
    return bm.HMM(3, emission, flat, flat)


def whole_call(model, data, keywords):
    """The smallest ESS, and the seconds of the call."""
    seconds, fit = timed(lambda: model.fit(data, random_seed=1, progressbar=False, **keywords))
    return least_ess(fit), seconds


def warm_in_new_process(model, data, **keywords):
    """`whole_call` in a process that finds all it needs in the disk cache."""
    in_new_process(whole_call, model, data, keywords | {"draws": 10, "tune": 10})
    return in_new_process(whole_call, model, data, keywords)[2]
