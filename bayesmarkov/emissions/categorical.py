"""Emission of one symbol a step."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data import Sequences, check_labels
from ..data.aligned import Labels
from ..priors.dirichlet import Dirichlet
from ..priors.parameter import Values
from ..priors.rows import Rows
from .channel import Channel, Emission, Observations


@dataclass(frozen=True, eq=False)
class Categorical(Emission):
    """Each state has its own probabilities over a finite set of symbols.

    Parameters
    ----------
    prior : Dirichlet
        On the rows of the (state, symbol) matrix `emission`. Flat by default.
    symbols : labels, optional
        Every possible symbol, in order. By default those in the data, sorted.

    Examples
    --------
    >>> dna = Categorical(Dirichlet(0.5), symbols="ACGT")
    """

    prior: Dirichlet = field(default_factory=Dirichlet)
    symbols: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Dirichlet):
            raise ValueError(f"prior must be a bm.Dirichlet, not {type(self.prior).__name__}.")
        if self.symbols is not None:
            object.__setattr__(self, "symbols", check_labels(self.symbols, "symbols"))

    def bind(self, data: Sequences, key: Hashable, states: Labels, prefix: str) -> Channel:
        symbols = data.labels(key, self.symbols, "symbols").labels
        rows = self.prior.rows(f"{prefix}emission", {"state": states, f"{prefix}symbol": symbols})
        return Symbols(key, rows, symbols)


class Symbols(Channel):
    def __init__(self, key: Hashable, rows: Rows, symbols: Labels) -> None:
        self.key, self.rows, self.symbols = key, rows, symbols
        self.parameters = (rows,)

    @property
    def coords(self) -> dict[str, Labels]:
        return {self.rows.dims[1]: self.symbols}

    def observe(self, data: Sequences) -> Observations:
        codes = data.labels(self.key, self.symbols, "symbols").codes
        return Observations(np.arange(len(self.symbols)), codes)

    def build(self, distinct: np.ndarray) -> Any:
        from ..tensor.likelihood import safe_log

        return safe_log(self.rows.build()).T

    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(values[self.rows.name][..., distinct]).swapaxes(-1, -2)

    def start(self, rng: np.random.Generator, seen: Observations) -> Values:
        # States that persist show as stretches of data with their own frequencies. Those that
        # do not are found from random tilts.
        codes, (n_states, n_symbols) = seen.codes[seen.codes >= 0], self.rows.fixed.shape
        overall = (np.bincount(codes, minlength=n_symbols) + 1) / (len(codes) + n_symbols)
        weights = overall * rng.standard_gamma(1.0, (n_states, n_symbols)) + 0.05 * overall
        if rng.random() < 0.7:
            width = int(np.exp(rng.uniform(np.log(3), np.log(max(4, len(codes) / n_states)))))
            for row, first in zip(
                weights, rng.integers(len(codes) + 1, size=(n_states,)), strict=True
            ):
                row += np.bincount(codes[first : first + width], minlength=n_symbols)
        return {self.rows.name: weights / weights.sum(1, keepdims=True)}

    def location(self, values: Values) -> np.ndarray:
        return values[self.rows.name] @ np.arange(len(self.symbols))
