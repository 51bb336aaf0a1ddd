"""Dirichlet rows in a PyMC model, by stick-breaking.

Each free entry but one of a row takes a Beta-distributed share of what the earlier ones left. The
free variables are the logits of those shares: they are independent, one vector serves any pattern
of zeros, and their density stays exact where the probabilities themselves underflow.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.transforms import Transform
from scipy.special import betaln, gammaln

from .parameter import SMALL, Tensor, lifted


def softplus(x: Tensor) -> Tensor:
    # Unlike pt.softplus, this is made of NumPy ufuncs, and so quick without compiling.
    return pt.switch(x > 0, x, 0.0) + pt.log1p(pt.exp(pt.switch(x > 0, -x, x)))


class ShortTails(Transform):
    """Shortens the tails beyond two ends, and leaves the range between as it is.

    Under a shape a, a log that the data does not hold up has a tail of length 1 / a beside a cliff
    of width 1, and no step size suits both. Here the slope grows smoothly from 1 to 1 / a.
    The variable's inputs are its size, the two ends, and the final slope past each.
    """

    name, ndim_supp = "short", 0

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        within, beyond, slope = self._parts(value, *inputs[1:5])
        return within + pt.arcsinh(slope * pt.sinh(beyond / slope))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        within, beyond, slope = self._parts(value, *inputs[1:5])
        return within + slope * pt.arcsinh(pt.sinh(beyond) / slope)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        _, beyond, slope = self._parts(value, *inputs[1:5])
        return -pt.log(slope**-2 + (1 - slope**-2) / pt.cosh(beyond) ** 2) / 2

    @staticmethod
    def _parts(value: Tensor, *ends: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low, high, below, above = ends
        within = pt.clip(value, low, high)
        return within, value - within, pt.switch(value < low, below, above)


def _slope(shape: np.ndarray) -> np.ndarray:
    return np.where(shape < SMALL, 1 / shape, 1.0)


def _log_gamma(shape: Tensor, size: Tensor) -> Tensor:
    return pt.log(pm.Gamma.dist(shape + 1, 1, size=size)) - pm.Exponential.dist(shape, size=size)


def _draw(own: Tensor, later: Tensor, size: Tensor) -> Tensor:
    return _log_gamma(own, size) - _log_gamma(later, size)


def _logp(logit: Tensor, own: Tensor, later: Tensor, log_beta: Tensor) -> Tensor:
    return own * logit - (own + later) * softplus(logit) - log_beta


def _variable(
    name: str,
    ends: tuple[np.ndarray, ...],
    parameters: tuple[np.ndarray, ...],
    draw: Callable[..., Tensor],
    logp: Callable[..., Tensor],
    mode: Callable[..., Tensor],
) -> Tensor:
    """A vector with this distribution, whose tails are short if it has `ends`."""
    skip = len(ends)
    return pm.CustomDist(
        name,
        *(lifted(pt, f"{name}_{i}", x) for i, x in enumerate((*ends, *parameters))),
        dist=lambda *given: draw(*given[skip:]),
        logp=lambda x, *given: logp(x, *given[skip:]),
        support_point=lambda rv, size, *given: mode(*given[skip:]),
        default_transform=ShortTails() if ends else None,
    )


def beta_logits(name: str, own: np.ndarray, later: np.ndarray, reach: np.ndarray | None) -> Tensor:
    """Add ``{name}_logit`` to the current model: the logits of Beta(own, later) variables.

    The data cannot tell logits apart that lie further out than `reach`.
    """
    return _variable(
        f"{name}_logit",
        () if reach is None else (-reach, reach, _slope(own), _slope(later)),
        (own, later, betaln(own, later)),
        lambda own, later, _, size: _draw(own, later, size),
        _logp,
        lambda own, later, _: pt.log(own / later),
    )


def gamma_logs(name: str, shape: np.ndarray, rate: np.ndarray, exposure: float) -> Tensor:
    """Add ``{name}_log``: the logs of Gamma rates, which are watched for the time `exposure`."""
    low = -np.log(rate + exposure)
    return _variable(
        f"{name}_log",
        (low, low, _slope(shape), 1 + 0 * low) if (shape < SMALL).any() else (),
        (shape, np.log(rate), gammaln(shape)),
        lambda shape, shift, _, size: _log_gamma(shape, size) - shift,
        lambda x, shape, shift, total: shape * (x + shift) - pt.exp(x + shift) - total,
        lambda shape, shift, _: pt.log(shape) - shift,
    )


def standardised_logits(name: str, *prior: Tensor) -> Tensor:
    """The same as ``shift + scale * {name}_z``. `prior` is own, later, shift and scale."""

    def draw(own: Tensor, later: Tensor, shift: Tensor, scale: Tensor, size: Tensor) -> Tensor:
        size = scale.shape if rv_size_is_none(size) else size
        return (_draw(own, later, size) - shift) / scale

    def logp(z: Tensor, own: Tensor, later: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        return _logp(shift + scale * z, own, later, pt.special.betaln(own, later)) + pt.log(scale)

    def mode(
        rv: Tensor, size: Tensor, own: Tensor, later: Tensor, shift: Tensor, scale: Tensor
    ) -> Tensor:
        return (pt.log(own / later) - shift) / scale

    z = pm.CustomDist(f"{name}_z", *prior, dist=draw, logp=logp, support_point=mode)
    return prior[2] + prior[3] * z
