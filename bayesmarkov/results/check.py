"""Judging posterior means and spreads against a reference solver."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from threadpoolctl import threadpool_limits

from ..data.columns import listing
from ..priors.deviations import Deviations
from ..progress import progress
from ..queries.posterior import Posterior
from ..reference import Solved
from ..sampling.diagnosis import SEPARATE_RHAT, by_entry, entry_names, modes_of, rhat_of, varies
from .solvers import AT_DRAWS, solve

_FALSE_ALARMS = 0.002  # shared among all entries
_ROUNDING = 1e-11  # relative to a variable's largest entry
_COARSEST = 0.5  # posterior sd: a check that could miss a larger error confirms nothing
_FEWEST_DRAWS = 20
_VAGUEST_SD = 0.12  # the standard error of a log sd, past which rare draws decide it


@dataclass(frozen=True, eq=False)
class Check:
    """Posterior means and sds beside a reference solver's.

    Attributes
    ----------
    verdict : {"agree", "disagree", "inconclusive"}
        "disagree" if any entry does; "inconclusive" if the transitions cannot be checked, or the
        draws are too uncertain to judge.
    reason : str
        Why, in a sentence.
    table : DataFrame
        For each entry checked: `mean` and its Monte Carlo standard error `mean_error`;
        `reference` and `reference_error`; the `tolerance` on their difference; `sd`,
        `reference_sd` and the factor `sd_tolerance` by which they may differ (NaN where that cannot
        be judged); whether it `agrees`; and the `solver`.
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
            solved, why_not = solve(fitted, modes_of(idata).ravel(), bar.update)

    parts = [
        _compare(posterior[name].transpose(..., *model.dims[name]), solved[name], idata)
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
    judged = (table["sd_error"] < _VAGUEST_SD) & (table["reference_sd"] > 1e3 * _ROUNDING * scale)
    # A sample's sd is more lopsided than its mean, and the reference's has a bias of its own.
    allowed = z * table["sd_error"] * (1 + z * table["sd_error"]) + 0.02
    table["sd_tolerance"] = np.exp(allowed.where(judged))
    ratio = (table["sd"] / table["reference_sd"]).clip(lower=1e-300)
    sd_excess = (np.log(ratio).abs() / allowed).where(judged, 0.0)
    table["agrees"] = (excess <= 1) & (sd_excess <= 1)

    own = (p for p in model.transition.parameters if not isinstance(p, Deviations))
    transitions = tuple(p.name for p in own if p.name in posterior)
    blurred = (table["ess"] < (z / _COARSEST) ** 2) & (
        table[["sd", "reference_sd"]].max(axis=1) > 0
    )
    blurred |= table["stuck"]
    table = table.drop(columns=["stuck", "variable", "ess", "skew", "sd_error"])
    table = table[[*table.columns.drop("solver"), "solver"]]
    for what, columns, beyond in (
        ("means", ["mean", "reference", "tolerance"], excess),
        ("sds", ["sd", "reference_sd", "sd_tolerance"], sd_excess),
    ):
        if not (beyond <= 1).all():
            ours, theirs, tolerance = table[columns].iloc[beyond.argmax()]
            reason = (
                f"{(~(beyond <= 1)).sum()} of {len(table)} posterior {what} differ from the "
                f"reference. The worst is {beyond.idxmax()}: {ours:.4g} against {theirs:.4g}, with "
                f"tolerance {'a factor of ' * (what == 'sds')}{tolerance:.3g}. See diagnose(), and "
                "fit again with more draws and another random_seed, in case a mode was missed."
            )
            return Check("disagree", reason, table, unchecked)
    if not set(transitions) <= set(solved):
        return Check(
            "inconclusive", f"The transitions are not checked: {why_not}.", table, unchecked
        )
    if blurred.any():
        reason = (
            f"The draws are too few, or mix too slowly, to show an error of {_COARSEST} posterior "
            f"sd in {blurred.idxmax()}. See diagnose(), and fit again with more draws."
        )
        return Check("inconclusive", reason, table, unchecked)
    if "sample_stats" in idata and not idata["sample_stats"].attrs.get("modes_weighed", 1):
        reason = "The weights of the modes are too uncertain to judge. See diagnose()."
        return Check("inconclusive", reason, table, unchecked)
    solvers = " and ".join(table["solver"].unique())
    what = "means and sds" if judged.all() else "means"
    reason = (
        f"All {len(table)} posterior {what} match the reference ({solvers}) within their errors"
    )
    reason += (
        f", and so do the {judged.sum()} sds that can be judged." if 0 < judged.mean() < 1 else "."
    )
    reason += " No other mode was looked for." * (AT_DRAWS in solvers)
    return Check(
        "agree",
        reason + (f" The rest: {why_not}." if unchecked and why_not else ""),
        table,
        unchecked,
    )


def _compare(array: xr.DataArray, solved: Solved, idata: xr.DataTree) -> pd.DataFrame:
    draws = by_entry(array)
    flat, moving = draws.reshape(len(draws), -1), varies(draws)
    mean, sd = flat.mean(1), flat.std(1) * moving
    ess, ess_of_squares = np.full((2, len(flat)), float(flat.shape[1]))
    spread = sd > 1e-100
    scores = (draws - mean[:, None, None]) / np.where(spread, sd, np.inf)[:, None, None]
    weighing, stuck = np.zeros(len(flat)), np.zeros(len(flat), bool)
    if "sample_stats" in idata and spread.any():
        from arviz_stats.base import array_stats

        # Chains can look better than independent draws by luck; that earns no tighter tolerance.
        for size, x in ((ess, scores), (ess_of_squares, scores**2)):
            size[spread] = np.fmin(size[spread], array_stats.ess(x[spread], method="mean"))
        with np.errstate(all="ignore"):
            stuck[spread] = rhat_of(scores[spread]) > SEPARATE_RHAT
        modes = modes_of(idata)
        for mode, error in enumerate(np.ravel(idata["sample_stats"].attrs.get("mode_error", 0))):
            if (modes == mode).any():
                weighing += error * np.abs(draws[:, modes == mode].mean(1) - mean)
    kurtosis = np.fmax(np.square(scores**2).mean((1, 2)), np.ravel(solved.kurtosis))
    reference_sd = np.ravel(solved.sd)
    columns = {
        "variable": array.name,
        "mean": mean,
        # A mean that rests on rare large draws can miss them all, and then understates its own sd.
        "mean_error": np.hypot(np.maximum(sd, reference_sd) / np.sqrt(ess), weighing),
        "reference": solved.mean.ravel(),
        "reference_error": solved.error.ravel(),
        "tolerance": np.nan,
        "sd": sd,
        "reference_sd": np.where(reference_sd > 0, reference_sd, np.nan),
        "sd_error": np.sqrt((kurtosis - 1) / 4 * (1 / ess_of_squares + 2 / solved.size)),
        "solver": solved.solver,
        "ess": ess,
        "stuck": stuck,
        "skew": (scores**2 * scores).mean((1, 2)),
    }
    return pd.DataFrame(columns, index=entry_names(array))
