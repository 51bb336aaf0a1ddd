"""Attaching kernels to Ops on PyTensor's numba backend."""

import inspect
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import pytensor.tensor as pt
from pytensor.graph import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from ..kernels.compiler import source_digest

type Shapes = Sequence[tuple[TensorVariable, ...]]
"""The symbolic shape of each input of an Op, or of each output."""

type Storage = list[list[object]]
"""A list of one item for each output of an Op, in which `perform` puts its value."""

type TensorLike = pt.TensorLike
"""Numbers or a tensor. As an alias of this kind, `help` shows it by name."""

type Variables = Sequence[TensorVariable]


def runs_on_numba(op_type: type) -> Callable[[Callable], None]:
    """Register a function from an Op to the Python function that numba compiles for it."""

    def register(implement: Callable) -> None:
        @register_funcify_and_cache_key(op_type)
        def funcify(op: Op, **_: object) -> tuple[Callable, str]:
            # PyTensor's disk cache knows only this key, so it must change with the source.
            props = [getattr(op, name) for name in getattr(op, "__props__", ())]
            source = source_digest(Path(inspect.getfile(implement)))
            key = sha256(f"{op_type.__name__}{props}{source}".encode()).hexdigest()
            return numba_njit(implement(op)), key

    return register
