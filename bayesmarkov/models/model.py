"""What `MarkovChain` and `HMM` share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.matrix import TransitionMatrix
from ..data import VALUE, Sequences, read
from ..data.aligned import Labels
from ..data.arrays import read_array, require_one_reading
from ..data.frames import as_frame
from ..data.missing import missing_codes, without_codes
from ..emissions.categorical import Categorical
from ..emissions.channel import Channel, Emission
from ..inference.diagnosis import SamplingWarning, sampling_problems
from ..inference.problem import Problem
from ..inference.process import Process
from ..inference.sampling import sample
from ..inference.scene import KNOWN
from ..inference.settings import Settings
from ..priors.dirichlet import Dirichlet, stated_rows
from ..results.fit import Fit
from ..transitions.dynamics import Dynamics, Transition
from ..transitions.homogeneous import Homogeneous

_DATA_KEYWORDS = ("value", "sequence", "time", "step", "known_state", "missing")


class Model(ABC):
    transition: Any
    initial: Any

    def __post_init__(self) -> None:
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
                f"{self.initial!r}. To start in that state, pass {{{self.initial!r}: 1}}."
            )
        object.__setattr__(self, "initial", deepcopy(self.initial))

    @property
    def emissions(self) -> dict[Hashable, Emission]:
        """The emission of each key of the data's columns."""
        return {}

    @property
    def irregular(self) -> bool:
        return isinstance(self.transition, Transition) and self.transition.irregular

    @property
    def transition_columns(self) -> tuple[Hashable, ...]:
        return self.transition.columns if isinstance(self.transition, Transition) else ()

    @property
    def held(self) -> tuple[Hashable, ...]:
        return self.transition.held if isinstance(self.transition, Transition) else ()

    @property
    def _observed(self) -> list[Hashable]:
        keys = self.emissions or [VALUE]
        return [name for key in keys for name in (key if isinstance(key, tuple) else [key])]

    @property
    def covariates(self) -> list[Hashable]:
        emitted = (name for emission in self.emissions.values() for name in emission.columns)
        return list(dict.fromkeys([*self.transition_columns, *emitted]))

    @property
    def keys(self) -> list[Hashable]:
        """The keys of all columns that the model can read."""
        return [*self._observed, *self.covariates, KNOWN]

    def read(
        self,
        data: Any,
        *,
        value: Any = None,
        sequence: Any = None,
        time: Hashable = None,
        step: Any = None,
        known_state: Any = None,
        missing: object = None,
        values: bool | None = True,
        may_know: bool = False,
    ) -> Sequences:
        """`data` as the model's columns.

        `values` is False for future steps, and None if `data` may lack the observations. If
        `may_know`, there is a column of known states even where none is given.
        """
        frame, observed, codes = as_frame(data), self._observed, missing_codes(missing)
        if known_state is not None and not self.emissions:
            raise ValueError("known_state= is for hidden models. A chain's data is its states.")
        if VALUE not in observed and (value is not None or frame is None):
            raise ValueError(
                f"The emission's keys {observed} name the observed columns. Pass a frame that has "
                "them, and leave out value=."
            )
        ahead = values is False
        if values is None:
            values = frame is None or frame.has(value if VALUE in observed else observed)
        carried = self.covariates + [key for key in observed if key != VALUE and values]
        if ahead:
            carried = [key for key in carried if key not in self.held]
        named = frame is not None and known_state is not None and isinstance(known_state, Hashable)
        if named:
            carried.append(known_state)
        if values and VALUE in observed and value is None and carried and frame is not None:
            spare = [name for name in frame.names if name not in (*carried, sequence, time)]
            if len(spare) != 1:
                raise ValueError(
                    f"data has the columns {frame.names}. Name the observed one with value=."
                )
            value = spare[0]
        if not values and not carried and frame is not None:
            carried = frame.names[:1]
        emission = self.emissions.get(VALUE)
        vector = emission is not None and emission.vector
        if frame is None and not vector:
            require_one_reading(data, labelled=isinstance(emission, Categorical | None))
        found = read(
            frame or data,
            value=value if values else None,
            sequence=sequence,
            time=time,
            step=step,
            missing=codes,
            columns=carried,
            observed=observed,
            covariates=[key for key in self.covariates if key not in self.held],
            vector=vector,
            irregular=self.irregular,
        )
        gaps = np.broadcast_to(np.nan, found.n_steps)
        columns = dict.fromkeys(observed + [KNOWN] * may_know, gaps) | found.columns
        if named:
            columns[KNOWN] = columns[known_state]
        elif known_state is not None:
            columns[KNOWN], lengths = read_array(known_state, False)
            if frame is not None or not np.array_equal(lengths, found.lengths):
                raise ValueError(
                    "known_state must name a column of a frame, or else be shaped like the data, "
                    "with None where the state is unknown."
                )
        if known_state is not None:
            columns[KNOWN] = without_codes(columns[KNOWN], codes or (), "known_state")
        sources = found.sources | {KNOWN: known_state if named else "known_state"}
        return replace(found, columns=columns, sources=sources)

    @abstractmethod
    def bind(self, data: Sequences, n_draws: int = 1) -> Process:
        """The model with the labels and default priors that follow from `data`.

        If `n_draws` will not fit in memory, it may say so before it builds large priors.
        """

    def fit(
        self,
        data: Any,
        *,
        value: Any = None,
        sequence: Any = None,
        time: Hashable = None,
        step: Any = None,
        known_state: Any = None,
        missing: object = None,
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
        known_state : column name, or labels shaped like `data`, optional
            The hidden state where it is known, with gaps elsewhere.
        missing : value or list of values, optional
            Codes that stand for gaps, such as -999 or "NA". Common codes are otherwise refused;
            ``missing=()`` says that they are real.
        **settings
            ``draws=1000, chains=4, tune=400, method="auto", random_seed=None, cores=None,
            target_accept=0.8, max_treedepth=10, progressbar=True``.
        """
        given = value, sequence, time, step, known_state, missing
        columns = dict(zip(_DATA_KEYWORDS, given, strict=True))
        return warned(*self.fit_quietly(data, **columns, **settings))

    def fit_quietly(self, data: Any, **keywords: Any) -> tuple[Fit, list[str]]:
        """As `fit`, but returning its sampling problems instead of warning of them."""
        columns = {k: x for k in _DATA_KEYWORDS if (x := keywords.pop(k, None)) is not None}
        if "missing" in columns:
            columns["missing"] = missing_codes(columns["missing"])  # a copy that can be saved
        settings = Settings.of(keywords)
        problem = self._problem(data, settings.chains * settings.draws, **columns)
        if "known_state" in columns and not isinstance(columns["known_state"], str | int):
            columns["known_state"] = None  # it holds labels, which new data cannot inherit
        if problem.given_counts is not None:
            columns["step"] = problem.given_counts.step
        return self._fitted(problem, columns, settings)

    def build(self, data: Any, **columns: Any) -> Any:
        """The `pymc.Model`, to sample or extend by hand. Takes the data keywords of `fit`."""
        problem = self._problem(data, **columns)
        from ..inference.graph import build_model

        return build_model(problem)

    def _problem(self, data: Any, n_draws: int = 1, /, **columns: Any) -> Problem:
        sequences = self.read(data, **columns)
        return Problem.of_sequences(self.bind(sequences, n_draws), sequences)

    def _fitted(
        self, problem: Problem, keywords: dict[str, Any], settings: Settings
    ) -> tuple[Fit, list[str]]:
        idata = sample(problem, settings)
        return Fit(self, keywords, problem, idata), sampling_problems(idata)

    def _dynamics(self, data: Any, states: Labels, codes: Any, order: int = 1) -> Dynamics:
        if isinstance(self.transition, Transition):
            return self.transition.bind(data, states, codes)
        return Homogeneous(self.transition, states, order)

    def _process(
        self, states: Labels, dynamics: Dynamics, channels: tuple[Channel, ...]
    ) -> Process:
        # The first of independent steps is like any other.
        initial: Any = self.initial if dynamics.order else "stationary"
        if not isinstance(initial, str | None):
            initial = stated_rows("initial", initial, {"state": states})
        process = Process(states, initial, dynamics, channels, hidden=bool(self.emissions))
        if process.initial == "stationary" and not process.has_stationary:
            raise ValueError(
                "initial='stationary' needs one stationary distribution, but the transitions vary "
                "or have several closed classes. Estimate or fix the initial distribution instead."
            )
        return process


def warned(fit: Fit, problems: list[str]) -> Fit:
    for message in problems:
        warnings.warn(message, SamplingWarning, stacklevel=3)
    return fit


def _fixed(matrix: Any) -> Any:
    """A checked transition matrix, as a frame if it has labels."""
    checked = TransitionMatrix(matrix)
    if checked.probabilities.ndim > 2:
        raise ValueError("A fixed transition must be one matrix, not draws. Select one.")
    table = checked.probabilities.to_pandas()
    return table if checked.is_labelled else table.to_numpy()
