"""What search and clustering need to know of a divergence."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array, Matrix


class Chart(NamedTuple):
    """A loss as right·B(x : c) + left·B(c : x), for a B that is a sum over coordinates."""

    coordinates: Callable[[Array], Array]  # in which that holds
    slope: Callable[[Array], Array]  # f′
    term: Callable[[Array, Array], Array]  # B, coordinate by coordinate
    right: float
    left: float
    stretch: float = 1.0  # the loss may be up to this many times as large


class Loss(ABC):
    """D(x, c): how badly a centre or stored row c suits a point x. Both are flat float64 rows.

    An affine loss is a(x) + b(c) − ⟨of_points(x), of_centres(c)⟩, wherever it is finite.
    """

    is_affine = False
    is_separable = False  # whether it is a sum over coordinates, each 0 where x and c agree
    centre_edges: tuple[float, ...] = ()  # a centre with such a value is infinitely far from others
    point_edges: tuple[float, ...] = ()  # and likewise a point
    chart: Chart | None = None
    accuracy = 0.0  # the relative error of its formulas, if that is more than rounding

    @abstractmethod
    def between(self, x: Array, c: Array) -> Array:
        """The loss of matching rows, which broadcast, by a formula that does not cancel."""

    @abstractmethod
    def table(self, x: Matrix, c: Matrix) -> Array:
        """The loss of all pairs, to 1e-9 of each value."""

    def between_rows(self, x: Rows, i: Array, c: Rows, j: Array) -> Array:
        """`between` for some pairs of rows, by number."""
        return self.between(x.block(i), c.block(j))

    def of_points(self, x: Array) -> Array:
        raise NotImplementedError

    def of_centres(self, c: Array) -> Array:
        raise NotImplementedError

    def typical(self, points: Array) -> Array:
        """A valid point amid these."""
        return points.mean(axis=0)

    @property
    def keeps_sparse(self) -> bool:
        """Whether it is affine and separable, and no value but 0 is an edge."""
        edges = {*self.centre_edges, *self.point_edges}
        return self.is_affine and self.is_separable and edges <= {0}

    def uncovered(self, x: Array, c: Array) -> Array:
        """The mass that makes the loss infinite, and sets its size under a vanishing smoothing."""
        return np.where(self._barred(x, c), np.abs(x - c), 0).sum(axis=-1)

    def finite(self, x: Array, c: Array) -> Array:
        """What is left of the loss without that mass. If the loss is affine, so is this."""
        has_edges = self.centre_edges or self.point_edges
        return self.between(x, np.where(self._barred(x, c), x, c) if has_edges else c)

    def _barred(self, x: Array, c: Array) -> Array:
        return on_edge(c, self.centre_edges) | on_edge(x, self.point_edges)


def on_edge(values: Array, edges: tuple[float, ...]) -> Array:
    found = np.zeros(values.shape, dtype=bool, like=values)
    for edge in edges:
        found |= values == edge
    return found


def touches(table: Matrix, edges: tuple[float, ...]) -> bool:
    """Whether any entry is on an edge, which is an end of the values' range."""
    return any((table.max() if edge else table.min()) == edge for edge in edges)
