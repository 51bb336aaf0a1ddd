"""The file format: a netCDF tree of ArviZ's groups, the data, and one JSON attribute."""

import io
import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..binding.counted import Tallied
from ..binding.likelihood import Likelihood
from ..binding.specification import bind
from ..components.formula import Formula
from ..data import Sequences, check_labels
from ..data.lazy import Counts
from ..data.limits import require_room
from ..data.rulers import normal_step
from ..data.weights import weight_column
from ..priors.defaults import Defaults, Floored, Standardised
from ..priors.dirichlet import Dirichlet
from ..priors.named import Named
from ..priors.pieced import ByState
from ..queries.posterior import drawn_values
from .files import FilePath, replacing
from .migration import defaults_of_format_1, from_format_1
from .serial import Note, from_json, pack, to_json, unpack

FORMAT = 2
_MOST_IN_RANGES = 1_000_000
_VERSION, _CONTENTS, _DATA = "bayesmarkov_format", "bayesmarkov", "/bayesmarkov_data"


def save(
    likelihood: Likelihood, keywords: Mapping[str, object], idata: xr.DataTree, path: FilePath
) -> None:
    model = likelihood.model
    try:
        drawn_values(model, idata)
        groups = {node.path: _packed(node.to_dataset(inherit=False)) for node in idata.subtree}
        groups[_DATA] = _packed_data(likelihood)
        contents = {
            "written_by": version("bayesmarkov"),
            "model": to_json(model.specification),
            "keywords": to_json(keywords),
            "defaults": to_json(replace(model.defaults, sealed=True)),
            "priors": {p.name: p.describe() for p in model.parameters},  # for people to read
            "groups": {name: notes for name, (_, notes) in groups.items()},
        }
        _parsed(text := json.dumps(contents))  # what load would refuse is refused now
        tree = xr.DataTree.from_dict({name: group for name, (group, _) in groups.items()})
        tree.attrs |= {_VERSION: FORMAT, _CONTENTS: text}
        # HDF5 crashes the process after a failed write, so it only ever writes to memory.
        tree.to_netcdf(memory := io.BytesIO(), engine="h5netcdf")
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(
            f"This fit cannot be saved to {path}: {error}. "
            "fit.idata.to_netcdf(path) keeps its draws."
        ) from None
    with replacing(path) as partial:
        partial.write_bytes(memory.getvalue())


def _readable(label: object) -> str:
    return str(label).encode(errors="replace").decode().replace("\0", "")


def _packed(group: xr.Dataset) -> tuple[xr.Dataset, Note]:
    variables, notes = {}, {}
    for name, variable in group.variables.items():
        indexed = name in group.indexes
        # NumPy would lose the zones and large integers of pandas' own types.
        array = variable.values if isinstance(variable.dtype, np.dtype) else variable.to_index()
        numbers, note = pack(array)
        attrs = {}
        if indexed and "labels" in note:
            # Other programs see the labels as text, and the note restores their types.
            note["codes"] = numbers.tolist()
            numbers = np.array([_readable(label) for label in array], object)
        elif "labels" in note:
            attrs["labels"] = json.dumps(note["labels"])
        variables[name] = variable.dims, numbers, attrs
        notes[name] = note | {"attrs": to_json(variable.attrs)}
    attrs = {
        k: x
        for k, x in group.attrs.items()
        if type(x) in (str, float) or (type(x) is int and abs(x) < 2**63)
    }
    packed = xr.Dataset(variables, attrs=attrs).set_coords(list(group.coords))
    return packed, {"variables": notes, "attrs": to_json(group.attrs)}


def _unpacked(group: xr.Dataset, notes: Note) -> xr.Dataset:
    variables = {}
    for name in group.variables:
        note = notes["variables"][name]
        numbers = np.array(note["codes"], int) if "codes" in note else group[name].values
        array = unpack(numbers, note)
        array = array if isinstance(array, np.ndarray) else pd.Index(array)  # keeps its type
        variables[name] = group[name].dims, array, from_json(note["attrs"], {})
    return xr.Dataset(variables, attrs=from_json(notes["attrs"], {})).set_coords(list(group.coords))


def _packed_data(likelihood: Likelihood) -> tuple[xr.Dataset, Note]:
    data = likelihood.data
    if isinstance(likelihood, Tallied):
        counts = likelihood.given
        arrays: dict[str, Any] = {"counts": counts.table, "longer": counts.longer}
        facts: dict[str, object] = {"states": likelihood.model.states}
    else:
        arrays = {name: getattr(data, name) for name in ("offsets", "names", "times", "rows")}
        arrays |= {f"column_{i}": column for i, column in enumerate(data.columns.values())}
        facts = {name: getattr(data, name) for name in ("spacing", "sources", "characters")}
        facts["keys"] = list(data.columns)
    variables, notes = {}, {}
    for name, array in arrays.items():
        if array is not None:
            numbers, notes[name] = pack(array)
            variables[name] = [f"{name}_{axis}" for axis in range(numbers.ndim)], numbers
    return xr.Dataset(variables), {"variables": notes, "facts": to_json(facts)}


def _unpacked_data(group: xr.Dataset, notes: Note) -> Sequences | Counts:
    arrays: dict[Hashable, Any] = {
        k: unpack(x.values, notes["variables"][k]) for k, x in group.items()
    }
    facts = from_json(notes["facts"], {})
    if "counts" in arrays:
        counts = Counts(arrays["counts"], facts["states"], arrays["longer"])
        _require_whole_counts(counts)
        return counts
    columns = {key: arrays[f"column_{i}"] for i, key in enumerate(facts.pop("keys"))}
    times = pd.Index(arrays["times"]) if "times" in arrays else None
    names = np.asarray(arrays["names"])
    data = Sequences(
        arrays["offsets"], names, times, columns=columns, rows=arrays.get("rows"), **facts
    )
    _require_whole(data)
    return data


def _require_whole(data: Sequences) -> None:
    """The kernels check no bounds, so every index and length is checked here."""
    offsets = data.offsets
    if offsets.dtype != np.int64 or offsets.ndim != 1 or offsets[0] or data.lengths.min() < 1:
        raise ValueError("the offsets of the sequences must rise from 0")
    if data.names.shape != data.lengths.shape:
        raise ValueError("the sequences and their names differ in number")
    by_step = [*data.columns.values(), *(x for x in (data.times, data.rows) if x is not None)]
    if {len(array) for array in by_step} != {data.n_steps}:
        raise ValueError("the columns and the sequences differ in length")
    if not isinstance(data.sources, dict) or not isinstance(data.characters, bool):
        raise ValueError("the facts about the data have the wrong types")
    if data.weights is not None:
        weight_column(data, data.weights, named=False)
    if data.spacing is not None:
        normal_step(data.spacing)


def _require_whole_counts(counts: Counts) -> None:
    n, table, longer = len(check_labels(counts.states, "states")), counts.table, counts.longer
    if table.shape != (n, n) or longer.shape[1:] != (4,):
        raise ValueError("the counts do not have the shape of their states")
    valid = all(((x >= 0) & (x < np.inf)).all() for x in (table, longer))
    if not valid or (longer[:, :2] >= n).any() or (longer[:, 2] < 1).any():
        raise ValueError("the counts are out of range")
    require_room((longer[:, 2].sum(),), "The gaps", "Count with a longer step.")


def _parsed(text: str) -> dict[str, Any]:
    """The JSON, unless its few characters stand for ranges that would fill the memory."""
    total = 0

    def counted(node: dict[str, object]) -> dict[str, object]:
        nonlocal total
        if isinstance(ends := node.get("range"), list):
            total += len(range(*ends))
        if total > _MOST_IN_RANGES:
            raise ValueError(f"its ranges hold more than {_MOST_IN_RANGES:,} numbers")
        return node

    return json.loads(text, object_hook=counted)


def read_saved(
    path: FilePath, specifications: Iterable[type]
) -> tuple[Likelihood, dict[str, Any], xr.DataTree]:
    """What `save` was given. It builds no class but priors and these `specifications`."""
    kinds = Defaults, Dirichlet, ByState, Floored, Formula, Named, Standardised, *specifications
    classes = {kind.__name__: kind for kind in kinds}
    tree = _opened(path)
    try:
        contents = _parsed(tree.attrs[_CONTENTS])
        if is_old := tree.attrs[_VERSION] == 1:
            contents = from_format_1(contents)
        notes = contents["groups"]
        data = _unpacked_data(tree[_DATA].to_dataset(inherit=False), notes.pop(_DATA))
        groups = {k: _unpacked(tree[k].to_dataset(inherit=False), x) for k, x in notes.items()}
        model, keywords = (from_json(contents[key], classes) for key in ("model", "keywords"))
        defaults = (
            defaults_of_format_1(model, data)
            if is_old
            else from_json(contents["defaults"], classes)
        )
        likelihood, idata = bind(model, data, defaults), xr.DataTree.from_dict(groups)
        drawn_values(likelihood.model, idata)
        likelihood.require_possible()
        saved = likelihood, dict(**keywords), idata
        for parameter in likelihood.model.parameters:
            parameter.describe()  # fails for a prior with an unknown name or wrong arguments
    except Warning:  # raised because the user's filters ask for it
        raise
    except Exception as error:  # changed contents can fail anywhere, and in any way
        raise ValueError(f"{path} is damaged, or was changed after saving: {error!r}") from None
    return saved


def _opened(path: FilePath) -> Any:
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        tree = xr.load_datatree(file, engine="h5netcdf", decode_times=False, phony_dims="sort")
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is truncated, damaged or not a netCDF file: {error}") from None
    number = tree.attrs.get(_VERSION)
    if not isinstance(number, int | np.integer) or number < 1 or _CONTENTS not in tree.attrs:
        raise ValueError(f"{path} was not written by fit.save. Open it with xarray.open_datatree.")
    if number > FORMAT:
        raise ValueError(
            f"{path} has format {number}, which is newer than this version of "
            f"bayesmarkov reads ({FORMAT}). Upgrade bayesmarkov."
        )
    return tree
