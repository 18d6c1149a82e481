"""Values that are known only to lie between two ends."""

from typing import Any, Self

import numpy as np

from dualflat.data.cells import Stored, as_bounds
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place


class Intervals:
    """A table of censored or binned values, to give a mixture in place of X.

    Parameters
    ----------
    lower, upper : arrays or data frames, of shape (rows,) or (rows, columns)
        Each value lies between its two ends, both included. Equal ends are an exact value. An end
        that is ±inf or NaN is open, and a value with both ends open is missing.

    Attributes
    ----------
    values : array of shape (rows, columns)
        The exact values, and NaN for the others.
    bounds : array of shape (rows, columns, 2)
        The ends of the censored values, and NaN for the others.

    Examples
    --------
    Two exact lifetimes, and one that was still going on at 5:

    >>> import numpy as np
    >>> from dualflat import Intervals, families
    >>> families.Exponential().fit(Intervals([1, 2, 5], [1, 2, np.inf])).mean().round(4)
    np.float64(4.0)
    """

    ndim = 2
    frame: Any = None  # that of one end, which gives the columns their names

    def __init__(self, lower: Any, upper: Any) -> None:
        if any(hasattr(end, "__dask_graph__") for end in (lower, upper)):
            raise ValueError(
                "Intervals takes tables in memory. For more rows, give fit chunks that are each an "
                "Intervals, or a file or Dask frame with cells such as <0.5"
            )
        frames = [end for end in (lower, upper) if checks.names_of(end) is not None]
        names = [list(own) for own in map(checks.names_of, frames) if own is not None]
        if names[1:] and names[0] != names[1] and set(names[0]) == set(names[1]):
            raise ValueError("lower and upper have their columns in different orders")
        arrays = checks.as_numbers(lower, "lower") * 1.0, checks.as_numbers(upper, "upper") * 1.0
        if arrays[0].shape != arrays[1].shape and arrays[0].ndim and arrays[1].ndim:
            raise ValueError(f"lower has shape {arrays[0].shape}, and upper {arrays[1].shape}")
        low, high = (x.reshape(len(x), -1) for x in np.atleast_1d(*np.broadcast_arrays(*arrays)))
        if (is_reversed := high < low).any():
            row, c = map(int, np.argwhere(is_reversed)[0])
            raise InputError(
                Place("Intervals", row, names[0][c] if names else c),
                f" has an upper end of {high[row, c]:.15g}, ",
                f"which is below its lower end of {low[row, c]:.15g}",
                value=high[row, c],
            )
        self.values, self.bounds = np.where(low == high, low, np.nan), as_bounds(low, high)
        if frames:
            self.frame, self.columns = frames[0], names[0]

    @classmethod
    def of(cls, values: Array, bounds: Array) -> Self:
        """From attributes that are known to be valid."""
        found = object.__new__(cls)
        found.values, found.bounds = values, bounds
        return found

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Intervals":
        """Some of the rows, as scikit-learn takes them for cross-validation."""
        rows = rows[0] if isinstance(rows, tuple) else rows
        found = self.of(self.values[rows], self.bounds[rows])
        if self.frame is not None:
            found.frame, found.columns = rows_of(self.frame, rows), self.columns
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise TypeError("Intervals are no array. Only mixtures and Family.fit take them, as X")

    def __repr__(self) -> str:
        censored = np.count_nonzero(~np.isnan(self.bounds[..., 0]))
        return f"<Intervals of shape {self.shape}, with {censored:,} censored value(s)>"


class Bounded(Stored):
    """One numeric column of an `Intervals`."""

    def __init__(self, values: Array, bounds: Array) -> None:
        super().__init__(values)
        self._bounds = bounds

    def bounds(self, decimal: str, with_bands: bool) -> Array | None:
        return None if np.isnan(self._bounds).all() else self._bounds


def bounds_of(X: Any) -> Array | None:
    """Those of an Intervals or of a table that has been read, if it has a censored value."""
    bounds = None if hasattr(X, "iloc") else getattr(X, "bounds", None)  # pandas has a column's
    return None if bounds is None or np.isnan(bounds).all() else bounds


def joined_bounds(parts: list[tuple[tuple[int, ...], Array | None]]) -> Array | None:
    """Those of several tables one after the other, from the shape and the bounds of each."""
    if all(bounds is None for _, bounds in parts):
        return None
    return np.concatenate([np.full((*shape, 2), np.nan) if x is None else x for shape, x in parts])


def exact_values(X: Any) -> Any:
    """X, with NaN for each censored value."""
    return X.values if isinstance(X, Intervals) else X


def rows_of(table: Any, rows: Any) -> Any:
    """Of an array, a series or a data frame of any library."""
    if hasattr(table, "num_columns") and not isinstance(rows, slice):
        return table.take(np.arange(len(table))[rows])
    return getattr(table, "iloc", table)[rows]
