"""Increasing maps that take the skew out of a column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from dualflat.numeric.arrays import Array

_NODES, _WEIGHTS = special.roots_hermitenorm(32)


class Scale(ABC):
    """From a user's value x to the value y that is modelled."""

    @abstractmethod
    def forward(self, x: Array) -> Array: ...

    @abstractmethod
    def inverse(self, y: Array) -> Array: ...

    @abstractmethod
    def log_slope(self, y: Array) -> Array:
        """log dy/dx"""

    def mean(self, centre: Array, variance: Array) -> Array:
        """That of x, where y is normal."""
        deviation = np.sqrt(variance)
        terms = (
            weight * self.inverse(centre + node * deviation)
            for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True)
        )
        return sum(terms, np.zeros(()))


Scales = Sequence[Scale | None]  # for the leading columns of a table; None leaves one as it is


@dataclass(frozen=True)
class Logarithm(Scale):
    def forward(self, x: Array) -> Array:
        return np.log(x)

    def inverse(self, y: Array) -> Array:
        return np.exp(y)

    def log_slope(self, y: Array) -> Array:
        return -y


@dataclass(frozen=True)
class Power(Scale):
    """±((1 + |x − origin| / unit)^exponent − 1) / exponent (John and Draper, 1980).

    Far from the origin it is Box and Cox's power of the distance, and at exponent 0 its logarithm.
    Unlike those it maps the whole line onto itself, so any new value has a density.
    """

    exponent: float
    origin: float
    unit: float

    def forward(self, x: Array) -> Array:
        u = (x - self.origin) / self.unit
        return np.copysign(special.boxcox1p(np.abs(u), self.exponent), u)

    def inverse(self, y: Array) -> Array:
        distance = self.unit * special.inv_boxcox1p(np.abs(y), self.exponent)
        return self.origin + np.copysign(distance, y)

    def log_slope(self, y: Array) -> Array:
        p = self.exponent
        return (p - 1) * (np.log1p(p * np.abs(y)) / p if p else np.abs(y)) - np.log(self.unit)


def log_jacobians(table: Array, scales: Scales) -> Array:
    """What each row's log-density gains in the user's units. NaN is a missing value."""
    total = np.zeros(len(table))
    for c, scale in enumerate(scales):
        if scale is not None:
            total += np.where(np.isnan(y := table[:, c]), 0, scale.log_slope(y))
    return total
