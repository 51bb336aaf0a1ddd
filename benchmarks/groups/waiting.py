"""Whole default fits of long data beside a peer's point estimate, and what follows them."""

import os
import subprocess

import numpy as np
import pandas as pd
from hmmlearn import hmm

import bayesmarkov as bm
from bayesmarkov.binding.reader import Reader
from bayesmarkov.models.model import checked
from bayesmarkov.sampling.density import Density
from bayesmarkov.sampling.graph import build_model

from ..fits import whole_call
from ..jobs import CAV_ALLOWED, MEANS, SPREADS, TRANSITION, published, sequences, walk
from ..measure import best_time, cost_row, timed

MSM = """
suppressMessages(library(msm))
q <- rbind(c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), c(0, 0, 0, 0))
cat(system.time(msm(state ~ years, subject = PTNUM, data = cav, qmatrix = q, deathexact = 4,
  covariates = ~ dage + sex, control = list(fnscale = 4000, maxit = 10000)))[["elapsed"]])
"""
NORMAL = bm.HMM(3, bm.emissions.Normal())


def warm(model, data, **keywords):
    """The smallest ESS and the seconds of a fit whose kernels are loaded."""
    whole_call(model, data[:200], keywords | {"draws": 10, "tune": 10})
    return whole_call(model, data, keywords)


def beside_hmmlearn(job, model, data, peer, **options):
    ess, seconds = warm(model, data)
    lengths = [*map(len, data)] if isinstance(data, list) else None
    x = np.concatenate(data) if lengths else data

    def five_starts():
        for seed in range(5):
            fitter = peer(3, n_iter=100, random_state=seed, implementation="scaling", **options)
            fitter.fit(x.reshape(len(x), -1), lengths)

    theirs = timed(five_starts)[0]
    return cost_row(job, seconds, "hmmlearn, five starts", theirs, 1, f", ESS {ess:,.0f}")


def gradient_time(y):
    likelihood = checked(NORMAL, Reader(NORMAL).read(y))
    start = likelihood.start(np.random.default_rng(0))
    density = Density(build_model(likelihood), likelihood.model, start)
    position = density.position(start)
    return best_time(lambda: density(position), 0.5) / len(y)


def families(rng, z):
    e, n = bm.emissions, len(z)
    y = rng.normal(MEANS[z], SPREADS[z])
    vectors = rng.normal(size=(n, 5)) + z[:, None]
    yield "StudentT", bm.HMM(3, e.StudentT()), MEANS[z] + rng.standard_t(6, n) * SPREADS[z], {}
    yield "MvNormal of 5 columns", bm.HMM(3, e.MvNormal()), vectors, {}
    yield "LogNormal", bm.HMM(3, e.LogNormal()), np.exp(y), {}
    yield "Gamma", bm.HMM(3, e.Gamma()), rng.gamma(5, 3.0**z), {}
    yield "Exponential", bm.HMM(3, e.Exponential()), rng.exponential(8.0**z), {}
    yield "Beta", bm.HMM(3, e.Beta()), rng.beta(2 + 6 * z, 14 - 6 * z), {}
    yield "VonMises", bm.HMM(3, e.VonMises()), rng.vonmises(2 * z - 2, 4), {}
    yield "Poisson", bm.HMM(3, e.Poisson()), rng.poisson(2 * 3**z), {}
    counts = rng.negative_binomial(6, 6 / (6 + 2 * 4**z))
    yield "NegativeBinomial", bm.HMM(3, e.NegativeBinomial()), counts, {}
    yield "Binomial", bm.HMM(3, e.Binomial(12)), rng.binomial(12, 0.15 + 0.35 * z), {}
    frame, value = pd.DataFrame({"y": y, "x": rng.normal(size=n)}), {"value": "y"}
    yield "Regression", bm.HMM(3, e.Regression("x", lags=1)), frame, value
    yield "Logit", bm.HMM(3, e.Normal(), bm.transitions.Logit("x")), frame, value


def long_data(rng, z, y):
    for n in (100_000, 1_000_000):
        yield beside_hmmlearn(f"Normal HMM, {n:,} steps", NORMAL, y[:n], hmm.GaussianHMM)
    [symbols] = sequences("clear", 100_000)
    yield beside_hmmlearn("categorical, 100,000 steps", bm.HMM(3), symbols, hmm.CategoricalHMM)
    vectors = rng.normal(size=(100_000, 5)) + z[:100_000, None]
    job, model = "MvNormal of 5 columns, 100,000 steps", bm.HMM(3, bm.emissions.MvNormal())
    yield beside_hmmlearn(job, model, vectors, hmm.GaussianHMM, covariance_type="full")
    short = list(y[:500_000].reshape(-1, 10))
    yield beside_hmmlearn("Normal, 50,000 sequences of 10", NORMAL, short, hmm.GaussianHMM)


def gradients_and_checks(rng, z, y):
    usual = gradient_time(y[:20_000])
    for n in (50_000, 200_000, 1_000_000):
        job = f"a gradient, a step, at {n:,} steps"
        yield cost_row(job, gradient_time(y[:n]), "at 20,000", usual, 1.2)

    NORMAL.fit(y[:5000], random_seed=0, progressbar=False).check(False)  # loads what is late
    for n in (5000, 1_000_000):
        seconds, fit = timed(lambda n=n: NORMAL.fit(y[:n], random_seed=1, progressbar=False))
        checking, check = timed(lambda fit=fit: fit.check(False))
        yield cost_row(
            f"check, {n:,} steps", checking, "its fit", seconds, 1.5, f", {check.verdict}"
        )


def other_models(rng, z, y):
    plain = min(warm(NORMAL, y[:3000])[1] for _ in range(2))
    for name, model, data, keywords in families(rng, z[:3000]):
        ess, seconds = warm(model, data, **keywords)
        yield cost_row(f"{name}, 3,000 steps", seconds, "Normal", plain, 2, f", ESS {ess:,.0f}")

    model = bm.MarkovChain(bm.transitions.Rates(CAV_ALLOWED, formula="dage + sex", exact=[4]))
    ess, seconds = warm(model, published("cav"), value="state", sequence="PTNUM", time="years")
    rscript = os.environ.get("RSCRIPT", "Rscript")
    theirs = float(subprocess.check_output([rscript, "-e", MSM], text=True))
    yield cost_row("cav, two covariates", seconds, "msm", theirs, 0.5, f", ESS {ess:,.0f}")


def run(parts=(long_data, gradients_and_checks, other_models)):
    z = walk(np.random.default_rng(7), TRANSITION, 1_000_000)
    y = np.random.default_rng(8).normal(MEANS[z], SPREADS[z])
    for part in parts:
        yield from part(np.random.default_rng(9), z, y)
