"""What a model remembers of its table's columns, and the numbers that it makes of new rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dualflat.data import ranges
from dualflat.data.fields import Field
from dualflat.data.intervals import joined_bounds
from dualflat.data.tables import Table
from dualflat.data.words import find_name
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
_LONG = 50_000  # rows from which columns are worth sharing among threads


@dataclass(frozen=True)
class Schema:
    """How a fitted model reads a table. It is the `schema_` of every estimator that takes one.

    `schema["price"]` is one column's `Field`. A model of a plain array has none.

    Parameters
    ----------
    fields : tuple of Field
    library : narwhals.Implementation
        That of the training frame, which for a file is PyArrow; None for an array.

    Examples
    --------
    >>> import pandas as pd
    >>> from dualflat import GaussianMixture
    >>> table = pd.DataFrame({"price": ["$1.50", "$2.25", "$4.00"]})
    >>> GaussianMixture(1).fit(table).schema_["price"].unit
    '$'
    """

    fields: tuple[Field, ...] = ()
    library: Any = None

    def __getitem__(self, name: Any) -> Field:
        return self._by_name[name]

    @property
    def is_named(self) -> bool:
        return self.library is not None

    @cached_property
    def used(self) -> list[Field]:
        return [field for field in self.fields if field.is_read]

    @cached_property
    def names(self) -> list[Any]:
        return [field.name for field in self.fields]

    @cached_property
    def ranges(self) -> Array:
        """The lows and the highs of the columns that are read."""
        return np.array([(field.low, field.high) for field in self.used]).T

    @cached_property
    def is_plain(self) -> bool:
        """Whether stored numbers need no change."""
        return all(f.kind == "number" and not f.placeholders and not f.levels for f in self.fields)

    def changed(self, fields: Iterable[Field]) -> Self:
        """With these in place of the fields of their names."""
        new = {field.name: field for field in fields}
        return replace(self, fields=tuple(new.get(field.name, field) for field in self.fields))

    def select(self, names: Iterable[Any]) -> Self:
        return replace(self, fields=tuple(self[name] for name in names))

    def covering(self, columns: Array | list[Array]) -> Self:
        """With ranges that hold these values of the columns that are read, and the old ranges."""
        low, high = ranges.extremes(columns)
        is_new = ~np.isfinite(old := self.ranges)
        if not (is_new.any() or (low < old[0]).any() or (high > old[1]).any()):
            return self
        lower, upper = ranges.rounded_outwards(low, high)
        lower = np.where(is_new[0] | (low < old[0]), lower, old[0])
        upper = np.where(is_new[1] | (high > old[1]), upper, old[1])
        bounds = zip(lower.tolist(), upper.tolist(), strict=True)
        fields = []
        for field in self.fields:
            own = next(bounds) if field.is_read else ()
            fields.append(field.between(*own) if own and field.kind != "category" else field)
        return replace(self, fields=tuple(fields))

    def places(
        self, table: Table, owner: str = "the model", by_position: bool = False
    ) -> list[int]:
        """Where each column that is read stands in a table: by name, if both have names."""
        if table.columns == self.names:
            return [place for place, field in enumerate(self.fields) if field.is_read]
        if self.is_named and table.backend is not None and not by_position:
            exact = {name: place for place, name in enumerate(table.columns)}
            found = [
                exact[f.name] if f.name in exact else find_name(f.name, table.columns)
                for f in self.used
            ]
            lacking = [f.name for f, place in zip(self.used, found, strict=True) if place is None]
            if not lacking:
                return [place or 0 for place in found]
            if all(isinstance(names[0], str) for names in (self.names, table.columns)):
                raise InputError(
                    Place(),
                    " lacks the ",
                    Place(None, column=lacking[0]),
                    "; give it, even if all empty",
                )
        if len(table.columns) != len(self.fields):
            raise InputError(
                Place(),
                f" has {len(table.columns)} features, but {owner} is expecting {len(self.fields)} "
                f"features as input.",
            )
        return [place for place, field in enumerate(self.fields) if field.is_read]

    def values(
        self, table: Table, mapper: Mapper = map, places: list[int] | None = None
    ) -> "Values":
        """The table as it is written here, with no look at whether that suits it."""
        places = self.places(table) if places is None else places
        is_whole = self.is_plain and places == list(range(len(table.columns)))
        if is_whole and (matrix := table.matrix()) is not None:
            return Values(self, matrix.T)
        pairs = list(zip(self.used, places, strict=True))
        each = shared(mapper, table.n_rows)
        arrays = list(each(lambda pair: pair[0].values(table.cells(pair[1])), pairs))
        ends = [field.bounds(table.cells(place)) for field, place in pairs]
        if all(own is None for own in ends):
            return Values(self, arrays)
        none = np.full((table.n_rows, 2), np.nan)
        return Values(self, arrays, bounds=np.stack([none if x is None else x for x in ends], 1))

    @cached_property
    def _by_name(self) -> dict[Any, Field]:
        return {field.name: field for field in self.fields}

    def __getstate__(self) -> dict[str, Any]:
        return {"fields": self.fields, "library": self.library}


@dataclass(frozen=True, eq=False)
class Values:
    """A table that has been read: numbers, or codes of categories, with NaN for a missing value.

    It passes for an array whose columns have names.
    """

    schema: Schema
    arrays: Array | list[Array]  # one for each field that is read
    marks: Mapping[Any, str | None] | None = None  # the decimal marks that were not the schema's
    bounds: Array | None = None  # as in `Intervals`; a censored value is NaN in `arrays`

    ndim = 2

    @property
    def columns(self) -> list[Any]:
        return [field.name for field in self.schema.used]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._matrix, dtype, copy=copy or None)

    def __getitem__(self, name: Any) -> Array:
        return self.arrays[self._places[name]].astype(float, copy=False)

    def select(self, names: Iterable[Any]) -> Self:
        schema = self.schema.select(names)
        places = [self._places[field.name] for field in schema.used]
        bounds = None if self.bounds is None else self.bounds[:, places]
        return type(self)(schema, [self[field.name] for field in schema.used], bounds=bounds)

    def is_known(self, name: Any) -> Array:
        """Whether each row has a value in a column, be it exact or censored."""
        return ~(np.isnan(self[name]) & np.isnan(self.bounds_in(name)[:, 0]))

    def bounds_in(self, name: Any) -> Array:
        """The (rows, 2) ends of a column's censored values, and NaN for the others."""
        if self.bounds is None:
            return np.broadcast_to(np.nan, (len(self), 2))
        return self.bounds[:, self._places[name]]

    def take(self, rows: Array | slice) -> Self:
        is_block = isinstance(whole := self.arrays, np.ndarray)
        arrays = np.asarray(whole)[:, rows] if is_block else [x[rows] for x in whole]
        return replace(
            self, arrays=arrays, bounds=None if self.bounds is None else self.bounds[rows]
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        whole = np.empty((len(parts[0].arrays), sum(map(len, parts))))
        for place, row in enumerate(whole):
            np.concatenate([part.arrays[place] for part in parts], out=row)
        bounds = joined_bounds([(part.shape, part.bounds) for part in parts])
        return cls(parts[0].schema, whole, bounds=bounds)

    @cached_property
    def _matrix(self) -> Array:
        return np.asarray(self.arrays).T

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {name: place for place, name in enumerate(self.columns)}


def shared(mapper: Mapper, n_rows: int) -> Mapper:
    return mapper if n_rows > _LONG else map


def placeholders_of(missing: Any, name: Any) -> tuple[Any, ...]:
    """From an estimator's `missing_values`."""
    given = missing.get(name) if isinstance(missing, Mapping) else missing
    if isinstance(given, set | frozenset):
        return tuple(sorted(given, key=repr))
    return () if given is None else tuple(given) if np.ndim(given) else (given,)
