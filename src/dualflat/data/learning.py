"""The schema of a training table."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dualflat.data import notices
from dualflat.data.contents import Contents, usual_mark
from dualflat.data.fields import Field
from dualflat.data.inference import AUTO, NUMBER, TERM, field_of
from dualflat.data.notices import Notice
from dualflat.data.schema import Mapper, Schema, placeholders_of, shared
from dualflat.data.tables import Survey, Table
from dualflat.data.tally import Tally
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, InPython, Place, Setting

_MOST_AUTOMATIC = 5000  # columns


@dataclass(frozen=True)
class Wanted:
    """What a model needs its columns to be: see `inference`."""

    usual: str = NUMBER
    by_column: Mapping[Any, str | None] = field(default_factory=dict)
    missing: Any = None  # as an estimator's `missing_values`
    weight_type: str = "auto"
    takes_intervals: bool = False

    def of(self, name: Any) -> str | None:
        return self.by_column.get(name, self.usual)

    @property
    def is_numbers(self) -> bool:
        return self.usual == NUMBER and not self.by_column

    def check(self, names: Collection[Any]) -> None:
        if self.usual == AUTO and len(names) > _MOST_AUTOMATIC:
            raise ValueError(
                f"X has {len(names):,} columns, and family='auto' takes up to "
                f"{_MOST_AUTOMATIC:,}; name a family"
            )
        for argument, given in (
            ("column_families", self.by_column),
            ("missing_values", self.missing),
        ):
            for name in given if isinstance(given, Mapping) else ():
                if name not in names:
                    raise InputError(
                        Setting(argument), f" names {name!r}, which is no column of ", Place()
                    )


def needs_tallies(table: Table, wanted: Wanted) -> bool:
    return not (table.is_numeric and wanted.is_numbers)


def tallies_of(
    table: Table, weights: Array | None, wanted: Wanted, mapper: Mapper = map
) -> list[Tally]:
    """Of one chunk. A category recurs by its rows, as a survey's weights are whole numbers too,
    unless the user says that the weights are frequencies."""
    repeats, n_weighted = None, 0
    if weights is not None and not wanted.is_numbers and wanted.usual != TERM:
        repeats = weights if wanted.weight_type == "frequency" else 1.0 * (weights > 0)
        n_weighted = int(np.count_nonzero((weights > 1) & (weights % 1 == 0)))

    def tally_of(place: int) -> Tally:
        if wanted.of(table.columns[place]) is None:
            return Tally()
        tally = (cells := table.cells(place)).tally()
        if repeats is not None:
            tally.weights = cells.listed.weighed(repeats) if tally.labels else tally.labels
            tally.counts["weighted"] = n_weighted
        return tally

    return list(shared(mapper, table.n_rows)(tally_of, range(len(table.columns))))


def inferred(
    table: Table, tallies: list[Tally] | None, wanted: Wanted
) -> tuple[Schema, list[Notice]]:
    """`table` is any chunk, and `tallies` are of all the rows; None if types settle everything."""
    fields = [given_field(table, name, name, wanted.missing) for name in table.columns]
    if wanted.takes_intervals:
        kinds = {NUMBER: "bands", AUTO: "bounds"}
        fields = [replace(f, intervals=kinds.get(wanted.of(f.name) or "", "")) for f in fields]
    if tallies is None:
        return Schema(tuple(fields), table.backend), []
    columns = [Contents(*pair, table.dialect) for pair in zip(tallies, fields, strict=True)]
    survey = table.survey or Survey({}, None, usual_mark(columns, None))
    fields = [
        field_of(c, wanted.of(c.field.name), survey, table.backend is not None) for c in columns
    ]
    found = [notice for pair in zip(fields, columns, strict=True) for notice in _notices(*pair)]
    return Schema(tuple(fields), table.backend), found


def given_field(table: Table, own: Any, name: Any, missing: Any = None) -> Field:
    """What the user says of the column that this table calls `own`, and a model `name`."""
    dialect = table.dialect
    if missing is None and not dialect.missing and not dialect.keep_case:
        return Field(name)
    words = *dialect.missing.get(None, ()), *dialect.missing.get(own, ())
    placeholders = tuple(dict.fromkeys([*placeholders_of(missing, name), *words]))
    return Field(name, placeholders=placeholders, keeps_case=dialect.keep_case)


def nothing_usable(reasons: list[tuple[Any, str]], n_rows: int | None) -> InputError:
    size = InPython("" if n_rows is None else f" (n_samples={n_rows})")
    found = "; ".join(f"{name!r}: {reason}" for name, reason in reasons[:8])
    return InputError("no column of ", Place(), " can be modelled", size, f". {found}")


def _notices(field: Field, column: Contents) -> Iterator[Notice]:
    yield from notices.of_guesses(field, column)
    yield from notices.of_cells(field, column)
    if field.kind == "number":
        is_guess = not column.dialect.decimal and not column.own_mark
        yield from notices.of_mark(field, column, is_guess)
