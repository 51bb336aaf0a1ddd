"""Coordinate-wise maps that make a skewed density close to a standard normal.

The logit of a rare move has one long tail and one cliff. No elliptical proposal fits that, and
the losses multiply over coordinates, so proposals live in warped coordinates instead.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator, make_interp_spline
from scipy.special import ndtr, ndtri

from .modes import LogDensity, Mode

SCORES = np.linspace(-3.5, 3.5, 57)
SCORE_STEP = SCORES[1] - SCORES[0]
# Profiles are taken at the sinh of this grid: finely near the mode, yet out to 2,000 units.
GRID = np.linspace(-8.4, 8.4, 57)


@dataclass(frozen=True, eq=False)
class Warp:
    """A piecewise-linear map between normal scores and (d, len(SCORES)) quantiles."""

    knots: np.ndarray

    def from_scores(self, x: np.ndarray) -> np.ndarray:
        """Map (B, d) scores to points, continuing the end segments outwards."""
        position = (x - SCORES[0]) / SCORE_STEP
        cell = position.clip(0, len(SCORES) - 2).astype(int)
        low, width = self._segments(cell)
        return low + (position - cell) * width

    def to_scores(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (B, d) points to scores, with the (B,) log Jacobian of that map."""
        cell = np.column_stack(
            [np.searchsorted(k[1:-1], column) for k, column in zip(self.knots, z.T, strict=True)]
        )
        low, width = self._segments(cell)
        x = SCORES[0] + (cell + (z - low) / width) * SCORE_STEP
        return x, np.log(SCORE_STEP / width).sum(axis=1)

    def _segments(self, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flat = cell + len(SCORES) * np.arange(len(self.knots))
        low = self.knots.take(flat)
        return low, self.knots.take(flat + 1) - low


def prior_warp(log_prior: LogDensity, mode: Mode) -> Warp:
    """Return the warp under which a prior with independent coordinates is standard normal."""
    unit = mode.spacing * 50
    points = _axis_points(mode.point, unit)
    profiles = log_prior(points.reshape(-1, len(unit))).reshape(len(unit), -1)
    return Warp(mode.point[:, None] + unit[:, None] * np.array([_quantiles(p) for p in profiles]))


def mode_warp(
    log_density: LogDensity, log_prior: LogDensity, mode: Mode, precision: np.ndarray
) -> Warp:
    """Approximate the marginals around a mode from profiles along the axes.

    A profile is a conditional density, and so too narrow. Tempering its likelihood widens it to
    the marginal variance, and leaves the prior in charge of any tail where the data say nothing.
    """
    d, middle = len(mode.point), len(GRID) // 2
    sd = np.sqrt(np.diag(np.linalg.inv(precision)))
    unit = np.minimum(sd, 1)
    points = _axis_points(mode.point, unit)
    prior = log_prior(points.reshape(-1, d)).reshape(d, -1)
    offset = unit[:, None] * np.sinh(GRID)
    # Far points matter only while the prior has mass there, and they slow the likelihood.
    wanted = (abs(offset) < 12 * unit[:, None]) | (prior > prior[:, [middle]] - 30)
    density = np.full(prior.shape, -np.inf)
    density[wanted] = log_density(points[wanted])

    h = offset[:, middle + 1]
    left, centre, right = prior[:, middle - 1 : middle + 2].T
    prior_slope, prior_curvature = (right - left) / (2 * h), (2 * centre - left - right) / h**2
    # A steep prior balances a steep likelihood: tempering only one would move the mode far.
    keep = (abs(prior_slope) * sd < 2) & (prior_curvature * sd**2 < 0.99)
    kept = np.where(keep, prior_curvature, 0)
    power = (sd**-2 - kept) / (np.diag(precision) - kept)
    profiles = power[:, None] * density + np.where(keep[:, None], (1 - power[:, None]) * prior, 0)
    return Warp(mode.point[:, None] + unit[:, None] * np.array([_quantiles(p) for p in profiles]))


def sample_warp(z: np.ndarray) -> Warp:
    """Return the warp under which each column of (B, d) points is about standard normal."""
    coarse = np.linspace(-2.4, 2.4, 7)
    knots = np.quantile(z, ndtr(coarse), axis=0) + 1e-3 * z.std(axis=0) * coarse[:, None]
    return Warp(make_interp_spline(coarse, knots, k=1)(SCORES).T.copy())


def _axis_points(centre: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Return (d, len(GRID), d) points that leave the centre along one axis each."""
    return centre + np.sinh(GRID)[:, None] * np.diag(unit)[:, None, :]


def _quantiles(profile: np.ndarray) -> np.ndarray:
    """Return quantiles at SCORES, relative to the mode, of a log density given on the grid."""
    profile = np.fmax(profile - np.nanmax(profile), -200)
    fine = np.linspace(GRID[0], GRID[-1], 2241)
    log_density = PchipInterpolator(GRID, profile)(fine)
    mass = np.exp(log_density) * np.cosh(fine)
    below = np.cumsum(mass) - mass / 2
    scores = ndtri((below / mass.sum()).clip(1e-12, 1 - 1e-12))
    return np.interp(SCORES, scores, np.sinh(fine))
