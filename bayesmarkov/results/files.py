"""Writing a file so that a failure leaves the old one whole."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A new file beside `path`, which takes its place and its permissions once it is complete."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ValueError(f"Cannot write {path}: give a file's name in a folder that exists.")
    old = target.stat() if target.exists() else None
    partial = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        mode = 0o666 if old is None else old.st_mode & stat.S_IRUSR | stat.S_IWUSR
        partial.touch(mode, exist_ok=False)
        yield partial
        with partial.open("ab") as file:
            os.fsync(file.fileno())
        if old is not None:
            _copy_permissions(old, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    new, mode = path.stat(), stat.S_IMODE(old.st_mode)
    if new.st_gid != old.st_gid:
        try:
            os.chown(path, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # those rights were given to another group
    if stat.S_IMODE(new.st_mode) != mode:  # some file systems refuse any chmod
        path.chmod(mode)
