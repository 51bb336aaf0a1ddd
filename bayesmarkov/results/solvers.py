"""Handing a problem to the reference solvers that can reach it."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from .. import reference
from ..inference.problem import Problem
from ..inference.relabel import Pivot, features
from ..inference.symmetry import permuted
from ..priors.parameter import Values
from ..priors.rows import Rows

_MOST_RELABELLINGS = 120
_MOST_ENTRIES = 2**23  # of the matrices of all points at once
_MOST_WORK = 4_000_000  # steps x states x states, which each quadrature point pays for


class Solved(NamedTuple):
    """A variable's posterior mean and that figure's standard error."""

    mean: np.ndarray
    error: np.ndarray
    solver: str
    sd: np.ndarray | float = 0.0  # the posterior sd, where the solver knows it


def solve(
    problem: Problem, draws: Values, tick: Callable[[], object]
) -> tuple[dict[str, Solved], str | None]:
    """Reference means by variable, and why any are missing.

    `draws` (chains, draws, ...) only say where to look and which labelling is meant.
    """
    if problem.conjugate is not None and isinstance(problem.conjugate[-1], Rows):
        return _conjugate(problem), None
    solved, why_not = _by_quadrature(problem, draws, tick)
    return solved | _by_enumeration(problem), why_not


def _sequences(problem: Problem) -> list[np.ndarray]:
    return np.split(problem.encoded.observations[0].codes, problem.encoded.offsets[1:-1])


def _conjugate(problem: Problem) -> dict[str, Solved]:
    process, n = problem.process, len(problem.process.states)
    counts = {"transition": problem.counts}
    if problem.data is not None and process.dynamics.order == 1:
        sequences = _sequences(problem)
        firsts = np.bincount([codes[0] + 1 for codes in sequences], minlength=n + 1)[1:]
        counts = {"initial": firsts, "transition": reference.count_transitions(sequences, n)}
    solved = {}
    for rows in process.parameters:
        assert isinstance(rows, Rows)
        concentration = np.where(rows.free, rows.concentration + counts[rows.name], 0.0)
        mean, sd = reference.dirichlet_moments(concentration, rows.fixed)
        solved[rows.name] = Solved(mean, 0 * mean, "closed form", sd)
        if rows.name == "transition" and process.has_stationary and process.dynamics.order:
            estimate = reference.stationary_mean(concentration, rows.fixed)
            solved["stationary"] = Solved(*estimate, "quadrature")
    return solved


def _is_categorical(problem: Problem) -> bool:
    process = problem.process
    names = {p.name for p in process.parameters} - {"initial"}
    plain = names == {"transition", "emission"} and len(process.channels) == 1
    return plain and all(isinstance(p, Rows) for p in process.parameters)


def _by_enumeration(problem: Problem) -> dict[str, Solved]:
    process, n_steps = problem.process, len(problem.encoded.rows)
    if (
        not _is_categorical(problem)
        or process.initial == "stationary"
        # The exact means of exchangeable states are all alike, unlike those of relabelled draws.
        or problem.symmetry.size > 1
        or n_steps * np.log(len(process.states)) > np.log(reference.MAX_PATHS)
    ):
        return {}
    blocks = {p.name: p.block() for p in process.parameters}
    means = reference.enumerate_posterior(_sequences(problem), **blocks)
    return {name: Solved(mean, 0 * mean, "enumeration") for name, mean in means.items()}


def _by_quadrature(
    problem: Problem, draws: Values, tick: Callable[[], object]
) -> tuple[dict[str, Solved], str | None]:
    process, symmetry = problem.process, problem.symmetry
    blocks = {p.name: p.block() for p in process.unknowns}
    if not blocks:
        return {}, "every parameter is fixed"
    if unknown := [name for name, block in blocks.items() if block is None]:
        return {}, f"the prior on {unknown[0]} has no SciPy form"
    if symmetry.size > _MOST_RELABELLINGS:
        return {}, f"quadrature handles up to {_MOST_RELABELLINGS} relabellings of the states"
    if len(problem.stretches.rows) * process.size**2 > _MOST_WORK:
        return {}, f"quadrature handles up to {_MOST_WORK:,} steps x states x states"

    pooled = {name: draws[name].reshape(-1, *draws[name].shape[2:]) for name in blocks}
    pivot = Pivot.of(features(process.dims, pooled)) if symmetry.size > 1 else None

    def statistics(values: Values) -> Values:
        if pivot is not None:
            orders = pivot.orders(features(process.dims, values), symmetry)
            values = permuted(values, process.dims, orders)
        return _completed(problem, values, stationary=True)

    def log_likelihood(values: Values) -> np.ndarray:
        tick()
        return _log_likelihood(problem, values)

    # The model's own starts keep corrupted draws from leading the search astray.
    rng = np.random.default_rng(0)
    medians = [np.median(draws[name][:8], axis=1) for name in blocks]
    starts = [dict(zip(blocks, chain, strict=True)) for chain in zip(*medians, strict=True)]
    result = reference.posterior_means(
        blocks,
        log_likelihood,
        [*starts, *(problem.start(rng) for _ in range(4))],
        statistics,
        [partial(permuted, dims=process.dims, orders=p) for p in islice(symmetry, 1, None)],
    )
    if result.problem:
        return {}, result.problem
    return {
        name: Solved(*estimate, "quadrature") for name, estimate in result.estimates.items()
    }, None


def _completed(problem: Problem, values: Values, stationary: bool) -> Values:
    process = problem.process
    size = len(next(iter(values.values())))
    values = {
        k: np.broadcast_to(x, (size, *x.shape)) for k, x in process.constants.items()
    } | values
    values |= process.derived(np, values)
    if stationary and process.has_stationary:
        values["stationary"] = reference.stationary_by_solve(process.dynamics.steady(np, values))
    if process.initial == "stationary":
        values["initial"] = values["stationary"]
    return values


def _log_likelihood(problem: Problem, values: Values) -> np.ndarray:
    process, encoded, stretches = problem.process, problem.encoded, problem.stretches
    values = _completed(problem, values, stationary=process.initial == "stationary")
    if _is_categorical(problem):
        parameters = {name: values[name] for name in ("initial", "transition", "emission")}
        return reference.categorical_log_likelihood(sequences=_sequences(problem), **parameters)

    size, n, inputs = len(next(iter(values.values()))), process.size, encoded.design.inputs
    if size > (most := max(1, _MOST_ENTRIES // (len(inputs) * n * n))):
        parts = ({k: x[i : i + most] for k, x in values.items()} for i in range(0, size, most))
        return np.concatenate([_log_likelihood(problem, part) for part in parts])
    total = np.zeros(size)
    if problem.pairs is not None:
        total += process.dynamics.pair_likelihood(np, values, inputs, problem.pairs)
    if not len(stretches.weights):
        return total
    matrices = process.dynamics.matrices(np, values, inputs)

    def log_emission(steps: np.ndarray) -> np.ndarray:
        rows = process.log_emission(values, encoded, stretches.rows[steps])
        return np.broadcast_to(rows, (size, len(steps), n))

    def moves(steps: np.ndarray) -> np.ndarray:
        return matrices[:, stretches.moves[steps]]

    for opening in np.unique(stretches.opening):
        total += reference.log_likelihood(
            values["initial"] if opening else np.ones((size, n)),
            matrices[:, 0] if matrices.shape[1] == 1 else moves,
            log_emission,
            np.diff(stretches.offsets),
            stretches.weights * (stretches.opening == opening),
        )
    return total
