"""The columns that some formulas give together: terms, offsets, smooths and groups."""

from collections.abc import Hashable, Iterable
from copy import deepcopy
from hashlib import blake2b
from typing import NamedTuple, cast

import numpy as np

from .aligned import Labels
from .columns import listing
from .covariates import Covariates, Learned
from .formula import Group, Parsed, Smooth, parse
from .labels import match
from .sequences import Sequences
from .splines import Spline, learned_spline, spline_basis

NOBODY = -1
"""The level of a typical member of the population, whose own effects are 0."""


class Extra(NamedTuple):
    """A smooth or a group, and where its columns stand in `Design.extras`.

    A group's columns are its level, and then one for each of its `effects`.
    """

    name: str
    kind: Smooth | Group
    columns: slice
    levels: Labels
    effects: tuple[str, ...]


class Design:
    """Levels, transforms and knots are `learned` from the steps `used`.

    Attributes
    ----------
    terms : tuple of str
        Those of all formulas, without the intercept and with the `offsets` last. `sources` has the
        factors of each.
    parts : dict
        For each formula, the names of its terms and extras.
    """

    def __init__(
        self,
        formulas: Iterable[str | None],
        data: Sequences,
        used: np.ndarray | None,
        learned: Learned | None = None,
    ) -> None:
        self.learned, self._is_new = deepcopy(learned or {}), learned is None
        self._plain: list[Covariates] = []
        self._inner: dict[str, Covariates] = {}
        self.parts: dict[str | None, set[str]] = {}
        self.extra: dict[str, Extra] = {}
        self.offsets: dict[str, Covariates] = {}
        steps = np.arange(data.n_steps) if used is None else used
        for text in dict.fromkeys(formulas):
            self._plain.append(plain := self._covariates(parsed := parse(text), data, used))
            self.parts[text] = {*plain.terms, *parsed.extras}
            for name, kind in parsed.extras.items():
                if isinstance(kind, Parsed):
                    self.offsets[name] = self._covariates(kind, data, used)
                elif name not in self.extra:
                    self.extra[name] = self._extra(name, kind, data, used, steps)
        self.sources = {k: x for p in self._plain for k, x in zip(p.terms, p.sources, strict=True)}
        self.terms = (*sorted(self.sources, key=lambda x: len(self.sources[x])), *self.offsets)
        if len(self._plain) == 1:
            self.terms = (*self._plain[0].terms, *self.offsets)
        self.columns = tuple(dict.fromkeys(name for x in self._plain for name in x.columns))

    def _covariates(self, parsed: Parsed, data: Sequences, used: np.ndarray | None) -> Covariates:
        found = Covariates(parsed, data, used, None if self._is_new else self.learned)
        self.learned |= found.learned
        return found

    def _extra(
        self,
        name: str,
        kind: Smooth | Group,
        data: Sequences,
        used: np.ndarray | None,
        steps: np.ndarray,
    ) -> Extra:
        parsed = kind.slopes if isinstance(kind, Group) else kind.argument
        self._inner[name] = inner = self._covariates(parsed, data, used)
        first = max((x.columns.stop for x in self.extra.values()), default=0)
        if isinstance(kind, Smooth):
            if self._is_new:
                self.learned[name] = {**learned_spline(kind, inner.matrix(data, steps)[:, 0], name)}
            n = self.learned[name]["mixing"].shape[1]
            return Extra(name, kind, slice(first, first + n), tuple(range(n)), ("wiggle",))
        levels = tuple(data.subjects(kind.by)[1].tolist())
        if len(levels) < 2:
            raise ValueError(
                f"{name} needs at least two groups, but {kind.by!r} is always {levels[0]!r}. Take "
                "it out of the formula."
            )
        if self._is_new:
            inner.require_varying(data, steps)
            x = inner.matrix(data, steps)
            # With an intercept, the origin of a slope's covariate must not matter.
            self.learned[name] = {"centre": x.sum(0) / max(len(x), 1) * kind.intercept}
        effects = ("Intercept",) * kind.intercept + inner.terms
        return Extra(name, kind, slice(first, first + 1 + len(effects)), levels, effects)

    def matrix(self, data: Sequences, steps: np.ndarray) -> np.ndarray:
        """The terms (len(steps), terms), in their own units."""
        if len(sources := [*self._plain, *self.offsets.values()]) == 1:
            return sources[0].matrix(data, steps)
        each = (zip(p.terms, p.matrix(data, steps).T, strict=True) for p in sources)
        columns = {name: x for pairs in each for name, x in pairs}
        return np.reshape([columns[name] for name in self.terms], (len(columns), len(steps))).T

    def extras(self, data: Sequences, steps: np.ndarray) -> np.ndarray:
        """The columns of every `extra`. A group whose column `data` lacks is `NOBODY`."""
        parts = [np.zeros((len(steps), 0))]
        for name, extra in self.extra.items():
            x, kind = self._inner[name].matrix(data, steps), extra.kind
            if isinstance(kind, Smooth):
                x = spline_basis(cast(Spline, self.learned[name]), x[:, 0], kind.period)
            else:
                ones = np.ones((len(steps), 1))
                known = kind.by in data.columns
                levels = places(data, kind.by, extra.levels)[steps, None] if known else NOBODY
                x = np.hstack(
                    [ones * levels, ones[:, : kind.intercept], x - self.learned[name]["centre"]]
                )
            parts.append(x)
        return np.hstack(parts)

    @property
    def covariates(self) -> set[str]:
        """The columns that it cannot do without."""
        sources = *self._plain, *self.offsets.values(), *self._inner.values()
        return {name for x in sources for name in x.columns}

    def meant(self, given: str) -> list[str]:
        """The terms and extras that a name in ``shared=`` stands for."""
        known = [*self.terms, *self.extra]
        if given in self.terms:
            return [given]
        parsed = parse(given)
        factors = set(map(frozenset, parsed.terms))
        if found := [x for x in known if x in parsed.extras or self.sources.get(x) in factors]:
            return found
        raise ValueError(f"shared names {given!r}, but the formula's terms are [{listing(known)}].")

    def require_varying(self, data: Sequences, used: np.ndarray) -> None:
        for plain in self._plain:
            plain.require_varying(data, used)


def places(data: Sequences, by: Hashable, fitted: Labels) -> np.ndarray:
    """Each step's position among the `fitted` ids. A new id lies past those, at a hash of it."""
    codes, ids = data.subjects(by)
    found = np.array(match(ids.tolist(), ids.tolist(), fitted))
    found[found < 0] = [len(fitted) + hashed(name) for name in ids[found < 0]]
    return found[codes]


def hashed(name: Hashable) -> int:
    """Six bytes fit into a float exactly."""
    return int.from_bytes(blake2b(str(name).encode(errors="replace"), digest_size=6).digest())
