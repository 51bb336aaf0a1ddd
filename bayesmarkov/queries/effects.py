"""Parameters at chosen covariates, and the effects of a formula's terms."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..binding.model import output_name
from ..components.formula import columns_of
from ..components.predictor import Predictor
from ..data import Sequences, read
from ..data.aligned import coordinate
from ..data.frames import as_frame
from ..data.limits import require_room
from ..priors.tied import Sets
from .posterior import Posterior


def rows_of(frame: object, needed: Iterable[Hashable], optional: Iterable[Hashable]) -> Sequences:
    """A frame as one step a row, with the columns `needed` and those `optional` that it has."""
    view = None if frame is None else as_frame(frame)
    columns = [*needed, *(name for name in optional if view is not None and view.has(name))]
    if columns:
        return read(view or frame, columns=list(dict.fromkeys(columns)), missing=())
    return Sequences(
        np.array([0, 1 if view is None else view.n_rows]), np.arange(1), None, None, {}
    )


def row_coords(frame: object, n_rows: int, taken: Iterable[Hashable]) -> dict[Hashable, Any]:
    """The frame's columns along `row`. A name that is `taken` gets an underscore."""
    coords: dict[Hashable, Any] = {"row": np.arange(n_rows)}
    if frame is None or (view := as_frame(frame)) is None:
        return coords
    taken = {*taken, "row", "interval", "from_state", "to_state"}
    for name in dict.fromkeys(view.names):
        if view.names.count(name) == 1 and (column := view.column(name, "frame")).ndim == 1:
            name = output_name(name)
            coords[name + "_" * (name in taken)] = "row", np.array(column)
    return coords


def parameters_at(posterior: Posterior, frame: object) -> xr.Dataset:
    model, reader = posterior.model, posterior.reader
    if as_frame(frame) is None:
        raise ValueError("frame must be a frame, or a dict of columns such as {'age': [30, 60]}.")
    parts = model.initial, *model.emissions
    predictors = [x for part in parts for x in part.predictors]
    rows = rows_of(
        frame, (), [x for x in reader.covariates if x in columns_of(model.specification)]
    )
    if predictors and not any(x.can_read(rows) for x in predictors):
        rows_of(frame, sorted(predictors[0].terms.design.covariates), ())  # names what is missing
    if not model.emissions and model.conditions:
        raise ValueError("This chain has only transitions. Call transition_at(frame).")
    widest = max((np.prod(x.shape[1:3]) for x in posterior.values.values()), default=1)
    shape = posterior.n_draws, rows.n_steps, min(int(widest), len(model.states) ** 2)
    require_room(shape, "The parameters", "Ask for fewer rows at once.")
    variables = {}
    for part in parts:
        for name, (dims, draws) in part.at(posterior.values, rows).items():
            sizes = (len(model.coords[dim]) for dim in dims)
            draws = np.broadcast_to(draws, (posterior.n_draws, *sizes, rows.n_steps))
            draws = posterior.unflattened(np.moveaxis(draws, -1, 1))
            variables[name] = (*posterior.lead, "row", *dims), np.array(draws)
    used = {dim for dims, _ in variables.values() for dim in dims}
    coords = {dim: coordinate(x) for dim, x in model.coords.items() if dim in used}
    return xr.Dataset(
        variables, posterior.lead | coords | row_coords(frame, rows.n_steps, {*used, *variables})
    )


def effects(posterior: Posterior, ci_prob: float) -> pd.DataFrame:
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must lie between 0 and 1, not {ci_prob!r}.")
    predictors = dict.fromkeys(x for part in posterior.model.components for x in part.predictors)
    rows = {}
    for predictor in (x for x in predictors if x.coefficients is not None):
        kind = predictor.link.effect
        for key, draws in _slopes(posterior, predictor):
            ends = np.quantile(draws, [0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2])
            rows[key] = kind, *(ends if kind == "difference" else np.exp(ends))
    if not rows:
        raise ValueError(
            "This model has no plain terms in a formula. For smooths and groups, use "
            "parameters_at(frame) or transition_at(frame)."
        )
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "of", "term"])
    return pd.DataFrame(rows.values(), index, ["effect", "median", "lower", "upper"])


def _slopes(
    posterior: Posterior, predictor: Predictor
) -> Iterable[tuple[tuple[str, str, str], np.ndarray]]:
    """Each effect once, by parameter, the states or moves that have it, and term."""
    terms, weights = predictor.terms, predictor.coefficients
    assert terms
    assert weights
    axes, draws = terms.layout.axes, posterior.values[weights.name][..., -len(terms.names) :]
    name = weights.name.removesuffix("_coefficients").replace("coefficients", "mean")
    labels = terms.labels.copy()
    if name == "initial":  # its coefficients mean something only against each other
        draws, labels[0] = draws - draws[:, :1], -1
    joint = " to " if "from_state" in axes else ", "
    for j, term in enumerate(terms.names):
        # The straight line under a smooth says nothing by itself.
        if terms.is_offset[j] or {f"s({term})", f"s{term[1:]}"} & terms.design.extra.keys():
            continue
        sets = Sets.of(labels[..., j])
        for k in range(len(sets.sizes)):
            cells = np.argwhere(sets.used & (sets.positions == k))
            words = (
                joint.join(str(x[i]) for x, i in zip(axes.values(), at, strict=True))
                for at in cells
            )
            everywhere = len(cells) > 1 and len(cells) == terms.layout.active.sum()
            of = "all" if everywhere or not axes else "; ".join(words)
            yield (name, of, term), draws[:, *cells[0], j]
