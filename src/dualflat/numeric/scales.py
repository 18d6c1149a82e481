"""Increasing maps that make a column more nearly normal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from dualflat.numeric.arrays import Array

_NODES, _WEIGHTS = special.roots_hermitenorm(32)
_EDGE_Y = 3.0  # where a probit turns straight
_EDGE, _EDGE_SLOPE = special.ndtr(-_EDGE_Y), np.sqrt(2 * np.pi) * np.exp(_EDGE_Y**2 / 2)


class Scale(ABC):
    """From a user's value x to the value y that is modelled."""

    @abstractmethod
    def forward(self, x: Array) -> Array: ...

    @abstractmethod
    def inverse(self, y: Array) -> Array: ...

    @abstractmethod
    def log_slope(self, y: Array) -> Array:
        """log dy/dx"""

    def width(self, y: Array, step: Array) -> Array:
        """That of the cell of a grid, in x, which begins at y."""
        return self.forward(self.inverse(y) + step) - y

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

    def mean(self, centre: Array, variance: Array) -> Array:
        return np.exp(centre + variance / 2)

    def width(self, y: Array, step: Array) -> Array:
        """The grid's first cell is endless, and a floor that grew with it would feed itself."""
        return np.log1p(np.exp(np.minimum(np.log(step) - y, 0)))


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


@dataclass(frozen=True)
class Probit(Scale):
    """The normal quantile of x's place between two ends, which makes a flat column normal.

    Near the ends and beyond them it goes on as a straight line, so any new value has a density.
    """

    low: float
    high: float

    def forward(self, x: Array) -> Array:
        u = (x - self.low) / (self.high - self.low)
        inside = np.clip(u, _EDGE, 1 - _EDGE)
        return special.ndtri(inside) + (u - inside) * _EDGE_SLOPE

    def inverse(self, y: Array) -> Array:
        inside = np.clip(y, -_EDGE_Y, _EDGE_Y)
        return self.low + (self.high - self.low) * (
            special.ndtr(inside) + (y - inside) / _EDGE_SLOPE
        )

    def log_slope(self, y: Array) -> Array:
        return np.minimum(np.abs(y), _EDGE_Y) ** 2 / 2 + np.log(
            np.sqrt(2 * np.pi) / (self.high - self.low)
        )


def log_jacobians(table: Array, scales: Scales) -> Array:
    """What each row's log-density gains in the user's units. NaN is a missing value."""
    total = np.zeros(len(table), like=table)
    for c, scale in enumerate(scales):
        if scale is not None:
            total += np.where(np.isnan(y := table[:, c]), 0, scale.log_slope(y))
    return total
