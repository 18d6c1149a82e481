"""New rows through a fitted schema: read in its notation, and checked against it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dualflat.data import notices, ranges
from dualflat.data.contents import Contents, usual_mark
from dualflat.data.fields import Field, are_floats
from dualflat.data.inference import check_numbers, decimal_of, doubt, unit_of
from dualflat.data.learning import given_field
from dualflat.data.notices import Notice
from dualflat.data.schema import Mapper, Schema, shared
from dualflat.data.tables import Table
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Message, Option, Place


class Reading:
    """One new table, or one piece of a file.

    Attributes
    ----------
    places : list of int
        Where the columns that are read stand in it.
    fields : list of Field
        Those columns, in the notation that this table has them.
    values : Values
    """

    def __init__(
        self,
        schema: Schema,
        table: Table,
        mapper: Mapper = map,
        owner: str = "the model",
        by_position: bool = False,
    ) -> None:
        if not schema.fields:  # the model is of a plain array, and any numbers will do
            schema = Schema(
                tuple(
                    Field(name, decimal=None, unit=None, intervals="bounds")
                    for name in table.columns
                )
            )
        self._schema, self.table = schema, table
        self._in_doubt: dict[Any, str] = {}  # a cell of each column whose mark is a guess
        self.places, self._found = schema.places(table, owner, by_position), list[Notice]()
        is_plain = schema.is_plain and table.is_numeric and not table.dialect.missing
        self.fields = schema.used if is_plain else self._suited(shared(mapper, table.n_rows))
        own = schema if is_plain else schema.changed(self.fields)
        pairs = () if is_plain else zip(self.fields, schema.used, strict=True)
        marks = {new.name: new.decimal for new, old in pairs if new.decimal != old.decimal}
        self.values = replace(own.values(table, mapper, self.places), schema=schema, marks=marks)
        if schema.is_named or table.backend is not None:
            self._check_units(is_plain)
        self._check_marks()

    def notices(self, of_shifts: bool = True) -> list[Notice]:
        found = list(self._found)
        if not self._schema.is_plain:
            for field, x in zip(self.fields, self.values.arrays, strict=True):
                found += notices.of_values(field, x)
        if of_shifts and (self._schema.is_named or self.table.backend is not None):
            found += self._shifts()
        return [notice.placed() for notice in found]

    def _suited(self, mapper: Mapper) -> list[Field]:
        table, survey = self.table, self.table.survey
        tallies = mapper(lambda place: table.cells(place).tally(), self.places)
        pieces, wholes = [], []
        for field, place, tally in zip(self._schema.used, self.places, tallies, strict=True):
            given = given_field(table, table.columns[place], field.name)
            if given.placeholders or given.keeps_case:
                placeholders = (*field.placeholders, *given.placeholders)
                keeps_case = field.keeps_case or given.keeps_case
                field = replace(field, placeholders=placeholders, keeps_case=keeps_case)
            whole = survey.tallies.get(table.columns[place], tally) if survey else tally
            pieces.append(Contents(tally, field, table.dialect))
            wholes.append(Contents(whole, field, table.dialect))
        separator = survey.separator if survey else None
        usual = survey.mark if survey else usual_mark(wholes, None)
        # A column that shows no decimal mark keeps the model's, unless the table's has changed.
        has_changed = any(c.own_mark == usual != c.field.decimal for c in wholes) or not any(
            c.own_mark for c in wholes
        )
        return [
            self._suited_field(whole, piece, usual if has_changed else None, usual, separator)
            for whole, piece in zip(wholes, pieces, strict=True)
        ]

    def _suited_field(
        self,
        whole: Contents,
        piece: Contents,
        new_mark: str | None,
        usual: str | None,
        separator: str | None,
    ) -> Field:
        field = whole.field
        if field.kind != "category" or are_floats(field.levels):
            if field.kind != "category":
                # A few rows may all say "refused", so only many different words make text.
                is_text = not (whole.could_be_numbers or whole.has_few_words)
                check_numbers(whole, piece, is_text)
            decimal = decimal_of(whole, new_mark or field.decimal or usual, separator)
            is_guess = not (whole.dialect.decimal or whole.own_mark or decimal == field.decimal)
            unit = unit_of(whole) if whole.tally.n_numbers else field.unit
            if (decimal, unit) != (field.decimal, field.unit):
                field = replace(field, decimal=decimal, unit=unit)
            if piece.tally.counts["doubt"] and not (whole.dialect.decimal or whole.own_mark):
                self._in_doubt[field.name] = piece.tally.examples["doubt"][1]
            self._found += notices.of_mark(field, piece, is_guess)
        self._found += notices.of_cells(field, piece)
        return field

    def _check_marks(self) -> None:
        """Refuse a guess at a decimal mark if the other would suit the training range better."""
        for field, place in zip(self.fields, self.places, strict=True) if self._in_doubt else ():
            if field.name in self._in_doubt:
                marks = sorted(".,", key=str(field.decimal).__ne__)
                own, other = (self.table.cells(place).numbers(mark) for mark in marks)
                own, other = (((x >= field.low) & (x <= field.high)).sum() for x in (own, other))
                if other > own:
                    raise doubt(field.name, self._in_doubt[field.name])

    def _check_units(self, is_plain: bool) -> None:
        """A workbook stores 45.2% as 0.452, so a sign may come and go if the values agree."""
        for old, new, x in zip(self._schema.used, self.fields, self.values.arrays, strict=True):
            unit = "" if is_plain else new.unit
            if old.unit in (None, unit) or old.kind == "category" or np.isnan(x).all():
                continue
            if not (old.unit and unit):
                if "%" not in (old.unit, unit):
                    continue
                middle = np.nanmedian(x)
                could_be_bare = unit == "%" and old.low <= 100 * middle <= old.high
                if not could_be_bare and not ranges.is_outside(
                    middle, *np.array([old.low, old.high])
                ):
                    continue
            was, now = (f"in {own}" if own else "bare numbers" for own in (old.unit, unit))
            raise InputError(
                Place(column=old.name),
                f" is {now}, and was {was} in the fit; write it as it was then",
            )

    def _shifts(self) -> Iterator[Notice]:
        low, high = self._schema.ranges
        with np.errstate(invalid="ignore"):
            suspects = ranges.is_outside(ranges.rough_medians(self.values.arrays), low, high)
        for place in np.flatnonzero(suspects):
            field, x = self.fields[place], self.values.arrays[place]
            if ranges.is_outside(middle := np.nanmedian(x), low[place], high[place]):
                advice = Message(
                    f". Its median is {middle:.4g}, and the fit's values lay within "
                    f"{field.low:.4g} and {field.high:.4g}; check its units",
                    *((" and ", Option("decimal")) if self.table.survey else ()),
                )
                count = np.count_nonzero((x < field.low) | (x > field.high))
                yield Notice(field.name, int(count), "beyond the range of the fit", advice=advice)


def numbers_in(table: Table, place: int) -> Array:
    """One column that no model keeps, such as the weights."""
    return Reading(Schema(), table.select([place])).values[table.columns[place]]
