"""Emission of one normal vector a step, any entries of which may be missing."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..data.columns import listing
from ..data.covariates import is_constant
from ..priors.covariance import covariance
from ..priors.domains import REAL
from ..priors.named import Named, as_stated
from ..priors.parameter import Parameter, Values, lifted
from .channel import Channel, Observations
from .defaults import location_prior, spread_prior
from .family import Parametric, along, per_state, pooled, require_observed
from .starts import members, random_groups

_COLLINEAR = 1e-5  # the share of a column's sd that the others leave: past single precision


@dataclass(frozen=True, eq=False)
class MvNormal(Parametric):
    """Normal vectors with mean `mu` (state, dimension) and covariance `cov`.

    Parameters
    ----------
    mu, cov : numbers or a PyMC distribution, optional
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

    mu: Any = None
    cov: Any = None
    sigma: Any = field(default=None, kw_only=True)
    eta: float = field(default=2.0, kw_only=True)
    domains: ClassVar = {"mu": REAL, "cov": REAL}
    vector = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "sigma", as_stated(self.sigma, "sigma"))
        if self.cov is not None and self.sigma is not None:
            raise ValueError("cov and sigma both set the covariance. Give one of them.")
        if not self.eta > 0:
            raise ValueError(f"eta must be above 0, not {self.eta!r}.")

    def bind(self, data: Sequences, key: Hashable, states: Labels, prefix: str) -> Channel:
        y, source = data.numbers(key), data.sources.get(key, key)
        if y.ndim == 1:  # a blank column, for simulating
            size = np.shape(self.mu)[-1] if np.ndim(self.mu) and np.isnan(y).all() else 1
            y = np.repeat(y[:, None], size, axis=1)
        named = isinstance(source, tuple) and len(source) == y.shape[1]
        dimensions = source if named else tuple(range(y.shape[1]))
        rows, columns = {f"{prefix}dimension": dimensions}, {f"{prefix}dimension_2": dimensions}

        def each(prior: Any) -> list[Any]:
            return [prior(require_observed(data, key, x[~np.isnan(x)])) for x in y.T]

        def stacked(priors: list[Named]) -> Named:
            return Named(priors[0].name, tuple(np.transpose([p.arguments for p in priors])))

        if self.cov is None:
            _require_full_rank(y, dimensions, data.subject(key))
        axes = self.axes("mu", states) | rows
        mu = self.parameter("mu", prefix, axes, lambda: stacked(each(location_prior)))
        axes = self.axes("cov", states) | rows | columns
        if self.cov is not None:
            cov = self.parameter("cov", prefix, axes, None)
            example = cov.draw(np.random.default_rng(0))
            if (
                not np.allclose(example, example.mT, 1e-8, 0)
                or np.linalg.eigvalsh(example).min() <= 0
            ):
                raise ValueError(
                    f"{cov.name} must be symmetric and positive definite. Correct it, or state "
                    "standard deviations with sigma=."
                )
        elif self.sigma is not None:
            cov = covariance(f"{prefix}cov", axes, self.sigma, self.eta, 0.0)
        else:
            excesses, floors, _ = zip(*each(spread_prior), strict=True)
            cov = covariance(f"{prefix}cov", axes, stacked([*excesses]), self.eta, np.array(floors))
        return Vectors(key, mu, cov, rows | columns, len(states))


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


class Vectors(Channel):
    """A missing entry is integrated out by giving it unit variance and no residual."""

    discrete = False

    def __init__(
        self, key: Hashable, mu: Parameter, cov: Parameter, coords: dict[str, Labels], n_states: int
    ) -> None:
        self.key, self.parameters, self._coords, self.n_states = key, (mu, cov), coords, n_states
        self.event_dims = mu.dims[-1:]
        self.size = len(coords[mu.dims[-1]])

    @property
    def coords(self) -> dict[str, Labels]:
        return self._coords

    def _moments(self, values: dict[str, Any]) -> list[Any]:
        return [per_state(values[p.name], p) for p in self.parameters]

    def recorded(self, data: Sequences) -> np.ndarray:
        y = data.numbers(self.key).reshape(data.n_steps, -1)
        if y.shape[1] != self.size and not np.isnan(y).all():
            raise ValueError(
                f"{data.subject(self.key)} has {y.shape[1]} dimensions, but the model has "
                f"{self.size}. Give time x dimension."
            )
        return np.broadcast_to(y, (len(y), self.size))

    def observe(self, data: Sequences) -> Observations:
        y = self.recorded(data)
        seen = ~np.isnan(y).all(1)
        return Observations(y[seen], np.where(seen, seen.cumsum() - 1, -1).astype(np.int32))

    def _whitened(self, xp: Any, values: dict[str, Any], y: np.ndarray) -> tuple[Any, Any]:
        """Independent standard residuals (..., K, U, d) and their log Jacobian (..., K, U or 1)."""
        mu, cov = self._moments(values)
        present = ~np.isnan(y)
        residuals = lifted(xp, f"{self.key}_y", np.nan_to_num(y)) - mu[..., None, :]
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

    def build(self, tensors: dict[str, Any], distinct: np.ndarray) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        z, jacobian = self._whitened(pt, tensors, distinct)
        return (pm.logp(pm.Normal.dist(), z).sum(-1) + jacobian + np.zeros((self.n_states, 1))).T

    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        z, jacobian = self._whitened(np, values, distinct)
        jacobian = jacobian - np.full((self.n_states, 1), self.size * np.log(2 * np.pi) / 2)
        return (jacobian - np.einsum("...d,...d->...", z, z) / 2).mT

    def tails(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        """Of each dimension by itself, along an axis before the states."""
        from scipy.special import ndtr

        mu, cov = self._moments(values)
        sd = np.sqrt(np.einsum("...ii->...i", cov)) + np.zeros((self.n_states, 1))
        z = (distinct[..., None] - mu.mT[..., None, :, :]) / sd.mT[..., None, :, :]
        return ndtr(np.stack([z, -z]))

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        (mu, cov), states, y = self._moments(values), paths[:, at], self.recorded(data)[at]
        noise = rng.standard_normal((*states.shape, self.size, 1))
        drawn = along(mu, states) + (along(np.linalg.cholesky(cov), states) @ noise)[..., 0]
        # Kriging the miss at the seen entries turns a free draw into a conditional one.
        present = ~np.isnan(y)
        if len(partly := np.flatnonzero(present.any(1))):
            own, seen = along(cov, states[:, partly]), present[partly]
            among = np.where(seen[:, None] & seen[:, :, None], own, np.eye(self.size))
            miss = np.nan_to_num(y[partly] - drawn[:, partly])[..., None]
            drawn[:, partly] += (own @ np.linalg.solve(among, miss))[..., 0]
        return np.where(present, y, drawn)

    def marginal_density(
        self, values: Values, grid: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        points = np.where(np.arange(self.size) == 0, grid[:, None], np.nan)
        return np.exp(self.log_density(values, points)) * weights.sum(0)

    def propose(
        self, rng: np.random.Generator, seen: Observations, n_states: int
    ) -> list[np.ndarray] | None:
        return random_groups(rng, _filled(seen.distinct), seen.codes, n_states)

    def start(
        self, rng: np.random.Generator, seen: Observations, groups: list[np.ndarray] | None
    ) -> Values:
        y = _filled(seen.distinct)
        parts = [y[codes] for codes in members(rng, seen.codes, groups, self.n_states)]
        ridge = np.diag(y.var(0)) / 50
        means = np.array([part.mean(0) for part in parts])
        covs = np.array([np.cov(part.T) + ridge for part in parts])
        return {p.name: pooled(x, p) for p, x in zip(self.parameters, (means, covs), strict=True)}

    def location(self, values: Values) -> np.ndarray:
        return self._moments(values)[0][..., 0] + np.zeros(self.n_states)


def _inverse_root(xp: Any, cov: Any, size: int) -> tuple[Any, Any]:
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


def _filled(y: np.ndarray) -> np.ndarray:
    gaps = np.isnan(y)
    return np.where(gaps, np.nansum(y, 0) / np.maximum((~gaps).sum(0), 1), y)
