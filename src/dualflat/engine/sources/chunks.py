"""Tables that are read a chunk at a time: files, arrays, frames and loaders."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from dualflat.data.dialect import OF_SHEETS, OF_TEXT, Dialect
from dualflat.data.reading import numbers_in
from dualflat.data.tables import Table, as_table, is_frame
from dualflat.engine.sources.source import Chunk
from dualflat.engine.threads import gather
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, is_tensor, on_host
from dualflat.numeric.messages import located

if TYPE_CHECKING:
    from dualflat.data.files.sheets import Sheet

_ENTRIES = 1 << 21  # in a slice of an array


class Chunks:
    """A table that is read a chunk at a time, as often as a fit needs.

    Parameters
    ----------
    source
        The path of a table file or a folder of Parquet files; an array, which may be memory-mapped;
        an iterable of chunks that starts afresh each time; or a function that returns an iterator
        of them. A chunk is an array, a data frame, a sparse matrix, or a pair of one and its
        weights.
    columns : list of str, optional
        Those of a file or of data frames to use. By default, all but an index.
    separator, encoding, header_row, sheet : optional
        Of a file, if they are not to be worked out. "tabs" and "spaces" are separators that may be
        repeated, and `header_row` counts lines from 1, with 0 for none.
    decimal : {".", ","}, optional
        The decimal mark, if it is not to be worked out.
    quotes : bool
        With False, " is an ordinary character and does not enclose a cell.
    keep_case : bool
        Whether "yes" and "Yes" are different categories.
    keep_totals : bool
        Whether to keep last rows that sum up the others.
    not_missing : list of str
        Words, such as "NA", that are categories here.
    **reading
        How a file is read: the arguments above, from `separator` on.

    Examples
    --------
    A fit reads its rows several times, so give it a function that starts a new pass.

    >>> import numpy as np
    >>> from dualflat import Chunks, GaussianMixture
    >>> def read():
    ...     for start in 0, 100, 200:
    ...         yield np.arange(start, start + 100.0)[:, None]
    >>> GaussianMixture(1).fit(Chunks(read)).means_.round(1)
    array([[149.5]])
    """

    def __init__(self, source: Any, columns: Sequence[str] | None = None, **reading: Any) -> None:
        self.source, self.columns = source, None if columns is None else list(columns)
        self._dialect = Dialect(**reading)
        if hasattr(source, "__dask_graph__"):
            raise ValueError("a Dask collection needs no Chunks; pass it, or frame[columns], as X")
        if isinstance(source, str | os.PathLike):
            os.stat(source)  # now, and not at the first pass
        self._sheet: Sheet | None = source if hasattr(source, "filled_pieces") else None

    def __repr__(self) -> str:
        return f"Chunks({self.source!r:.200})"

    @property
    def is_file(self) -> bool:
        return self._sheet is not None or isinstance(self.source, str | os.PathLike)

    @property
    def _is_sheet(self) -> bool:
        return self.is_file and not str(self.source).lower().endswith(".npy")

    def read(
        self, weights: Any = None, columns: Sequence[str] | None = None, every_row: bool = True
    ) -> Iterator[Chunk]:
        """One pass. `weights` is an array for all the rows, or a column's name. `columns` picks
        among named ones, if the user has not. `every_row` keeps the empty rows of a file."""
        name, start = weights if isinstance(weights, str) else None, 0
        if isinstance(weights, list | tuple) and len(weights) and np.ndim(weights[0]):
            weights = np.concatenate(weights)
        if self._is_sheet and np.ndim(weights):
            yield from self._weighted_file(np.asarray(weights), self.columns or columns, every_row)
            return
        for data, own, place, offset in self._pieces(name, self.columns or columns, every_row):
            if own is not None and weights is not None and name is None:
                raise ValueError("the chunks have their own weights, so give no sample_weight")
            if not np.ndim(data):
                raise ValueError(f"each chunk must be a table of rows, not {data!r:.60}")
            if n := data.shape[0] if hasattr(data, "shape") else len(data):
                if name is None and weights is not None:
                    own = weights[start : start + n] if np.ndim(weights) else weights
                yield Chunk(data, own, start, place, start if offset is None else offset)
            start += n
        if name is None and np.ndim(weights):
            _check_length(weights, start)

    def _weighted_file(self, weights: Array, columns: Any, every_row: bool) -> Iterator[Chunk]:
        """There is a weight for each row of the file, even for one that the fit skips."""
        sheet, start, used = self._opened(every_row), 0, 0
        for piece in sheet.pieces(sheet.named(columns or sheet.features)):
            own, start = weights[start : start + piece.table.n_rows], start + piece.table.n_rows
            if len(own) < piece.table.n_rows:
                continue
            if not every_row and piece.kept is not None:
                piece, own = piece.without_empty_rows(), own[piece.kept]
            if len(own):
                yield Chunk(piece.table, own, used, piece.file, piece.rows)
            used += len(own)
        _check_length(weights, start)

    def _pieces(
        self, weights: str | None, columns: Any, every_row: bool
    ) -> Iterator[tuple[Any, ...]]:
        source = self.source
        if self._is_sheet:
            yield from self._of_file(weights, columns, every_row)
            return
        source = np.load(source, mmap_mode="r") if self.is_file else source
        place = os.fspath(self.source) if source is not self.source else None
        for chunk in _sliced(source) if hasattr(source, "shape") else _iterated(source):
            is_batch = isinstance(chunk, list | tuple) and len(chunk) and np.ndim(chunk[0]) > 1
            is_pair = is_batch and isinstance(chunk, tuple) and len(chunk) == 2
            if is_batch and isinstance(chunk, list) and is_tensor(chunk[0]):  # from a DataLoader
                chunk = chunk[0]
            data, own = map(on_host, chunk if is_pair else (chunk, None))
            wanted = self.columns or (columns if checks.names_of(data) is not None else None)
            if weights is not None or wanted is not None:
                data, own = split(data, wanted, weights, own)
            if self._dialect != Dialect():
                self._dialect.refuse("X is no file", *OF_TEXT, *OF_SHEETS)
                data = replace(as_table(data), dialect=self._dialect)
            yield data, own, place, None

    def _opened(self, every_row: bool) -> "Sheet":
        from dualflat.data.files.sheets import Sheet

        if self._sheet is None:
            self._sheet = Sheet(self.source, self._dialect, gather)
            if not every_row:
                self._sheet.tell_of_empty_rows()
        return self._sheet

    def _of_file(
        self, weights: str | None, columns: Any, every_row: bool
    ) -> Iterator[tuple[Any, ...]]:
        sheet = self._opened(every_row)
        extra = sheet.named([] if weights is None else [weights])
        names = [name for name in sheet.named(columns or sheet.features) if name not in extra]
        for table, file, rows, *_ in (sheet.pieces if every_row else sheet.filled_pieces)(
            names + extra
        ):
            with located(file, rows):
                data, own = split(table, names, extra[0] if extra else None)
            yield data, own, file, rows


def split(
    data: Any, columns: list[str] | None, weights: str | None, own: Any = None
) -> tuple[Any, Any]:
    """Some columns of a data frame, and its column of weights."""
    names = list(checks.names_of(data)) if is_frame(data) else []  # type: ignore[arg-type]
    for name in {*(columns or ()), *filter(None, [weights])} - set(names):
        raise ValueError(f"X has no column named {name!r}")
    kept = [name for name in columns or names if name != weights]
    if weights is not None and data.shape[0]:
        own = numbers_in(as_table(data), names.index(weights))
    if isinstance(data, Table):
        places = {name: place for place, name in enumerate(names)}
        return data.select([places[name] for name in kept]), own
    return nw.from_native(data, eager_only=True).select(kept).to_native(), own


def _check_length(weights: Any, n_rows: int) -> None:
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight has length {len(weights)}, and X has {n_rows} rows")


def _sliced(table: Any) -> Iterator[Any]:
    step = max(1, _ENTRIES // max(1, int(np.prod(table.shape[1:]))))
    return (table[start : start + step] for start in range(0, table.shape[0], step))


def _iterated(source: Any) -> Iterator[Any]:
    return iter(source() if callable(source) and not isinstance(source, Iterable) else source)
