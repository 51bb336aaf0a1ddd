"""Emission of one symbol a step."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..components.component import Binding, Index, Inputs, binds
from ..data import Sequences, check_labels
from ..data.aligned import Labels
from ..priors.concentration import for_symbols
from ..priors.dirichlet import Dirichlet, Evidence, stated_rows
from ..priors.named import Stated
from ..priors.parameter import Array, Namespace, Tensors, Values
from .channel import Channel, Emission, Groups


@dataclass(frozen=True, eq=False)
class Categorical(Emission):
    """Each state has its own probabilities over a finite set of symbols.

    Parameters
    ----------
    prior : Dirichlet or (state, symbol) matrix
        On the rows of the matrix `emission`. A matrix fixes them.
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
        if not isinstance(prior, Dirichlet):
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
class BoundCategorical(Channel):
    labels: Labels
    location_name = "mean position of the symbol"

    def __init__(self, model: Categorical, binding: Binding, key: Hashable, prefix: str) -> None:
        self.key = key
        self.labels = model.symbols or binding.data.labels(key, None, "symbols").labels
        axes = {"state": binding.states, f"{prefix}symbol": self.labels}

        def counts() -> np.ndarray:
            return np.bincount(self.index(binding.data).codes + 1, None, len(self.labels) + 1)[1:]

        evidence = Evidence(
            lambda: counts() / len(binding.states), lambda free: for_symbols(counts(), free)
        )
        self.prior = stated_rows(f"{prefix}emission", model.prior, axes, binding.defaults, evidence)
        self.parameters = (self.prior,)

    @property
    def coords(self) -> dict[str, Labels]:
        return {self.prior.dims[1]: self.labels}

    def recorded(self, data: Sequences) -> np.ndarray:
        codes = self.index(data).codes
        return np.where(codes < 0, np.nan, codes)

    def index(self, data: Sequences) -> Index:
        codes = data.labels(self.key, self.labels, "symbols").codes
        return Index({"y": np.arange(len(self.labels))}, codes)

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        if xp is np:
            with np.errstate(divide="ignore"):
                return np.log(values[self.prior.name][..., inputs["y"]]).mT
        from ..tensor.likelihood import safe_log

        return safe_log(values[self.prior.name]).T  # an index lists every symbol, in order

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        rows = values[self.prior.name]
        both = np.stack([rows.cumsum(-1), rows[..., ::-1].cumsum(-1)[..., ::-1]]) - rows
        return both[..., inputs["y"]].mT

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        # With each row's cumulative sums raised by its index, one search serves all rows.
        totals = values[self.prior.name].cumsum(-1)
        n_draws, n_states, n_symbols = totals.shape
        index = np.arange(n_draws * n_states).reshape(n_draws, n_states)
        ladder = (totals / totals[..., -1:] + index[..., None]).ravel()
        rows = paths[:, at] + index[:, :1]
        points = np.minimum(rows + rng.random(rows.shape), np.nextafter(rows + 1.0, 0))
        return ladder.searchsorted(points, "right") - rows * n_symbols

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        # States that persist show as stretches of data with their own frequencies. Those that
        # do not are found from random tilts.
        codes, (n_states, n_symbols) = seen.codes[seen.codes >= 0], self.prior.fixed.shape
        overall = (np.bincount(codes, minlength=n_symbols) + 1) / (len(codes) + n_symbols)
        weights = overall * rng.standard_gamma(1.0, (n_states, n_symbols)) + 0.05 * overall
        parts = [seen.codes[steps] for steps in groups or ()]
        if groups is None and rng.random() < 0.7:
            width = int(np.exp(rng.uniform(np.log(3), np.log(max(4, len(codes) / n_states)))))
            firsts = rng.integers(len(codes) + 1, size=(n_states,))
            parts = [codes[first : first + width] for first in firsts]
        for row, part in zip(weights, parts, strict=False):
            row += np.bincount(part + 1, minlength=n_symbols + 1)[1:]
        return {self.prior.name: weights / weights.sum(1, keepdims=True)}

    def location(self, values: Values) -> np.ndarray:
        return values[self.prior.name] @ np.arange(len(self.labels))
