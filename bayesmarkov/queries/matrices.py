"""The draws of a transition model, as matrices to analyse."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..analysis.matrix import TransitionMatrix
from ..analysis.rates import RateMatrix
from ..components.component import Inputs
from ..data import Sequences, read
from ..data.aligned import coordinate
from ..data.frames import as_frame
from ..data.limits import require_room
from ..transitions.rates import BoundRates
from ..transitions.transition import SingleMatrix
from .posterior import Posterior


def _labelled(posterior: Posterior, matrices: np.ndarray) -> xr.DataArray:
    """`matrices` (draws, row, size, size)."""
    axes = dict.fromkeys(("from_state", "to_state"), coordinate(posterior.model.space.labels))
    coords = posterior.lead | {"row": np.arange(matrices.shape[1])} | axes
    return xr.DataArray(posterior.unflattened(matrices), coords, tuple(coords))


def _inputs_at(posterior: Posterior, frame: object) -> Inputs:
    columns, model = posterior.reader.transition_columns, posterior.model
    if frame is None and columns:
        raise ValueError(f"The transitions depend on {list(columns)}. Pass a frame of them.")
    view = None if frame is None else as_frame(frame)
    if columns:
        rows = read(view or frame, columns=columns, missing=())
    else:
        offsets = np.array([0, 1 if view is None else view.n_rows])
        rows = Sequences(offsets, np.arange(1), None, None, {})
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
    return TransitionMatrix.from_draws(_labelled(posterior, matrices), transition.support)


def rates_at(posterior: Posterior, frame: object) -> RateMatrix:
    transition = posterior.model.transition
    if not isinstance(transition, BoundRates):
        raise ValueError("Only bm.transitions.Rates has rates. Use fit.transition.")
    if frame is None and posterior.reader.transition_columns:
        raise ValueError("The rates depend on the covariates. Call rates_at(frame).")
    rates = transition.rates_at(np, posterior.values, _inputs_at(posterior, frame)["x"])
    rates = rates - np.eye(rates.shape[-1]) * rates.sum(-1, keepdims=True)
    draws = _labelled(posterior, rates).rename("rates")
    return RateMatrix.from_draws(
        draws.isel(row=0, drop=True) if frame is None else draws, transition.allowed
    )
