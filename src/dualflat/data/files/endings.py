"""The rows of a file that was typed by hand, and that are no observations."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.data import totals
from dualflat.data.contents import Contents
from dualflat.data.dialect import Dialect
from dualflat.data.fields import Field
from dualflat.data.files import header
from dualflat.data.numerals import matches
from dualflat.data.tables import Table
from dualflat.data.text import MIXED
from dualflat.data.totals import Sums
from dualflat.numeric.arrays import Array

_TITLE = r"(?i)\b(sub)?totals?\b|^\s*sum\s*$"


def filled_rows(batch: pa.RecordBatch) -> Array | None:
    """The positions of the rows that have a cell; None if that is all."""
    blank = np.arange(len(batch))
    for column in batch.columns:
        cells = _as_text(column if len(blank) == len(batch) else column.take(blank))
        blank = blank[pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0]
        if not len(blank):
            return None
    return np.delete(np.arange(len(batch)), blank)


def count_footers(batch: pa.RecordBatch) -> int:
    if filled_rows(last := batch[-header.ROWS :]) is None:
        return 0
    return header.count_footers(_as_rows(last))


def long_last(
    batches: Iterable[tuple[pa.RecordBatch, None]],
) -> Iterator[tuple[pa.RecordBatch, None]]:
    """With a short last batch joined to the one before, so that it has the whole ending."""
    held: list[pa.RecordBatch] = []
    for batch, _ in batches:
        if len(held) == 2:
            yield held.pop(0), None
        held.append(batch)
    if len(held) == 2 and len(held[1]) < header.ROWS:
        held = [pa.concat_batches(held)]
    yield from ((batch, None) for batch in held)


def subtotals(table: Table, decimal: str | None) -> Array:
    """The rows of a whole table that are called totals, and are."""
    is_titled = np.zeros(table.n_rows, bool)
    for place in range(len(table.columns)):
        if table.cells(place).tally().counts["word"]:
            is_titled |= matches(_as_text(table.native[place]), _TITLE)
    if not 0 < is_titled.sum() <= table.n_rows / 3 or not (
        columns := _reader(table, decimal)(table)
    ):
        return np.empty(0, np.intp)
    return totals.subtotals(columns, np.flatnonzero(is_titled))


def _reader(like: Table, decimal: str | None) -> Callable[[Table], list[Array]]:
    """A function that gives the columns which are mostly numbers in one piece, of any piece."""
    marks = {}
    for place in range(len(like.columns)):
        column = Contents(like.cells(place).tally(), Field(place), Dialect())
        if column.tally.n_numbers > column.n_strays:
            marks[place] = decimal or column.own_mark or ""
    usual = max(".,", key=list(marks.values()).count)
    return lambda table: [
        table.cells(place).numbers(mark or usual) for place, mark in marks.items()
    ]


def count_totals(last: Table, earlier: Iterable[Table], decimal: str | None) -> int:
    """How many rows at the end of the `last` piece sum up the rest, and the `earlier` pieces."""
    n = min(totals.MOST_ROWS, last.n_rows)
    if not n or not (numbers := _reader(last, decimal))(last):
        return 0
    columns, titles = numbers(last), _titles(last, n)
    rows, above = np.column_stack([x[-n:] for x in columns]), Sums.of([x[:-n] for x in columns])
    if not totals.could_be_totals(rows, titles, above):
        return 0
    above = reduce(Sums.plus, (Sums.of(numbers(table)) for table in earlier), above)
    return totals.count_totals(rows, titles, above)


def _titles(table: Table, n: int) -> list[str]:
    """The first cell of each of the last rows, unless another row has it too."""
    titles = []
    for row in _as_rows(table.native[-n:]):
        place = next(place for place, cell in enumerate(row) if cell.strip())
        is_alone = pc.sum(pc.equal(_as_text(table.native[place]), row[place])).as_py() == 1
        titles.append(row[place] if is_alone else "")
    return titles


def _as_rows(batch: pa.RecordBatch) -> list[list[str]]:
    return list(map(list, zip(*(_as_text(x).to_pylist() for x in batch.columns), strict=True)))


def _as_text(column: pa.Array) -> pa.Array:
    column = column.field(0) if column.type == MIXED else column.cast(pa.string())
    return column.fill_null("") if column.null_count else column
