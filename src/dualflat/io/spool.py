"""Pieces that were costly to make, kept in memory while they are few and on disk after that."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

_IN_MEMORY = 1 << 28  # bytes


class Spool:
    """The file has no name, so nothing else can write to it and no crash leaves it behind."""

    def __init__(self, in_memory: int = _IN_MEMORY) -> None:
        self._room = in_memory
        self._held: list[Any] = []
        self._offsets: list[int] = []
        self._file: IO[bytes] | None = None

    def append(self, item: Any, size: int) -> None:
        self._room -= size
        if self._room >= 0:
            self._held.append(item)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._offsets.append(self._file.seek(0, 2))
        pickle.dump(item, self._file, protocol=5)

    def __iter__(self) -> Iterator[Any]:
        yield from self._held
        for offset in self._offsets:
            assert self._file is not None
            self._file.seek(offset)
            yield pickle.load(self._file)
