"""Sampling problems, in plain words and with what to try."""

import numpy as np
import xarray as xr

_WORST_RHAT = 1.01
_SEPARATE_RHAT = 1.1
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


def sampling_problems(idata: xr.DataTree) -> list[str]:
    """What is wrong with the draws. Exact draws are independent and have no such problems."""
    if "sample_stats" not in idata:
        return []
    posterior, statistics = idata["posterior"].to_dataset(), idata["sample_stats"]
    n_chains, n_draws = posterior.sizes["chain"], posterior.sizes["draw"]
    problems = _mixing_problems(posterior) if n_draws >= 8 else ["Too few draws to judge them."]
    if (n_modes := statistics.attrs.get("competitive_modes", 1)) > n_chains:
        problems.append(
            f"The search found {n_modes} competitive modes, more than the {n_chains} chains, so "
            f"the draws may miss some. Try chains={n_modes}, fewer states, or firmer priors."
        )
    if divergences := int(statistics["diverging"].sum()):
        problems.append(
            f"{divergences} of {n_chains * n_draws} draws diverged, so part of the posterior may "
            "be missed. Try target_accept=0.95, fewer states, or firmer priors."
        )
    if (cut_short := float(statistics["reached_max_treedepth"].mean())) > 0.05:
        problems.append(
            f"{cut_short:.0%} of draws stopped at the largest tree depth, which slows mixing. "
            "Try a larger tune= or max_treedepth=, or firmer priors."
        )
    return problems


def _mixing_problems(posterior: xr.Dataset) -> list[str]:
    from arviz_stats.base import array_stats

    names = np.concatenate([entry_names(array) for array in posterior.values()])
    draws = np.concatenate([by_entry(array) for array in posterior.values()])
    moving = varies(draws)
    if not moving.any():
        return ["The chains never moved. Try a larger tune=, or firmer priors."]
    names, draws = names[moving], draws[moving]
    with np.errstate(all="ignore"):
        # R-hat needs two chains; the halves of a single one will do.
        split = draws if draws.shape[1] > 1 else _halves(draws[:, 0])
        rhat = np.nan_to_num(array_stats.rhat(split), nan=1.0)
        bulk = array_stats.ess(draws, method="bulk")
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        ess = np.fmin(bulk, tail)
        worst = rhat.argmax()
        own_rhat = array_stats.rhat(_halves(draws[worst]))

    if rhat[worst] > _SEPARATE_RHAT and np.all(own_rhat < _SEPARATE_RHAT):
        means = ", ".join(f"{mean:.3g}" for mean in draws[worst].mean(1))
        return [
            f"The posterior has several modes: even after relabelling, the chains settled at "
            f"{names[worst]} = {means} (R-hat {rhat[worst]:.2f}). The share of chains in a mode is "
            "not its probability, so pooled summaries weight the modes arbitrarily. Read each "
            "chain by itself, and try another number of states or priors that say which "
            "solution you mean."
        ]
    problems = []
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


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[-1] // 2
    return np.stack([draws[..., :half], draws[..., -half:]], axis=-2)
