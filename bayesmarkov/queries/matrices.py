"""The draws of a transition model, as matrices to analyse."""

from functools import reduce

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..analysis.matrix import TransitionMatrix
from ..analysis.rates import RateMatrix
from ..components.component import Inputs
from ..data.aligned import coordinate
from ..data.limits import require_room
from ..transitions.rates import BoundRates
from ..transitions.transition import SingleMatrix
from .effects import row_coords, rows_of
from .posterior import Posterior


def _labelled(posterior: Posterior, matrices: np.ndarray, frame: object = None) -> xr.DataArray:
    """`matrices` (draws, row, size, size)."""
    axes = dict.fromkeys(("from_state", "to_state"), coordinate(posterior.model.space.labels))
    coords = posterior.lead | row_coords(frame, matrices.shape[1], ["rates", "class"]) | axes
    return xr.DataArray(posterior.unflattened(matrices), coords, (*posterior.lead, "row", *axes))


def _inputs_at(posterior: Posterior, frame: object) -> Inputs:
    columns, model = posterior.reader.transition_columns, posterior.model
    if frame is None and columns:
        raise ValueError(f"The transitions depend on {list(columns)}. Pass a frame of them.")
    needed = {name for x in model.transition.predictors for name in x.terms.design.covariates}
    rows = rows_of(
        frame, [x for x in columns if x in needed or not model.transition.predictors], columns
    )
    shape = posterior.n_draws, rows.n_steps, model.space.size, model.space.size
    require_room(shape, "The matrices", "Ask for fewer rows at once.")
    return model.transition.inputs_at(rows, np.arange(rows.n_steps))


def single_matrix(posterior: Posterior) -> TransitionMatrix:
    transition, size = posterior.model.transition, posterior.model.space.size
    if not isinstance(transition, SingleMatrix):
        raise ValueError(f"There is no single matrix, since it depends on {transition.advice}.")
    way_out = "Read fit.idata.posterior['transition'] instead."
    require_room((posterior.n_draws, size, size), "The matrices", way_out)
    draws = _labelled(posterior, transition.table(np, posterior.values, {}))
    allowed = transition.space.matrices(np, 1.0 * transition.support) > 0
    return TransitionMatrix.from_draws(draws.isel(row=0, drop=True), allowed)


def matrices_at(
    posterior: Posterior, frame: object, interval: ArrayLike | None
) -> TransitionMatrix:
    transition = posterior.model.transition
    if transition.irregular != (interval is not None):
        raise ValueError("interval= is needed in continuous time, and only there.")
    if interval is not None:
        return rates_at(posterior, frame).transition(interval)
    if isinstance(transition, SingleMatrix):
        raise ValueError("This model has one matrix for all steps. Use fit.transition.")
    matrices = transition.table(np, posterior.values, _inputs_at(posterior, frame))
    return TransitionMatrix.from_draws(_labelled(posterior, matrices, frame), transition.support)


def periodic_stationary(
    posterior: Posterior, frame: object, interval: float | None
) -> xr.DataArray:
    if np.iterable(interval):
        raise ValueError("interval must be one number: the time from each row to the next.")
    matrices = matrices_at(posterior, frame, interval).probabilities
    each = np.moveaxis(matrices.transpose(..., "row", "from_state", "to_state").values, -3, 0)
    template = matrices.isel(row=0, drop=True)
    whole = TransitionMatrix(template.copy(data=reduce(np.matmul, each)), normalize=True)
    laws = [whole.stationary().values[..., None, :]]
    for matrix in each[:-1]:
        laws.append(laws[-1] @ matrix)
    shape = matrices.isel(from_state=0, drop=True).rename(to_state="state")
    return shape.copy(data=np.concatenate(laws, -2)).rename("stationary")


def rates_at(posterior: Posterior, frame: object) -> RateMatrix:
    transition = posterior.model.transition
    if not isinstance(transition, BoundRates):
        raise ValueError("Only bm.transitions.Rates has rates. Use fit.transition.")
    if frame is None and posterior.reader.transition_columns:
        raise ValueError("The rates depend on the covariates. Call rates_at(frame).")
    rates = transition.rates_at(np, posterior.values, _inputs_at(posterior, frame))
    rates = rates - np.eye(rates.shape[-1]) * rates.sum(-1, keepdims=True)
    draws = _labelled(posterior, rates, frame).rename("rates")
    return RateMatrix.from_draws(
        draws.isel(row=0, drop=True) if frame is None else draws, transition.allowed
    )
