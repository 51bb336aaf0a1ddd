"""Searching for the posterior's modes, so that no chain starts in a poor one."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from ..binding.likelihood import Likelihood
from ..binding.pivot import Pivot
from ..binding.symmetry import permuted
from ..kernels.threads import streamed
from .density import Density

_STARTS_PER_STATE = 32
_FEWEST_IF_ALIKE, _FEWEST_IF_RUGGED = 16, 48
_CONFIRMATIONS = 5  # how often the best mode must be found before the search ends early
_SAME_HEIGHT = 0.05
_WORTH_WEIGHING = 14.0  # how far below the best, in log density, a wider mode might still compete
_COMPETITIVE = np.log(1000)  # Laplace's masses are rough, so even a thousandth gets a chain
_MOST_LEGS, _STEEP = 5, 0.3
_HEAVY = np.log(30)
_LARGEST_HESSIAN = 1000
_UNNOTICED, _MOST_WIDENINGS = 1e-4, 100


class Mode(NamedTuple):
    """A peak and its normal approximation: ``position + root @ z`` for standard normal z."""

    position: np.ndarray
    logp: float
    root: np.ndarray  # (n, n), or (n,) for a diagonal
    log_mass: float

    def displaced(self, z: np.ndarray) -> np.ndarray:
        return self.position + (z @ self.root.T if self.root.ndim == 2 else z * self.root)

    def contains(self, position: np.ndarray) -> bool:
        offset = position - self.position
        z = np.linalg.solve(self.root, offset) if self.root.ndim == 2 else offset / self.root
        return bool(z @ z < 4)


class _Peak(NamedTuple):
    position: np.ndarray
    logp: float


def competitive_modes(
    likelihood: Likelihood,
    density: Density,
    rng: np.random.Generator,
    cores: int | None,
    tick: Callable[[], object],
    rough: tuple[Likelihood, Density] | None = None,
) -> list[Mode]:
    """The distinct modes that may hold a share of the posterior, heaviest first.

    `rough` is the same model on a part of the data, where the search may be enough.
    """
    search = _Search(likelihood, density, rng)
    if not (rough and search.refine(_Search(*rough, rng).run(cores, tick))):
        search.run(cores, tick)
    if not search.modes:
        raise ValueError(
            "The posterior density is zero or undefined at every start tried. Check that the "
            "priors allow values that could have produced the data."
        )
    return search.competitive


class _Search:
    def __init__(self, likelihood: Likelihood, density: Density, rng: np.random.Generator) -> None:
        self.likelihood, self.density = likelihood, density
        self.enough = _STARTS_PER_STATE * min(len(likelihood.model.states), 5)
        self.modes: list[Mode] = []
        self._finds: list[int] = []
        self._rng = rng.spawn(1)[0]  # threads draw some starts ahead of need
        self.peaks: list[_Peak] = []

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.array([self._start() for _ in range(_STARTS_PER_STATE)])

    @cached_property
    def scale(self) -> np.ndarray:
        """The spread of the starts carries the parameters' units.

        Where they all agree but for rounding, as on a level that none of them saw, the density
        hardly notices that spread. It is then widened until the density does.
        """
        spread, start = self._firsts.std(0), self._firsts[0]
        scale = np.where(spread > 1e-9 * np.abs(self._firsts).max(0), spread, 1.0)
        height, dull, least = self.density(start)[0], np.arange(len(scale)), _UNNOTICED
        for _ in range(_MOST_WIDENINGS if len(scale) <= _LARGEST_HESSIAN else 0):
            moved = (start + scale[i] * (np.arange(len(scale)) == i) for i in dull)
            changes = np.abs([self.density(x)[0] - height for x in moved])
            dull, least = dull[changes < least], 0.5
            scale[dull] *= 4
        return scale

    def _start(self) -> np.ndarray:
        return self.density.position(self.likelihood.start(self._rng))

    def run(self, cores: int | None, tick: Callable[[], object]) -> Self:
        later = (self._start() for _ in range(_STARTS_PER_STATE, 3 * self.enough))
        peaks, unsorted, root = self.peaks, list[_Peak](), self.scale
        for found in streamed(partial(self.climb, root=root), chain(self._firsts, later), cores):
            peak = self.best_labelling(found)
            if peaks and self.are_one(peaks[0], peak):
                peak = max(peaks[0], peak, key=lambda one: one.logp)
                peaks[:] = [peak if other is peaks[0] else other for other in peaks]
            peaks.append(peak)
            unsorted.append(peak)
            peaks.sort(key=lambda peak: -peak.logp)
            tick()
            confirmed = sum(peak.logp > peaks[0].logp - _SAME_HEIGHT for peak in peaks)
            fewest = _FEWEST_IF_ALIKE if confirmed == len(peaks) else _FEWEST_IF_RUGGED
            if (confirmed >= _CONFIRMATIONS and len(peaks) >= fewest) or len(peaks) >= self.enough:
                self.sort(unsorted)
                if self.is_complete:
                    break
        if np.isfinite(peaks[0].logp):
            self.sort(unsorted + self.rival_labellings(peaks[0]))
        return self

    def refine(self, rough: _Search) -> bool:
        """Climb from the one clear mode of a part of the data, and say if the rest bears it out.

        A regime that the part lacks leaves it with a spare state and so with several modes, or else
        pulls the whole data's peak away from its own.
        """
        if len(rough.competitive) != 1 or (best := rough.competitive[0]).root.ndim == 1:
            return False
        n, times = len(best.position), self.likelihood.data.n_steps / rough.likelihood.data.n_steps
        peaks = [x for x in rough.peaks if np.isfinite(x.logp)]
        # Peaks of one height are copies of each other, with the states in another order.
        rivals = [b.position for a, b in pairwise(peaks) if a.logp - b.logp > _SAME_HEIGHT]
        heights = self.density.heights(np.array([best.position, *rivals]))
        peak = self.climb(best.position, best.root / np.sqrt(times))
        shift = np.linalg.solve(best.root, peak.position - best.position)
        # A rival gains at most about this much when it is fitted to all the data.
        gain = times * (n + _WORTH_WEIGHING)
        if not (shift @ shift < 3 * n + 30 and (heights[1:] + gain < peak.logp).all()):
            return False
        self.scale = rough.scale
        self.modes.append(self.approximate(peak))
        return True

    @property
    def competitive(self) -> list[Mode]:
        modes = sorted(self.modes, key=lambda mode: -mode.log_mass)
        return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _COMPETITIVE]

    def sort(self, peaks: list[_Peak]) -> None:
        """Move `peaks` into `modes`, each as a new one or as one more find of a known one."""
        while peaks:
            peak = max(peaks, key=lambda peak: peak.logp)
            peaks[:] = [other for other in peaks if other is not peak]
            best = max((mode.logp for mode in self.modes), default=-1e300)
            if peak.logp < best - _WORTH_WEIGHING:
                continue
            for i, mode in enumerate(self.modes):
                near = mode.contains(self.aligned(peak.position, mode.position))
                if near or self.are_one(_Peak(mode.position, mode.logp), peak):
                    self._finds[i] += 1
                    break
            else:
                self.modes.append(self.approximate(peak))
                self._finds.append(1)

    @property
    def is_complete(self) -> bool:
        """Where one of several heavy modes was found only rarely, others may not have been."""
        masses = np.array([mode.log_mass for mode in self.modes])
        heavy = np.array(self._finds)[masses > masses.max(initial=-np.inf) - _HEAVY]
        return len(heavy) < 2 or heavy.min() >= _CONFIRMATIONS

    def climb(self, start: np.ndarray, root: np.ndarray | None = None) -> _Peak:
        """At first in the coordinates of `root`, by default those of the starts.

        Where scales differ widely a climb crawls, and goes on in those of the curvature reached.
        """
        root = self.scale if root is None else root
        for _ in range(_MOST_LEGS):
            peak, crawled = self._leg(start, root)
            if not (crawled and np.isfinite(peak.logp)):
                break
            start, root = peak.position, self.approximate(peak).root
        return peak

    def _leg(self, start: np.ndarray, root: np.ndarray) -> tuple[_Peak, bool]:
        frame = Mode(start, 0.0, root, 0.0)
        multiply = np.matmul if frame.root.ndim == 2 else np.multiply

        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            logp, gradient = self.density(frame.displaced(x))
            if not (np.isfinite(logp) and np.isfinite(gradient).all()):
                return 1e100, np.zeros_like(x)
            return -logp, -multiply(gradient, frame.root)

        options = {"maxiter": 120 + len(start), "maxcor": 20, "ftol": 1e-10, "gtol": 1e-3}
        found = minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options=options)
        peak = _Peak(frame.displaced(found.x), -found.fun if found.fun < 1e100 else -np.inf)
        return peak, found.nit == options["maxiter"] or np.abs(found.jac).max() > _STEEP

    def _labellings(self, peak: _Peak) -> Iterator[_Peak]:
        """The same parameters under other labels, where the priors tell labels apart."""
        if not (orders := self.likelihood.other_labellings):
            return
        values = {k: x[0] for k, x in self.density.values(peak.position[None]).items()}
        for order in orders:
            position = self.density.position(permuted(values, self.likelihood.model.dims, order))
            logp = self.density(position)[0]
            if np.isfinite(logp):
                yield _Peak(position, logp)

    def best_labelling(self, peak: _Peak) -> _Peak:
        while True:
            best = max(self._labellings(peak), key=lambda other: other.logp, default=peak)
            if best.logp <= peak.logp + _SAME_HEIGHT:
                return peak
            peak = self.climb(best.position)

    def rival_labellings(self, peak: _Peak) -> list[_Peak]:
        rivals = sorted(self._labellings(peak), key=lambda other: -other.logp)[:24]
        return [self.climb(rival.position) for rival in rivals]

    def aligned(self, position: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The copy of `position`, among those of equal density by symmetry, nearest `target`."""
        model = self.likelihood.model
        values = self.density.values(np.stack([target, position]))
        both = model.features(values)
        order = Pivot.on(both, 0).nearest(both, self.likelihood.symmetry)[0][1]
        if (order == np.arange(len(order))).all():
            return position  # a round trip would lose probabilities that underflow
        return self.density.position(
            permuted({name: x[1] for name, x in values.items()}, model.dims, order)
        )

    def are_one(self, first: _Peak, second: _Peak) -> bool:
        """Whether only a prior's spike at zero parts two peaks.

        Just off the spikes, the straight way between their values then has no valley.
        """
        if not (self.density.has_spikes and abs(first.logp - second.logp) < _WORTH_WEIGHING):
            return False
        ends = np.stack([first.position, self.aligned(second.position, first.position)])
        values = self.density.values(ends)
        near, middle, far = (
            self.density(
                self.density.position({k: a + t * (b - a) for k, (a, b) in values.items()})
            )[0]
            for t in (0.1, 0.5, 0.9)
        )
        return bool(middle > min(near, far) - 1)

    def approximate(self, peak: _Peak) -> Mode:
        if len(peak.position) > _LARGEST_HESSIAN:
            return Mode(*peak, 0.1 * self.scale, peak.logp)
        gradient, rows = self.density(peak.position)[1], []
        for i, axis in enumerate(np.diag(self.scale)):
            step = 1e-5
            for _ in range(2):  # a narrow state needs a step that is small beside its own width
                row = (gradient - self.density(peak.position + step * axis)[1]) * self.scale / step
                if not abs(row[i]) * step**2 > 1e-4:
                    break
                step = 1e-3 / np.sqrt(abs(row[i]))
            rows.append(np.nan_to_num(row, posinf=0, neginf=0))
        units = np.abs(np.diagonal(rows)).clip(1) ** -0.5
        hessian = np.array(rows) * np.outer(units, units)
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        # A flat or wrongly curved direction counts as a few times the spread of the starts.
        widths = np.maximum(np.abs(curvatures), 0.05 * units**2 @ axes**2) ** -0.5
        root = (self.scale * units)[:, None] * (axes * widths) @ axes.T
        return Mode(*peak, root, peak.logp + np.log(widths * units).sum())
