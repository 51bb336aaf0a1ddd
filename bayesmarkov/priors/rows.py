"""A parameter whose rows are probability vectors under Dirichlet priors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..kernels.elimination import FLOOR
from .mapped import positions_in
from .named import brief
from .parameter import SMALL, Parameter, Tensor, Values, lifted


@dataclass(frozen=True, eq=False)
class Rows(Parameter):
    """In each row, the entries of positive `concentration` share what `fixed` leaves of 1.

    `amounts` are about the counts that the data will add. They only shape the free variables.
    """

    name: str
    dims: tuple[str, ...]
    concentration: np.ndarray
    fixed: np.ndarray
    amounts: np.ndarray | None = None

    def expecting(self, amounts: Callable[[], np.ndarray]) -> Self:
        """The same with `amounts`, if small concentrations call for them."""
        small = (self.free & (self.concentration < SMALL)).any()
        return replace(self, amounts=amounts()) if small else self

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

    @cached_property
    def sticks(self) -> np.ndarray:
        """The entries with a degree of freedom: all that are free but one in each row.

        That one takes what is left. It is the last, or with `amounts` the largest: a rest that can
        vanish would leave the later shares with two modes.
        """
        sizes = self.free if self.amounts is None else self.concentration + self.amounts
        from_end = (sizes * self.free)[..., ::-1].argmax(-1, keepdims=True)
        return self.free & (np.arange(self.free.shape[-1])[::-1] != from_end)

    def _later(self, weights: np.ndarray) -> np.ndarray:
        """For each of `sticks`, the sum of the `weights` that it leaves."""
        later = np.zeros_like(weights) + (weights * ~self.sticks).sum(-1, keepdims=True)
        later[..., :-1] += (weights * self.sticks)[..., :0:-1].cumsum(-1)[..., ::-1]
        return later[..., self.sticks]

    @property
    def constant(self) -> np.ndarray | None:
        return None if (self.free.sum(-1) > 1).any() else self.fixed + self.shared_mass

    def updated(self, counts: np.ndarray) -> Self:
        """The conjugate posterior."""
        return replace(self, concentration=self.concentration + self.free * counts)

    def build(self) -> Tensor:
        """A deterministic of the free vector ``{name}_logit``."""
        import pymc as pm

        from .sticks import beta_logits

        own, later = self.concentration[self.sticks], self._later(self.concentration)
        reach = None
        if self.amounts is not None:
            totals = (self.concentration + self.amounts).sum(-1, keepdims=True)
            reach = np.broadcast_to(np.log(2 + totals), self.fixed.shape)[self.sticks]
        value = self.of_logits(beta_logits(self.name, own, later, reach))
        value = value if self.fixed.ndim == 2 else value[0]
        return pm.Deterministic(self.name, value, dims=self.dims or None)

    def of_logits(self, logits: Tensor) -> Tensor:
        """The inverse of `logits`, as a matrix."""
        import pytensor.tensor as pt

        from .sticks import softplus

        least = self.fixed + FLOOR * self.free
        mask, *arrays = np.atleast_2d(self.sticks, self.sticks * 1.0, self.shared_mass, least)
        sticks, mass, fixed = (lifted(pt, f"{self.name}_{i}", x) for i, x in enumerate(arrays))
        spread = logits[..., lifted(pt, f"{self.name}_positions", positions_in(mask))] * sticks
        taken = pt.cumsum(softplus(spread) * sticks, axis=-1)
        return pt.exp(spread - taken * sticks - taken[..., -1, None] * (1 - sticks)) * mass + fixed

    def nearest(self, value: np.ndarray) -> np.ndarray:
        weights = self.free * np.maximum(value, 1e-12)
        totals = np.maximum(weights.sum(-1, keepdims=True), FLOOR)
        return self.fixed + self.shared_mass * weights / totals

    def free_values(self, value: np.ndarray) -> Values:
        return {f"{self.name}_logit": self.logits(value)}

    def logits(self, value: np.ndarray) -> np.ndarray:
        """The logit of the share that each of `sticks` takes of what is left."""
        weights = self.free * np.maximum(value, FLOOR)
        return np.log(weights[..., self.sticks]) - np.log(self._later(weights))

    def fingerprint(self) -> np.ndarray:
        return np.stack([self.concentration, self.fixed], axis=-1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        shape = (*size, *self.concentration.shape)
        small = self.free & (self.concentration.max(-1, keepdims=True) < 1)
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
