"""Climbing the likelihood from the posterior's draws, where no closed form gives its maximum."""

from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from ..binding.likelihood import Likelihood
from ..binding.pivot import Pivot
from ..binding.symmetry import Symmetry, permuted
from ..priors.parameter import Values
from .chart import Chart
from .surface import Point, Surface

_MOST_DRAWS = 200
_FROM_DRAWS, _FRESH_PER_STATE, _MOST_FRESH = 5, 4, 16
_ROUGH, _FINE = 1e-2, 1e-6  # the gradient at which a climb ends, per standard error
_SAME_HEIGHT = 1e-3
_LARGEST_HESSIAN = 300
# How far a logged coordinate lies from every start. Past the limit, rounding in log gamma would
# make false peaks.
_FAR, _LIMIT = np.log(1e3), np.log(1e6)
_FEWEST_STEPS = 10  # a state with fewer can peak on observations that are close by chance


class Collapse(Exception):
    """The likelihood rose without bound along the coordinate ``args[0]``."""


class Ascent:
    """Climbs of one likelihood. `draws` (D, ...) give the starts, the units and the labels."""

    def __init__(self, likelihood: Likelihood, draws: Values) -> None:
        model, rng = likelihood.model, np.random.default_rng(0)
        self.likelihood, self.chart = likelihood, Chart(model)
        self.surface = Surface(likelihood, self.chart)
        n_draws = len(draws[model.unknowns[0].name])
        kept = np.unique(np.arange(_MOST_DRAWS) * n_draws // _MOST_DRAWS)
        self.draws = {p.name: draws[p.name][kept] for p in model.unknowns}
        self.positions = self.chart.positions(self.draws)
        self.centre = np.median(self.positions, axis=0)
        starts = [likelihood.start(rng) for _ in range(_MOST_FRESH)]
        self._fresh = self.chart.positions({k: np.stack([x[k] for x in starts]) for k in starts[0]})
        # About a standard error. A firm prior, or having few draws, makes theirs too small.
        least = self._fresh.std(0) / np.sqrt(max(likelihood.encoded.scored.sum(), 10))
        scale = np.maximum(self.positions.std(0), least)
        self.scale = np.where(scale > 1e-12 * np.abs(self.centre) + 1e-100, scale, 0.1)
        every, margin = (
            np.vstack([self.positions, self._fresh]),
            np.where(self.chart.logs, 0, np.inf),
        )
        self._low, self._high = every.min(0) - margin, every.max(0) + margin

    def some_draws(self, n: int) -> np.ndarray:
        return self.positions[np.unique(np.arange(n) * len(self.positions) // n)]

    def values(self, position: np.ndarray) -> Values:
        """Angles are on the same turn of the circle as the draws."""
        periods = self.chart.periods
        turns = np.round((position - self.centre) / np.where(periods > 0, periods, np.inf))
        return self.chart.values(np, position - turns * periods)

    def is_spurious(self, peak: Point) -> bool:
        return self.chart.can_collapse and peak.fewest < _FEWEST_STEPS

    def nearest_peak(self, start: np.ndarray, most_steps: int = 500) -> Point:
        """Roughly. Raises `Collapse` if there is none."""
        # The gradient of a square is 0 at 0, where a climb would stay.
        start = np.where(self.chart.squared, np.maximum(start, 0.1 * self.scale), start)
        peak = self._climb(self.surface(start), self.scale, _ROUGH, most_steps)
        # A climb can stall in the funnel that leads to a collapse.
        return self._refined(peak) if self._narrowed(peak).max() > _FAR else peak

    def highest_peak(self) -> tuple[Point, bool]:
        """The best interior maximum, and whether some climb found no bound.

        Raises `Collapse` if every climb from the posterior does.
        """
        hidden, peaks, collapses = bool(self.likelihood.model.emissions), [], []
        for start in [self.centre, *self.some_draws(_FROM_DRAWS if hidden else 1)]:
            try:
                peaks.append(self.nearest_peak(start))
            except Collapse as collapse:
                collapses.append(collapse)
        if not peaks:
            raise collapses[0]
        best = max(peaks, key=lambda peak: (not self.is_spurious(peak), peak.height))
        n_fresh = _FRESH_PER_STATE * len(self.likelihood.model.states) if hidden else 2
        for start in self._fresh[:n_fresh]:
            with suppress(Collapse):
                peak = self.nearest_peak(start)
                if peak.height > best.height + _SAME_HEIGHT and not self.is_spurious(peak):
                    best = peak
        return self._aligned(self._refined(best)), bool(collapses)

    def _narrowed(self, point: Point) -> np.ndarray:
        """How far each spread lies outside the range of the draws and the other starts."""
        outside = np.maximum(self._low - point.position, point.position - self._high)
        return np.where(self.chart.spreads, outside, 0.0)

    def _climb(self, start: Point, root: np.ndarray, slope: float, most_steps: int) -> Point:
        """L-BFGS in z, where the position is ``start + root @ z``; `root` may be a diagonal."""
        multiply, best = np.matmul if root.ndim == 2 else np.multiply, start

        def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            aim = start.position + multiply(root, z)
            position = aim.clip(self._low - _LIMIT, self._high + _LIMIT)
            point, stopped = self.surface(position) if z.any() else start, position != aim
            if point.height > best.height:
                best = point
                # Each observation on which a state narrows adds about 1 to this gradient.
                outward = point.gradient * np.sign(point.position - self.centre) > 0.2
                for coordinate in np.flatnonzero(outward & stopped & self.chart.spreads):
                    raise Collapse(coordinate)
            # A finite wall lets the line search back off by a useful amount.
            loss = min(start.height - point.height, 1e3 + abs(start.height))
            return loss, -multiply(point.gradient * ~stopped, root)

        if np.isfinite(start.height):
            options = {"maxiter": most_steps, "maxcor": 30, "ftol": slope**2 / 100, "gtol": slope}
            minimize(objective, 0 * start.position, jac=True, method="L-BFGS-B", options=options)
        return best

    def _curvatures(self, point: Point, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the likelihood within the span of the columns of `root`, and their directions."""
        step = 1e-4
        moved = [self.surface(point.position + step * shift).gradient for shift in root.T]
        hessian = (point.gradient - np.array(moved)) @ root / step
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        return np.abs(curvatures), root @ axes

    def _refined(self, peak: Point) -> Point:
        """Climb on, in coordinates that are whitened afresh each time, until nothing is gained."""
        root = self.scale if self.chart.size > _LARGEST_HESSIAN else np.diag(self.scale)
        for _ in range(8):
            if root.ndim == 2:
                curvatures, axes = self._curvatures(peak, root)
                root = axes / np.sqrt(np.maximum(curvatures, 0.1))
            before, peak = peak, self._climb(peak, root, _FINE, 1000)
            if not peak.height > before.height + _FINE:
                return peak
        if (moved := self._narrowed(peak)).max() > _FAR:
            raise Collapse(moved.argmax())
        return peak

    def _aligned(self, peak: Point) -> Point:
        """The copy of `peak` whose states are in the order of the draws'."""
        model = self.likelihood.model
        if not model.emissions:
            return peak
        values = {name: x[None] for name, x in self.values(peak.position).items()}
        pivot = Pivot.of(model.features({k: self.draws[k] for k in values}))
        # Priors may tell states apart where the likelihood does not.
        for symmetry in (Symmetry(np.zeros(len(model.states))), self.likelihood.symmetry):
            orders = pivot.nearest(model.features(values), symmetry)[0]
            if (orders == np.arange(orders.size)).all():
                break
            copy = self.surface(self.chart.positions(permuted(values, model.dims, orders))[0])
            if abs(copy.height - peak.height) < _FINE + 1e-12 * abs(peak.height):
                return copy
        return peak

    def runaway(self, peak: Point) -> np.ndarray | None:
        """A shift from `peak` along which the likelihood only levels off, as under separation."""
        # So far beyond every draw and start, the curvature is lost in rounding.
        limitless = peak.position > self._high + _FAR
        shift = self._level_shift(peak, np.flatnonzero(~self.chart.squared & ~limitless))
        return shift if not limitless.any() else limitless + (0.0 if shift is None else shift)

    def _level_shift(self, peak: Point, open_ended: np.ndarray) -> np.ndarray | None:
        if not 0 < len(open_ended) <= _LARGEST_HESSIAN:
            return None
        root = np.zeros((self.chart.size, len(open_ended)))
        root[open_ended, np.arange(len(open_ended))] = self.scale[open_ended]
        curvatures, axes = self._curvatures(peak, root)
        level = axes[:, curvatures < 1e-3]
        travelled = (peak.position - self.centre) / self.scale**2
        shift = level @ (travelled @ level)
        if shift.any():
            onward, *back = (self.surface(peak.position + t * shift).height for t in (0.5, -1, -2))
            if onward > peak.height - _SAME_HEIGHT and min(back) < peak.height - 10 * _SAME_HEIGHT:
                return shift
        return None
