"""Relabelling and hidden states for the draws of a user's own PyMC model."""

import json
from collections.abc import Hashable, Iterable
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ..binding.pivot import Features
from ..binding.relabel import aligning_orders, sorted_by
from ..binding.symmetry import Symmetry, permuted
from ..data import Sequences, check_labels
from ..data.aligned import STATE_DIMS, coordinate
from ..data.limits import require_room, whole_number
from ..kernels.tables import Tables
from ..keywords import documented
from ..priors.parameter import Tensor
from .posterior import Seed, state_probabilities, step_coords
from .stream import Stream

if TYPE_CHECKING:
    import pymc as pm

_RECORD = "relabelling"


def relabel(
    idata: xr.DataTree, by: str | None = None, dims: Iterable[str] | None = None
) -> xr.DataTree:
    """A copy of `idata` with label switching undone in its posterior.

    Use it only if the priors treat all states alike. The group `relabelling` records each draw's
    permutation, for `hidden_states`.

    Parameters
    ----------
    idata : DataTree
        Draws, as `pymc.sample` returns them.
    by : variable name, optional
        States come out by the increasing mean of its first entry. By default it is the first
        variable with one dimension over states that is not a distribution over them.
    dims : names, optional
        Every dimension that runs over states, such as ``["mu_dim_0", "A_dim_0", "A_dim_1"]`` if
        the model names none. By default state, from_state and to_state.

    Returns
    -------
    DataTree
        With the dimensions of `idata`, and `relabelling` over (chain, draw, label).

    Examples
    --------
    >>> swapped = xr.Dataset({"mu": (("chain", "draw", "state"), [[[0.0, 5.0], [5.1, 0.1]]])})
    >>> relabel(xr.DataTree.from_dict({"posterior": swapped})).posterior["mu"].values
    array([[[0. , 5. ],
            [0.1, 5.1]]])
    """
    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    stated = dims is not None
    dims = [dim for dim in STATE_DIMS if dim in posterior.dims] if dims is None else dims
    dims = [dims] if isinstance(dims, str) else list(dims)
    sizes = {posterior.sizes.get(dim) for dim in dims}
    alike = [
        d for d, n in posterior.sizes.items() if n in sizes and d not in (*dims, "chain", "draw")
    ]
    if len(sizes) != 1 or None in sizes or (alike and not stated):
        raise ValueError(
            f"dims= must name all the posterior's dimensions over states, which have one length. "
            f"It names {dims}, and the posterior has {dict(posterior.sizes)}."
        )
    arrays = {str(k): x for k, x in posterior.items() if set(x.dims) & set(dims)}
    axes = {k: _state_axes(x, dims) for k, x in arrays.items()}
    values = {k: x.values.reshape(-1, *x.shape[2:]) for k, x in arrays.items()}
    own = [k for k in axes if axes[k].count("state") == 1]
    emitted = [k for k in own if not np.allclose(values[k].sum(1 + axes[k].index("state")), 1)]
    if by is not None and by not in list(axes):
        raise ValueError(f"by must be one of {list(axes)}, the variables over states, not {by!r}.")
    by = by or next(iter(emitted + own + list(axes)))
    symmetry = Symmetry(np.zeros(posterior.sizes[dims[0]]))
    orders = aligning_orders(Features.of(axes, values), symmetry, -1)
    orders = sorted_by(Features.of(axes, {by: values[by]}).own[..., 0], orders, symmetry)
    moved = permuted(values, axes, orders)
    result = idata.copy()
    result["posterior"] = posterior.assign(
        {k: x.copy(data=moved[k].reshape(x.shape)) for k, x in arrays.items()}
    )
    if _RECORD in idata:
        orders = np.take_along_axis(_recorded(idata, posterior)[0], orders, 1)
    record = xr.DataArray(
        orders.reshape(posterior.sizes["chain"], -1, orders.shape[1]),
        {dim: posterior[dim].values for dim in ("chain", "draw")},
        ("chain", "draw", "label"),
    )
    result[_RECORD] = xr.Dataset({"sampled_state": record}, attrs={"dims": json.dumps(dims)})
    return result


def _recorded(idata: xr.DataTree, posterior: xr.Dataset) -> tuple[np.ndarray, list[str]]:
    """The permutation (D, K) that `relabel` gave each draw, and the dimensions that it moved."""
    labels = {dim: posterior[dim].values for dim in ("chain", "draw")}
    orders = idata[_RECORD]["sampled_state"].sel(labels).transpose("chain", "draw", ...).values
    return orders.reshape(-1, orders.shape[-1]), json.loads(idata[_RECORD].attrs["dims"])


def _state_axes(array: xr.DataArray, dims: list[str]) -> tuple[str, ...]:
    return tuple("state" if dim in dims else "" for dim in array.dims[2:])


@documented()
def hidden_states(
    model: "pm.Model",
    idata: xr.DataTree,
    name: str | None = None,
    *,
    states: Iterable[Hashable] | None = None,
    draws: int = 200,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """The hidden states of a `HiddenMarkov` variable, or of a potential made with `hmm_logp`.

    Parameters
    ----------
    model : pymc.Model
        The model that was sampled.
    idata : DataTree
        Its draws, relabelled if the states are exchangeable.
    name : str, optional
        The variable or potential, if there are several.
    states : labels, optional
        By default the model's coordinate `state`, or 0 to K - 1.
    draws : int
        How many joint paths to draw.

    Returns
    -------
    Dataset
        `filtered` and `smoothed` (step, state), `viterbi` (step,) and `paths` (draw, step), as
        the methods of a fit give them.
    """
    import pytensor

    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    if missing := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise ValueError(
            f"idata has no draws of {missing}. Sample every free variable; for the result of "
            "HMM.fit, call its own smooth(), viterbi() or sample_paths()."
        )
    arrays = {rv.name: posterior[rv.name] for rv in model.free_RVs}
    free = {name: x.values.reshape(-1, *x.shape[2:]) for name, x in arrays.items()}
    orders = None
    if _RECORD in idata:
        # Variables with no dimension over states were not permuted, so the model is evaluated
        # under the labels that were sampled, and its tables are permuted instead.
        orders, dims = _recorded(idata, posterior)
        free = permuted(
            free, {k: _state_axes(x, dims) for k, x in arrays.items()}, orders.argsort()
        )
    observed = {rv: rv.type.filter_variable(_data_of(rv, model)) for rv in model.observed_RVs}
    inputs = [rv.type() for rv in model.free_RVs]
    graph = pytensor.graph.graph_replace(
        _likelihood_inputs(model, name),
        dict(zip(model.free_RVs, inputs, strict=True)) | observed,
        strict=False,
    )
    function = pytensor.function(
        inputs, graph, mode=pytensor.Mode("py", "fast_compile"), on_unused_input="ignore"
    )
    lock, n_draws = Lock(), posterior.sizes["chain"] * posterior.sizes["draw"]

    def tables_of(draw: int) -> Tables:
        with lock:  # a compiled function holds its own inputs
            tables = [np.array(x) for x in function(*(x[draw] for x in free.values()))]
        if orders is not None:
            for i in (0, 1, 3):
                tables[i] = tables[i][..., orders[draw]]
            tables[1] = tables[1][:, orders[draw]]
        return Tables(*map(np.ascontiguousarray, tables))

    first = tables_of(0)
    data, n = (
        Sequences(first.offsets, np.arange(len(first.offsets) - 1), None, None, {}),
        first.matrices.shape[1],
    )
    states = model.coords.get("state") if states is None else states
    states = check_labels(range(n) if states is None else states, "states")
    if len(states) != n:
        raise ValueError(f"states has {len(states)} labels, but the model has {n} states.")
    require_room((whole_number(draws, "draws"), data.n_steps), "The paths", "Ask for fewer draws.")

    def stream(picks: np.ndarray) -> Stream:
        entries = first.log_emission.size + first.matrices.size
        return Stream(
            lambda part: [*map(tables_of, picks[part])], len(picks), n, entries, data, progressbar
        )

    every, some = stream(np.arange(n_draws)), stream(np.arange(draws) * n_draws // draws)
    seed, labels = np.random.default_rng(random_seed).integers(2**63), coordinate(states)
    paths = some.over(
        lambda part: some.paths(part, np.random.default_rng([seed, part.start])), "Drawing"
    )
    found = {
        "filtered": state_probabilities(every.filtered(), data, states),
        "smoothed": state_probabilities(every.smoothed(), data, states),
        "viterbi": ("step", labels[every.best_path()]),
        "paths": (("draw", "step"), labels[np.concatenate([each for _, each in paths])]),
    }
    return xr.Dataset(found, step_coords(data))


def _data_of(rv: Tensor, model: "pm.Model") -> Tensor:
    return model.rvs_to_values[rv].astype(rv.dtype)


def _likelihood_inputs(model: "pm.Model", name: str | None) -> list[Tensor]:
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.graph.traversal import ancestors

    from ..tensor.distribution import HiddenMarkovRV
    from ..tensor.likelihood import ScanLikelihood

    terms = {x.name: x for x in model.potentials if getattr(x.tag, "has_hidden_states", True)} | {
        rv.name: pm.logp(rv, model.rvs_to_values[rv])
        for rv in model.observed_RVs
        if isinstance(rv.owner.op, HiddenMarkovRV)
    }
    found = {
        key: x.owner.inputs
        for key, term in terms.items()
        for x in ancestors([term])
        if x.owner and isinstance(x.owner.op, ScanLikelihood)
    }
    if name not in found and (name is not None or len(found) != 1):
        raise ValueError(
            f"name must be an observed HiddenMarkov variable, or a potential made with hmm_logp. "
            f"The model has {list(found)}."
        )
    name = name or next(iter(found))
    tables = list(found[name])
    # A model from build() sums over distinct sequences only, and keeps all steps aside.
    if steps := getattr(terms[name].tag, "steps", None):
        tables[2], tables[4], tables[5] = (pt.as_tensor(x) for x in steps)
    return tables
