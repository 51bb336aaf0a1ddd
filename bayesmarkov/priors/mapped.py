"""A parameter that is an invertible function of simpler ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ..data.aligned import Labels
from .defaults import Floored, Ties
from .domains import POSITIVE, Domain
from .entries import stated_parameter
from .named import brief
from .parameter import Array, Namespace, Parameter, Tensor, Tensors, Values, lifted


@dataclass(frozen=True, eq=False)
class Mapped(Parameter):
    """``forward(xp, *parts, *constants)``, where xp is NumPy or `pytensor.tensor`.

    ``backward(value, *constants)`` gives the parts again. Both allow leading axes over draws.
    """

    name: str
    dims: tuple[str, ...]
    parts: tuple[Parameter, ...]
    forward: Callable[..., Array]
    backward: Callable[..., tuple[np.ndarray, ...]]
    constants: tuple[np.ndarray, ...]
    marks: np.ndarray  # the fingerprint
    description: str
    # Each part's own range, where the parts are the model's parameters and not its prior's.
    domains: tuple[Domain, ...] = field(default=(), kw_only=True)

    def _of(self, parts: Iterable[np.ndarray | None]) -> np.ndarray:
        return self.forward(np, *parts, *self.constants)

    def _paired(self, value: np.ndarray) -> Iterator[tuple[Parameter, np.ndarray]]:
        with np.errstate(all="ignore"):
            return zip(self.parts, self.backward(value, *self.constants), strict=True)

    @cached_property
    def constant(self) -> np.ndarray | None:
        parts = [part.constant for part in self.parts]
        return None if any(part is None for part in parts) else self._of(parts)

    def build(self) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        constants = (lifted(pt, f"{self.name}_{i}", x) for i, x in enumerate(self.constants))
        value = self.forward(pt, *(part.tensor() for part in self.parts), *constants)
        return pm.Deterministic(self.name, value, dims=self.dims or None)

    def nearest(self, value: np.ndarray) -> np.ndarray:
        return self._of(part.nearest(x) for part, x in self._paired(value))

    def free_values(self, value: np.ndarray) -> Values:
        pairs = self._paired(value)
        return {k: v for part, x in pairs for k, v in part.free_values(part.nearest(x)).items()}

    def fingerprint(self) -> np.ndarray:
        return self.marks

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        return self._of(part.draw(rng, size) for part in self.parts)

    def describe(self) -> str:
        return self.description


type AtTies = Callable[[Namespace, Tensors, Ties], tuple[Array, Array]]
"""Each state's log density at the ties, and its variance. They broadcast to (ties, K)."""


@dataclass(frozen=True, eq=False)
class Held(Mapped):
    """A spread whose prior has a further term for each state and tie.

    With the state's density f at the tie and its spread s, the term is
    ``-count / (2 power) * (sqrt(2 pi) * f * width ** 2 / s) ** power``. A normal state of the tie's
    copies then peaks at s = width. The term vanishes for a state that is wider or lies elsewhere.
    A limit on f alone would leave a ridge of ever narrower states just beside the tie.
    """

    ties: Ties
    at_ties: AtTies
    earlier: Tensors = field(default_factory=dict)

    def given(self, values: Tensors) -> Self:
        return replace(self, earlier=dict(values))

    def build(self) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        value, ties = super().build(), self.ties
        log_density, variance = self.at_ties(pt, self.earlier | {self.name: value}, ties)
        scales = np.sqrt(2 * np.pi) * ties["widths"] ** 2 / ties["slopes"]
        offsets = np.log(ties["counts"] / 2 / ties["powers"]) + ties["powers"] * np.log(scales)
        offsets = lifted(pt, f"{self.name}_ties", offsets)[:, None]
        powers = lifted(pt, f"{self.name}_powers", ties["powers"])[:, None]
        terms = pt.exp(offsets + powers * (log_density - pt.log(variance) / 2))
        pm.Potential(f"{self.name}_ties_prior", -terms.sum())
        return value

    def describe(self) -> str:
        widths, values = (brief(x[:3]) for x in (self.ties["widths"], self.ties["values"]))
        more = " and others" if len(self.ties["values"]) > 3 else ""
        return (
            f"{self.description}; a state on the ties at {values}{more} stays about {widths} wide"
        )


def held(spread: Parameter, prior: object, at_ties: AtTies) -> Parameter:
    """`spread`, held on any ties of its `prior`. It must follow all that `at_ties` reads."""
    if not isinstance(prior, Floored) or prior.ties is None:
        return spread
    own = {x.name: getattr(spread, x.name) for x in fields(Mapped)}
    return Held(**own, ties=prior.ties, at_ties=at_ties)


def floored(name: str, prior: Floored, axes: dict[str, Labels]) -> Mapped:
    excess = stated_parameter(f"{name}_excess", prior.excess, axes, POSITIVE)
    text = f"{brief(prior.floor)} + {prior.excess!r}"
    return Mapped(
        name,
        tuple(axes),
        (excess,),
        partial(_raised, prior.power),
        partial(_lowered, prior.power),
        (np.array(prior.floor, float),),
        excess.fingerprint(),
        text if prior.power == 1 else f"({text}) ** {prior.power:g}",
    )


def _raised(power: float, xp: Namespace, excess: Array, floor: Array) -> Array:
    return floor + excess if power == 1 else (floor + excess) ** power


def _lowered(power: float, value: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray]:
    return (np.asarray(value, float) ** (1 / power) - floor,)


def positions_in(mask: np.ndarray) -> np.ndarray:
    """Where each entry of `mask` stands in ``array[mask]``; arbitrary where it is False."""
    return np.maximum(mask.cumsum() - 1, 0).reshape(mask.shape)


def scattered(marks: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The fingerprint of an array whose entries under `mask` have `marks`."""
    result = np.full((*mask.shape, marks.shape[-1]), -np.inf)
    result[mask] = marks
    return result
