"""Arrays in which some entries are 0, and some are equal to others."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.aligned import Labels
from .mapped import Mapped
from .parameter import Array, Namespace, Parameter


class Sets(NamedTuple):
    """Each entry's place in a vector of free values, whether it has one, and whether it is the
    first entry that has it."""

    positions: np.ndarray
    used: np.ndarray
    firsts: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        """Entries with the same label are equal, and those labelled -1 are 0."""
        used, firsts = np.asarray(labels >= 0), np.zeros(labels.shape, bool)
        positions = np.zeros(labels.shape, int)
        positions[used] = codes = pd.factorize(labels[used])[0]
        firsts.flat[np.flatnonzero(used)[np.unique(codes, return_index=True)[1]]] = True
        return cls(positions, used, firsts)

    @classmethod
    def along(cls, labels: np.ndarray) -> Self:
        """Likewise, but labels are compared only at the same place on the last axis."""
        n = labels.shape[-1]
        return cls.of(np.where(labels < 0, -1, labels * n + np.arange(n)))

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.positions[self.used])

    def marks(self, free: np.ndarray) -> np.ndarray:
        """The fingerprint of the array, given that of the free values."""
        own = np.where(self.sizes > 1, np.arange(len(free)), -1)
        free = np.column_stack([free.reshape(len(free), -1), own])
        return np.where(self.used[..., None], free[self.positions], -np.inf)


def spread_over(xp: Namespace, free: Array, positions: Array, used: Array, inner: int) -> Array:
    """`free` (..., sets, *inner axes) at each entry."""
    return free[(..., positions, *[slice(None)] * inner)] * used[(..., *[None] * inner)]


def first_of(value: np.ndarray, firsts: np.ndarray, inner: int) -> np.ndarray:
    at: tuple = ..., firsts > 0, *[slice(None)] * inner
    return value[at]


def tied(name: str, axes: dict[str, Labels], sets: Sets, free: Parameter) -> Mapped:
    """The first axis of `free` runs over the `sets`, which lie along the first `axes`."""
    inner = len(axes) - sets.used.ndim
    return Mapped(
        name,
        tuple(axes),
        (free,),
        partial(_forward, inner),
        partial(_backward, inner),
        (sets.positions, 1.0 * sets.used, 1.0 * sets.firsts),
        sets.marks(free.fingerprint()),
        free.describe(),
    )


def _forward(
    inner: int, xp: Namespace, free: Array, positions: Array, used: Array, _: Array
) -> Array:
    return spread_over(xp, free, positions, used, inner)


def _backward(inner: int, value: np.ndarray, *constants: np.ndarray) -> tuple[np.ndarray]:
    return (first_of(value, constants[-1], inner),)
