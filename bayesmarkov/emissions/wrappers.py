"""Families made from another: with a mass at zero, or with limits past which nothing is seen."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..data import Sequences
from ..priors.domains import PROBABILITY, Domain
from ..priors.named import Frozen, Named, Stated
from ..priors.parameter import Array, Namespace, Tensor
from .family import ByName, Family

_LEAST_TAIL = -600.0  # a log probability whose gradient does not yet overflow
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Wrapper(Family):
    """It has the parameters of `family`, and then its `own`. Its twin also has ``below(y)``."""

    family: Family
    own: ClassVar[dict[str, Domain]] = {}

    def __post_init__(self) -> None:
        family = self.family
        if not isinstance(family, Family) or isinstance(family, Wrapper):
            raise ValueError(
                f"{type(self).__name__} takes one plain family, such as Gamma(), not {family!r}."
            )
        if both := family.domains.keys() & self.own.keys():
            raise ValueError(f"{type(family).__name__} has its own {min(both)}. Use it by itself.")
        vars(self).update(domains=family.domains | self.own, support=family.support)
        super().__post_init__()
        vars(self)["shared"] = tuple(dict.fromkeys((*family.shared, *self.shared)))

    def __getattr__(self, name: str) -> Any:
        if "family" not in vars(self) or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.family, name)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys((*self.family.columns, *super().columns)))

    @abstractmethod
    def is_mass(self, y: np.ndarray, **given: np.ndarray) -> np.ndarray:
        """Where an observation has a probability, and not a density."""

    def _read_as(self, data: Sequences, key: Hashable, y: np.ndarray) -> dict[str, np.ndarray]:
        return self.family.read(
            replace(data, columns=data.columns | {key: y}, checks_codes=False), key
        )


@dataclass(frozen=True, eq=False)
class _WithZeros(Wrapper):
    psi: Stated = None
    own: ClassVar = {"psi": PROBABILITY}
    truncates: ClassVar[bool]  # whether all zeros come from the mass

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        if self.support.whole:
            return self.family.read(data, key)
        y = data.numbers(key)
        found = self._read_as(data, key, np.where(y == 0, np.nan, y))
        return found | {"y": np.where(y == 0, 0.0, found["y"])}

    def is_mass(self, y: np.ndarray, **given: np.ndarray) -> np.ndarray:
        return ~np.isnan(y) if self.support.whole else y == 0

    def _logs(self, xp: Namespace, y: Array, psi: Array, parameters: dict[str, Array]) -> Array:
        def inner(y: Array) -> Array:
            return (self.family.log_density if xp is np else self.family.logp)(y, **parameters)

        zero = y == 0 if xp is np else xp.eq(y, 0)
        if not self.truncates:
            own = inner(y)
            return xp.where(zero, xp.log(1 - psi + psi * xp.exp(own)), xp.log(psi) + own)
        own = inner(xp.where(zero, 1 if self.support.whole else 0.5, y))
        if self.support.whole:
            own = own - xp.log(xp.maximum(-xp.expm1(inner(xp.zeros(1))), 1e-300))
        return xp.where(zero, xp.log1p(-psi), xp.log(psi) + own)

    def log_density(self, y: np.ndarray, psi: np.ndarray, **parameters: Any) -> np.ndarray:
        return self._logs(np, y, psi, parameters)

    def logp(self, y: Tensor, **parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return self._logs(pt, y, parameters.pop("psi"), parameters)

    def twin(self, psi: np.ndarray, **parameters: Any) -> Frozen:
        whole = self.support.whole
        return _ZeroMixture(self.family.twin(**parameters), psi, whole, whole and self.truncates)

    def priors(self, y: np.ndarray) -> ByName:
        if not y.any():
            raise ValueError("Every observation is 0, so there is nothing to scale priors by.")
        others = y if self.support.whole and not y[y != 0].std() else y[y != 0]
        return self.family.priors(others) | {"psi": Named("Beta", (1.0, 1.0))}

    def estimate(self, y: np.ndarray) -> ByName:
        others = y[y != 0] if y.any() else np.array([np.nan])
        return self.family.estimate(others) | {"psi": (np.count_nonzero(y) + 0.5) / (len(y) + 1)}

    def location(self, psi: np.ndarray, **parameters: Any) -> np.ndarray:
        return self.family.location(**parameters)


@dataclass(frozen=True, eq=False)
class Hurdle(_WithZeros):
    """0, or with probability `psi` a value of `family` other than 0.

    Examples
    --------
    >>> from bayesmarkov.emissions import Gamma
    >>> list(Hurdle(Gamma(mu=None)).domains)
    ['mu', 'sigma', 'psi']
    """

    truncates: ClassVar = True


@dataclass(frozen=True, eq=False)
class ZeroInflated(_WithZeros):
    """0, or with probability `psi` a count of `family`, which may be 0 too."""

    truncates: ClassVar = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.support.whole:
            raise ValueError("ZeroInflated is for counts. For measurements, use Hurdle.")


class _ZeroMixture:
    def __init__(self, inner: Frozen, psi: np.ndarray, whole: bool, truncated: bool) -> None:
        self.inner, self.psi, self.whole, self.truncated = inner, psi, whole, truncated
        self.weight = psi / np.maximum(inner.sf(0), 1e-300) if truncated else psi

    def below(self, y: np.ndarray) -> np.ndarray:
        if self.truncated:
            return (1 - self.sf(y - 1)) * (y > 0)
        return self.psi * self.inner.cdf(y - self.whole) + (1 - self.psi) * (y > 0)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self.weight * self.inner.sf(y) + (1 - self.weight) * (y < 0)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        drawn = self.inner.rvs(size, random_state=random_state)
        if self.truncated and not drawn.all():
            again = self.inner.isf(self.inner.sf(0) * np.where(drawn, 1, random_state.random(size)))
            drawn = np.where(drawn, drawn, np.nan_to_num(again, posinf=1).clip(1))
        return drawn * (random_state.random(size) < self.psi)


@dataclass(frozen=True, eq=False)
class Censored(Wrapper):
    """A value of `family`, of which at or past a limit only that is known.

    Parameters
    ----------
    family : Family
    lower, upper : number or column name, optional
        A detection limit and a ceiling. An observation past one counts as being on it. In a
        column, a gap means that the step has no such limit.

    Examples
    --------
    >>> from bayesmarkov.emissions import LogNormal
    >>> viral_load = Censored(LogNormal(), lower=50)
    """

    lower: float | str | None = None
    upper: float | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(domain.period for domain in self.domains.values()):
            raise ValueError("Angles have no lower or upper end, so they cannot be censored.")
        if self.lower is None and self.upper is None:
            raise ValueError("Censored needs lower=, upper= or both.")
        for name in ("lower", "upper"):
            limit = getattr(self, name)
            number = isinstance(limit, int | float | np.number) and self.support.holds(
                np.array(limit)
            )
            if not (number or limit is None or isinstance(limit, str)):
                raise ValueError(
                    f"{name} must name a column or be {self.support.description}, not {limit!r}."
                )

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return (*super().columns, *(x for x in (self.lower, self.upper) if isinstance(x, str)))

    def _limits(self, given: dict[str, Any]) -> list[Any]:
        """Those in `given`, which are taken out of it, or else the stated numbers."""
        ends = {"lower": -np.inf, "upper": np.inf}
        stated = {
            k: x if isinstance(getattr(self, k), str | None) else getattr(self, k)
            for k, x in ends.items()
        }
        return [given.pop(name, limit) for name, limit in stated.items()]

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        for column in (x for x in (self.lower, self.upper) if isinstance(x, str)):
            if pd.api.types.is_bool_dtype(data.columns[column].dtype):
                raise ValueError(
                    f"{column!r} holds flags, but must hold each step's limit. Where a step is "
                    "censored, give it the observation itself, and a gap elsewhere."
                )
        given = {
            name: np.nan_to_num(data.numbers(column), nan=end, posinf=np.inf, neginf=-np.inf)
            for name, end in (("lower", -np.inf), ("upper", np.inf))
            if isinstance(column := getattr(self, name), str)
        }
        lower, upper = self._limits(dict(given))
        if (crossed := np.broadcast_to(lower >= upper, data.n_steps)).any():
            raise ValueError(f"lower is not below upper at {data.row(int(crossed.argmax()))}.")
        return self._read_as(data, key, data.numbers(key).clip(lower, upper)) | given

    def is_mass(self, y: np.ndarray, **given: np.ndarray) -> np.ndarray:
        lower, upper = self._limits(given)
        return ~np.isnan(y) if self.support.whole else (y <= lower) | (y >= upper)

    def log_density(self, y: np.ndarray, **parameters: Any) -> np.ndarray:
        lower, upper = self._limits(parameters)
        twin, logs = self.family.twin(**parameters), self.family.log_density(y, **parameters)
        if self.lower is not None:
            logs = np.where(y <= lower, _log_of(twin, "cdf", lower), logs)
        if self.upper is not None:
            logs = np.where(y >= upper, _log_of(twin, "sf", upper - self.support.whole), logs)
        return logs

    def logp(self, y: Tensor, **parameters: Tensor) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.distribution import support_point
        from pytensor.gradient import disconnected_grad

        lower, upper = self._limits(parameters)
        logs = self.family.logp(y, **parameters)
        # PyTensor differentiates a tail by a shape in a slow loop, so those slopes are differences.
        shapes = [k for k, x in self.family.domains.items() if x.low == 0 and np.isinf(x.high)]
        still = parameters | {name: disconnected_grad(parameters[name]) for name in shapes}
        middle = support_point(self.family.distribution(**parameters))
        middle = disconnected_grad(pt.cast(middle, "float64"))

        def log_tail(function: Any, limit: Array) -> Tensor:
            """Where it underflows, the density stands in, and its gradient is kept finite."""

            def at(limit: Tensor, **changed: Tensor) -> Tensor:
                return function(self.family.distribution(**still | changed), limit)

            limit = pt.as_tensor(limit, dtype="float64")
            limit = pt.where(pt.isinf(limit), middle, limit)
            usable = disconnected_grad(at(limit)) > _LEAST_TAIL
            tail = at(limit := pt.where(usable, limit, middle))
            for name in shapes:
                high, low = (at(limit, **{name: still[name] * (1 + x)}) for x in (_STEP, -_STEP))
                slope = disconnected_grad((high - low) / (2 * _STEP * still[name]))
                slope = pt.where(abs(slope) < np.inf, slope, 0.0)
                tail += slope * (parameters[name] - still[name])
            return pt.where(usable, tail, logs)

        found = logs
        if self.lower is not None:
            found = pt.where(y <= lower, log_tail(pm.logcdf, lower), found)
        if self.upper is not None:
            found = pt.where(
                y >= upper, log_tail(pm.logccdf, upper - int(self.support.whole)), found
            )
        return found

    def twin(self, **parameters: Any) -> Frozen:
        lower, upper = self._limits(parameters)
        return _Clipped(self.family.twin(**parameters), lower, upper, self.support.whole)

    def priors(self, y: np.ndarray) -> ByName:
        """The copies of a limit are no tie: their likelihood is at most 1."""
        distinct, counts = np.unique(y, return_counts=True)
        if isinstance(self.lower, str) or isinstance(self.upper, str):
            return self.family.priors(y)
        counts[self.is_mass(distinct) & (not self.support.whole)] = 1
        return self.family.priors(np.repeat(distinct, counts))

    def estimate(self, y: np.ndarray) -> ByName:
        return self.family.estimate(y)

    def location(self, **parameters: Any) -> np.ndarray:
        self._limits(parameters)
        return self.family.location(**parameters)


def _log_of(twin: Frozen, tail: str, limit: np.ndarray) -> np.ndarray:
    """A user's twin need not have the logs of its tails."""
    if hasattr(twin, f"log{tail}"):
        return getattr(twin, f"log{tail}")(limit)
    return np.log(getattr(twin, tail)(limit))


class _Clipped:
    def __init__(self, inner: Frozen, lower: np.ndarray, upper: np.ndarray, whole: bool) -> None:
        self.inner, self.lower, self.upper, self.whole = inner, lower, upper, whole

    def below(self, y: np.ndarray) -> np.ndarray:
        return self.inner.cdf(y - self.whole) * (y > self.lower)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self.inner.sf(y) * (y < self.upper)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return np.clip(self.inner.rvs(size, random_state=random_state), self.lower, self.upper)
