"""What the channels of families with named parameters share."""

from collections.abc import Callable, Hashable

import numpy as np

from ..components.component import Binding
from ..data import Sequences
from ..data.aligned import Labels
from ..priors.defaults import Floored
from ..priors.entries import stated_parameter
from ..priors.mapped import floored
from ..priors.named import Stated, as_stated
from ..priors.parameter import Parameter
from .channel import Channel
from .family import Parametric


class ParametricChannel(Channel):
    def __init__(self, model: Parametric, binding: Binding, key: Hashable, prefix: str) -> None:
        self.model, self.key, self.prefix = model, key, prefix
        self.states, self.defaults = binding.states, binding.defaults
        self.n_states = len(self.states)

    def axes(self, name: str) -> dict[str, Labels]:
        return {} if name in self.model.shared else {"state": self.states}

    def parameter(self, name: str, default: Callable[[], Stated], **axes: Labels) -> Parameter:
        """The parameter as stated, or else under the prior that ``default()`` returns."""
        given, axes, full_name = (
            getattr(self.model, name),
            self.axes(name) | axes,
            self.prefix + name,
        )
        if given is None:
            given = self.defaults.prior(full_name, lambda: as_stated(default(), name))
        if isinstance(given, Floored):
            return floored(full_name, given, axes)
        return stated_parameter(full_name, given, axes, self.model.domains[name])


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


def pooled(estimates: np.ndarray, parameter: Parameter) -> np.ndarray:
    """Each state's estimate, or their mean for a shared parameter."""
    return estimates if "state" in parameter.dims else estimates.mean(0)
