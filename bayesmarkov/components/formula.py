"""A parameter stated as a formula."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass

from ..data.aligned import as_labels
from ..data.formula import Parsed, parse
from ..priors.named import Stated, as_stated, is_distribution
from ..priors.pieced import ByState


@dataclass(frozen=True, eq=False)
class Formula:
    """A parameter that depends on covariates, through the link that its range implies.

    Where a family takes a parameter, plain text is short for ``Formula(text)``.

    Parameters
    ----------
    formula : str
        Such as ``"age + s(hour, period=24) + (1|id)"``.
    coefficients : numbers or a PyMC distribution, optional
        (state, term), on the scale of the link and in the covariates' own units. The first term
        is the intercept. The default does not depend on a covariate's origin or units.
    shared : names of terms
        Those that have one effect for all states.
    sd : numbers or a PyMC distribution, optional
        The standard deviation of each group effect and smooth, or its prior.

    Examples
    --------
    >>> Formula("dose + age + (1|id)", shared="age").shared
    ('age',)
    """

    formula: str
    coefficients: Stated = None
    shared: Iterable[str] = ()
    sd: Stated = None

    def __post_init__(self) -> None:
        parse(self.formula if self.formula is not None else 0)
        object.__setattr__(self, "shared", as_labels(self.shared))
        for name in ("coefficients", "sd"):
            object.__setattr__(self, name, as_stated(getattr(self, name), name))


def as_parameter(given: Stated, argument: str) -> Stated:
    """What a family keeps of a parameter: as `as_stated`, or a `Formula`, or those `ByState`."""
    if isinstance(given, str):
        return Formula(given)
    entries = given.values() if isinstance(given, Mapping) else given
    if not isinstance(given, Mapping | list | tuple) or not any(
        x is None or isinstance(x, str) or is_dataclass(x) or is_distribution(x) for x in entries
    ):
        return as_stated(given, argument)
    if any(isinstance(x, Formula) for x in entries):
        raise ValueError(f"State by state, {argument} takes a formula as plain text.")
    stated = [as_stated(x, argument) for x in entries]
    return ByState(dict(zip(given, stated, strict=True)) if isinstance(given, Mapping) else stated)


def texts_in(part: object) -> Iterator[str]:
    """Every formula in a specification, or in a part of one."""
    if isinstance(part, ByState):
        yield from (x for x in part.values() if isinstance(x, str))
    elif isinstance(part, Mapping):
        yield from (text for x in part.values() for text in texts_in(x))
    elif is_dataclass(part) and not isinstance(part, type):
        for name, value in ((x.name, getattr(part, x.name)) for x in fields(part)):
            if name != "formula" or is_dataclass(value):
                yield from texts_in(value)
            elif value is not None:
                yield from value.values() if isinstance(value, Mapping) else [value]


def formulas_in(part: object) -> list[Parsed]:
    return [*map(parse, texts_in(part))]


def columns_of(part: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for x in formulas_in(part) for name in x.columns))
