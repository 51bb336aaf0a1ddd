"""An HMM as a careful PyMC user writes it by hand: a scaled forward pass in a scan."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from .jobs import STANDARD_EMISSION, STANDARD_TRANSITION


def scaled_scan(initial, transition, densities):
    def step(density, predicted, matrix):
        joint = predicted * density
        total = joint.sum()
        return (joint / total) @ matrix, total

    _, totals = pytensor.scan(
        step, [densities], [initial, None], non_sequences=[transition], return_updates=False
    )
    return pt.log(totals).sum()


def categorical_model(symbols, kind):
    """Started at the truth, so that the peer pays for no search and no relabelling."""
    with pm.Model() as model:
        initial = pm.Dirichlet("initial", np.ones(3))
        transition = pm.Dirichlet("transition", np.ones((3, 3)), initval=STANDARD_TRANSITION)
        emission = pm.Dirichlet("emission", np.ones((3, 6)), initval=STANDARD_EMISSION[kind])
        pm.Potential("likelihood", scaled_scan(initial, transition, emission.T[symbols]))
    return model
