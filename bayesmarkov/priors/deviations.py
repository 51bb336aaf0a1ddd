"""Effects that are normal around 0, with spreads that are parameters themselves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .parameter import Array, Namespace, Parameter, Tensor, Tensors, Values, lifted
from .tied import Sets, first_of, spread_over

type _Choice = Callable[[int, Array, Array, Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Deviations(Parameter):
    """For each of the `sets` of states or moves and each level, one or more effects.

    A free variable is an effect over a guess at its posterior sd, from the prior's and from the
    `information` (sets, level, effect) in the data. With little data it is thus the effect in
    prior sds, and with much it is the effect itself: either way there is no funnel.
    """

    name: str
    dims: tuple[str, ...]
    sets: Sets
    information: np.ndarray
    sd: str
    correlation: str | None  # where a level has several effects, and so an axis for them
    parents: Tensors = field(default_factory=dict)
    is_conditional = True

    def given(self, values: Tensors) -> Self:
        return replace(self, parents=values)

    def root(self, xp: Namespace, values: Tensors) -> Array:
        """The Cholesky factor (..., sets, effect, effect) of a level's covariance."""
        firsts, n = np.argwhere(self.sets.firsts).T, self.information.shape[-1]
        at = [lifted(xp, f"{self.name}_first_{i}", x) for i, x in enumerate(firsts)] or [None]
        if self.correlation is None:
            return values[self.sd][..., *at][..., None, None]
        correlation = values[self.correlation][..., *at, :, :]
        if xp is np:
            root = np.linalg.cholesky(correlation + 1e-13 * np.eye(n))
        else:
            shape = None, n, n
            root = xp.specify_shape(xp.linalg.cholesky(xp.specify_shape(correlation, shape)), shape)
        return values[self.sd][..., *at, :][..., None] * root

    def placed(self, xp: Namespace, effects: Array) -> Array:
        """From (..., sets, level, effect) to the parameter's own axes."""
        positions = lifted(xp, f"{self.name}_sets", self.sets.positions)
        used = lifted(xp, f"{self.name}_used", 1.0 * self.sets.used)
        whole = spread_over(xp, effects, positions, used, 2)
        return whole if self.correlation else whole[..., 0]

    def _in_turn(self, xp: Namespace, choose: _Choice) -> Array:
        """Each effect given the earlier ones: ``shift + scale * z``, for the z that `choose` gives.

        It gets the effect's number, the shift and scale, and the mean and sd of z under the prior.
        """
        root, information = self.root(xp, self.parents), lifted(xp, self.name, self.information)
        effects, scores = [], list[Array]()
        for j in range(self.information.shape[-1]):
            sd = root[..., j, j, None]
            mean = sum(root[..., j, i, None] * score for i, score in enumerate(scores))
            kept = 1 / (1 + information[..., j] * sd * sd)  # the prior's share of the precision
            shift, scale = mean * kept, sd * xp.sqrt(kept)
            z = choose(j, shift, scale, (mean - shift) / scale, 1 / xp.sqrt(kept))
            effects.append(shift + scale * z)
            scores.append((effects[-1] - mean) / sd)
        return self.placed(xp, xp.stack(effects, -1))

    def build(self) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        value = self._in_turn(pt, lambda j, _, __, mu, sd: pm.Normal(f"{self.name}_z{j}", mu, sd))
        return pm.Deterministic(self.name, value, dims=self.dims)

    def nearest(self, value: np.ndarray) -> np.ndarray:
        return value

    def free_values(self, value: np.ndarray) -> Values:
        value, free = value if self.correlation else value[..., None], {}
        effects = first_of(value, self.sets.firsts, 2)

        def solved(j: int, shift: Array, scale: Array, *_: Array) -> Array:
            free[f"{self.name}_z{j}"] = z = (effects[..., j] - shift) / scale
            return z

        self._in_turn(np, solved)
        return free

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        return self._in_turn(np, lambda j, _, __, mu, sd: rng.normal(mu, sd))

    def slight(self, rng: np.random.Generator) -> np.ndarray:
        """Values near 0 by the measure of the posterior, from which to search for modes."""
        return self._in_turn(np, lambda j, shift, scale, *_: rng.normal(0, 0.5, scale.shape))

    def fingerprint(self) -> np.ndarray:
        return self.sets.marks(np.zeros((len(self.information), 1)))

    def describe(self) -> str:
        return f"Normal(0, {self.sd})" + (f" with {self.correlation}" if self.correlation else "")
