"""The log-likelihood with its gradient, through the built PyMC model."""

import jax
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from dynamax.hidden_markov_model import hmm_filter
from hmmlearn import _hmmc
from hmmlearn.hmm import GaussianHMM

import bayesmarkov as bm

from ..jobs import MEANS, SPREADS, TRANSITION, sequences
from ..measure import best_time, time_row
from ..peers import scan

jax.config.update("jax_enable_x64", True)
LENGTH = 10_000


def gradient_time(model):
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    size = sum(x.size for x in model.initial_point().values())
    position = 0.3 * np.random.default_rng(0).normal(size=size)
    return best_time(lambda: function(position), 0.5)


def normal_hmmlearn():
    peer = GaussianHMM(3, implementation="scaling")
    peer.startprob_, peer.transmat_, peer.n_features = np.full(3, 1 / 3), TRANSITION, 1
    peer.means_, peer.covars_ = MEANS[:, None], SPREADS[:, None] ** 2
    return peer


def categorical(sizes):
    inputs = [pt.dvector(), pt.dmatrix(), pt.dmatrix()]
    value = scan.scaled_scan(*inputs)
    scanned = pytensor.function(inputs, [value, *pytensor.grad(value, inputs)], trust_input=True)
    dynamax = jax.jit(jax.value_and_grad(lambda *x: hmm_filter(*x).marginal_loglik, (0, 1, 2)))

    def hmmlearn(initial, transition, densities):
        _, forward, scales = _hmmc.forward_scaling(initial, transition, densities)
        backward = _hmmc.backward_scaling(initial, transition, densities, scales)
        _hmmc.compute_scaling_xi_sum(forward, transition, backward, densities)

    def measured(n):
        rng = np.random.default_rng(n)
        symbols, rows = rng.integers(6, size=LENGTH), rng.dirichlet(np.ones(n), n + 1)
        given = rows[0], rows[1:], rng.dirichlet(np.ones(6), n).T[symbols].copy()
        logs = [jax.numpy.asarray(x) for x in (*given[:2], np.log(given[2]))]
        peers = {
            "hmmlearn C++ forward, backward, xi": best_time(lambda: hmmlearn(*given), 0.5),
            "scaled scan": best_time(lambda: scanned(*given), 0.3),
            "dynamax": best_time(lambda: jax.block_until_ready(dynamax(*logs)), 0.3),
        }
        ours = gradient_time(bm.HMM(n).build(symbols))
        return time_row(f"categorical, K = {n}", ours, peers, 4 if n <= 8 else 2)

    return map(measured, sizes)


def run():
    yield from categorical((2, 3, 4, 6, 8, 16, 32, 64, 128))
    data, peer = sequences("Normal", LENGTH), normal_hmmlearn()
    ours = gradient_time(bm.HMM(3, bm.emissions.Normal()).build(data))
    e_step = best_time(lambda: peer._do_estep(data[0][:, None], None))
    yield time_row("Normal, K = 3", ours, {"hmmlearn E-step": e_step}, 2)
    scanned = gradient_time(scan.model_of("Normal", data))
    yield time_row("Normal, K = 3", ours, {"scaled scan": scanned}, 15)
    with pm.Model() as own:
        rows, first = pm.Dirichlet("A", np.ones((3, 3))), pm.Dirichlet("p", np.ones(3))
        emission = pm.Normal.dist(pm.Normal("mu", shape=3), pm.LogNormal("sigma", shape=3))
        bm.HiddenMarkov("y", rows, first, emission, observed=data[0])
    yield time_row("the same through HiddenMarkov", gradient_time(own), {"scaled scan": scanned})
