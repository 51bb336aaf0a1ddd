"""Draws from a posterior with several modes, each in proportion to its mass.

Chains start in every mode, and their draws are sorted into the regions of an `Atlas`. Regions with
no valley between them, which the chains cross freely, are one mode. The others are weighed by
bridge sampling, and give the result their share of its draws.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from ..binding.likelihood import Likelihood
from ..binding.pivot import Features, Pivot
from ..binding.relabel import Atlas, Placed, aligning_orders, relabelled
from ..priors.parameter import Values
from .bridge import Mass, bridged, sounded
from .chains import Chains
from .density import Density
from .settings import Settings
from .starts import Mode

MOST_MODES = 10
LARGEST_ERROR = 0.015  # of a probability that counts as established
_WANTED_ERROR = 0.01  # about that of a share of 4,000 independent draws
_NEGLIGIBLE = 0.01  # the mass that may go without draws
_SHORTEST_CHAIN = 1000
_FEWEST_TO_BRIDGE = 200
_FEWEST_TO_WEIGH = 100  # fewer draws are a trial run, which should be quick
_MOST_ROUNDS = 4
_FREE_PASSAGES, _LONGEST_STAY = 20, 30
_THIN_BORDER = 0.03  # the share of a mode's draws near another, under which a valley parts them


class Drawn(NamedTuple):
    """Relabelled values and statistics, chain after chain, and what is known of the modes."""

    values: Values
    statistics: Values
    attrs: dict[str, object]


def weighed_draws(
    likelihood: Likelihood,
    density: Density,
    modes: list[Mode],
    settings: Settings,
    run: Chains,
    rng: np.random.Generator,
) -> Drawn:
    pool = _Pool(likelihood, density, rng, settings.cores)
    n_draws = settings.chains * settings.draws
    rough = softmax([mode.log_mass for mode in modes])
    if len(modes) == 1 or n_draws < _FEWEST_TO_WEIGH:
        pool.extend(
            run.independent(modes[0], settings) or run(modes[:1] * settings.chains, settings)
        )
        drawn, left_out = pool.as_one(np.arange(n_draws)), float(1 - rough[0])
        drawn.attrs.update(modes_weighed=int(left_out <= _NEGLIGIBLE), mass_left_out=left_out)
        return drawn

    modes, left_out = modes[:MOST_MODES], float(rough[MOST_MODES:].sum())
    longer = replace(settings, draws=max(settings.draws, _SHORTEST_CHAIN))
    more = _apportioned(rough[: len(modes)], -(-n_draws // longer.draws) - 1)
    pool.extend(
        run(modes + [m for m, n in zip(modes, more, strict=True) for _ in range(n)], longer)
    )
    for turn in range(1, _MOST_ROUNDS + 1):
        regions = pool.divided(modes)
        modes = regions.modes
        if len(modes) == 1:
            probability, error = np.ones(1), np.zeros(1)
            break
        probability, error = _probabilities(regions.masses())
        sizes = np.bincount(regions.placed.modes, minlength=len(modes))
        wanted = _chains_wanted(probability, error, sizes, n_draws, longer.draws)
        if not wanted.any() or turn == _MOST_ROUNDS:
            break
        # Chains that left their mode while they were tuned get less time to do so.
        for brief in (False, True):
            chosen = wanted * ((sizes < _FEWEST_TO_BRIDGE) == brief) * (1 + 3 * brief)
            if starts := [m for m, n in zip(modes, chosen, strict=True) for _ in range(n)]:
                pool.extend(run(starts, replace(longer, tune=30, draws=250) if brief else longer))
    return regions.composed(probability, error, left_out, settings)


def _apportioned(weights: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that sum to `total`, each within 1 of its share."""
    return np.diff(np.round(np.append(0, weights.cumsum()) / weights.sum() * total)).astype(int)


def _probabilities(masses: list[Mass]) -> tuple[np.ndarray, np.ndarray]:
    """With their standard errors. A mass of unknown error may be wrong by a factor of 20."""
    logs, errors = np.transpose(masses)
    probability = softmax(logs)
    slopes = np.diag(probability) - np.outer(probability, probability)
    return probability, np.linalg.norm(slopes * np.expm1(errors.clip(max=3)), axis=1).clip(max=0.5)


def _chains_wanted(
    probability: np.ndarray, error: np.ndarray, sizes: np.ndarray, n_draws: int, length: int
) -> np.ndarray:
    """For each mode: to fill its share of the draws, and to halve a variance that is too large."""
    lacking = np.ceil((n_draws * probability - 1.02 * sizes - 1) / length).clip(0)
    vague = (error > _WANTED_ERROR) * np.ceil(sizes / length).clip(1, 4)
    return np.maximum(lacking * (probability > _NEGLIGIBLE / 4), vague).astype(int)


class _Pool:
    """All draws so far, chain after chain."""

    def __init__(
        self,
        likelihood: Likelihood,
        density: Density,
        rng: np.random.Generator,
        cores: int | None,
    ) -> None:
        self.model, self.symmetry, self.density = likelihood.model, likelihood.symmetry, density
        self.rng, self.cores = rng, cores
        self._chains: list[tuple[np.ndarray, Values]] = []

    def extend(self, chains: tuple[np.ndarray, Values]) -> None:
        positions, statistics = chains
        for i, own in enumerate(positions):
            self._chains.append((own, {name: x[i] for name, x in statistics.items()}))
        self.positions = np.concatenate([own for own, _ in self._chains])
        self.statistics = {k: np.concatenate([x[k] for _, x in self._chains]) for k in statistics}
        self.chain = np.repeat(range(len(self._chains)), [len(own) for own, _ in self._chains])
        self._wrapped = self.density.values(self.positions)
        self.values = self._unwrapped(self._wrapped)
        self.features = self.model.features(self.values)

    def _unwrapped(self, values: Values) -> Values:
        unknowns = self.model.unknowns
        return {p.name: p.unwrapped(values[p.name], self._wrapped[p.name]) for p in unknowns}

    def features_at(self, positions: np.ndarray) -> Features:
        return self.model.features(self._unwrapped(self.density.values(positions)))

    def as_one(self, picks: np.ndarray) -> Drawn:
        """These draws, as those of the only mode."""
        orders = np.tile(np.arange(len(self.model.states)), (len(picks), 1))
        if self.symmetry.size > 1:
            best = int(self.statistics["lp"][picks].argmax())
            orders = aligning_orders(self.features.take(picks), self.symmetry, best)
        return self.drawn(picks, Placed(np.zeros(len(picks), int), orders), np.ones(1), np.zeros(1))

    def drawn(
        self, picks: np.ndarray, placed: Placed, probability: np.ndarray, error: np.ndarray
    ) -> Drawn:
        values = {name: x[picks] for name, x in self.values.items()}
        return Drawn(
            relabelled(self.model, self.symmetry, values, placed),
            {name: x[picks] for name, x in self.statistics.items()} | {"mode": placed.modes},
            {"mode_probability": probability, "mode_error": error},
        )

    def divided(self, modes: list[Mode]) -> _Regions:
        """The draws by mode. Of modes that the chains pass between freely, the first is kept."""
        roots = Pivot.roots_of(self.features)
        near = (m.displaced(self.rng.normal(size=(200, len(m.position)))) for m in modes)
        with np.errstate(all="ignore"):
            pivots = [Pivot.of(self.features_at(points), roots) for points in near]
        atlas, placed = Atlas(pivots, self.symmetry).settled(self.features)
        while (groups := self._groups(atlas, placed.modes)).max() + 1 < len(modes):
            sizes = np.bincount(placed.modes, minlength=len(modes))
            kept = [np.where(groups == g, sizes, -1).argmax() for g in range(groups.max() + 1)]
            pivots = []
            for g, m in enumerate(kept):
                one = Atlas([atlas.pivots[m]], self.symmetry)
                if (groups == g).sum() > 1:
                    one = one.settled(self.features.take(groups[placed.modes] == g))[0]
                pivots += one.pivots
            modes = [modes[m] for m in kept]
            atlas, placed = Atlas(pivots, self.symmetry).settled(self.features)
        return _Regions(self, modes, atlas, placed)

    def _groups(self, atlas: Atlas, visited: np.ndarray) -> np.ndarray:
        n, within = len(atlas.pivots), self.chain[1:] == self.chain[:-1]
        moves = np.bincount((n * visited[:-1] + visited[1:])[within], minlength=n * n).reshape(n, n)
        sizes = np.bincount(visited, minlength=n)
        passages = np.minimum(moves, moves.T)
        free = passages >= np.maximum(
            _FREE_PASSAGES, np.minimum.outer(sizes, sizes) / _LONGEST_STAY
        )
        if np.triu(free, 1).any():
            apart = np.bincount(visited, atlas.doubtful(self.features), n) < _THIN_BORDER * sizes
            free &= ~np.where(sizes[:, None] < sizes, apart[:, None], apart)
        return connected_components(free)[1]


class _Regions(NamedTuple):
    pool: _Pool
    modes: list[Mode]
    atlas: Atlas
    placed: Placed

    def masses(self) -> list[Mass]:
        return [self._mass(m, self.pool.rng) for m in range(len(self.modes))]

    def _mass(self, m: int, rng: np.random.Generator) -> Mass:
        """Of one labelling of a mode. All have the same, and each mode has as many."""
        pool, mode, mine = self.pool, self.modes[m], np.flatnonzero(self.placed.modes == m)
        orders, counts = np.unique(self.placed.orders[mine], axis=0, return_counts=True)
        if counts.max(initial=0) < _FEWEST_TO_BRIDGE:
            order = self.atlas.place(pool.features_at(mode.position[None])).orders[0]
            return sounded(mode, partial(self._log_density, m, order), rng)
        order = orders[counts.argmax()]
        mine = mine[(self.placed.orders[mine] == order).all(1)]
        heights = pool.statistics["lp"][mine]
        return bridged(
            pool.positions[mine], heights, mode, partial(self._log_density, m, order), rng
        )

    def _log_density(self, m: int, order: np.ndarray, positions: np.ndarray) -> np.ndarray:
        heights = self.pool.density.heights(positions, self.pool.cores)
        if (finite := np.flatnonzero(np.isfinite(heights))).size:
            with np.errstate(all="ignore"):
                placed = self.atlas.place(self.pool.features_at(positions[finite]))
            heights[finite[(placed.modes != m) | (placed.orders != order).any(1)]] = -np.inf
        return np.where(np.isfinite(heights), heights, -np.inf)

    def composed(
        self, probability: np.ndarray, error: np.ndarray, left_out: float, settings: Settings
    ) -> Drawn:
        """Each mode's share of the draws: mixed into every chain only if the shares are sure."""
        pool, n_draws = self.pool, settings.chains * settings.draws
        sizes = np.bincount(self.placed.modes, minlength=len(probability))
        ranked = np.argsort(-probability * (sizes > 0), kind="stable")
        # A mode is listed if it earns a draw, and has at least a quarter of those that it earns.
        earned = n_draws * probability[ranked]
        listed = ranked[((earned >= 1) & (4 * sizes[ranked] >= earned)) | (ranked == ranked[0])]
        left_out += (1 - left_out) * float(np.delete(probability, listed).sum())
        sure = bool(error.max() <= LARGEST_ERROR and left_out <= _NEGLIGIBLE)
        attrs = {"modes_weighed": int(sure), "mass_left_out": left_out}
        probability, error = probability[listed] / probability[listed].sum(), error[listed]
        counts = _apportioned(probability, n_draws)
        modes = np.repeat(np.arange(len(listed)), counts)
        if sure:
            modes = pool.rng.permuted(modes.reshape(-1, settings.chains).T, axis=1).ravel()
        picks = np.empty(n_draws, int)
        for i, m in enumerate(listed):
            own = np.flatnonzero(self.placed.modes == m)
            picks[modes == i] = own[np.arange(counts[i]) * len(own) // max(counts[i], 1)]
        if len(listed) == 1:
            drawn = pool.as_one(picks)
        else:
            drawn = pool.drawn(picks, Placed(modes, self.placed.orders[picks]), probability, error)
        return drawn._replace(attrs=drawn.attrs | attrs)
