"""The common PyMC priors as plain data, each with its SciPy form."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, is_dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .parameter import Tensor

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

type Frozen = rv_frozen
"""A SciPy distribution with its parameters, or an object with the same methods."""

type Stated = Any
"""A parameter as users state it: numbers in any container, a PyMC distribution, or None."""


class _Kind(NamedTuple):
    keywords: tuple[str, ...]
    scipy: Callable[..., Frozen]  # of scipy.stats and the keywords' values
    from_operands: Callable[..., tuple] = lambda *operands: operands


def _truncated(stats: ModuleType, mu: float, sigma: float, lower: float, upper: float) -> Frozen:
    return stats.truncnorm((lower - mu) / sigma, (upper - mu) / sigma, mu, sigma)


class _HalfStudentT:
    """The size of a Student's t, which SciPy lacks."""

    def __init__(self, stats: ModuleType, nu: np.ndarray, sigma: np.ndarray) -> None:
        self.signed = stats.t(nu, 0, sigma)

    def support(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.signed.support()
        return np.maximum(low, 0), high

    def ppf(self, q: float | np.ndarray) -> np.ndarray:
        return self.signed.ppf((1 + np.asarray(q)) / 2)

    def median(self) -> np.ndarray:
        return self.ppf(0.5)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return np.where(x < 0, -np.inf, self.signed.logpdf(x) + np.log(2))

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return np.abs(self.signed.rvs(size, random_state=random_state))


_KINDS = {
    "Normal": _Kind(("mu", "sigma"), lambda s, mu, sigma: s.norm(mu, sigma)),
    "HalfNormal": _Kind(("sigma",), lambda s, sigma: s.halfnorm(0, sigma), lambda _, x: (x,)),
    "TruncatedNormal": _Kind(("mu", "sigma", "lower", "upper"), _truncated),
    "LogNormal": _Kind(("mu", "sigma"), lambda s, mu, sigma: s.lognorm(sigma, 0, np.exp(mu))),
    "StudentT": _Kind(("nu", "mu", "sigma"), lambda s, *values: s.t(*values)),
    "HalfStudentT": _Kind(("nu", "sigma"), _HalfStudentT),
    "Cauchy": _Kind(("alpha", "beta"), lambda s, *values: s.cauchy(*values)),
    "HalfCauchy": _Kind(("beta",), lambda s, beta: s.halfcauchy(0, beta)),
    "Laplace": _Kind(("mu", "b"), lambda s, *values: s.laplace(*values)),
    "Exponential": _Kind(("lam",), lambda s, lam: s.expon(0, 1 / lam), lambda x: (1 / x,)),
    "Gamma": _Kind(
        ("alpha", "beta"), lambda s, a, b: s.gamma(a, 0, 1 / b), lambda a, x: (a, 1 / x)
    ),
    "InverseGamma": _Kind(("alpha", "beta"), lambda s, a, b: s.invgamma(a, 0, b)),
    "Beta": _Kind(("alpha", "beta"), lambda s, *values: s.beta(*values)),
    "Uniform": _Kind(("lower", "upper"), lambda s, low, high: s.uniform(low, high - low)),
}


@dataclass(frozen=True, eq=False)
class Named:
    """The distribution ``pymc.<name>``, with the values of its keywords in PyMC's order."""

    name: str
    arguments: tuple[Any, ...]

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(zip(_KINDS[self.name].keywords, self.arguments, strict=True))

    def scipy(self) -> Frozen:
        from scipy import stats

        return _KINDS[self.name].scipy(stats, *self.arguments)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Named:
        return Named(self.name, tuple(function(np.asarray(x, float)) for x in self.arguments))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={brief(x)}' for k, x in self.keywords.items())})"


def brief(numbers: object) -> str:
    """Numbers for a description of a model: one if they are all equal."""
    array = np.asarray(numbers, float)
    if array.size and (array == array.flat[0]).all():
        return f"{array.flat[0]:.4g}"
    formatter: Any = {"float_kind": "{:.4g}".format}
    text = np.array2string(array, separator=", ", threshold=40, formatter=formatter)
    return " ".join(text.split())


def is_distribution(given: object) -> bool:
    return hasattr(given, "owner")


def as_stated(given: Stated, argument: str) -> Stated:
    """What a specification keeps of a parameter: None, numbers, `Named` or another distribution."""
    if not is_distribution(given):
        return deepcopy(given)
    import pymc as pm
    import pytensor
    from pymc.pytensorf import rvs_in_graph
    from pytensor.graph.traversal import ancestors

    op, model = getattr(given.owner, "op", None), pm.Model.get_context(error_if_none=False)
    unlinked = ValueError(
        f"{argument} must be numbers, or a distribution of numbers such as pm.Normal.dist(0, 1). "
        "To link it to other variables, use bm.HiddenMarkov in your own PyMC model."
    )
    if not hasattr(op, "ndim_supp") or (model and set(model.basic_RVs) & set(ancestors([given]))):
        raise unlinked
    if isinstance(op, (pm.Flat, pm.HalfFlat, pm.Censored)) or not given.dtype.startswith("float"):
        raise ValueError(
            f"The prior on {argument} must be proper and continuous, since a state that the data "
            "does not visit has only its prior. Leave it out for a weak default."
        )
    name = next((name for name in _KINDS if isinstance(op, getattr(pm, name))), None)
    # A mixture's components are random variables too, but its density does not depend on them.
    inputs = given.owner.op.dist_params(given.owner) if name else [log_density_of(given)[1]]
    if rvs_in_graph(inputs):
        raise unlinked
    if name is None:
        return given
    values = pytensor.function([], list(inputs), mode=pytensor.Mode("py", None))()
    return Named(name, _KINDS[name].from_operands(*(np.array(x, float) for x in values)))


def log_density_of(distribution: Tensor) -> tuple[Tensor, Tensor]:
    """A placeholder for the value of a PyMC distribution, and its log density."""
    from pymc.logprob import conditional_logp

    value = distribution.type()
    return value, conditional_logp({distribution: value}, warn_rvs=False)[value]


def are_numbers(stated: object) -> bool:
    """Whether a stated parameter is fixed, and neither a prior nor left out."""
    return not (stated is None or is_dataclass(stated) or is_distribution(stated))
