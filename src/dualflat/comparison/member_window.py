"""The part of a family that a Voronoi diagram covers.

The family's domain is convex in η and in θ, but its edge may be curved, as the normal's is. All
that is known of it is whether a point is inside.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dualflat.comparison.centroids import centroids
from dualflat.comparison.member_rows import MemberRows
from dualflat.engine.groups import Groups
from dualflat.engine.sampling import even_positions
from dualflat.geometry.outlines import cut_cells
from dualflat.geometry.power_diagram import Halfspaces, PowerDiagram
from dualflat.geometry.spaces import OTHER_SIDE
from dualflat.geometry.windows import Window
from dualflat.numeric.arrays import Array

_SAMPLE = 128  # sites on which rounding is measured
_ROUNDING = 4e-15  # what a corner of a cell may be off by, as a share of its coordinates
_MARGINS = {"left": 1e-7, "right": 1e-12}  # in η, a true vertex may be very near the edge
_MOST_BLUR = 0.01  # the KL by which that may move a site
_FARTHEST = 30.0  # the inverse sinh of how far past two sites their wall is looked for


class MemberWindow(Window):
    """`bounds` is a box of the usual parameters."""

    def __init__(self, rows: MemberRows, sites: Array, side: str, bounds: ArrayLike | None) -> None:
        self._rows, self._side, self.sites = rows, side, sites
        # As wide as all the sites together, so that no divergence from it swamps the others.
        whole = centroids(rows.members(sites), Groups.single(len(sites), None), "right")
        self.origin = rows.flat(whole)[0]
        self._start = rows.coordinates(self.origin, side)
        self._duals = rows.coordinates(sites, OTHER_SIDE[side])
        self.slopes = self._duals - rows.coordinates(self.origin, OTHER_SIDE[side])
        self.sizes = np.abs(self._duals).max(axis=0)
        self.limits = rows.limits
        # A member on an edge has no finite coordinates, so the box stops short of it.
        share = 0.5 if bounds is None else 1e-3
        low, high = rows.limits
        low = np.where(low >= 0, share * sites.min(axis=0), low)
        high = np.where(high <= 1, 1 - share * (1 - sites.max(axis=0)), high)
        box = self._box_round_sites()[0] if bounds is None else bounds
        self.bounds = self._checked_box(box, low, high)
        self.noise = self._rounding_noise()

    def points(self, shifts: Array) -> Array:
        return self._rows.at(shifts + self._start, self._side)

    def holds(self, shifts: Array) -> Array:
        """Inside by more than rounding: normals of one variance have a left vertex on the edge."""
        return ~np.isnan(self.points(shifts * (1 + _MARGINS[self._side]))[:, 0])

    def cells(self, diagram: PowerDiagram) -> list[Array]:
        if not self.slopes.shape[1] == self.sites.shape[1] <= 2:
            raise self._too_many("cells")
        if self.sites.shape[1] == 2:
            return self._polygons(*cut_cells(diagram, self.bounds, self._shifts))
        ends = np.sort(self._shifts(self.bounds), axis=0)
        return [self.points(u) for u in diagram.polytopes(Halfspaces.box(*ends))]

    def neighbors(self, diagram: PowerDiagram, locate: Callable[[Array], Array]) -> Array:
        """In the plane, a wall with no corner in the domain misses it or crosses all of it. So any
        point where two sites tie says which."""
        if self.slopes.shape[1] > 2:
            raise self._too_many("neighbors")
        meets = diagram.touch(self.holds(diagram.vertices))
        if len(unsure := np.flatnonzero(~meets)):
            ties = self._ties(diagram, *diagram.pairs[unsure].T)
            exists = ~np.isnan(ties[:, 0])
            if exists.any():
                unsure, cells = unsure[exists], locate(ties[exists])
                meets[unsure] = (diagram.pairs[unsure] == cells[:, None]).any(axis=1)
        return diagram.pairs[meets]

    def _ties(self, diagram: PowerDiagram, i: Array, j: Array) -> Array:
        """Where each bisector crosses the dual geodesic through its two sites, or NaN if it has no
        point in the domain. With equal weights, that is their Chernoff point."""
        walls, start, way = diagram.walls(i, j), self._duals[i], self._duals[j] - self._duals[i]

        def tried(s: Array) -> tuple[Array, Array]:
            """The members at these places, and how far site j leads there."""
            x = self._rows.at(start + np.sinh(s)[:, None] * way, OTHER_SIDE[self._side])
            lead, valid = np.full(len(x), np.nan), ~np.isnan(x[:, 0])
            lead[valid] = np.vecdot(walls.normals[valid], self._shifts(x[valid]))
            return x, lead - walls.levels

        low, high = np.full(len(i), -_FARTHEST), np.full(len(i), _FARTHEST)
        for _ in range(60):
            lead = tried(middle := (low + high) / 2)[1]
            is_past = np.where(np.isnan(lead), middle, lead) > 0
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        x, before = tried(low)
        return np.where(((before <= 0) & (tried(high)[1] > 0))[:, None], x, np.nan)

    def _rounding_noise(self) -> Array:
        """η holds a variance only as a part of a mean square, which may swamp it."""
        rows, side = self._rows, "right"
        some = self.sites[even_positions(len(self.sites), min(len(self.sites), _SAMPLE))]
        exact = rows.coordinates(some, side)
        both = np.stack([rows.at(exact, side), rows.at(exact * (1 + _ROUNDING), side)])
        if np.isnan(both).any() or rows.family.kl(*rows.members(both)).max() > _MOST_BLUR:
            raise ValueError(
                "these sites are too narrow, for how far apart they are, for float64 to hold their "
                "diagram; BregmanNeighbors still finds the nearest site"
            )
        return np.ptp(both, axis=0).max(axis=0) * (self._side == side)

    def _shifts(self, x: Array) -> Array:
        return self._rows.coordinates(x, self._side) - self._start

    def _too_many(self, what: str) -> ValueError:
        return ValueError(
            f"`{what}` needs members with 1 or 2 parameters, and these of {self._rows.family!r} "
            f"have {self.sites.shape[1]}; `locate`, `vertices` and `simplices` take more"
        )
