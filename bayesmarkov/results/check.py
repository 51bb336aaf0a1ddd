"""Judging posterior means against a reference solver."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from threadpoolctl import threadpool_limits

from ..data.columns import listing
from ..progress import progress
from ..queries.posterior import Posterior
from ..reference import Solved
from ..sampling.diagnosis import by_entry, entry_names, varies
from .solvers import solve

_FALSE_ALARMS = 0.002  # shared among all entries
_ROUNDING = 1e-11  # relative to a variable's largest entry
_COARSEST = 0.5  # posterior sd: a check that could miss a larger error confirms nothing
_FEWEST_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Check:
    """Posterior means beside a reference solver's.

    Attributes
    ----------
    verdict : {"agree", "disagree", "inconclusive"}
        "disagree" if any entry does; "inconclusive" if the transitions cannot be checked.
    reason : str
        Why, in a sentence.
    table : DataFrame
        For each entry checked: `mean` and its Monte Carlo standard error `mean_error`;
        `reference` and `reference_error`; the `tolerance` on their difference; whether it
        `agrees`; and the `solver`.
    unchecked : tuple of str
        Entries that no solver reaches.
    """

    verdict: Literal["agree", "disagree", "inconclusive"]
    reason: str
    table: pd.DataFrame
    unchecked: tuple[str, ...]

    def __repr__(self) -> str:
        unchecked = f"\nNot checked: {listing(self.unchecked)}" if self.unchecked else ""
        return f"{self.verdict}: {self.reason}{unchecked}"


def check(fitted: Posterior, idata: xr.DataTree) -> Check:
    posterior, model, shown = idata["posterior"].to_dataset(), fitted.model, fitted.progressbar
    solved: dict[str, Solved] = {}
    if posterior.sizes["draw"] < _FEWEST_DRAWS:
        why_not: str | None = f"chains of under {_FEWEST_DRAWS} draws give no Monte Carlo error"
    elif not all(np.isfinite(x).all() for x in fitted.values.values()):
        return Check("disagree", "Some draws are NaN or infinite.", pd.DataFrame(), ())
    else:
        # On small matrices, BLAS threads mostly wait for each other.
        with threadpool_limits(1, "blas"), progress("Checking", None, shown, "batch") as bar:
            solved, why_not = solve(fitted, bar.update)

    dims, independent = model.dims, "sample_stats" not in idata
    parts = [
        _compare(posterior[name].transpose(..., *dims[name]), solved[name], independent)
        for name in map(str, posterior)
        if name in solved
    ]
    unchecked = tuple(
        entry for name, x in posterior.items() if name not in solved for entry in entry_names(x)
    )
    if not parts:
        return Check("inconclusive", f"No solver applies: {why_not}.", pd.DataFrame(), unchecked)

    table = pd.concat(parts)
    error = np.hypot(table["mean_error"], table["reference_error"])
    level = _FALSE_ALARMS / (2 * max(1, (error > 0).sum()))
    # Student's t allows for the Monte Carlo error being an estimate, and the Cornish-Fisher
    # term for means of skewed draws being far from normal.
    z = stats.t.isf(level, np.maximum(table["ess"] / 10, 5))
    lopsided = (2 * z**2 + 1) / 6 * table["skew"].abs() / np.sqrt(table["ess"])
    scale = table["reference"].abs().groupby(table["variable"]).transform("max")
    table["tolerance"] = (z + lopsided) * error + _ROUNDING * scale
    excess = (table["mean"] - table["reference"]).abs() / table["tolerance"].clip(lower=1e-290)
    table["agrees"] = excess <= 1

    transitions = tuple(p.name for p in model.transition.parameters if p.name in posterior)
    blurred = (z * error > _COARSEST * table["sd"]) & table["variable"].isin(transitions)
    blurred &= table["ess"] < (z / _COARSEST) ** 2
    columns = [
        "mean",
        "mean_error",
        "reference",
        "reference_error",
        "tolerance",
        "agrees",
        "solver",
    ]
    table = table[columns]
    if not table["agrees"].all():
        name = table.index[excess.argmax()]
        worst = table.iloc[excess.argmax()]
        reason = (
            f"{(~table['agrees']).sum()} of {len(table)} posterior means differ from the "
            f"reference. The worst is {name}: {worst['mean']:.4g} against "
            f"{worst['reference']:.4g}, with tolerance {worst['tolerance']:.2g}. See diagnose(), "
            "and fit again with more draws."
        )
        return Check("disagree", reason, table, unchecked)
    if not set(transitions) <= set(solved):
        return Check(
            "inconclusive", f"The transitions are not checked: {why_not}.", table, unchecked
        )
    if blurred.any():
        reason = (
            f"The draws are too few to detect an error of {_COARSEST} posterior sd in "
            f"{blurred.idxmax()}. Fit again with more draws."
        )
        return Check("inconclusive", reason, table, unchecked)
    solvers = " and ".join(table["solver"].unique())
    reason = (
        f"All {len(table)} posterior means match the reference ({solvers}) within their errors."
    )
    return Check(
        "agree",
        reason + (f" The rest: {why_not}." if unchecked and why_not else ""),
        table,
        unchecked,
    )


def _compare(array: xr.DataArray, solved: Solved, independent: bool) -> pd.DataFrame:
    draws = by_entry(array)
    flat, moving = draws.reshape(len(draws), -1), varies(draws)
    mean, sd = flat.mean(1), flat.std(1) * moving
    ess, skew = np.full(len(flat), float(flat.shape[1])), np.zeros(len(flat))
    spread = sd > 1e-100
    skew[spread] = (((flat[spread] - mean[spread, None]) / sd[spread, None]) ** 3).mean(1)
    if not independent and spread.any():
        from arviz_stats.base import array_stats

        # Chains can look better than independent draws by luck; that earns no tighter tolerance.
        ess[spread] = np.fmin(ess[spread], array_stats.ess(draws[spread], method="mean"))
    # A mean that rests on rare large draws can miss them all, and then understates its own sd.
    sd = np.maximum(sd, np.ravel(solved.sd))
    columns = {
        "variable": array.name,
        "mean": mean,
        "mean_error": sd / np.sqrt(ess),
        "reference": solved.mean.ravel(),
        "reference_error": solved.error.ravel(),
        "solver": solved.solver,
        "sd": sd,
        "ess": ess,
        "skew": skew,
    }
    return pd.DataFrame(columns, index=entry_names(array))
