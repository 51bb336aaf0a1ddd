"""An emission as users state it, and as a channel bound to one column of data."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator

import numpy as np

from ..components.component import Component, Index, Inputs, picked
from ..components.formula import columns_of
from ..data import Sequences
from ..data.aligned import Labels
from ..priors.parameter import Values

type Groups = list[np.ndarray] | None
"""For each state, some steps that it might have emitted."""


def seen_steps(y: np.ndarray) -> np.ndarray:
    """The steps of `y` (T, ...) that hold any observation."""
    return np.flatnonzero(~np.isnan(y).reshape(len(y), -1).all(1))


class Emission:
    """The specification of a channel."""

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Further columns of the data that it reads."""
        return columns_of(self)


class Channel(Component):
    """The density of one column under each state.

    Its table is log densities (..., entries, size), and its input `y` is the observations.
    """

    key: Hashable
    labels: Labels | None = None  # of the observations, if they are not numbers
    event_dims: tuple[str, ...] = ()
    discrete = True
    has_masses = False  # whether some values have a probability although it may not be discrete
    vector = False  # whether an observation is several numbers
    location_name = "mean"  # what `location` is, in words
    lags = 0  # how many of its own earlier values an observation depends on

    @abstractmethod
    def recorded(self, data: Sequences) -> np.ndarray:
        """The column (T, ...) as floats with NaN at gaps; labels by their positions."""

    def is_mass(self, data: Sequences) -> np.ndarray:
        """Which entries of `recorded` have a probability, and not a density."""
        return ~np.isnan(self.recorded(data)) & self.discrete

    @abstractmethod
    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        """Under each state, the chances (2, ..., U, K) of a lower and of a higher observation."""

    @abstractmethod
    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draws (D, len(at), ...) of the gaps at steps `at`, given `paths` (D, T) and the data."""

    def marginal_density(
        self, values: Values, grid: np.ndarray, inputs: Inputs, weights: np.ndarray
    ) -> np.ndarray:
        """The density (D, grid, K) of an observation's first number.

        It is summed over the other `inputs`, with `weights` (entries, K).
        """
        if len(inputs) == 1:
            weights = weights.sum(0, keepdims=True)
        points = picked(inputs, np.tile(np.arange(len(weights)), len(grid)))
        points["y"] = np.repeat(grid, len(weights)).astype(inputs["y"].dtype)
        if self.vector:
            first = np.arange(inputs["y"].shape[1]) == 0
            points["y"] = np.where(first, points["y"][:, None], np.nan)
        densities = np.exp(self.table(np, values, points))
        return (densities.reshape(-1, len(grid), *weights.shape) * weights).sum(2)

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        return None

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        """Values from which to search for modes, that suit the steps in `groups` if given."""
        return {}

    def location(self, values: Values) -> np.ndarray | None:
        """The key (..., K) by which exchangeable states are ordered."""
        return None

    def traits(self, values: Values) -> Iterator[tuple[str, np.ndarray]]:
        """Further keys by name, for states that have one location."""
        return iter(())

    def named_states(self, seen: Index) -> np.ndarray:
        """States that the data itself tells apart from all others."""
        return np.zeros(0, int)
