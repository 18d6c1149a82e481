"""What balls, bisectors and diagrams need to know of their points."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.geometry.evaluate import are_distributions, as_points
from dualflat.geometry.generator import Generator
from dualflat.geometry.losses import Bregman, Divergence
from dualflat.geometry.registry import generator_with
from dualflat.geometry.simplex import OnSimplex
from dualflat.geometry.vector_generators import KullbackLeibler
from dualflat.geometry.windows import MOST_DIMENSIONS, ArrayWindow, Window
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, dense
from dualflat.numeric.domains import SIMPLEX

OTHER_SIDE = {"right": "left", "left": "right"}
TRACE = 1e-15  # of the mean, which keeps a centre off any edge that some point is off
# From a length along each ray to the points there, and whether each is in the domain.
Rays = Callable[[Array], tuple[Array, Array]]


class Space:
    """Arrays under a generator. `comparison.manifold` has the same for distributions.

    `side` is always the slot that a centre holds.
    """

    def __init__(self, generator: Generator) -> None:
        self.generator, self.ndim = generator, generator.ndim
        self.is_simplex = isinstance(generator, OnSimplex)

    def points(
        self,
        x: Any,
        name: str,
        single: bool = False,
        interior: bool = False,
        like: Array | None = None,
    ) -> Array:
        """A user's points, checked, as the arrays that the other methods take."""
        return as_points(x, self.generator, name, single, interior, like)

    def as_given(self, x: Array) -> Any:
        """The inverse of `points`."""
        return x

    def divergence(self, p: Array, q: Array) -> Array:
        return self.generator.bregman(p, q)

    def reach(self, x: Array, centre: Array, side: str) -> Array:
        return self.divergence(x, centre) if side == "right" else self.divergence(centre, x)

    def loss(self, side: str) -> Divergence:
        loss = self._loss(side)
        loss.name, loss.recipe = repr(self.generator), (self.loss, (side,))
        return loss

    def _loss(self, side: str) -> Divergence:
        return Bregman(self.generator, side)

    def straight(self, x: Array, side: str) -> Array:
        """The coordinates in which a side's bisectors are flat, and its centroids are means."""
        return x if side == "right" else self.generator.plain.gradient(x)

    def at(self, u: Array, side: str) -> Array:
        """The inverse of `straight`."""
        return np.array(u) if side == "right" else self.generator.plain.inverse_gradient(u)

    def averager(self, x: Array, side: str) -> Callable[[Array, Array], Array]:
        """From weights that sum to 1, and the numbers of their points, to the centroid."""
        flat = self.straight(x, side)
        mean = flat.mean(axis=0)

        def centroid(weights: Array, which: Array) -> Array:
            centre = np.tensordot(weights, flat[which], 1)
            return self.at(centre + TRACE * (mean - centre), side)

        return centroid

    def tangent(self, centre: Array, side: str) -> tuple[Array, Array]:
        """The slope and the depth at 0 of the plane that touches F, or on the left F*, there."""
        g = self.generator
        if side == "left":
            return centre, g.value(centre)
        return g.gradient(centre), g.conjugate_at_gradient(centre)

    def normal(self, p: Array, q: Array, side: str) -> Array:
        """That of the bisector of two centres."""
        return self.straight(q, OTHER_SIDE[side]) - self.straight(p, OTHER_SIDE[side])

    def lead(self, x: Array, p: Array, q: Array, side: str) -> Array:
        """The reach from p less that from q."""
        # Measured from the midpoint, as the plane's offset cancels far from the origin.
        middle = (p + q) / 2
        level = self.reach(middle, p, side) - self.reach(middle, q, side)
        shifts = self.straight(x, side) - self.straight(middle, side)
        return level + self.generator.inner(self.normal(p, q, side), shifts)

    def rays(self, centre: Array, directions: Array) -> Rays:
        """Straight lines from a centre, in the plane or in the probability triangle."""
        domain = self.generator.domain
        if centre.shape == (3,) and abs(centre.sum() - 1) < 1e-5:
            directions = directions @ [[1, -1, 0], [3**-0.5, 3**-0.5, -2 * 3**-0.5]]
            domain = domain if domain.low >= 0 else SIMPLEX
        elif centre.shape != (2,):
            raise ValueError(f"a boundary needs 2 coordinates, or 3 that sum to 1, not {centre}")

        def along(lengths: Array) -> tuple[Array, Array]:
            x = centre + lengths[:, None] * directions
            return x, domain.admits(x, 1)

        return along

    def window(self, sites: Any, side: str, bounds: ArrayLike | None) -> Window:
        g, table = self.generator, dense(checks.as_table(sites, "sites"))
        if g.ndim != 1 or not 0 < table.shape[1] - isinstance(g, OnSimplex) <= MOST_DIMENSIONS:
            raise ValueError(
                f"a diagram needs vectors in 1 to {MOST_DIMENSIONS} dimensions, and sites has "
                f"shape {table.shape}; BregmanNeighbors finds the nearest site in any"
            )
        x = self.points(table, "sites", interior=side == "right").copy()
        return ArrayWindow(g, x, side, bounds)


def space_of(points: Any, generator: Generator | str, options: dict[str, Any], name: str) -> Space:
    """The space that these points are in."""
    g = generator_with(generator, options)
    if not are_distributions(points):
        return Space(g)
    if g.whole.plain != KullbackLeibler():
        raise ValueError(
            f"between Distributions the generator must be 'kl', which stands for their family's "
            f"log-normaliser, and not {generator!r}"
        )
    first = points[0] if isinstance(points, list | tuple) else points
    if not hasattr(first, "_space"):
        raise TypeError(f"{name} must be arrays or Distributions, not a {type(first).__name__}")
    space: Space = first._space(points)
    if isinstance(g, OnSimplex) and not space.is_simplex:
        raise ValueError(
            f"simplex=True is for probability vectors, not for members of {first.family!r}"
        )
    return space
