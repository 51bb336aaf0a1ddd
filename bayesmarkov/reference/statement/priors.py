"""Priors as blocks for quadrature. None stands for a prior that has no SciPy form."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import EllipsisType

import numpy as np
from scipy import stats

from ..blocks import SMALLEST, Block, Fixed, Independent, Rows, Transformed
from ..stationary import stationary_by_solve
from . import specification as spec
from .data import Labels
from .labels import aligned, allowed_entries
from .specification import Setting, is_a

type Prior = Block | None
type Bounds = tuple[float, float]
type Ties = Mapping[str, np.ndarray]
type Map = Callable[[np.ndarray], np.ndarray]

REAL, POSITIVE, UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)


class _HalfStudentT:
    def __init__(self, nu: np.ndarray, sigma: np.ndarray) -> None:
        self.whole = stats.t(nu, 0, sigma)

    def support(self) -> Bounds:
        return POSITIVE

    def ppf(self, q: float) -> np.ndarray:
        return self.whole.ppf((1 + q) / 2)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self.whole.logpdf(x) + np.log(2)


# By PyMC's names, with arguments in PyMC's order.
_DISTRIBUTIONS: dict[str, Callable[..., object]] = {
    "Beta": stats.beta,
    "Cauchy": stats.cauchy,
    "Exponential": lambda lam: stats.expon(scale=1 / lam),
    "Gamma": lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
    "HalfCauchy": lambda beta: stats.halfcauchy(scale=beta),
    "HalfNormal": lambda sigma: stats.halfnorm(scale=sigma),
    "HalfStudentT": _HalfStudentT,
    "InverseGamma": lambda alpha, beta: stats.invgamma(alpha, scale=beta),
    "Laplace": stats.laplace,
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "Normal": stats.norm,
    "StudentT": stats.t,
    "TruncatedNormal": lambda mu, sigma, lower, upper: stats.truncnorm(
        (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma
    ),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
}


def mapped(prior: Prior, forward: Map, backward: Map) -> Prior:
    """The prior of ``forward(x)``, where x has `prior`."""
    return prior and Transformed([prior], lambda x: forward(x[0]), lambda y: [backward(y)])


def entries(
    given: object,
    axes: Sequence[Labels],
    bounds: Bounds = REAL,
    mask: np.ndarray | EllipsisType = ...,
) -> Prior:
    """An array over `axes`, or its entries under `mask`: fixed, or drawn independently."""
    if is_a(given, spec.TensorVariable):
        return None
    if is_a(given, spec.Floored):
        floor, power = given.floor, given.power
        excess = entries(given.excess, axes, POSITIVE, mask)
        return mapped(excess, lambda x: (floor + x) ** power, lambda y: y ** (1 / power) - floor)
    if not is_a(given, spec.Named):
        return Fixed(aligned(given, axes)[mask])
    arguments = [aligned(x, axes)[mask] for x in given.arguments]
    if given.name == "Normal" and bounds != REAL:
        distribution = _DISTRIBUTIONS["TruncatedNormal"](*arguments, *bounds)
    elif given.name in _DISTRIBUTIONS:
        distribution = _DISTRIBUTIONS[given.name](*arguments)
    else:
        return None
    return Independent(distribution, arguments[0].shape)


def ties_of(given: object) -> Ties | None:
    """The repeated values on which a default spread is held, if there are any."""
    return getattr(given, "ties", None)


def tie_term(ties: Ties, log_density: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The (B,) log prior of states with `log_density` at the ties and `spread`, (K, ties, B).

    Each copy of a tie costs a state (h w / s) ** p / (2 p), where s is its spread, w the tie's
    width, p its power, and h the state's density there over the peak of a normal density
    of that width.
    """
    keys = "counts", "widths", "slopes", "powers"
    counts, widths, slopes, powers = (ties[key][:, None] for key in keys)
    heights = np.exp(log_density) / (slopes * stats.norm.pdf(0, 0, widths))
    return -(counts * (heights * widths / spread) ** powers / (2 * powers)).sum(axis=(0, 1))


def on_moves(prior: Prior, moves: np.ndarray) -> Prior:
    """An array (K, K) that is 0 except at `moves`, whose entries have `prior`."""

    def placed(x: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(x), *moves.shape))
        whole[:, moves] = x
        return whole

    return mapped(prior, placed, lambda x: x[..., moves])


def joined(parts: Sequence[Prior], forward: Callable, backward: Callable) -> Prior:
    """The prior of ``forward(list of the parts' values)``."""
    blocks = [part for part in parts if part]
    return Transformed(blocks, forward, backward) if len(blocks) == len(parts) else None


def rows(
    name: str, given: object, setting: Setting, axes: Sequence[Labels], repeats: int = 1
) -> Rows:
    """Probability rows, fixed or Dirichlet. Those over `axes` are stacked `repeats` times."""

    def stacked(x: np.ndarray) -> np.ndarray:
        return x if repeats == 1 else np.tile(x, (repeats, 1))

    if not is_a(given, spec.Dirichlet):
        fixed = stacked(aligned(given, axes))
        return Rows(np.zeros(fixed.shape), fixed)
    free = allowed_entries(given.allowed, axes)
    fixed = np.zeros(free.shape)
    for k in map(axes[0].index, given.absorbing):
        free[k], fixed[k, k] = False, 1
    for key, probability in (given.fixed or {}).items():
        labels: Sequence[Hashable] = key if len(axes) == 2 and isinstance(key, tuple) else [key]
        entry = tuple(axis.index(label) for axis, label in zip(axes, labels, strict=True))
        free[entry], fixed[entry] = False, probability
    free &= fixed.sum(axis=-1, keepdims=True) < 1 - 1e-12
    if given.concentration is None:
        alpha = np.asarray(setting.defaults[name], dtype=float)
    else:
        alpha = aligned(given.concentration, axes)
    alpha = stacked(alpha) if alpha.shape == free.shape else alpha
    if given.sticky:
        alpha = alpha + stacked(given.sticky * np.eye(len(free)))
    return Rows(alpha * stacked(free), stacked(fixed))


def reversible(concentration: np.ndarray) -> Prior:
    """Rows in detailed balance: each pair of states has one weight, and those are Dirichlet."""
    upper = np.triu(concentration > 0)

    def matrix(weights: np.ndarray) -> np.ndarray:
        flows = weights + np.triu(weights, 1).mT
        return flows / flows.sum(axis=-1, keepdims=True)

    def weights(matrix: np.ndarray) -> np.ndarray:
        matrix = np.fmax(matrix, SMALLEST) * (concentration > 0)
        return stationary_by_solve(matrix)[..., None] * matrix

    return mapped(on_moves(Rows(concentration[upper]), upper), matrix, weights)


def covariance(
    sigma: object, eta: float, floor: np.ndarray | float, axes: Sequence[Labels]
) -> Prior:
    """``diag(s) R diag(s) + diag(floor ** 2)``, where s over `axes` has the prior `sigma`.

    R is LKJ(eta): the correlation of dimensions i > j given those before j is a symmetric Beta on
    (-1, 1), independently of the others (Lewandowski, Kurowicka and Joe, 2009).
    """
    *lead, d = map(len, axes)
    i, j = np.tril_indices(d, -1)
    shape, nugget = eta + (d - 2 - j) / 2, np.eye(d) * np.square(floor)
    scales = entries(sigma, axes, POSITIVE)
    partials = Independent(stats.beta(shape, shape, -1, 2), (*lead, len(i)))

    def assembled(parts: Sequence[np.ndarray]) -> np.ndarray:
        root = np.zeros((*parts[0].shape, d)) + np.eye(d)
        root[..., i, j] = parts[1]
        root[..., 1:] *= np.cumprod(np.sqrt(1 - root[..., :-1] ** 2), axis=-1)
        root *= parts[0][..., None]
        return root @ root.mT + nugget

    def split(cov: np.ndarray) -> list[np.ndarray]:
        rest, partial = cov - nugget, np.zeros(cov.shape)
        s = np.sqrt(np.diagonal(rest, 0, -2, -1))
        for k in range(d - 1):
            variances, column = np.diagonal(rest, 0, -2, -1)[..., k:], rest[..., k]
            partial[..., k:, k] = column[..., k:] / np.sqrt(variances * variances[..., :1])
            rest = rest - column[..., None] * (column / variances[..., :1])[..., None, :]
        return [s, partial[..., i, j]]

    return scales and Transformed([scales, partials], assembled, split)
