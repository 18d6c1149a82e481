"""Columns that a model is given, and does not model: predictors, covariates and the like."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dualflat.data import notices
from dualflat.data.reading import Reading
from dualflat.data.schema import Schema, Values
from dualflat.data.tables import Table, as_table, is_frame, unwrapped
from dualflat.data.words import spelled
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, on_host
from dualflat.numeric.messages import InputError, InPython, Place

MOST_TERMS = 2000
SEVERAL = "X", "covariates"  # the arguments that are tables, where the others are one column


@dataclass(frozen=True)
class Terms:
    """Numbers as they are, and a category as a 0/1 term for each level but its first."""

    role: str  # the argument that gives them
    schema: Schema
    # Whether the fit named them among X's columns. A name alone proves nothing, since
    # np.log(frame.days) is still called "days".
    is_in_table: bool

    def check(self) -> None:
        for field in self.schema.fields:
            if not field.is_read and field.reason != "constant":
                raise InputError(self.place(column=field.name), f" is {field.reason}; leave it out")
            if field.has_bounds and field.kind == "number":
                raise InputError(
                    self.place(column=field.name),
                    " has censored values such as <5, which only the columns of a mixture may have",
                )
        if len(self.titles) > MOST_TERMS:
            raise InputError(
                Place(self.role), f" makes {len(self.titles):,} terms; the limit is {MOST_TERMS:,}"
            )

    @cached_property
    def titles(self) -> list[str]:
        found = []
        for field in self.schema.used:
            name = (
                f"{'x' if self.role == 'X' else 'z'}{field.name}"
                if type(field.name) is int
                else str(field.name)
            )
            found += (
                [f"{name} = {spelled(x)}" for x in field.levels[1:]] if field.levels else [name]
            )
        return found

    @property
    def names(self) -> list[Any]:
        """Those by which the columns are found among X's in new rows."""
        return [field.name for field in self.schema.used] if self.is_in_table else []

    @property
    def _goes_by_name(self) -> bool:
        return self.role in SEVERAL and all(isinstance(name, str) for name in self.schema.names)

    def place(self, row: int | None = None, column: Any = None) -> Place:
        is_lone = column == 0 and len(self.schema.fields) == 1 and self.role not in SEVERAL
        return Place(self.role, row, None if is_lone else column)

    def __call__(self, given: Any, is_new: bool = True) -> Array:
        """The (rows, terms) numbers. Rows of the fit, which are not new, need no second look."""
        reading, values = None, given
        if not isinstance(given, Values):
            table: Any = as_columns(given, self.role)
            if is_new:
                reading = Reading(
                    self.schema,
                    table,
                    owner=f"the model's {self.role}",
                    by_position=not self._goes_by_name,
                )
            values = reading.values if reading else self.schema.values(table)
        is_whole = isinstance(values.arrays, np.ndarray) and values.columns == self.schema.names
        if self.schema.is_plain and is_whole:
            x = np.asarray(values, dtype=float)
            if checks.is_inside(x, checks.DATA):
                notices.tell(reading.notices() if reading else ())
                return x
        checks.check_memory(2 * len(values) * len(self.titles), self.role, "give it in chunks")
        found = np.empty((len(self.titles), len(values)))
        start = 0
        for field in self.schema.used:
            self._check_values(field.name, x := values[field.name], bool(field.levels))
            own = x == np.arange(1, len(field.levels))[:, None] if field.levels else x[None]
            found[start : (start := start + len(own))] = own
        notices.tell(reading.notices() if reading else ())
        return found.T

    def _check_values(self, name: Any, x: Array, is_category: bool) -> None:
        if not (is_known := checks.DATA.admits_entries(x)).all():
            row = int(is_known.argmin())
            what = [" is missing", InPython(" (NaN)")] if np.isnan(x[row]) else [f" is {x[row]:g}"]
            what = [" is missing, or a category that the fit did not have"] if is_category else what
            raise InputError(
                self.place(row, name), *what, "; fill it in, or leave the row out", value=x[row]
            )


def as_columns(given: Any, role: str) -> Table | Values:
    """A table, from one or from a single column. X itself must be a table."""
    if isinstance(given, Table | Values):
        return given
    given = unwrapped(on_host(given), takes_sparse=False)
    if hasattr(given, "to_frame") and not is_frame(given) and role != "X":
        given = given.to_frame()
    elif role != "X" and not is_frame(given) and np.ndim(given := _array(given)) == 1:
        given = given[:, None]
    return as_table(given)


def _array(given: Any) -> Any:
    return given if hasattr(given, "ndim") else np.asarray(given)
