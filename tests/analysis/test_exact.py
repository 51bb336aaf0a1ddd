"""Every entry against rational arithmetic, and benign chains against other packages."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayesmarkov as bm

FORMS = pytest.mark.parametrize("form", [np.array, sparse.csr_array])
KINDS = ["reducible", "periodic", "decomposable", "ladder", "layered"]


def random_chain(rng, kind):
    n = rng.integers(3, 9)
    index, group = np.arange(n), np.arange(n) % rng.integers(2, 4)
    weights = rng.uniform(0.1, 1, (n, n)) * 10.0 ** -rng.choice([0, 0, 0, 5, 11, 17], (n, n))
    if kind == "reducible":
        weights *= rng.random((n, n)) < 0.35
    elif kind == "periodic":
        weights *= (group[:, None] + 1) % (group.max() + 1) == group
    elif kind == "decomposable":
        weights *= np.where(group[:, None] == group, 1, 1e-17 * (rng.random((n, n)) < 0.5))
    elif kind == "ladder":  # rare steps in a row, so that times reach 1e100
        weights *= np.eye(n, k=-1) + np.eye(n, k=-2) + np.eye(n, k=1) * rng.choice([1, 1e-17], n)
    else:  # nearly every path is as long as every other, so that variances are tiny
        ahead = index // 2 - index[:, None] // 2
        weights *= (ahead == 1) + 1e-17 * (rng.random((n, n)) < 0.1)
    weights[-1] *= kind not in ("ladder", "layered")
    weights += np.diag(~weights.any(1))
    order = rng.permutation(n)
    return (weights / weights.sum(1, keepdims=True))[np.ix_(order, order)]


class Exact:
    """Textbook formulas, on rows brought to a sum of exactly 1."""

    def __init__(self, matrix):
        self.n = len(matrix)
        self.one = np.eye(self.n, dtype=int).astype(object) * Fraction(1)
        self.p = np.vectorize(Fraction)(matrix)
        self.p /= self.p.sum(1, keepdims=True)
        self.moves = matrix > 0
        self.reach = self.leads(np.zeros(self.n, bool))
        self.recurrent = (self.reach <= self.reach.T).all(1)
        self.closed = np.unique(self.reach[self.recurrent], axis=0)[::-1]

    def leads(self, stop):
        return np.linalg.matrix_power(np.eye(self.n) + self.moves * ~stop[:, None], self.n) > 0

    def visits(self, inside):
        """(I - A)^-1 by Gauss-Jordan, with zeros for the states outside."""
        rows = np.hstack([self.one - self.p * np.outer(inside, inside), self.one * inside])
        for k in np.flatnonzero(inside):
            pivot = rows[k] / rows[k, k]
            rows -= np.outer(rows[:, k], pivot)
            rows[k] = pivot
        return rows[:, self.n :]

    def hitting(self, goal, barred=False):
        inside = self.leads(goal | barred)[:, goal].any(1) & ~goal
        return self.visits(inside) @ self.p[:, goal].sum(1) + goal

    def time(self, goal):
        certain = self.hitting(goal) == 1
        return np.where(certain, self.visits(certain & ~goal).sum(1), np.inf)

    def law(self, members):
        first = np.arange(self.n) == members.argmax()
        mass = self.p[first][0] @ self.visits(members & ~first) + first
        return mass / mass.sum()


def agree(found, expected):
    assert_allclose(found, np.array(expected, float), rtol=1e-12, atol=0)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_every_entry_matches_fractions(kind, seed):
    rng = np.random.default_rng(seed)
    matrix = random_chain(rng, kind)
    exact, each = Exact(matrix), np.eye(len(matrix), dtype=bool)
    roles = rng.permutation(exact.n)
    goal, source, transient = roles < rng.integers(1, 3), roles == 2, ~exact.recurrent
    laws = np.array([exact.law(members) for members in exact.closed])
    ends = np.column_stack([exact.hitting(members) for members in exact.closed])
    hits = np.column_stack([exact.hitting(state) for state in each])
    passages = np.column_stack([exact.time(state) for state in each])
    visits = exact.visits(transient)
    times = visits.sum(1)
    returns = [np.linalg.matrix_power(exact.moves, n).diagonal() * n for n in range(1, 25)]
    for chain in map(bm.TransitionMatrix, [matrix, sparse.csr_array(matrix)]):
        assert (chain.reachable() == exact.reach).all()
        assert (chain.periods() == np.gcd.reduce(returns)).all()
        assert chain.transient_states == np.flatnonzero(transient).tolist()
        agree(chain.stationary_by_class(), laws)
        agree(chain.limit(), ends @ laws)
        agree(chain.return_time(), [1 / mass if mass else np.inf for mass in laws.sum(0)])
        agree(chain.absorption_probability(), ends)
        agree(chain.hitting_probability(), np.where(each, exact.p @ hits, hits))
        agree(chain.hitting_probability(goal), exact.hitting(goal))
        agree(chain.committor(source, goal), exact.hitting(goal, source))
        agree(chain.mean_passage_time(), passages)
        agree(chain.mean_passage_time(goal), exact.time(goal))
        agree(chain.fundamental_matrix(), visits[np.ix_(transient, transient)])
        agree(chain.absorption_time(), times)
        agree(chain.absorption_time_variance(), 2 * visits @ times - times - times**2)


@FORMS
@pytest.mark.parametrize("rate", [0.5, 1e-4, 1e-6, 1e-17])
def test_two_states_in_closed_form(form, rate):
    a, b = rate / 4, 3 * rate / 4
    chain = bm.TransitionMatrix(form([[1 - a, a], [b, 1 - b]]))
    entropies = [-p * np.log(p) - (1 - p) * np.log1p(-p) for p in (a, b)]
    agree(chain.stationary(), [0.75, 0.25])
    agree(chain.entropy_rate(), np.dot([0.75, 0.25], entropies))
    agree(chain.spectral_gap(), rate)
    agree(chain.relaxation_time(), 1 / rate)
    agree(chain.mixing_time(), np.ceil(np.log(1 / 3) / np.log1p(-rate)))
    steps = round(1 / rate)
    moved = -np.expm1(steps * np.log1p(-rate)) / 4
    agree(chain.power(steps)[0], [1 - moved, moved])
    agree(chain.propagate(0, steps), [1 - moved, moved])
    assert chain.absorbing_states == []


@FORMS
@pytest.mark.parametrize(
    "method", ["absorption_time", "absorption_time_variance", "fundamental_matrix",
               "mean_passage_time", "hitting_probability", "absorption_probability"]
)  # fmt: skip
def test_escapes_too_rare_for_floating_point_are_refused(form, method):
    matrix = [[1, 1e-200, 0, 0], [1, 0, 1e-200, 3e-200], [0, 0, 1, 0], [0, 0, 0, 1]]
    if method == "mean_passage_time":  # arrival must be certain for a time to be finite
        matrix[3] = [0, 0, 1, 0]
    with pytest.raises(ValueError, match="escapes rarer than"):
        getattr(bm.TransitionMatrix(form(matrix)), method)()


def test_variance_of_draws_that_range_from_steady_to_erratic():
    stays = np.array([[1e-17, 1e-9], [0.5, 1e-17], [1e-17, 0.9], [0.5, 0.5], [1e-5, 1e-30]])
    chain = bm.TransitionMatrix([[[a, 1 - a, 0], [0, b, 1 - b], [0, 0, 1]] for a, b in stays])
    each = stays / (1 - stays) ** 2
    agree(chain.absorption_time_variance(), each @ [[1, 0, 0], [1, 1, 0]])


@pytest.fixture(scope="module")
def peers():
    with warnings.catch_warnings(action="ignore"):
        import pydtmc
        import quantecon
    return quantecon.MarkovChain, pydtmc.MarkovChain


@pytest.mark.parametrize("n", [4, 7, 30])
def test_benign_chains_match_peers(peers, rng, n):
    matrix = rng.dirichlet(np.ones(n), n)
    ours, first, second = (make(matrix) for make in (bm.TransitionMatrix, *peers))
    pairs = [
        (ours.stationary(), first.stationary_distributions[0]),
        (ours.periods(), first.period),
        (ours.stationary(), second.pi[0]),
        (ours.return_time(), second.recurrence_times("mean")),
        (ours.mean_passage_time([0, 1]), second.first_passage_times_to("mean", [0, 1])),
        (ours.committor(0, 1), second.committor_probabilities("forward", [0], [1])),
        (ours.entropy_rate(), second.entropy_rate),
        (ours.spectral_gap(), second.absolute_spectral_gap),
    ]
    matrix = np.vstack([matrix[:-2], np.eye(n)[-2:]])
    ours, first, second = (make(matrix) for make in (bm.TransitionMatrix, *peers))
    pairs += [
        (ours.fundamental_matrix(), second.occupation_matrix),
        (ours.absorption_probability()[:-2].T, second.absorption_probabilities()),
        (ours.absorption_time()[:-2], second.absorption_times("mean")),
        (ours.absorption_time_variance()[:-2], second.absorption_times("variance")),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    assert ours.classes() == sorted(members.tolist() for members in first.communication_classes)
    assert ours.closed_classes() == sorted(members.tolist() for members in first.recurrent_classes)
