"""The hidden Markov model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..data import check_labels
from ..data.limits import whole_number
from ..emissions.categorical import Categorical
from ..emissions.channel import Emission
from ..priors.dirichlet import Dirichlet
from ..priors.named import Stated
from .model import Model

MAX_HIDDEN_STATES = 256


@dataclass(frozen=True, eq=False)
class HMM(Model):
    """A hidden Markov model.

    Parameters
    ----------
    states : int or labels
        The number of hidden states, or their names.
    emission : a family from `bayesmarkov.emissions`, or a dict of them by column
        Categorical by default. The channels of a dict are independent given the
        state; a tuple of columns is one vector.
    transition : Dirichlet, a fixed matrix, or a model from `bayesmarkov.transitions`
        The prior on the transitions. The default lets states persist.
    initial : Dirichlet, probabilities, a Formula or "stationary"
        The distribution of each sequence's first state. Estimated by default.

    Examples
    --------
    >>> model = HMM(3, transition=Dirichlet(1.0, sticky=5), initial="stationary")
    >>> model.states
    (0, 1, 2)
    """

    states: Stated
    emission: Stated = field(default_factory=Categorical)
    transition: Stated = field(default_factory=Dirichlet)
    initial: Stated = field(default_factory=Dirichlet)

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
        emission = self.emission
        if _is_by_column(emission):
            emission = {key: _as_emission(x) for key, x in emission.items()}
        else:
            emission = _as_emission(emission)
        object.__setattr__(self, "emission", emission)
        if self.initial is None:
            raise ValueError("initial must be a bm.Dirichlet, probabilities or 'stationary'.")


def _is_by_column(emission: Stated) -> bool:
    """A dict of dicts is a matrix by state and symbol."""
    return isinstance(emission, Mapping) and not all(isinstance(x, dict) for x in emission.values())


def _as_emission(given: Stated) -> Emission:
    if isinstance(given, str):
        raise ValueError(
            f"An emission must be a family such as bm.emissions.Normal(), not {given!r}."
        )
    return given if isinstance(given, Emission) else Categorical(given)
