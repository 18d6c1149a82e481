"""The sets that observations and parameters live in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dualflat.numeric.arrays import Array, Matrix, entry_sums, is_dense, lengths_of, with_entries
from dualflat.numeric.linalg import is_positive_definite, is_symmetric, symmetrised

LARGEST = float(np.finfo(float).max)
SMALLEST = float(np.nextafter(0, 1))
BELOW_ONE = float(np.nextafter(1, 0))
UNIT_TOLERANCE = 1e-5  # how far from 1 a sum or norm may be: float32 rounding passes


@dataclass(frozen=True)
class Domain:
    """A closed interval for each entry, and optionally a rule that the entries obey together."""

    text: str  # completes "gamma needs …"
    low: float = -LARGEST
    high: float = LARGEST
    whole: bool = False
    rule: Callable[[Array], Array] | None = None  # from (..., *event) to (...) booleans
    tidy: Callable[[Array], Array] | None = None  # makes exact what passed `rule` to rounding
    most_total: float | None = None  # the bound on the entries' sum, if that is what `rule` says

    def admits_entries(self, x: Array) -> Array:
        # NumPy scalars, because Python floats would be rounded to a float32 array's precision.
        inside = (x >= np.float64(self.low)) & (x <= np.float64(self.high))
        return inside & (x == np.floor(x)) if self.whole and x.dtype.kind == "f" else inside

    def admits(self, x: Array, ndim: int) -> Array:
        """Whether each value, which spans the last `ndim` axes of `x`, is in the domain."""
        inside = self.admits_entries(x)
        if ndim:
            inside = np.asarray(inside.all(axis=tuple(range(-ndim, 0))), like=inside)
        return inside if self.rule is None else inside & self.rule(x)


def off_edges(edges: tuple[float, ...], text: str) -> Domain:
    """The values above 0, and below 1 if that is an edge too."""
    return Domain(text, SMALLEST, BELOW_ONE if 1 in edges else LARGEST)


def _sums_to_one(x: Array) -> Array:
    return np.abs(x @ np.ones(x.shape[-1]) - 1) <= UNIT_TOLERANCE


def _normalised(x: Array) -> Array:
    total = x.sum(axis=-1, keepdims=True)
    return x if (np.abs(total - 1) < 1e-14).all() else x / total


def _has_unit_length(x: Matrix) -> Array:
    return np.abs(lengths_of(x.astype(float, copy=False)) - 1) <= UNIT_TOLERANCE


def _unit(x: Array) -> Array:
    length = lengths_of(x)[..., None]
    return x if (np.abs(length - 1) < 1e-14).all() else x / length


def _is_non_zero(x: Matrix) -> Array:
    if is_dense(x):
        return np.asarray(x.any(axis=-1), like=x)
    return np.diff(x.indptr) > 0 if x.data.all() else entry_sums(x, 1.0 * (x.data != 0)) > 0


def are_in_range(lengths: Array) -> bool:
    """Whether no square that went into them has overflowed, or lost digits by underflow."""
    return bool(lengths.min(initial=1) > 1e-140 and lengths.max(initial=1) < np.inf)


def directions(x: Matrix) -> Matrix:
    """Dense or CSR rows, none all 0, scaled to length 1."""
    lengths = lengths_of(x)[..., None]
    if not are_in_range(lengths):
        peaks = np.abs(x).max(axis=-1)
        x = _divided(
            x, (peaks if isinstance(x, np.ndarray) else peaks.toarray().ravel())[..., None]
        )
        lengths = lengths_of(x)[..., None]
    return _divided(x, lengths)


def _divided(x: Matrix, column: Array) -> Matrix:
    if is_dense(x):
        return x / column
    return with_entries(x, x.data / column.repeat(np.diff(x.indptr)))


REAL = Domain("finite values")
POSITIVE = Domain("values above 0", low=SMALLEST)
NON_NEGATIVE = Domain("values of 0 or more", low=0)
NON_ZERO = Domain("rows that are not all 0", rule=_is_non_zero)
COUNTS = Domain("whole numbers of 0 or more", low=0, whole=True)
SIMPLEX = Domain("probabilities that sum to 1", low=0, rule=_sums_to_one, tidy=_normalised)
POSITIVE_DEFINITE = Domain(
    "symmetric positive definite matrices", rule=is_positive_definite, tidy=symmetrised
)
SYMMETRIC = Domain("symmetric matrices", rule=is_symmetric, tidy=symmetrised)
PROBABILITY = Domain("values from 0 to 1", low=0, high=1)
PROPORTION = Domain("values between 0 and 1, and not at either", low=SMALLEST, high=BELOW_ONE)
OPEN_SIMPLEX = Domain("values above 0 that sum to 1", low=SMALLEST, high=1, rule=_sums_to_one)
SPHERE = Domain("vectors of length 1", rule=_has_unit_length, tidy=_unit)
