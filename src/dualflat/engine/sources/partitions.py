"""Dask collections. Rows stay where they are, and each pass sends out one function."""

import copy
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed, delayed

from dualflat.data.intervals import rows_of
from dualflat.engine.sources.chunks import split
from dualflat.engine.sources.source import (
    Chunk,
    Merge,
    Shape,
    Source,
    check_length,
    found,
    in_place,
    merged,
    with_data,
    with_pieces,
)
from dualflat.engine.threads import parallel
from dualflat.numeric.messages import located

T = TypeVar("T")
_FAN_IN = 8


class Partitions(Source):
    """`X` is a Dask array or data frame, or a list of delayed tables with their `places`."""

    def __init__(
        self,
        X: Any,
        weights: Any = None,
        items: Sequence[Delayed] | None = None,
        places: Any = None,
    ) -> None:
        self._X = (
            X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if isinstance(X, dask.array.Array) else X
        )
        self._weights, self._items, self._places = weights, items, places
        self.has_fixed_types, self.is_weighted = True, weights is not None

    @classmethod
    def of_sheet(
        cls, sheet: Any, columns: list[str], weights: str | None, client: Any
    ) -> "Partitions":
        """Workers read Parquet for themselves. Any other file is read here, and sent to them."""
        names = [*columns, *filter(None, [weights])]
        if sheet.file.parts:
            groups = list(sheet.row_groups(names))
            tables = [delayed(read, traverse=False)() for read, *_ in groups]
            return cls(tables, weights, places=[group[1:] for group in groups])
        tables, places = [], []
        for table, *place, _, _ in sheet.filled_pieces(names):
            tables.append(delayed(client.scatter([table], hash=False)[0]))
            places.append(tuple(place))
        return cls(tables, weights, places=places)

    def first(self) -> Any:
        X = self._X
        if isinstance(X, dask.array.Array):
            return np.zeros((1, *X.shape[1:]), X.dtype)
        head = X[0].compute() if isinstance(X, list) else X._meta_nonempty
        if not isinstance(self._weights, str):
            return head
        if self._weights not in head.columns:
            raise ValueError(f"X has no column named {self._weights!r}")
        return split(head, [name for name in head.columns if name != self._weights], None)[0]

    def converted(self, function: Callable[[Any], Any], is_costly: bool) -> Source:
        sent = delayed(_Function(functools.partial(with_data, function)), traverse=False)
        items, self._items = [delayed(_apply)(sent, chunk) for chunk in self._chunks()], None
        return Partitions(None, None, items)

    def paired(self, others: Mapping[str, Any], function: Callable[[Any, Any], Any]) -> Source:
        chunks = self._chunks()
        sizes = dask.compute(*map(delayed(_chunk_size), chunks), optimize_graph=False)
        pieces = {role: _pieces(role, other, sizes) for role, other in others.items()}
        sent = delayed(_Function(function), traverse=False)
        items = [
            delayed(_paired)(sent, chunk, {role: own[number] for role, own in pieces.items()})
            for number, chunk in enumerate(chunks)
        ]
        return _Paired(items, sizes, self.is_weighted)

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
            sent, parts = (
                delayed(ask, traverse=False),
                zip(X.to_delayed().ravel(), X.chunks[0], strict=True),
            )
            blocks = [
                dask.array.from_delayed(delayed(_call)(sent, block, i), (n, *tail), shape.dtype)
                for i, (block, n) in enumerate(parts)
            ]
            return dask.array.concatenate(blocks)
        indexed = _Indexed(ask, shape)
        return X.map_partitions(indexed, meta=indexed(X._meta), enforce_metadata=False)

    def _chunks(self) -> Sequence[Delayed]:
        if self._items is None:
            X, weights = self._X, self._weights
            tables = _held(X if isinstance(X, list) else list(np.ravel(X.to_delayed())))
            sizes = dask.compute(*(delayed(_size)(table) for table in tables), optimize_graph=False)
            starts = itertools.accumulate(sizes, initial=0)
            places = self._places or [(f"partition {i}", 0) for i in range(len(sizes))]
            pieces = zip(tables, _aligned(weights, sizes), starts, places, strict=False)
            self._items = [delayed(_chunk)(*piece) for piece in pieces]
        return self._items


class _Paired(Partitions):
    """Its answers are a Dask array."""

    def __init__(self, items: Sequence[Delayed], sizes: tuple[int, ...], is_weighted: bool) -> None:
        super().__init__(None, None, items)
        self._filled = [(item, n) for item, n in zip(items, sizes, strict=True) if n]
        self.is_weighted = is_weighted

    def first(self) -> Any:
        return found(self._filled or None)[0][0].compute().data

    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Any:
        sent = delayed(_Function(functools.partial(with_data, question)), traverse=False)
        blocks = [
            dask.array.from_delayed(
                delayed(_apply)(sent, item).data, (n, *(shape.tail or ())), shape.dtype
            )
            for item, n in self._filled
        ]
        return dask.array.concatenate(blocks)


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


def _pieces(role: str, other: Any, sizes: tuple[int, ...]) -> Sequence[Any]:
    """Its rows in partitions of these sizes. A Dask frame must have them already."""
    if hasattr(other, "to_dask_array"):
        if tuple(other.map_partitions(len).compute()) != sizes:
            raise ValueError(f"{role} must have the partitions of X, or be some of its columns")
        return other.to_delayed()
    if isinstance(other, dask.array.Array):
        other = other[:].compute_chunk_sizes() if np.isnan(other.shape).any() else other
        check_length(role, len(other), sum(sizes))
        return list(other.rechunk((sizes, *other.shape[1:])).to_delayed().ravel())
    check_length(role, len(other), sum(sizes))
    spans = itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0)))
    return [delayed(rows_of(other, span), traverse=False) for span in spans]


def _paired(function: _Function, chunk: Chunk | None, pieces: Mapping[str, Any]) -> Chunk | None:
    return chunk and in_place(functools.partial(with_pieces, function.function, pieces), chunk)


def _chunk_size(chunk: Chunk | None) -> int:
    return 0 if chunk is None else _size(chunk.data)


def _size(table: Any) -> int:
    return int(table.shape[0])


def _chunk(data: Any, weights: Any, start: int, place: tuple[str, int]) -> Chunk | None:
    data, weights = split(data, None, weights) if isinstance(weights, str) else (data, weights)
    return Chunk(data, weights, start, *place) if _size(data) else None


def _apply(work: _Function, item: Any) -> Any:
    with parallel(1):  # the worker has given this task one thread
        return None if item is None else in_place(work.function, item)


def _merge_all(merge: _Function, *results: Any) -> Any:
    # A merge may reuse its first argument, which Dask may need again.
    return functools.reduce(functools.partial(merged, merge.function), copy.deepcopy(results))


def _call(ask: _Function, block: Any, number: int | None) -> Any:
    with located(f"partition {number}", 0):
        return ask.function(block)


def _answer(question: Callable[[Any], Any], shape: Shape, data: Any) -> Any:
    if not _size(data):
        return data if shape.tail is None else np.empty((0, *shape.tail), shape.dtype)
    with parallel(1):
        return question(data)


@dataclass(frozen=True, eq=False)
class _Indexed:
    """Answers that line up with their partition."""

    ask: _Function
    shape: Shape

    def __call__(self, frame: Any, partition_info: Any = None) -> Any:
        import pandas

        answer = _call(self.ask, frame, partition_info and partition_info["number"])
        if not isinstance(answer, np.ndarray):
            return answer
        if answer.ndim == 1:
            return pandas.Series(answer, frame.index)
        names = frame.columns if self.shape.tail is None else list(map(str, range(answer.shape[1])))
        return pandas.DataFrame(answer, frame.index, names)
