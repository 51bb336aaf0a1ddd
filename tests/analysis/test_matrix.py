"""Known answers, for a dense matrix and for the same one stored sparsely."""

import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from bayesmarkov import TransitionMatrix
from tests.oracles import TRANSITION, published

SPLIT = [[0, 0.25, 0, 0.75], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
LEAKY = [[0, 1, 0], [0.5, 0, 0.5], [0, 0, 1]]
WHEEL = [[0.2, 0.7, 0.1], [0.1, 0.2, 0.7], [0.7, 0.1, 0.2]]
MIXED = np.array([[0.5, 0.3, 0.2], [0.1, 0, 0.9], [0.6, 0.4, 0]])


@pytest.fixture(params=[np.array, sparse.csr_array])
def make(request):
    return lambda matrix, states=None: TransitionMatrix(request.param(matrix), states)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-12)


def textbook(make, name):
    rows = published("textbook_chains").query("chain == @name")
    states = list(dict.fromkeys(rows["from"]))
    table = rows.pivot(index="from", columns="to", values="p").loc[states, states]
    return make(table.fillna(0).to_numpy(), states)


def test_textbook_figures(make):
    oz, drunkard, maze, urn = (textbook(make, x) for x in ("oz", "drunkard", "maze", "ehrenfest"))
    close(oz.stationary(), [0.4, 0.2, 0.4])
    close(oz.mean_passage_time(), [[0, 4, 10 / 3], [8 / 3, 0, 8 / 3], [10 / 3, 4, 0]])
    close(drunkard.fundamental_matrix(), [[1.5, 1, 0.5], [1, 2, 1], [0.5, 1, 1.5]])
    ruin = drunkard.absorption_probability().sel(closed_class="0", from_state=list("123"))
    close(ruin, [0.75, 0.5, 0.25])
    close(maze.return_time(), [12, 8, 12, 8, 6, 8, 12, 8, 12])
    close(urn.stationary(), np.array([1, 4, 6, 4, 1]) / 16)
    assert set(urn.periods().values) == set(maze.periods().values) == {2}
    assert urn.is_reversible
    for name, rows in published("textbook_chains_stationary").groupby("chain"):
        close(textbook(make, name).stationary().sel(state=rows["state"].tolist()), rows["pi"])


def test_published_estimates():
    rain = TransitionMatrix.maximum_likelihood(published("alofi_rain"), value="rain", time="t")
    counts = np.array([[362, 126, 60], [136, 90, 68], [50, 79, 124]])
    close(rain, counts / counts.sum(1, keepdims=True))
    assert_allclose(rain.stationary(), [0.5008871, 0.2693656, 0.2297473], atol=5e-8)
    gene = TransitionMatrix.maximum_likelihood(published("preproglucacon")["base"])
    row = gene.probabilities.sel(from_state="A")
    assert_allclose(row, [0.3585271, 0.1434109, 0.1666667, 0.3313953], atol=5e-8)


def test_estimate_counts_only_neighbours_and_invents_no_row():
    close(TransitionMatrix.maximum_likelihood([[0, 0, 1], [1, 0, None, 1]]), [[0.5, 0.5], [1, 0]])
    close(TransitionMatrix.maximum_likelihood("aab", absorbing="b"), [[0.5, 0.5], [0, 1]])
    with pytest.raises(ValueError, match="no move out of 'b', 'c'"):
        TransitionMatrix.maximum_likelihood("aab", states=list("abc"))
    with pytest.raises(ValueError, match="data leaves"):
        TransitionMatrix.maximum_likelihood("aab", absorbing=["a", "b"])


def test_two_closed_classes(make):
    chain = make(SPLIT, list("abcd"))
    assert chain.classes() == [["a"], ["b", "c"], ["d"]]
    assert chain.closed_classes() == [["b", "c"], ["d"]]
    assert (chain.transient_states, chain.absorbing_states) == (["a"], ["d"])
    assert chain.recurrent_states == ["b", "c", "d"]
    assert (chain.is_irreducible, chain.converges) == (False, False)
    assert_array_equal(chain.periods(), [0, 2, 2, 1])
    close(chain.stationary_by_class(), [[0, 0.5, 0.5, 0], [0, 0, 0, 1]])
    close(chain.absorption_probability().sel(from_state="a", closed_class=["b", "d"]), [0.25, 0.75])
    close(chain.limit()[0], [0, 0.125, 0.125, 0.75])
    close([chain.spectral_gap(), chain.relaxation_time(), chain.mixing_time()], [0, np.inf, np.inf])
    for method in (chain.stationary, chain.entropy_rate):
        with pytest.raises(ValueError, match=r"not unique.*\['b', 'c'\], \['d'\]"):
            method()


def test_transient_class(make):
    chain = make(LEAKY)
    assert (chain.transient_states, chain.converges) == ([0, 1], True)
    close(chain.absorption_time(), [4, 3, 0])
    close(chain.absorption_time_variance(), [8, 8, 0])
    close(chain.mean_passage_time(0), [0, np.inf, np.inf])
    close(chain.hitting_probability(), [[0.5, 1, 1], [0.5, 0.5, 1], [0, 0, 1]])
    arrivals = [[0, 0, 0.5, 0, 0.25], [0, 0.5, 0, 0.25, 0], [1, 0, 0, 0, 0]]
    close(chain.passage_time_distribution(2, 4), arrivals)


def test_canonical_form_keeps_each_labelled_entry(make):
    chain = make(np.flip(SPLIT), list("dcba"))
    canonical = chain.canonical_form()
    assert canonical.states == tuple("adcb")
    xr.testing.assert_equal(*xr.align(canonical.probabilities, chain.probabilities, join="left"))


def test_one_state(make):
    chain = make([[1.0]])
    close([chain.stationary(), chain.return_time(), chain.limit()[0], chain.power(9)[0]], 1)
    close([chain.mixing_time(), chain.entropy_rate(), chain.mean_passage_time()[0, 0]], 0)
    assert_array_equal(chain.simulate(3), [0, 0, 0])


def test_evolution(make):
    chain, law, steps = make(MIXED, list("abc")), np.array([0.2, 0, 0.8]), [7, 0, 5000, 1, 7]
    powers = np.array([np.linalg.matrix_power(MIXED, n) for n in steps])
    close([chain.power(n) for n in steps], powers)
    close(chain @ make(WHEEL, list("abc")), MIXED @ WHEEL)
    close(chain.propagate("b", 7), powers[0, 1])
    for start in (law, {"c": 0.8, "a": 0.2}, pd.Series(law[::-1], list("cba"))):
        close(chain.propagate(start, steps), law @ powers)
    close(chain.propagate(chain.stationary(), 3), chain.stationary())
    varying = TransitionMatrix.propagate_through(law, [make(MIXED), WHEEL])
    close(varying, [law, law @ MIXED, law @ MIXED @ WHEEL])


def test_path_probabilities(make):
    close(make(TRANSITION).log_probability([0, None, 1]), np.log(0.17))
    paths = [list("aabc"), list("bb"), ["c"], [None, "b", None, None, "a", None]]
    expected = [np.log(0.135), -np.inf, 0, np.log((MIXED @ MIXED @ MIXED)[1, 0])]
    close(make(MIXED, list("abc")).log_probability(paths), expected)
    close(make(MIXED).log_probability([1]), 0)


@pytest.mark.parametrize("distance", [0.9, 0.25, 1e-3, 1e-9])
def test_mixing_time_is_the_first_close_step(make, distance):
    chain = make(MIXED)
    far = [abs(chain.power(n) - chain.limit()).sum("to_state").max() / 2 for n in range(50)]
    assert chain.mixing_time(distance) == np.argmax(np.array(far) <= distance)


def assert_binomial(counts, totals, chances):
    tails = stats.binom(totals, chances)
    assert min(tails.cdf(counts).min(), tails.sf(counts - 1).min()) > 1e-4 / (2 * counts.size)


@pytest.mark.parametrize("start", [None, [0.3, 0, 0.7]])
def test_simulated_frequencies(make, start):
    chain = make(MIXED)
    paths = chain.simulate(20, start, paths=5000, random_seed=1).values
    assert_binomial(np.bincount(paths[:, 0]), 5000, start or chain.stationary().values)
    counts = np.bincount((3 * paths[:, :-1] + paths[:, 1:]).ravel(), minlength=9).reshape(3, 3)
    assert_binomial(counts, counts.sum(1, keepdims=True), MIXED)


def test_simulation_uses_labels_and_its_seed(make):
    chain = make(MIXED, list("abc"))
    first, again, other = (chain.simulate(50, "b", random_seed=seed) for seed in (1, 1, 2))
    assert (first.dims, first[0], set(first.values)) == (("time",), "b", set("abc"))
    assert (first.equals(again), first.equals(other)) == (True, False)
    assert np.isfinite(chain.log_probability(first))
    assert chain.simulate(2, first[-1])[0] == first[-1]


def test_detailed_balance(make):
    wheel, mixed = make(WHEEL), make(MIXED)
    assert (wheel.is_reversible, make(TRANSITION).is_reversible) == (False, True)
    close(wheel.balance_violation(), 0.6)
    close(make(np.roll(np.eye(3), 1, 0)).balance_violation(), 1)
    law = mixed.stationary().values
    close(mixed.time_reversal(), MIXED.T * law / law[:, None])
    assert not make(np.eye(3) + 1e-17 * np.array(WHEEL)).is_reversible


@pytest.mark.parametrize("weights", [[1, 2, 5], [1, 1e-17, 1e-34], [0, 1, 3]])
def test_metropolis_has_the_target_as_its_law(make, weights):
    for proposal in (None, WHEEL, make(MIXED)):
        chain = TransitionMatrix.metropolis(weights, proposal)
        close(chain.stationary(), np.divide(weights, sum(weights)))
        assert chain.is_reversible


@pytest.mark.parametrize("states", [list("cab"), [2, 0, 1]])
def test_metropolis_keeps_weights_with_their_labels(states):
    weights = pd.Series([0.5, 0.2, 0.3], states)
    labelled = TransitionMatrix(WHEEL, sorted(states))
    for proposal in (None, WHEEL, labelled):
        for target, order in [(weights, None), (dict(weights), None), (weights.values, states)]:
            chain = TransitionMatrix.metropolis(target, proposal, order)
            close(chain.stationary().sel(state=states), weights)


def test_every_way_to_name_a_target():
    for states in (range(3), list("abc"), [(0, 0), (0, 1), (1, 1)], ["a", 1, 2.5]):
        chain, mask = TransitionMatrix(MIXED, states), [False, False, True]
        labelled = pd.Series(mask[::-1], pd.Index(list(states)[::-1], tupleize_cols=False))
        rarest = chain.stationary() == chain.stationary()[2]
        for target in (states[2], [states[2]], {states[2]}, mask, np.array(mask), labelled, rarest):
            close(chain.mean_passage_time(target), np.array([130, 60, 0]) / 47)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.power(-1), "steps must be a whole number"),
        (lambda p: p.propagate(0, [1, 1.5]), "steps must be a whole number"),
        (lambda p: p.propagate([0.5, 0.4, 0, 0]), "sum to 1"),
        (lambda p: p.propagate([0.5, 0.5]), "start has shape"),
        (lambda p: p.propagate({0, 1}), "start must be a state"),
        (lambda p: p.propagate(xr.DataArray(np.eye(4))), "start must"),
        (lambda p: p.propagate_through(0, []), "empty"),
        (lambda p: p.propagate_through(0, [p, WHEEL]), "same states"),
        (lambda p: p @ WHEEL, "same states"),
        (lambda p: p.log_probability([0, 9]), "9"),
        (lambda p: p.simulate(5), "Pass start="),
        (lambda p: p.simulate(5, 0, paths=0), "paths must be a whole number"),
        (lambda p: p.mean_passage_time("x"), "target names 'x'"),
        (lambda p: p.mean_passage_time(-1), "target names -1"),
        (lambda p: p.mean_passage_time([]), "at least one state"),
        (lambda p: p.mean_passage_time([True, False]), "target has shape"),
        (lambda p: p.committor([0, 1], [1, 2]), "share 1"),
        (lambda p: p.mixing_time(0), "distance"),
        (lambda p: p.time_reversal(), "transient"),
        (lambda p: p.metropolis([1, -1, 1, 1], p), "none negative"),
        (lambda p: p.metropolis([1, np.nan]), "finite"),
        (lambda p: p.metropolis([1, 2], p), "target has shape"),
        (lambda p: p.metropolis(3), "target must"),
        (lambda p: p.metropolis([]), "target must"),
    ],
)
def test_bad_arguments_are_explained(make, call, message):
    with pytest.raises(ValueError, match=message):
        call(make(SPLIT))


def test_large_results_are_refused_before_allocation():
    still, small = TransitionMatrix(sparse.eye_array(30_000)), TransitionMatrix(WHEEL)
    names = "reachable limit hitting_probability mean_passage_time absorption_probability"
    calls = [getattr(still, name) for name in [*names.split(), "stationary_by_class"]] + [
        lambda: still.probabilities,
        lambda: still.power(2),
        lambda: still.propagate(0, range(30_000)),
        lambda: small.propagate(0, range(2 * 10**8)),
        lambda: small.simulate(10**6, 0, paths=10**6),
        lambda: small.passage_time_distribution(0, 10**10),
        lambda: TransitionMatrix(WHEEL, [x * 10_000 for x in "abc"]).simulate(10**7, [1, 0, 0]),
        lambda: TransitionMatrix.metropolis(np.ones(30_000)),
        lambda: TransitionMatrix.maximum_likelihood(np.arange(30_000)),
    ]
    tracemalloc.start()
    try:
        for call in calls:
            with pytest.raises(ValueError, match=r"past the limit|30,000"):
                call()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_manual_and_example_run_without_pymc():
    root = Path(__file__).parents[2]
    blocks = re.findall("```python\n(.*?)```", (root / "docs/chains.md").read_text("utf8"), re.S)
    example = (root / "examples/credit_ratings.py").read_text()
    last = "import sys; assert not {'pymc', 'pytensor'} & set(sys.modules)"
    code = "\n".join([*blocks, example, last])
    done = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True)
    assert blocks
    assert done.returncode == 0, done.stderr.decode()
