"""Covariance matrices from standard deviations and LKJ correlations.

Under LKJ the canonical partial correlations are independent Beta variables on (-1, 1).
"""

import numpy as np

from ..data.aligned import Labels
from .domains import FRACTION, POSITIVE
from .entries import stated_parameter
from .mapped import Mapped, positions_in
from .named import Named, Stated, brief
from .parameter import Array, Namespace

_INSIDE = 1 - 1e-12  # keeps a correlation from rounding to 1


def covariance(
    name: str, axes: dict[str, Labels], sigma: Stated, eta: float, floor: float | np.ndarray
) -> Mapped:
    """``diag(sigma) LKJ(eta) diag(sigma) + diag(floor ** 2)``, over the last two `axes`."""
    *lead, first, second = axes
    size = len(axes[first])
    below = np.tri(size, k=-1, dtype=bool)
    # A single dimension has no correlation, but indexing needs an entry.
    shapes = eta + (size - 2 - below.nonzero()[1]) / 2 if size > 1 else np.ones(1)
    rows = {dim: axes[dim] for dim in lead}
    pairs = rows | {f"{name}_pair": tuple(range(len(shapes)))}
    scales = stated_parameter(f"{name}_scale", sigma, rows | {first: axes[second]}, POSITIVE)
    partials = stated_parameter(
        f"{name}_partial", Named("Beta", (shapes, shapes)), pairs, FRACTION
    ).unnamed()
    return Mapped(
        name,
        tuple(axes),
        (scales, partials),
        _assembled,
        _split,
        (positions_in(below), 1.0 * below, np.eye(size), np.eye(size) * np.square(floor)),
        scales.fingerprint(),
        f"sds {scales.describe()}, correlations LKJ({eta:g}), floor {brief(floor)}",
    )


def _assembled(
    xp: Namespace,
    scales: Array,
    partials: Array,
    positions: Array,
    below: Array,
    identity: Array,
    nugget: Array,
) -> Array:
    z = (2 * partials[..., positions] - 1) * below * _INSIDE
    logs = xp.log1p(-z * z) / 2
    root = scales[..., None] * (z + identity) * xp.exp(xp.cumsum(logs, axis=-1) - logs)
    return (root[..., :, None, :] * root[..., None, :, :]).sum(-1) + nugget


def _split(
    value: np.ndarray, _: np.ndarray, below: np.ndarray, __: np.ndarray, nugget: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    excess = value - nugget
    scales = np.sqrt(np.maximum(np.einsum("...ii->...i", excess), 1e-4 * nugget.diagonal()))
    correlations = excess / scales[..., None] / scales[..., None, :]
    spectrum, vectors = np.linalg.eigh(np.nan_to_num(correlations))
    root = np.linalg.cholesky((vectors * np.maximum(spectrum, 1e-9)[..., None, :]) @ vectors.mT)
    z = root / np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
    return scales, (z[..., below > 0] + 1) / 2 if below.any() else np.full_like(scales, 0.5)
