"""Dirichlet rows in a PyMC model, by stick-breaking.

Each free entry but a row's last takes a Beta-distributed share of what the earlier ones left. The
free variables are the logits of those shares: they are independent, one vector serves any pattern
of zeros, and their density stays exact where the probabilities themselves underflow.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from scipy.special import betaln

from .parameter import Tensor, lifted


def softplus(x: Tensor) -> Tensor:
    # Unlike pt.softplus, this is made of NumPy ufuncs, and so quick without compiling.
    return pt.switch(x > 0, x, 0.0) + pt.log1p(pt.exp(pt.switch(x > 0, -x, x)))


def _log_gamma(shape: Tensor, size: Tensor) -> Tensor:
    return pt.log(pm.Gamma.dist(shape + 1, 1, size=size)) - pm.Exponential.dist(shape, size=size)


def _draw(own: Tensor, later: Tensor, log_beta: Tensor, size: Tensor) -> Tensor:
    return _log_gamma(own, size) - _log_gamma(later, size)


def _logp(logit: Tensor, own: Tensor, later: Tensor, log_beta: Tensor) -> Tensor:
    return own * logit - (own + later) * softplus(logit) - log_beta


def _mode(rv: Tensor, size: Tensor, own: Tensor, later: Tensor, log_beta: Tensor) -> Tensor:
    return pt.log(own / later)


def beta_logits(name: str, own: np.ndarray, later: np.ndarray) -> Tensor:
    """Add ``{name}_logit`` to the current model: the logits of Beta(own, later) variables."""
    shapes = {"own": own, "later": later, "log_beta": betaln(own, later)}
    prior = [lifted(pt, f"{name}_{key}", x) for key, x in shapes.items()]
    return pm.CustomDist(f"{name}_logit", *prior, dist=_draw, logp=_logp, support_point=_mode)


def standardised_logits(name: str, *prior: Tensor) -> Tensor:
    """The same as ``shift + scale * {name}_z``. `prior` is own, later, shift and scale."""

    def draw(own: Tensor, later: Tensor, shift: Tensor, scale: Tensor, size: Tensor) -> Tensor:
        size = scale.shape if rv_size_is_none(size) else size
        return (_draw(own, later, None, size) - shift) / scale

    def logp(z: Tensor, own: Tensor, later: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        return _logp(shift + scale * z, own, later, pt.special.betaln(own, later)) + pt.log(scale)

    def mode(
        rv: Tensor, size: Tensor, own: Tensor, later: Tensor, shift: Tensor, scale: Tensor
    ) -> Tensor:
        return (pt.log(own / later) - shift) / scale

    z = pm.CustomDist(f"{name}_z", *prior, dist=draw, logp=logp, support_point=mode)
    return prior[2] + prior[3] * z
