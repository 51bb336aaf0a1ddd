"""Sampling problems, in plain words and with what to try."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

_WORST_RHAT = 1.01
SEPARATE_RHAT = 1.1
_LEAST_ESS = 400


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


def entry_names(array: xr.DataArray) -> list[str]:
    """Names such as ``transition[sun, rain]``, in the order of the flattened entries."""
    axes = [array[dim].values for dim in array.dims if dim not in ("chain", "draw")]
    if not axes:
        return [str(array.name)]
    return [
        f"{array.name}[{', '.join(str(axis[i]) for axis, i in zip(axes, at, strict=True))}]"
        for at in np.ndindex(*map(len, axes))
    ]


def by_entry(array: xr.DataArray) -> np.ndarray:
    """Draws as (entries, chains, draws)."""
    draws = array.transpose(..., "chain", "draw").values
    return draws.reshape(-1, *draws.shape[-2:])


def varies(draws: np.ndarray) -> np.ndarray:
    """Which of (entries, chains, draws) differ between draws by more than rounding."""
    return np.ptp(draws, axis=(1, 2)) > 1e-13 * np.abs(draws).max((1, 2))


def moving_entries(posterior: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The names and the draws (entries, chains, draws) of all that vary."""
    names = np.concatenate([entry_names(array) for array in posterior.values()])
    draws = np.concatenate([by_entry(array) for array in posterior.values()])
    moving = varies(draws)
    return names[moving], draws[moving]


def modes_of(idata: xr.DataTree) -> np.ndarray:
    """The mode (chains, draws) of each draw in the posterior."""
    labels = {dim: idata["posterior"].to_dataset()[dim].values for dim in ("chain", "draw")}
    if "sample_stats" not in idata or "mode" not in idata["sample_stats"]:
        return np.zeros([*map(len, labels.values())], int)
    modes = idata["sample_stats"]["mode"].reindex(labels, fill_value=0)
    return modes.transpose("chain", "draw").values


def sampling_problems(idata: xr.DataTree) -> list[str]:
    """What is wrong with the draws. Exact draws are independent and have no such problems."""
    if "sample_stats" not in idata:
        return []
    posterior, statistics = idata["posterior"].to_dataset(), idata["sample_stats"]
    n_chains, n_draws = posterior.sizes["chain"], posterior.sizes["draw"]
    problems = _weighing_problems(statistics.attrs)
    if not all(np.isfinite(x.values).all() for x in posterior.values() if x.dtype.kind == "f"):
        problems.append("Some draws are NaN or infinite. Fit again, with firmer priors.")
    elif n_draws < 8:
        problems.append("Too few draws to judge them.")
    else:
        problems += _mixing_problems(posterior, modes_of(idata))
    if divergences := int(statistics["diverging"].sum()):
        higher = 0.95 if statistics.attrs.get("target_accept", 0.8) < 0.95 else 0.99
        problems.append(
            f"{divergences} of {n_chains * n_draws} draws diverged, so part of the posterior may "
            f"be missed. Try target_accept={higher}, fewer states, or firmer priors."
        )
    cut_short = float(np.mean(statistics.to_dataset().get("reached_max_treedepth", 0.0)))
    if cut_short > 0.05:
        problems.append(
            f"{cut_short:.0%} of draws stopped at the largest tree depth, which slows mixing. "
            "Try a larger tune= or max_treedepth=, or firmer priors."
        )
    return problems


def _weighing_problems(attrs: Mapping[Any, Any]) -> list[str]:
    if attrs.get("modes_weighed", 1):
        return []
    probability, error = (np.ravel(attrs[name]) for name in ("mode_probability", "mode_error"))
    found = [f"{p:.2f} ± {e:.2f}" for p, e in zip(probability, error, strict=True)]
    if (left_out := attrs["mass_left_out"]) >= 0.005:
        found.append(f"about {left_out:.2f} more in modes that have no draws")
    return [
        "The posterior has several modes, and their weights could not be established: "
        f"{', '.join(found)}. The draws follow those rough weights, one mode after another, so "
        "pooled summaries are no surer than they are. See fit.modes, and try more draws, another "
        "number of states, or priors that say which solution you mean."
    ]


def _within_modes(draws: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Each draw's rank in its mode. The switching between modes would hide how chains mix."""
    from scipy.stats import rankdata

    ranks = np.empty(draws.shape)
    for mode in np.unique(modes):
        mine = modes == mode
        ranks[:, mine] = (rankdata(draws[:, mine], axis=1) - 0.5) / mine.sum()
    return ranks


def _lump_problems(names: np.ndarray, draws: np.ndarray, modes: np.ndarray) -> list[str]:
    """A sentence if an entry's draws within one mode fall in two lumps with a clear gap between."""
    for mode in np.unique(modes):
        ordered = np.sort(draws[:, modes == mode])
        if (n := ordered.shape[1]) < 200:
            continue
        strays, fewest = n // 500 + 1, max(n // 50, 20)
        gaps = (ordered[:, strays:] - ordered[:, :-strays])[:, fewest : n - fewest - strays]
        cuts = gaps.argmax(1) + fewest + 1
        low, high = np.arange(n) < cuts[:, None], np.arange(n) >= cuts[:, None] + strays - 1
        widths = ordered.std(1, where=low) + ordered.std(1, where=high)
        clear = np.flatnonzero(gaps.max(1) > widths + 1e-9 * np.ptp(ordered, axis=1))
        if clear.size:
            i = clear[(gaps.max(1)[clear] / np.ptp(ordered[clear], axis=1)).argmax()]
            return [
                f"The draws of {names[i]} fall in two separate lumps, around "
                f"{ordered[i, low[i]].mean():.3g} ({low[i].mean():.0%} of them) and "
                f"{ordered[i, high[i]].mean():.3g}, so their mean describes neither. Two states "
                "may be swapped in some draws, or the search missed a mode. Tell the states apart "
                "with priors, allowed= or initial=, or try fewer."
            ]
    return []


def _mixing_problems(posterior: xr.Dataset, modes: np.ndarray) -> list[str]:
    from arviz_stats.base import array_stats

    names, draws = moving_entries(posterior)
    if not len(names):
        return ["The chains never moved. Try a larger tune=, or firmer priors."]
    problems = _lump_problems(names, draws, modes)
    if np.ptp(modes):
        draws = _within_modes(draws, modes)
    with np.errstate(all="ignore"):
        rhat = rhat_of(draws)
        bulk = array_stats.ess(draws, method="bulk")
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        ess = np.fmin(bulk, tail)
        worst = rhat.argmax()
        own_rhat = array_stats.rhat(_halves(draws[worst]))

    if rhat[worst] > SEPARATE_RHAT and np.all(own_rhat < SEPARATE_RHAT) and not np.ptp(modes):
        means = ", ".join(f"{mean:.3g}" for mean in draws[worst].mean(1))
        return [
            f"The posterior has several modes: even after relabelling, the chains settled at "
            f"{names[worst]} = {means} (R-hat {rhat[worst]:.2f}). The share of chains in a mode is "
            "not its probability, so pooled summaries weight the modes arbitrarily. Read each "
            "chain by itself, and try another number of states or priors that say which "
            "solution you mean."
        ]
    if rhat[worst] > _WORST_RHAT:
        problems.append(
            f"The chains disagree: R-hat is {rhat[worst]:.3f} for {names[worst]}, and should be "
            f"under {_WORST_RHAT}. They may be moving slowly between several modes. Try more draws "
            "and a larger tune=; if it stays, fewer states or firmer priors."
        )
    if ess.min() < _LEAST_ESS:
        problems.append(
            f"The effective sample size (ESS) is only {ess.min():.0f} for {names[ess.argmin()]}; "
            f"means and intervals need about {_LEAST_ESS}. Try more draws."
        )
    return problems


def rhat_of(draws: np.ndarray) -> np.ndarray:
    """Of (entries, chains, draws). It needs two chains; the halves of a single one will do."""
    from arviz_stats.base import array_stats

    split = draws if draws.shape[1] > 1 else _halves(draws[:, 0])
    return np.nan_to_num(array_stats.rhat(split), nan=1.0)


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[-1] // 2
    return np.stack([draws[..., :half], draws[..., -half:]], axis=-2)
