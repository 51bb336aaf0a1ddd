"""The hidden Markov model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data import VALUE, check_labels, read
from ..data.limits import whole_number
from ..emissions import Categorical, Emission
from ..inference.problem import Problem
from ..priors.dirichlet import Dirichlet
from .model import Model

MAX_HIDDEN_STATES = 256


@dataclass(frozen=True, eq=False)
class HMM(Model):
    """A hidden Markov model.

    Parameters
    ----------
    states : int or labels
        The number of hidden states, or their names.
    emission : a family from `bayesmarkov.emissions`
        Categorical with flat priors by default.
    transition : Dirichlet
        The prior on the transition matrix. Flat by default.
    initial : Dirichlet, probabilities or "stationary"
        The distribution of each sequence's first state. Estimated by default.

    Examples
    --------
    >>> model = HMM(3, transition=Dirichlet(1.0, sticky=5), initial="stationary")
    >>> model.states
    (0, 1, 2)
    """

    states: Any
    emission: Any = field(default_factory=Categorical)
    transition: Any = field(default_factory=Dirichlet)
    initial: Any = field(default_factory=Dirichlet)

    def __post_init__(self) -> None:
        super().__post_init__()
        states = self.states
        if isinstance(states, str) or not np.iterable(states):
            states = range(whole_number(states, "The number of states"))
        if len(states) > MAX_HIDDEN_STATES:
            raise ValueError(
                f"{len(states):,} hidden states are past the limit of {MAX_HIDDEN_STATES}. If the "
                "states are observed, use bm.MarkovChain; if this is the data, pass it to fit()."
            )
        object.__setattr__(self, "states", check_labels(states, "states"))
        if not isinstance(self.emission, Emission):
            raise ValueError(
                f"emission must be a family such as bm.emissions.Categorical(), not "
                f"{self.emission!r}."
            )
        if self.initial is None:
            raise ValueError("initial must be a bm.Dirichlet, probabilities or 'stationary'.")

    def _problem(self, data: Any, **columns: Any) -> Problem:
        sequences = read(data, **columns)
        channel = self.emission.bind(sequences, VALUE, self.states, "")
        return Problem.of_sequences(self._process(self.states, (channel,), hidden=True), sequences)
