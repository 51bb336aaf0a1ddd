"""The posterior mass of a region, by bridge sampling between its draws and a density like them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, ndtr

from .diagnosis import rhat_of
from .starts import Mode

type LogDensity = Callable[[np.ndarray], np.ndarray]
"""At positions (D, n); minus infinity outside the region."""

_SCORES = np.linspace(-2.1, 2.1, 7)
_FOLDS = 4
_PROPOSALS_PER_DRAW = 4
_FEWEST_PROPOSALS = 1000  # in each fold


class Mass(NamedTuple):
    log: float
    error: float  # the standard error of `log`


class Stretch(NamedTuple):
    """A piecewise linear map from evenly spaced normal `scores` to each coordinate's `knots`.

    The logit of a rare move has a long tail and a cliff. A plain normal density misses that in
    every such coordinate, and its losses multiply.
    """

    scores: np.ndarray
    knots: np.ndarray  # (len(scores), n)

    def of_scores(self, scores: np.ndarray) -> np.ndarray:
        at = (scores - self.scores[0]) / (self.scores[1] - self.scores[0])
        cell = at.clip(0, len(self.scores) - 2).astype(int)
        low, high = (np.take_along_axis(self.knots, cell + i, 0) for i in (0, 1))
        return low + (at - cell) * (high - low)

    def to_scores(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the log Jacobian of the map to them."""
        cell = np.transpose([*map(np.searchsorted, self.knots[1:-1].T, x.T, strict=True)])
        low, high = (np.take_along_axis(self.knots, cell + i, 0) for i in (0, 1))
        slopes = (self.scores[1] - self.scores[0]) / (high - low)
        return self.scores[cell] + (x - low) * slopes, np.log(slopes).sum(1)


class Copula(NamedTuple):
    """Correlated normal scores, each stretched to its coordinate's quantiles."""

    stretch: Stretch
    root: np.ndarray  # of the scores' covariance, (n, n), or (n,) for a diagonal

    @classmethod
    def of(cls, draws: np.ndarray, mode: Mode) -> Copula:
        knots = np.quantile(draws, ndtr(_SCORES), axis=0)
        steps = np.maximum(np.diff(knots, axis=0), 0.02 * draws.std(0) + 1e-12)
        stretch = Stretch(_SCORES, np.vstack([knots[0], knots[0] + steps.cumsum(0)]))
        plain = cls(stretch, np.ones(draws.shape[1]))
        if mode.root.ndim == 1:
            return plain
        scores, half = stretch.to_scores(draws)[0], len(draws) // 2

        def corrected(base: np.ndarray, some: np.ndarray) -> Copula:
            covariance = _shrunk_covariance(np.linalg.solve(base, some.T).T)
            return plain._replace(root=base @ np.linalg.cholesky(covariance))

        # The draws are too few for all correlations, so they correct those at the peak, or none.
        base = max(
            (mode.root / np.linalg.norm(mode.root, axis=1, keepdims=True), np.eye(len(mode.root))),
            key=lambda base: corrected(base, scores[:half]).log_density(draws[half:]).sum(),
        )
        return corrected(base, scores)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        scores, jacobian = self.stretch.to_scores(x)
        if self.root.ndim == 2:
            jacobian -= np.linalg.slogdet(self.root)[1]
            scores = np.linalg.solve(self.root, scores.T).T
        return jacobian - (np.square(scores) + np.log(2 * np.pi)).sum(1) / 2

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        scores = rng.normal(size=(n, len(self.root)))
        return self.stretch.of_scores(scores @ self.root.T if self.root.ndim == 2 else scores)


def _shrunk_covariance(x: np.ndarray) -> np.ndarray:
    """Correlations are shrunk by the share of their sum of squares that is noise."""
    second = x.T @ x / len(x)
    sd = np.sqrt(second.diagonal())
    off = second / np.outer(sd, sd) - np.eye(len(sd))
    noise = len(sd) * (len(sd) - 1) * 2 / len(x)  # draws are worth about half as many
    kept = np.clip(1 - noise / max(np.square(off).sum(), 1e-300), 0, 0.999)
    return (kept * off + np.eye(len(sd))) * np.outer(sd, sd)


def bridged(
    draws: np.ndarray,
    heights: np.ndarray,
    mode: Mode,
    density: LogDensity,
    rng: np.random.Generator,
) -> Mass:
    """The mass of the region that `draws` come from, in order, with the log densities `heights`.

    Each quarter of the draws is set against a copula of the other three. Fitting it to the same
    draws would bias the mass, by more for a mode that has fewer.
    """
    from arviz_stats.base import array_stats

    held, proposed = [], []
    for fold in np.array_split(np.arange(len(draws)), _FOLDS):
        copula = Copula.of(np.delete(draws, fold, 0), mode)
        points = copula.draw(
            max(_PROPOSALS_PER_DRAW * len(draws) // _FOLDS, _FEWEST_PROPOSALS), rng
        )
        held.append(heights[fold] - copula.log_density(draws[fold]))
        proposed.append(density(points) - copula.log_density(points))
    ours, theirs = np.concatenate(held), np.concatenate(proposed)
    if not np.isfinite(theirs).any():
        return Mass(float(np.median(ours)), np.inf)
    odds = np.log(len(ours) / len(theirs))

    def terms(log_mass: float) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each point to have come from the other sample."""
        return expit(log_mass - ours - odds), expit(theirs - log_mass + odds)

    ends = np.concatenate([ours, theirs[np.isfinite(theirs)]])
    log_mass = brentq(
        lambda x: np.subtract(*map(np.sum, terms(x))),
        min(ours.min(), theirs.max()) - 50,
        ends.max() + 50,
    )
    left, right = terms(log_mass)
    if not left.sum() > 1:  # the two samples do not overlap
        return Mass(log_mass, np.inf)
    folds = left[: len(left) // _FOLDS * _FOLDS].reshape(_FOLDS, -1)
    sizes = min(len(left), float(array_stats.ess(folds, method="mean"))), len(right)
    variance = sum(x.var() / x.mean() ** 2 / n for x, n in zip((left, right), sizes, strict=True))
    # Draws that have not mixed may lack a part of the region, which the terms cannot show.
    quarters = draws[: folds.size].T.reshape(-1, *folds.shape)
    unmixed = 2 * max(rhat_of(quarters).max() - 1.03, 0)
    return Mass(log_mass, float(np.sqrt(variance + unmixed**2)))


def sounded(mode: Mode, density: LogDensity, rng: np.random.Generator) -> Mass:
    """A rough mass for a region without draws, by importance sampling around its peak."""
    z = rng.normal(size=(_FOLDS * _FEWEST_PROPOSALS, len(mode.position)))
    volume = np.linalg.slogdet(mode.root)[1] if mode.root.ndim == 2 else np.log(mode.root).sum()
    logs = density(mode.displaced(z)) + volume + (z**2 + np.log(2 * np.pi)).sum(1) / 2
    total = logsumexp(logs)
    if not np.isfinite(total):
        return Mass(-np.inf, 0.0)
    return Mass(total - np.log(len(z)), float(np.linalg.norm(np.exp(logs - total))))
