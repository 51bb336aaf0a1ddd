"""A hidden Markov model whose parameters are all known."""

import numpy as np
import pandas as pd

from ..analysis.matrix import TransitionMatrix
from ..analysis.rates import RateMatrix
from ..binding.reader import Reader
from ..binding.specification import bind
from ..components.formula import formulas_in
from ..data import Sequences
from ..data.aligned import Labels
from ..data.formula import LEARNING
from ..priors.named import Stated
from ..priors.parameter import DRAW_KEYS
from ..queries.methods import Queries
from ..queries.posterior import Posterior
from ..queries.prediction import blank
from ..transitions.rates import Rates
from ..transitions.transition import Transition
from .hmm import HMM


class HiddenChain(Queries):
    """A hidden Markov model with known parameters.

    Its methods are those of a fit, and take the data keywords of `fit`. Those that draw give one
    draw, or `draws=` of them along `draw`.

    Parameters
    ----------
    transition : matrix, TransitionMatrix, RateMatrix, or a model from `bayesmarkov.transitions`
        Rows are origins. A model needs numbers for all its parameters.
    emission : (state, symbol) matrix, a family, or a dict of them by column
        A family from `bayesmarkov.emissions` needs numbers for all its parameters.
    initial : probabilities or "stationary"
        The distribution of each sequence's first state.
    states : labels, optional
        By default the transition matrix's own, or 0 to K - 1.

    Examples
    --------
    >>> known = HiddenChain([[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]], [0.5, 0.5])
    >>> round(float(np.exp(known.log_likelihood([0, 1, 1]))), 4)
    0.0867
    >>> known.viterbi([0, 1, 1]).values
    array([1, 1, 1])
    """

    def __init__(
        self,
        transition: Stated,
        emission: Stated,
        initial: Stated = "stationary",
        states: Stated = None,
    ) -> None:
        if isinstance(transition, RateMatrix):
            transition = Rates(rates=transition)
        if states is None and not isinstance(transition, Transition):
            states = TransitionMatrix(transition).states
        elif states is None:
            states = _states_of(transition, initial)
        self._model = HMM(states, emission, transition, initial)
        self._reader = Reader(self._model)
        self._terms: dict[str, Labels] = {}
        for formula in formulas_in(self._model):
            if found := formula.functions & set(LEARNING):
                raise ValueError(
                    f"{min(found)}() depends on the data at hand, so known coefficients would "
                    "change their meaning. Compute it as a column."
                )
        if not self._reader.irregular and not self._reader.covariates:
            # So that wrong parameters are named at once.
            self.smooth(blank(self._reader, 1, 1, None))

    @property
    def states(self) -> Labels:
        """The labels of the states, in order."""
        return self._model.states

    def _posterior_on(self, data: Sequences | None) -> Posterior:
        if data is None:
            raise ValueError("A HiddenChain holds no data. Pass data, or steps to simulate.")
        likelihood = bind(self._model, data)
        model = likelihood.model
        if model.unknowns:
            raise ValueError(
                f"A HiddenChain needs a number for every parameter, but {model.unknowns[0].name} "
                "has none. Give it, or learn it with bm.HMM(...).fit."
            )
        for dim, terms in model.coords.items():
            if dim.endswith("term") and self._terms.setdefault(dim, terms) != terms:
                raise ValueError(
                    f"This data gives the terms {terms}, but the coefficients have stood for "
                    f"{self._terms[dim]}. Declare all levels in a pandas Categorical."
                )
        values = model.completed({DRAW_KEYS: np.zeros((1, 2), np.int64)}, (1,))
        return Posterior(likelihood, self._reader, values, {})

    def __repr__(self) -> str:
        return f"<HiddenChain with {len(self.states)} states>"


def _states_of(transition: Transition, initial: Stated) -> Stated:
    given = [x for x in (*vars(transition).values(), initial) if np.ndim(x)]
    for x in given:
        if isinstance(x, pd.DataFrame | pd.Series):
            return list(x.index)
    sizes = [len(x) for x in given if np.ndim(x) > 1 or x is initial]
    if not sizes:
        raise ValueError("The number of states does not follow from transition. Pass states=.")
    return sizes[0]
