"""Modes and curvature by finite differences.

A likelihood call on long data costs about the same for one point as for hundreds, so all starts
climb together, and a whole gradient or line search is one call.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type LogDensity = Callable[[np.ndarray], np.ndarray]

MAX_ITERATIONS = 200
STEP_LENGTHS = 2.0 ** np.array([-20, -14, -10, -7, -5, -4, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 5])
# A mode this far below the best, in log density, is not worth reaching.
HOPELESS = 20.0


class Mode(NamedTuple):
    """A (d,) point, its log density, and (d,) difference steps that suit its curvature."""

    point: np.ndarray
    height: float
    spacing: np.ndarray


def climb(log_density: LogDensity, starts: np.ndarray) -> list[Mode]:
    """Run L-BFGS from (S, d) starts; return where the feasible ones end, highest first."""
    z, height = starts.copy(), log_density(starts)
    d = z.shape[1]
    spacing = np.full(z.shape, 1e-4)
    trails: list[deque] = [deque(maxlen=30) for _ in z]
    history = [height.copy()]
    active = np.flatnonzero(np.isfinite(height))
    for _ in range(MAX_ITERATIONS):
        if not active.size:
            break
        h = spacing[active]
        probes = z[active, None] + np.vstack([np.eye(d), -np.eye(d)]) * h[:, None]
        rise = log_density(probes.reshape(-1, d)).reshape(-1, 2, d) - height[active, None, None]
        up, down = np.where(np.isfinite(rise), rise, -1.0).transpose(1, 0, 2)
        gradient = (up - down) / (2 * h)
        # The floor caps the step where the density is nearly linear, as in a logit's tail.
        curvature = np.maximum(abs(up + down) / h**2, abs(gradient) / 2 + 1e-8)
        spacing[active] = np.minimum(0.02 / np.sqrt(curvature), 0.02)
        directions = np.zeros_like(gradient)
        # Under a vague prior the first differences can straddle a whole mode. Such a start waits
        # for a finer gradient, or it might jump to another mode.
        for k in np.flatnonzero((h < 50 * spacing[active]).all(axis=1)):
            trails[active[k]].append((z[active[k]].copy(), gradient[k]))
            directions[k] = _direction(trails[active[k]], curvature[k])
        trials = z[active, None] + STEP_LENGTHS[:, None] * directions[:, None]
        heights = log_density(trials.reshape(-1, d)).reshape(len(active), -1)
        for i, points, values in zip(active, trials, heights, strict=True):
            if values.max() > height[i]:
                z[i], height[i] = points[values.argmax()], values.max()
            else:
                trails[i].clear()
        history.append(height.copy())
        if len(history) > 4:
            gain, behind = (height - history[-4])[active], height.max() - height[active]
            active = active[(gain > 2e-3) & (10 * gain > behind - HOPELESS)]
    ranked = [i for i in np.argsort(-height) if np.isfinite(height[i])]
    return [Mode(z[i], height[i], spacing[i]) for i in ranked]


def _direction(trail: deque, curvature: np.ndarray) -> np.ndarray:
    """Apply the two-loop recursion to a trail of (point, gradient), from a diagonal Hessian."""
    points, gradients = np.array(trail).transpose(1, 0, 2)
    changes = zip(np.diff(points, axis=0), -np.diff(gradients, axis=0), strict=True)
    pairs = [(s, y) for s, y in changes if s @ y > 1e-10]
    direction, shares = gradients[-1].copy(), []
    for s, y in reversed(pairs):
        shares.append(s @ direction / (s @ y))
        direction -= shares[-1] * y
    direction /= curvature
    for s, y in pairs:
        direction += s * (shares.pop() - y @ direction / (s @ y))
    return direction


def precision(log_density: LogDensity, mode: Mode) -> np.ndarray | None:
    """Return minus the (d, d) Hessian made positive definite, or None if it is unusable."""
    d = len(mode.point)
    i, j = np.triu_indices(d, 1)
    axes = np.diag(mode.spacing)
    offsets = np.vstack([axes, axes[i] + axes[j]])
    values = log_density(mode.point + np.vstack([offsets, -offsets]))
    fall = 2 * mode.height - values.reshape(2, -1).sum(axis=0)
    if not (np.isfinite(fall).all() and fall[:d].all()):
        return None
    matrix = np.diag(fall[:d])
    matrix[i, j] = matrix[j, i] = (fall[d:] - fall[i] - fall[j]) / 2
    size = np.sqrt(abs(fall[:d]))
    # A flat or saddle direction only makes the proposal poorer, which the weights will show.
    roots, vectors = np.linalg.eigh(matrix / np.outer(size, size))
    size /= mode.spacing
    return (vectors * abs(roots).clip(1e-6)) @ vectors.T * np.outer(size, size)
