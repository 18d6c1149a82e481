"""X and what comes with it row by row, such as y and covariates, in memory or from any source."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dualflat.data.intervals import Intervals
from dualflat.data.schema import Values
from dualflat.data.tables import as_table, is_frame
from dualflat.data.terms import as_columns
from dualflat.data.words import find_name
from dualflat.engine.sources.source import Source, check_length
from dualflat.numeric import checks
from dualflat.numeric.arrays import on_host
from dualflat.numeric.messages import InputError, Place, Setting


@dataclass(frozen=True, eq=False)
class Parts:
    """The same rows of several tables, each under the name of its argument."""

    tables: Mapping[str, Any]

    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.tables["X"])

    def __getitem__(self, role: str) -> Any:
        return self.tables[role]


class Parted:
    """Each of the `given` is a table or a column, a number for every row, the names of some of
    X's columns, or None. X keeps the columns in `kept`, or else those that nothing names."""

    def __init__(self, X: Any, given: Mapping[str, Any], kept: Any = None) -> None:
        if not (isinstance(X, Source) or hasattr(X, "shape")):
            X = np.asarray(X)
        self._X, self._names, self._others, self._numbers = X, {}, {}, {}
        given = {role: value for role, value in {**given, "X": kept}.items() if value is not None}
        columns = _columns_of(X) if any(names_in(x) is not None for x in given.values()) else []
        for role, value in given.items():
            if isinstance(value, Intervals):
                raise InputError(Setting(role), " cannot be Intervals; only the X of a mixture can")
            if (names := names_in(value)) is not None:
                self._names[role] = _found(role, names, columns)
            elif np.isscalar(value):
                self._numbers[role] = value
            else:
                self._others[role] = on_host(
                    value if hasattr(value, "shape") else np.asarray(value)
                )
        if self._names and kept is None:
            taken = {name for names in self._names.values() for name in names}
            self._names["X"] = [name for name in columns if name not in taken]
        if twice := set(self._names.get("y", ())) & set(self._names.get("X", ())):
            raise InputError(
                Setting("predictors"), f" names {twice.pop()!r}, which is the response"
            )
        self._split = partial(_split, self._names, self._numbers)
        self._whole = None if isinstance(X, Source) else self._split(X, self._others)

    def __contains__(self, role: str) -> bool:
        return role in self._names or role in self._others or role in self._numbers

    def is_named(self, role: str) -> bool:
        """Whether it is some of the columns of the table that was given as X."""
        return role in self._names

    def whole(self) -> Parts | Source:
        return self._whole or self._X.paired(self._others, self._split)

    def __getitem__(self, role: str) -> Any:
        """A table, or a source of one."""
        if self._whole is not None:
            return self._whole[role]
        view = self._X.paired(self._others, partial(_pick, self._split, role))
        is_among = self._X.schema is not None and role in self._names
        view.schema = self._X.schema.select(self._names[role]) if is_among else None
        return view


def _columns_of(X: Any) -> list[Any]:
    if getattr(X, "schema", None) is not None and isinstance(X, Values | Source):
        return list(X.schema.names)
    names = checks.names_of(X.first() if isinstance(X, Source) else X)
    return [] if names is None else list(names)


def names_in(value: Any) -> list[str] | None:
    """If an argument names columns. A list of text that has repeats is a column's values."""
    if isinstance(value, str):
        return [value]
    is_text = isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)
    return list(value) if is_text and len(set(value)) == len(value) else None


def _found(role: str, names: Any, columns: list[Any]) -> list[Any]:
    places = [find_name(name, columns) for name in names]
    if None in places:
        setting = Setting("predictors" if role == "X" else role)
        lacking = names[places.index(None)]
        raise InputError(setting, f" names {lacking!r}, which is no column of ", Place())
    return [columns[place or 0] for place in places]


def _split(
    names: Mapping[str, list[Any]], numbers: Mapping[str, Any], X: Any, others: Mapping[str, Any]
) -> Parts:
    X = as_table(X) if names and not isinstance(X, Values) else X
    n, tables = np.shape(X)[0], {"X": X}
    for role, own in names.items():
        tables[role] = X.select(own if isinstance(X, Values) else map(X.columns.index, own))
    for role, value in {**others, **{role: np.full(n, x) for role, x in numbers.items()}}.items():
        check_length(role, np.shape(value)[0] if is_frame(value) else len(value), n)
        tables[role] = as_columns(value, role)
    return Parts(tables)


def _pick(split: Any, role: str, X: Any, others: Mapping[str, Any]) -> Any:
    return split(X, others)[role]
