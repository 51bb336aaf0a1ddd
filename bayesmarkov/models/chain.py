"""The Markov chain whose states are seen."""

from dataclasses import dataclass, field
from typing import Any, Unpack

from ..binding.reader import Reader
from ..data import Sequences, check_labels, read_counts
from ..data.lazy import Counts, count_lazily
from ..data.limits import whole_number
from ..data.missing import missing_codes
from ..keywords import documented
from ..priors.dirichlet import Dirichlet
from ..priors.named import Stated
from ..results.fit import Fit
from ..sampling.settings import SamplerKeywords, Settings
from .model import Model, fitted, warned


@dataclass(frozen=True, eq=False)
class MarkovChain(Model):
    """A Markov chain on observed states.

    Parameters
    ----------
    transition : Dirichlet, or a model from `bayesmarkov.transitions`
        The prior on the transitions. The default adapts to how sparse the moves are.
    states : labels, optional
        Every possible state, in order. By default those in the data, sorted.
    order : int
        How many earlier states the next depends on; 0 makes the steps independent. A prior's
        rows are then contexts, or states that stand for every context that ends in them.
    initial : Dirichlet, probabilities, a Formula or "stationary", optional
        By default the model conditions on each sequence's first seen state.

    Examples
    --------
    >>> fit = MarkovChain().fit(["sun", "sun", "rain", "sun"], random_seed=1)
    >>> fit.idata.posterior["transition"].dims
    ('chain', 'draw', 'from_state', 'to_state')
    """

    transition: Stated = field(default_factory=Dirichlet)
    states: Stated = None
    order: int = 1
    initial: Stated = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.states is not None:
            object.__setattr__(self, "states", check_labels(self.states, "states"))
        object.__setattr__(self, "order", whole_number(self.order, "order", least=0))
        if self.order != 1 and (
            self.initial is not None or not isinstance(self.transition, Dirichlet)
        ):
            raise ValueError(f"order={self.order} takes a bm.Dirichlet prior and no initial=.")

    @documented(defaults=vars(Settings))
    def fit_counts(
        self, counts: object, *, missing: object = None, **keywords: Unpack[SamplerKeywords]
    ) -> Fit:
        """Draw from the posterior given counts of moves.

        Parameters
        ----------
        counts : (K, K) array or labelled DataFrame
            Rows are origins.
        missing : value or list of values, optional
            Labels that stand for gaps, as in `fit`. Their rows and columns are left out.

        Returns
        -------
        Fit
            Its `transition` has the draws, (chain, draw, from_state, to_state).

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
        table = Counts(*read_counts(counts, self.states, codes))
        kept = {} if codes is None else {"missing": codes}
        return warned(*fitted(self, table, kept, Settings.of(dict(keywords))))

    @property
    def _needs_only_counts(self) -> bool:
        plain = not Reader(self).irregular and not Reader(self).transition_columns
        return plain and self.initial is None and self.order == 1

    def _read(self, data: object, keywords: dict[str, Any]) -> Sequences | Counts:
        countable = self._needs_only_counts and not {"known_state", "weights"} & keywords.keys()
        counts = count_lazily(data, self.states, **keywords) if countable else None
        return counts or super()._read(data, keywords)
