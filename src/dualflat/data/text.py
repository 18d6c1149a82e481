"""Cells that Arrow holds."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.data.cells import HEAD, LONG, Cells, Listed, Stored, Typed
from dualflat.data.numerals import numerals_of, tidied
from dualflat.data.tally import MOST_NUMERALS, Tally
from dualflat.data.words import DASHES, GAPS, RATING
from dualflat.numeric.arrays import Array

# A workbook's column of both numbers and text. Its numbers have no decimal mark to doubt.
MIXED = pa.struct({"dualflat.text": pa.string(), "dualflat.number": pa.float64()})
_NO_VALUES = pa.array(sorted({"", *GAPS, *DASHES}))


class _Plain(NamedTuple):
    values: Array
    is_gap: Array | None


class Text(Cells):
    """Most long columns are plain numbers, which take one cast and no patterns."""

    def __init__(self, cells: pa.Array) -> None:
        self._cells = cells.fill_null("") if cells.null_count else cells

    @cached_property
    def listed(self) -> Listed:
        encoded = self._cells.dictionary_encode()
        labels = tidied(encoded.dictionary)
        is_blank = pc.binary_length(labels).to_numpy() == 0
        return Listed(labels, encoded.indices.to_numpy(), numerals_of(labels), is_blank)

    def numbers(self, decimal: str) -> Array:
        return self._plain.values if decimal == "." and self._plain else super().numbers(decimal)

    def bounds(self, decimal: str, with_bands: bool) -> Array | None:
        return None if decimal == "." and self._plain else super().bounds(decimal, with_bands)

    def tally(self) -> Tally:
        if self._plain is None:
            return super().tally()
        (x, is_gap), cells, tally = self._plain, self._cells, Tally()
        if is_gap is not None:
            tally = Text(cells.filter(is_gap)).listed.tally().at(np.flatnonzero(is_gap))
        dots, lengths = pc.find_substring(cells, ".").to_numpy(), pc.binary_length(cells).to_numpy()
        is_number, sizes = ~np.isnan(x), np.abs(x)
        has_dot = (dots >= 0) & is_number
        in_doubt = has_dot & (lengths - dots == 4) & (sizes >= 1) & (sizes < 1000)
        sorts = {"number": is_number, ".": has_dot & ~in_doubt, "doubt": in_doubt}
        sorts["hundreds"] = ~has_dot & (sizes >= 100) & (sizes < 1000)
        if not has_dot.any():
            has_zero = pc.starts_with(cells, "0").to_numpy(zero_copy_only=False)
            sorts["code"] = (has_zero & (lengths > 1)) | ((sizes >= LONG) & (lengths > 16))
        for sort, is_so in sorts.items():
            if count := np.count_nonzero(is_so):
                tally.counts[sort], row = int(count), int(is_so.argmax())
                tally.examples[sort] = row, cells[row].as_py()
        tally.numerals = self._few_numerals(is_number)
        return tally

    def _few_numerals(self, is_number: Array) -> Counter[str] | None:
        if len(self._cells[:HEAD].unique()) > MOST_NUMERALS + RATING:
            return None
        found = self._cells.filter(is_number).value_counts()
        if len(found) > MOST_NUMERALS:
            return None
        return Counter(dict(zip(*(part.to_pylist() for part in found.flatten()), strict=True)))

    @cached_property
    def _plain(self) -> _Plain | None:
        cells = self._cells
        if _cast(_without_gaps(cells[:20])[0]) is None:  # Arrow is slow to fail on a long column
            return None
        if (x := _cast(cells)) is not None and np.isfinite(x).all():
            return _Plain(x, None)
        cells, is_gap = _without_gaps(cells)
        x = _cast(cells)
        return _Plain(x, is_gap) if x is not None and (np.isfinite(x) | is_gap).all() else None


def cells_of(column: pa.Array | pa.ChunkedArray) -> Cells:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = column.type
    if is_text(kind):
        return Text(column.cast(pa.string()))
    if is_numeric(kind):
        column = column.cast(pa.float64()) if pa.types.is_decimal(kind) else column
        if pa.types.is_integer(kind) and column.null_count and kind.bit_width == 64:
            return Listed.of(column.to_pylist()) if _has_long(column) else _stored(column)
        return _stored(column)
    if kind == MIXED:
        pairs = zip(*(part.to_pylist() for part in column.flatten()), strict=True)
        return Listed.of([text if number is None else number for text, number in pairs])
    if pa.types.is_temporal(kind):
        return Typed("date", len(column), column.to_pylist)
    if pa.types.is_dictionary(kind):
        if kind.ordered:
            return Typed("ordered", len(column), column.to_pylist, column.dictionary.to_pylist())
        return Typed("declared", len(column), column.to_pylist)
    return Listed.of(column.to_pylist())


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _stored(column: pa.Array) -> Stored:
    return Stored(column.to_numpy(zero_copy_only=False))


def _has_long(column: pa.Array) -> bool:
    """Whether it has whole numbers that floats would run together."""
    return any(abs(x or 0) >= LONG for x in pc.min_max(column).as_py().values())


def _without_gaps(cells: pa.Array) -> tuple[pa.Array, Array]:
    is_gap = pc.is_in(cells, _NO_VALUES)
    return pc.if_else(is_gap, None, cells), is_gap.to_numpy(zero_copy_only=False)


def _cast(cells: pa.Array) -> Array | None:
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
