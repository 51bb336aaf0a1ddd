"""Lining up a user's numbers with the model's labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from .data import Labels


def aligned(value: object, axes: Sequence[Labels]) -> np.ndarray:
    """An array over `axes`: dicts, pandas and xarray objects by label, the rest by position."""
    shape = tuple(map(len, axes))
    if isinstance(value, Mapping):
        value = [value.get(label, 0) for label in axes[-1]]
    array = np.asarray(value, dtype=float)
    if hasattr(value, "dims") and hasattr(value, "get_index"):
        indexes = [value.get_index(dim) for dim in value.dims]
    else:
        indexes = getattr(value, "axes", [])
    for axis, index in enumerate(indexes, -len(indexes)):
        array = array.take(_positions(list(index), axes[axis]), axis)
    if shape[-1:] == (1,) and array.shape == shape[:-1]:  # a last axis of one may be left out
        array = array[..., None]
    return np.broadcast_to(array, shape).copy()


def allowed_entries(allowed: object, axes: Sequence[Labels]) -> np.ndarray:
    """The user's mask, or all entries."""
    return aligned(1 if allowed is None else allowed, axes) > 0


def _positions(given: list[object], wanted: Labels) -> list[int]:
    """Match labels as they are, else as text; an index that matches neither way is a mere count."""
    as_text = [str(label).strip() for label in given], [str(label) for label in wanted]
    for have, want in ((given, wanted), as_text):
        place = {label: i for i, label in enumerate(have)}
        if place.keys() == set(want):
            return [place[label] for label in want]
    return list(range(len(given)))
