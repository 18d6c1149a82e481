"""Sources that this process reads in order."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from dualflat.data.intervals import rows_of
from dualflat.engine.rows import Rows
from dualflat.engine.sources.chunks import Chunks
from dualflat.engine.sources.marks import check_unchanged, mark_of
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
from dualflat.engine.totals import RowTotals
from dualflat.io.spool import Spool
from dualflat.numeric import checks
from dualflat.numeric.arrays import on_host

T = TypeVar("T")


class Sequential(Source):
    def __init__(self, items: Callable[[], Iterable[Any]], is_costly: bool = False) -> None:
        self._items, self._is_costly = items, is_costly

    @classmethod
    def of(
        cls, chunks: Chunks, weights: Any, columns: Sequence[str] | None, every_row: bool = True
    ) -> "Sequential":
        def alike() -> Iterator[Chunk]:
            first = None
            for chunk in chunks.read(on_host(weights), columns, every_row):
                names = checks.names_of(chunk.data)
                own = int(np.prod(np.shape(chunk.data)[1:])) if names is None else list(names)
                source.is_weighted = chunk.weights is not None
                if own != (first := own if first is None else first):
                    raise ValueError(
                        f"the chunk at row {chunk.start} has {own} for columns, and the first "
                        f"{first}"
                    )
                yield chunk

        source = cls(alike)
        source.has_fixed_types = chunks.is_file
        return source

    def items(self) -> Iterator[Any]:
        return (item for item in self._items() if item is not None)

    def first(self) -> Any:
        return found(next(iter(self._items()), None)).data

    def converted(self, function: Callable[[Any], Any], is_costly: bool) -> Source:
        convert = functools.partial(with_data, function)
        before: RowTotals | None = None

        def items() -> Iterator[Chunk]:
            """A costly source is spooled, after which nothing else would see it change."""
            nonlocal before
            now = RowTotals(0, 0, 0, True)
            for chunk in self._items():
                yield (chunk := in_place(convert, chunk))
                if is_costly and not self.has_fixed_types:
                    rows = Rows(np.asarray(chunk.data))
                    now = now.plus(rows.totals(mark_of(rows, chunk.start + np.arange(len(rows)))))
            check_unchanged(before := before or now, now)

        return Sequential(items, is_costly)

    def paired(self, others: Mapping[str, Any], function: Callable[[Any, Any], Any]) -> Source:
        def items() -> Iterator[Chunk]:
            stop = 0
            for chunk in self._items():
                view.is_weighted, stop = (
                    chunk.weights is not None,
                    chunk.start + np.shape(chunk.data)[0],
                )
                if all(stop <= len(other) for other in others.values()):
                    own = {role: rows_of(x, slice(chunk.start, stop)) for role, x in others.items()}
                    yield in_place(functools.partial(with_pieces, function, own), chunk)
            for role, other in others.items():
                check_length(role, len(other), stop)

        view = copy.copy(self)
        view._items = items
        return view

    def fold(self, work: Callable[[Any], T | None], merge: Merge[T]) -> T:
        results = (self._result(work, item) for item in self.items())
        return found(functools.reduce(functools.partial(merged, merge), results, None))

    def _result(self, work: Callable[[Any], T], item: Any) -> T:
        return in_place(work, item)

    def prepared(self, function: Callable[[Chunk], Any], is_costly: bool = False) -> Source:
        spool: Spool | None = None

        def items() -> Iterator[Any]:
            nonlocal spool
            if spool is not None:
                yield from spool
                return
            filling = Spool()
            for chunk in self._items():
                item = in_place(function, chunk)
                if item is not None and (is_costly or self._is_costly):
                    filling.append(item, item.nbytes)
                yield item
            spool = filling if is_costly or self._is_costly else None

        return Sequential(items)

    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Any:
        return (in_place(lambda chunk: question(chunk.data), chunk) for chunk in self._items())


def check_unnamed(weights: Any) -> None:
    """Of the weights for a table whose columns have no names."""
    if isinstance(weights, str):
        raise ValueError(f"sample_weight names a column, {weights!r}, and X has no names")


class Sliced(Sequential):
    """An array that is too large to copy. Its answers are joined into one again."""

    @classmethod
    def over(cls, table: Any, weights: Any) -> Sequential:
        check_unnamed(weights)
        return cls.of(Chunks(table), weights, None)

    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Any:
        return np.concatenate(found(list(super().answers(question, shape)) or None))
