"""A column that shows the state itself, wherever it has no gap."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..priors.parameter import Values
from .channel import Channel, Observations


class KnownStates(Channel):
    def __init__(self, key: Hashable, states: Labels) -> None:
        self.key, self.states = key, states

    def observe(self, data: Sequences) -> Observations:
        return Observations(np.arange(len(self.states)), data.labels(self.key, self.states).codes)

    def build(self, distinct: np.ndarray) -> Any:
        return self.log_density({}, distinct)

    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        return np.where(distinct[:, None] == np.arange(len(self.states)), 0.0, -np.inf)

    def named_states(self, seen: Observations) -> np.ndarray:
        return np.unique(seen.codes[seen.codes >= 0])
