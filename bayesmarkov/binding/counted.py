"""The likelihood of an observed chain: counts of moves, and the recursion across each gap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..components.component import Index
from ..components.initial import InitialRow, Stationary
from ..components.space import Contexts
from ..data import Sequences
from ..data.columns import listing
from ..data.lazy import Counts
from ..data.pairs import Pairs, adjacent_pairs
from ..emissions.channel import Groups
from ..priors.parameter import Array, Namespace, Parameter, Tensors
from ..priors.rows import Rows
from .encoding import Encoded, Stretches, encode, merged
from .likelihood import Likelihood, Marginalised
from .model import BoundModel
from .symmetry import Symmetry


class Counted(Likelihood):
    kind = "Markov chain"

    @property
    def order(self) -> int:
        assert isinstance(self.model.space, Contexts)
        return self.model.space.order

    @property
    def contexts(self) -> np.ndarray:
        """The context at each step, or -1 where any of it is unseen."""
        seen, size = self.encoded.observations[0], self.model.space.size
        return seen.codes if seen.size == size else np.where(seen.codes < size, seen.codes, -1)

    @cached_property
    def pairs(self) -> Pairs:
        """The moves from a whole context to a seen state."""
        if self.order == self.encoded.moves.size == 1 and self.contexts.min(initial=0) == 0:
            return self.data.successions(self.contexts, self.model.states)  # the prior's count
        return self._counted(self.encoded.rows, self.encoded.moves.codes)

    def _counted(self, rows: np.ndarray, moves: np.ndarray) -> Pairs:
        space, weights = self.model.space, self.data.step_weights
        if self.order == 0:
            counts = np.bincount(rows, weights, space.size)[: space.size]
            seen = np.flatnonzero(counts)
            return Pairs(0 * seen, 0 * seen, seen, counts[seen].astype(float))
        pairs = adjacent_pairs(self.contexts, self.encoded.offsets, space.size, moves, weights)
        return pairs._replace(targets=space.shown[pairs.targets])

    @cached_property
    def counts(self) -> np.ndarray:
        """The moves between neighbouring steps, (origins, states)."""
        return self.pairs.table(self.model.transition.support.shape)

    @cached_property
    def stretches(self) -> Stretches:
        """The runs across gaps and, unless it is given, up to each first seen state."""
        encoded, offsets, gap = self.encoded, self.encoded.offsets, self.contexts < 0
        arrives = np.append(False, gap[:-1])
        arrives[offsets[:-1]] = True
        # Independent steps have nothing to bridge.
        ends = np.flatnonzero(arrives & ~gap) if self.order else offsets[:0]
        if self.order > 1:  # a sequence can end before its context is whole again
            lasts = self.data.last(encoded.observations[0].codes >= 0)
            ends = np.union1d(ends, lasts[(lasts >= 0) & gap[lasts]])
        departures = np.append(-1, np.flatnonzero(gap[1:] & ~gap[:-1]))
        owners = np.searchsorted(offsets, ends, "right") - 1
        firsts = departures[np.searchsorted(departures, ends) - 1]
        opening = firsts < offsets[owners]
        keep = ~opening | (not self.model.conditions)
        starts = np.where(opening | self.model.conditions, encoded.starts.codes[owners], -1)
        firsts = np.maximum(firsts, offsets[owners])
        return merged(encoded, firsts[keep], ends[keep] + 1, starts[keep], self.data.step_weights)

    def counted_term(self, xp: Namespace, values: Tensors) -> Array:
        inputs = self.encoded.moves.inputs
        return self.model.transition.pair_likelihood(xp, values, inputs, self.pairs)

    @cached_property
    def symmetry(self) -> Symmetry:
        return Symmetry(np.arange(len(self.model.states)))

    @cached_property
    def conjugate(self) -> tuple[Parameter, ...] | None:
        initial, stretches = self.model.initial, self.stretches
        starts_stationary = isinstance(initial, Stationary) and len(stretches.rows)
        if starts_stationary or initial.predictors or not stretches.are_single_steps:
            return None
        updated = self.model.transition.updated(self.encoded.moves.inputs, self.pairs)
        if updated is None or not isinstance(initial, InitialRow):
            return updated
        firsts = np.bincount(stretches.rows, stretches.weights, len(self.model.states))
        return (initial.row.updated(firsts), *updated)

    def log_marginal(self, scored: np.ndarray | None = None) -> float:
        """Where it is conjugate: of all that the model predicts, or only of the `scored` steps."""
        encoded, model, pairs = self.encoded, self.model, self.pairs
        if scored is not None:  # moves into other steps become an added kind, which is dropped
            moves = np.where(np.roll(scored, -1), encoded.moves.codes, encoded.moves.size)
            pairs = self._counted(np.where(scored, encoded.rows, model.space.size), moves)
            pairs = Pairs(*(x[pairs.moves < encoded.moves.size] for x in pairs))
        total = model.transition.log_evidence(encoded.moves.inputs, pairs)
        if isinstance(model.initial, InitialRow):
            starts = encoded.offsets[:-1]
            kept = (encoded.scored if scored is None else scored)[starts]
            weights = None if self.data.weights is None else self.data.weights[kept]
            firsts = np.bincount(encoded.rows[starts[kept]], weights, model.space.size)
            total += model.initial.row.log_evidence(firsts)
        return total

    def guess(self, rng: np.random.Generator) -> tuple[np.ndarray, Groups]:
        guess = self.counts + rng.standard_gamma(2.0, self.counts.shape)
        # The spread of the starts sets the search's scale, however many counts there are.
        return guess * rng.lognormal(0.0, 0.3, guess.shape), None

    def first_contexts(self) -> np.ndarray | None:
        """The share of sequences that start in each context, where the model is given those."""
        contexts, size = self.contexts, self.model.space.size
        firsts, weights = self.encoded.given & (contexts >= 0), self.data.step_weights
        counts = np.bincount(contexts[firsts], None if weights is None else weights[firsts], size)
        return counts / counts.sum()

    def require_possible(self) -> None:
        support, pairs = self.model.transition.support, self.pairs
        if len(self.stretches.weights) or not support[pairs.origins, pairs.targets].all():
            super().require_possible()

    def remarks(self) -> list[str]:
        prior = self.model.transition.parameters[0]
        if not isinstance(prior, Rows):
            return []
        space, remarks = self.model.space, []
        open_rows = prior.sticks.any(1) & space.possible(self.model.transition.support)
        if len(empty := np.flatnonzero(open_rows & ~(self.counts * prior.free).any(1))):
            states = listing([space.origins[k] for k in empty])
            but = "" if self.conjugate else ", but for what gaps and first states imply"
            remarks.append(
                f"No data on moves out of [{states}]: each such row keeps its prior{but}."
            )
        if len(space.origins) == len(space.states) and not len(self.stretches.starts):
            stays = self.counts.diagonal()
            if len(
                kept := np.flatnonzero(open_rows & (stays >= 20) & (stays == self.counts.sum(1)))
            ):
                states = listing([space.states[k] for k in kept])
                remarks.append(
                    f"The data never leaves [{states}], but the prior lets it be left, so it does "
                    f"not absorb. For times to absorption, pass absorbing=[{states}]."
                )
        return remarks


@dataclass(frozen=True, eq=False)
class Tallied(Counted):
    """Only counts were given, so `data` has no steps. Each move across a gap is one stretch."""

    given: Counts

    @cached_property
    def encoded(self) -> Encoded:
        origins, targets, apart = self.given.longer[:, :3].T.astype(int)
        offsets = np.append(0, (apart + 1).cumsum())
        codes = np.full(offsets[-1], -1, np.int32)
        codes[offsets[:-1]], codes[offsets[1:] - 1] = origins, targets
        seen = Index({"y": np.arange(len(self.given.table))}, codes)
        starts, moves = (Index({}, np.zeros(len(x), np.int32)) for x in (apart, codes))
        return encode(starts, moves, (seen,), offsets)

    @cached_property
    def pairs(self) -> Pairs:
        at = self.given.table.nonzero()
        return Pairs(np.zeros_like(at[0]), at[0], at[1], self.given.table[at])

    @cached_property
    def stretches(self) -> Stretches:
        starts, moves, _, _, rows, offsets = self.encoded
        weights = np.ascontiguousarray(self.given.longer[:, 3])
        return Stretches(starts.codes, moves.codes, rows, offsets, weights)

    def first_contexts(self) -> None:
        return None

    def require_possible(self) -> None:
        transition, states = self.model.transition, self.model.states
        barred = np.argwhere((self.given.table > 0) & ~transition.support).tolist()
        if len(ends := self.given.longer[:, :2].astype(int)):
            barred += ends[~transition.structure.reachable()[tuple(ends.T)]].tolist()
        for i, j in barred:
            raise ValueError(
                f"counts has moves from {states[i]!r} to {states[j]!r}, which allowed=, "
                "absorbing= or fixed= rules out. Correct the count, or allow that move."
            )


NO_STEPS = Sequences(np.zeros(1, np.int64), np.zeros(0, int), None, None, {})


def likelihood_of(model: BoundModel, data: Sequences | Counts) -> Likelihood:
    if isinstance(data, Counts):
        return Tallied(model, NO_STEPS, data)
    return (Marginalised if model.emissions else Counted)(model, data)
