"""Parameters whose entries are fixed, or independent under one distribution."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.aligned import Labels, aligned, numeric
from .angles import thinnest, turned
from .domains import Domain
from .named import Frozen, Named, Stated, brief, is_distribution, log_density_of
from .parameter import Parameter, Tensor, Values


@dataclass(frozen=True, eq=False)
class Constant(Parameter):
    name: str
    dims: tuple[str, ...]
    value: np.ndarray

    @property
    def constant(self) -> np.ndarray:
        return self.value

    def fingerprint(self) -> np.ndarray:
        return self.value[..., None]

    def describe(self) -> str:
        return f"fixed at {brief(self.value)}"


@dataclass(frozen=True, eq=False)
class Entries(Parameter):
    """The prior's arguments have the parameter's shape. Without `dims`, its axes are unnamed."""

    name: str
    dims: tuple[str, ...]
    prior: Named
    period: float = 0.0

    @cached_property
    def _scipy(self) -> Frozen:
        return self.prior.scipy()

    @cached_property
    def _bounds_and_median(self) -> tuple[np.ndarray, ...]:
        return (*self._scipy.support(), self._scipy.median())

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.prior.arguments[0])

    def build(self) -> Tensor:
        import pymc as pm
        import pytensor

        keywords = {
            key: pytensor.shared(np.array(value), name=f"{self.name}_{key}")
            for key, value in self.prior.keywords.items()
            if np.isfinite(value).any()
        }
        return getattr(pm, self.prior.name)(self.name, **keywords, dims=self.dims or None)

    def nearest(self, value: np.ndarray) -> np.ndarray:
        low, high, median = self._bounds_and_median
        if self.period:
            value = value - self.period * np.round((value - median) / self.period)
        return np.where((low < value) & (value < high), value, median)

    def free_values(self, value: np.ndarray) -> Values:
        return {self.name: np.asarray(value)}

    def fingerprint(self) -> np.ndarray:
        return np.stack(self.prior.arguments, axis=-1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        return np.asarray(self._scipy.rvs(size + self.shape, random_state=rng))

    def describe(self) -> str:
        return repr(self.prior)


@dataclass(frozen=True, eq=False)
class Foreign(Parameter):
    """A PyMC prior outside the table of `Named` ones. It samples, but has no SciPy form."""

    name: str
    dims: tuple[str, ...]
    distribution: Tensor
    shape: tuple[int, ...]
    period: float = 0.0

    def _sized(self) -> Tensor:
        from pymc.distributions.shape_utils import change_dist_size

        batch = len(self.shape) - self.distribution.owner.op.ndim_supp
        return change_dist_size(self.distribution, self.shape[:batch])

    def build(self) -> Tensor:
        import pymc as pm

        return pm.modelcontext(None).register_rv(self._sized(), self.name, dims=self.dims or None)

    @cached_property
    def _log_density(self) -> Callable[[np.ndarray], np.ndarray]:
        import pymc as pm
        import pytensor

        value, logp = log_density_of(self._sized())
        return pm.pytensorf.compile([value], logp, mode=pytensor.Mode("py", "fast_compile"))

    @cached_property
    def _examples(self) -> np.ndarray:
        return self.draw(np.random.default_rng(0), (4,))

    def nearest(self, value: np.ndarray) -> np.ndarray:
        value = np.broadcast_to(value, self.shape).astype(float)
        with np.errstate(all="ignore"):
            return value if np.isfinite(self._log_density(value)).all() else self._examples[0]

    def free_values(self, value: np.ndarray) -> Values:
        return {self.name: np.asarray(value)}

    def unwrapped(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Angles under a circular prior go on the turn that starts where they are thinnest."""
        import pymc as pm

        if not (self.period and isinstance(self.distribution.owner.op, pm.VonMises)):
            return values
        return turned(values, thinnest(draws.ravel()))

    def fingerprint(self) -> np.ndarray:
        """The density that each state gives to draws of every state."""
        if self.distribution.owner.op.ndim_supp >= len(self.shape) > 0:
            return np.arange(self._examples[0].size).reshape(*self.shape, 1)
        probes = self._examples.reshape(-1, *self.shape[1:])
        with np.errstate(all="ignore"):
            return np.stack([self._log_density(np.broadcast_to(x, self.shape)) for x in probes], -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        import pymc as pm

        seed = int(rng.integers(2**31))
        with np.errstate(all="ignore"):
            draws = pm.draw(self._sized(), math.prod(size), random_seed=seed, mode="FAST_COMPILE")
        return np.reshape(draws, size + self.shape)

    def describe(self) -> str:
        return f"PyMC's {type(self.distribution.owner.op).__name__.removesuffix('RV')}"


def spread(array: object, shape: tuple[int, ...], argument: str) -> np.ndarray:
    """`array` repeated to `shape`. A last axis of length 1 may be left out."""
    array = numeric(array, argument)
    if shape[-1:] == (1,) and array.shape == shape[:-1]:
        array = array[..., None]
    try:
        return np.broadcast_to(array, shape).copy()
    except ValueError:
        raise ValueError(
            f"{argument} has shape {array.shape}, but the model needs {shape}, or one value for "
            "all. States come first, and a shared parameter has no axis for them."
        ) from None


def stated_parameter(
    name: str,
    given: Stated,
    axes: dict[str, Labels],
    domain: Domain,
    mask: np.ndarray | None = None,
) -> Parameter:
    """Numbers are fixed, and a distribution is the prior. A `mask` picks entries into a vector."""
    shape = tuple(map(len, axes.values()))
    dims, argument = tuple(axes) if mask is None else (), name.removesuffix("_free")

    def picked(array: object) -> np.ndarray:
        array = spread(array, shape, argument)
        return array if mask is None else array[mask]

    if is_distribution(given):
        size = shape if mask is None else (int(mask.sum()),)
        return Foreign(name, dims, given, size, domain.period)
    if isinstance(given, Named):
        prior = _within(given.mapped(picked), domain, argument)
        if not prior.arguments[0].size:
            return Constant(name, dims, prior.arguments[0])
        return Entries(name, dims, prior, domain.period)
    if shape and (isinstance(given, Mapping) or hasattr(given, "axes") or hasattr(given, "coords")):
        if isinstance(given, Mapping) and len(given) != shape[-1]:
            raise ValueError(f"{argument} needs a value for each of {list(axes.values())[-1]}.")
        given = aligned(given, tuple(axes.values()), argument)
    value = picked(given)
    if not (valid := domain.holds(value)).all():
        raise ValueError(
            f"{argument} holds {value[~valid][0]:g}, but must be {domain.description}."
        )
    return Constant(name, dims, value)


def _within(prior: Named, domain: Domain, name: str) -> Named:
    if prior.name == "Normal" and np.isfinite(domain.low):
        # The likelihood is zero outside the domain, so this is the same posterior.
        ends = (np.full_like(prior.arguments[0], end) for end in (domain.low, domain.high))
        prior = Named("TruncatedNormal", (*prior.arguments, *ends))
    low, high = prior.scipy().support()
    if not np.all((domain.low <= low) & (high <= domain.high)):
        raise ValueError(
            f"{name} must be {domain.description}, but its prior {prior!r} is invalid or allows "
            "other values. Choose a prior within that range."
        )
    return prior
