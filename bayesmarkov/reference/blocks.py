"""Priors for quadrature: each maps unconstrained coordinates to one array of parameters."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, expit, log_expit

# A free probability never rounds to 0, which would change the structure of a chain.
SMALLEST = 1e-300


class Block(Protocol):
    """A prior on an array of parameters, in ``size`` unconstrained coordinates.

    Quadrature is most efficient when the coordinates are independent under the prior.
    """

    @property
    def size(self) -> int:
        """The number of unconstrained coordinates."""

    def constrain(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (B, size) points to (B, *shape) values and the (B,) log prior density of ``z``."""

    def unconstrain(self, values: ArrayLike) -> np.ndarray:
        """Map (..., *shape) values to (..., size) points."""


class Rows:
    """Independent Dirichlet priors on the rows of an array, some entries of which are fixed.

    The coordinates are stick-breaking logits, which are independent under any Dirichlet: under
    the prior, and under a conjugate posterior too.

    Parameters
    ----------
    concentration : (K,) or (R, K) array
        0 marks an entry that is not free.
    fixed : array broadcastable to that shape, optional
        The values of the entries that are not free (default 0); ignored elsewhere. The free
        entries of a row share the remaining mass.

    Examples
    --------
    >>> rows = Rows([0, 1, 1], fixed=[0.5, 0, 0])
    >>> rows.size, rows.constrain(np.zeros((1, 1)))[0].tolist()
    (1, [[0.5, 0.25, 0.25]])
    """

    def __init__(self, concentration: ArrayLike, fixed: ArrayLike | None = None) -> None:
        alpha = np.array(concentration, dtype=float)
        if alpha.ndim not in (1, 2) or not np.all(np.isfinite(alpha) & (alpha >= 0)):
            raise ValueError("concentration must be a finite, non-negative vector or matrix")
        self.concentration = alpha
        self.shape = alpha.shape
        self.free = alpha > 0
        given = np.broadcast_to(np.asarray(0 if fixed is None else fixed, float), alpha.shape)
        self.fixed = np.where(self.free, 0.0, given)
        left = 1 - self.fixed.sum(axis=-1, keepdims=True)
        valid = np.where(self.free.any(axis=-1, keepdims=True), left > -1e-8, abs(left) < 1e-6)
        valid &= (self.fixed >= 0).all(axis=-1, keepdims=True)
        if not valid.all():
            raise ValueError(
                f"fixed entries of row {np.flatnonzero(~valid)[0]} must be non-negative and sum "
                "to at most 1, or to exactly 1 if no entry is free"
            )
        self.mass = np.maximum(left, 0)
        later = _sum_of_later(alpha)
        # The last free entry of a row takes what is left and needs no coordinate.
        self._breaks = self.free & (later > 0)
        self._a, self._b = alpha[self._breaks], later[self._breaks]
        self.size = int(self._breaks.sum())

    def constrain(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (B, size) points to (B, *shape) rows and the (B,) log prior density of ``z``."""
        taken, passed = log_expit(z), log_expit(-z)
        log_share, log_passed = np.zeros((2, len(z), *self.shape))
        log_share[:, self._breaks], log_passed[:, self._breaks] = taken, passed
        log_share[..., 1:] += np.cumsum(log_passed, axis=-1)[..., :-1]
        values = np.where(self.free, self.mass * np.exp(log_share).clip(SMALLEST), self.fixed)
        return values, taken @ self._a + passed @ self._b - betaln(self._a, self._b).sum()

    def unconstrain(self, values: ArrayLike) -> np.ndarray:
        """Map (..., *shape) rows, which need not sum to 1, to finite (..., size) points."""
        free = np.fmax(_with_shape(values, self.shape), SMALLEST) * self.free
        return np.log(free[..., self._breaks]) - np.log(_sum_of_later(free)[..., self._breaks])


class Independent:
    """A prior of independent draws from a continuous distribution.

    Coordinates follow the support: standardised values on the real line, logs on a half line and
    logits on an interval. Prior mass within rounding error of a bound is out of reach.

    Parameters
    ----------
    distribution : frozen ``scipy.stats`` continuous distribution
        Its parameters broadcast to ``shape``.
    shape : int or tuple of int

    Examples
    --------
    >>> from scipy import stats
    >>> Independent(stats.norm([3, 10], 1), (2,)).constrain(np.zeros((1, 2)))[0].tolist()
    [[3.0, 10.0]]
    """

    def __init__(self, distribution: Any, shape: int | tuple[int, ...]) -> None:
        self.distribution = distribution
        self.shape = np.broadcast_shapes(shape)
        self.size = int(np.prod(self.shape))
        low, high, q1, median, q3 = (
            np.broadcast_to(x, self.shape).ravel()
            for x in (*distribution.support(), *map(distribution.ppf, (0.25, 0.5, 0.75)))
        )
        if not np.all(low < high):
            raise ValueError("distribution has invalid parameters")
        below, above = np.isfinite(low), np.isfinite(high)
        self._half, self._interval = below ^ above, below & above
        self._origin = np.select([below, above], [low, high], median)
        self._scale = np.select([self._interval, below, above], [high - low, 1.0, -1.0], q3 - q1)

    def constrain(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (B, size) points to (B, *shape) values and the (B,) log prior density of ``z``."""
        kinds = [self._half, self._interval]
        with np.errstate(all="ignore"):
            values = self._origin + self._scale * np.select(kinds, [np.exp(z), expit(z)], z)
            log_slope = np.log(abs(self._scale)) + np.select(
                kinds, [z, log_expit(z) + log_expit(-z)], 0.0
            )
            values = values.reshape(len(z), *self.shape)
            log_prior = (self.distribution.logpdf(values).reshape(z.shape) + log_slope).sum(axis=1)
        return values, np.where(np.isfinite(log_prior), log_prior, -np.inf)

    def unconstrain(self, values: ArrayLike) -> np.ndarray:
        """Map (..., *shape) values to (..., size) points, pulling strays into the support."""
        values = _with_shape(values, self.shape)
        flat = values.reshape(*values.shape[: values.ndim - len(self.shape)], self.size)
        x = (flat - self._origin) / self._scale
        log_x = np.log(np.fmax(x, SMALLEST))
        logit = log_x - np.log(np.fmax(1 - x, 1e-16))
        return np.select([self._half, self._interval], [log_x, logit], x)


class Fixed:
    """An array with nothing to integrate over."""

    size = 0

    def __init__(self, value: ArrayLike) -> None:
        self.value = np.asarray(value, dtype=float)

    def constrain(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.broadcast_to(self.value, (len(z), *self.value.shape)), np.zeros(len(z))

    def unconstrain(self, values: ArrayLike) -> np.ndarray:
        return np.zeros((*np.shape(values)[: np.ndim(values) - self.value.ndim], 0))


class Transformed:
    """The prior of ``forward(list of the blocks' values)``, which `backward` inverts."""

    def __init__(self, blocks: Sequence[Block], forward: Callable, backward: Callable) -> None:
        self.blocks, self.forward, self.backward = blocks, forward, backward
        self._edges = np.cumsum([block.size for block in blocks])
        self.size = int(self._edges[-1])

    def constrain(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = zip(self.blocks, np.split(z, self._edges[:-1], axis=1), strict=True)
        values, log_priors = zip(*(block.constrain(x) for block, x in parts), strict=True)
        with np.errstate(all="ignore"):
            return self.forward(values), np.sum(log_priors, axis=0)

    def unconstrain(self, values: ArrayLike) -> np.ndarray:
        parts = zip(self.blocks, self.backward(np.asarray(values, dtype=float)), strict=True)
        return np.concatenate([block.unconstrain(x) for block, x in parts], axis=-1)


def _sum_of_later(x: np.ndarray) -> np.ndarray:
    """Sum the entries after each one, without a subtraction that would lose small ones."""
    later = np.zeros_like(x)
    later[..., :-1] = np.cumsum(x[..., :0:-1], axis=-1)[..., ::-1]
    return later


def _with_shape(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    if values.shape[values.ndim - len(shape) :] != shape:
        raise ValueError(f"values must end in the shape {shape}, not {values.shape}")
    return values
