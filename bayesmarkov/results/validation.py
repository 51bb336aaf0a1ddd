"""Cross-validation of one fit, by ArviZ's Pareto smoothing."""

import tempfile
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ..binding.counted import Counted
from ..data.limits import require_room
from ..data.weights import are_counts
from ..queries.pointwise import Terms, pointwise
from ..queries.posterior import Posterior, step_coords

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO


KIND_NAMES = {
    "observation": "leave one observation out",
    "sequence": "leave one sequence out",
    "one_step": "one step ahead (not leave-future-out)",
}
_FEWEST_DRAWS = 25  # for a Pareto tail of five
_ENTRIES_AT_ONCE, _ENTRIES_IN_MEMORY = 2**21, 2**25


def default_kind(*posteriors: Posterior) -> str:
    if any(posterior.model.transition.has_densities for posterior in posteriors):
        return "sequence" if len(posteriors[0].data.names) > 1 else "one_step"
    chains = [x.likelihood for x in posteriors if isinstance(x.likelihood, Counted)]
    broken = any(x.order > 1 and not x.stretches.are_single_steps for x in chains)
    return "one_step" if broken else "observation"


def _by_point(terms: Terms, n_draws: int) -> Iterator[np.ndarray]:
    """Blocks (points, draws) of terms that arrive by draw; through a file if they are many."""
    width = max(1, _ENTRIES_AT_ONCE // n_draws)
    firsts = range(0, terms.size, width)
    with tempfile.SpooledTemporaryFile(8 * _ENTRIES_IN_MEMORY) as file:
        if terms.size * n_draws > _ENTRIES_IN_MEMORY:
            file.rollover()
        for part, values in terms.parts:
            for first in firsts:
                block = values[:, first : first + width]
                file.seek(8 * (first * n_draws + part.start * block.shape[1]))
                file.write(block.tobytes())
        file.seek(0)
        for first in firsts:
            size = min(width, terms.size - first)
            yield np.frombuffer(file.read(8 * size * n_draws)).reshape(n_draws, size).T.copy()


def leave_out(
    posterior: Posterior, kind: str, scored: np.ndarray, idata: xr.DataTree
) -> ELPDDataLOO:
    import arviz as az
    from arviz_stats.utils import ELPDDataLOO

    terms, n_draws = pointwise(posterior, kind, scored), posterior.n_draws
    if n_draws < _FEWEST_DRAWS:
        raise ValueError(f"Cross-validation needs at least {_FEWEST_DRAWS} draws. Fit with more.")
    efficiency = 1.0
    if "sample_stats" in idata and "lp" in idata["sample_stats"]:
        efficiency = min(1.0, float(az.ess(idata["sample_stats"]["lp"], method="mean")) / n_draws)
    found = []
    for block in _by_point(terms, n_draws):
        elpd, shape, top = block[:, 0].copy(), np.zeros(len(block)), block.max(1)
        # A term that no parameter affects is its own estimate, and has no tail to fit.
        if (varies := _has_tail(block)).any():
            tree = xr.DataTree.from_dict(
                {
                    "log_likelihood": xr.Dataset(
                        {"y": (("point", "chain", "draw"), block[varies, None])}
                    )
                }
            )
            with warnings.catch_warnings(action="ignore"):
                result = az.loo(tree, pointwise=True, reff=efficiency)
            elpd[varies], shape[varies] = result.elpd_i.values, result.pareto_k.values
        fitted = np.log(np.exp(block - top[:, None]).mean(1)) + top
        found.append([elpd, shape, fitted - elpd])
    elpd, shape, cost = np.concatenate(found, axis=1)[:, terms.points]
    if (weights := posterior.data.weights) is not None:
        weights = weights if kind == "sequence" else weights.repeat(posterior.data.lengths)[scored]
        if are_counts(weights) and weights.sum() <= _ENTRIES_AT_ONCE:
            elpd, shape, cost = (x.repeat(weights.astype(int)) for x in (elpd, shape, cost))
        else:
            elpd, cost = elpd * weights, cost * weights
    good = min(1 - 1 / np.log10(n_draws), 0.7)
    return ELPDDataLOO(
        elpd=elpd.sum(),
        se=np.sqrt(len(elpd) * elpd.var(ddof=len(elpd) > 1)),
        p=cost.sum(),
        n_samples=n_draws,
        n_data_points=len(elpd),
        scale="log",
        warning=bool((shape > good).any()),
        good_k=good,
        elpd_i=xr.DataArray(elpd, dims="point"),
        pareto_k=xr.DataArray(shape, dims="point"),
    )


def _has_tail(block: np.ndarray) -> np.ndarray:
    return np.ptp(block, axis=1) > 1e-10


def log_likelihood_group(posterior: Posterior, kind: str | None) -> xr.Dataset:
    """The terms that depend on the parameters, (chain, draw, step or sequence)."""
    data, kind, scored = posterior.data, kind or default_kind(posterior), posterior.encoded.scored
    if data.weights is not None:
        raise ValueError("ArviZ would count each term once, whatever its weight. Use bm.compare.")
    terms = pointwise(posterior, kind, scored)
    way_out = "Use bm.compare, which needs no such table, or kind='sequence'."
    require_room((posterior.n_draws, len(terms.points)), "The log-likelihood", way_out)
    table = np.empty((posterior.n_draws, terms.size))
    for part, values in terms.parts:
        table[part] = values
    kept = _has_tail(table.T)[terms.points]
    if not kept.all() or len(kept) > terms.size:
        table = table[:, terms.points[kept]]
    dim, coords = "step", step_coords(data, np.flatnonzero(scored))
    if kind == "sequence":
        dim, coords = "sequence", {"sequence": ("sequence", data.names)}
    coords = {key: (dim, x[kept]) for key, (_, x) in coords.items()}
    variables = {"observations": ((*posterior.lead, dim), posterior.unflattened(table))}
    return xr.Dataset(variables, posterior.lead | coords, {"kind": KIND_NAMES[kind]})
