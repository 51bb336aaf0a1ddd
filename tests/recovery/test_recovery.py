"""Default priors against fixed truths. Models that need NUTS run with ``-m slow``."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmarkov as bm
from bayesmarkov.transitions import Hierarchical, Logit, Rates, Reversible
from tests.oracles import likelihood_of, quietly

from .harness import COLUMNS, coverage, distance_from_maximum
from .scenarios import SCENARIOS, long, site, steps_to_last

CASES = [
    pytest.param(x, id=name, marks=() if x.exact else pytest.mark.slow)
    for name, x in SCENARIOS.items()
]


def covers(shares):
    """Unless the mean of these shares is under 80% beyond Monte Carlo error, at level 1e-3."""
    if np.isin(shares, (0, 1)).all():
        return stats.binom.cdf(shares.sum(), len(shares), 0.8) > 1e-3
    return shares.mean() + stats.t.isf(1e-3, len(shares) - 1) * stats.sem(shares) >= 0.8


@pytest.mark.parametrize("scenario", CASES)
def test_intervals_cover_and_plenty_of_data_gives_the_maximum(scenario, rng):
    found = coverage(scenario, 25, rng)
    assert covers(found.entries)
    assert covers(found.derived)
    # A shift of 0.8 standard deviations is what brings a 90% interval down to 80%.
    assert not scenario.has_maximum or distance_from_maximum(scenario, rng) < 0.8


def test_flat_rows_fail_the_same_test(rng):
    flat = SCENARIOS["cycle of 20"]._replace(model=bm.MarkovChain(bm.Dirichlet(1.0)))
    found = coverage(flat, 25, rng)
    assert not covers(found.entries)
    assert not covers(found.derived)


def test_a_large_sparse_table_keeps_its_time_to_absorption(rng):
    matrix = site(300)
    visits = np.linalg.inv(np.eye(300) - matrix[:-1, :-1]).mean(0)
    counts = rng.multinomial(np.append(np.ceil(1e5 * visits).astype(int), 0), matrix)
    fit = bm.MarkovChain(bm.Dirichlet(absorbing=300)).fit_counts(counts, draws=10, random_seed=rng)
    drawn = steps_to_last({"transition": fit.idata["posterior"]["transition"].values})
    assert abs(drawn.mean() - 4) < 4 * drawn.std()


def test_a_stated_concentration_is_kept():
    counts = 90 * np.eye(30) + 10 * np.roll(np.eye(30), 1, 1)
    fit = bm.MarkovChain(bm.Dirichlet(0.7)).fit_counts(counts, draws=5)
    assert (fit._likelihood.model.transition.prior.concentration == 0.7).all()


def deaths(n):
    return long(np.tile(["well", "ill", "well", "well", "dead"], (n, 1)), x=np.arange(5))


@pytest.mark.parametrize(
    "kind",
    [
        lambda **k: bm.MarkovChain(bm.Dirichlet(**k)),
        lambda **k: bm.MarkovChain(bm.Dirichlet(**k), order=2),
        lambda **k: bm.MarkovChain(Hierarchical("id", bm.Dirichlet(**k))),
        lambda **k: bm.MarkovChain(Logit("x", **k)),
        lambda **k: bm.MarkovChain(Rates(**k)),
    ],
)
def test_a_dead_end_is_an_error_unless_it_is_rare_or_declared(kind):
    with pytest.raises(ValueError, match=r"entered 20 times.*absorbing=\['dead'\]"):
        likelihood_of(kind(), deaths(20), **COLUMNS)
    assert likelihood_of(kind(), deaths(1), **COLUMNS).model.transition.support[0].all()
    support = likelihood_of(kind(absorbing="dead"), deaths(20), **COLUMNS).model.transition.support
    assert support[0].tolist() == [True, False, False]


def test_dead_ends_in_counts_and_under_stated_priors():
    counts = pd.DataFrame([[50, 9], [0, 0]], ["up", "down"], ["up", "down"])
    for prior in (bm.Dirichlet(), Reversible()):
        with pytest.raises(ValueError, match=r"absorbing=\['down'\]"):
            bm.MarkovChain(prior).fit_counts(counts)
    fit = quietly(bm.MarkovChain(bm.Dirichlet(1.0)), deaths(20), draws=5, **COLUMNS)
    assert "No data on moves out of ['dead']" in fit.diagnose()
