"""Signs of progress that appear only once work has lasted a moment."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from tqdm import tqdm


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
    return tqdm(desc=description, total=total, disable=not shown, unit=unit, delay=1, leave=False)
