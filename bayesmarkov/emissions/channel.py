"""An emission as users state it, and as a channel bound to one column of data."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..priors.parameter import Parameter, Values


class Observations(NamedTuple):
    """A column as U distinct observations and an index into them."""

    distinct: np.ndarray  # (U, ...)
    codes: np.ndarray  # (T,) int32, -1 where nothing enters the likelihood
    given: np.ndarray | None = None  # (T,) bool: steps that the model conditions on


class Channel(ABC):
    """Parameters, and the density that they give one column under each state."""

    key: Hashable
    parameters: tuple[Parameter, ...] = ()
    labels: Labels | None = None  # of the observations, if they are not numbers
    event_dims: tuple[str, ...] = ()
    discrete = True
    lags = 0  # how many of its own earlier values an observation depends on

    @property
    def coords(self) -> dict[str, Labels]:
        """Labels along the parameters' dimensions other than states."""
        return {}

    @property
    def derived_dims(self) -> dict[str, tuple[str, ...]]:
        return {}

    def derived(self, xp: Any, values: dict[str, Any]) -> dict[str, Any]:
        """Functions of the parameters that are reported beside them."""
        return {}

    @abstractmethod
    def recorded(self, data: Sequences) -> np.ndarray:
        """The column (T, ...) as floats with NaN at gaps; labels by their positions."""

    @abstractmethod
    def observe(self, data: Sequences) -> Observations: ...

    @abstractmethod
    def build(self, tensors: dict[str, Any], distinct: np.ndarray) -> Any:
        """Log densities (U, K) as a tensor."""

    @abstractmethod
    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        """Log densities (..., U, K) without PyMC."""

    @abstractmethod
    def tails(self, values: Values, distinct: np.ndarray) -> np.ndarray:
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
        self, values: Values, grid: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The density (D, grid, K) of an observation's first number.

        It is summed over whatever else the distinct `rows` hold, with `weights` (rows, K).
        """
        if rows.ndim == 1 or rows.shape[1] == 1:
            points = grid.astype(rows.dtype).reshape(-1, *rows.shape[1:])
            return np.exp(self.log_density(values, points)) * weights.sum(0)
        points = np.repeat(rows[None], len(grid), 0)
        points[..., 0] = grid[:, None]
        densities = np.exp(self.log_density(values, points.reshape(-1, rows.shape[1])))
        return (densities.reshape(-1, len(grid), *weights.shape) * weights).sum(2)

    def propose(
        self, rng: np.random.Generator, seen: Observations, n_states: int
    ) -> list[np.ndarray] | None:
        """For each state, some steps that it might have emitted."""
        return None

    def start(
        self, rng: np.random.Generator, seen: Observations, groups: list[np.ndarray] | None
    ) -> Values:
        """Values from which to search for modes, that suit the steps in `groups` if given."""
        return {}

    def location(self, values: Values) -> np.ndarray | None:
        """The key (..., K) by which exchangeable states are ordered."""
        return None

    def named_states(self, seen: Observations) -> np.ndarray:
        """States that the data itself tells apart from all others."""
        return np.zeros(0, int)


class Emission(ABC):
    """The specification of a channel."""

    vector = False

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Further columns of the data that it reads."""
        return ()

    @abstractmethod
    def bind(self, data: Sequences, key: Hashable, states: Labels, prefix: str) -> Channel:
        """The channel for column `key`, whose parameters' names start with `prefix`."""
