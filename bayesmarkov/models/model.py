"""What `MarkovChain` and `HMM` share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable
from copy import deepcopy
from typing import Any

import numpy as np

from ..data.aligned import Labels, distribution
from ..emissions.channel import Channel
from ..inference.diagnosis import SamplingWarning, sampling_problems
from ..inference.problem import Problem
from ..inference.process import Process
from ..inference.sampling import sample
from ..inference.settings import Settings
from ..priors.dirichlet import Dirichlet
from ..priors.rows import Rows
from ..results.fit import Fit
from ..transitions.homogeneous import Homogeneous


class Model(ABC):
    transition: Any
    initial: Any

    def __post_init__(self) -> None:
        if not isinstance(self.transition, Dirichlet):
            raise ValueError(
                f"transition must be a prior such as bm.Dirichlet(1.0), not "
                f"{type(self.transition).__name__}. For a known matrix, use bm.TransitionMatrix."
            )
        if isinstance(self.initial, str) and self.initial != "stationary":
            raise ValueError(
                f"initial must be a bm.Dirichlet, probabilities or 'stationary', not "
                f"{self.initial!r}. To start in that state, pass {{{self.initial!r}: 1}}."
            )
        object.__setattr__(self, "initial", deepcopy(self.initial))

    @abstractmethod
    def _problem(self, data: Any, **columns: Any) -> Problem: ...

    def fit(
        self,
        data: Any,
        *,
        value: Hashable = None,
        sequence: Any = None,
        time: Hashable = None,
        step: Any = None,
        **settings: Any,
    ) -> Fit:
        """Draw from the posterior.

        Parameters
        ----------
        data
            One sequence, a list of sequences of any lengths, or a long data frame. None, NaN and
            empty text are gaps, which are summed over.
        value, sequence, time : column names, optional
            A frame's observations, and which sequence and time each row belongs to.
        step : number, frequency or "row", optional
            The time between steps, where times are unevenly spaced.
        **settings
            ``draws=1000, chains=4, tune=400, method="auto", random_seed=None, cores=None,
            target_accept=0.8, max_treedepth=10, progressbar=True``.
        """
        sampler = Settings(**settings)
        problem = self._problem(data, value=value, sequence=sequence, time=time, step=step)
        return self._fitted(problem, sampler)

    def build(self, data: Any, **columns: Any) -> Any:
        """The `pymc.Model`, to sample or extend by hand. Takes the data keywords of `fit`."""
        problem = self._problem(data, **columns)
        from ..inference.graph import build_model

        return build_model(problem)

    def _fitted(self, problem: Problem, settings: Settings) -> Fit:
        idata = sample(problem, settings)
        for message in sampling_problems(idata):
            warnings.warn(message, SamplingWarning, stacklevel=3)
        return Fit(problem, idata)

    def _process(self, states: Labels, channels: tuple[Channel, ...], hidden: bool) -> Process:
        initial = self.initial
        if isinstance(initial, Dirichlet):
            initial = initial.rows("initial", {"state": states})
        elif not isinstance(initial, str | None):
            fixed = distribution(initial, states, "initial")
            initial = Rows("initial", ("state",), np.zeros(len(states)), fixed)
        process = Process(states, initial, Homogeneous(self.transition, states), channels, hidden)
        if process.initial == "stationary" and not process.has_stationary:
            raise ValueError(
                "initial='stationary' needs one stationary distribution, but the transition prior "
                "has several closed classes. Estimate or fix the initial distribution instead."
            )
        return process
