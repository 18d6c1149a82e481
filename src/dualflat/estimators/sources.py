"""What every estimator does when X is a source of chunks."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dualflat.data.tables import is_frame, unwrapped
from dualflat.engine.sources.chunks import Chunks, split
from dualflat.engine.sources.dispatch import as_source
from dualflat.engine.sources.full_data import weights_of
from dualflat.engine.sources.source import Shape, Source
from dualflat.estimators import shell
from dualflat.numeric.arrays import is_tensor

F = TypeVar("F", bound=Callable[..., Any])


def source_of(
    estimator: Any, X: Any, weights: Any = None, is_fit: bool = False, every_row: bool = False
) -> Source | None:
    if type(X) is np.ndarray:
        return None
    columns = None if is_fit else shell.names(estimator)
    return as_source(
        X,
        weights,
        of_matrices=estimator._takes_matrices(),
        passes=1 + is_fit,
        columns=columns,
        every_row=every_row,
    )


def to_fit(estimator: Any, X: Any, weights: Any, takes_sparse: bool = True) -> tuple[Any, Any]:
    """A Source, or else one table in memory; and weights that are no longer a column of that."""
    X = unwrapped(X, takes_sparse)
    is_lazy = isinstance(X, Chunks) or hasattr(X, "__dask_graph__")
    if isinstance(weights, str) and is_frame(X) and not is_lazy:
        X, weights = split(X, None, weights)
    return source_of(estimator, X, weights, is_fit=True) or X, weights


def by_chunk(shape: Callable[[Any], Shape], on_device: str | None = None) -> Callable[[F], F]:
    """Let a method that answers for each row take a source. For a tensor it first asks the
    estimator's `_on_device` for that answer."""

    def decorate(method: F) -> F:
        @wraps(method)
        def call(self: Any, X: Any) -> Any:
            if (source := source_of(self, X, every_row=True)) is None:
                return method(self, X)
            check_is_fitted(self)
            if (
                on_device
                and source.tensors
                and (found := self._on_device(source.tensors[0], on_device)) is not None
            ):
                return found
            # Answers come later, by when the estimator may have been fitted again.
            return source.answers(partial(_ask, portable(self), method.__name__), shape(self))

        return cast(F, call)

    return decorate


def portable(estimator: Any) -> Any:
    """A copy with nothing that is as long as the rows."""
    light = copy.copy(estimator)
    vars(light).pop("labels_", None)
    return light


def counts_as_chunk(estimator: Any, X: Any, weights: Any) -> bool:
    """Whether `partial_fit` has anything to learn from."""
    if type(X) is np.ndarray and weights is None:
        return X.shape[:1] != (0,)
    if not is_tensor(X) and not isinstance(X, np.memmap) and source_of(estimator, X) is not None:
        raise ValueError(
            "partial_fit takes one chunk in memory; give files, Dask and all chunks to fit"
        )
    return not np.ndim(X) or weights_of(X, weights)[1]


def check_same_size(name: str, asked: Any, fitted: int) -> None:
    if asked not in (None, fitted):
        raise ValueError(
            f"{name} is now {asked}, and was {fitted}; call fit, or start a new estimator"
        )


def _ask(estimator: Any, method: str, X: Any) -> Any:
    return getattr(estimator, method)(X)
