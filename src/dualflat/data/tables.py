"""Arrays, data frames of any library and pieces of files, as one kind of table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from dualflat.data.cells import Cells, Listed, Stored, Typed
from dualflat.data.dialect import Dialect
from dualflat.data.intervals import Bounded, Intervals
from dualflat.data.tally import Tally
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, is_tensor
from dualflat.numeric.messages import InputError, Place


class Survey(NamedTuple):
    """What is known of the whole file that a table is a piece of."""

    tallies: Mapping[Any, Tally]  # of its columns of text
    separator: str | None
    mark: str | None  # the decimal mark of its measurements, if they show one


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Any]  # their names, or for an array their positions
    n_rows: int
    native: Any  # the user's own table, or a file's record batch
    backend: Any  # its library; None for an array
    make: Callable[[int], Cells]
    is_numeric: bool  # whether its types say that all of it is numbers
    dialect: Dialect = field(default_factory=Dialect)
    survey: Survey | None = None
    made: dict[int, Cells] = field(default_factory=dict)
    is_whole: bool = True  # whether it has just the columns of `native`

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    def cells(self, place: int) -> Cells:
        if place not in self.made:
            self.made[place] = self.make(place)
        return self.made[place]

    def select(self, places: Sequence[int]) -> Self:
        if (places := list(places)) == list(range(len(self.columns))):
            return self
        names, make = [self.columns[place] for place in places], partial(_among, self, places)
        return replace(self, columns=names, make=make, made={}, is_whole=False)

    def matrix(self) -> Array | None:
        """All of it at once, if it is numbers. Arrow's are as quick a column at a time."""
        if self.is_numeric and self.is_whole and not hasattr(self.native, "num_columns"):
            return checks.as_numbers(self.native, "X")
        return None


def unwrapped(X: Any, takes_sparse: bool = True) -> Any:
    """A lazy frame collected, and the array inside one of xarray's or a sparse tensor."""
    if type(X) is np.ndarray:
        return X
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):
        return X.collect()
    if hasattr(X, "dims") and hasattr(X, "to_array"):
        return X.to_dataframe()
    if hasattr(X, "dims") and hasattr(X, "data"):
        return X.data
    if is_tensor(X) and "sparse" in str(X.layout):
        if not takes_sparse or X.ndim != 2 or X.dense_dim():
            return X.to_dense()
        entries = X.detach().cpu().to_sparse().coalesce()
        values, places = entries.values().double().numpy(), tuple(entries.indices().numpy())
        return sparse.csr_array((values, places), tuple(X.shape))
    return X


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, Intervals):
        own = as_table(X.values if X.frame is None else X.frame)
        return replace(own, make=partial(_of_intervals, X), is_numeric=False)
    if sparse.issparse(X):
        raise ValueError(
            "family='auto' and missing_values need dense rows, and X is sparse; pass X.toarray()"
        )
    if hasattr(X, "num_columns"):
        return _checked(of_arrow(X))
    if is_frame(X) and (table := _of_frame(X)) is not None:
        return _checked(table)
    is_mixed = not is_tensor(X) and np.asarray(X).dtype.kind in "OU"
    array = np.asarray(X, dtype=object) if is_mixed else checks.as_numbers(X, "X")
    checks.check_shape(array.shape, "X")
    places = list(range(array.shape[1]))
    return Table(places, len(array), array, None, partial(_of_array, array), not is_mixed)


def of_arrow(cells: Any) -> Table:
    from dualflat.data import text

    is_numeric = all(map(text.is_numeric, cells.schema.types))
    make = partial(_of_arrow, cells)
    return Table(cells.schema.names, len(cells), cells, nw.Implementation.PYARROW, make, is_numeric)


def _checked(table: Table) -> Table:
    checks.check_shape(table.shape, "X")
    if len(set(table.columns)) < len(table.columns):
        ((name, count),) = Counter(table.columns).most_common(1)
        raise InputError(Place(), f" has {count} of ", Place(None, column=name), "; rename them")
    return table


def _among(table: Table, places: list[int], place: int) -> Cells:
    return table.cells(places[place])


def _of_array(array: Array, place: int) -> Cells:
    column = array[:, place]
    if column.dtype == object:
        return Listed.of(column.tolist())
    return Stored(column.astype(float) if column.dtype == bool else column)


def _of_intervals(X: Intervals, place: int) -> Cells:
    return Bounded(X.values[:, place], X.bounds[:, place])


def _of_arrow(table: Any, place: int) -> Cells:
    from dualflat.data.text import cells_of

    return cells_of(table.column(place))


def _of_frame(X: Any) -> Table | None:
    """pandas and Polars are asked directly, as narwhals takes a while over each column."""
    if hasattr(X, "iloc"):
        kinds = {getattr(dtype, "kind", "O") for dtype in set(X.dtypes.tolist())}
        names, backend = X.columns.tolist(), nw.Implementation.PANDAS
        return Table(names, len(X), X, backend, partial(_of_pandas, X), kinds <= set("fiub"))
    if hasattr(X, "to_series"):
        is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in set(X.dtypes))
        backend = nw.Implementation.POLARS
        return Table(X.columns, len(X), X, backend, partial(_of_polars, X), is_numeric)
    return None


def _of_pandas(X: Any, place: int) -> Cells:
    native = X.iloc[:, place]
    native = native.sparse.to_dense() if hasattr(native, "sparse") else native
    return _of_series(native, holds_objects=native.dtype == np.dtype(object))


def _of_polars(X: Any, place: int) -> Cells:
    return _of_series(X.to_series(place), holds_objects=False)


def _of_series(native: Any, holds_objects: bool) -> Cells:
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype

    def values() -> list[Any]:
        objects = np.fromiter(series.to_list(), object, len(series))
        objects[series.is_null().to_numpy()] = None
        return objects.tolist()

    if holds_objects:
        return Listed.of(values())
    if dtype == nw.String or (dtype in (nw.Int64, nw.UInt64) and series.null_count()):
        from dualflat.data.text import cells_of

        return cells_of(series.to_arrow())
    if dtype.is_numeric():
        is_native = dtype.is_float() or dtype in (nw.Int64, nw.UInt64)
        return Stored((series if is_native else series.cast(nw.Float64)).to_numpy())
    if dtype.is_temporal():
        return Typed("date", len(series), values)
    if dtype == nw.Enum:
        return Typed("ordered", len(series), values, dtype.categories)
    if dtype == nw.Categorical:  # only pandas lists them in an order that someone has chosen
        return Typed(
            "declared",
            len(series),
            values,
            native.cat.categories if hasattr(native, "iloc") else (),
        )
    return Listed.of(values())
