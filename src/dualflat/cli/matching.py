"""A model's columns among those of a new table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.cli import inputs, messages
from dualflat.io.columns import as_plain
from dualflat.io.output import as_text
from dualflat.io.sheets import Sheet
from dualflat.tables import frames
from dualflat.tables.columns import Column


class Matching:
    """By name, whatever its case. It tells of values that are unlike those of the fit, once."""

    def __init__(self, columns: Sequence[Column], sheet: Sheet) -> None:
        self._columns, self._sheet = columns, sheet
        self.names = sheet.named([column.name for column in columns])
        self._unremarked = dict(zip(self.names, columns, strict=True))
        known = {
            name: None
            if all(isinstance(level, float) for level in column.levels)
            else column.levels
            for name, column in self._unremarked.items()
        }
        inputs.read(sheet, self.names, known=known)
        self.n_filled = 0

    def rows(self, cells: pa.RecordBatch) -> pa.Table:
        """Under the model's names."""
        table = self._sheet.values(cells, self.names)
        for name, column in list(self._unremarked.items()):
            if remark := _remark(column, table.select([name])):
                messages.notify(f"{name!r} {remark}")
                del self._unremarked[name]
        return table.rename_columns([column.name for column in self._columns])

    def filled(self, cells: pa.RecordBatch, imputed: Any) -> pa.RecordBatch:
        """Only gaps and placeholders change, and never a word such as <5."""
        sheet, answers = self._sheet, frames.read(imputed).values()
        for name, column, answer in zip(self.names, self._columns, answers, strict=True):
            old, reading = as_plain(cells[name]), sheet.reading(name)
            gaps = reading(old).is_null().to_numpy(zero_copy_only=False) & ~reading.strays(old)
            if not gaps.any():
                continue
            new = pa.array(column.rounded(answer.values))
            if pa.types.is_string(old.type) and pa.types.is_floating(new.type):
                new = as_text(new, sheet.decimal)
            elif pa.types.is_floating(new.type) and not (
                column.whole and pa.types.is_integer(old.type)
            ):
                old = old.cast(pa.float64(), safe=False)
            merged = pc.if_else(gaps, new.cast(old.type, safe=False), old)
            cells = cells.set_column(cells.schema.get_field_index(name), name, merged)
            self.n_filled += int(gaps.sum())
        return cells


def _remark(column: Column, table: pa.Table) -> str | None:
    (cells,) = frames.read(table).values()
    if column.family == "categorical":
        unseen = table[0].filter(np.isnan(column.encode(cells.values))).drop_null()
        if len(unseen):
            first = f"{unseen[0].as_py()!r:.40}"
            return f"has values that the fit did not, such as {first}; they count as missing"
    elif len(x := cells.values[~np.isnan(cells.values)]):
        middle, reach = np.median(x), (column.high - column.low) / 2
        if not column.low - reach <= middle <= column.high + reach:
            return (
                f"is typically {middle:.4g}, and was {column.low:.4g} to {column.high:.4g} in the "
                f"fit; "
                f"check its units and --decimal"
            )
    return None
