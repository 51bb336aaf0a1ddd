from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, linalg, stats
from scipy.special import logsumexp, softmax

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov.reference import Statement, Tallies, posterior_means
from bayesmarkov.reference.statement import likelihoods, model
from bayesmarkov.reference.statement.data import Design
from bayesmarkov.reference.statement.exponential import exponentials
from bayesmarkov.transitions import Hierarchical, Logit, Rates, Reversible
from tests.oracles import EMISSION, INITIAL, TRANSITION, published

NAN = np.nan
NORMAL = pm.Normal.dist(0, 1)
FLAT = bm.Dirichlet(1.0)


@dataclass(frozen=True)
class Named:
    name: str
    arguments: tuple


@dataclass(frozen=True)
class Floored:
    excess: Named
    floor: Any
    power: float = 1.0


@dataclass(frozen=True)
class Standardised:
    prior: Named
    basis: np.ndarray


@dataclass(frozen=True)
class Dirichlet:
    """A prior whose concentration is left out."""

    concentration: None = None
    sticky: float = 0.0
    allowed: Any = None
    absorbing: tuple = ()
    fixed: Any = None


@dataclass
class Arrays:
    """Records over plain arrays. Labels are already codes."""

    lengths: Any
    columns: dict = field(default_factory=dict)

    @property
    def offsets(self):
        return np.cumsum([0, *self.lengths])

    def codes(self, key, labels):
        return np.asarray(self.columns[key], int)

    def numbers(self, key):
        return np.asarray(self.columns[key], float)

    def design(self, owner, base, formulas, steps):
        """The column `owner` holds the terms of one formula, which is a plain sum."""
        [text] = formulas
        names = text.split(" + ") if text else []
        x = self.numbers(owner).reshape(self.offsets[-1], -1)[steps].T if names else []
        return Design(dict(zip(names, x, strict=True)), (), {}, {text: names}, lambda x: [x])

    def weights(self):
        return np.ones(self.offsets[-1])

    def times(self):
        return self.numbers("time")

    def subjects(self):
        return self.codes("subject", ())

    def known_states(self):
        return self.codes("known", ()) if "known" in self.columns else None


def records(*sequences, **columns):
    return Arrays([len(y) for y in sequences], {"y": np.concatenate(sequences), **columns})


def stated(specification, data, states=2, defaults=None, centres=None, prefixes=None, **coords):
    states = tuple(range(states) if isinstance(states, int) else states)
    if (order := getattr(specification, "order", 1)) != 1:
        contexts = product(map(str, states), repeat=order)
        coords["context"] = tuple(" > ".join(context) or "any" for context in contexts)
    coords = {"state": states, "symbol": (0, 1)} | coords
    dims = {"transition": "transition_term", "coefficients": "term"}
    origins = {k: [0.0 for x in coords.get(dim, ()) if x != "Intercept"] for k, dim in dims.items()}
    centres = origins | (centres or {})
    return Statement(specification, data, coords, prefixes or {"y": ""}, defaults or {}, centres)


def altered(specification, **fields):
    for name, value in fields.items():
        object.__setattr__(specification, name, value)
    return specification


def points(statement, n=3):
    rng = np.random.default_rng(0)
    return {k: x.constrain(rng.normal(size=(n, x.size)))[0] for k, x in statement.blocks.items()}


def assert_likelihood(statement, brute_force):
    """Compare at a few points with a function of one point's completed values."""
    values = points(statement)
    found, whole = statement.log_likelihood(values), statement.completed(values)
    expected = [brute_force({k: x[b] for k, x in whole.items()}) for b in range(len(found))]
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def over_paths(data, initial, move, log_emission):
    """Sum over every hidden path. `move` and `log_emission` are functions of the step."""
    total = 0.0
    for start, stop in pairwise(data.offsets):
        moves = [move(t) for t in range(start, stop - 1)]
        rows = np.array([log_emission(t) + np.zeros(len(initial)) for t in range(start, stop)])
        with np.errstate(divide="ignore"):
            total += logsumexp(
                [
                    np.log(initial[path[0]])
                    + sum(np.log(P[step]) for P, step in zip(moves, pairwise(path), strict=True))
                    + rows[np.arange(len(path)), path].sum()
                    for path in product(range(len(initial)), repeat=stop - start)
                ]
            )
    return total


def shown(codes, K):
    return lambda t: np.where((codes[t] < 0) | (np.arange(K) == codes[t]), 0.0, -np.inf)


def prior_means(statement, statistics):
    result = posterior_means(
        statement.blocks, lambda v: np.zeros(len(v[next(iter(v))])), [], statistics
    )
    assert result.problem is None
    return result.estimates


# Observed chains

GAPPY = [
    [-1, 0, 1, 1, -1, 0, 1, 0, -1, -1, 1, -1],
    [0, -1, 1, 0, 0, 1, -1, 1],
    [0, -1, 1, 0, 0, 1, -1, 1],
    [-1, -1, 1, 0],
    [-1, -1],
    [1],
]


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_chains_of_any_order_sum_over_their_gaps(order):
    def brute_force(values):
        P, total = values["transition"].reshape((2,) * (order + 1)), 0.0
        for y in GAPPY:
            whole = [t for t in range(len(y) - order + 1) if -1 not in y[t : t + order]]
            options = [[0, 1] if k < 0 else [k] for k in (y[whole[0] :] if whole else [])]
            chances = [
                np.prod([P[path[t : t + order + 1]] for t in range(len(path) - order)])
                for path in product(*options)
            ]
            total += np.log(sum(chances))
        return total

    assert_likelihood(stated(bm.MarkovChain(FLAT, order=order), records(*GAPPY)), brute_force)


@pytest.mark.parametrize("initial", [FLAT, {1: 0.3, 0: 0.7}, "stationary"])
@pytest.mark.parametrize("prior", [FLAT, Reversible(1.0)])
def test_chains_with_an_initial_distribution(prior, initial):
    data = records(*GAPPY[1:])
    statement = stated(bm.MarkovChain(prior, initial=initial), data)
    visible = shown(data.columns["y"], 2)
    assert_likelihood(
        statement, lambda v: over_paths(data, v["initial"], lambda t: v["transition"], visible)
    )
    values = statement.completed(points(statement))
    assert_allclose(np.vecmat(values["stationary"], values["transition"]), values["stationary"])
    if isinstance(initial, dict):
        assert_array_equal(values["initial"][0], [0.7, 0.3])
    assert not statement.exact_means()


def test_tallies_bridge_gaps_by_powers():
    tallies = Tallies(np.array([[2, 0.5], [0, 1]]), np.array([[0, 1, 2, 3.0]]))
    statement = stated(bm.MarkovChain(FLAT), tallies)
    found = statement.log_likelihood({"transition": TRANSITION[None]})
    assert_allclose(np.exp(found), 0.9**2 * 0.1**0.5 * 0.8 * 0.17**3)
    assert not statement.exact_means()


def test_exact_means():
    tallies = Tallies(np.array([[0, 3, 1], [0, 0, 0], [0, 0, 0]]), np.zeros((0, 4)))
    prior = bm.Dirichlet(1.0, fixed={(0, 0): 0.5})
    solved = stated(bm.MarkovChain(prior), tallies, 3).exact_means()
    assert_allclose(solved["transition"].mean[0], [1 / 2, 1 / 3, 1 / 6])

    solved = stated(bm.MarkovChain(FLAT, initial=FLAT), records([0, 1, -1])).exact_means()
    assert_allclose(solved["initial"].mean, [2 / 3, 1 / 3])
    assert_allclose(solved["initial"].sd, stats.beta(2, 1).std())
    mean, error, _, solver = solved["stationary"][:4]
    assert abs(mean[0] - 0.409137) < 5 * error[0] + 1e-6
    assert solver == "quadrature"

    solved = stated(bm.MarkovChain(FLAT, order=0), records([0, -1, 0], [1, 0])).exact_means()
    assert_allclose(solved["transition"].mean, [[2 / 3, 1 / 3]])
    assert_allclose(solved["stationary"].mean, [2 / 3, 1 / 3])


def test_no_context_spans_two_sequences():
    data = records(*[[0, 1, 0], [2, 1, 2]] * 20)
    solved = stated(bm.MarkovChain(FLAT, order=2), data, 3).exact_means()
    expected = np.full((9, 3), 1 / 3)
    expected[[1, 7]] = np.array([[21, 1, 1], [1, 1, 21]]) / 23
    assert_allclose(solved["transition"].mean, expected)
    assert "stationary" not in solved


def test_several_closed_classes_have_no_stationary_distribution():
    statement = stated(bm.MarkovChain(bm.Dirichlet(1.0, absorbing=[0, 2])), records([1, 0]), 3)
    assert set(statement.exact_means()) == {"transition"}
    assert set(statement.completed(points(statement))) == {"transition"}


# Priors


def test_a_dirichlet_prior_is_bound_by_label():
    concentration = pd.DataFrame(np.arange(1, 10).reshape(3, 3), [*"cab"], [*"bca"])
    allowed = xr.DataArray([[1, 1, 1], [1, 1, 0], [1, 1, 1]], [("i", [*"bac"]), ("j", [*"acb"])])
    prior = bm.Dirichlet(concentration, 10, allowed, ["c"], {("b", "a"): 0.25})
    chain = bm.MarkovChain(prior, initial=bm.Dirichlet({"c": 1, "a": 2, "b": 3}, fixed={"b": 0.5}))
    blocks = stated(chain, records([0]), "abc").blocks
    assert_array_equal(blocks["transition"].concentration, [[16, 0, 5], [0, 17, 8], [0, 0, 0]])
    assert_array_equal(blocks["transition"].fixed, [[0, 0, 0], [0.25, 0, 0], [0, 0, 1]])
    assert_array_equal(blocks["initial"].concentration, [2, 0, 1])


def test_a_header_of_text_matches_numbers():
    prior = bm.Dirichlet(pd.DataFrame([[1, 2], [3, 4]], [2, 1], ["2", "1"]))
    blocks = stated(bm.MarkovChain(prior), records([0]), (1, 2)).blocks
    assert_array_equal(blocks["transition"].concentration, [[4, 3], [2, 1]])


@pytest.mark.parametrize("default", [0.5, [0.5, 0.5], np.full((4, 2), 0.5)])
def test_rows_by_state_serve_every_context_that_ends_in_it(default):
    chain = altered(bm.MarkovChain(order=2), transition=Dirichlet(sticky=3, absorbing=(1,)))
    rows = stated(chain, records([0]), defaults={"transition": default}).blocks["transition"]
    assert_array_equal(rows.concentration, [[3.5, 0.5], [0, 0]] * 2)
    assert_array_equal(rows.fixed, [[0, 0], [0, 1]] * 2)


def test_a_context_is_fixed_by_its_label():
    chain = bm.MarkovChain(bm.Dirichlet(1.0, fixed={("1 > 0", 1): 0.25}), order=2)
    solved = stated(chain, records([0])).exact_means()
    assert_allclose(solved["transition"].mean[:, 1], [0.5, 0.5, 0.25, 0.5])


def test_reversible_rows_are_dirichlet_and_in_detailed_balance():
    alpha = np.array([[2.0, 1, 0], [1, 3, 4], [0, 4, 1]])
    prior = altered(Reversible(allowed=alpha > 0), concentration=None)
    statement = stated(bm.MarkovChain(prior), records([0]), 3, {"transition": alpha + (alpha == 0)})
    values = statement.completed(points(statement))
    flows = values["stationary"][..., None] * values["transition"]
    assert_allclose(flows, flows.mT)
    mean = prior_means(statement, dict)["transition"].mean
    assert_allclose(mean, alpha / alpha.sum(1, keepdims=True), atol=0.005)
    assert_invertible(statement)


def assert_invertible(statement):
    for block in statement.blocks.values():
        z = np.random.default_rng(1).normal(size=(4, block.size))
        values = block.constrain(z)[0]
        assert_allclose(block.unconstrain(values), z, atol=1e-7)
        assert_allclose(block.unconstrain(values[0]), z[0], atol=1e-7)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("Normal", {"mu": 1, "sigma": 2}),
        ("HalfNormal", {"sigma": 2}),
        ("TruncatedNormal", {"mu": 1, "sigma": 2, "lower": -1, "upper": 3}),
        ("LogNormal", {"mu": 1, "sigma": 0.5}),
        ("StudentT", {"nu": 3, "mu": 1, "sigma": 2}),
        ("HalfStudentT", {"nu": 3, "sigma": 2}),
        ("Cauchy", {"alpha": 1, "beta": 2}),
        ("HalfCauchy", {"beta": 2}),
        ("Laplace", {"mu": 1, "b": 2}),
        ("Exponential", {"lam": 2}),
        ("Gamma", {"alpha": 3, "beta": 2}),
        ("InverseGamma", {"alpha": 3, "beta": 2}),
        ("Beta", {"alpha": 3, "beta": 2}),
        ("Uniform", {"lower": 1, "upper": 4}),
    ],
)
def test_named_priors_have_the_densities_of_pymc(name, keywords):
    hmm = bm.HMM(1, e.Normal(sigma=1, shared="mu"), FLAT, FLAT)
    defaults = {"mu": Named(name, tuple(keywords.values()))}
    block = stated(hmm, records([0.0]), 1, defaults).blocks["mu"]
    z = np.array([[-1.0], [0.3], [1.0]])
    x, log_prior = block.constrain(z)
    slope = (block.constrain(z + 1e-6)[0] - block.constrain(z - 1e-6)[0]) / 2e-6
    expected = pm.logp(getattr(pm, name).dist(**keywords), x).eval(mode="FAST_COMPILE")
    assert_allclose(log_prior - np.log(slope), expected, atol=1e-6)


def test_floors_powers_and_truncation():
    hmm = bm.HMM(2, e.Gamma(beta=pm.Normal.dist([0, 1], 1)), TRANSITION, INITIAL)
    defaults = {"alpha": Floored(Named("Gamma", (3, 2)), 0.5, -2)}
    statement = stated(hmm, records([1.0]), 2, defaults)
    assert list(statement.blocks) == ["alpha", "beta"]
    means = prior_means(statement, lambda v: v | {"alpha": v["alpha"] ** -0.5})
    assert_allclose(means["alpha"].mean, 2, rtol=0.01)
    assert_allclose(means["beta"].mean, stats.truncnorm([0, -1], np.inf, [0, 1]).mean(), rtol=0.01)
    assert_invertible(statement)


def test_a_prior_without_a_scipy_form_is_named():
    hmm = bm.HMM(2, e.Normal(pm.Logistic.dist(0, 1), pm.HalfNormal.dist(1)), FLAT, INITIAL)
    statement = stated(hmm, records([0.0]))
    assert statement.unstated == "the prior on mu has no SciPy form"
    assert list(statement.blocks) == ["transition", "sigma"]


def test_covariances_are_lkj_around_their_floor():
    floor = np.array([0.1, 0.2, 0.3])
    defaults = {"cov": Floored(Named("Gamma", (8, [8, 4, 2])), floor)}
    hmm = bm.HMM(1, e.MvNormal(np.zeros(3), eta=3), FLAT, FLAT)
    statement = stated(hmm, records(np.zeros((1, 3))), 1, defaults, dimension=(0, 1, 2))

    def statistics(values):
        cov = values["cov"][:, 0] - np.diag(floor**2)
        sd = np.sqrt(np.diagonal(cov, 0, 1, 2))
        return {"sd": sd, "squared": (cov / sd[..., None] / sd[:, None]) ** 2}

    means = prior_means(statement, statistics)
    assert_allclose(means["sd"].mean, [1, 2, 4], rtol=0.01)
    # Every correlation has variance 1 / (2 eta + d - 1).
    assert_allclose(means["squared"].mean[np.triu_indices(3, 1)], 1 / 8, rtol=0.03)
    assert_invertible(statement)


# Transitions that vary

PANEL = [[0, 1, -1, 2, 0], [-1, 2, 1, 1, -1], [0, 1, -1, 2, 0], [0, 1, -1, 2, 0]]
X = np.array([[t % 3, t % 2] for t in [*range(15), *range(5)]], float)
BASIS, CENTRE = np.array([[2.0, 0], [0.5, 0.25]]), np.array([1.0, 0.4])


@pytest.mark.parametrize("hidden", [False, True])
def test_logit(hidden):
    allowed = np.array([[1, 1, 1], [1, 1, 0], [1, 1, 0]], bool)
    logit, data = Logit("a + b", allowed=allowed), records(*PANEL, transition=X)
    errors = np.eye(3) * 0.7 + 0.1
    statement = stated(
        bm.HMM(3, errors, logit, FLAT) if hidden else bm.MarkovChain(logit, initial=FLAT),
        data,
        3,
        {"transition_coefficients": Standardised(Named("Normal", (0, 1)), BASIS)},
        {"transition": CENTRE},
        transition_term=("Intercept", "a", "b"),
        symbol=(0, 1, 2),
    )
    y = data.columns["y"]
    emitted = (lambda t: np.log(errors[:, y[t]]) * (y[t] >= 0)) if hidden else shown(y, 3)

    def brute_force(v):
        def move(t):
            return softmax(np.where(allowed, v["transition_coefficients"] @ [1, *X[t]], -np.inf), 1)

        return over_paths(data, v["initial"], move, emitted)

    assert_likelihood(statement, brute_force)
    assert_invertible(statement)
    block = statement.blocks["transition_coefficients"]
    z = np.random.default_rng(0).normal(size=(1, block.size))
    weights, free = block.constrain(z)[0][0], z.reshape(4, 3) * 2 * stats.norm.ppf(0.75)
    moves = weights.any(-1)
    assert_array_equal(moves, [[0, 1, 1], [1, 0, 0], [0, 1, 0]])
    assert_allclose(weights[moves][:, 1:], free[:, 1:] @ BASIS)
    assert_allclose(weights[moves] @ [1, *CENTRE], free[:, 0])


def test_subjects_rows_are_integrated_out():
    sequences = [[0, 0, 1, 0, 0], [1, 1, 1, -1], [-1, 0, 0], [0, 0, 1, 0, 0]]
    subjects = np.repeat([0, 1, 0, 2], [5, 4, 3, 5])
    defaults = {"population": 1.0, "concentration": Named("LogNormal", (2.5, 1.5))}
    statement = stated(
        bm.MarkovChain(Hierarchical("id")), records(*sequences, subject=subjects), 2, defaults
    )

    def urn(v):
        balls, total = np.tile(v["concentration"][:, None] * v["population"], (3, 1, 1)), 0.0
        for subject, y in zip([0, 1, 0, 2], sequences, strict=True):
            for i, j in pairwise(k for k in y if k >= 0):
                total += np.log(balls[subject, i, j] / balls[subject, i].sum())
                balls[subject, i, j] += 1
        return total

    assert statement.unstated is None
    assert_likelihood(statement, urn)
    alike = {"population": TRANSITION[None], "concentration": np.full((1, 2), 1e18)}
    assert_allclose(statement.log_likelihood(alike), urn({k: x[0] for k, x in alike.items()}))

    gappy = records([0, -1, 1], subject=[0, 0, 0])
    statement = stated(bm.MarkovChain(Hierarchical("id")), gappy, 2, defaults)
    assert statement.unstated == "the prior on subject_transition has no SciPy form"
    assert list(statement.blocks) == ["population", "concentration"]


@pytest.mark.parametrize(
    "rates",
    [
        [[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]],
        [[0, 1e6, 0], [2e6, 0, 1e-4], [3e-5, 0, 0]],
        [[0, 3, 0], [0, 0, 2], [4, 0, 0]],
        np.zeros((2, 2)),
    ],
)
@pytest.mark.parametrize("times", [[1.0], np.geomspace(1e-3, 16, 40)])
def test_exponentials(rates, times):
    Q = (rates - np.diag(np.sum(rates, 1))) * np.array([1e-3, 1, 30])[:, None, None]
    Q[1, 0, 0] -= 0.5
    expected = linalg.expm(Q[:, None] * np.array(times)[:, None, None])
    assert_allclose(exponentials(Q, np.array(times)), expected, rtol=1e-6, atol=1e-14)


def test_tiny_chances_keep_their_digits():
    Q = np.eye(6, k=1) - np.eye(6)
    found = exponentials(Q[None], np.array([1e-9, 5]))[0, 0, 0]
    assert_allclose(found, stats.poisson(1e-9).pmf(np.arange(6)), rtol=1e-12)


@pytest.mark.parametrize("exact", [(), (2,), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("x", [None, X, X * [0, 1] * (np.arange(20) > 9)[:, None]])
@pytest.mark.parametrize("given", [None, pm.Gamma.dist(2, 2)])
def test_rates(given, x, exact):
    times = np.tile(np.cumsum([0, 0.5, 0.3, 1.2, 0.9]), 4)
    data = records(*PANEL, time=times, transition=x)
    rates = Rates(rates=given, exact=exact, formula=None if x is None else "a + b")
    defaults = {
        "rates": Named("Gamma", (1, np.array([[1], [2], [3]]))),
        "transition_coefficients": Standardised(Named("Normal", (0, 0.5)), BASIS),
    }
    terms = {} if x is None else {"transition_term": ("a", "b")}
    chain = bm.MarkovChain(rates, initial=FLAT)
    statement = stated(chain, data, 3, defaults, {"transition": CENTRE}, **terms)
    y = data.columns["y"]

    def brute_force(v):
        def move(t):
            Q = v["rates"] * (1 - np.eye(3))
            if x is not None:
                Q = Q * np.exp(v["transition_coefficients"] @ (x[t] - CENTRE * (given is None)))
            unnoticed = Q.copy()
            if t != 8:  # the step after the last record of its sequence
                unnoticed[:, list(exact)] = 0
            P = linalg.expm((unnoticed - np.diag(Q.sum(1))) * (times[t + 1] - times[t]))
            weights = P.clip(0)
            for i, j in product(range(3), exact):
                if i != j and y[t + 1] >= 0:
                    weights[i, j] = P[i] @ Q[:, j]
            return weights

        return over_paths(data, v["initial"], move, shown(y, 3))

    assert_likelihood(statement, brute_force)
    assert_invertible(statement)
    values = statement.completed(points(statement))
    assert_allclose(values["rates"].sum(-1), 0, atol=1e-12)
    assert ("stationary" in values) == (x is None)
    if x is None:
        assert_allclose(np.vecmat(values["stationary"], values["rates"]), 0, atol=1e-12)


def test_a_whole_path_has_the_density_of_its_stays_and_jumps():
    y, times = [0, 2, 1, 2, 0, 0], np.array([0, 0.4, 1, 1.3, 2.5, 3])
    chain = bm.MarkovChain(Rates(rates=pm.Gamma.dist(2, 2), exact=[0, 1, 2]))

    def density(v):
        Q = v["rates"]
        return Q.diagonal()[y[:-1]] @ np.diff(times) + np.log(Q[y[:-2], y[1:-1]]).sum()

    assert_likelihood(stated(chain, records(y, time=times), 3), density)


@pytest.mark.parametrize(
    "transition", [Rates(rates=pm.Gamma.dist(2, 2), exact=[1]), Logit("a", NORMAL)]
)
def test_data_with_no_move(transition):
    data = records([0], [1], time=[0, 0], transition=[1, 2])
    terms = {"transition_term": ("Intercept", "a")} if isinstance(transition, Logit) else {}
    assert_likelihood(stated(bm.MarkovChain(transition), data, **terms), lambda v: 0.0)


def test_cav():
    frame = published("cav")
    lengths = frame.groupby("PTNUM", sort=False).size()
    data = Arrays(lengths, {"y": frame["state"] - 1, "time": frame["years"]})

    def deviance(specification):
        statement = stated(specification, data, (1, 2, 3, 4), symbol=(0, 1, 2, 3))
        return -2 * statement.log_likelihood({})[0]

    rates = [[0, 0.25, 0, 0.25], [0.166, 0, 0.166, 0.166], [0, 0.25, 0, 0.25], [0, 0, 0, 0]]
    assert deviance(bm.MarkovChain(Rates(rates=rates))) == pytest.approx(4833.006406, abs=1e-6)
    found = deviance(bm.MarkovChain(Rates(rates=rates, exact=[4])))
    assert found == pytest.approx(4908.816768, abs=1e-6)
    rates = [[0, 0.148, 0, 0.0171], [0, 0, 0.202, 0.081], [0, 0, 0, 0.126], [0, 0, 0, 0]]
    errors = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]]
    found = deviance(bm.HMM([1, 2, 3, 4], errors, Rates(rates=rates, exact=[4]), [1, 0, 0, 0]))
    assert found == pytest.approx(4296.9155996, abs=1e-6)


# Emissions


@pytest.mark.parametrize(
    ("data", "likelihood"),
    [
        (records([0, 1, 1]), 0.0867),
        (records([0, -1, 1]), 0.1935),
        (records([0, 1, -1]), 0.19),
        (records([0, 1], [1]), 0.0855),
        (records([0, 1, 1], known=[-1, 0, -1]), 0.0195),
        (records([-1], known=[-1]), 1),
    ],
)
def test_small_categorical_cases(data, likelihood):
    statement = stated(bm.HMM(2, EMISSION, TRANSITION, INITIAL), data)
    assert not statement.blocks
    assert_allclose(np.exp(statement.log_likelihood({})), [likelihood])


@pytest.mark.parametrize(("second", "likelihood"), [(0.0, 0.167676), (NAN, 0.55)])
def test_two_channels(second, likelihood):
    hmm = bm.HMM(2, {"y": EMISSION, "z": e.Normal([0, 2], 1)}, TRANSITION, INITIAL)
    data, prefixes = records([0], z=[second]), {"y": "y_", "z": "z_"}
    statement = stated(hmm, data, prefixes=prefixes, y_symbol=(0, 1))
    assert_allclose(np.exp(statement.log_likelihood({})), [likelihood], atol=1e-6)
    assert {"y_emission", "z_mu", "z_sigma"} < set(statement.completed({}))


def test_zeros_and_underflow():
    hmm = bm.HMM(2, e.Normal([0, 100], 1), np.eye(2), [1, 0])
    assert_allclose(stated(hmm, records([0, 100.0])).log_likelihood({}), [-5001.837877])
    hmm = bm.HMM(2, np.eye(2), np.eye(2), [1, 0])
    assert stated(hmm, records([0, 1])).log_likelihood({}) == -np.inf


def test_enumerated_means():
    emission = e.Categorical(bm.Dirichlet([[5, 1], [1, 5]]))
    hmm, y = (
        bm.HMM(2, emission, bm.Dirichlet(1.0, 3), INITIAL),
        [0, 0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1],
    )
    solved = stated(hmm, records(y)).enumerated_means()
    assert_allclose(solved["transition"].mean.diagonal(), [0.730891, 0.855349], atol=1e-6)
    assert_allclose(solved["emission"].mean.diagonal(), [0.828739, 0.813903], atol=1e-6)
    assert not stated(hmm, records(y)).exact_means()
    assert not stated(hmm, records(y, y)).enumerated_means()
    assert not stated(hmm, records(y, known=y)).enumerated_means()
    assert not stated(bm.HMM(2, emission, FLAT, "stationary"), records(y)).enumerated_means()


@dataclass(frozen=True)
class Gamma(e.Family):
    """A user's family that has the name of a built-in one."""

    mean: Any = None
    domains: ClassVar = {"mean": "positive"}
    support: ClassVar = "count"

    def twin(self, mean):
        return stats.geom(1 / (1 + mean), -1)

    def priors(self, y):
        return {}

    estimate = priors


class Heavy(e.Normal):
    def twin(self, mu, sigma):
        return stats.laplace(mu, sigma)


class Miscoded(e.Normal):
    def log_density(self, y, mu, sigma):
        return 0 * y


REALS = [0.2, NAN, 0.9, 0.2, 0.55, 0.2, NAN, 0.9, 0.2]
COUNTS = [1, NAN, 0, 3, 4, 1, NAN, 0, 3]
TRIALS = np.array([4, NAN, 0, 5, 4, 2, 1, 3, 3])


@pytest.mark.parametrize(
    ("family", "y", "distribution"),
    [
        (e.Normal(), REALS, stats.norm),
        (e.Normal(shared="sigma"), REALS, stats.norm),
        (e.Normal(shared=("mu", "sigma")), REALS, stats.norm),
        (e.StudentT(shared="nu"), REALS, stats.t),
        (e.LogNormal(), REALS, lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu))),
        (e.Gamma(), REALS, lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta)),
        (e.Exponential(), REALS, lambda lam: stats.expon(0, 1 / lam)),
        (e.Beta(), REALS, stats.beta),
        (e.VonMises(), REALS, lambda mu, kappa: stats.vonmises(kappa, mu)),
        (e.Poisson(), COUNTS, stats.poisson),
        (e.NegativeBinomial(), COUNTS, lambda mu, a: stats.nbinom(a, a / (a + mu))),
        (e.Bernoulli(), np.sign(COUNTS), stats.bernoulli),
        (e.Binomial(4), COUNTS, lambda p: stats.binom(4, p)),
        (e.Binomial("n"), COUNTS, lambda p: stats.binom(TRIALS[:, None], p)),
        (Gamma(), COUNTS, lambda mean: stats.nbinom(1, 1 / (1 + mean))),
        (Heavy(), REALS, stats.laplace),
        (Miscoded(), REALS, stats.norm),
    ],
)
def test_families(family, y, distribution):
    defaults = dict.fromkeys(family.domains, Named("Normal", (0.5, 1)))
    data = records(y[:4], y[4:5], y[5:], n=TRIALS)
    statement = stated(bm.HMM(2, family, FLAT, FLAT), data, 2, defaults)

    def brute_force(v):
        frozen = distribution(*(v[name] for name in family.domains))
        table = (getattr(frozen, "logpmf", None) if family.support.whole else frozen.logpdf)(
            np.array(y)[:, None]
        )
        table[np.isnan(y)] = 0
        return over_paths(data, v["initial"], lambda t: v["transition"], lambda t: table[t])

    assert_likelihood(statement, brute_force)
    for name in family.domains:
        assert points(statement)[name].shape == ((3,) if name in family.shared else (3, 2))


def test_numbers_are_fixed_by_label():
    family = e.Normal({"low": 0, "high": 5}, pd.Series({"low": 1, "high": 2}))
    hmm = bm.HMM(["high", "low"], family, TRANSITION, INITIAL)
    values = stated(hmm, records([0.0]), hmm.states).completed({})
    assert_array_equal([values["mu"][0], values["sigma"][0]], [[5, 0], [2, 1]])


@pytest.mark.parametrize("shared", [(), ("mu",), ("cov",)])
@pytest.mark.parametrize("sigma", [None, 2.0])
@pytest.mark.parametrize("d", [1, 3])
def test_vectors_with_missing_entries(d, sigma, shared):
    y = np.random.default_rng(0).normal(size=(6, d))
    y[1], y[2, 0], y[4, 1:], y[5, 1:2] = NAN, NAN, NAN, NAN
    defaults = {
        "mu": Named("Normal", (np.arange(d), np.ones(d))),
        "cov": Floored(Named("LogNormal", (np.zeros(d), np.ones(d))), np.full(d, 0.1)),
    }
    data, hmm = (
        records(y[:, 0] if d == 1 else y),
        bm.HMM(2, e.MvNormal(sigma=sigma, shared=shared), FLAT, FLAT),
    )
    statement = stated(hmm, data, 2, defaults, dimension=tuple(range(d)))

    def brute_force(v):
        mu, cov = np.broadcast_to(v["mu"], (2, d)), np.broadcast_to(v["cov"], (2, d, d))

        def emitted(t):
            if not (at := ~np.isnan(y[t])).any():
                return 0.0
            parts = zip(mu[:, at], cov[:, at][:, :, at], strict=True)
            return np.array([stats.multivariate_normal(*part).logpdf(y[t, at]) for part in parts])

        if sigma:
            assert_allclose(np.diagonal(cov, 0, 1, 2), 4)
        return over_paths(data, v["initial"], lambda t: v["transition"], emitted)

    assert_likelihood(statement, brute_force)
    assert_invertible(statement)


@pytest.mark.parametrize(
    ("shared", "first"),
    [
        ((), "level"),
        ((), "intercept"),
        (("coefficients",), "level"),
        (("intercept",), "intercept"),
        (("intercept", "coefficients", "sigma"), "level"),
    ],
)
def test_regression_conditions_on_its_first_lags_and_those_after_a_gap(shared, first):
    y, x = np.random.default_rng(0).normal(size=(2, 12))
    y[4], x[[0, 4, 5]] = NAN, NAN
    data, centre = records(y[:8], y[8:], coefficients=x), np.array([0.5, -1, 2])
    defaults = {
        first: Named("Normal", (0, 1)),
        "coefficients": Standardised(Named("Normal", (0, 1)), np.tri(3)),
        "sigma": Floored(Named("HalfStudentT", (3, 1)), 0.1),
    }
    hmm = bm.HMM(2, e.Regression("x", 2, shared=shared), FLAT, FLAT)
    statement = stated(hmm, data, 2, defaults, {"coefficients": centre}, term=("x", 1, 2))

    def brute_force(v):
        def emitted(t):
            if t not in (2, 3, 7, 10, 11):
                return 0.0
            mean = v["intercept"] + v["coefficients"] @ [x[t], y[t - 1], y[t - 2]]
            return stats.norm(mean, v["sigma"]).logpdf(y[t])

        if first == "level":
            assert_allclose(v["intercept"] + v["coefficients"] @ centre, v["level"])
        return over_paths(data, v["initial"], lambda t: v["transition"], emitted)

    assert list(statement.blocks)[2:] == [first, "coefficients", "sigma"]
    assert_likelihood(statement, brute_force)
    assert_invertible(statement)


def test_earthquakes():
    P = np.array(
        [
            [0.9546243, 0.0244426, 0.0209331],
            [0.0497668, 0.8993673, 0.0508659],
            [0, 0.196642, 0.803358],
        ]
    )
    hmm = bm.HMM(3, e.Poisson([13.14573, 19.72101, 29.71437]), P, "stationary")
    found = stated(hmm, records(published("earthquakes")["count"]), 3).log_likelihood({})
    assert_allclose(found, -329.4603, atol=5e-5, rtol=0)


def test_speed():
    frame = published("speed")
    emission = {
        "rt": e.Normal([5.52, 6.39], [0.202, 0.24]),
        "cor": e.Bernoulli([0.528, 0.902]),
    }
    data = Arrays(
        frame.groupby("series").size(), {"rt": frame["rt"], "cor": frame["corr"] == "cor"}
    )
    hmm = bm.HMM(2, emission, [[0.899, 0.101], [0.084, 0.916]], [0, 1])
    found = stated(hmm, data, prefixes={"rt": "rt_", "cor": "cor_"}).log_likelihood({})
    assert_allclose(found, -296.115107102, atol=1e-8, rtol=0)


def test_sp500():
    switching = e.Regression(
        None, 1, [0.7641424, 1.972771], [0.0790744, 0.527953], [0.5895792, 1.605333]
    )
    hmm = bm.HMM(2, switching, [[0.7530865, 0.2469135], [0.6825357, 0.3174643]], "stationary")
    data = records(published("sp500_abs_returns")["areturns"])
    assert_allclose(
        stated(hmm, data, term=("lag 1",)).log_likelihood({}), -745.7977, atol=5e-5, rtol=0
    )


# Cost


def test_equal_sequences_are_merged():
    hmm = bm.HMM(2, e.Poisson(pm.Gamma.dist(2, 1)), FLAT, FLAT)
    once, often = (stated(hmm, records(*[[1, 2, 3.0], [4.0]] * n)) for n in (1, 50))
    assert once.work == often.work == 4 * 2 * 2
    assert_allclose(often.log_likelihood(points(often)), 50 * once.log_likelihood(points(once)))


def test_chunks_and_tables_leave_the_answer_alone(monkeypatch):
    hmm = bm.HMM(2, e.Normal(NORMAL, 1), Logit("a", NORMAL), FLAT)
    data = records(REALS, transition=np.arange(9.0))
    statement = stated(hmm, data, transition_term=("Intercept", "a"))
    expected = statement.log_likelihood(points(statement, 7))
    monkeypatch.setattr(model, "_MOST_ENTRIES", 100)
    monkeypatch.setattr(likelihoods, "_MOST_IN_TABLE", 0)
    assert_allclose(statement.log_likelihood(points(statement, 7)), expected)


def test_quadrature_of_a_statement():
    chain = bm.MarkovChain(Rates([[0, 1], [0, 0]], pm.Gamma.dist(2, 1)))
    statement = stated(chain, records([0, 0, 1], time=[0, 1, 3]))
    result = posterior_means(statement.blocks, statement.log_likelihood, [], statement.completed)

    def moment(n):
        return integrate.quad(lambda q: q ** (n + 1) * np.exp(-2 * q) * -np.expm1(-2 * q), 0, 50)[0]

    assert result.problem is None
    assert_allclose(result.estimates["rates"].mean[0, 1], moment(1) / moment(0), rtol=0.005)
    assert_allclose(result.estimates["stationary"].mean, [0, 1], atol=1e-12)
