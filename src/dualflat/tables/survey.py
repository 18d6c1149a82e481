"""A sample of a source's cells, which shows all that the choice of families turns on."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sources.census import Census, Landmarks, check_unchanged, mark_of
from dualflat.engine.sources.source import Chunk, Source
from dualflat.engine.sources.whole import both, picked, sample_size, weights_of
from dualflat.io.words import MOST_LEVELS
from dualflat.numeric.arrays import Array
from dualflat.tables import frames
from dualflat.tables.columns import factorised


class _Seen(NamedTuple):
    census: Census
    landmarks: Landmarks
    levels: list[dict[Any, int]]  # for each column, the first row of each word, up to too many

    def plus(self, later: Self) -> Self:
        levels = [
            dict(
                islice(
                    (a | {word: b[word] for word in b if word not in a}).items(), MOST_LEVELS + 2
                )
            )
            for a, b in zip(self.levels, later.levels, strict=True)
        ]
        return type(self)(
            self.census.plus(later.census), self.landmarks.plus(later.landmarks), levels
        )


def sample_of(source: Source) -> tuple[frames.Table, Array]:
    """The cells and weights of an even sample, with every category and each column's extremes."""
    seen = source.fold(_seen, _Seen.plus)
    firsts = [row for levels in seen.levels for row in levels.values()]
    share, required = (
        sample_size(len(seen.levels)) / seen.census.n,
        np.append(seen.landmarks.places, firsts),
    )
    census, drawn = source.fold(
        partial(_drawn, share, required), partial(both, Census.plus, list.__add__)
    )
    check_unchanged(seen.census, census)
    tables, weights = zip(*drawn, strict=True)
    cells = {
        name: replace(first, values=np.concatenate([table[name].values for table in tables]))
        for name, first in tables[0].items()
    }
    return cells, np.concatenate(weights)


class _Look(NamedTuple):
    """At the rows of a chunk that count."""

    cells: frames.Table
    weights: Array
    numbers: Array  # of the rows in the source
    values: Array  # with 0 for text

    @classmethod
    def of(cls, chunk: Chunk) -> Self | None:
        weights, counts = weights_of(chunk.data, chunk.weights)
        if not counts:
            return None
        weights = np.ones(np.shape(chunk.data)[0]) if weights is None else weights
        kept = np.flatnonzero(weights)
        cells = _taken(frames.read(chunk.data), kept)
        columns = [
            np.zeros(len(kept)) if c.values.dtype == object else c.values for c in cells.values()
        ]
        return cls(cells, weights[kept], chunk.start + kept, np.column_stack(columns))

    @property
    def census(self) -> Census:
        return Census.of(rows := Rows(self.values, self.weights), mark_of(rows, self.numbers))


def _taken(cells: frames.Table, rows: Array) -> frames.Table:
    return {name: replace(column, values=column.values[rows]) for name, column in cells.items()}


def _seen(chunk: Chunk) -> _Seen | None:
    if (look := _Look.of(chunk)) is None:
        return None
    levels: list[dict[Any, int]] = [{} for _ in look.cells]
    for words, column in zip(levels, look.cells.values(), strict=True):
        if column.values.dtype == object:
            distinct, places = factorised(column.values)
            firsts = np.unique(places, return_index=True)[1][: 2 * MOST_LEVELS]
            words.update(zip(distinct, look.numbers[firsts].tolist(), strict=False))
    return _Seen(look.census, Landmarks.of(look.values, look.numbers), levels)


def _drawn(share: float, required: Array, chunk: Chunk) -> tuple[Census, list[Any]] | None:
    if (look := _Look.of(chunk)) is None:
        return None
    rows = picked(look.numbers, share, required)
    return look.census, [(_taken(look.cells, rows), look.weights[rows])]
