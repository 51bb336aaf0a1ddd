"""How the sum of a formula's terms becomes a parameter."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..priors.domains import Domain
from ..priors.parameter import Array, Namespace

_SUREST = 30.0  # log odds whose probability still differs from 1


class Link(NamedTuple):
    """A scale on which effects add, and what an effect is once it is taken back off that scale."""

    effect: str
    of: Callable[[Namespace, Array], Array]
    inverse: Callable[[Namespace, Array], Array]


def _same(xp: Namespace, x: Array) -> Array:
    return x


def _log(xp: Namespace, x: Array) -> Array:
    return xp.log(xp.maximum(x, 1e-130))


def _exp(xp: Namespace, x: Array) -> Array:
    return xp.exp(xp.clip(x, -300, 300))


def _logit(xp: Namespace, p: Array) -> Array:
    return xp.clip(_log(xp, p) - _log(xp, 1 - p), -_SUREST, _SUREST)


def _expit(xp: Namespace, x: Array) -> Array:
    return 1 / (1 + xp.exp(-xp.clip(x, -_SUREST, _SUREST)))


IDENTITY = Link("difference", _same, _same)
LOG = Link("ratio", _log, _exp)
HAZARD = LOG._replace(effect="hazard ratio")
LOGIT = Link("odds ratio", _logit, _expit)
LOG_ODDS = IDENTITY._replace(effect="odds ratio")  # which their owner turns into a row


def link_for(domain: Domain, name: str) -> Link:
    if domain.whole:
        raise ValueError(f"{name} is a whole number, so it cannot follow a formula. Fix it.")
    return IDENTITY if np.isinf(domain.low) else LOG if np.isinf(domain.high) else LOGIT


def against_likeliest(xp: Namespace, log_odds: Array) -> Array:
    """Log odds (..., choices, entries) that are at most 0, so that none overflows."""
    top = log_odds.max(-2, keepdims=True)
    if xp is not np:
        from pytensor.gradient import disconnected_grad

        top = disconnected_grad(top)  # it cancels in the probabilities
    return log_odds - top
