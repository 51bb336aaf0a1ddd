"""Independence Metropolis, for posteriors that long data has made nearly normal.

It needs one density a proposal where NUTS needs about ten gradients a draw. Its chains have the
exact posterior as their law whatever the proposal, and are used only if they are seen to mix.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, softmax

from ..priors.parameter import Values
from .bridge import Stretch
from .diagnosis import rhat_of
from .settings import Settings
from .starts import Mode

type Heights = Callable[[np.ndarray], np.ndarray]
"""The log density at positions (D, n)."""

_SCORES = np.linspace(-4, 4, 33)
_LAST_FALL, _MOST_PROBES = 6.0, 7
_FALL_OF_TAILS, _TAIL_POWER = (
    3.0,
    0.6,
)  # past that fall, the proposal's log density falls more slowly
_PILOT = 200
_MOST_THINNING = 8
_WANTED_SHARE = 0.25  # the least ESS of any coordinate, over the number of draws
_HEAVIEST = 0.01  # the share of all importance weight that one proposal may have


class Proposal(NamedTuple):
    """Independent along the axes of a mode's normal approximation, and shaped to the profiles."""

    mode: Mode
    stretch: Stretch

    @classmethod
    def at(cls, mode: Mode, heights: Heights) -> Self:
        n, mode = len(mode.position), _longest_tail_first(mode, heights)
        directions, reach = np.vstack([-np.eye(n), np.eye(n)]), np.full(2 * n, 1.6)
        probes = [[(0.0, 0.0)] for _ in directions]
        active = np.arange(2 * n)
        for _ in range(_MOST_PROBES):
            falls = mode.logp - heights(mode.displaced(directions[active] * reach[active, None]))
            falls = np.nan_to_num(falls, nan=np.inf).clip(1e-3, 200)
            for i, fall in zip(active, falls, strict=True):
                probes[i].append((reach[i], fall))
            # Beside a cliff the next probe steps back, and otherwise it goes on.
            cliff = (falls > _LAST_FALL) & (reach[active] == 1.6)
            reach[active] *= np.where(cliff, 0.45, 2.3)
            if not len(active := active[cliff | ((falls < _LAST_FALL) & (reach[active] > 2))]):
                break
        knots = [_quantiles(probes[i], probes[n + i]) for i in range(n)]
        return cls(mode, Stretch(_SCORES, np.transpose(knots)))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and their log density up to a constant."""
        scores = rng.normal(size=(size, len(self.mode.position)))
        z = self.stretch.of_scores(scores)
        return self.mode.displaced(z), self.stretch.to_scores(z)[1] - np.square(scores).sum(1) / 2


def _longest_tail_first(mode: Mode, heights: Heights) -> Mode:
    """The same approximation with triangular axes, so that a long tail has one to itself."""
    sds = np.linalg.norm(mode.root, axis=1)
    correlation = (mode.root / sds[:, None]) @ (mode.root / sds[:, None]).T
    steps = 2.5 * correlation * sds
    order = np.argsort(-heights(mode.position + np.vstack([steps, -steps])).reshape(2, -1).max(0))
    root = np.empty_like(correlation)
    root[order] = np.linalg.qr((mode.root / sds[:, None])[order].T, mode="r").T
    return mode._replace(root=sds[:, None] * root)


def _quantiles(below: list[tuple[float, float]], above: list[tuple[float, float]]) -> np.ndarray:
    """At `_SCORES`, of a density with these falls in its log at these distances on each side.

    The root of the fall is interpolated, which is exact for a normal density.
    """
    grids, logs = [], []
    for sign, probes in ((-1, below), (1, above)):
        reach, falls = np.transpose(sorted(probes))
        roots = np.maximum.accumulate(np.sqrt(falls))
        reach, roots = np.append(reach, 4 * reach[-1]), np.append(roots, 2.5 * roots[-1] + 1)
        grid = np.interp(np.linspace(0, len(reach) - 1, 400), range(len(reach)), reach)[1:]
        falls = np.interp(grid, reach, roots) ** 2
        grids.append(sign * grid[::sign])
        logs.append(
            -np.minimum(falls, _FALL_OF_TAILS + _TAIL_POWER * (falls - _FALL_OF_TAILS))[::sign]
        )
    grid = np.concatenate(grids)
    mass = np.exp(np.concatenate(logs)) * np.gradient(grid)
    shares = (mass.cumsum() - mass / 2) / mass.sum()
    return np.interp(_SCORES, ndtri(shares.clip(1e-15, 1 - 1e-15)), grid) + 1e-9 * _SCORES


def independent_chains(
    mode: Mode, heights: Heights, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, Values] | None:
    """Positions (chains, draws, n) and statistics (chains, draws); None if they do not mix."""
    proposal, shape = Proposal.at(mode, heights), (settings.chains, settings.draws)

    def proposed(length: int) -> list[np.ndarray]:
        positions, density = proposal.draw(settings.chains * length, rng)
        logp = np.nan_to_num(heights(positions), nan=-np.inf, neginf=-np.inf)
        return [
            x.reshape(shape[0], length, *x.shape[1:]) for x in (positions, logp, logp - density)
        ]

    # The pilot is each chain's warm-up.
    warm_up = -(-_PILOT // settings.chains)
    positions, logp, weights = proposed(warm_up)
    thinning = 0
    while (needed := max(_thinning_for(weights), thinning + 1)) <= _MOST_THINNING:
        more = proposed((needed - thinning) * settings.draws)
        positions, logp, weights = map(
            np.hstack, zip((positions, logp, weights), more, strict=True)
        )
        thinning, held = needed, _walked(weights, rng)
        moved = (held == np.arange(held.shape[1]))[:, warm_up:].reshape(*shape, thinning).mean(-1)
        kept = np.arange(shape[0])[:, None], held[:, warm_up + thinning - 1 :: thinning]
        if _has_mixed(positions[kept], weights):
            return positions[kept], {
                "lp": logp[kept],
                "acceptance_rate": moved,
                "diverging": np.zeros(shape, bool),
            }
    return None


def _thinning_for(log_weights: np.ndarray) -> int:
    """The proposals to a draw that should give the wanted share, by the spread of the weights."""
    if not np.isfinite(log_weights).any():
        return _MOST_THINNING + 1
    share = 1 / np.square(softmax(log_weights)).sum() / log_weights.size
    return int(np.ceil(1.3 * _WANTED_SHARE * (2 - share) / share))


def _walked(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each chain and step, the proposal that it then holds."""
    held = np.empty(log_weights.shape, int)
    bars = log_weights + rng.standard_exponential(log_weights.shape)
    for chain, (weights, bar) in enumerate(zip(log_weights.tolist(), bars.tolist(), strict=True)):
        at = 0
        for step, reach in enumerate(bar):
            held[chain, step] = at = step if reach >= weights[at] else at
    return held


def _has_mixed(positions: np.ndarray, log_weights: np.ndarray) -> bool:
    from arviz_stats.base import array_stats

    draws, n = np.moveaxis(positions, -1, 0), positions[..., 0].size
    if softmax(log_weights).max() > max(_HEAVIEST, 30 / log_weights.size):
        return False
    bulk = array_stats.ess(draws, method="bulk").min()
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min()
    share = _WANTED_SHARE * 1.1  # the reported parameters are other functions of the same draws
    return bool(bulk > share * n and tail > share * n / 2 and rhat_of(draws).max() < 1 + 32 / n)
