"""The marginalised likelihood on plain per-step tensors, for users' own models."""

import numpy as np
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from .dispatch import TensorLike
from .likelihood import log_likelihood

_MOVES = (
    "transition must be one (K, K) matrix, or one for each step: (T, K, K) or (T - 1, K, K), where "
    "matrix t leads from step t to t + 1"
)


def float_tensor(value: TensorLike, argument: str) -> TensorVariable:
    if isinstance(value, str | None):
        raise ValueError(f"{argument} must be numbers or a tensor, not {value!r}.")
    plain = isinstance(value, TensorVariable | list | tuple)
    return pt.as_tensor(value if plain else np.asarray(value)).astype("float64")


def checked_lengths(lengths: TensorLike, n_steps: int | None) -> TensorVariable:
    if not isinstance(lengths, TensorVariable):
        lengths = np.asarray(lengths)
        whole = lengths.ndim == 1 and lengths.size and lengths.dtype.kind in "iu"
        if not whole or lengths.min() < 1 or n_steps not in (None, lengths.sum()):
            raise ValueError(
                f"lengths must be positive whole numbers that add up to the number of steps "
                f"({n_steps}), not {lengths.tolist()}."
            )
    return pt.as_tensor(lengths).astype("int64")


def move_indices(transition: TensorVariable, steps: TensorVariable) -> TensorVariable:
    """Which of the (..., T or T - 1, K, K) matrices leaves each of `steps`, which is (T, ...)."""
    given, needed = transition.type.shape[-3], steps.type.shape[0]
    moves = pt.minimum(pt.arange(steps.shape[0]), transition.shape[-3] - 1)
    if given is None or needed is None:
        spare = steps.shape[0] - transition.shape[-3]
        return CheckAndRaise(ValueError, _MOVES)(moves, (spare >= 0) & (spare <= 1))
    if needed - given not in (0, 1):
        raise ValueError(f"{_MOVES}. There are {given} for {needed} steps.")
    return moves


def hmm_logp(
    initial: TensorLike,
    transition: TensorLike,
    log_emission: TensorLike,
    lengths: TensorLike | None = None,
) -> TensorVariable:
    """The log-likelihood of each sequence, with the hidden states summed out.

    Parameters
    ----------
    initial : tensor_like, (K,) or (N, K)
        The distribution of the first state: for all sequences, or for each.
    transition : tensor_like, (K, K), (T, K, K) or (T - 1, K, K)
        Matrix t leads from step t to t + 1.
    log_emission : tensor_like, (T, K)
        The log density of each step's observation under each state; a row of zeros at a gap.
    lengths : (N,) int, optional
        Of the sequences, which stand one after another. By default there is one.

    Returns
    -------
    TensorVariable, (N,)

    Examples
    --------
    >>> emitted = np.log([[0.8, 0.3], [0.2, 0.7], [0.2, 0.7]])
    >>> logp = hmm_logp([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emitted)
    >>> np.exp(logp.eval(mode="FAST_COMPILE")).round(4)
    array([0.0867])
    """
    initial, transition = float_tensor(initial, "initial"), float_tensor(transition, "transition")
    log_emission = float_tensor(log_emission, "log_emission")
    if (initial.ndim, transition.ndim, log_emission.ndim) not in {
        (i, t, 2) for i in (1, 2) for t in (2, 3)
    }:
        raise ValueError(
            f"initial must be (K,) or (N, K), log_emission must be (T, K), and {_MOVES}."
        )
    n_steps = log_emission.type.shape[0] or log_emission.shape[0]
    if lengths is None:
        ends = pt.stack([n_steps]).astype("int64")
    else:
        ends = checked_lengths(lengths, log_emission.type.shape[0]).cumsum()
    rows = pt.arange(n_steps)
    moves = pt.zeros_like(rows) if transition.ndim == 2 else move_indices(transition, log_emission)
    offsets = pt.concatenate([np.zeros(1, np.int64), ends])
    return log_likelihood(
        pt.atleast_2d(initial), pt.atleast_Nd(transition, n=3), moves, log_emission, rows, offsets
    )
