"""Dask collections. Rows stay where they are, and each pass sends out one function."""

import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed, delayed

from dualflat.engine.sources.local import split
from dualflat.engine.sources.source import Chunk, Merge, Shape, Source, found, in_place, merged
from dualflat.engine.threads import parallel
from dualflat.numeric.places import located

T = TypeVar("T")
_FAN_IN = 8


class Partitions(Source):
    """`X` is a Dask array or data frame, or a list of delayed tables."""

    def __init__(self, X: Any, weights: Any = None, items: Sequence[Delayed] | None = None) -> None:
        self._X = (
            X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if isinstance(X, dask.array.Array) else X
        )
        self._weights, self._items = weights, items

    @classmethod
    def of_sheet(
        cls, sheet: Any, columns: list[str], weights: str | None, client: Any
    ) -> "Partitions":
        """Workers read Parquet for themselves. Any other file is read here, and sent to them."""
        names = [*columns, *filter(None, [weights])]
        if sheet.file.files:
            return cls(
                [delayed(read, traverse=False)() for read in sheet.row_groups(names)], weights
            )
        tables = (sheet.values(piece.cells, names) for piece in sheet.pieces(names))
        return cls([delayed(client.scatter(table, hash=False)) for table in tables], weights)

    def fold(self, work: Callable[[Any], T | None], merge: Merge[T]) -> T:
        sent = delayed(_Function(work), traverse=False)  # one copy for each worker
        level = [delayed(_apply)(sent, item) for item in self._chunks()]
        while len(level) > 1:
            groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [delayed(_merge_all)(_Function(merge), *group) for group in groups]
        return found(dask.compute(*level, optimize_graph=False)[0])

    def prepared(self, function: Callable[[Chunk], Any], is_costly: bool = False) -> Source:
        sent = delayed(_Function(function), traverse=False)
        items = _held([delayed(_apply)(sent, chunk) for chunk in self._chunks()])
        self._items = None  # the raw partitions may now be let go
        return Partitions(None, None, items)

    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Any:
        X, ask = self._X, _Function(functools.partial(_answer, question, shape))
        if isinstance(X, dask.array.Array):
            tail = X.shape[1:] if shape.tail is None else shape.tail
            sent, starts = (
                delayed(ask, traverse=False),
                itertools.accumulate(X.chunks[0], initial=0),
            )
            blocks = [
                dask.array.from_delayed(delayed(_call)(sent, block, start), (n, *tail), shape.dtype)
                for block, n, start in zip(
                    X.to_delayed().ravel(), X.chunks[0], starts, strict=False
                )
            ]
            return dask.array.concatenate(blocks)
        return X.map_partitions(
            functools.partial(_indexed, ask), meta=_indexed(ask, X._meta), enforce_metadata=False
        )

    def _chunks(self) -> Sequence[Delayed]:
        if self._items is None:
            X, weights = self._X, self._weights
            tables = _held(X if isinstance(X, list) else list(np.ravel(X.to_delayed())))
            sizes = dask.compute(*(delayed(_size)(table) for table in tables), optimize_graph=False)
            if not isinstance(X, dask.array.Array):
                head = delayed(_head)(tables[0]).compute() if isinstance(X, list) else X._meta
                self.template = split(head, None, weights)[0] if isinstance(weights, str) else head
            starts = itertools.accumulate(sizes, initial=0)
            pieces = zip(tables, _aligned(weights, sizes), starts, itertools.count(), strict=False)
            self._items = [delayed(_chunk)(*piece) for piece in pieces]
        return self._items


class _Function:
    """Hides a function's arguments from Dask, which would search and hash them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _held(items: list[Delayed]) -> list[Delayed]:
    """In the cluster's memory, from where a lost one is computed again. With no cluster they are
    computed in each pass, as they may not fit."""
    from distributed import default_client

    try:
        return default_client().persist(items, optimize_graph=False)
    except ValueError:
        return items


def _aligned(weights: Any, sizes: tuple[int, ...]) -> Sequence[Any]:
    if weights is None or isinstance(weights, str) or np.isscalar(weights):
        return [weights] * len(sizes)
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array(lengths=True)
    weights = dask.array.asarray(weights)
    weights = weights[:].compute_chunk_sizes() if np.isnan(weights.shape).any() else weights
    if weights.shape != (sum(sizes),):
        raise ValueError(f"sample_weight has shape {weights.shape}, and X has {sum(sizes)} rows")
    return list(weights.rechunk((sizes,)).to_delayed())


def _head(table: Any) -> Any:
    return table.schema.empty_table()


def _size(table: Any) -> int:
    return int(table.shape[0])


def _chunk(data: Any, weights: Any, start: int, number: int) -> Chunk | None:
    data, weights = split(data, None, weights) if isinstance(weights, str) else (data, weights)
    return Chunk(data, weights, start, f"partition {number}") if _size(data) else None


def _apply(work: _Function, item: Any) -> Any:
    with parallel(1):  # the worker has given this task one thread
        return None if item is None else in_place(work.function, item)


def _merge_all(merge: _Function, *results: Any) -> Any:
    # A merge may reuse its first argument, which Dask may need again.
    return functools.reduce(functools.partial(merged, merge.function), copy.deepcopy(results))


def _call(ask: _Function, block: Any, start: Any) -> Any:
    with located(None, int(np.nan_to_num(start))):
        return ask.function(block)


def _answer(question: Callable[[Any], Any], shape: Shape, data: Any) -> Any:
    if not _size(data):
        return data if shape.tail is None else np.empty((0, *shape.tail), shape.dtype)
    with parallel(1):
        return question(data)


def _indexed(ask: _Function, frame: Any) -> Any:
    """An answer that lines up with its partition."""
    import pandas

    if not isinstance(answer := ask.function(frame), np.ndarray):
        return answer
    return (pandas.Series if answer.ndim == 1 else pandas.DataFrame)(answer, frame.index)
