"""Emission of one symbol a step."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..components.component import Binding, Index, Inputs, binds, distinct
from ..components.formula import Formula
from ..data import Sequences, check_labels
from ..data.aligned import Labels
from ..priors.dirichlet import Dirichlet
from ..priors.named import Stated
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Emission, Groups
from .shares import ShareChannel


@dataclass(frozen=True, eq=False)
class Categorical(Emission):
    """Each state has its own probabilities over a finite set of symbols.

    Parameters
    ----------
    prior : Dirichlet, (state, symbol) matrix or formula
        On the rows of the matrix `emission`. A matrix fixes them. A formula gives the log odds of
        each symbol against the first.
    symbols : labels, optional
        Every possible symbol, in order. By default those in the data, sorted; for a fixed
        matrix, its column labels or 0 to M - 1.

    Examples
    --------
    >>> dna = Categorical(Dirichlet(0.5), symbols="ACGT")
    """

    prior: Stated = field(default_factory=Dirichlet)
    symbols: Stated = None

    def __post_init__(self) -> None:
        prior, symbols = deepcopy(self.prior), self.symbols
        prior = Formula(prior) if isinstance(prior, str) else prior
        if not isinstance(prior, Dirichlet | Formula):
            prior = pd.DataFrame.from_dict(prior, "index") if isinstance(prior, dict) else prior
            if np.ndim(prior) != 2:
                raise ValueError(
                    f"An emission must be a family such as bm.emissions.Normal(), a bm.Dirichlet "
                    f"or a (state, symbol) matrix, not {prior!r}."
                )
            if symbols is None:
                symbols = getattr(prior, "columns", range(np.shape(prior)[1]))
        object.__setattr__(self, "prior", prior)
        if symbols is not None:
            object.__setattr__(self, "symbols", check_labels(symbols, "symbols"))


@binds(Categorical)
class BoundCategorical(ShareChannel):
    labels: Labels
    location_name = "mean position of the symbol"

    def __init__(self, model: Categorical, binding: Binding, key: Hashable, prefix: str) -> None:
        self.key = key
        self.labels = model.symbols or binding.data.labels(key, None, "symbols").labels
        data, n = binding.data, len(self.labels)

        def counts() -> np.ndarray:
            return np.bincount(self._codes(data) + 1, data.step_weights, n + 1)[1:]

        self.bind_rows(
            f"{prefix}emission", model.prior, binding, f"{prefix}symbol", self.labels, counts
        )

    def _codes(self, data: Sequences) -> np.ndarray:
        return data.labels(self.key, self.labels, "symbols").codes

    def recorded(self, data: Sequences) -> np.ndarray:
        codes = self._codes(data)
        return np.where(codes < 0, np.nan, codes)

    def index(self, data: Sequences) -> Index:
        codes = self._codes(data)
        if not self.predictors:
            return Index({"y": np.arange(len(self.labels))}, codes)
        seen = np.flatnonzero(codes >= 0)
        return distinct({"y": codes[seen]} | self.inputs_at(data, seen), seen, len(codes), -1)

    def _of_symbols(self, xp: Namespace, table: Array, y: np.ndarray) -> Array:
        """From (..., K, symbols, entries or 1) to (..., entries, K)."""
        if not self.predictors:
            # In a graph, an index lists every symbol in order.
            return table[..., y, 0].mT if xp is np else table[..., 0].T
        at = lifted(xp, f"{self.key}_y", y), lifted(xp, f"{self.key}_entries", np.arange(len(y)))
        return xp.swapaxes(table[..., *at], -1, -2)

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return self._of_symbols(xp, self.logs(xp, values, inputs), inputs["y"])

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        rows = self.shares(values, inputs)
        both = np.stack([rows.cumsum(-2), np.flip(np.flip(rows, -2).cumsum(-2), -2)]) - rows
        return self._of_symbols(np, both, inputs["y"])

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        if self.predictors:
            totals = self.shares_along(values, paths[:, at], data, at).cumsum(-1)
            return (totals[..., :-1] < rng.random((len(paths), len(at), 1))).sum(-1)
        # With each row's cumulative sums raised by its index, one search serves all rows.
        totals = values[self.name].cumsum(-1)
        n_draws, n_states, n_symbols = totals.shape
        index = np.arange(n_draws * n_states).reshape(n_draws, n_states)
        ladder = (totals / totals[..., -1:] + index[..., None]).ravel()
        rows = paths[:, at] + index[:, :1]
        points = np.minimum(rows + rng.random(rows.shape), np.nextafter(rows + 1.0, 0))
        return ladder.searchsorted(points, "right") - rows * n_symbols

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        # States that persist show as stretches of data with their own frequencies. Those that
        # do not are found from random tilts.
        symbols = np.append(seen.inputs["y"], -1)[seen.codes] if self.predictors else seen.codes
        codes, (n_states, n_symbols) = symbols[symbols >= 0], self.shape
        overall = (np.bincount(codes, minlength=n_symbols) + 1) / (len(codes) + n_symbols)
        weights = overall * rng.standard_gamma(1.0, (n_states, n_symbols)) + 0.05 * overall
        parts = [symbols[steps] for steps in groups or ()]
        if groups is None and rng.random() < 0.7:
            width = int(np.exp(rng.uniform(np.log(3), np.log(max(4, len(codes) / n_states)))))
            firsts = rng.integers(len(codes) + 1, size=(n_states,))
            parts = [codes[first : first + width] for first in firsts]
        for row, part in zip(weights, parts, strict=False):
            row += np.bincount(part + 1, minlength=n_symbols + 1)[1:]
        return self.start_from(weights, rng)
