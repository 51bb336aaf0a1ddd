"""Progress bars that appear only once work has lasted a moment."""

from tqdm import tqdm


def progress(description: str, total: int | None, shown: bool, unit: str = "draw") -> tqdm:
    return tqdm(desc=description, total=total, disable=not shown, unit=unit, delay=1, leave=False)
