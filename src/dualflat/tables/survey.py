"""A sample of a source's rows, which shows all that the choice of families turns on."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dualflat.data.intervals import joined_bounds
from dualflat.data.schema import Values
from dualflat.engine.sampling import uniforms
from dualflat.engine.sources.full_data import sample_size, weights_of
from dualflat.engine.sources.marks import ExtremeRows
from dualflat.engine.sources.source import Chunk, Source
from dualflat.numeric.arrays import Array


class _Sample(NamedTuple):
    table: Array
    weights: Array
    numbers: Array  # of the rows in the source
    bounds: Array | None

    def take(self, rows: Array) -> "_Sample":
        return _Sample(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]


def sample_of(source: Source) -> tuple[Values, Array]:
    """The values and weights of an even sample, with each column's extremes. It takes one pass."""
    size = sample_size(len(source.schema.used))
    sample = source.fold(partial(_of_chunk, size), partial(_joined, size))
    arrays = np.ascontiguousarray(sample.table.T)
    return Values(source.schema, arrays, bounds=sample.bounds), sample.weights


def _of_chunk(size: int, chunk: Chunk) -> _Sample | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    weights = np.ones(len(chunk.data)) if weights is None else weights
    numbers = chunk.start + np.arange(len(weights))
    whole = _Sample(np.asarray(chunk.data, float), weights, numbers, chunk.data.bounds)
    return _thinned(size, whole.take(np.flatnonzero(weights)))


def _joined(size: int, first: _Sample, later: _Sample) -> _Sample:
    table, weights, numbers = map(np.concatenate, zip(first[:3], later[:3], strict=True))
    bounds = joined_bounds([(own.table.shape, own.bounds) for own in (first, later)])
    return _thinned(size, _Sample(table, weights, numbers, bounds))


def _thinned(size: int, sample: _Sample) -> _Sample:
    """A row's claim depends on its number alone, so the cuts between chunks do not matter."""
    if len(sample.numbers) <= size:
        return sample
    extremes = ExtremeRows.of(sample.table, np.arange(len(sample.numbers)), sample.bounds).places
    kept = np.union1d(uniforms(sample.numbers).argpartition(size)[:size], extremes[extremes >= 0])
    return sample.take(kept)
