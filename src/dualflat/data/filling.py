"""Values written back into a user's table, whose other cells stay as they were."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from dualflat.data.fields import Field
from dualflat.data.reading import Reading
from dualflat.data.tables import Table
from dualflat.data.words import TRUTHS, loosely
from dualflat.numeric.arrays import Array


class Fill(NamedTuple):
    """New values for one column: numbers, or the categories themselves."""

    place: int
    field: Field
    rows: Array
    values: Array


def fills(reading: Reading, completed: Mapping[Any, Array]) -> Iterator[Fill]:
    """For each column that is read, the values in `completed` of its surely missing cells."""
    for place, field in zip(reading.places, reading.fields, strict=True):
        rows = np.flatnonzero(field.is_surely_missing(cells := reading.table.cells(place)))
        values = completed[field.name][rows]
        if len(rows) and values.dtype == object:
            values = _written_like(values, cells.listed.labels)
        yield Fill(place, field, rows, values)


def filled(reading: Reading, completed: Mapping[Any, Array]) -> Any:
    """A copy of the user's array or frame. A piece of a file gives its numbers as numbers."""
    table = reading.table
    own = [fill for fill in fills(reading, completed) if len(fill.rows) or table.survey]
    if table.backend is None:
        array = np.array(table.native, dtype=object if table.native.dtype == object else float)
        for place, _, rows, values in own:
            array[rows, place] = values
        return array
    if table.survey is not None:
        return built({fill.field.name: _of_file(table, fill) for fill in own}, table.backend)
    if hasattr(table.native, "num_columns"):
        return filled_arrow(table.native, own)
    frame = nw.from_native(table.native, eager_only=True)
    for fill in own:
        frame = frame.with_columns(_scattered(frame.get_column(table.columns[fill.place]), fill))
    return frame.clone().to_native()


def filled_arrow(cells: Any, changes: list[Fill]) -> Any:
    """A column keeps its type, so one of whole numbers gets whole numbers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from dualflat.data.text import MIXED, is_text

    for place, field, rows, values in changes:
        old, mask = cells.column(place), np.zeros(len(cells), bool)
        old = old.combine_chunks() if isinstance(old, pa.ChunkedArray) else old
        old = old.field(0) if old.type == MIXED else old
        kind, mask[rows] = old.type, True
        old = old.dictionary_decode() if pa.types.is_dictionary(kind) else old
        if is_text(old.type):
            old = old.cast(pa.string())
            new = pa.array(list(map(field.written, values.tolist())), pa.string())
        else:
            if pa.types.is_integer(old.type) and values.dtype.kind == "f":
                values = values.round()
            new = pa.array(values.tolist(), None if len(rows) else old.type)
        merged = pc.replace_with_mask(old, mask, new.cast(old.type, safe=False))
        merged = merged if kind == pa.null() else merged.cast(kind)
        cells = cells.set_column(place, cells.schema.field(place).with_type(merged.type), merged)
    return cells


def built(columns: Mapping[Any, Array], backend: Any) -> Any:
    """A frame of this library; with none, an array."""
    if backend is None:
        return np.column_stack(list(columns.values()))
    lists = {name: x.tolist() if x.dtype == object else x for name, x in columns.items()}
    return nw.from_dict(lists, backend=backend).to_native()


def _of_file(table: Table, fill: Fill) -> Array:
    if fill.field.kind == "category" and fill.values.dtype == object:
        listed = table.cells(fill.place).listed
        column = np.array(list(map(str, listed.labels)), object)[listed.places]
        column[fill.rows] = list(map(str, fill.values))
        return column
    column = np.array(table.cells(fill.place).numbers(fill.field.decimal or "."))
    column[fill.rows] = fill.values
    return column


def _scattered(series: Any, fill: Fill) -> Any:
    values, new, dtype = fill.values, fill.values.tolist(), series.dtype
    if dtype == nw.Unknown:  # Polars' column of nothing but nulls
        series = series.cast(nw.String if values.dtype == object else nw.Float64)
    if series.dtype == nw.String:
        new = list(map(fill.field.written, new))
    elif dtype.is_numeric() and values.dtype == object and any(isinstance(x, str) for x in new):
        series = series.cast(nw.String)  # pandas makes floats of an empty column
    elif dtype == nw.Decimal:
        places = series.to_arrow().type.scale
        new = [Decimal(f"{x:.{places}f}") for x in new]
    elif dtype.is_numeric() and not dtype.is_float():
        is_whole = dtype.is_integer() and (values == values.astype(np.int64)).all()
        series, new = (series, list(map(int, new))) if is_whole else (series.cast(nw.Float64), new)
    elif dtype.is_float():
        new = values.astype(np.float32 if dtype == nw.Float32 else float).tolist()
    return series.scatter(fill.rows.tolist(), new)


def _written_like(levels: Array, present: list[Any]) -> Array:
    """Categories as a column with these cells has them: a file's "TRUE" as True, "01" as 1."""
    given = [label for label in present if label != ""]
    own: dict[Any, Any] = {loosely(label): label for label in given}
    if given and all(isinstance(label, bool) for label in given):
        own = {number: bool(number) for number in TRUTHS.values()}
    is_numeric = bool(given) and all(isinstance(label, int | float) for label in given)

    def written(level: Any) -> Any:
        key = loosely(level)
        return own.get(key, key if is_numeric and isinstance(key, float) else level)

    exact = {(type(label), label) for label in given}
    changed = {x: x if (type(x), x) in exact else written(x) for x in set(levels.tolist())}
    return np.fromiter(map(changed.__getitem__, levels.tolist()), object)
