"""Signs of progress that appear only once work has lasted a moment."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock, Timer

from tqdm import tqdm


class _Bar(tqdm):
    """tqdm's own lock is one between processes, and would start a process to look after it."""


_Bar.set_lock(RLock())


@contextmanager
def notice_if_slow(message: str, shown: bool, seconds: float = 3.0) -> Iterator[None]:
    timer = Timer(seconds, print, [message], {"file": sys.stderr, "flush": True})
    if shown:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def progress(description: str, total: int | None, shown: bool, unit: str = "draw") -> tqdm:
    return _Bar(desc=description, total=total, disable=not shown, unit=unit, delay=1, leave=False)
