"""One matrix with Dirichlet rows, for every step."""

from typing import Any

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..priors.dirichlet import Dirichlet
from ..priors.parameter import Values
from .dynamics import Design, Dynamics


class Homogeneous(Dynamics):
    def __init__(self, prior: Dirichlet, states: Labels) -> None:
        self.rows = prior.rows("transition", {"from_state": states, "to_state": states})
        self.parameters = (self.rows,)
        self.support = self.rows.support

    def design(self, data: Sequences) -> Design:
        return Design(np.zeros((1, 0)), np.zeros(data.n_steps, np.int32))

    def build(self, inputs: np.ndarray) -> Any:
        return self.rows.build()[None]

    def matrices(self, values: Values, inputs: np.ndarray) -> np.ndarray:
        return values["transition"][..., None, :, :]

    def start(self, guess: np.ndarray) -> Values:
        return {"transition": guess}
