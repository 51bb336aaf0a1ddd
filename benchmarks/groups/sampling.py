"""Smallest bulk ESS per second on the standard categorical job, with a warm disk cache."""

import pymc as pm

import bayesmarkov as bm

from ..jobs import standard_symbols
from ..measure import least_ess, rate_row, timed
from ..scan_peer import categorical_model

NAMES = ["initial", "transition", "emission"]


def run():
    symbols = standard_symbols("clear")
    bm.HMM(3).fit(symbols[:100], draws=10, tune=10, progressbar=False)
    whole, fit = timed(lambda: bm.HMM(3).fit(symbols, random_seed=1, progressbar=False))
    ess = least_ess(fit.idata, NAMES)

    with categorical_model(symbols, "clear"):
        pm.sample(1, tune=1, chains=1, progressbar=False)
        peer_whole, idata = timed(
            lambda: pm.sample(chains=2, cores=2, random_seed=1, progressbar=False)
        )
    # Chain by chain, which spares the peer any label switching between its chains.
    peer_ess = sum(least_ess(idata.posterior.to_dataset().isel(chain=[c]), NAMES) for c in range(2))

    peer = "scaled scan under pm.sample"
    sampling = ess / fit.idata.sample_stats.attrs["sampling_time"]
    peer_sampling = peer_ess / idata.posterior.attrs["sampling_time"]
    yield rate_row("clear job, search and sampling only", sampling, peer, peer_sampling, 50)
    yield rate_row("clear job, whole call", ess / whole, peer, peer_ess / peer_whole)
