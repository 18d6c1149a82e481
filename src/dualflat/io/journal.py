"""Checkpoints. A fit is deterministic, so it resumes by running again with its passes recalled."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from dualflat.io import archive
from dualflat.io.atomic import PathLike

_LOCK = "dualflat.lock"
_OURS = re.compile(r"\.?(fit|[0-9a-f]{32})\.checkpoint(\.[0-9a-f]{8}\.part)?")


@contextmanager
def reserved(folder: PathLike | None) -> Iterator[None]:
    """Keep other fits out of a checkpoint's folder, and clear it if this one ends well.

    The lock is the operating system's, so a fit that is killed leaves none behind.
    """
    if folder is None:
        yield
        return
    if not isinstance(folder, str | os.PathLike) or Path(folder).is_file():
        raise ValueError(f"checkpoint must be the path of a folder, not {folder!r}")
    from filelock import FileLock, Timeout

    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"another fit is using the checkpoint {folder}; wait for it, or name another folder"
        ) from None
    with lock:
        yield
        for path in sorted(folder.iterdir(), key=lambda path: path.stem == "fit"):
            if _OURS.fullmatch(path.name):
                path.unlink()
        with suppress(OSError):  # Windows removes it on release, and not before
            (folder / _LOCK).unlink()
    with suppress(OSError):  # the user keeps something else there
        folder.rmdir()


class Journal:
    """A folder with a file for each finished pass, named after what went into it."""

    def __init__(self, folder: PathLike, mark: int) -> None:
        """`mark` is a checksum of the rows."""
        self._folder, first = Path(folder), Path(folder, "fit.checkpoint")
        if not first.exists():
            archive.write(first, mark)
        if archive.read(first) != mark:
            raise ValueError(
                f"the checkpoint {folder} is of a fit to other rows; delete it, or name another"
            )

    def recall(self, key: tuple[Any, ...]) -> Any:
        path = self._path(key)
        return archive.read(path) if path.exists() else None

    def note(self, key: tuple[Any, ...], value: Any) -> None:
        archive.write(self._path(key), value)

    def _path(self, key: tuple[Any, ...]) -> Path:
        digest = hashlib.sha256()
        for part in key:
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return self._folder / f"{digest.hexdigest()[:32]}.checkpoint"
