"""Sizes and counts that users ask for, checked before any work is done."""

import math
from numbers import Integral

MAX_RESULT_BYTES = 4 * 2**30
FEWER_DRAWS = "Ask for fewer draws or chains, or merge rare labels."


def require_room(shape: tuple[int, ...], what: str, way_out: str) -> None:
    """Refuse a float64 array of `shape` if it is past the limit on one result."""
    size = 8 * math.prod(map(int, shape))
    if size > MAX_RESULT_BYTES:
        raise ValueError(
            f"{what} would hold {' x '.join(f'{n:,}' for n in shape)} numbers "
            f"({size / 2**30:,.1f} GiB), past the limit of {MAX_RESULT_BYTES / 2**30:.0f} GiB "
            f"for one result. {way_out}"
        )


def whole_number(value: object, argument: str, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{argument} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
