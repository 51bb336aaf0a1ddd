"""Reading data as the columns that a model needs."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
import pandas as pd

from ..components.component import bound_type
from ..components.formula import columns_of, formulas_in
from ..data import VALUE, Sequences, read, unseen
from ..data.arrays import read_array, require_one_reading
from ..data.frames import Frame, as_frame
from ..data.missing import missing_codes, without_codes
from ..data.sequences import WEIGHT
from ..data.weights import weight_column
from ..emissions.categorical import Categorical
from .model import KNOWN, Specification
from .specification import emissions_of

type Observations = Literal["required", "optional", "future"]
"""Whether data must hold the observations, may lack them, or is the steps of a forecast."""


class DataKeywords(TypedDict, total=False):
    """How to read data.

    Parameters
    ----------
    value, sequence, time : column names, optional
        A frame's observations, and which sequence and time each row belongs to.
    step : number, frequency or "row", optional
        The time between steps, where times are unevenly spaced.
    known_state : column name, or labels shaped like `data`, optional
        The hidden state where it is known, with gaps elsewhere.
    missing : value or list of values, optional
        Codes that stand for gaps, such as -999 or "NA". Common codes are otherwise refused;
        ``missing=()`` says that they are real.
    weights : column name, or a number for each sequence, optional
        How many times each sequence counts.
    """

    value: Hashable | list[Hashable]
    sequence: Hashable | list[Hashable]
    time: Hashable
    step: object
    known_state: object
    missing: object
    weights: object


@dataclass(frozen=True, eq=False)
class Reader:
    """The columns of a model and, for new data, the `keywords` and spacing of the fitted data."""

    specification: Specification
    keywords: dict[str, Any] = field(default_factory=dict)
    spacing: float | str | None = None
    times: pd.Index | None = None

    @property
    def irregular(self) -> bool:
        return bool(bound_type(self.specification.transition).irregular)

    @property
    def transition_columns(self) -> tuple[Hashable, ...]:
        transition = self.specification.transition
        return () if isinstance(transition, pd.DataFrame) else getattr(transition, "columns", ())

    @property
    def held(self) -> tuple[Hashable, ...]:
        """The columns that keep their value into the future, such as a subject's id."""
        holds = bound_type(self.specification.transition).holds_columns
        groups = (name for x in formulas_in(self.specification) for name in x.groups)
        return tuple(dict.fromkeys([*(self.transition_columns if holds else ()), *groups]))

    @property
    def observed(self) -> list[Hashable]:
        keys = emissions_of(self.specification) or [VALUE]
        return [name for key in keys for name in (key if isinstance(key, tuple) else [key])]

    @property
    def _by_step(self) -> list[Hashable]:
        emitted = (name for x in emissions_of(self.specification).values() for name in x.columns)
        return [*self.transition_columns, *emitted]

    @property
    def covariates(self) -> list[Hashable]:
        return list(dict.fromkeys([*self._by_step, *columns_of(self.specification.initial)]))

    @property
    def keys(self) -> list[Hashable]:
        """The keys of all columns that the model can read."""
        return [*self.observed, *self.covariates, KNOWN]

    def after(self, keywords: dict[str, Any], data: Sequences) -> Self:
        """The reader for new data, once `data` has been fitted with these `keywords`."""
        return replace(self, keywords=keywords, spacing=data.spacing, times=data.times)

    def read(
        self,
        data: object,
        observations: Observations = "required",
        /,
        **given: Unpack[DataKeywords],
    ) -> Sequences:
        """`data` as the model's columns, under the keywords `given` and those that it inherits."""
        if unknown := given.keys() - DataKeywords.__optional_keys__:
            raise ValueError(
                f"There is no keyword {min(unknown)}=. Data takes "
                f"{', '.join(DataKeywords.__annotations__)}."
            )
        frame = as_frame(data)
        keywords = self._inherited(frame, observations, dict(given))
        found = self._read(frame or data, frame, observations, **keywords)
        if self.irregular and self.times is not None and found.times is not None:
            unseen.like(found.times, self.times, "the new data")  # or the unit would change
        return found

    def _inherited(
        self, frame: Frame | None, observations: Observations, given: dict[str, Any]
    ) -> dict[str, Any]:
        if frame is None:
            return {"missing": self.keywords.get("missing")} | given
        # Known states and weights are optional, and so are ids and times beside covariates alone.
        optional = ["known_state", "weights"] + ["sequence", "time"] * (observations != "required")
        offered, given = (
            (self.keywords | given, {}) if observations == "future" else (self.keywords, given)
        )
        keywords = {k: x for k, x in offered.items() if k not in optional or frame.has(x)}
        if (keywords | given).get("time") is None:
            keywords.pop("step", None)
        elif self.spacing is not None:
            keywords.setdefault("step", self.spacing)
        return keywords | given

    def _read(
        self,
        data: object,
        frame: Frame | None,
        observations: Observations,
        value: object = None,
        known_state: object = None,
        missing: object = None,
        weights: object = None,
        **placing: Any,
    ) -> Sequences:
        emissions, observed = emissions_of(self.specification), self.observed
        if known_state is not None and not emissions:
            raise ValueError("known_state= is for hidden models. A chain's data is its states.")
        if VALUE not in observed and (value is not None or frame is None):
            raise ValueError(
                f"The emission's keys {observed} name the observed columns. Pass a frame that has "
                "them, and leave out value=."
            )
        present = observations == "required" or (
            observations == "optional"
            and (frame is None or frame.has(value if VALUE in observed else observed))
        )
        varying = [key for key in self.covariates if key not in self.held]
        carried = self.covariates
        if observations == "future":  # which needs no covariate that only starts a sequence
            needed = set(self._by_step) - set(self.held)
            carried = [key for key in carried if key in needed or (frame and frame.has(key))]
        if weights is not None and isinstance(weights, str | int) != (frame is not None):
            raise ValueError(
                "With a frame, weights must name one of its columns. With a list of sequences, it "
                "is a number for each."
            )
        carried += [weights] * (weights is not None and frame is not None)
        carried += [key for key in observed if key != VALUE and present]
        named = frame is not None and known_state is not None and isinstance(known_state, Hashable)
        carried += [known_state] * named
        if present and VALUE in observed and value is None and carried and frame is not None:
            spare = [name for name in frame.names if name not in (*carried, *placing.values())]
            if len(spare) != 1:
                raise ValueError(
                    f"data has the columns {frame.names}. Name the observed one with value=."
                )
            value = spare[0]
        if not present and not carried and frame is not None:
            carried = frame.names[:1]
        emission, codes = emissions.get(VALUE), missing_codes(missing)
        vector = emission is not None and bound_type(emission).vector
        if frame is None and not vector:
            require_one_reading(data, labelled=isinstance(emission, Categorical | None))
        found = read(
            data,
            value=value if present else None,
            missing=codes,
            columns=list(dict.fromkeys(carried)),
            observed=observed,
            covariates=[key for key in varying if key in carried],
            vector=vector,
            irregular=self.irregular,
            **placing,
        )
        gaps = np.broadcast_to(np.nan, found.n_steps)
        columns = dict.fromkeys(observed + [KNOWN] * ("known_state" in self.keywords), gaps)
        columns |= found.columns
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
        if weights is not None:
            columns[WEIGHT] = weight_column(found, weights, named=frame is not None)
        sources = found.sources | {KNOWN: known_state if named else "known_state"}
        return replace(found, columns=columns, sources=sources)
