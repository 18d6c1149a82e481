"""A sample of a source's cells, which shows all that the choice of families turns on."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.engine.sources.source import Chunk, Source
from dualflat.engine.sources.whole import Landmarks, picked, sample_size, weights_of
from dualflat.numeric.arrays import Array
from dualflat.numeric.words import MOST_LEVELS
from dualflat.tables import frames
from dualflat.tables.columns import factorised


class _Seen(NamedTuple):
    n: int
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
        return type(self)(self.n + later.n, self.landmarks.plus(later.landmarks), levels)


def sample_of(source: Source) -> tuple[frames.Table, Array | None]:
    """The cells and weights of an even sample, with every category and each column's extremes."""
    seen = source.fold(_seen, _Seen.plus)
    firsts = [row for levels in seen.levels for row in levels.values()]
    share, required = (
        sample_size(len(seen.levels)) / seen.n,
        np.append(seen.landmarks.places, firsts),
    )
    tables, weights = zip(*source.fold(partial(_drawn, share, required), list.__add__), strict=True)
    cells = {
        name: replace(first, values=np.concatenate([table[name].values for table in tables]))
        for name, first in tables[0].items()
    }
    return cells, None if weights[0] is None else np.concatenate(weights)


def _counted(chunk: Chunk) -> tuple[frames.Table, Array, Array | None]:
    """The cells, and the positions and weights of the rows that count."""
    weights = weights_of(chunk)
    kept = np.arange(np.shape(chunk.data)[0]) if weights is None else np.flatnonzero(weights)
    return frames.read(chunk.data), kept, weights


def _seen(chunk: Chunk) -> _Seen | None:
    (cells, kept, _), levels = _counted(chunk), []
    if not len(kept):
        return None
    numbers = np.zeros((len(kept), len(cells)))
    for c, column in enumerate(cells.values()):
        words: dict[Any, int] = {}
        if column.values.dtype == object:
            distinct, places = factorised(column.values[kept])
            firsts = np.unique(places, return_index=True)[1][: 2 * MOST_LEVELS]
            words = dict(zip(distinct, (chunk.start + kept[firsts]).tolist(), strict=False))
        else:
            numbers[:, c] = column.values[kept]
        levels.append(words)
    return _Seen(len(kept), Landmarks.of(numbers, chunk.start + kept), levels)


def _drawn(share: float, required: Array, chunk: Chunk) -> list[tuple[frames.Table, Array | None]]:
    cells, kept, weights = _counted(chunk)
    rows = kept[picked(chunk.start + kept, share, required)]
    drawn = {name: replace(column, values=column.values[rows]) for name, column in cells.items()}
    return [(drawn, None if weights is None else weights[rows])]
