"""The Markov chain whose states are seen."""

from dataclasses import dataclass, field
from typing import Any

from ..data import VALUE, Sequences, check_labels, read_counts
from ..data.aligned import Labels
from ..data.lazy import Counts, count_lazily
from ..data.limits import FEWER_DRAWS, require_room, whole_number
from ..data.missing import missing_codes
from ..emissions.known import KnownStates
from ..inference.problem import Problem
from ..inference.process import Process
from ..inference.settings import Settings
from ..priors.dirichlet import Dirichlet
from ..results.fit import Fit
from .model import Model, warned


@dataclass(frozen=True, eq=False)
class MarkovChain(Model):
    """A Markov chain on observed states.

    Parameters
    ----------
    transition : Dirichlet, or a model from `bayesmarkov.transitions`
        The prior on the transitions. Flat by default.
    states : labels, optional
        Every possible state, in order. By default those in the data, sorted.
    order : int
        How many earlier states the next depends on; 0 makes the steps independent. A prior's
        rows are then contexts, or states that stand for every context that ends in them.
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
    order: int = 1
    initial: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.states is not None:
            object.__setattr__(self, "states", check_labels(self.states, "states"))
        object.__setattr__(self, "order", whole_number(self.order, "order", least=0))
        if self.order != 1 and (
            self.initial is not None or not isinstance(self.transition, Dirichlet)
        ):
            raise ValueError(f"order={self.order} takes a bm.Dirichlet prior and no initial=.")

    def fit_counts(self, counts: Any, *, missing: object = None, **settings: Any) -> Fit:
        """Draw from the posterior given counts of moves, with the sampler keywords of `fit`.

        Parameters
        ----------
        counts : (K, K) array or labelled DataFrame
            Rows are origins.
        missing : value or list of values, optional
            Labels that stand for gaps, as in `fit`. Their rows and columns are left out.

        Examples
        --------
        >>> MarkovChain(states=["sun", "rain"]).fit_counts([[9, 1], [2, 3]]).states
        ('sun', 'rain')
        """
        if not self._needs_only_counts:
            raise ValueError(
                "Counts of moves say nothing about first states, contexts, times or covariates. "
                "Leave out initial=, order= and such transitions, or fit the sequences themselves."
            )
        codes = missing_codes(missing)
        problem = self.problem_of_counts(Counts(*read_counts(counts, self.states, codes)))
        keywords = {} if codes is None else {"missing": codes}
        return warned(*self._fitted(problem, keywords, Settings.of(settings)))

    @property
    def _needs_only_counts(self) -> bool:
        plain = not self.irregular and not self.transition_columns
        return plain and self.initial is None and self.order == 1

    def problem_of_counts(self, counts: Counts) -> Problem:
        return Problem.of_counts(self._chain(None, None, counts.states), counts)

    def _problem(self, data: Any, n_draws: int = 1, /, **columns: Any) -> Problem:
        countable = self._needs_only_counts and "known_state" not in columns
        if countable and (counts := count_lazily(data, self.states, **columns)) is not None:
            return self.problem_of_counts(counts)
        return super()._problem(data, n_draws, **columns)

    def bind(self, data: Sequences, n_draws: int = 1) -> Process:
        codes, states = data.labels(VALUE, self.states)
        shape = n_draws, len(states) if self.order else 1, len(states)
        require_room(shape, "The draws of transition", FEWER_DRAWS)
        return self._chain(data, codes, states)

    def _chain(self, data: Sequences | None, codes: Any, states: Labels) -> Process:
        dynamics = self._dynamics(data, states, codes, self.order)
        conditioned = self.initial is None and self.order > 0
        channel = KnownStates(VALUE, states, max(self.order, 1), conditioned)
        return self._process(states, dynamics, (channel,))
