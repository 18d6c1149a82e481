"""A sample of a source's rows, which shows all that the choice of families turns on."""

from functools import partial
from typing import NamedTuple

import numpy as np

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


def sample_of(source: Source) -> tuple[Values, Array]:
    """The values and weights of an even sample, with each column's extremes. It takes one pass."""
    size = sample_size(len(source.schema.used))
    sample = source.fold(partial(_of_chunk, size), partial(_joined, size))
    return Values(source.schema, np.ascontiguousarray(sample.table.T)), sample.weights


def _of_chunk(size: int, chunk: Chunk) -> _Sample | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    weights = np.ones(len(chunk.data)) if weights is None else weights
    kept = np.flatnonzero(weights)
    table = np.asarray(chunk.data, float)[kept]
    return _thinned(size, _Sample(table, weights[kept], chunk.start + kept))


def _joined(size: int, first: _Sample, later: _Sample) -> _Sample:
    return _thinned(size, _Sample(*map(np.concatenate, zip(first, later, strict=True))))


def _thinned(size: int, sample: _Sample) -> _Sample:
    """A row's claim depends on its number alone, so the cuts between chunks do not matter."""
    if len(sample.numbers) <= size:
        return sample
    extremes = ExtremeRows.of(sample.table, np.arange(len(sample.numbers))).places
    kept = np.union1d(uniforms(sample.numbers).argpartition(size)[:size], extremes[extremes >= 0])
    return _Sample(*(part[kept] for part in sample))
