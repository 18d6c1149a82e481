"""A table file, as pieces that know what all of its rows hold."""

import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.data.contents import Contents, usual_mark
from dualflat.data.dialect import Dialect
from dualflat.data.files import endings, formats, header
from dualflat.data.files.pieces import MOST_CELL
from dualflat.data.learning import given_field
from dualflat.data.schema import Mapper
from dualflat.data.tables import Survey, Table, of_arrow
from dualflat.data.tally import Tally
from dualflat.data.text import is_text
from dualflat.data.words import find_name
from dualflat.io.atomic import PathLike
from dualflat.io.spool import Spool
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import (
    DataWarning,
    InputError,
    Message,
    Option,
    Place,
    message_of,
    row_number,
)
from dualflat.numeric.warnings import warn


class Piece(NamedTuple):
    table: Table
    file: str
    rows: Any  # the number of its first row in that file, or an array of each row's
    kept: Array | None = (
        None  # those of the rows that are not empty or subtotals, unless that is all
    )
    filled: Table | None = None  # those rows

    def without_empty_rows(self) -> "Piece":
        return self if self.filled is None else Piece(self.filled, self.file, self.rows + self.kept)


class Sheet:
    """Text is split once, and spooled to a temporary file if it is large. "-" is standard input.

    Attributes
    ----------
    names, features : list of str
        All of the columns, and those that are not an index.
    n_rows, n_empty : int
        The rows that have a cell, and those that have none.
    """

    def __init__(self, path: PathLike, dialect: Dialect = Dialect(), mapper: Mapper = map) -> None:  # noqa: B008
        self.name = "standard input" if path == "-" else str(path)
        self._spool, self._tallies, self._mapper = Spool(), dict[str, Tally](), mapper
        self.n_rows = self.n_empty = 0
        try:
            self.file = formats.opened(self._seekable(path), dialect)
            self.names = header.names_of(self.file.titles)
            self.features = [x for i, x in enumerate(self.names) if i not in self.file.index]
            self.dialect = self._with_own_names(dialect)
            self.survey = self._surveyed()
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is in another encoding; pass ", Option("encoding"), f" ({error})"
            ) from None
        except (pa.ArrowException, OSError, EOFError) as error:
            if getattr(error, "filename", None):
                raise
            raise InputError(f"{self.name} cannot be read: {error}", file=self.name) from None
        except ValueError as error:
            raise InputError(f"{self.name} ", message_of(error), file=self.name) from None
        for notice in self.file.notices:
            warn(DataWarning(f"{self.name}: ", notice, file=self.name))

    def pieces(self, names: Sequence[str] | None = None) -> Iterator[Piece]:
        """With these columns, or all, and with the empty rows."""
        places = None if names is None else [self.names.index(name) for name in names]

        def known(table: Table) -> Table:
            table = replace(table, survey=self.survey)
            return table if places is None or self.file.parts else table.select(places)

        for piece in self._spool if self.file.is_typed_by_hand else self._pieces(places):
            yield piece._replace(
                table=known(piece.table), filled=piece.filled and known(piece.filled)
            )

    def filled_pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        pieces = (piece.without_empty_rows() for piece in self.pieces(names))
        return (piece for piece in pieces if piece.table.n_rows)

    def tell_of_empty_rows(self) -> None:
        if self.n_empty:
            warn(
                DataWarning(
                    f"{self.name}: the fit skips {self.n_empty:,} empty row(s)", file=self.name
                )
            )

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it in case or spacing."""
        place = find_name(name, self.names)
        return None if place is None else self.names[place]

    def named(self, names: Sequence[str]) -> list[str]:
        """`find` for columns that must be there."""
        try:
            return self._named(names)
        except ValueError as error:
            raise InputError(f"{self.name} ", message_of(error), file=self.name) from None

    def row_groups(self, names: Sequence[str]) -> Iterator[tuple[Callable[[], Table], str, int]]:
        """For each of Parquet's, a function that reads it in any process that sees the same files;
        and its file and first row."""
        schema = pa.schema([self.file.metadata.field(self.names.index(name)) for name in names])
        for part in self.file.parts:
            anywhere = part._replace(path=str(Path(part.path).resolve()))
            read = partial(_row_group, anywhere, schema, list(names), self.dialect, self.survey)
            for group, size in enumerate(part.group_sizes):
                if size:
                    yield partial(read, group), part.path, sum(part.group_sizes[:group])

    def _named(self, names: Sequence[str]) -> list[str]:
        found = [self.find(name) for name in names]
        if lacking := [name for name, own in zip(names, found, strict=True) if own is None]:
            shown = ", ".join(map(repr, self.names[:20])) + (", …" if len(self.names) > 20 else "")
            raise ValueError(f"lacks the column(s) {', '.join(map(repr, lacking))}; it has {shown}")
        return list(filter(None, found))

    def _with_own_names(self, dialect: Dialect) -> Dialect:
        missing: dict[str | None, tuple[str, ...]] = {}
        for name, words in dialect.missing.items():
            own = None if name is None else self._named([name])[0]
            missing[own] = (*missing.get(own, ()), *words)
        return replace(dialect, missing=missing)

    def _pieces(self, places: Sequence[int] | None = None) -> Iterator[Piece]:
        is_narrow = places is not None and bool(self.file.parts)
        names = [self.names[place] for place in places or ()] if is_narrow else self.names
        start, last = 0, None
        batches: Any = self.file.batches(places) if is_narrow else self.file.batches()
        for batch, file in endings.long_last(batches) if self.file.is_typed_by_hand else batches:
            start, last = start if file == last else 0, file
            if len(batch):
                batch = batch.rename_columns(names) if names else batch
                yield self._piece(batch, file or self.name, start)
            start += len(batch)

    def _piece(self, batch: pa.RecordBatch, file: str, start: int) -> Piece:
        kept = endings.filled_rows(batch) if self.file.is_typed_by_hand else None
        filled = None if kept is None else _table(batch.take(kept), self.dialect)
        return Piece(_table(batch, self.dialect), file, start, kept, filled)

    def _surveyed(self) -> Survey:
        places = None
        if self.file.parts:
            places = [i for i, kind in enumerate(self.file.metadata.types) if is_text(kind)]
        pieces = self._pieces(places)
        piece, first = next(pieces, None), None
        following = next(pieces, None)
        while piece is not None:
            own = self._without_ending(piece) if following is None else piece
            first = first or own.table
            piece, following = following, self._add(own, partial(next, pieces, None))
        if first is None or not self.n_rows:
            raise ValueError("has a header and no rows")
        columns = [
            Contents(tally, given_field(first, name, name), self.dialect)
            for name, tally in self._tallies.items()
        ]
        return Survey(self._tallies, self.file.separator, usual_mark(columns, self.file.separator))

    def _add(self, piece: Piece, meanwhile: Callable[[], Any]) -> Any:
        """Tally a piece, while another thread splits a later one."""
        table, _, rows, *_ = piece.without_empty_rows()
        counted = [
            place
            for place, kind in enumerate(table.native.schema.types)
            if table.n_rows and (self.file.is_typed_by_hand or is_text(kind))
        ]
        jobs = [meanwhile, *(partial(_tally, table, place, rows) for place in counted)]
        result, *tallies = self._mapper(lambda job: job(), jobs)
        for place, tally in zip(counted, tallies, strict=True):
            name = table.columns[place]
            self._tallies[name] = (
                self._tallies[name].plus(tally) if name in self._tallies else tally
            )
        self.n_rows, self.n_empty = (
            self.n_rows + table.n_rows,
            self.n_empty + piece.table.n_rows - table.n_rows,
        )
        if self.file.is_typed_by_hand:
            self._spool.append(piece, piece.table.native.nbytes + 8 * int(np.prod(table.shape)))
        return result

    def _without_ending(self, piece: Piece) -> Piece:
        """The last piece, less its footers and its rows of totals."""
        if not self.file.is_typed_by_hand:
            return piece
        if count := endings.count_footers(piece.table.native):
            self.file.notices += header.of_footers(count)
            piece = self._piece(piece.table.native[:-count], piece.file, piece.rows)
        if self.dialect.keep_totals:
            return piece
        earlier = (own.without_empty_rows().table for own in self._spool)
        table = piece.without_empty_rows().table
        keeps = Message("; ", Option("keep_totals", True), " keeps them")
        if count := endings.count_totals(table, earlier, self.dialect.decimal):
            skipped = f"skipped the last {count} row(s), which sum up the others"
            self.file.notices.append(Message(skipped, keeps))
            end = table.n_rows - count
            end = end if piece.kept is None else piece.kept[end - 1] + 1 if end else 0
            piece = self._piece(piece.table.native[:end], piece.file, piece.rows)
            table = piece.without_empty_rows().table
        if piece.rows or not len(found := endings.subtotals(table, self.dialect.decimal)):
            return piece
        self.file.notices.append(Message(f"the fit skips {len(found)} row(s) of totals", keeps))
        self.n_empty -= len(found)
        kept = np.delete(np.arange(table.n_rows) if piece.kept is None else piece.kept, found)
        return piece._replace(kept=kept, filled=_table(piece.table.native.take(kept), self.dialect))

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


def _table(batch: pa.RecordBatch, dialect: Dialect) -> Table:
    return replace(of_arrow(batch), dialect=dialect)


def _tally(table: Table, place: int, rows: Any) -> Tally:
    if (column := table.native[place]).type == pa.string():
        lengths = pc.binary_length(column)
        if (longest := pc.max(lengths).as_py() or 0) > MOST_CELL:
            row = row_number(rows, pc.index(lengths, longest).as_py())
            raise InputError(
                f"has a cell of {longest:,} bytes in ",
                Place(None, row, table.columns[place]),
                f"; the limit is {MOST_CELL:,}. If a quote is left open, pass ",
                Option("quotes", False),
            )
    return table.cells(place).tally().at(rows)


def _row_group(
    part: Any, schema: pa.Schema, names: list[str], dialect: Dialect, survey: Survey, group: int
) -> Table:
    batch = pa.concat_batches(list(part.batches(schema, group))).rename_columns(names)
    return replace(_table(batch, dialect), survey=survey)
