"""Which inputs are sources, and of what kind."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dualflat.engine.sources.chunks import Chunks
from dualflat.engine.sources.local import Sequential, Sliced
from dualflat.engine.sources.source import Source
from dualflat.numeric.memory import memory

_SHARE_OF_MEMORY = 0.1  # a fit in memory may make a few copies


def as_source(
    X: Any,
    weights: Any = None,
    *,
    of_matrices: bool = False,
    passes: int = 1,
    columns: Sequence[str] | None = None,
    every_row: bool = False,
) -> Source | None:
    """None if X is one table in memory. `of_matrices` says that an observation is a matrix, so
    that a list of them is no list of chunks. `columns` picks among named ones, and
    `every_row` keeps the empty rows of a file, so that answers line up."""
    if type(X) is np.ndarray:
        return None
    if isinstance(X, Source):
        return X
    if isinstance(X, np.memmap) and X.nbytes > _SHARE_OF_MEMORY * memory():
        return Sliced.over(X, weights) if X.ndim > 1 else None
    if hasattr(X, "dims"):  # xarray's, which may wrap an array of Dask's
        X = X.data if hasattr(X, "data") and hasattr(X.data, "__dask_graph__") else None
    if hasattr(X, "__dask_graph__"):
        from dualflat.engine.sources.partitions import Partitions

        if columns is not None and set(columns) <= set(getattr(X, "columns", ())):
            X = X[[*columns, *[weights] * isinstance(weights, str)]]
        return Partitions(X, weights)
    if not isinstance(X, Chunks):
        if isinstance(weights, str) and hasattr(X, "columns"):
            X = [X]
        elif not _has_chunks(X, of_matrices):
            return None
        X = Chunks(X)
    if passes > 1 and isinstance(X.source, Iterator):
        raise ValueError(
            "X is an iterator, which can be read only once, and a fit takes many passes. Pass a "
            "function that returns a new iterator, or give the chunks to partial_fit"
        )
    return Sequential.of(X, weights, columns, every_row)


def _has_chunks(X: Any, of_matrices: bool) -> bool:
    if isinstance(X, str | os.PathLike):
        return True
    if isinstance(X, list | tuple):
        first = X[0][0] if X and isinstance(X[0], tuple) and X[0] else X[0] if X else None
        if isinstance(first, os.PathLike) or (isinstance(first, str) and os.path.isfile(first)):
            raise ValueError(
                "X is a list of files; pass their folder, or a function that reads each"
            )
        return len(getattr(first, "shape", ())) == 2 + of_matrices
    if any(hasattr(X, name) for name in ("shape", "__array__", "logpdf", "collect")):
        return False
    return callable(X) or (isinstance(X, Iterable) and not isinstance(X, Mapping | range | bytes))
