"""Emission of one normal vector a step, any entries of which may be missing."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast

import numpy as np

from ..components.component import AtRows, Binding, Index, Inputs, binds
from ..components.formula import Formula, as_parameter
from ..components.predictor import by_state
from ..data import Sequences
from ..data.aligned import Labels
from ..data.columns import listing
from ..data.covariates import is_constant
from ..priors.covariance import covariance
from ..priors.defaults import Floored, Ties
from ..priors.domains import REAL
from ..priors.mapped import held
from ..priors.named import Stated
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values, lifted
from ..priors.pieced import ByState
from .channel import Groups, seen_steps
from .defaults import held_spread_prior, location_prior, precision_of_steps, stacked, vector_ties
from .family import Parametric
from .parametric import ParametricChannel, along, pooled, require_observed
from .starts import members, random_groups
from .vectors import dimensions_of, filled, vectors_in

_COLLINEAR = 1e-5  # the share of a column's sd that the others leave: past single precision


@dataclass(frozen=True, eq=False)
class MvNormal(Parametric):
    """Normal vectors with mean `mu` (state, dimension) and covariance `cov`.

    Parameters
    ----------
    mu : numbers, a PyMC distribution or a formula, optional
    cov : numbers or a PyMC distribution, optional
    sigma : numbers or a PyMC distribution, optional
        With no `cov`: the standard deviations (state, dimension) from which it is built.
    eta : float
        With no `cov`: the LKJ shape of the correlations. 1 is flat, and more favours 0.
    shared : names
        "mu" or "cov", if all states have it in common.

    Examples
    --------
    >>> known = MvNormal(mu=[[0, 0], [3, 1]], cov=[[1, 0.5], [0.5, 1]])
    """

    mu: Stated = None
    cov: Stated = None
    sigma: Stated = field(default=None, kw_only=True)
    eta: float = field(default=2.0, kw_only=True)
    domains: ClassVar = {"mu": REAL, "cov": REAL}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "sigma", as_parameter(self.sigma, "sigma"))
        if any(isinstance(x, Formula | ByState) for x in (self.cov, self.sigma)):
            raise ValueError(
                "MvNormal takes a formula, or entries by state, only for mu. For spreads, use "
                "Independent(Normal(sigma=...))."
            )
        if self.cov is not None and self.sigma is not None:
            raise ValueError("cov and sigma both set the covariance. Give one of them.")
        if not self.eta > 0:
            raise ValueError(f"eta must be above 0, not {self.eta!r}.")


def _require_full_rank(y: np.ndarray, dimensions: Labels, subject: str) -> None:
    """A covariance that can shrink onto a line or plane has a likelihood with no bound."""
    for name, column in zip(dimensions, y.T, strict=True):
        if len(seen := column[~np.isnan(column)]) > 1 and is_constant(seen):
            raise ValueError(
                f"Dimension {name!r} of {subject} is always {seen[0]:.10g}, so it has no spread to "
                "learn. Leave it out."
            )
    whole = y[~np.isnan(y).any(1)]
    if len(whole) <= y.shape[1] + 1 or is_constant(whole).any():
        return
    triangle = np.linalg.qr((whole - whole.mean(0)) / whole.std(0) / np.sqrt(len(whole)), "r")
    for j in np.flatnonzero(np.abs(triangle.diagonal()) < _COLLINEAR):
        weights = np.linalg.solve(triangle[:j, :j], triangle[:j, j])
        sources = [dimensions[i] for i in np.flatnonzero(np.abs(weights) > 100 * _COLLINEAR)]
        raise ValueError(
            f"Dimension {dimensions[j]!r} of {subject} is a linear function of {listing(sources)}, "
            "so the covariance would be singular. Leave one of them out."
        )


@binds(MvNormal)
class BoundMvNormal(ParametricChannel):
    """A missing entry is integrated out by giving it unit variance and no residual."""

    discrete, vector = False, True
    location_name = "mean of the first dimension"

    def __init__(self, model: MvNormal, binding: Binding, key: Hashable, prefix: str) -> None:
        super().__init__(model, binding, key, prefix)
        data = binding.data
        dimensions = dimensions_of(data, key, np.shape(model.mu)[-1] if np.ndim(model.mu) else 1)
        self.size, self.event_dims = len(dimensions), (f"{prefix}dimension",)
        y = self.recorded(data)
        self._coords = dict.fromkeys((f"{prefix}dimension", f"{prefix}dimension_2"), dimensions)
        if model.cov is None and not self.defaults.sealed:
            _require_full_rank(y, dimensions, data.subject(key))

        def each[T](prior: Callable[[np.ndarray], T]) -> list[T]:
            return [prior(require_observed(data, key, x[~np.isnan(x)])) for x in y.T]

        rows = {f"{prefix}dimension": dimensions}
        self.named["mu"] = mu = self.predictor(
            "mu",
            lambda: stacked(each(location_prior)),
            binding,
            lambda: seen_steps(y),
            lambda: np.array(each(precision_of_steps)),
            **rows,
        )
        self.cov = self._covariance(model, y, lambda: each(held_spread_prior))
        self.parameters = *mu.parameters, self.cov

    def _covariance(
        self, model: MvNormal, y: np.ndarray, spreads: Callable[[], list[Floored]]
    ) -> Parameter:
        name, axes = f"{self.prefix}cov", self.axes("cov") | self._coords

        def default() -> Floored:
            own = spreads()
            return replace(cast(Floored, stacked(own)), ties=vector_ties(y, own))

        if model.sigma is not None:
            return covariance(name, axes, model.sigma, model.eta, 0.0)
        if model.cov is None:
            prior = self.defaults.prior(name, default)
            cov = covariance(name, axes, prior.excess, model.eta, prior.floor)
            return held(cov, prior, self._at_ties)
        stated = self.parameter("cov", default, **self._coords)
        example = stated.draw(np.random.default_rng(0))
        if not np.allclose(example, example.mT, 1e-8, 0) or np.linalg.eigvalsh(example).min() <= 0:
            raise ValueError(
                f"{name} must be symmetric and positive definite. Correct it, or state standard "
                "deviations with sigma=."
            )
        return stated

    def _at_ties(self, xp: Namespace, values: Tensors, ties: Ties) -> tuple[Array, Array]:
        """Of the dimension in which each tie lies, given the others.

        A normal density would let a state collapse in several directions for the price of standing
        a few sds off in one. This one falls only as the square of the distance.
        """
        mu, cov = self._moments(xp, values, {})
        whitener = _inverse_root(xp, cov, self.size)[0]
        picks = lifted(xp, f"{self.key}_tied", np.eye(self.size)[ties["columns"]])
        precision = picks @ (whitener * whitener).sum(-2).T
        residuals = lifted(xp, f"{self.key}_ties", ties["terms"]) - mu
        z = residuals @ xp.swapaxes(whitener, -1, -2)
        log_density = xp.log(precision / (2 * np.pi)) / 2 - xp.log1p((z * z).mean(-1).T)
        return log_density + np.zeros(self.n_states), 1 / precision

    @property
    def coords(self) -> dict[str, Labels]:
        return super().coords | self._coords

    def _moments(self, xp: Namespace, values: Tensors, inputs: Inputs) -> tuple[Array, Array]:
        """The means (..., K, entries, d) and the covariances (..., K, d, d)."""
        mu = xp.swapaxes(self.named["mu"](xp, values, inputs), -1, -2)
        return mu, by_state(values, self.cov)

    def at(self, values: Values, rows: Sequences) -> AtRows:
        cov = ("state", *self._coords), by_state(values, self.cov)[..., None]
        return super().at(values, rows) | {self.cov.name: cov}

    def recorded(self, data: Sequences) -> np.ndarray:
        return vectors_in(data, self.key, self.size)

    def index(self, data: Sequences) -> Index:
        y = self.recorded(data)
        seen = ~np.isnan(y).all(1)
        inputs = {"y": y[seen]} | self.inputs_at(data, np.flatnonzero(seen))
        return Index(inputs, np.where(seen, seen.cumsum() - 1, -1).astype(np.int32))

    def _whitened(self, xp: Namespace, values: Tensors, inputs: Inputs) -> tuple[Array, Array]:
        """Independent standard residuals (..., K, U, d) and their log Jacobian (..., K, U or 1)."""
        (mu, cov), y = self._moments(xp, values, inputs), inputs["y"]
        present = ~np.isnan(y)
        residuals = lifted(xp, f"{self.key}_y", np.nan_to_num(y)) - mu
        if present.all():
            whitener, log_determinant = _inverse_root(xp, cov, self.size)
            return residuals @ xp.swapaxes(whitener, -1, -2), log_determinant[..., None]
        patterns, index = np.unique(present, axis=0, return_inverse=True)
        kept = lifted(xp, f"{self.key}_kept", 1.0 * patterns[:, None] * patterns[:, :, None])
        units = lifted(xp, f"{self.key}_units", np.eye(self.size) * ~patterns[:, None])
        whitener, log_determinant = _inverse_root(
            xp, cov[..., None, :, :] * kept + units, self.size
        )
        index = lifted(xp, f"{self.key}_pattern", index)
        z = ((whitener * kept)[..., index, :, :] * residuals[..., None, :]).sum(-1)
        absent = lifted(xp, f"{self.key}_absent", (~present).sum(1) * np.log(2 * np.pi) / 2)
        return z, absent + log_determinant[..., index]

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        z, jacobian = self._whitened(xp, values, inputs)
        jacobian = jacobian - np.full((self.n_states, 1), self.size * np.log(2 * np.pi) / 2)
        squares = np.einsum("...d,...d->...", z, z) if xp is np else (z * z).sum(-1)
        return xp.swapaxes(jacobian - squares / 2, -1, -2)

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        """Of each dimension by itself, along an axis before the states."""
        from scipy.special import ndtr

        mu, cov = self._moments(np, values, inputs)
        sd = np.sqrt(np.einsum("...ii->...i", cov)) + np.zeros((self.n_states, 1))
        z = (inputs["y"][..., None] - np.moveaxis(mu, -3, -1)) / sd.mT[..., None, :, :]
        return ndtr(np.stack([z, -z]))

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        cov, states, y = by_state(values, self.cov), paths[:, at], self.recorded(data)[at]
        mu = self.along("mu", values, self.inputs_at(data, at), states)
        noise = rng.standard_normal((*states.shape, self.size, 1))
        drawn = mu + (along(np.linalg.cholesky(cov), states) @ noise)[..., 0]
        # Kriging the miss at the seen entries turns a free draw into a conditional one.
        present = ~np.isnan(y)
        if len(partly := np.flatnonzero(present.any(1))):
            own, seen = along(cov, states[:, partly]), present[partly]
            among = np.where(seen[:, None] & seen[:, :, None], own, np.eye(self.size))
            miss = np.nan_to_num(y[partly] - drawn[:, partly])[..., None]
            drawn[:, partly] += (own @ np.linalg.solve(among, miss))[..., 0]
        return np.where(present, y, drawn)

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        return random_groups(rng, filled(seen.inputs["y"]), seen.codes, n_states)

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        y = filled(seen.inputs["y"])
        parts = [y[codes] for codes in members(rng, seen.codes, groups, self.n_states)]
        ridge = np.diag(y.var(0)) / 50
        means = np.array([part.mean(0) for part in parts])
        covs = np.array([np.cov(part.T) + ridge for part in parts])
        return self.start_of("mu", means, rng) | {self.cov.name: pooled(covs, self.cov)}

    def location(self, values: Values) -> np.ndarray:
        return self._moments(np, values, {})[0][..., 0, 0] + np.zeros(self.n_states)


def _inverse_root(xp: Namespace, cov: Array, size: int) -> tuple[Array, Array]:
    """The inverse of the Cholesky factor, and its log determinant."""
    if xp is np:
        whitener = np.linalg.inv(np.linalg.cholesky(cov))
    else:
        # These give NaN, and no error, where the sampler strays. Without static shapes their
        # gradient falls back to Python.
        shape = (*[None] * (cov.ndim - 2), size, size)
        root = xp.specify_shape(xp.linalg.cholesky(xp.specify_shape(cov, shape)), shape)
        whitener = xp.linalg.solve_triangular(root, np.eye(size), lower=True)
    return whitener, xp.log((whitener * np.eye(size)).sum(-1)).sum(-1)
