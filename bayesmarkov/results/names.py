"""The names of the states: how they were attached, and changing them."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..binding.counted import Tallied
from ..binding.likelihood import Likelihood
from ..binding.model import KNOWN
from ..binding.relabel import sort_key
from ..binding.specification import bind
from ..components.formula import Formula
from ..data import VALUE, check_labels
from ..data.aligned import STATE_DIMS, Labels, coordinate
from ..data.columns import as_column, listing
from ..priors.dirichlet import Dirichlet
from ..queries.posterior import drawn_values

_RENAMED = "states_renamed"


def naming_of(likelihood: Likelihood, idata: xr.DataTree) -> str | None:
    """Words on names that went to the states by their order, and not by their meaning."""
    model, states = likelihood.model, likelihood.model.states
    if states == tuple(range(len(states))) or _RENAMED in idata["posterior"].attrs:
        return None
    if not model.unknowns or likelihood.symmetry.size == 1:
        return None
    values = drawn_values(model, idata)
    if any(p.name not in values for p in model.unknowns):
        return None
    name, key = sort_key(model, {p.name: values[p.name] for p in model.unknowns})
    means = key.mean(0) + np.zeros(len(states))
    free = np.flatnonzero(likelihood.symmetry.swappable.sum(1) > 1)[:12]
    but = "" if (np.diff(means[free]) >= 0).all() else ", as far as the priors allow"
    listed = ", ".join(f"{states[k]} {means[k]:.3g}" for k in free)
    return f"names go by increasing {name}{but}: {listed}"


def renamed(
    likelihood: Likelihood, idata: xr.DataTree, names: Mapping[Hashable, Hashable]
) -> tuple[Likelihood, xr.DataTree]:
    """The same model, data and draws, with other labels in the same places."""
    model, old = likelihood.model, likelihood.model.states
    if not isinstance(names, Mapping) or not set(names) <= set(old):
        raise ValueError(
            f"rename_states takes a dict from some of [{listing(old)}] to new names, not {names!r}."
        )
    new = check_labels([names.get(state, state) for state in old], "The renamed states")
    renaming = _Renaming(dict(zip(old, new, strict=True)))
    data: Any = likelihood.data
    if isinstance(likelihood, Tallied):
        data = likelihood.given._replace(states=new)
    elif (key := KNOWN if model.emissions else VALUE) in data.columns:
        codes = data.labels(key, old).codes
        column = as_column([*new, None] if (codes < 0).any() else new)[codes]
        data = replace(data, columns=data.columns | {key: column}, checks_codes=False)
    stated = replace(renaming.specification(model.specification), states=new)
    other = bind(stated, data, model.defaults)
    pairs = zip(model.parameters, other.model.parameters, strict=True)
    if not all(np.array_equal(a.fingerprint(), b.fingerprint(), equal_nan=True) for a, b in pairs):
        raise ValueError(
            "The priors would not follow these names. Fit the model with the names that you want."
        )
    coords = {dim: other.model.coords[dim] for dim in (*STATE_DIMS, model.space.origin_dim)}
    groups = {
        node.path: renaming.group(node.to_dataset(inherit=False), coords, bool(model.emissions))
        for node in idata.subtree
    }
    groups["/posterior"].attrs[_RENAMED] = 1
    return other, xr.DataTree.from_dict(groups)


class _Renaming:
    def __init__(self, names: dict[Hashable, Hashable]) -> None:
        self.names, self.by_text = names, {str(old): new for old, new in names.items()}

    def group(self, group: xr.Dataset, coords: dict[str, Labels], hidden: bool) -> xr.Dataset:
        group = group.copy(deep=True)
        if not hidden and "observations" in group and group["observations"].dtype.kind != "c":
            shown = group["observations"]
            codes = pd.Index(coordinate(tuple(self.names))).get_indexer(shown.values.ravel())
            if (codes >= 0).sum() == shown.count():  # labels, and not their log-likelihoods
                labels = [*self.names.values(), *[None] * int((codes < 0).any())]
                group["observations"] = shown.dims, coordinate(labels)[codes].reshape(shown.shape)
        return group.assign_coords({k: coordinate(x) for k, x in coords.items() if k in group.dims})

    def specification(self, part: Any, columns_are_states: bool = True) -> Any:
        """`part` with every label of a state renamed. Plain arrays go by position, and stay."""
        changes: dict[str, object] = {}
        for field in (x.name for x in fields(part) if x.name != "states"):
            value = getattr(part, field)
            if field in ("absorbing", "exact"):
                changes[field] = tuple(self.names[state] for state in value)
            elif field in ("formula", "shared") and isinstance(value, dict):
                changes[field] = self._by_move(value, field == "formula")
            elif field == "fixed" and value:
                changes[field] = {self._entry(k, columns_are_states): x for k, x in value.items()}
            elif field == "emission" and isinstance(value, dict):
                changes[field] = {key: self.specification(x, False) for key, x in value.items()}
            else:
                by_symbol = isinstance(part, Dirichlet) or field == "prior"
                inner = columns_are_states and field != "emission"
                changes[field] = self._value(value, inner, by_symbol and not inner)
        return replace(part, **changes)

    def _by_move(self, given: dict, in_keys: bool) -> dict:
        def moves(x: Any) -> Any:
            if len(x) == 2 and all(isinstance(end, Hashable) and end in self.names for end in x):
                return self.names[x[0]], self.names[x[1]]
            return x if isinstance(x, str) else [*map(moves, x)]

        return {moves(k) if in_keys else k: x if in_keys else moves(x) for k, x in given.items()}

    def _entry(self, key: Any, columns_are_states: bool) -> Hashable:
        if columns_are_states and key in self.names:
            return self.names[key]
        return self.names[key[0]], self.names[key[1]] if columns_are_states else key[1]

    def _value(self, value: Any, columns_are_states: bool, rows_are_symbols: bool) -> Any:
        columns_are_states &= not isinstance(value, Formula)
        if is_dataclass(value) and not hasattr(value, "arguments"):
            return self.specification(value, columns_are_states)
        if isinstance(value, xr.DataArray) and value.ndim <= 2:
            value = value.to_pandas()
        if isinstance(value, pd.DataFrame):
            value = value.set_axis(self._axis(value.index), axis=0)
            return (
                value.set_axis(self._axis(value.columns), axis=1) if columns_are_states else value
            )
        if isinstance(value, pd.Series) and not rows_are_symbols:
            return value.set_axis(self._axis(value.index))
        if isinstance(value, Mapping) and not rows_are_symbols:
            return {self.names.get(key, key): x for key, x in value.items()}
        return value

    def _axis(self, labels: pd.Index) -> pd.Index:
        text = [str(label).strip() for label in labels]
        if set(labels) == set(self.names):
            return pd.Index(coordinate([self.names[label] for label in labels]))
        if set(text) == set(self.by_text):
            return pd.Index(coordinate([self.by_text[label] for label in text]))
        # An index that only counts must not come to match the new names.
        counts = isinstance(labels, pd.RangeIndex) and len(labels) == len(self.names)
        return pd.Index(coordinate(tuple(self.names.values()))) if counts else labels
