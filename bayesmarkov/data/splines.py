"""A penalised cubic spline as a sum of independent, standard effects."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from .formula import Smooth


class Spline(TypedDict):
    """The basis is ``B(x) @ mixing``, where B is 1, x and the cubic B-splines on `knots`."""

    knots: np.ndarray
    mixing: np.ndarray


def learned_spline(smooth: Smooth, x: np.ndarray, name: str) -> Spline:
    """Functions whose sum, with standard normal weights, has a mean square of 1 at `x`.

    The weights' sum of squares is proportional to the integral of the squared second derivative.
    At `x` the functions are orthogonal to each other, to a constant and, unless they are cyclic,
    to a straight line.
    """
    period = smooth.period
    distinct = np.unique(x % period if period else x)
    if len(distinct) < 4:
        raise ValueError(
            f"{name} needs at least 4 different values, but has {len(distinct)}. Use it as a "
            "plain term, or as levels with C()."
        )
    size = min(smooth.size, len(distinct))
    if period:
        knots = np.arange(-3, size + 4) * period / size
    else:
        knots = np.pad(np.quantile(distinct, np.linspace(0, 1, size - 2)), 3, mode="edge")
    # A cyclic spline ties its last three coefficients to the first three.
    tied = np.eye(size)[np.arange(len(knots) - 4) % size]

    # The second derivative is piecewise linear, so two Gauss points integrate its square exactly.
    left, widths = knots[3:-4], np.diff(knots[3:-3])
    points = (left + widths * (0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3))).ravel()
    root = _splines(knots)(points, 2) @ tied * np.sqrt(np.tile(widths, 2))[:, None]
    _, roughness, directions = np.linalg.svd(root, full_matrices=False)
    n_flat = 1 if period else 2
    mixing = tied @ directions[:-n_flat].T / roughness[:-n_flat]

    columns = _columns(knots, x, period)
    flat = np.linalg.lstsq(columns[:, :n_flat], columns[:, 2:] @ mixing)[0]
    mixing = np.vstack([-flat, np.zeros((2 - n_flat, flat.shape[1])), mixing])
    _, sizes, directions = np.linalg.svd(columns @ mixing, full_matrices=False)
    mixing = mixing @ directions.T * np.sqrt(len(x)) / np.linalg.norm(sizes)
    return Spline(knots=knots, mixing=mixing)


def spline_basis(spline: Spline, x: np.ndarray, period: float) -> np.ndarray:
    """(len(x), functions). Past the ends of the data a spline goes on as a straight line."""
    return _columns(spline["knots"], x, period) @ spline["mixing"]


def _splines(knots: np.ndarray) -> Callable[..., np.ndarray]:
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - 4), 3)


def _columns(knots: np.ndarray, x: np.ndarray, period: float) -> np.ndarray:
    x, low, high = x % period if period else x, knots[3], knots[-4]
    inside, splines = x.clip(low, high), _splines(knots)
    values = splines(inside) + splines(inside, 1) * (x - inside)[:, None]
    return np.column_stack([np.ones(len(x)), (x - low) / (high - low), values])
