"""With ``-m slow -s`` these print the rows of the manual's table."""

from dataclasses import replace

import pandas as pd
import pymc as pm
import pytest

from bayesmarkov import emissions as e
from tests.calibration.harness import LEVEL
from tests.calibration.kinds import KINDS, MU, SIGMA, hidden


@pytest.mark.parametrize(("name", "replications"), [("chain", 100), ("Normal HMM", 30)])
def test_a_short_calibration(name, replications):
    verdict = replace(KINDS[name], replications=replications).calibrated(name)
    assert min(verdict.uniformity, verdict.coverage) > LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_ranks_are_uniform_and_intervals_cover(name):
    verdict = KINDS[name].calibrated(name)
    print(verdict.row)
    assert verdict.uniformity > LEVEL
    assert verdict.coverage > LEVEL


class TooWide(e.Normal):
    def distribution(self, mu, sigma):
        return pm.Normal.dist(mu, 1.15 * sigma)


@pytest.mark.slow
def test_a_wrong_density_is_rejected():
    kind = replace(KINDS["Normal HMM"], replications=50)
    verdict = kind.calibrated("wrong: Normal density 15% too wide", hidden(TooWide(MU, SIGMA)))
    print(verdict.row)
    assert verdict.uniformity < LEVEL


def test_data_that_is_counted_twice_is_rejected():
    verdict = KINDS["chain"].calibrated(
        "wrong: chain, data counted twice", alter=lambda x: pd.concat([x, x.assign(id=~x["id"])])
    )
    print(verdict.row)
    assert max(verdict.uniformity, verdict.coverage) < LEVEL
