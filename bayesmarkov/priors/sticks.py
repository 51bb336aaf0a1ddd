"""Dirichlet rows in a PyMC model, by stick-breaking.

Each free entry but a row's last takes a Beta-distributed share of what the earlier ones left. The
free variables are the logits of those shares: they are independent, one vector serves any pattern
of zeros, and their density stays exact where the probabilities themselves underflow.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import betaln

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
    if rows.constant is not None:
        return pt.as_tensor(rows.constant)
    own, later = rows.concentration[rows.sticks], rows.later_concentration[rows.sticks]

    def data(label: str, array: np.ndarray) -> Any:
        # With these as inputs, one compiled graph serves every prior, pattern and size.
        return pytensor.shared(array, name=f"{rows.name}_{label}")

    prior = data("own", own), data("later", later), data("log_beta", betaln(own, later))
    logits = pm.CustomDist(
        f"{rows.name}_logit", *prior, dist=_draw, logp=_logp, support_point=_mode
    )
    mask = np.atleast_2d(rows.sticks)
    sticks = data("sticks", mask.astype(float))
    positions = data("positions", np.maximum(mask.cumsum() - 1, 0).reshape(mask.shape))
    spread = logits[positions] * sticks
    shares = pt.exp(spread - pt.cumsum(_softplus(spread) * sticks, axis=1))
    mass, fixed = np.atleast_2d(rows.shared_mass, rows.fixed)
    value = shares * data("mass", mass) + data("fixed", fixed)
    return pm.Deterministic(rows.name, value if len(rows.dims) == 2 else value[0], dims=rows.dims)
