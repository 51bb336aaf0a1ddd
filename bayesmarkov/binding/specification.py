"""From what users state to a bound model with its data."""

from collections.abc import Hashable

import numpy as np

from ..components.component import Binding, bound_type
from ..components.initial import bound_initial
from ..components.space import Contexts, StateSpace
from ..data import VALUE, Sequences
from ..data.lazy import Counts
from ..data.limits import FEWER_DRAWS, require_room
from ..emissions import scalar  # noqa: F401  (registers the channel of every Family)
from ..emissions.channel import Emission
from ..emissions.known import KnownStates
from ..priors.defaults import Defaults
from ..transitions import homogeneous  # noqa: F401  (registers that of a Dirichlet)
from .counted import NO_STEPS, likelihood_of
from .likelihood import Likelihood
from .model import KNOWN, BoundModel, Specification, prefix_of


def emissions_of(specification: Specification) -> dict[Hashable, Emission]:
    """The emission of each key of the data's columns."""
    emission = getattr(specification, "emission", {})
    return dict(emission) if isinstance(emission, dict) else {VALUE: emission}


def bind(
    specification: Specification,
    data: Sequences | Counts,
    defaults: Defaults | None = None,
    n_draws: int = 1,
) -> Likelihood:
    """The model with the labels that follow from `data`, and any `defaults` not yet derived.

    If `n_draws` will not fit in memory, a chain says so before it builds large priors.
    """
    defaults = defaults or Defaults()
    if emissions := emissions_of(specification):
        assert isinstance(data, Sequences)
        binding = Binding(data, StateSpace(specification.states), defaults)
        initial, channels = specification.initial, []
        for key, emission in emissions.items():
            if isinstance(key, tuple) and not bound_type(emission).vector:
                raise ValueError(
                    f"The columns {key} need one emission each, MvNormal or Independent."
                )
            channels.append(bound_type(emission)(emission, binding, key, prefix_of(key)))
        if KNOWN in data.columns:
            channels.append(KnownStates(KNOWN, Contexts(binding.states, 1)))
    else:
        order: int = vars(specification)["order"]
        codes: np.ndarray | None = None
        steps, states = (NO_STEPS, data.states) if isinstance(data, Counts) else (data, ())
        if steps is data:
            codes, states = steps.labels(VALUE, specification.states)
        shape = n_draws, len(states) if order else 1, len(states)
        require_room(shape, "The draws of transition", FEWER_DRAWS)
        counts = data if isinstance(data, Counts) else None
        binding = Binding(steps, space := Contexts(states, order), defaults, codes, counts)
        # The first of independent steps is like any other.
        initial = specification.initial if order else "stationary"
        channels = [KnownStates(VALUE, space, conditioned=initial is None)]
    transition = bound_type(specification.transition)(specification.transition, binding)
    model = BoundModel(
        specification,
        defaults,
        bound_initial(initial, binding, transition),
        transition,
        tuple(channels),
    )
    return likelihood_of(model, data)
