"""A user's transition or rate matrix, as a checked array with labels."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ..data import check_labels
from ..data.aligned import Labels, aligned, numeric, position
from ..data.columns import clean, listing
from ..data.limits import require_room
from .labelling import States

_EXACT, _SINGLE_PRECISION, _PRINTED = 1e-10, 1e-5, 0.03


def read_matrix(
    given: object, states: Iterable[Hashable] | None, normalize: bool
) -> tuple[Any, States, xr.Coordinates]:
    """Return a copy as (D, K, K) or CSR, its states, and the coordinates over its draws."""
    matrix, states, lead = _read_square(given, states, "The transition matrix")
    _check_entries(matrix, states)
    return _with_unit_rows(matrix, states, normalize, _tolerance(given)), states, lead


def read_rates(
    given: object, states: Iterable[Hashable] | None, normalize: bool
) -> tuple[np.ndarray, States, xr.Coordinates]:
    """As `read_matrix`, for rates. The copy is dense, and its rows sum to 0."""
    matrix, states, lead = _read_square(given, states, "The rate matrix")
    if sparse.issparse(matrix):
        require_room(matrix.shape, "The rate matrix", "Merge states.")
        matrix = matrix.toarray()[None]
    on_diagonal = np.eye(len(states), dtype=bool)
    if np.isnan(matrix[:, on_diagonal]).all():  # a table that leaves it blank
        matrix[:, on_diagonal] = 0.0
    wrong = ~np.isfinite(matrix) | np.where(on_diagonal, matrix > 0, matrix < 0)
    if wrong.any():
        draw, i, j = np.unravel_index(wrong.argmax(), wrong.shape)
        sums = np.abs([matrix.sum(-1) - 1, matrix.sum(-1) / 100 - 1]).max((1, 2))
        raise ValueError(
            f"The rate matrix holds {matrix[draw, i, j]:g} at row {states[i]!r}, column "
            f"{states[j]!r}. "
            + (
                "It looks like a transition matrix: use bm.TransitionMatrix."
                if matrix.min() >= 0 and sums.min() <= _PRINTED
                else "Rates must be finite and not negative, with 0 for a move that cannot happen. "
                "The diagonal is all 0, or minus the sum of each row's rates."
            )
        )
    diagonal, outflow = matrix[:, on_diagonal], np.where(on_diagonal, 0.0, matrix).sum(-1)
    unbalanced = np.abs(diagonal + outflow) > _tolerance(given) * outflow
    if diagonal.any() and unbalanced.any() and not normalize:
        draw, i = np.unravel_index(unbalanced.argmax(), unbalanced.shape)
        raise ValueError(
            f"Row {states[i]!r} of the rate matrix sums to {matrix[draw, i].sum():.12g}, not 0. "
            + (
                "Its columns sum to 0, but rows are origins here: pass its transpose, Q.T."
                if np.abs(matrix.sum(-2)).max() < np.abs(matrix.sum(-1)).max() / 10
                else "Correct the row or, for a rounded table, pass normalize=True to set the "
                "diagonal from the other entries."
            )
        )
    matrix[:, on_diagonal] = 0.0 - outflow
    return matrix, states, lead


def _tolerance(given: object) -> float:
    return _SINGLE_PRECISION if getattr(given, "dtype", None) == np.float32 else _EXACT


def _read_square(given: Any, states: Any, what: str) -> tuple[Any, States, xr.Coordinates]:
    states = None if states is None else check_labels(states, "states", limited=False)
    if getattr(getattr(given, "dtype", None), "kind", None) == "c":
        raise ValueError(f"{what} holds complex numbers. Pass its real part.")
    lead: dict[Hashable, np.ndarray] = {}
    if isinstance(given, xr.DataArray) and given.ndim >= 2:
        if {"from_state", "to_state"} <= set(given.dims):
            given = given.transpose(..., "from_state", "to_state")
        lead = {dim: given[dim].values for dim in given.dims[:-2]}
        given = given if lead else given.to_pandas()
    if isinstance(given, xr.DataArray):
        origins, targets = given.dims[-2:]
        if origins in given.coords and targets in given.coords:
            states = states or tuple(given[origins].values.tolist())
            places = np.arange(given.shape[-2] * given.shape[-1]).reshape(given.shape[-2:])
            frame = pd.DataFrame(places, given.indexes[origins], given.indexes[targets])
            order = _from_frame(frame, states, what)[0].astype(int)
            given = given.values.reshape(*given.shape[:-2], -1).take(order, -1)
    elif isinstance(given, Mapping):
        given, states = _from_rows(given, states, what)
    elif isinstance(given, pd.DataFrame) and not all(map(_is_default, given.axes)):
        given, states = _from_frame(given, states, what)

    if sparse.issparse(given):
        matrix = sparse.csr_array(given, dtype=float, copy=True)
        matrix.sum_duplicates()
    else:
        matrix = np.ascontiguousarray(numeric(given, what))
    n = matrix.shape[-1] if matrix.ndim >= 2 else 0
    if not n or matrix.shape[-2] != n or 0 in matrix.shape or (matrix.ndim > 4 and not lead):
        raise ValueError(
            f"{what} must be square, but has shape {matrix.shape}. Give one row "
            "and one column to each state."
        )
    states = range(n) if states is None else states
    if len(states) != n:
        raise ValueError(f"states= has {len(states)} labels for {n} rows. Give one each.")
    if not sparse.issparse(matrix):
        sizes = zip(("draw", "chain"), matrix.shape[-3::-1], strict=False)
        lead = lead or {dim: np.arange(size) for dim, size in reversed(list(sizes))}
        matrix = matrix.reshape(-1, n, n)
    return matrix, states, xr.Coordinates(lead)


def _from_rows(
    rows: Mapping, states: Labels | None, what: str
) -> tuple[np.ndarray | sparse.coo_array, Labels]:
    if not rows or not all(isinstance(row, Mapping) for row in rows.values()):
        raise ValueError("A dict must have the form {origin: {target: number}}.")
    named = tuple(dict.fromkeys([*rows, *(target for row in rows.values() for target in row)]))
    states = states or named
    place = {state: k for k, state in enumerate(states)}
    for label in set(named) - set(place):
        position(label, states, what)
    cells = [(place[i], place[j], p) for i, row in rows.items() for j, p in row.items()]
    origins, targets, values = numeric(cells, what).reshape(-1, 3).T
    shape = (len(states),) * 2
    matrix = sparse.coo_array((values, (origins.astype(int), targets.astype(int))), shape=shape)
    return matrix if len(states) > 1000 else matrix.toarray(), states


def _is_default(axis: pd.Index) -> bool:
    """Whether pandas may have made `axis` up. It also stores labels such as 1, 2, 3 as a range."""
    return isinstance(axis, pd.RangeIndex) and (axis.start, axis.step) == (0, 1)


def _from_frame(frame: pd.DataFrame, states: Labels | None, what: str) -> tuple[np.ndarray, Labels]:
    if frame.shape[0] != frame.shape[1]:
        raise ValueError(
            f"{what} must be square, but has rows {listing(frame.index.tolist())} "
            f"and columns {listing(frame.columns.tolist())}. Move a column of origins to the "
            "index with set_index, and give every state a row and a column."
        )
    rows, columns = frame.axes
    if set(map(str, rows)) != {str(label).strip() for label in columns}:
        # An axis without labels is in the order of the other.
        rows = columns if _is_default(rows) else rows
        columns = rows if _is_default(columns) else columns
    values = (
        frame.to_numpy(object, copy=True, na_value=np.nan)
        if frame.isna().any(axis=None)
        else frame.values
    )
    frame = pd.DataFrame(values, rows.tolist(), columns.tolist())
    states = states or check_labels(
        [clean(label) for label in rows.tolist()], "The matrix's labels"
    )
    return aligned(frame, (states, states), what), states


def _check_entries(matrix: Any, states: States) -> None:
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel()
    if not len(values) or (values.min() >= 0 and values.max() < np.inf):
        return
    at = int(np.argmin((values >= 0) & (values < np.inf)))
    if sparse.issparse(matrix):
        i, j = np.searchsorted(matrix.indptr, at, "right") - 1, matrix.indices[at]
    else:
        i, j = np.unravel_index(at, matrix.shape)[1:]
    rates = values[at] < 0 and np.allclose(matrix.sum(axis=-1), 0)
    raise ValueError(
        f"The transition matrix holds {values[at]:g} at row {states[i]!r}, column {states[j]!r}. "
        + (
            "Its rows sum to 0, so it looks like rates Q: use bm.RateMatrix(Q)."
            if rates
            else "Probabilities cannot be negative or missing; use 0 for a move that cannot happen."
        )
    )


def _with_unit_rows(matrix: Any, states: States, normalize: bool, tolerance: float) -> Any:
    sums = matrix.sum(axis=-1)
    misses = np.abs(sums - 1)
    if misses.max() <= _EXACT:
        return matrix
    if sums.min() > 0 and (normalize or misses.max() <= tolerance):
        if sparse.issparse(matrix):
            matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
            return matrix
        return matrix / sums[..., None]

    values = matrix.data if sparse.issparse(matrix) else matrix
    by_column = np.abs(matrix.sum(axis=-2) - 1).max()
    worst, fix = misses.argmax(), "pass normalize=True."
    if by_column <= _PRINTED and by_column < misses.max() / 2 and not normalize:
        hint = "It looks column-stochastic, but rows are origins here: pass its transpose, P.T."
    elif sums.min() == 0:
        worst, hint = sums.argmin(), "If that state is never left, put 1 on its diagonal."
    elif misses.max() <= _PRINTED:
        hint = f"That looks like rounding in a printed table: {fix}"
    elif np.abs(sums / 100 - 1).max() <= _PRINTED:
        hint = f"These look like percentages: {fix}"
    elif not (values % 1).any():
        hint = f"These look like counts: use bm.MarkovChain().fit_counts for a posterior, or {fix}"
    else:
        hint = f"Correct the row or, if these are weights, {fix}"
    state = states[worst % len(states)]
    raise ValueError(
        f"Row {state!r} of the transition matrix sums to {sums.flat[worst]:.12g}, not 1. {hint}"
    )
