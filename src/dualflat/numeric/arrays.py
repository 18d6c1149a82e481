"""Array types, and small operations on arrays."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D array, or a SciPy CSR array
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


class Remote(ABC):
    """An array on a device. NumPy's functions take it, and `like=` makes another beside it."""

    device: Any  # an `engine.backend.Device`

    @abstractmethod
    def to_host(self) -> Array: ...


def is_dense(table: Matrix) -> bool:
    return isinstance(table, np.ndarray | Remote)


def is_tensor(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def on_host(x: Any) -> Any:
    """A tensor or a remote array as a NumPy array. Anything else stays as it is."""
    if isinstance(x, Remote):
        return x.to_host()
    if not is_tensor(x):
        return x
    x = x.to_dense()
    return (x.float() if x.is_floating_point() and x.itemsize < 4 else x).numpy(force=True)


def stack(*parts: Array) -> Array:
    """Put equal-shaped parts side by side on a new last axis."""
    return np.stack(parts, axis=-1)


def concat(*parts: Array) -> Array:
    """Join parts along their last axis."""
    return np.concatenate(parts, axis=-1)


def matrix(first: Array, across: Array, second: Array) -> Array:
    """Symmetric 2 × 2 matrices, from their three entries."""
    a, b, c = np.broadcast_arrays(first, across, second)
    return stack(stack(a, b), stack(b, c))


def with_zero(x: Array) -> Array:
    """Logits with the reference category's 0 in front."""
    return concat(np.zeros((*np.shape(x)[:-1], 1)), np.asarray(x, dtype=float))


def unstack(x: Array) -> list[Array]:
    """The inverse of `stack`."""
    return [x[..., i] for i in range(x.shape[-1])]


def dense(table: Matrix) -> Array:
    return table if is_dense(table) else table.toarray("C")


def last_sums(x: Array) -> Array:
    """Along the last axis. If that is short, `sum` is several times slower and no more exact."""
    return np.einsum("...a->...", x) if np.shape(x)[-1] <= 128 else x.sum(axis=-1)


def standardised(x: Array) -> Array:
    x = x * 0.5 ** np.frexp(np.abs(x).max(axis=0))[1]  # exact, and squares stay in range
    sd = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(sd > 0, sd, 1)


def row_sums(function: Callable[[Array], Array], table: Matrix) -> Array:
    """Σ_c function(table[i, c]) for each row i; if sparse, at a cost set by the non-zeros."""
    if is_dense(table):
        return last_sums(function(table))
    values, at_zero = function(table.data), function(np.zeros(1))
    return entry_sums(table, values - at_zero if at_zero else values) + table.shape[1] * at_zero


def entry_sums(table: Matrix, values: Array) -> Array:
    """For each row of a CSR table, the sum of the values in the places of its stored entries."""
    sums, filled = np.zeros(table.shape[0]), np.flatnonzero(np.diff(table.indptr))
    sums[filled] = np.add.reduceat(values, table.indptr[filled])
    return sums


def lengths_of(x: Matrix) -> Array:
    """Euclidean, along the last axis of an array or the rows of a CSR table."""
    if is_dense(x):
        return np.sqrt(np.einsum("...a,...a->...", x, x))
    return np.sqrt(entry_sums(x, x.data * x.data))


def with_entries(table: Matrix, values: Array) -> Matrix:
    """A CSR table with other values in the places of its stored entries."""
    return type(table)((values, table.indices, table.indptr), table.shape)


def read_only(x: Array) -> Array:
    view = x.view()
    view.flags.writeable = False
    return view


def compact(x: Array, ndim: int = 0) -> Array:
    """A view with each broadcast axis, bar the last `ndim`, cut to length 1."""
    strides = x.strides[: x.ndim - ndim]
    return x[(*(slice(None) if stride else slice(1) for stride in strides), ...)]


def as_rng(seed: Seed) -> np.random.Generator:
    """A generator for `seed`. As in scikit-learn, None follows `np.random.seed`."""
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is None or seed is np.random:  # type: ignore[comparison-overlap]
        seed = np.random.randint(2**31 - 1)  # noqa: NPY002
    elif isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be None, a whole number of 0 or more, a Generator or a "
            f"RandomState, not {seed!r}"
        ) from None
