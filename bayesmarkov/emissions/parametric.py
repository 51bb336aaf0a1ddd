"""What the channels of families with named parameters share."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from ..components.component import AtRows, Binding, Inputs
from ..components.formula import Formula
from ..components.layout import Layout
from ..components.predictor import Predictor
from ..components.regressed import of_numbers
from ..components.terms import WIDTH
from ..data import Sequences
from ..data.aligned import Labels
from ..priors.defaults import Floored
from ..priors.entries import stated_parameter
from ..priors.mapped import floored
from ..priors.named import Named, Stated, as_stated
from ..priors.parameter import Namespace, Parameter, Tensors, Values
from ..priors.pieced import ByState, pieced
from .channel import Channel
from .family import Parametric


class ParametricChannel(Channel):
    """`named` has the predictor of each of the family's parameters that can follow a formula."""

    def __init__(self, model: Parametric, binding: Binding, key: Hashable, prefix: str) -> None:
        self.model, self.key, self.prefix = model, key, prefix
        self.states, self.defaults = binding.states, binding.defaults
        self.n_states = len(self.states)
        self.named: dict[str, Predictor] = {}

    @property
    def predictors(self) -> tuple[Predictor, ...]:  # type: ignore[override]
        return tuple(x for x in self.named.values() if x.terms)

    def axes(self, name: str) -> dict[str, Labels]:
        return {} if name in self.model.shared else {"state": self.states}

    def by_state(self, name: str) -> list[Stated]:
        """What was stated of a parameter, for each state."""
        given = getattr(self.model, name)
        if not isinstance(given, ByState):
            return [given] * self.n_states
        if name in self.model.shared:
            raise ValueError(f"{name} is shared, so it cannot be stated state by state.")
        return given.of(self.states, name)

    def parameter(
        self, name: str, default: Callable[[], Stated], suffix: str = "", /, **axes: Labels
    ) -> Parameter:
        """The parameter as stated, or else under the prior that ``default()`` returns."""
        domain, full_name = self.model.domains[name], self.prefix + name

        def one(own_name: str, given: Stated, axes: dict[str, Labels]) -> Parameter:
            if given is None or isinstance(given, str | Formula):
                given = self.defaults.prior(full_name, lambda: as_stated(default(), name))
            if isinstance(given, Floored):
                return floored(own_name, given, axes)
            return stated_parameter(own_name, given, axes, domain)

        if not isinstance(given := getattr(self.model, name), ByState):
            return one(full_name + suffix, given, self.axes(name) | axes)
        parts = [one(f"{full_name}_{k}", x, axes) for k, x in enumerate(self.by_state(name))]
        return pieced(full_name + suffix, self.axes(name) | axes, parts, domain)

    def predictor(
        self,
        name: str,
        default: Callable[[], Stated],
        binding: Binding,
        steps: Callable[[], np.ndarray],
        information: Callable[[], float | np.ndarray],
        **axes: Labels,
    ) -> Predictor:
        """Likewise, or by its formula at the ``steps()`` that are seen.

        ``information()`` is what one observation says about it, as a precision on the link's scale.
        """
        given, full_name = getattr(self.model, name), self.prefix + name
        texts = [x if isinstance(x, str) else None for x in self.by_state(name)]
        if not (isinstance(given, Formula) or any(texts)):
            return Predictor(self.parameter(name, default, **axes))
        formula = given if isinstance(given, Formula) else Formula("1")
        cells, domain = self.axes(name) | axes, self.model.domains[name]
        layout = Layout.by_state(cells, texts if any(texts) else formula.formula, formula.shared)
        typical = partial(self.parameter, name, default, "_typical", **axes)
        width: float | np.ndarray = 1.0
        priors = formula.coefficients is None or (formula.sd is None and layout.varies)
        if priors and np.isinf(domain.low) and not domain.period:
            width = _spread_of(self.defaults.prior(full_name, lambda: as_stated(default(), name)))
        elif np.isfinite(domain.high):
            width = WIDTH
        each = information() / self.n_states ** ("state" in cells) if layout.varies else 0.0
        found = of_numbers(
            full_name, formula, layout, binding, steps(), domain, typical, width, each
        )
        self.derived_dims = {**self.derived_dims, full_name: tuple(cells)}
        prior = self.defaults.priors.get(full_name)
        if not isinstance(prior, Floored) or formula.coefficients is not None:
            return found
        # The floor of a default spread holds at all covariates, or a tie would bring it to 0.
        floor = np.maximum(prior.floor, 1e-100) ** prior.power
        applies = layout.formulas.astype(bool)
        low, high = (floor, np.inf) if prior.power > 0 else (0.0, floor)
        return replace(found, bounds=(np.where(applies, low, 0), np.where(applies, high, np.inf)))

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        """Parameters that follow a formula, at typical terms."""
        found = {}
        for name, predictor in self.named.items():
            if predictor.terms and self.prefix + name in self.derived_dims:
                value, inner = predictor(xp, values)[..., 0], len(predictor.terms.layout.axes)
                shared = name in self.model.shared
                found[self.prefix + name] = xp.squeeze(value, -1 - inner) if shared else value
        return found

    def at(self, values: Values, rows: Sequences) -> AtRows:
        found, steps = {}, np.arange(rows.n_steps)
        for name, predictor in self.named.items():
            if predictor.can_read(rows):
                value = predictor(np, values, predictor.inputs(rows, steps))
                found[self.prefix + name] = ("state", *self.event_dims)[: value.ndim - 2], value
        return found

    def traits(self, values: Values) -> Iterator[tuple[str, np.ndarray]]:
        """Each parameter at typical terms; of a vector, its mean over the dimensions."""
        for name, predictor in self.named.items():
            value = predictor(np, values)
            if any(p.constant is None for p in predictor.parameters):
                yield self.prefix + name, value.reshape(*value.shape[:2], -1).mean(-1)

    def along(self, name: str, values: Values, inputs: Inputs, states: np.ndarray) -> np.ndarray:
        """A parameter (D, n, ...) in the `states` (D, n), at the n entries of `inputs`."""
        return along_entries(self.named[name](np, values, inputs), states)

    def start_of(self, name: str, estimates: np.ndarray, rng: np.random.Generator) -> Values:
        """From each state's `estimates`, or their mean if the parameter is shared."""
        typical = estimates.mean(0) if name in self.model.shared else estimates
        return self.named[name].start_at(typical, rng)


def _spread_of(prior: Stated) -> float | np.ndarray:
    """About the sd of a default prior, which says how large an effect can be."""
    if not isinstance(prior, Named):
        raise ValueError(
            "A formula takes its scale from the family's default prior, which must then be a "
            "common one, such as Normal. Change it, or state coefficients=."
        )
    return np.subtract(*(prior.scipy().ppf(ndtr(z)) for z in (1, -1))) / 2


def require_observed(data: Sequences, key: Hashable, y: np.ndarray) -> np.ndarray:
    if not len(y):
        raise ValueError(
            f"{data.subject(key)} has no observation to scale default priors by. Give every "
            "parameter of its emission a value or a prior."
        )
    return y


def along(value: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Of `value` (D, K or 1, ...), the entries (D, n, ...) of `states` (D, n)."""
    return value[np.arange(len(value))[:, None], np.minimum(states, value.shape[1] - 1)]


def along_entries(value: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Likewise of `value` (D, K or 1, ..., n or 1), with each of the n entries in its own state."""
    value = np.moveaxis(value, -1, 2)
    entries = np.minimum(np.arange(states.shape[1]), value.shape[2] - 1)
    return value[np.arange(len(value))[:, None], np.minimum(states, value.shape[1] - 1), entries]


def pooled(estimates: np.ndarray, parameter: Parameter) -> np.ndarray:
    """Each state's estimate, or their mean for a shared parameter."""
    return estimates if "state" in parameter.dims else estimates.mean(0)
