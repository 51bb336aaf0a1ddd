from itertools import permutations

import numpy as np
import pytest
import xarray as xr

import bayesmarkov as bm
from bayesmarkov.binding.pivot import Features
from bayesmarkov.binding.relabel import Placed, aligning_orders, relabelled
from bayesmarkov.binding.symmetry import Symmetry, permuted
from bayesmarkov.sampling.diagnosis import sampling_problems
from tests.oracles import likelihood_of

LADDER = np.abs(np.subtract.outer(range(4), range(4))) <= 1
RING = np.eye(4) + np.roll(np.eye(4), 1, axis=1)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 24),
        ({"transition": bm.Dirichlet(1, sticky=3)}, 24),
        ({"transition": bm.Dirichlet(absorbing=[3])}, 6),
        ({"transition": bm.Dirichlet(allowed=LADDER)}, 2),
        ({"transition": bm.Dirichlet(allowed=RING)}, 4),
        ({"transition": bm.Dirichlet(allowed=np.tri(4))}, 1),
        ({"initial": [0.5, 0.5, 0, 0]}, 4),
        ({"emission": bm.emissions.Categorical(bm.Dirichlet([[1, 2], [2, 1], [1, 2], [3, 3]]))}, 2),
    ],
)
def test_symmetry_is_exactly_what_leaves_the_priors_unchanged(rng, options, size):
    problem = likelihood_of(bm.HMM(4, **options), [0, 1, 1])
    priors = {p.name: p.concentration + 10 * p.fixed for p in problem.model.parameters}
    invariant = {
        order
        for order in permutations(range(4))
        if all(
            map(
                np.array_equal,
                priors.values(),
                permuted(priors, problem.model.dims, np.array(order)).values(),
                strict=False,
            )
        )
    }
    assert {tuple(order) for order in problem.symmetry} == invariant
    assert problem.symmetry.size == len(invariant) == size
    costs = rng.random((20, 4, 4))
    best = [min(invariant, key=lambda order, c=cost: c[range(4), order].sum()) for cost in costs]
    np.testing.assert_array_equal(problem.symmetry.cheapest(costs), best)


def test_states_with_no_sort_key_are_recovered_with_all_their_parameters(rng):
    problem = likelihood_of(bm.HMM(2), [0, 1, 2])
    truth = {
        "initial": np.array([0.3, 0.7]),
        "transition": np.array([[0.6, 0.4], [0.39, 0.61]]),
        "emission": np.array([[0.2, 0.7, 0.1], [0.2, 0.1, 0.7]]),
    }
    draws = {name: x + rng.normal(0, 0.02, (400, *x.shape)) for name, x in truth.items()}
    switched = permuted(draws, problem.model.dims, np.tile([[1, 0], [0, 1]], (200, 1)))
    np.testing.assert_array_equal(switched["transition"][0], draws["transition"][0, ::-1, ::-1])
    orders = aligning_orders(Features.of(problem.model.dims, switched), problem.symmetry, 0)
    placed = Placed(np.zeros(400, int), orders)
    result = relabelled(problem.model, problem.symmetry, switched, placed)
    for name in truth:
        np.testing.assert_array_equal(result[name], draws[name])


DIMS = {
    "initial": ("state",),
    "transition": ("from_state", "to_state"),
    "emission": ("state", "symbol"),
}


def rows_near(rng, mean, weight, n=500):
    """Posterior-like rows, where an entry that is never seen is skewed noise."""
    gammas = rng.gamma(weight * np.asarray(mean) + 0.1, size=(n, *np.shape(mean)))
    return gammas / gammas.sum(-1, keepdims=True)


def stages(size):
    """Only the order of the stages, and the last one's symbol, tell them apart."""
    matrix = 0.8 * np.eye(size) + 0.2 * np.eye(size, k=1)
    matrix[-1, -1] = 1
    return np.eye(size)[0], matrix, np.eye(30)[[0] * (size - 1) + [7]]


def ring(size):
    """All states are alike, and differ only in where they lead, but for one's symbol."""
    matrix = 0.7 * np.eye(size) + 0.3 * np.roll(np.eye(size), 1, 1)
    return np.full(size, 1 / size), matrix, np.eye(30)[[3] + [0] * (size - 1)]


def one_symbol(size):
    """One symbol of 30 tells the states apart, and all else is noise."""
    emission = np.ones((size, 30))
    emission[:, 11] = 2.0 ** np.arange(size) if size < 5 else np.linspace(0, 5, size) ** 2
    emission[:, 12] = 30 - emission[:, 11]
    return np.full(size, 1 / size), np.full((size, size), 1 / size), emission / 58


@pytest.mark.parametrize("size", [2, 3, 4, 5, 8, 12])
@pytest.mark.parametrize("truth", [stages, ring, one_symbol])
def test_draws_that_are_permuted_at_random_come_back(rng, truth, size):
    weights = 300, 300, 30_000 if truth is one_symbol else 300
    draws = {k: rows_near(rng, x, w) for k, x, w in zip(DIMS, truth(size), weights, strict=True)}
    shuffles = rng.permuted(np.tile(np.arange(size), (500, 1)), axis=1)
    mixed = {
        k: (("chain", "draw", *DIMS[k]), x[None])
        for k, x in permuted(draws, DIMS, shuffles).items()
    }
    idata = bm.relabel(xr.DataTree.from_dict({"posterior": xr.Dataset(mixed)}))
    origins = np.take_along_axis(shuffles, idata["relabelling"]["sampled_state"].values[0], 1)
    assert (origins == origins[0]).all()


def test_states_that_share_an_emission_keep_their_labels(rng):
    absorbed = rng.geometric(0.2, (1000, 2)).sum(1)
    data = list(7 * (np.arange(16) >= absorbed[:, None]))
    fit, problems = bm.HMM(3, bm.emissions.Categorical(symbols=range(8))).fit_quietly(
        data, random_seed=1, progressbar=False
    )
    initial = fit.idata.posterior["initial"].values
    assert (initial[..., initial[0, 0].argmax()] > 0.5).all()
    assert all("diverged" in problem for problem in problems)
    assert fit.idata.sample_stats["diverging"].mean() < 1e-3  # too few for a second run


def problems_of(draws, **statistics):
    quiet = np.zeros(draws.shape[:2], bool)
    statistics = {"diverging": quiet, "reached_max_treedepth": quiet} | statistics
    groups = {
        "posterior": xr.Dataset({"mu": (("chain", "draw", "state"), draws)}),
        "sample_stats": xr.Dataset({k: (("chain", "draw"), x) for k, x in statistics.items()}),
    }
    return " ".join(sampling_problems(xr.DataTree.from_dict(groups)))


@pytest.mark.parametrize(("other", "multimodal"), [((0, 9), True), ((5, 0), False)])
def test_real_modes_survive_relabelling_and_switched_labels_do_not(rng, other, multimodal):
    draws = np.repeat([(0, 5), other], 1000, axis=0) + rng.normal(0, 0.2, (2000, 2))
    orders = aligning_orders(
        Features.of({"mu": ("state",)}, {"mu": draws}), Symmetry(np.zeros(2)), 0
    )
    problems = problems_of(np.take_along_axis(draws, orders, 1).reshape(2, 1000, 2))
    assert ("several modes" in problems and "not its probability" in problems) == multimodal
    assert bool(problems) == multimodal


def test_poor_mixing_and_divergences_are_named_with_a_way_out(rng):
    problems = problems_of(rng.normal(size=(4, 500, 2)).cumsum(1), diverging=np.eye(4, 500) > 0)
    for words in ("R-hat", "mu[", "ESS", "more draws", "4 of 2000 draws diverged", "target_accept"):
        assert words in problems


def test_two_lumps_in_every_chain_are_found_and_skew_is_not(rng):
    swapped = np.where(rng.random((4, 1000, 1)) < 0.2, [0.17, 0], [0, 0.17])
    problems = problems_of(swapped + rng.normal(0, 0.01, swapped.shape))
    assert "two separate lumps" in problems
    assert "R-hat" not in problems
    for shapes in ((0.01, 50), (0.05, 0.05), (0.5, 0.5)):
        assert not problems_of(rng.beta(*shapes, (4, 1000, 20)))
    assert not problems_of(rng.standard_cauchy((4, 1000, 20)))
