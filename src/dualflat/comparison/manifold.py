"""An exponential family as the space of balls, bisectors and diagrams, under KL."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.comparison import member_losses
from dualflat.comparison.centroids import centroids
from dualflat.comparison.log_normalizer import LogNormalizer
from dualflat.comparison.member_rows import MemberRows, as_batch, as_members
from dualflat.comparison.member_window import MemberWindow
from dualflat.engine.groups import Groups
from dualflat.families import Distribution, information
from dualflat.families.simplex import Simplex
from dualflat.geometry.losses import Divergence
from dualflat.geometry.spaces import TRACE, Rays, Space
from dualflat.geometry.windows import MOST_DIMENSIONS, ArrayWindow, Window
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array


class Manifold(Space):
    """A point is a row of a member's usual parameters. Right walls are flat in η, and left in θ."""

    generator: LogNormalizer

    def __init__(self, points: Any) -> None:
        p = as_members(points, "the points")
        member_losses.check_exponential(p.family, "balls, bisectors or diagrams")
        super().__init__(LogNormalizer(p.family))
        self.is_simplex = isinstance(p.family, Simplex)
        self._rows = MemberRows.of(as_batch(p if p.shape else p[None], "the points"))
        self._dimension = self._rows.typical.expectation.size

    def points(
        self,
        x: Any,
        name: str,
        single: bool = False,
        interior: bool = False,
        like: Array | None = None,
    ) -> Array:
        rows = self._rows.checked(x, name)
        if single and rows.ndim > 1:
            raise ValueError(f"{name} must be a single member, not a batch of {rows.shape[:-1]}")
        if interior:
            self._rows.check_interior(rows, name, "this side")
        return rows

    def as_given(self, x: Array) -> Distribution:
        return self._rows.members(x)

    def divergence(self, p: Array, q: Array) -> Array:
        return self._rows.family.kl(self.as_given(p), self.as_given(q))

    def _loss(self, side: str) -> Divergence:
        return member_losses.kl_loss(self._rows, side)

    def straight(self, x: Array, side: str) -> Array:
        return self._rows.coordinates(x, side)

    def at(self, u: Array, side: str) -> Array:
        return self._rows.at(u, side)

    def averager(self, x: Array, side: str) -> Callable[[Array, Array], Array]:
        def mean(rows: Array, weights: Array | None) -> Array:
            group = Groups.single(len(rows), weights)
            return self._rows.flat(centroids(self.as_given(rows), group, side))[0]

        overall = mean(x, None)
        return lambda weights, which: mean(
            np.vstack([x[which], overall]), np.append(weights, TRACE)
        )

    def tangent(self, centre: Array, side: str) -> tuple[Array, Array]:
        p = self.as_given(centre)
        theta, eta = information.flat(p, p.natural), information.flat(p, p.expectation)
        value = self.generator.value(theta)
        return (
            (theta, value) if side == "right" else (eta, self.generator.inner(eta, theta) - value)
        )

    def normal(self, p: Array, q: Array, side: str) -> Array:
        return self.tangent(q, side)[0] - self.tangent(p, side)[0]

    def lead(self, x: Array, p: Array, q: Array, side: str) -> Array:
        return self.reach(x, p, side) - self.reach(x, q, side)

    def rays(self, centre: Array, directions: Array) -> Rays:
        """Straight in θ, and evenly spread under the Fisher metric."""
        if self._dimension != 2:
            raise ValueError(
                f"a boundary needs a family of 2 parameters, and these members of "
                f"{self._rows.family!r} have {self._dimension}"
            )
        self._rows.check_interior(centre, "the centre", "a boundary")
        start = self.straight(centre, "left")
        steps = directions @ linalg.whitener(information.metric(self._rows.centred(centre)))

        def along(lengths: Array) -> tuple[Array, Array]:
            x = self.at(start + lengths[:, None] * steps, "left")
            return x, ~np.isnan(x[:, 0])

        return along

    def window(self, sites: Any, side: str, bounds: ArrayLike | None) -> Window:
        family = self._rows.family
        if self._dimension > MOST_DIMENSIONS:
            raise ValueError(
                f"a diagram needs a family of at most {MOST_DIMENSIONS} parameters, and these "
                f"members of {family!r} have {self._dimension}; BregmanNeighbors finds the nearest "
                f"site in any"
            )
        plain = member_losses.generator_of_parameters(family)
        x = self.points(as_batch(sites, "sites"), "sites", interior=side == "right" or not plain)
        if plain is None:
            return MemberWindow(self._rows, x, side, bounds)
        window = ArrayWindow(plain[0], x, side, bounds)
        window.slopes, window.sizes = window.slopes * plain[1], window.sizes * plain[1]
        return window
