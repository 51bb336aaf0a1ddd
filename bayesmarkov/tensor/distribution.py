"""A hidden Markov model as a PyMC distribution."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import _support_point, support_point
from pymc.distributions.shape_utils import (
    _change_dist_size,
    change_dist_size,
    get_support_shape,
    rv_size_is_none,
)
from pymc.logprob.abstract import _logprob
from pymc.util import check_dist_not_registered
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from ..keywords import documented
from .dispatch import TensorLike, Variables
from .marginal import checked_lengths, float_tensor, hmm_logp, move_indices
from .stationary import stationary_distribution


def _pick(weights: TensorVariable, uniform: TensorVariable) -> TensorVariable:
    sums = weights.cumsum(-1)
    return (sums[..., :-1] <= uniform[..., None] * sums[..., -1:]).sum(-1)


class HiddenMarkovRV(pm.SymbolicRandomVariable):
    """Its inputs are broadcast: initial (..., K), transition (..., 1 or T, K, K), lengths (N,)
    and every state's emission (..., T, K, event...).
    """

    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")
    default_output = 1

    @classmethod
    def rv_op(
        cls,
        initial: TensorVariable,
        transition: TensorVariable,
        lengths: TensorVariable,
        emission: TensorVariable,
        dtype: str,
        size: TensorLike | None = None,
    ) -> TensorVariable:
        n_event = emission.owner.op.ndim_supp
        own = tuple(emission.shape)[: emission.ndim - n_event]
        if rv_size_is_none(size := normalize_size_param(size)):
            shapes = own[:-2], tuple(initial.shape)[:-1], tuple(transition.shape)[:-3]
            size = pt.broadcast_shape(*shapes, arrays_are_shapes=True) if any(shapes) else ()
        emission = change_dist_size(emission, (*size, *own[-2:]))
        rng = pt.random.shared_rng(seed=None)
        inputs = [x.type() for x in (rng, initial, transition, lengths, emission)]
        return cls(
            inputs=inputs,
            outputs=cls._simulated(n_event, dtype, *inputs),
            extended_signature="[rng],(k),(v,k,k),(n),(t,k{0})->[rng],(t{0})".format(
                "".join(f",e{i}" for i in range(n_event))
            ),
        )(rng, initial, transition, lengths, emission)

    @staticmethod
    def _simulated(
        n_event: int,
        dtype: str,
        rng: Variable,
        initial: TensorVariable,
        matrices: TensorVariable,
        lengths: TensorVariable,
        emitted: TensorVariable,
    ) -> list[TensorVariable]:
        axis = emitted.ndim - n_event - 2
        *batch, n_steps = tuple(emitted.shape)[: axis + 1]
        next_rng, uniforms = pt.random.uniform(
            size=(n_steps, *batch), rng=rng, return_next_rng=True
        )
        opens = pt.zeros((n_steps,))[lengths.cumsum() - lengths].set(1)
        arrivals = pt.clip(pt.arange(n_steps) - 1, 0, matrices.shape[-3] - 1)

        def step(
            opening: TensorVariable,
            move: TensorVariable,
            uniform: TensorVariable,
            state: TensorVariable,
            first: TensorVariable,
            table: TensorVariable,
        ) -> TensorVariable:
            here = pt.eq(state[..., None], pt.arange(table.shape[-1]))
            row = (here[..., None] * table[..., move, :, :]).sum(-2)
            return pt.specify_shape(
                _pick(pt.switch(opening, first, row), uniform), state.type.shape
            )

        path = pytensor.scan(
            step,
            [opens, arrivals, uniforms],
            [pt.zeros_like(uniforms[0], dtype="int64")],
            [initial, matrices],
            return_updates=False,
        )
        index = pt.shape_padright(pt.moveaxis(path, 0, -1), 1 + n_event)
        chosen = pt.take_along_axis(emitted, index, axis=axis + 1).squeeze(axis + 1)
        return [next_rng, chosen.astype(dtype)]

    def update(self, node: Apply) -> dict[Variable, Variable]:
        return {node.inputs[0]: node.outputs[0]}


class HiddenMarkov(pm.Distribution):
    """Observations from a hidden Markov model, with the states summed out.

    The value is (..., time) or, for a vector emission, (..., time, dimension). Leading axes are
    independent sequences. NaN in `observed` is a gap, and is not imputed.

    Parameters
    ----------
    name : str
        The variable's name in the model.
    transition : tensor_like, (K, K) or (..., T or T - 1, K, K)
        Matrix t leads from step t to t + 1.
    initial : tensor_like (..., K), or "stationary"
        The distribution of the first state.
    emission : a distribution from ``.dist()``
        Its last batch axis is the state, and any before that is time.
    lengths : (N,) int, optional
        Of several sequences that stand one after another along time.
    steps : int, optional
        The length of time, unless it follows from `shape`, `dims`, `observed` or `lengths`.
    **kwargs
        Those of every PyMC distribution, such as `observed`, `dims` and `shape`.

    Examples
    --------
    >>> with pm.Model():
    ...     rows = pm.Dirichlet("transition", np.ones((2, 2)))
    ...     emission = pm.StudentT.dist(5, mu=pm.Normal("mu", [-1, 1]))
    ...     y = HiddenMarkov("y", rows, [0.5, 0.5], emission, observed=[0.1, np.nan, 2.0])
    """

    rv_type = HiddenMarkovRV
    rv_op = HiddenMarkovRV.rv_op

    def __new__(
        cls,
        name: str,
        transition: TensorLike,
        initial: TensorLike | str,
        emission: TensorVariable,
        steps: TensorLike | None = None,
        *,
        lengths: TensorLike | None = None,
        **kwargs: object,
    ) -> TensorVariable:
        observed: TensorLike = kwargs.get("observed")
        n_event = _checked(emission).owner.op.ndim_supp
        if observed is not None and not hasattr(observed, "owner"):
            values = _checked_observations(observed, emission, n_event)
            if np.isnan(values).any():
                # PyMC would impute the NaNs of an array, but leaves those of a tensor alone.
                kwargs |= {"observed": pt.as_tensor(values), "gaps": True}
        place = {key: kwargs.get(key) for key in ("dims", "observed")}
        shape = get_support_shape(None, ndim_supp=1 + n_event, **place)
        if steps is None and shape is not None:
            steps = shape[0]
            if observed is not None and not hasattr(observed, "owner"):
                steps = np.shape(observed)[-1 - n_event]
        return super().__new__(
            cls, name, transition, initial, emission, lengths=lengths, steps=steps, **kwargs
        )

    @classmethod
    def dist(
        cls,
        transition: TensorLike,
        initial: TensorLike | str,
        emission: TensorVariable,
        lengths: TensorLike | None = None,
        steps: TensorLike | None = None,
        gaps: bool = False,
        **kwargs: object,
    ) -> TensorVariable:
        """The distribution by itself, outside any model.

        Parameters
        ----------
        gaps : bool
            Make the values floats, so that they can be NaN even if the emission is discrete.
        **kwargs
            Those of every PyMC ``dist``, such as `shape`.

        Returns
        -------
        TensorVariable, (..., time) or (..., time, dimension)
        """
        n_event = _checked(emission).owner.op.ndim_supp
        transition = float_tensor(transition, "transition")
        if isinstance(initial, str) and initial == "stationary" and transition.ndim == 2:
            initial = stationary_distribution(transition)
        initial = float_tensor(initial, "initial (unless 'stationary', for one matrix)")
        if initial.ndim == 0 or (lengths is not None and initial.ndim > 1):
            raise ValueError(
                "initial must be probabilities over the states, and with lengths= the same for all "
                "sequences. Otherwise pad the sequences with NaN, or use bm.hmm_logp."
            )
        shape = get_support_shape(None, shape=kwargs.get("shape"), ndim_supp=1 + n_event)
        if steps is None and shape is not None:
            steps = shape[0]
        if lengths is not None:
            lengths = checked_lengths(lengths, steps if isinstance(steps, int) else None)
            steps = lengths.sum() if steps is None else steps
        if steps is None:
            raise ValueError(
                "The length is unknown. Give steps=, lengths=, shape, dims or observed."
            )
        lengths = pt.stack([steps]).astype("int64") if lengths is None else lengths
        n_states = transition.type.shape[-1] or transition.shape[-1]
        batch = emission.type.shape[: emission.ndim - n_event]
        if {*batch[-1:], initial.type.shape[-1], *transition.type.shape[-2:]} - {
            None,
            1,
            transition.type.shape[-1] or initial.type.shape[-1],
        } and isinstance(n_states, int):
            raise ValueError(
                f"transition has {n_states} states, but initial or the last batch axis of emission "
                f"{batch} has another number. States belong on that axis."
            )
        emission = change_dist_size(
            emission, (*tuple(emission.shape)[: max(len(batch) - 2, 0)], steps, n_states)
        )
        if transition.ndim > 2:
            transition = transition[..., move_indices(transition, pt.zeros((steps,))), :, :]
        dtype = "float64" if gaps else emission.dtype
        matrices = pt.atleast_Nd(transition, n=3)
        return super().dist([initial, matrices, lengths, emission, dtype], **kwargs)


documented(HiddenMarkov)(HiddenMarkov)  # `dist` takes the parameters of the class


def _checked(emission: TensorVariable) -> TensorVariable:
    if not hasattr(getattr(getattr(emission, "owner", None), "op", None), "ndim_supp"):
        raise ValueError(
            f"emission must come from .dist(), as pm.Normal.dist(mu), not {emission!r}."
        )
    check_dist_not_registered(emission)
    return emission


def _checked_observations(
    observed: TensorLike, emission: TensorVariable, n_event: int
) -> np.ndarray:
    try:
        values = np.ma.filled(np.ma.asarray(observed, float), np.nan)
    except TypeError, ValueError:
        raise ValueError(
            "observed must be an array of numbers. Pad ragged sequences with NaN, or join them and "
            "give lengths=."
        ) from None
    gaps, event = np.isnan(values), tuple(range(-n_event, 0))
    if (gaps.any(event) != gaps.all(event)).any():
        raise ValueError(
            "observed has a vector that is partly NaN. Make all of it NaN, or use bm.HMM."
        )
    if not emission.dtype.startswith("float") and (fractions := values[values % 1 > 0]).size:
        raise ValueError(
            f"observed holds {fractions[0]}, but the emission is discrete. Correct it."
        )
    return values


@_change_dist_size.register(HiddenMarkovRV)
def _resized(
    op: HiddenMarkovRV, dist: TensorVariable, new_size: Variables, expand: bool = False
) -> TensorVariable:
    old = tuple(dist.shape)[: dist.ndim - op.ndim_supp] if expand else ()
    _, initial, matrices, lengths, emission = dist.owner.inputs
    return op.rv_op(initial, matrices, lengths, emission, dist.dtype, size=(*new_size, *old))


@_support_point.register(HiddenMarkovRV)
def _first_state(op: HiddenMarkovRV, rv: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
    return pt.moveaxis(support_point(inputs[-1]), -op.ndim_supp, 0)[0]


@_logprob.register(HiddenMarkovRV)
def _logp(
    op: HiddenMarkovRV,
    values: Variables,
    rng: Variable,
    initial: TensorVariable,
    matrices: TensorVariable,
    lengths: TensorVariable,
    emission: TensorVariable,
    **_: object,
) -> TensorVariable:
    (value,), n_event = values, op.ndim_supp - 1
    value = pt.expand_dims(value, -1 - n_event)
    known = isinstance(values[0], pt.TensorConstant) and not np.isnan(values[0].data).any()
    if known or not value.dtype.startswith("float"):
        emitted = pm.logp(emission, value, warn_rvs=False)
    else:
        event = tuple(range(-n_event, 0))
        gaps = pt.isnan(value).all(event, keepdims=True) if n_event else pt.isnan(value)
        try:
            typical = pytensor.gradient.disconnected_grad(support_point(emission))
        except NotImplementedError:  # any value in the support will do
            typical = value[pt.unravel_index(gaps.argmin(), gaps.shape)[: gaps.ndim - n_event]]
        filled = pt.switch(gaps, typical, value).astype(emission.dtype)
        emitted = pt.switch(gaps.squeeze(event), 0.0, pm.logp(emission, filled, warn_rvs=False))

    *batch, n_steps, n_states = tuple(emitted.shape)
    first, moves = initial, matrices[0] if matrices.type.shape[:-2] == (1,) else matrices
    if batch:
        n_states = emitted.type.shape[-1] or n_states
        emitted, count = emitted.reshape((-1, n_states)), pt.prod(batch)
        if initial.ndim > 1:
            first = pt.broadcast_to(initial[..., None, :], (*batch, lengths.shape[0], n_states))
            first = first.reshape((-1, n_states))
        if moves.ndim > 2:
            moves = pt.broadcast_to(matrices, (*batch, n_steps, n_states, n_states))
            moves = moves.reshape((-1, n_states, n_states))
        logp = hmm_logp(first, moves, emitted, pt.tile(lengths, count)).reshape((*batch, -1))
    else:
        logp = hmm_logp(first, moves, emitted, lengths)
    return check_parameters(
        logp.sum(-1),
        *(x >= 0 for x in (initial, matrices)),
        *(abs(x.sum(-1) - 1) < 1e-6 for x in (initial, matrices)),
        msg="initial and the rows of transition are probabilities that sum to 1",
    )
