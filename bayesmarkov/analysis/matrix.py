"""The labelled surface over the theory of finite chains."""

from collections.abc import Hashable, Iterable, Mapping, Sized
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from ..data import VALUE, check_labels, read
from ..data.aligned import Labels, aligned, coordinate
from ..data.arrays import require_one_reading
from ..data.columns import listing
from ..data.limits import require_room, whole_number
from ..data.pairs import adjacent_pairs
from ..data.reader import SequenceKeywords
from ..kernels.elimination import FLOOR
from ..keywords import documented
from . import balance, evolution, long_run, passage
from .chain import Chain
from .labelling import Labelling, Selection, Start
from .reading import read_matrix
from .structure import Structure, groups

_PAIR = ("from_state", "to_state")

_SHARED = """
Parameters
----------
start : state, or probabilities as a list, dict, Series or DataArray
    Where the chain is at step 0.
target : state, list of states, or booleans over all states
    The states to reach.
"""


@documented(_SHARED)
class TransitionMatrix:
    """A finite Markov chain: one known matrix, or every draw of a posterior.

    Numeric results are `xarray.DataArray`s. In their dimensions, ``...`` is (chain, draw) for a
    posterior, and nothing for a known matrix.

    Parameters
    ----------
    probabilities : array, nested list, DataFrame, dict of dicts, DataArray or scipy.sparse
        Rows are origins. Leading axes are taken as draws.
    states : labels, optional
        By default the input's own, or 0 to K - 1.
    normalize : bool
        Divide each row by its sum, as for counts, percentages or rounded figures.

    Examples
    --------
    >>> weather = TransitionMatrix([[0.9, 0.1], [0.3, 0.7]], states=["sun", "rain"])
    >>> weather.stationary().values
    array([0.75, 0.25])
    >>> weather.mean_passage_time("rain").values
    array([10.,  0.])
    """

    def __init__(
        self,
        probabilities: object,
        states: Iterable[Hashable] | None = None,
        *,
        normalize: bool = False,
    ) -> None:
        if isinstance(probabilities, TransitionMatrix):
            other = probabilities
            if not other._chain.is_sparse:
                probabilities = other.probabilities
                if not other.is_labelled:
                    probabilities = probabilities.drop_vars(_PAIR)
            elif states is None or not other.is_labelled:
                probabilities = other.to_sparse()
                states = other.states if other.is_labelled else states
            else:
                states = check_labels(states, "states", limited=False)
                places = pd.Series(np.arange(other._chain.size), other._labelling.labels)
                order = aligned(places, (states,), "The transition matrix").astype(int)
                probabilities = other.to_sparse()[order][:, order]
        matrix, states, lead = read_matrix(probabilities, states, normalize)
        self._assemble(Chain.of(matrix), Labelling(states, lead))

    def _assemble(self, chain: Chain, labelling: Labelling) -> Self:
        if not chain.is_sparse:
            allowed = chain.structure.graph.toarray()
            least = FLOOR if labelling.lead.dims else np.finfo(float).smallest_subnormal
            if chain.matrix.min(0)[allowed].min() < least:
                chain.matrix = np.maximum(chain.matrix, np.where(allowed, least, 0.0))
        self._chain, self._structure = chain, chain.structure
        self._labelling, self._wrap = labelling, labelling.wrap
        return self

    @classmethod
    def _of(cls, chain: Chain, labelling: Labelling) -> Self:
        return cls.__new__(cls)._assemble(chain, labelling)

    @classmethod
    def from_draws(cls, draws: xr.DataArray, allowed: ArrayLike) -> Self:
        """A posterior whose possible moves are declared, and not inferred from its draws.

        Parameters
        ----------
        draws : DataArray, (..., from_state, to_state)
            Rows sum to 1.
        allowed : array of bool, (K, K)
            The possible moves, which count as possible even in a draw where they underflowed.

        Returns
        -------
        TransitionMatrix
        """
        matrix, states, lead = read_matrix(draws, None, normalize=False)
        allowed = np.asarray(allowed, bool)
        if allowed.shape != matrix.shape[1:] or (matrix.any(0) & ~allowed).any():
            raise ValueError("allowed must be a (K, K) mask that holds every move of every draw.")
        return cls._of(Chain(matrix, Structure(allowed), drawn=True), Labelling(states, lead))

    @classmethod
    def maximum_likelihood(
        cls,
        data: object,
        states: Iterable[Hashable] | None = None,
        *,
        absorbing: Selection = (),
        **columns: Unpack[SequenceKeywords],
    ) -> Self:
        """Each row's counts of moves between neighbouring seen steps, over their sum.

        Parameters
        ----------
        data : sequence, list of sequences or long frame
            As for `MarkovChain.fit`. Moves across a gap are not counted.
        states : labels, optional
            Every possible state, in order. By default those in the data, sorted.
        absorbing : state or list of states
            States that are never left. Any other with no move out of it in the data is an error.

        Returns
        -------
        TransitionMatrix

        Examples
        --------
        >>> TransitionMatrix.maximum_likelihood("aabab").probabilities.values.round(2)
        array([[0.33, 0.67],
               [1.  , 0.  ]])
        """
        require_one_reading(data, labelled=True)
        sequences = read(data, **columns)
        codes, states = sequences.labels(VALUE, states)
        require_room((len(states),) * 2, "The estimate", "Count the moves in a sparse matrix.")
        counts = adjacent_pairs(codes, sequences.offsets, len(states)).table((len(states),) * 2)
        empty = ~counts.any(1)
        if not isinstance(absorbing, Sized) or len(absorbing):
            ends = Labelling(states, xr.Coordinates()).mask(absorbing, "absorbing")
            if (counts[ends].sum(1) > counts.diagonal()[ends]).any():
                raise ValueError("absorbing lists a state that the data leaves. Remove it.")
            counts[ends, ends], empty = 1.0, empty & ~ends
        if empty.any():
            unseen = listing([states[k] for k in np.flatnonzero(empty)])
            raise ValueError(
                f"The data has no move out of {unseen}, "
                "so those rows have no estimate. List them in absorbing=, or use "
                "bm.MarkovChain().fit, whose prior fills them."
            )
        return cls(counts, states, normalize=True)

    @classmethod
    def metropolis(
        cls, target: Any, proposal: object = None, states: Iterable[Hashable] | None = None
    ) -> Self:
        """The Metropolis-Hastings chain with a stationary distribution proportional to `target`.

        Parameters
        ----------
        target : list, dict, Series or DataArray
            A weight for each state.
        proposal : transition matrix, optional
            By default every state is proposed equally often. One without labels is taken in the
            order of `states`, or else of `target`.
        states : labels, optional
            By default those of `target`, or else of `proposal`.

        Returns
        -------
        TransitionMatrix
        """
        if isinstance(target, xr.DataArray) and target.ndim == 1:
            target = target.to_series()
        if not isinstance(target, Sized) or not np.iterable(target) or not len(target):
            raise ValueError("target must hold one weight for each state.")
        own = list(target.keys()) if isinstance(target, Mapping | pd.Series) else None
        if states is not None:
            states = check_labels(states, "states", limited=False)
            # A plain list of weights is in the order of `states`, whatever the proposal's is.
            target = pd.Series(aligned(target, (states,), "target"), coordinate(states))
        elif own is not None:
            states = check_labels(own, "target", limited=False)
        if proposal is None:
            n = len(target)
            require_room((n, n), "The default proposal", "Pass a sparse proposal.")
            proposal = np.full((n, n), 1 / n)
        proposer = proposal if isinstance(proposal, cls) else cls(proposal)
        labelling = proposer._labelling
        if states is not None and not proposer.is_labelled and len(states) == proposer._chain.size:
            labelling = Labelling(states, labelling.lead)
        weights = aligned(target, (labelling.states,), "target")
        if labelling.lead.dims or not (weights.min() >= 0 and 0 < weights.max() < np.inf):
            raise ValueError(
                "target must be finite weights, none negative and not all 0, and proposal must "
                "be a single matrix."
            )
        return cls._of(balance.metropolis(weights, proposer._chain), labelling)

    @property
    def is_labelled(self) -> bool:
        """Whether the states were named, and not just numbered from 0."""
        return not isinstance(self._labelling.states, range)

    @property
    def states(self) -> Labels:
        """The labels of the states, in order."""
        return tuple(self._labelling.states)

    @property
    def probabilities(self) -> xr.DataArray:
        """The matrix, (..., from_state, to_state), as a read-only view."""
        view = self._chain.dense().view()
        view.flags.writeable = False
        return self._wrap("transition", view, *_PAIR)

    def to_sparse(self) -> sparse.csr_array:
        """A copy of a known matrix in sparse form.

        Returns
        -------
        scipy.sparse.csr_array, (K, K)
        """
        if self._labelling.lead.dims:
            raise ValueError("A posterior is not one matrix. Select a draw from .probabilities.")
        matrix = self._structure.graph.astype(float)
        matrix.data[:] = self._chain.weights[0]
        return matrix

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.probabilities.values, dtype, copy=copy)

    def __repr__(self) -> str:
        sizes = " x ".join(f"{n} {dim}s" for dim, n in self._labelling.lead.sizes.items())
        head = f"<TransitionMatrix on {self._chain.size:,} states{': ' * bool(sizes)}{sizes}>"
        return (
            head if sizes or self._chain.size > 12 else f"{head}\n{self.probabilities.to_pandas()}"
        )

    # Evolution

    def power(self, steps: int) -> xr.DataArray:
        """The probabilities of moves over `steps` steps.

        Parameters
        ----------
        steps : int
            0 or more.

        Returns
        -------
        DataArray, (..., from_state, to_state)
        """
        chain = Chain(self._chain.dense(), self._structure)
        result = evolution.power(chain, whole_number(steps, "steps", least=0)).matrix
        return self._wrap("transition", result.copy(), *_PAIR)

    def __matmul__(self, other: TransitionMatrix) -> Self:
        """One step of this matrix, then one of `other`."""
        other = other if isinstance(other, TransitionMatrix) else TransitionMatrix(other)
        self._require_like(other)
        labelling = self._labelling if self._labelling.lead.dims else other._labelling
        chain = evolution.composed(self._chain, other._chain)
        if not chain.is_sparse:  # two possible moves make a third, even if its chance underflows
            first, second = (x._structure.graph.toarray().astype("f4") for x in (self, other))
            chain = Chain(chain.matrix, Structure(first @ second > 0))
        return self._of(chain, labelling)

    def _require_like(self, other: TransitionMatrix) -> None:
        sizes = {tuple(x._labelling.lead.sizes.values()) for x in (self, other)} - {()}
        if other.states != self.states or len(sizes) > 1:
            raise ValueError(
                "The matrices must have the same states in the same order, "
                f"{listing(self.states)}, and posteriors the same numbers of chains and draws."
            )

    def propagate(self, start: Start, steps: int | Iterable[int] = 1) -> xr.DataArray:
        """The distribution of the state after `steps` steps.

        Parameters
        ----------
        steps : int or list of ints
            0 or more.

        Returns
        -------
        DataArray, (..., state)
            For several `steps`, (..., step, state).
        """
        several = np.iterable(steps)
        if several and isinstance(steps, Sized):
            self._chain.room_for(len(steps), self._chain.size)
        given = steps if np.iterable(steps) else [steps]
        times = [whole_number(n, "steps", least=0) for n in given]
        result = np.empty(self._chain.room_for(len(times), self._chain.size))
        laws, now = self._labelling.laws(start, "start"), 0
        for i in np.argsort(times):
            laws = result[:, i] = evolution.propagate(self._chain, laws, times[i] - now)
            now = times[i]
        found = self._wrap("probability", result, "step", "state", step=times)
        return found if several else found.isel(step=0, drop=True)

    @classmethod
    def propagate_through(cls, start: Start, matrices: Iterable[object]) -> xr.DataArray:
        """The distribution at the start, and after each of `matrices` in turn.

        Parameters
        ----------
        matrices : iterable of transition matrices
            One for each step, all on the same states.

        Returns
        -------
        DataArray, (..., step, state)
        """
        moves = [matrix if isinstance(matrix, cls) else cls(matrix) for matrix in matrices]
        if not moves:
            raise ValueError("matrices is empty. Give one matrix for each step.")
        widest = max(moves, key=lambda move: len(move._labelling.lead.dims))
        laws = np.empty(widest._chain.room_for(len(moves) + 1, widest._chain.size))
        laws[:, 0] = widest._labelling.laws(start, "start")
        for step, move in enumerate(moves):
            widest._require_like(move)
            laws[:, step + 1] = move._chain.advance(laws[:, step])
        return widest._wrap("probability", laws, "step", "state", step=np.arange(len(moves) + 1))

    def log_probability(self, path: object, **columns: Unpack[SequenceKeywords]) -> xr.DataArray:
        """The log probability of a path given its first state, with gaps summed over.

        Parameters
        ----------
        path : sequence, list of sequences or long frame
            States, read as by `MarkovChain.fit`.

        Returns
        -------
        DataArray, (...)
            For several paths, (..., sequence).
        """
        require_one_reading(path, labelled=True)
        data = read(path, **columns)
        codes = data.labels(VALUE, self.states).codes
        values = evolution.log_probability(self._chain, codes, data.offsets)
        found = self._wrap("log_probability", values, "sequence", sequence=data.names)
        return found if len(data.names) > 1 else found.isel(sequence=0, drop=True)

    def simulate(
        self,
        steps: int,
        start: Start = None,
        *,
        paths: int | None = None,
        random_seed: int | np.random.Generator | None = None,
    ) -> xr.DataArray:
        """Draw paths. Without `start`, they begin in the stationary distribution.

        Parameters
        ----------
        steps : int
            The length of a path, counting its first state.
        paths : int, optional
            How many paths to draw.

        Returns
        -------
        DataArray of state labels, (..., time)
            If `paths` is given, (..., sequence, time).
        """
        if start is None and len(self._structure.closed) > 1:
            raise ValueError("This chain has no single stationary distribution. Pass start=.")
        laws = self._chain.class_laws if start is None else self._labelling.laws(start, "start")
        shape = whole_number(1 if paths is None else paths, "paths"), whole_number(steps, "steps")
        self._chain.room_for(*shape, -(-self._labelling.labels.itemsize // 8))  # labels can be long
        found = evolution.simulate(self._chain, laws, *shape, np.random.default_rng(random_seed))
        if self.is_labelled:
            found = self._labelling.labels[found]
        if paths is None:
            return self._wrap("state", found[:, 0], "time")
        return self._wrap("state", found, "sequence", "time")

    # Structure

    def reachable(self) -> xr.DataArray:
        """Whether each state leads to each, in zero or more steps.

        Returns
        -------
        DataArray of bool, (from_state, to_state)
        """
        require_room((self._chain.size,) * 2, "reachable()", "Use hitting_probability(target).")
        coords = dict.fromkeys(_PAIR, self._labelling.labels)
        return xr.DataArray(self._structure.reachable(), coords, _PAIR, "reachable")

    def classes(self) -> list[list[Hashable]]:
        """The communicating classes, in the order of their first states.

        Returns
        -------
        list of lists of states
        """
        return [self._labelling.named(members) for members in groups(self._structure.class_of)]

    def closed_classes(self) -> list[list[Hashable]]:
        """The classes that cannot be left. Along `closed_class`, each goes by its first state.

        Returns
        -------
        list of lists of states
        """
        return [self._labelling.named(members) for members in self._structure.closed]

    def periods(self) -> xr.DataArray:
        """The gcd of each state's possible return times; 0 if it never returns.

        Returns
        -------
        DataArray, (state,)
        """
        coords = {"state": self._labelling.labels}
        return xr.DataArray(self._structure.periods.copy(), coords, "state", "period")

    @property
    def recurrent_states(self) -> list[Hashable]:
        """The states that the chain is certain to return to."""
        return self._labelling.named(self._structure.closed_class_of >= 0)

    @property
    def transient_states(self) -> list[Hashable]:
        """The states that the chain may never return to."""
        return self._labelling.named(self._structure.transient)

    @property
    def absorbing_states(self) -> list[Hashable]:
        """The states with no move to another."""
        return [members[0] for members in self.closed_classes() if len(members) == 1]

    @property
    def is_irreducible(self) -> bool:
        """Whether every state leads to every other."""
        return not self._structure.class_of.any()

    @property
    def converges(self) -> bool:
        """Whether every start tends to one distribution: there is one closed class, of period 1."""
        return self._structure.converges

    def canonical_form(self) -> Self:
        """The same chain with transient states first, then each closed class in turn.

        Returns
        -------
        TransitionMatrix
        """
        order = np.argsort(self._structure.closed_class_of, kind="stable")
        origins, targets = (order.argsort()[ends] for ends in self._structure.edges)
        labelling = Labelling(tuple(self._labelling.named(order)), self._labelling.lead)
        return self._of(self._chain.rebuilt(origins, targets, self._chain.weights), labelling)

    # The long run

    def _require_unique(self) -> None:
        if len(self._structure.closed) > 1:
            classes = [f"[{listing(members)}]" for members in self.closed_classes()[:8]]
            raise ValueError(
                f"The stationary distribution is not unique: there are "
                f"{len(self._structure.closed):,} closed classes, {', '.join(classes)}. Use "
                "stationary_by_class(), or limit() for the long run from each start."
            )

    def _by_class(self, name: str, values: np.ndarray, *dims: str) -> xr.DataArray:
        firsts = self._labelling.labels[[members[0] for members in self._structure.closed]]
        return self._wrap(name, values, *dims, closed_class=firsts)

    def stationary(self) -> xr.DataArray:
        """The one distribution that a step leaves unchanged; an error if there are several.

        Returns
        -------
        DataArray, (..., state)
        """
        self._require_unique()
        return self._wrap("stationary", self._chain.class_laws.copy(), "state")

    def stationary_by_class(self) -> xr.DataArray:
        """The stationary distribution of each closed class.

        Returns
        -------
        DataArray, (..., closed_class, state)
        """
        n = self._chain.room_for(len(self._structure.closed), self._chain.size)[1]
        members = self._structure.closed_class_of == np.arange(n)[:, None]
        laws = self._chain.class_laws[:, None] * members
        return self._by_class("stationary", laws, "closed_class", "state")

    def limit(self) -> xr.DataArray:
        """The limit of `power`, or its time average if that cycles.

        Returns
        -------
        DataArray, (..., from_state, to_state)
        """
        return self._wrap("limit", long_run.limit(self._chain), *_PAIR)

    def spectral_gap(self) -> xr.DataArray:
        """1 less the second largest modulus of an eigenvalue; 0 unless the chain `converges`.

        Returns
        -------
        DataArray, (...)
        """
        return self._wrap("spectral_gap", long_run.spectral_gap(self._chain))

    def relaxation_time(self) -> xr.DataArray:
        """1 over the spectral gap.

        Returns
        -------
        DataArray, (...)
        """
        return (1 / self.spectral_gap()).rename("relaxation_time")

    def mixing_time(self, distance: float = 0.25) -> xr.DataArray:
        """The fewest steps until every start is within total variation `distance` of the limit.

        Parameters
        ----------
        distance : float
            From 1e-12 up to 1.

        Returns
        -------
        DataArray, (...)
        """
        if not 1e-12 <= distance < 1:
            raise ValueError(f"distance must lie between 1e-12 and 1, not {distance!r}.")
        return self._wrap("mixing_time", long_run.mixing_time(self._chain, distance))

    def entropy_rate(self) -> xr.DataArray:
        """The stationary chain's entropy, in nats a step.

        Returns
        -------
        DataArray, (...)
        """
        self._require_unique()
        return self._wrap("entropy_rate", long_run.entropy_rate(self._chain))

    # Passage

    def hitting_probability(self, target: Selection = None) -> xr.DataArray:
        """The chance of ever reaching each state, or `target`.

        Parameters
        ----------
        target : state, list of states, or booleans over all states, optional
            The states to reach; by default each by itself.

        Returns
        -------
        DataArray, (..., from_state, to_state)
            The diagonal holds the chance of returning. For a `target` it is (..., from_state),
            and 1 for a start inside.
        """
        if target is None:
            return self._wrap("hitting_probability", passage.ever_reaching(self._chain), *_PAIR)
        goal = self._labelling.mask(target, "target")
        chances = passage.hitting_probability(self._chain, goal, np.zeros_like(goal))
        return self._wrap("hitting_probability", chances, "from_state")

    def committor(self, source: Selection, target: Selection) -> xr.DataArray:
        """The chance of reaching `target` before `source`.

        Parameters
        ----------
        source : state, list of states, or booleans over all states
            The states to avoid, none of which is in `target`.

        Returns
        -------
        DataArray, (..., from_state)
        """
        barred, goal = (
            self._labelling.mask(source, "source"),
            self._labelling.mask(target, "target"),
        )
        if (barred & goal).any():
            shared = listing(self._labelling.named(barred & goal))
            raise ValueError(f"source and target share {shared}. Keep each state in one of them.")
        chances = passage.hitting_probability(self._chain, goal, barred)
        return self._wrap("committor", chances, "from_state")

    def mean_passage_time(self, target: Selection = None) -> xr.DataArray:
        """Expected steps to each state, or to `target`.

        It is 0 from the target itself, and infinite where arrival is not certain. Its posterior
        mean can be infinite even where no draw is, so summarise it with `bm.quantiles`.

        Parameters
        ----------
        target : state, list of states, or booleans over all states, optional
            The states to reach; by default each by itself.

        Returns
        -------
        DataArray, (..., from_state, to_state)
            For a `target`, (..., from_state).
        """
        if target is None:
            return self._wrap("mean_passage_time", passage.all_passage_times(self._chain), *_PAIR)
        times = passage.time_to(self._chain, self._labelling.mask(target, "target"))
        return self._wrap("mean_passage_time", times, "from_state")

    def return_time(self) -> xr.DataArray:
        """Expected steps to come back; infinite for a transient state.

        Returns
        -------
        DataArray, (..., state)
        """
        with np.errstate(divide="ignore", over="ignore"):
            return self._wrap("return_time", 1 / self._chain.class_laws, "state")

    def passage_time_distribution(self, target: Selection, steps: int) -> xr.DataArray:
        """The chance of first being in `target` at step 0 to `steps`.

        Parameters
        ----------
        steps : int
            The last step to give.

        Returns
        -------
        DataArray, (..., from_state, step)
        """
        goal, steps = self._labelling.mask(target, "target"), whole_number(steps, "steps", least=0)
        chances = passage.time_distribution(self._chain, goal, steps)
        return self._wrap("probability", chances, "from_state", "step", step=np.arange(steps + 1))

    def fundamental_matrix(self) -> xr.DataArray:
        """Expected visits to each transient state from each, counting the start.

        Returns
        -------
        DataArray, (..., from_state, to_state)
            Over the transient states only.
        """
        coords = dict.fromkeys(_PAIR, self._labelling.labels[self._structure.transient])
        return self._wrap("visits", passage.fundamental_matrix(self._chain), *_PAIR, **coords)

    def absorption_probability(self) -> xr.DataArray:
        """The chance of ending in each closed class, which goes by its first state.

        Returns
        -------
        DataArray, (..., from_state, closed_class)
        """
        chances = passage.absorption_probability(self._chain)
        return self._by_class("absorption_probability", chances, "from_state", "closed_class")

    def absorption_time(self) -> xr.DataArray:
        """Expected steps until a closed class is entered.

        Returns
        -------
        DataArray, (..., from_state)
        """
        times = passage.time_to(self._chain, self._structure.closed_class_of >= 0)
        return self._wrap("absorption_time", times, "from_state")

    def absorption_time_variance(self) -> xr.DataArray:
        """The variance of the steps until a closed class is entered.

        Returns
        -------
        DataArray, (..., from_state)
        """
        variances = passage.time_variance(self._chain, self._structure.closed_class_of >= 0)
        return self._wrap("absorption_time_variance", variances, "from_state")

    # Detailed balance

    @property
    def is_reversible(self) -> bool:
        """Whether each closed class is in detailed balance, to rounding, in every draw."""
        return balance.is_reversible(self._chain)

    def balance_violation(self) -> xr.DataArray:
        """The share of stationary flow with no matching flow back: 0 if reversible, at most 1.

        Returns
        -------
        DataArray, (...)
        """
        return self._wrap("balance_violation", balance.violation(self._chain))

    def time_reversal(self) -> Self:
        """The stationary chain run backwards: ``pi[j] P[j, i] / pi[i]``.

        Returns
        -------
        TransitionMatrix
        """
        if len(self._structure.transient):
            raise ValueError(
                f"The states {listing(self.transient_states)} are transient, so the stationary "
                "chain never visits them and has no reversal there. Leave them out."
            )
        return self._of(balance.time_reversal(self._chain), self._labelling)
