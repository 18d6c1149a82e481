"""The sets that observations and parameters live in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import is_positive_definite, symmetrised

LARGEST = float(np.finfo(float).max)
SMALLEST = float(np.nextafter(0, 1))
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

    def admits_entries(self, x: Array) -> Array:
        # NumPy scalars, because Python floats would be rounded to a float32 array's precision.
        inside = (x >= np.float64(self.low)) & (x <= np.float64(self.high))
        return inside & (x == np.floor(x)) if self.whole and x.dtype.kind == "f" else inside

    def admits(self, x: Array, ndim: int) -> Array:
        """Whether each value, which spans the last `ndim` axes of `x`, is in the domain."""
        inside = self.admits_entries(x)
        if ndim:
            inside = np.asarray(inside.all(axis=tuple(range(-ndim, 0))))
        return inside if self.rule is None else inside & self.rule(x)


def _sums_to_one(x: Array) -> Array:
    return np.abs(x.sum(axis=-1) - 1) <= UNIT_TOLERANCE


def _normalised(x: Array) -> Array:
    total = x.sum(axis=-1, keepdims=True)
    return x if (np.abs(total - 1) < 1e-14).all() else x / total


REAL = Domain("finite values")
POSITIVE = Domain("values above 0", low=SMALLEST)
NON_NEGATIVE = Domain("values of 0 or more", low=0)
COUNTS = Domain("whole numbers of 0 or more", low=0, whole=True)
SIMPLEX = Domain("probabilities that sum to 1", low=0, high=1, rule=_sums_to_one, tidy=_normalised)
POSITIVE_DEFINITE = Domain(
    "symmetric positive definite matrices", rule=is_positive_definite, tidy=symmetrised
)
