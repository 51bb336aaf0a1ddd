"""The Markov chain whose states are seen."""

from dataclasses import dataclass, field
from typing import Any

from ..data import VALUE, check_labels, read, read_counts
from ..data.aligned import Labels
from ..emissions.known import KnownStates
from ..inference.problem import Problem
from ..inference.process import Process
from ..inference.settings import Settings
from ..priors.dirichlet import Dirichlet
from ..results.fit import Fit
from .model import Model


@dataclass(frozen=True, eq=False)
class MarkovChain(Model):
    """A Markov chain on observed states.

    Parameters
    ----------
    transition : Dirichlet
        The prior on the transition matrix. Flat by default.
    states : labels, optional
        Every possible state, in order. By default those in the data, sorted.
    initial : Dirichlet, probabilities or "stationary", optional
        By default the model conditions on each sequence's first seen state.

    Examples
    --------
    >>> fit = MarkovChain().fit(["sun", "sun", "rain", "sun"], random_seed=1)
    >>> fit.idata.posterior["transition"].dims
    ('chain', 'draw', 'from_state', 'to_state')
    """

    transition: Any = field(default_factory=Dirichlet)
    states: Any = None
    initial: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.states is not None:
            object.__setattr__(self, "states", check_labels(self.states, "states"))

    def fit_counts(self, counts: Any, **settings: Any) -> Fit:
        """Draw from the posterior given counts of moves, with the sampler keywords of `fit`.

        Parameters
        ----------
        counts : (K, K) array or labelled DataFrame
            Rows are origins.

        Examples
        --------
        >>> MarkovChain(states=["sun", "rain"]).fit_counts([[9, 1], [2, 3]]).states
        ('sun', 'rain')
        """
        if self.initial is not None:
            raise ValueError(
                "Counts of moves say nothing about first states. Leave out initial=, or fit the "
                "sequences themselves."
            )
        table, states = read_counts(counts, self.states)
        return self._fitted(Problem.of_counts(self._observed(states), table), Settings(**settings))

    def _problem(self, data: Any, **columns: Any) -> Problem:
        sequences = read(data, **columns)
        states = sequences.labels(VALUE, self.states).labels
        return Problem.of_sequences(self._observed(states), sequences)

    def _observed(self, states: Labels) -> Process:
        return self._process(states, (KnownStates(VALUE, states),), hidden=False)
