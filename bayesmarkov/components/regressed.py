"""The predictors of parameters that are stated as formulas: of one number, or of a row."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import helmert

from ..data.aligned import Labels
from ..priors.defaults import Standardised
from ..priors.domains import REAL, Domain
from ..priors.entries import Constant, stated_parameter
from ..priors.mapped import Mapped
from ..priors.named import Named, are_numbers
from ..priors.parameter import Array, Namespace, Parameter, Tensors
from .component import Binding, Inputs
from .formula import Formula
from .layout import Layout
from .links import LOG_ODDS, Link, against_likeliest, link_for
from .predictor import Predictor, coefficients
from .terms import WIDTH, Terms
from .varying import varying_terms


def of_numbers(
    name: str,
    formula: Formula,
    layout: Layout,
    binding: Binding,
    steps: np.ndarray,
    domain: Domain,
    typical: Callable[[], Parameter],
    width: float | np.ndarray,
    information: float | np.ndarray,
) -> Predictor:
    """By default the value at typical terms is the parameter ``typical()``, with its prior."""
    full, dim, given = f"{name}_coefficients", f"{name}_term", formula.coefficients
    terms, link = Terms(full, binding, layout, steps, are_numbers(given)), link_for(domain, name)
    x = terms.at(binding.data, steps)
    centre = terms.centre(x)
    if given is not None:
        weights = coefficients(full, given, terms, dim, centre)
    else:
        parts = [typical()]
        if terms.names:
            slopes = partial(terms.default_prior, binding.data, steps, x, width)
            given = binding.defaults.prior(full, slopes)
            parts.append(coefficients(f"{name}_slopes", given, terms, dim).unnamed())
        rows = len(layout.axes.get("state", [None]))
        weights = Mapped(
            full,
            (*layout.axes, dim),
            tuple(parts),
            partial(_with_intercept, link),
            partial(_without_intercept, link),
            (centre,),
            np.hstack([p.fingerprint().reshape(rows, -1) for p in parts]),
            "at typical terms " + "; slopes ".join(p.describe() for p in parts),
            domains=(domain, REAL)[: len(parts)],
        )
    varying = varying_terms(name, terms, binding, steps, formula.sd, width, information)
    return Predictor(None, weights, link, 0.0, terms, np.append(1.0, centre), varying, f"{name} ")


def _with_intercept(link: Link, xp: Namespace, typical: Array, *rest: Array) -> Array:
    *slopes, centre = rest
    level = link.of(xp, typical)[..., None]
    if not slopes:
        return level
    intercept = level - (slopes[0] * centre).sum(-1, keepdims=True)
    return xp.concatenate([intercept, slopes[0] + 0 * intercept], -1)


def _without_intercept(link: Link, value: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, ...]:
    typical = link.inverse(np, value[..., 0] + value[..., 1:] @ centre)
    return (typical, value[..., 1:])[: 1 + bool(len(centre))]


def of_rows(
    name: str,
    formula: Formula,
    axes: dict[str, Labels],
    binding: Binding,
    steps: np.ndarray,
    counts: Callable[[], np.ndarray] | None = None,
) -> Predictor:
    """Log odds along the last of `axes`: against its first entry, centred on those of `counts`.

    Without counts that axis is the states, which must stay exchangeable. Their default
    coefficients therefore sum to 0.
    """
    full, dim, given = f"{name}_coefficients", f"{name}_term", formula.coefficients
    size = len([*axes.values()][-1])
    active = np.arange(size) >= (counts is not None)
    layout = Layout.by_state(axes, formula.formula, formula.shared, active)
    terms = Terms(full, binding, layout, steps, are_numbers(given))
    x = terms.at(binding.data, steps)
    centre = terms.centre(x)
    if counts is None and (formula.shared or terms.is_offset.any()):
        raise ValueError(
            f"In {name}, an offset or a shared term would move all states alike, and so change "
            "nothing. Leave it out."
        )
    if are_numbers(given) and np.ndim(given) == 3 and np.asarray(given)[:, 0].any():
        raise ValueError(
            f"The coefficients of {name} are log odds against its first column, whose own must be "
            "0. Subtract those from each of the others."
        )

    def default() -> Standardised:
        slopes = terms.default_prior(binding.data, steps, x)
        if counts is None:  # only a normal prior is the same in all directions
            return Standardised(Named("Normal", (0.0, WIDTH)), slopes.basis)
        seen = counts() + 1 / size
        return centred_on(np.log(seen / seen[0]), slopes, terms)

    if given is None and counts is None:
        weights = _summing_to_zero(full, binding.defaults.prior(full, default), terms, dim, centre)
    else:
        given = binding.defaults.prior(full, default) if given is None else given
        weights = coefficients(full, given, terms, dim, centre)
    information = 1 / (size * len(binding.states))
    varying = varying_terms(name, terms, binding, steps, formula.sd, WIDTH, information)
    return Predictor(
        None, weights, LOG_ODDS, 0.0, terms, np.append(1.0, centre), varying, f"{name} "
    )


def centred_on(log_odds: np.ndarray, slopes: Standardised, terms: Terms) -> Standardised:
    """The prior of `slopes`, with intercepts like them around `log_odds` (*cells)."""
    location = np.zeros((*log_odds.shape, 1 + (~terms.is_offset).sum()))
    location[..., 0] = log_odds
    keywords = slopes.prior.keywords | {"mu": location}
    return Standardised(Named(slopes.prior.name, (*keywords.values(),)), slopes.basis)


def log_shares(xp: Namespace, predictor: Predictor, values: Tensors, inputs: Inputs) -> Array:
    """The log probabilities (..., choices, entries) of a predictor of rows."""
    log_odds = against_likeliest(xp, predictor(xp, values, inputs))
    return log_odds - xp.log(xp.exp(log_odds).sum(-2, keepdims=True))


def _summing_to_zero(
    name: str, prior: Standardised, terms: Terms, dim: str, centre: np.ndarray
) -> Parameter:
    states, n = terms.layout.axes["state"], 1 + len(centre)
    if len(states) == 1:
        return Constant(name, ("state", dim), np.zeros((1, n)))
    basis = np.eye(n)
    basis[1:] = np.column_stack([-prior.basis @ centre, prior.basis])
    axes: dict[str, Labels] = {"contrast": tuple(range(len(states) - 1)), dim: tuple(range(n))}
    free = stated_parameter(f"{name}_free", prior.prior, axes, REAL).unnamed()
    return Mapped(
        name,
        ("state", dim),
        (free,),
        _from_contrasts,
        _to_contrasts,
        (helmert(len(states)).T, basis),
        np.zeros((len(states), 1)),
        f"{free.describe()} on standardised covariates and contrasts of the states",
    )


def _from_contrasts(xp: Namespace, free: Array, contrasts: Array, basis: Array) -> Array:
    return contrasts @ free @ basis


def _to_contrasts(value: np.ndarray, contrasts: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray]:
    return (contrasts.T @ value @ np.linalg.inv(basis),)
