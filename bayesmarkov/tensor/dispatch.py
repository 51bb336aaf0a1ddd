"""Attaching kernels to Ops on PyTensor's numba backend."""

import inspect
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from ..kernels.compiler import source_digest


def runs_on_numba(op_type: type) -> Callable[[Callable], None]:
    """Register a function from an Op to the Python function that numba compiles for it."""

    def register(implement: Callable) -> None:
        @register_funcify_and_cache_key(op_type)
        def funcify(op: Any, **_: Any) -> tuple[Callable, str]:
            # PyTensor's disk cache knows only this key, so it must change with the source.
            props = [getattr(op, name) for name in getattr(op, "__props__", ())]
            source = source_digest(Path(inspect.getfile(implement)))
            key = sha256(f"{op_type.__name__}{props}{source}".encode()).hexdigest()
            return numba_njit(implement(op)), key

    return register
