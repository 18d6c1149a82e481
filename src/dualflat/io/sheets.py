"""A table file, with each column read as what all of its rows show it to be."""

import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from dualflat.io import columns, formats, header
from dualflat.io.atomic import PathLike
from dualflat.io.columns import Reading, Tally
from dualflat.io.formats import Dialect, Piece
from dualflat.io.spool import Spool

Missing = Mapping[str | None, Sequence[str]]  # words for a gap, by column; None is every column


class Sheet:
    """Iterating gives the rows as they were written, and `values` makes sense of them.

    Text is split once, and spooled to a temporary file if it is large. "-" is standard input.
    """

    def __init__(
        self,
        path: PathLike,
        dialect: Dialect = Dialect(),  # noqa: B008
        missing: Missing | None = None,
    ) -> None:
        self.name = "standard input" if path == "-" else str(path)
        self._dialect, file = dialect, self._seekable(path)
        self._readings: dict[str, Reading] = {}
        try:
            self.file = formats.opened(file, self.name, dialect)
            self.names, self.notices = header.names_of(self.file.titles), self.file.notices
            self._spool, self._tallies, self.n_rows = Spool(), dict[str, Tally](), 0
            self._survey(missing or {})
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is in another encoding; pass --encoding ({error})"
            ) from None
        except (pa.ArrowException, OSError, EOFError) as error:
            if getattr(error, "filename", None):
                raise
            raise ValueError(f"{self.name} cannot be read: {error}") from None
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._spool) if self.file.is_text else self._pieces()

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it in case or spacing."""
        key = " ".join(name.split()).casefold()
        alike = [own for own in self.names if own.casefold() == key]
        return name if name in self.names else alike[0] if len(alike) == 1 else None

    def named(self, names: Sequence[str]) -> list[str]:
        """`find` for columns that must be there."""
        found = [self.find(name) for name in names]
        if lacking := [name for name, own in zip(names, found, strict=True) if own is None]:
            raise ValueError(f"{self.name} {self._lacks(lacking)}")
        return list(filter(None, found))

    def read(
        self, names: Sequence[str], text: Collection[str] = (), numbers: Collection[str] = ()
    ) -> None:
        """Settle how these columns are read. Those in `text` or `numbers` are known to be so."""
        for name in names:
            tally, kind, decimal = self._tallies[name], self._types[name], None
            if not pa.types.is_string(kind):
                tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
                decimal = "." if name in numbers or any(test(kind) for test in tests) else None
            elif name in numbers or (name not in text and tally.is_numeric):
                decimal = self._decimal_of(tally)
                if decimal is None:
                    raise ValueError(f"{self.name} {columns.doubt(tally)}")
            is_merged = decimal is None and not self._dialect.keep_case
            spellings = columns.usual_spellings(tally.words) if is_merged else {}
            self._readings[name] = reading = Reading(decimal, tally.missing, spellings)
            self.notices += columns.notices(tally, reading)

    def is_numeric(self, name: str) -> bool:
        return self._readings[name].decimal is not None

    @property
    def decimal(self) -> str:
        """The mark that new numbers need, to read like the old."""
        return self._dialect.decimal or ("," if self._marks[","] > self._marks["."] else ".")

    def placeholders(self, names: Sequence[str]) -> dict[str, list[str | float]]:
        """The user's words for a gap, as these columns' values would have them."""
        readings = {name: self._readings[name] for name in names}
        return {name: own.placeholders() for name, own in readings.items() if own.missing}

    def typed(self, name: str, cells: pa.Array) -> pa.Array:
        """Text as numbers, if that loses nothing."""
        tally = self._tallies[name]
        is_kept = tally.n_words or tally.is_long or not tally.is_numeric
        decimal = None if is_kept else self._decimal_of(tally)
        return cells if decimal is None else Reading(decimal)(cells)

    def values(self, cells: pa.RecordBatch, names: Sequence[str]) -> pa.Table:
        """Some columns of a piece, which `read` has settled."""
        return pa.table({name: self._readings[name](_plain(cells[name])) for name in names})

    def table(self, names: Sequence[str]) -> pa.Table:
        """The same for all the rows."""
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pa.concat_tables(pool.map(lambda piece: self.values(piece.cells, names), self))

    @cached_property
    def _marks(self) -> Counter[str]:
        return sum((t.marks for t in self._tallies.values() if t.is_numeric), Counter[str]())

    def _decimal_of(self, tally: Tally) -> str | None:
        given = self._dialect.decimal or self.file.decimal
        return given or columns.decimal_mark(tally, self._marks, self.file.separator)

    def _pieces(self) -> Iterator[Piece]:
        row = 0
        for piece in self.file.pieces():
            if len(piece.cells):
                yield piece._replace(cells=piece.cells.rename_columns(self.names), row=row)
                row += len(piece.cells)

    def _survey(self, missing: Missing) -> None:
        words: dict[Any, list[str]] = {name: [*missing.get(None, ())] for name in self.names}
        for name in filter(None, missing):
            if (own := self.find(name)) is None:
                raise ValueError(self._lacks([name]))
            words[own] += missing[name]
        self._tallies = {name: Tally(name, tuple(words[name])) for name in self.names}

        def count(cells: pa.RecordBatch) -> None:
            for name, tally in self._tallies.items():
                if pa.types.is_string(self._types[name]):
                    tally.add(_plain(cells[name]))

        with ThreadPoolExecutor(1) as pool:  # counts one piece while the next is being split
            counting = None
            for piece in self._pieces():
                if counting is None:
                    self._types = {name: _plain(piece.cells[name][:0]).type for name in self.names}
                else:
                    counting.result()
                counting = pool.submit(count, piece.cells)
                self.n_rows += len(piece.cells)
                if self.file.is_text:
                    self._spool.append(piece, piece.cells.nbytes)
            if counting is not None:
                counting.result()
        if not self.n_rows:
            raise ValueError("has a header and no rows")

    def _lacks(self, names: list[str]) -> str:
        shown = ", ".join(map(repr, self.names[:20])) + (", …" if len(self.names) > 20 else "")
        return f"lacks the column(s) {', '.join(map(repr, names))}; it has {shown}"

    def _seekable(self, path: PathLike) -> Path:
        """A pipe is copied to a file, since every format is looked at before it is read."""
        if path != "-" and not (Path(path).is_fifo() or Path(path).is_char_device()):
            return Path(path)
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, True)
        with open(copy := Path(folder, "input"), "wb") as file:
            if path == "-":
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with open(path, "rb") as pipe:
                    shutil.copyfileobj(pipe, file)
        return copy


def _plain(cells: pa.Array) -> pa.Array:
    """Arrow's several kinds of text as one."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_text = cells.type in (pa.large_string(), pa.string_view(), pa.null())
    return cells.cast(pa.string()) if is_text else cells
