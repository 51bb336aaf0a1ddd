"""The file format: a netCDF tree of ArviZ's groups, the data, and one JSON attribute."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Sequences
from ..data.lazy import Counts
from ..inference.problem import Problem
from .files import replacing
from .serial import from_json, pack, to_json, unpack

FORMAT = 1
_VERSION, _CONTENTS, _DATA = "bayesmarkov_format", "bayesmarkov", "/bayesmarkov_data"


class Saved(NamedTuple):
    model: Any
    keywords: dict[str, Any]
    data: Sequences | Counts
    idata: xr.DataTree


def save(
    model: Any, keywords: dict[str, Any], problem: Problem, idata: xr.DataTree, path: Any
) -> None:
    try:
        groups = {node.path: _packed(node.to_dataset(inherit=False)) for node in idata.subtree}
        groups[_DATA] = _packed_data(problem)
        contents = {
            "written_by": version("bayesmarkov"),
            "model": to_json(model),
            "keywords": to_json(keywords),
            "priors": {p.name: p.describe() for p in problem.process.parameters},
            "groups": {name: notes for name, (_, notes) in groups.items()},
        }
    except ValueError as error:
        raise ValueError(
            f"This fit cannot be saved to {path}: {error}. "
            "fit.idata.to_netcdf(path) keeps its draws."
        ) from None
    tree = xr.DataTree.from_dict({name: group for name, (group, _) in groups.items()})
    tree.attrs |= {_VERSION: FORMAT, _CONTENTS: json.dumps(contents)}
    with replacing(path) as partial:
        tree.to_netcdf(partial, engine="h5netcdf")


def _readable(label: Any) -> str:
    return str(label).encode(errors="replace").decode().replace("\0", "")


def _packed(group: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any]]:
    variables, notes = {}, {}
    for name, variable in group.variables.items():
        indexed = name in group.indexes
        numbers, note = pack(variable.values if indexed else variable.data)
        attrs = {}
        if indexed and "labels" in note:
            # Other programs see the labels as text, and the note restores their types.
            note["codes"] = numbers.tolist()
            numbers = np.array([_readable(label) for label in variable.values], object)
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


def _unpacked(group: xr.Dataset, notes: dict[str, Any]) -> xr.Dataset:
    variables = {}
    for name, note in notes["variables"].items():
        numbers = np.array(note["codes"], int) if "codes" in note else group[name].values
        variables[name] = group[name].dims, unpack(numbers, note), from_json(note["attrs"], {})
    return xr.Dataset(variables, attrs=from_json(notes["attrs"], {})).set_coords(list(group.coords))


def _packed_data(problem: Problem) -> tuple[xr.Dataset, dict[str, Any]]:
    data = problem.data
    if data is None:
        counts: Any = problem.given_counts
        arrays: dict[str, Any] = {"counts": counts.table, "longer": counts.longer}
        facts: dict[str, Any] = {"states": problem.process.states}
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


def _unpacked_data(group: xr.Dataset, notes: dict[str, Any]) -> Any:
    arrays = {name: unpack(group[name].values, note) for name, note in notes["variables"].items()}
    facts = from_json(notes["facts"], {})
    if "counts" in arrays:
        return Counts(arrays["counts"], facts["states"], arrays["longer"])
    columns = {key: arrays[f"column_{i}"] for i, key in enumerate(facts.pop("keys"))}
    times = pd.Index(arrays["times"]) if "times" in arrays else None
    names = np.asarray(arrays["names"])
    return Sequences(
        arrays["offsets"], names, times, columns=columns, rows=arrays.get("rows"), **facts
    )


def read_saved(path: Any, classes: Mapping[str, type]) -> Saved:
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        tree: Any = xr.load_datatree(file, engine="h5netcdf", decode_times=False, phony_dims="sort")
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is truncated, damaged or not a netCDF file: {error}") from None
    if _VERSION not in tree.attrs or _CONTENTS not in tree.attrs:
        raise ValueError(f"{path} was not written by fit.save. Open it with xarray.open_datatree.")
    if tree.attrs[_VERSION] != FORMAT:
        raise ValueError(
            f"{path} has format {tree.attrs[_VERSION]}, which is newer than this version of "
            f"bayesmarkov reads ({FORMAT}). Upgrade bayesmarkov."
        )
    try:
        contents = json.loads(tree.attrs[_CONTENTS])
        notes = contents["groups"]
        data = _unpacked_data(tree[_DATA].to_dataset(inherit=False), notes.pop(_DATA))
        groups = {k: _unpacked(tree[k].to_dataset(inherit=False), x) for k, x in notes.items()}
        model, keywords = (from_json(contents[key], classes) for key in ("model", "keywords"))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or was changed after saving: {error!r}") from None
    return Saved(model, keywords, data, xr.DataTree.from_dict(groups))
