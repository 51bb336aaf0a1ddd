"""Where a chain gets to, and how long that takes.

With A the moves among some states and B their moves to a goal, (I - A)^-1 holds the expected
visits before leaving them, (I - A)^-1 1 the expected time, and (I - A)^-1 B where the walk ends.
Goals are boolean masks.
"""

import numpy as np

from .chain import LONGEST_WAIT, Chain, require_resolved, solve_dense


def arrival(chain: Chain, inside: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each state `inside`, the chance (D, m, c) of each kind of end, and the wait (D, m).

    `ends` (K, c) is one-hot on the states outside, and zero inside.
    """
    sides = chain.expect(ends[None])[:, inside]
    solution = chain.solve(inside, np.concatenate([sides, np.ones_like(sides[..., :1])], axis=2))
    chances = solution[..., :-1]
    # The sums miss 1 only by rounding, or where every way out has underflowed.
    total = chances.sum(2, keepdims=True)
    even = np.full(chances.shape, 1 / ends.shape[1])
    return np.divide(chances, total, out=even, where=total > 0), solution[..., -1]


def _resolved(chain: Chain, waits: np.ndarray) -> np.ndarray:
    """`waits`, unless they are so long that a known matrix's underflow could have changed them."""
    if chain.known:
        require_resolved(waits)
    return waits


def _ending(chain: Chain, ends: np.ndarray) -> np.ndarray:
    result = np.broadcast_to(ends, chain.room_for(*ends.shape)).copy()
    inside = np.flatnonzero(~ends.any(1))
    result[:, inside], waits = arrival(chain, inside, ends)
    _resolved(chain, waits)
    return result


def absorption_probability(chain: Chain) -> np.ndarray:
    """(D, K, closed classes)."""
    structure = chain.structure
    shape = chain.room_for(chain.size, len(structure.closed))
    if shape[2] == 1:
        return np.ones(shape)
    return _ending(chain, 1.0 * (structure.closed_class_of[:, None] == np.arange(shape[2])))


def hitting_probability(chain: Chain, goal: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """The chance (D, K) of being in `goal`, now or later, before being in `barred`."""
    hopeless = ~chain.structure.reaching(goal, barred)
    certain = ~chain.structure.reaching(hopeless, goal)
    return _ending(chain, 1.0 * np.column_stack([certain, hopeless]))[..., 0]


def fundamental_matrix(chain: Chain) -> np.ndarray:
    transient = chain.structure.transient
    m = chain.room_for(len(transient), len(transient))[1]
    return _resolved(chain, chain.solve(transient, np.eye(m)[None]))


def ever_reaching(chain: Chain) -> np.ndarray:
    """The chance (D, K, K) of being in j after at least one step from i."""
    structure, transient = chain.structure, chain.structure.transient
    result = np.zeros(chain.room_for(chain.size, chain.size))
    recurrent = np.flatnonzero(structure.closed_class_of >= 0)
    result[:, :, recurrent] = absorption_probability(chain)[
        ..., structure.closed_class_of[recurrent]
    ]
    visits = fundamental_matrix(chain)
    with np.errstate(invalid="ignore"):
        result[:, transient[:, None], transient] = visits / np.einsum("djj->dj", visits)[:, None]
    # A ratio of visits is lost in the draws where they overflow.
    lost = np.flatnonzero(~(visits.max((1, 2), initial=0) < LONGEST_WAIT))
    for state in transient if len(lost) else ():
        goal = np.arange(chain.size) == state
        part = Chain(chain.matrix[lost], structure, drawn=True)
        result[lost, :, state] = hitting_probability(part, goal, np.zeros_like(goal))
    # Not 1 - 1 / visits, which cancels where a return is unlikely.
    returns = np.einsum("djk,dkj->dj", chain.dense()[:, transient], result[:, :, transient])
    result[:, transient, transient] = returns
    return np.minimum(result, 1.0)


def time_to(chain: Chain, goal: np.ndarray) -> np.ndarray:
    """Expected steps (D, K) until `goal`: 0 on it, infinite where arrival is not certain."""
    inside = np.flatnonzero(chain.structure.certain(goal) & ~goal)
    times = np.tile(np.where(goal, 0.0, np.inf), (chain.n_draws, 1))
    times[:, inside] = _resolved(chain, chain.solve(inside, np.ones((1, len(inside), 1))))[..., 0]
    return times


@np.errstate(invalid="ignore", over="ignore")
def time_variance(chain: Chain, goal: np.ndarray) -> np.ndarray:
    """The variance (D, K) of the steps until `goal`, which every state must be sure to reach.

    The second moment less the squared mean cancels where the time is nearly fixed. There, the
    variance is summed over the steps instead, which in turn cancels where times are very long.
    """
    inside, (origins, targets) = np.flatnonzero(~goal), chain.structure.edges
    weights, fewest = chain.weights, chain.structure.fewest_steps(goal)

    def accumulated(costs: np.ndarray) -> np.ndarray:
        totals = np.zeros((chain.n_draws, chain.size))
        totals[:, inside] = chain.solve(inside, costs[:, inside, None])[..., 0]
        return totals

    # Delays are counted from the shortest path, so that rare ones are not rounded off.
    detours = fewest[targets] + 1 - fewest[origins]
    delays = _resolved(chain, accumulated(chain.row_sums(weights * detours)))
    times = fewest + delays
    variances = accumulated(2 * times - 1) - times**2
    variances[np.isnan(variances)] = np.inf
    steady = (variances < times**2 / 16) & (times < 1e12)
    for states in np.unique(steady[steady.any(1)], axis=0) if chain.n_draws > 1 else steady:
        draws, places = (steady == states).all(1), np.flatnonzero(states)
        part = chain if draws.all() else Chain(chain.matrix[draws], chain.structure)
        chances, later = weights[draws], detours + delays[draws][:, targets]
        surprises = later - delays[draws][:, origins]
        surprises -= chain.row_sums(chances * surprises)[:, origins]
        known = np.where(states, 0.0, variances[draws])[:, targets]
        sides = chain.row_sums(chances * surprises * surprises + chances * known)[:, places, None]
        sides[np.isnan(sides)] = np.inf
        variances[np.ix_(draws, places)] = part.solve(places, sides)[..., 0]
    return variances


@np.errstate(over="ignore")
def all_passage_times(chain: Chain) -> np.ndarray:
    """Expected steps (D, K, K) from each state to each state."""
    structure, everyone = chain.structure, np.arange(chain.size)
    times, matrix = np.full(chain.room_for(chain.size, chain.size), np.inf), chain.dense()
    for members in structure.closed:
        block = np.ascontiguousarray(matrix[:, members[:, None], members])
        times[:, members[:, None], members] = among = _times_within(block, np.ones(block.shape[:2]))
        _resolved(chain, among)
        goal = np.isin(everyone, members)
        feeding = np.flatnonzero(structure.certain(goal) & ~goal)
        sides = 1 + _weighted(matrix[:, feeding[:, None], members], among)
        times[:, feeding[:, None], members] = _resolved(chain, chain.solve(feeding, sides))
    for state in structure.transient:
        times[:, :, state] = time_to(chain, everyone == state)
    return times


def _weighted(chances: np.ndarray, times: np.ndarray) -> np.ndarray:
    """``chances @ times``, where a time that overflowed counts only if it has a chance."""
    endless = np.isinf(times)
    with np.errstate(over="ignore"):
        if not endless.any():
            return chances @ times
        return np.where(chances @ endless > 0, np.inf, chances @ np.where(endless, 0.0, times))


def _times_within(flows: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Passage times of an irreducible chain whose steps take `durations`, in O(K^3).

    Watching only half of the states gives such a chain again, and times to that half.
    """
    n = flows.shape[1]
    times = np.zeros(flows.shape)
    if n == 1:
        return times
    for kept, skipped in ((slice(n // 2), slice(n // 2, n)), (slice(n // 2, n), slice(n // 2))):
        sides = np.concatenate([flows[:, skipped, kept], durations[:, skipped, None]], axis=2)
        solution = solve_dense(flows, np.arange(n)[skipped], sides)
        entries, waits, detours = solution[..., :-1], solution[..., -1:], flows[:, kept, skipped]
        times[:, kept, kept] = _times_within(
            flows[:, kept, kept] + detours @ entries,
            durations[:, kept] + _weighted(detours, waits)[..., 0],
        )
        times[:, skipped, kept] = waits + _weighted(entries, times[:, kept, kept])
    return times


def time_distribution(chain: Chain, goal: np.ndarray, steps: int) -> np.ndarray:
    """The chance (D, K, steps + 1) of first being in `goal` after 0, 1, ... steps."""
    chances = np.zeros(chain.room_for(chain.size, steps + 1))
    chances[:, goal, 0] = 1.0
    for step in range(steps):
        chances[..., step + 1] = chain.expect(chances[..., step, None])[..., 0] * ~goal
    return chances
