"""Simulation-based calibration: the rank of each true value among its posterior's draws."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from tests.oracles import quietly, unsampled

KEPT = 99  # of 4,000 draws, so that they are nearly independent
LEVEL = 1e-3  # for each kind of model, shared by its quantities
COLUMNS = {"value": "y", "sequence": "id", "time": "t"}


def from_prior(model, frame, n, rng, columns):
    """Parameters from the prior, each with data at the steps and gaps of `frame`."""
    idata = unsampled(model, frame, 1, **columns).sample_prior_predictive(n, rng, False)
    for i, y in enumerate(idata["prior_predictive"]["observations"].values[0]):
        names = np.atleast_1d(columns["value"]).tolist()
        drawn = pd.DataFrame(y.reshape(len(y), -1), columns=names).where(frame[names].notna())
        yield idata["prior"].to_dataset().isel(chain=0, draw=[i], drop=True), frame.assign(**drawn)


def quantities(fit, draws):
    """The log-likelihood and every entry, (draw, quantity).

    In a hidden model, each entry's least and greatest value over the states stand for it.
    """
    fit.idata = xr.DataTree.from_dict({"posterior": draws.expand_dims(chain=[0])})
    terms = fit.compute_log_likelihood("sequence", False)["log_likelihood"]["observations"]
    found = {"log-likelihood": terms.values[0].sum(-1)}
    for name, x in draws.items():
        if fit._likelihood.symmetry.size > 1:
            x = x.sum("to_state") if name == "transition_coefficients" else x
            x = x.sel(to_state=x["from_state"]) if "to_state" in x.dims else x
            if over := [dim for dim in x.dims if dim.endswith("state")]:
                x = xr.concat([x.min(over), x.max(over)], "end")
        x = x.isel(subject=0, id_level=0, missing_dims="ignore").transpose("draw", ...)
        found |= {f"{name} {i}": y for i, y in enumerate(x.values.reshape(len(x), -1).T)}
    return pd.DataFrame(found)


def ranks_of(model, simulations, rng, columns):
    """(replication, quantity), from 0 to `KEPT`. No fit is left out for its warnings."""
    ranks = []
    for truth, frame in simulations:
        fit = quietly(model, frame, random_seed=rng, **columns)
        pooled = fit.idata["posterior"].to_dataset().stack(sample=("chain", "draw"))
        kept = pooled.isel(sample=np.arange(KEPT) * pooled.sizes["sample"] // KEPT)
        kept = kept.drop_vars(["sample", "chain", "draw"]).rename(sample="draw")
        truth = truth.drop_vars("draw", errors="ignore")
        both = xr.concat([kept, truth[list(kept)]], "draw").assign_coords(draw=range(KEPT + 1))
        # Rows that are integrated out are drawn by position, so the truth takes a random one.
        order = rng.permutation(KEPT + 1)
        table = quantities(fit, both.isel(draw=order)).iloc[order.argsort()]
        table = table.loc[:, table.std() > 1e-12 * table.abs().max()]
        below, tied = (table[:KEPT] < table.iloc[KEPT]).sum(), (table == table.iloc[KEPT]).sum()
        ranks.append(below + rng.integers(tied))
    return pd.DataFrame(ranks).dropna(axis=1).astype(int)


def _least_tail(counts):
    """The smallest binomial tail of the empirical distribution function, over all ranks."""
    n, points = counts.sum(-1).max(), np.arange(KEPT)
    k, chances = np.arange(n + 1)[:, None], (points + 1) / (KEPT + 1)
    tails = np.minimum(stats.binom.cdf(k, n, chances), stats.binom.sf(k - 1, n, chances))
    return tails[counts.cumsum(-1)[..., :-1], points].min(-1)


@cache
def _least_tails_if_uniform(n):
    rng = np.random.default_rng(0)
    return np.sort(_least_tail(rng.multinomial(n, np.full(KEPT + 1, 1 / (KEPT + 1)), 300_000)))


class Verdict(NamedTuple):
    """The p-values hold for all quantities at once, by Bonferroni's bound."""

    uniformity: float
    coverage: float
    row: str


def judged(name, ranks):
    n, m = ranks.shape
    null = _least_tails_if_uniform(n)
    tails = _least_tail(np.array([np.bincount(x, minlength=KEPT + 1) for x in ranks.values.T]))
    uniformity = min(1, m * (null.searchsorted(tails.min(), "right") + 1) / len(null))
    covered = ((ranks >= 5) & (ranks < 95)).sum()
    coverage = min(1, m * min(stats.binomtest(k, n, 0.9).pvalue for k in covered))
    shares = f"{covered.mean() / n:.0%} ({covered.min() / n:.0%} to {covered.max() / n:.0%})"
    return Verdict(uniformity, coverage, f"| {name} | {n} | {m} | {uniformity:.2g} | {shares} |")
