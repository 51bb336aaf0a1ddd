"""Missing values of an autoregression, given its states."""

import numpy as np

from ..kernels.autoregression import recur


def filled_gaps(
    y: np.ndarray,
    steps: np.ndarray,
    positions: np.ndarray,
    inputs: np.ndarray,
    slopes: np.ndarray,
    sigma: np.ndarray,
    before: float,
) -> np.ndarray:
    """Draws (D, gaps) of the NaNs in `y`, given every seen value.

    At `steps`, y is `inputs` (D, steps), which include fresh noise, plus `slopes` (D, steps, lags)
    times its lags. Values before a sequence begins are `before`. Solving these perturbed
    equations by least squares gives an exact draw from their Gaussian conditional.
    """
    gaps = np.isnan(y)
    filled, misses = np.empty((len(inputs), gaps.sum())), np.zeros(inputs.shape)
    recur(y, steps, positions, inputs, np.ascontiguousarray(slopes), before, filled, misses)
    if gaps[steps].all():
        return filled
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    # Gaps at a sequence's end take no part: they follow from the others by the recursion.
    starts = np.arange(len(y)) - positions
    last_seen = np.full(len(y), -1)
    np.maximum.at(last_seen, starts[~gaps], np.flatnonzero(~gaps))
    inner = np.arange(len(y)) <= last_seen[starts]
    lags = np.arange(slopes.shape[-1] + 1)
    sources = np.maximum(steps[:, None] - lags, 0)
    rows, lag = np.nonzero(
        (positions[steps, None] >= lags) & (gaps & inner)[sources] & inner[steps, None]
    )
    columns = (gaps & inner).cumsum()[sources[rows, lag]] - 1
    for d in range(len(inputs)):
        weights = np.where(lag == 0, 1.0, -slopes[d, rows, lag - 1]) / sigma[d, rows]
        system = sparse.csc_array((weights, (rows, columns)), (len(steps), columns.max() + 1))
        shift = spsolve((system.T @ system).tocsc(), system.T @ (misses[d] / sigma[d]))
        inputs[d] += np.where(gaps[steps], system @ np.atleast_1d(shift) * sigma[d], 0.0)
    recur(y, steps, positions, inputs, np.ascontiguousarray(slopes), before, filled, misses)
    return filled
