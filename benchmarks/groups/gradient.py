"""The log-likelihood with its gradient, through the built PyMC model."""

import numpy as np
from hmmlearn import _hmmc

import bayesmarkov as bm

from ..measure import best_time, time_row


def categorical(n_states, length=10_000):
    rng = np.random.default_rng(n_states)
    symbols = rng.integers(6, size=length)
    function = bm.HMM(n_states).build(symbols).logp_dlogp_function(ravel_inputs=True)
    position = rng.normal(size=(n_states - 1) * (n_states + 1) + 5 * n_states)

    initial, *transition = rng.dirichlet(np.ones(n_states), n_states + 1)
    transition = np.array(transition)
    densities = rng.dirichlet(np.ones(6), n_states).T[symbols].copy()

    def hmmlearn():
        _, forward, scales = _hmmc.forward_scaling(initial, transition, densities)
        backward = _hmmc.backward_scaling(initial, transition, densities, scales)
        _hmmc.compute_scaling_xi_sum(forward, transition, backward, densities)

    peers = {"hmmlearn C++ forward, backward, xi": best_time(hmmlearn)}
    ours = best_time(lambda: function(position))
    return time_row(f"likelihood and gradient, K = {n_states}, T = {length:,}", ours, peers, 3)


def run():
    for n_states in (2, 4, 8):
        yield categorical(n_states)
