"""What `MarkovChain` and `HMM` share."""

import warnings
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from ..analysis.matrix import TransitionMatrix
from ..analysis.rates import RateMatrix
from ..binding.likelihood import Likelihood
from ..binding.reader import DataKeywords, Reader
from ..binding.specification import bind
from ..components.formula import Formula, formulas_in
from ..data import Sequences
from ..data.lazy import Counts
from ..data.missing import missing_codes
from ..keywords import documented
from ..priors.dirichlet import Dirichlet
from ..priors.named import Stated
from ..queries.posterior import posterior_of
from ..results.fit import Fit
from ..results.misused import misused_states
from ..sampling.diagnosis import SamplingWarning, sampling_problems
from ..sampling.draws import sample
from ..sampling.settings import SamplerKeywords, Settings
from ..transitions.rates import Rates
from ..transitions.transition import Transition

if TYPE_CHECKING:
    import pymc as pm


class FitKeywords(DataKeywords, SamplerKeywords, total=False):
    """How to read the data, and how to sample."""


_DATA = """
Parameters
----------
data : sequence, list of sequences or long frame
    Sequences may differ in length. None, NaN and empty text are gaps, which are summed over.
"""


@documented(_DATA, defaults=vars(Settings))
class Model:
    states: Stated
    transition: Stated
    initial: Stated

    def __post_init__(self) -> None:
        if isinstance(self.transition, RateMatrix):
            object.__setattr__(self, "transition", Rates(rates=self.transition))
        if isinstance(self.transition, Formula):
            raise ValueError("A formula for the moves goes into bm.transitions.Logit or Rates.")
        if not isinstance(self.transition, Dirichlet | Transition):
            if np.isscalar(self.transition) or self.transition is None:
                raise ValueError(
                    "transition must be a prior such as bm.Dirichlet(1.0), one of bm.transitions, "
                    f"or a fixed matrix, not {self.transition!r}."
                )
            object.__setattr__(self, "transition", _fixed(self.transition))
        if isinstance(self.initial, str) and self.initial != "stationary":
            raise ValueError(
                f"initial must be a bm.Dirichlet, probabilities or 'stationary', not "
                f"{self.initial!r}. To start in that state, pass {{{self.initial!r}: 1}}; for "
                "covariates, pass a bm.Formula."
            )
        object.__setattr__(self, "initial", deepcopy(self.initial))

    def fit(self, data: object, **keywords: Unpack[FitKeywords]) -> Fit:
        """Draw from the posterior, with a `SamplingWarning` for each problem in the draws.

        Returns
        -------
        Fit
            The draws are in its `idata`, over (chain, draw, ...).

        Examples
        --------
        >>> import bayesmarkov as bm
        >>> days = {"day": [1, 2, 3, 4], "sky": ["sun", "sun", "rain", "sun"]}
        >>> bm.MarkovChain().fit(days, value="sky", time="day", draws=500)
        <Fit of a Markov chain with 2 states: 4 x 500 exact draws of transition, stationary>
        """
        return warned(*self.fit_quietly(data, **keywords))

    def fit_quietly(self, data: object, **keywords: Unpack[FitKeywords]) -> tuple[Fit, list[str]]:
        """As `fit`, but returning its sampling problems instead of warning of them.

        Returns
        -------
        fit : Fit
        problems : list of str
            Empty if sampling went well.
        """
        given: dict[str, Any] = dict(keywords)
        names = DataKeywords.__annotations__
        columns = {name: x for name in names if (x := given.pop(name, None)) is not None}
        settings = Settings.of(given)
        return fitted(self, self._read(data, columns), columns, settings)

    def build(self, data: object, **keywords: Unpack[DataKeywords]) -> "pm.Model":
        """The PyMC model of this data, to sample or extend by hand.

        Returns
        -------
        pymc.Model
        """
        likelihood = checked(self, self._read(data, dict(keywords)))
        from ..sampling.graph import build_model

        return build_model(likelihood)

    def _read(self, data: object, keywords: dict[str, Any]) -> Sequences | Counts:
        return Reader(self).read(data, **keywords)


def checked(model: Model, data: Sequences | Counts, n_draws: int = 1) -> Likelihood:
    for formula in formulas_in(model):
        if power := formula.idle_power:
            raise ValueError(
                f"In a formula, ** and ^ cross terms, so {power} adds nothing. For the power, "
                f"write I({power})."
            )
    likelihood = bind(model, data, n_draws=n_draws)
    likelihood.require_possible()
    return likelihood


def fitted(
    model: Model, data: Sequences | Counts, keywords: dict[str, Any], settings: Settings
) -> tuple[Fit, list[str]]:
    """The fit, which keeps those `keywords` that new data can inherit, and its problems."""
    likelihood, kept = checked(model, data, settings.chains * settings.draws), dict(keywords)
    if "missing" in kept:
        kept["missing"] = missing_codes(kept["missing"])  # a copy that can be saved
    if "known_state" in kept and not isinstance(kept["known_state"], str | int):
        kept["known_state"] = None  # these are the states themselves, which new data cannot reuse
    if not isinstance(kept.get("weights", ""), str | int):
        del kept["weights"]
    if isinstance(data, Counts) and data.step is not None:
        kept["step"] = data.step
    idata = sample(likelihood, settings)
    reader = Reader(model).after(kept, likelihood.data)
    if problems := sampling_problems(idata):
        problems = misused_states(posterior_of(likelihood, reader, idata)) + problems
    return Fit(likelihood, reader, idata), problems


def warned(fit: Fit, problems: list[str]) -> Fit:
    for message in problems:
        warnings.warn(message, SamplingWarning, stacklevel=3)
    return fit


def _fixed(matrix: object) -> np.ndarray | pd.DataFrame:
    """A checked transition matrix, as a frame if it has labels."""
    checked = TransitionMatrix(matrix)
    if checked.probabilities.ndim > 2:
        raise ValueError("A fixed transition must be one matrix, not draws. Select one.")
    table = checked.probabilities.to_pandas()
    return table if checked.is_labelled else table.to_numpy()
