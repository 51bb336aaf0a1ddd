"""Which sampler runs the chains, and how carefully."""

from dataclasses import replace

import numpy as np
from tqdm import tqdm

from ..priors.parameter import Values
from .density import Density
from .independence import independent_chains
from .nuts import run_chains
from .settings import Settings
from .starts import Mode

_COSTLY = 150_000  # operations in a gradient; below it NUTS takes under a second
_FEWEST_TO_JUDGE = 100


class Chains:
    """Runs chains. Unless `target_accept` is given, divergences lead to a more careful run."""

    def __init__(
        self, density: Density, target_accept: float | None, rng: np.random.Generator, bar: tqdm
    ) -> None:
        self._density, self._rng, self._bar = density, rng, bar
        self.method = "nuts"
        self.target_accept, self._may_rise = target_accept or 0.8, target_accept is None

    def independent(self, mode: Mode, how: Settings) -> tuple[np.ndarray, Values] | None:
        """Chains of independence Metropolis, if they are worth trying and they mix."""
        if not (how.method == "auto" and mode.root.ndim == 2 and how.draws >= _FEWEST_TO_JUDGE):
            return None
        if self._density.program.work < _COSTLY:
            return None

        def heights(positions: np.ndarray) -> np.ndarray:
            self._bar.total += len(positions)
            return self._density.heights(positions, how.cores, self._bar.update)

        if found := independent_chains(mode, heights, how, self._rng.spawn(1)[0]):
            self.method = "metropolis"
        return found

    def __call__(self, modes: list[Mode], how: Settings) -> tuple[np.ndarray, Values]:
        self._bar.total += len(modes) * (how.tune + how.draws)
        how = replace(how, target_accept=self.target_accept)
        positions, statistics = run_chains(self._density, modes, how, self._rng, self._bar.update)
        too_many = 1e-3 if self._density.program.work < 10 * _COSTLY else 1e-2
        if self._may_rise and statistics["diverging"].mean() >= too_many:
            self.target_accept, self._may_rise = 0.95, False
            return self(modes, how)
        return positions, statistics
