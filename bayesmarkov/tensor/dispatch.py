"""Attaching kernels to Ops on PyTensor's numba backend."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key


@cache
def _source_digest() -> str:
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("kernels/*.py"), *package.glob("tensor/*.py")])
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def runs_on_numba(op_type: type) -> Callable[[Callable], None]:
    """Register a function from an Op to the Python function that numba compiles for it."""

    def register(implement: Callable) -> None:
        @register_funcify_and_cache_key(op_type)
        def funcify(op: Any, **_: Any) -> tuple[Callable, str]:
            # PyTensor's disk cache knows only this key, so it must change with the source.
            props = [getattr(op, name) for name in getattr(op, "__props__", ())]
            key = sha256(f"{op_type.__name__}{props}{_source_digest()}".encode()).hexdigest()
            return numba_njit(implement(op)), key

    return register
