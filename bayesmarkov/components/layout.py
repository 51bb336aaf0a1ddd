"""Which states or moves have each term of a formula, and which of them share its effect."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.aligned import Labels, as_labels, position
from ..data.design import Design
from ..data.formula import Parsed, parse
from ..priors.named import Stated


class Layout(NamedTuple):
    """Over the cells of `axes`: whether each has parameters at all, and its formula or None.

    For each name in `shared`, cells with the same number have one effect; -1 shares with none.
    """

    axes: dict[str, Labels]
    active: np.ndarray
    formulas: np.ndarray
    shared: dict[str, np.ndarray]

    @classmethod
    def by_state(
        cls, axes: dict[str, Labels], formula: Stated, shared: Stated = (), active: Stated = True
    ) -> Self:
        """`formula` is one, or a list with one for each state."""
        shape = tuple(map(len, axes.values()))
        formulas = np.array(formula, object)
        formulas = formulas.reshape(formulas.shape + (1,) * (len(shape) - formulas.ndim))
        within = shape[1:] if "state" in axes else shape
        alike = np.broadcast_to(np.arange(np.prod(within, dtype=int)).reshape(within), shape)
        cells = (np.broadcast_to(x, shape) for x in (active, formulas))
        return cls(axes, next(cells), next(cells), dict.fromkeys(shared, alike))

    @classmethod
    def by_move(cls, states: Labels, formula: Stated, shared: Stated, active: np.ndarray) -> Self:
        """`formula` is one, or a dict by move. `shared` has "all", moves or lists of moves."""

        def cell(move: Stated, argument: str) -> tuple[int, int]:
            if not (isinstance(move, tuple | list) and len(move) == 2):
                raise ValueError(f"{argument} names {move!r}, but a move is a pair (from, to).")
            i, j = (position(x, states, argument) for x in move)
            if not active[i, j]:
                raise ValueError(
                    f"{argument} names the move {move!r}, which is not allowed, or is the baseline "
                    "that others are measured against. Leave it out."
                )
            return i, j

        formulas = np.full(active.shape, None if isinstance(formula, Mapping) else formula, object)
        for move, text in formula.items() if isinstance(formula, Mapping) else ():
            formulas[cell(move, "formula")] = text
        sharing = {}
        for name, moves in shared.items():
            sharing[name] = np.full(active.shape, 0 if moves == "all" else -1)
            if moves != "all":
                nested = all(isinstance(x[0], tuple | list) and x[0] not in states for x in moves)
                for number, together in enumerate(moves if nested else [moves]):
                    for move in together:
                        sharing[name][cell(move, "shared")] = number
        return cls({"from_state": states, "to_state": states}, active, formulas, sharing)

    @property
    def texts(self) -> list[str | None]:
        return list(dict.fromkeys(self.formulas[self.active].tolist()))

    @property
    def varies(self) -> bool:
        """Whether there are smooths or groups."""
        extras = (x for text in self.texts for x in parse(text).extras.values())
        return not all(isinstance(x, Parsed) for x in extras)

    def labels(self, design: Design) -> dict[str | None, np.ndarray]:
        """For each term and extra: by cell, a number that those which share it have in common.

        It is -1 where a cell lacks it. None stands for what all active cells have by themselves.
        """
        size = self.active.size
        own = np.where(self.active, np.arange(size).reshape(self.active.shape), -1)
        cells = {text: np.asarray(self.formulas == text) for text in design.parts}
        found: dict[str | None, np.ndarray] = {None: own}
        for name in (*design.terms, *design.extra):
            has = np.any([cells[text] for text, x in design.parts.items() if name in x], 0)
            found[name] = np.where(has, own, -1)
        for given, sets in self.shared.items():
            for name in design.meant(given):
                found[name] = np.where((found[name] >= 0) & (sets >= 0), size + sets, found[name])
        return found


def as_sharing(given: Stated) -> dict[str, Stated]:
    """What a transition keeps of ``shared=``. Terms that are only listed serve all moves."""
    sharing: dict[Any, Stated]
    sharing = dict(given) if isinstance(given, Mapping) else dict.fromkeys(as_labels(given), "all")
    for name, moves in sharing.items():
        listed = isinstance(moves, list | tuple) and all(isinstance(x, list | tuple) for x in moves)
        if not (moves == "all" if isinstance(moves, str) else listed and all(moves)):
            raise ValueError(
                f"shared[{name!r}] must be 'all' or a list of moves such as [(1, 2), (2, 3)], not "
                f"{moves!r}."
            )
    return sharing
