"""A parameter whose rows are probability vectors under Dirichlet priors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..kernels.elimination import FLOOR
from .mapped import positions_in
from .named import brief
from .parameter import Parameter, Tensor, Values, lifted


@dataclass(frozen=True, eq=False)
class Rows(Parameter):
    """In each row, the entries of positive `concentration` share what `fixed` leaves of 1."""

    name: str
    dims: tuple[str, ...]
    concentration: np.ndarray
    fixed: np.ndarray

    @property
    def free(self) -> np.ndarray:
        return self.concentration > 0

    @property
    def support(self) -> np.ndarray:
        return self.free | (self.fixed > 0)

    @property
    def shared_mass(self) -> np.ndarray:
        """What a row's free entries add up to, at those entries; 0 elsewhere."""
        return self.free * (1 - self.fixed.sum(-1, keepdims=True))

    @property
    def later_concentration(self) -> np.ndarray:
        return _sum_after(self.concentration)

    @property
    def sticks(self) -> np.ndarray:
        """The entries with a degree of freedom: each row's free entries but the last."""
        return self.free & (self.later_concentration > 0)

    @property
    def constant(self) -> np.ndarray | None:
        return None if self.sticks.any() else self.fixed + self.shared_mass

    def updated(self, counts: np.ndarray) -> Self:
        """The conjugate posterior."""
        return replace(self, concentration=self.concentration + self.free * counts)

    def build(self) -> Tensor:
        """A deterministic of the free vector ``{name}_logit``."""
        import pymc as pm

        from .sticks import beta_logits

        own, later = self.concentration[self.sticks], self.later_concentration[self.sticks]
        value = self.of_logits(beta_logits(self.name, own, later))
        value = value if self.fixed.ndim == 2 else value[0]
        return pm.Deterministic(self.name, value, dims=self.dims or None)

    def of_logits(self, logits: Tensor) -> Tensor:
        """The inverse of `logits`, as a matrix."""
        import pytensor.tensor as pt

        from .sticks import softplus

        mask, *arrays = np.atleast_2d(self.sticks, self.sticks * 1.0, self.shared_mass, self.fixed)
        sticks, mass, fixed = (lifted(pt, f"{self.name}_{i}", x) for i, x in enumerate(arrays))
        spread = logits[..., lifted(pt, f"{self.name}_positions", positions_in(mask))] * sticks
        return pt.exp(spread - pt.cumsum(softplus(spread) * sticks, axis=-1)) * mass + fixed

    def nearest(self, value: np.ndarray) -> np.ndarray:
        weights = self.free * np.maximum(value, 1e-12)
        totals = np.maximum(weights.sum(-1, keepdims=True), FLOOR)
        return self.fixed + self.shared_mass * weights / totals

    def free_values(self, value: np.ndarray) -> Values:
        return {f"{self.name}_logit": self.logits(value)}

    def logits(self, value: np.ndarray) -> np.ndarray:
        """The logit of the share that each of `sticks` takes of what is left."""
        weights = self.free * np.maximum(value, FLOOR)
        return np.log(weights[..., self.sticks]) - np.log(_sum_after(weights)[..., self.sticks])

    def fingerprint(self) -> np.ndarray:
        return np.stack([self.concentration, self.fixed], axis=-1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        shape = (*size, *self.concentration.shape)
        small = self.free & (self.concentration < 1)
        weights = rng.standard_gamma(self.concentration + small, shape)
        rows = small.any(-1)
        if rows.any():
            # Gamma(a) is Gamma(a + 1) U^(1/a), taken in logs as a whole row can underflow.
            with np.errstate(divide="ignore"):
                logs = np.log(weights[..., rows, :])
            rates = np.where(small, self.concentration, np.inf)[rows]
            logs -= rng.standard_exponential(logs.shape) / rates
            weights[..., rows, :] = np.exp(logs - logs.max(-1, keepdims=True))
        weights /= np.maximum(np.einsum("...k->...", weights), FLOOR)[..., None]
        if self.fixed.any():
            weights *= self.shared_mass
            weights += self.fixed
        return np.maximum(weights, FLOOR * self.free, out=weights)

    def describe(self) -> str:
        if self.constant is not None:
            return f"fixed at {brief(self.constant)}"
        fixed = f", fixed entries {brief(self.fixed)}" if self.fixed.any() else ""
        return f"Dirichlet({brief(self.concentration)}){fixed}"

    def log_evidence(self, counts: np.ndarray) -> float:
        """The log probability of any one series of outcomes that has these `counts`."""
        from scipy.special import gammaln, xlogy

        def log_normaliser(concentration: np.ndarray) -> float:
            totals = concentration.sum(-1)
            return gammaln(concentration[self.free]).sum() - gammaln(totals[totals > 0]).sum()

        learned = log_normaliser(self.updated(counts).concentration)
        known = xlogy(counts, self.fixed + self.shared_mass).sum()
        return float(known + learned - log_normaliser(self.concentration))


def _sum_after(values: np.ndarray) -> np.ndarray:
    after = np.zeros_like(values)
    after[..., :-1] = values[..., :0:-1].cumsum(-1)[..., ::-1]
    return after
