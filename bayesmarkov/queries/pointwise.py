"""The log-likelihood in terms: by step, given all others or all earlier ones, or by sequence."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..binding.counted import Counted
from ..emissions.regression import BoundRegression
from ..kernels.decoding import messages
from ..kernels.tables import Tables
from ..priors.parameter import Values
from .posterior import Posterior

KINDS = ("observation", "sequence", "one_step")
_MOST_WINDOWS = 4096


class Terms(NamedTuple):
    """Slices of the draws with their distinct terms (draws, size), and the one for each point."""

    parts: Iterator[tuple[slice, np.ndarray]]
    size: int
    points: np.ndarray


def pointwise(posterior: Posterior, kind: str, scored: np.ndarray | None = None) -> Terms:
    """Terms of that `kind` for the steps where `scored` holds, or for every sequence.

    By default that is all steps which the model predicts.
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")
    model, encoded = posterior.model, posterior.encoded
    if kind == "observation" and model.transition.has_densities:
        raise ValueError("An exact entry time cannot be left out by itself. Use kind='sequence'.")
    whole = scored is None or np.array_equal(scored, encoded.scored | encoded.given)
    scored = encoded.scored if scored is None else scored
    steps = np.flatnonzero(scored)
    n_sequences, likelihood = len(posterior.data.names), posterior.likelihood
    stream, index = (
        posterior.stream_of(posterior.stream.entries + len(scored)),
        np.arange(len(steps)),
    )
    function: Callable[[slice], np.ndarray]
    plain = not model.initial.predictors
    if isinstance(likelihood, Counted) and likelihood.stretches.are_single_steps and plain:
        reach = likelihood.order if kind == "observation" else 0
        function, index = _from_counts(posterior, likelihood, steps, reach)
        size = encoded.moves.size * model.transition.support.size
        stream = posterior.stream_of(size + (int(index.max(initial=0)) + 1) * len(model.states))
    elif model.emissions and kind == "sequence" and whole:
        parts = posterior.stream.over(posterior.stream.log_likelihoods, "Scoring")
        return Terms(parts, n_sequences, np.arange(n_sequences))
    else:
        function = _from_messages(posterior, steps, both_ways=kind == "observation")
    size = int(index.max(initial=-1)) + 1
    if kind != "sequence":
        return Terms(stream.over(function, "Scoring"), size, index)
    owners = np.searchsorted(encoded.offsets, steps, "right") - 1
    sums = sparse.csr_array((np.ones(len(steps)), (owners, index)), (n_sequences, size))
    stream = posterior.stream_of(stream.entries + n_sequences)
    parts = stream.over(lambda part: (sums @ function(part).T).T, "Scoring")
    return Terms(parts, n_sequences, np.arange(n_sequences))


def weighted(posterior: Posterior) -> Iterator[tuple[slice, np.ndarray]]:
    """The terms (draws, sequences) that sum to the log-likelihood."""
    weights = 1.0 if posterior.data.weights is None else posterior.data.weights
    return ((part, x * weights) for part, x in pointwise(posterior, "sequence").parts)


def _from_counts(
    posterior: Posterior, chain: Counted, steps: np.ndarray, reach: int
) -> tuple[Callable[[slice], np.ndarray], np.ndarray]:
    """For an observed chain without gaps, where the likelihood is a product of probabilities.

    A step's term has its own probability and the `reach` later ones whose context holds it. Steps
    whose windows of probabilities are the same share one term.
    """
    model, encoded, data = posterior.model, posterior.encoded, posterior.data
    n, order, inputs = len(model.states), chain.order, encoded.moves.inputs
    contexts = np.append(chain.contexts.astype(np.int64), -1)
    rows = model.transition.support.shape[0]
    opening, nothing = encoded.moves.size * rows * n, (encoded.moves.size * rows + 1) * n

    # Each step's cell in a flat table of the factors, then `initial`, then 1.
    cells = np.append(0, (encoded.moves.codes.astype(np.int64) * rows + contexts[:-1]) * n)
    cells[data.offsets] = opening
    cells = np.where(contexts < 0, nothing, cells * bool(order) + contexts % n)
    ends = np.repeat(data.offsets[1:], data.lengths)[steps]
    windows = [
        np.where(steps + j < ends, cells[np.minimum(steps + j, ends)], nothing)
        for j in range(reach + 1)
    ]
    index = np.zeros(len(steps), np.int64)
    for window in windows:
        index = pd.factorize(index * (nothing + 1) + window)[0]
    distinct = np.empty((reach + 1, index.max(initial=-1) + 1), np.int64)
    distinct[:, index] = windows
    # A cell's position has the window's states as digits, so another state in place of the
    # left-out one shifts it by a power of n.
    changes = np.arange(n) - distinct[0, :, None] % n
    others = [
        np.where(x[:, None] == nothing, nothing, x[:, None] + changes * n**j)
        for j, x in enumerate(distinct)
    ]

    def terms(part: slice) -> np.ndarray:
        values = posterior.part(part)
        factors = model.transition.rows(np, values, inputs)
        ones = np.ones((len(factors), n))
        table = np.hstack(
            [factors.reshape(len(ones), -1), values.get("initial", ones)[:, :n], ones]
        )
        with np.errstate(divide="ignore"):
            logs = np.log(table)
        own = logs[:, distinct].sum(1)
        return own - log_sum(logs[:, others].sum(1)) if reach else own

    return terms, index


def log_sum(terms: np.ndarray) -> np.ndarray:
    """``logsumexp`` over a short last axis, for which a loop beats a reduction."""
    columns = np.ascontiguousarray(np.moveaxis(terms, -1, 0))
    top = np.nan_to_num(columns.max(0), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(columns - top).sum(0)) + top


def both_messages(tables: Tables, both_ways: bool = True) -> tuple[np.ndarray, np.ndarray]:
    shape = len(tables.rows), tables.matrices.shape[1]
    before, after = np.empty(shape), np.empty(shape if both_ways else (0, 0))
    messages(tables, before, after)
    return before, after


def _from_smoothed(posterior: Posterior, tables: Tables) -> np.ndarray | None:
    """1 / p(y | the rest) is the smoothed mean of 1 / p(y | state), unless a state underflows."""
    logs = np.ascontiguousarray(tables.log_emission.T)
    top = logs.max(0)
    if not (tables.matrices.min() > 1e-40 and (logs > top - 200).all()):
        return None
    smoothed = np.zeros((len(tables.rows), len(logs)))
    posterior.stream.add_smoothed(tables, smoothed)
    smoothed *= np.exp(top - logs).T.take(tables.rows, axis=0)
    return top.take(tables.rows) - np.log(smoothed @ np.ones(len(logs)))


def _from_messages(posterior: Posterior, steps: np.ndarray, both_ways: bool) -> Callable:
    model = posterior.model
    reach = max(channel.lags for channel in model.channels) * both_ways
    if model.space.size ** (reach + 1) > _MOST_WINDOWS and reach:
        raise ValueError(
            f"Leaving out an observation sums over {model.space.size}^{reach + 1} runs of states, "
            f"past the limit of {_MOST_WINDOWS:,}. Use kind='one_step' or kind='sequence'."
        )
    if both_ways and isinstance(posterior.likelihood, Counted) and model.space.is_expanded:
        raise ValueError(
            "A chain of higher order with gaps inside its sequences cannot leave out one "
            "observation. Use kind='one_step' or kind='sequence'."
        )

    # A step's term is measured from the last observation, and so includes the gaps in between.
    # Those add to it where rows do not sum to 1, as with exact entry times.
    informed = np.append(-1, np.flatnonzero(posterior.encoded.scored | posterior.encoded.given))
    previous = informed[informed.searchsorted(steps) - 1]
    previous[previous < steps - posterior.data.positions[steps]] = -1

    def terms(part: slice) -> np.ndarray:
        found = np.empty((part.stop - part.start, len(steps)))
        for d, tables in enumerate(posterior.stream.tables(part)):
            if both_ways and not reach and (quick := _from_smoothed(posterior, tables)) is not None:
                found[d] = quick[steps]
                continue
            before, after = both_messages(tables, both_ways)
            if reach:
                values = posterior.part(part.start + d)
                found[d] = _with_lags(posterior, values, tables, before, after, steps, reach)
                continue
            emitted = tables.log_emission[tables.rows]
            if both_ways:
                before += after
                with_it, without = log_sum(before + emitted)[steps], log_sum(before)[steps]
            else:
                totals = np.append(log_sum(before + emitted), 0.0)
                with_it, without = totals[steps], totals[previous]
            found[d] = with_it - np.where(without > -np.inf, without, 0.0)
        return found

    return terms


def _with_lags(
    posterior: Posterior,
    values: Values,
    tables: Tables,
    before: np.ndarray,
    after: np.ndarray,
    steps: np.ndarray,
    reach: int,
) -> np.ndarray:
    """Leave-one-out terms where an observation is also a lag of the next `reach` steps.

    Given the states of all those steps it is normal, so it integrates out in closed form.
    """
    model, data, n = posterior.model, posterior.data, posterior.model.space.size
    ends = np.repeat(data.offsets[1:], data.lengths)[steps] - 1
    window = np.minimum(steps + np.arange(reach + 1)[:, None], ends)
    inside = steps + np.arange(reach + 1)[:, None] <= ends
    emitted = tables.log_emission[tables.rows[window]]
    emitted[~inside] = 0.0
    with np.errstate(divide="ignore"):
        moved = np.log(
            np.where(
                inside[1:, :, None, None], tables.matrices[tables.moves[window[:-1]]], np.eye(n)
            )
        )

    pulls = []
    for channel, seen in zip(model.channels, posterior.encoded.observations, strict=True):
        if isinstance(channel, BoundRegression) and channel.lags:
            codes = np.where(inside, seen.codes[window], -1)[: channel.lags + 1]
            pulls.append(channel.pulls(values, seen.inputs, codes))
    full, left_out = np.full((2, len(steps)), -np.inf)
    for run in product(range(n), repeat=reach + 1):
        rest = before[steps, run[0]] + after[window[-1], run[-1]]
        for j in range(reach):
            rest = rest + moved[j, :, run[j], run[j + 1]] + emitted[j + 1, :, run[j + 1]]
        full = np.logaddexp(full, rest + emitted[0, :, run[0]])
        for slopes, z in pulls:
            at = np.arange(len(z)), slice(None), run[: len(z)]
            precision, shift = np.square(slopes[at]).sum(0), (slopes[at] * z[at]).sum(0)
            own = slopes[0, :, run[0]]
            with np.errstate(divide="ignore", invalid="ignore"):
                integral = np.log(own**2 / precision) + shift**2 / precision - z[0, :, run[0]] ** 2
            rest = rest + np.where(own > 0, integral / 2, 0.0)
        left_out = np.logaddexp(left_out, rest)
    return full - left_out
