"""What every estimator does when X is a source of chunks."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dualflat.data.tables import is_frame, unwrapped
from dualflat.engine.sources.chunks import Chunks, split
from dualflat.engine.sources.dispatch import as_source
from dualflat.engine.sources.full_data import sample_size, weights_of
from dualflat.engine.sources.parts import names_in
from dualflat.engine.sources.source import Shape, Source
from dualflat.estimators import shell
from dualflat.estimators.devices import device_for, is_dense_tensor, tensor_source
from dualflat.numeric import interpreted
from dualflat.numeric.arrays import is_tensor, on_host

F = TypeVar("F", bound=Callable[..., Any])


def source_of(
    estimator: Any,
    X: Any,
    weights: Any = None,
    is_fit: bool = False,
    every_row: bool = False,
    named: Sequence[str] = (),
) -> Source | None:
    """Of a fitted model's source, only its own columns and the `named` ones are read."""
    if type(X) is np.ndarray:
        return None
    if is_tensor(X):
        return tensor_source(device_for(estimator.device, X), X, weights)
    if (columns := None if is_fit else shell.names(estimator)) is not None:
        columns = list(dict.fromkeys([*columns, *named]))
    return as_source(
        X,
        weights,
        of_matrices=estimator._takes_matrices(),
        passes=1 + is_fit,
        columns=columns,
        every_row=every_row,
    )


class ToFit(NamedTuple):
    X: Any  # a Source, or else one table in memory
    weights: Any  # which are no longer a column of that
    device: Any


def to_fit(
    estimator: Any, X: Any, weights: Any, takes_sparse: bool = True, needs_all: bool = False
) -> ToFit:
    """`needs_all` says that the algorithm keeps every row on the host."""
    X = unwrapped(X, takes_sparse)
    device = device_for(estimator.device, X)
    if is_dense_tensor(X):
        is_small = len(X) <= sample_size(X.numel() / len(X))  # so its sample would be all of it
        if not (is_small or needs_all):
            return ToFit(tensor_source(device, X, weights), weights, device)
        if not is_small:
            device.says("an algorithm that keeps a label for each row")
        X, weights = on_host(X), on_host(weights)
    is_lazy = isinstance(X, Chunks) or hasattr(X, "__dask_graph__")
    if isinstance(weights, str) and is_frame(X) and not is_lazy:
        X, weights = split(X, None, weights)
    return ToFit(source_of(estimator, X, weights, is_fit=True) or X, weights, device)


def by_chunk(shape: Callable[..., Shape], setting: str | None = None) -> Callable[[F], F]:
    """Let a method that answers for each row take a source. Its other arguments may have an entry
    for each row, but for one `setting`, which `shape` gets too."""

    def decorate(method: F) -> F:
        signature = inspect.signature(method)

        @wraps(method)
        def call(self: Any, X: Any, *args: Any, **beside: Any) -> Any:
            if type(X) is np.ndarray:
                with interpreted.allowed_for(X):
                    return method(self, X, *args, **beside)
            given = signature.bind(self, X, *args, **beside)
            given.apply_defaults()
            beside = {name: x for name, x in given.arguments.items() if name not in ("self", "X")}
            settings = {setting: beside.pop(setting)} if setting else {}
            if (source := source_with(self, X, None, beside, every_row=True)) is None:
                with interpreted.allowed_for(X):
                    return method(self, X, **beside, **settings)
            check_is_fitted(self)
            # Answers come later, by when the estimator may have been fitted again.
            ask = partial(_ask, portable(self), method.__name__, for_every_chunk(beside) | settings)
            return source.answers(ask, shape(self, *settings.values()))

        return cast(F, call)

    return decorate


class Paired(NamedTuple):
    """A chunk, and the same rows of the arguments that came with its source."""

    X: Any
    beside: Mapping[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.X)


def source_with(
    estimator: Any, X: Any, weights: Any, beside: Mapping[str, Any], every_row: bool = False
) -> Source | None:
    """For a method with more arguments than X. Those that have rows make its chunks `Paired`."""
    needed = estimator._beside() if beside else {}
    named = [
        name
        for role, own in needed.items()
        if role in beside and beside[role] is None
        for name in own.names
    ]
    for value in beside.values():
        named += names_in(value) or []
    source = source_of(estimator, X, weights, every_row=every_row, named=named)
    common = for_every_chunk(beside)
    others = {role: x for role, x in beside.items() if role not in common}
    return source.paired(others, Paired) if source and others else source


def for_every_chunk(beside: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that are the same for every chunk."""
    return {
        role: x
        for role, x in beside.items()
        if x is None or np.isscalar(x) or names_in(x) is not None
    }


def unpaired(data: Any, common: Mapping[str, Any]) -> Paired:
    X, own = data if isinstance(data, Paired) else (data, {})
    return Paired(X, {**common, **own})


def portable(estimator: Any) -> Any:
    """A copy with nothing that is as long as the rows."""
    light = copy.copy(estimator)
    vars(light).pop("labels_", None)
    light.device = device_for(light.device)  # so that all its chunks share their warnings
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


def _ask(estimator: Any, method: str, common: Mapping[str, Any], data: Any) -> Any:
    X, beside = unpaired(data, common)
    return getattr(estimator, method)(X, **beside)
