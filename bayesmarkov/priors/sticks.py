"""Dirichlet rows in a PyMC model, by stick-breaking.

Each free entry but a row's last takes a Beta-distributed share of what the earlier ones left. The
free variables are the logits of those shares: they are independent, one vector serves any pattern
of zeros, and their density stays exact where the probabilities themselves underflow.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from scipy.special import betaln

from .mapped import positions_in
from .parameter import lifted

if TYPE_CHECKING:
    from .rows import Rows


def _softplus(x: Any) -> Any:
    # Unlike pt.softplus, this is made of NumPy ufuncs, and so quick without compiling.
    return pt.switch(x > 0, x, 0.0) + pt.log1p(pt.exp(pt.switch(x > 0, -x, x)))


def _log_gamma(shape: Any, size: Any) -> Any:
    return pt.log(pm.Gamma.dist(shape + 1, 1, size=size)) - pm.Exponential.dist(shape, size=size)


def _draw(own: Any, later: Any, log_beta: Any, size: Any) -> Any:
    return _log_gamma(own, size) - _log_gamma(later, size)


def _logp(logit: Any, own: Any, later: Any, log_beta: Any) -> Any:
    return own * logit - (own + later) * _softplus(logit) - log_beta


def _mode(rv: Any, size: Any, own: Any, later: Any, log_beta: Any) -> Any:
    return pt.log(own / later)


def build_rows(rows: "Rows") -> pt.TensorVariable:
    """Add `rows` to the current model, as a deterministic of ``{name}_logit``."""
    own, later = rows.concentration[rows.sticks], rows.later_concentration[rows.sticks]
    shapes = {"own": own, "later": later, "log_beta": betaln(own, later)}
    prior = [lifted(pt, f"{rows.name}_{key}", x) for key, x in shapes.items()]
    logits = pm.CustomDist(
        f"{rows.name}_logit", *prior, dist=_draw, logp=_logp, support_point=_mode
    )
    value = _probabilities(rows, logits)
    value = value if rows.fixed.ndim == 2 else value[0]
    return pm.Deterministic(rows.name, value, dims=rows.dims or None)


def _probabilities(rows: "Rows", logits: Any) -> Any:
    mask, mass, fixed = np.atleast_2d(rows.sticks, rows.shared_mass, rows.fixed)
    sticks = lifted(pt, f"{rows.name}_sticks", mask.astype(float))
    spread = logits[..., lifted(pt, f"{rows.name}_positions", positions_in(mask))] * sticks
    shares = pt.exp(spread - pt.cumsum(_softplus(spread) * sticks, axis=-1))
    return shares * lifted(pt, f"{rows.name}_mass", mass) + lifted(pt, f"{rows.name}_fixed", fixed)


def build_standardised(rows: "Rows", name: str, dims: tuple[str, ...], *prior: Any) -> Any:
    """Matrices like `rows` whose logits are ``shift + scale * {name}_z``.

    `prior` is the tensors own, later, shift and scale.
    """

    def draw(own: Any, later: Any, shift: Any, scale: Any, size: Any) -> Any:
        size = scale.shape if rv_size_is_none(size) else size
        return (_draw(own, later, None, size) - shift) / scale

    def logp(z: Any, own: Any, later: Any, shift: Any, scale: Any) -> Any:
        return _logp(shift + scale * z, own, later, pt.special.betaln(own, later)) + pt.log(scale)

    def mode(rv: Any, size: Any, own: Any, later: Any, shift: Any, scale: Any) -> Any:
        return (pt.log(own / later) - shift) / scale

    z = pm.CustomDist(f"{name}_z", *prior, dist=draw, logp=logp, support_point=mode)
    return pm.Deterministic(name, _probabilities(rows, prior[2] + prior[3] * z), dims=dims)
