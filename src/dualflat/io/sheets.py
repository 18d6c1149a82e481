"""A table file, with each column read as what all of its rows show it to be."""

import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dualflat.io import columns, formats, header
from dualflat.io.atomic import PathLike
from dualflat.io.columns import Reading, Tally
from dualflat.io.numerals import BLANKS
from dualflat.io.pieces import Dialect, Piece
from dualflat.io.spool import Spool
from dualflat.io.words import GAP_WORDS
from dualflat.numeric.arrays import Array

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
        return self.pieces(self.names)

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        """With at least these columns."""
        return iter(self._spool) if self.file.is_text else self._pieces(names)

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
        self,
        names: Sequence[str],
        text: Collection[str] = (),
        known: Mapping[str, Collection[Any] | None] = {},
    ) -> None:
        """Settle how these columns are read. Those in `text` are never numbers. For a column that a
        model was fitted to, `known` has its categories, or None if it was numbers."""
        for name in (name for name in names if name not in self._readings):
            tally, levels = self._tallies[name], known.get(name) or ()
            is_text = name in text or bool(levels)
            decimal = self._decimal_for(
                name, None if not is_text and name not in known else not is_text
            )
            is_merged = decimal is None and not self._dialect.keep_case and not levels
            spellings = columns.usual_spellings(tally.words) if is_merged else {}
            literal = GAP_WORDS.intersection([*self._dialect.not_missing, *levels])
            self._readings[name] = reading = Reading(decimal, tally.missing, spellings, literal)
            self.notices += columns.notices(tally, reading)

    def reading(self, name: str) -> Reading:
        return self._readings[name]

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
        """Text as numbers, if it is plain whole ones or has been read as numbers with no strays."""
        tally, reading = self._tallies[name], self._readings.get(name)
        if tally.n_words or not tally.numbers:
            return cells
        if tally.integers == tally.numbers and not tally.missing:
            trimmed = pc.utf8_ltrim(pc.utf8_trim_whitespace(cells), "'")
            return pc.if_else(pc.is_in(trimmed, pa.array(BLANKS)), None, trimmed).cast(pa.int64())
        return (
            cells if reading is None or reading.decimal is None else Reading(reading.decimal)(cells)
        )

    def values(self, cells: pa.RecordBatch, names: Sequence[str]) -> pa.Table:
        """Some columns of a piece, which `read` has settled."""
        return _converted({name: self._readings[name] for name in names}, cells)

    def row_groups(self, names: Sequence[str]) -> list[tuple[Callable[[], pa.Table], str, int]]:
        """`parquet.row_groups`, of the values."""
        from dualflat.io import parquet

        titles = [self.file.titles[self.names.index(name)] for name in names]
        readings = {name: self._readings[name] for name in names}
        groups = parquet.row_groups(self.file.files, titles)
        return [(partial(_read, readings, read), file, start) for read, file, start in groups]

    def table(self, names: Sequence[str], rows: Array | None = None) -> pa.Table:
        """The values of all the rows, or of those with these sorted numbers."""
        if rows is not None:
            parts = []
            for cells, _, _, start in self.pieces(names):
                own = rows[slice(*rows.searchsorted([start, start + len(cells)]))] - start
                parts.append(self.values(cells.take(own), names))
            return pa.concat_tables(parts)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pa.concat_tables(
                pool.map(lambda piece: self.values(piece.cells, names), self.pieces(names))
            )

    @cached_property
    def _marks(self) -> Counter[str]:
        return sum((t.marks for t in self._tallies.values() if t.is_numeric), Counter[str]())

    def _decimal_for(self, name: str, must_be_numbers: bool | None) -> str | None:
        """None for a column that is not numbers."""
        tally, kind = self._tallies[name], self._types[name]
        if not pa.types.is_string(kind):
            tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
            if any(test(kind) for test in tests) or (must_be_numbers and pa.types.is_boolean(kind)):
                return "."
        elif (
            tally.has_strays_at_most
            if must_be_numbers
            else must_be_numbers is None and tally.is_numeric
        ):
            given = self._dialect.decimal or self.file.decimal
            if decimal := given or columns.decimal_mark(tally, self._marks, self.file.separator):
                return decimal
            raise ValueError(f"{self.name} {columns.doubt(tally)}")
        if must_be_numbers:
            row, word = tally.first_word or (0, kind)
            raise ValueError(
                f"{self.name} needs numbers in {name!r}, and row {row + 1} has {str(word)!r:.40}"
            )
        return None

    def _pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        row, places = 0, [[self.names.index(name) for name in names]] if self.file.files else []
        for piece in self.file.pieces(*places):
            if len(piece.cells):
                yield piece._replace(
                    cells=piece.cells.rename_columns(names if places else self.names), row=row
                )
                row += len(piece.cells)

    def _survey(self, missing: Missing) -> None:
        words: dict[Any, list[str]] = {name: [*missing.get(None, ())] for name in self.names}
        for name in filter(None, missing):
            if (own := self.find(name)) is None:
                raise ValueError(self._lacks([name]))
            words[own] += missing[name]
        self._tallies = {name: Tally(name, tuple(words[name])) for name in self.names}

        self._types = dict.fromkeys(self.names, pa.string())
        if not self.file.is_text and (first := next(self._pieces(self.names), None)):
            self._types = {
                name: columns.as_plain(first.cells[name][:0]).type for name in self.names
            }
        text = [name for name in self.names if pa.types.is_string(self._types[name])]

        def count(cells: pa.RecordBatch) -> None:
            for name in text:
                self._tallies[name].add(columns.as_plain(cells[name]))

        with ThreadPoolExecutor(1) as pool:  # counts one piece while the next is being split
            counting = None
            for piece in self._pieces(text):
                if counting is not None:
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


def _converted(readings: dict[str, Reading], cells: pa.RecordBatch) -> pa.Table:
    return pa.table({name: reading(cells[name]) for name, reading in readings.items()})


def _read(readings: dict[str, Reading], read: Callable[[], pa.Table]) -> pa.Table:
    return _converted(
        readings, read().rename_columns(list(readings)).combine_chunks().to_batches()[0]
    )
