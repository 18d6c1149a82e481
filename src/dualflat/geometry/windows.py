"""The part of a domain that a Voronoi diagram covers, in coordinates where walls are flat."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dualflat.geometry.generator import Generator
from dualflat.geometry.power_diagram import Halfspaces, PowerDiagram
from dualflat.geometry.simplex import OnSimplex
from dualflat.neighbors.loss import on_edge
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array

MOST_DIMENSIONS = 8  # the number of simplices grows as sites^(dimensions / 2)


class Window(ABC):
    """A point is `origin` plus a shift u in the straight coordinates. Its divergence from site i is
    that of `origin`, less ⟨slopes[i], u⟩, plus a term that is the same for all sites."""

    sites: Array
    origin: Array
    slopes: Array
    sizes: Array  # of the terms that each column of the slopes was rounded from
    bounds: Array
    limits: tuple[ArrayLike, ArrayLike]  # of each coordinate of a point
    noise: ArrayLike = 0.0  # that rounding the shifts adds to each coordinate
    is_straight = False  # whether the walls are straight in the points' own coordinates too

    @abstractmethod
    def points(self, shifts: Array) -> Array:
        """The points at some shifts."""

    @abstractmethod
    def holds(self, shifts: Array) -> Array:
        """Whether each shift is inside the domain."""

    @abstractmethod
    def neighbors(self, diagram: PowerDiagram, locate: Callable[[Array], Array]) -> Array:
        """The pairs whose wall meets the domain. `locate` finds the cells of points."""

    @abstractmethod
    def cells(self, diagram: PowerDiagram) -> list[Array]:
        """The corners of each cell, within the domain and `bounds`."""

    def _polygons(self, u: Array, starts: Array, is_flat: Array) -> list[Array]:
        """Planar cells as points. `is_flat` marks the corners whose next side is straight in u."""
        if not self.is_straight:
            u, starts = self._subdivided(u, starts, np.flatnonzero(is_flat))
        x = self.points(u)
        return [x[start:stop] for start, stop in itertools.pairwise(starts.tolist())]

    def _box_round_sites(self) -> tuple[Array, Array]:
        """A box that reaches a little past the sites, and how far past."""
        low, high = self.sites.min(axis=0), self.sites.max(axis=0)
        margin = np.where(high > low, high - low, (high - low).max() or abs(high).max() or 1) / 4
        return np.stack([low - margin, high + margin]), margin

    def _checked_box(self, bounds: ArrayLike, low: ArrayLike, high: ArrayLike) -> Array:
        box, d = checks.as_floats(bounds, "bounds"), self.sites.shape[1]
        if box.shape not in ((2,), (2, d)) or np.isinf(box).any():
            raise ValueError(f"bounds must be (low, high), finite numbers or {d} of each")
        box = np.broadcast_to(box.reshape(2, -1), (2, d)).clip(low, high)
        if not (box[0] < box[1]).all():
            raise ValueError("the bounds leave nothing of the domain")
        return box

    def _clearance(self, x: Array) -> Array:
        """Each coordinate's distance from the domain's edge; inf with no edge, or on it."""
        low, high = (
            np.where(np.abs(end) <= 1, end, np.copysign(np.inf, end)) for end in self.limits
        )
        gaps = np.minimum(x - low, high - x)
        return np.where(gaps > 1e-300, gaps, np.inf)

    def _subdivided(self, u: Array, starts: Array, todo: Array) -> tuple[Array, Array]:
        """Cut sides until each is straight in x, to a small share of a typical cell's width and of
        its distance from the domain's edge, near which cells are small."""
        cell, x = np.arange(len(starts) - 1).repeat(np.diff(starts)), self.points(u)
        tolerance = np.ptp(self.bounds, axis=0) * 2e-3 / max(10, len(starts) ** 0.5)
        nearest = self._clearance(self.sites).min(axis=0)
        for _ in range(60 if len(todo) else 0):
            following = np.where(todo + 1 == starts[cell[todo] + 1], starts[cell[todo]], todo + 1)
            # Not the middle, at which an S-shaped side crosses its chord.
            extra = 0.55 * u[todo] + 0.45 * u[following]
            placed = self.points(extra)
            allowed = np.minimum(tolerance, 5e-3 * np.maximum(self._clearance(placed), nearest))
            # A side may run far outside the bounds, where it needs no detail.
            outside = np.abs(placed - placed.clip(*self.bounds)) / np.ptp(self.bounds, axis=0)
            allowed = allowed * (1 + 100 * outside.max(axis=1, keepdims=True)) + self.noise
            bent = (np.abs(placed - 0.55 * x[todo] - 0.45 * x[following]) > allowed).any(axis=1)
            if not bent.any():
                break
            at = todo[bent] + 1
            u, x = np.insert(u, at, extra[bent], axis=0), np.insert(x, at, placed[bent], axis=0)
            cell = np.insert(cell, at, cell[at - 1])
            starts = np.append(0, np.bincount(cell, minlength=len(starts) - 1).cumsum())
            todo = ((at + np.arange(len(at)))[:, None] - [1, 0]).ravel()
        return u, starts


class ArrayWindow(Window):
    """For a generator on vectors, whose domain has flat sides in both coordinate systems."""

    def __init__(
        self, generator: Generator, sites: Array, side: str, bounds: ArrayLike | None
    ) -> None:
        self._g = g = generator.plain
        self._is_simplex = isinstance(generator, OnSimplex)
        self.sites, self._own_domain = sites, generator.domain
        self.limits = generator.domain.low, generator.domain.high
        self.bounds = self._window(bounds)
        self.is_straight = side == "right" or generator.ignores_origin
        origin = sites.mean(axis=0)
        if on_edge(origin, g.edges).any():
            origin = (origin + self.bounds.mean(axis=0) / self.bounds.mean(axis=0).sum()) / 2
        self.origin, self._start = origin, self._flat(origin)
        a = g.gradient(sites) if self.is_straight else sites
        size, a = np.abs(a).max(axis=0), a - (g.gradient(origin) if self.is_straight else origin)
        if self._is_simplex:
            size, a = size[:-1] + size[-1], a[:, :-1] - a[:, -1:] * self.is_straight
        self.slopes, self.sizes = a, size

    def points(self, shifts: Array) -> Array:
        u, domain = shifts + self._start, self._own_domain
        if self._is_simplex:
            u = np.column_stack([u, (1 - u.sum(axis=1)) * self.is_straight])
        if not self.is_straight and len(u):
            dual = self._g.dual_domain
            if dual.most_total:
                u /= np.maximum(u.sum(axis=1, keepdims=True) / dual.most_total + 1e-12, 1)
            u = self._g.inverse_gradient(u.clip(dual.low, dual.high))
        return u.clip(domain.low, domain.high)

    def holds(self, shifts: Array) -> Array:
        return self._domain().hold(shifts)

    def cells(self, diagram: PowerDiagram) -> list[Array]:
        box, region = self._regions()
        if self.slopes.shape[1] != 2:
            return [self.points(u) for u in diagram.polytopes(box & region)]
        u, starts = diagram.polygons(box, region)
        return self._polygons(u, starts, np.ones(len(u), dtype=bool))

    def _regions(self) -> tuple[Halfspaces, Halfspaces]:
        """A box of shifts, and a region within the domain, which together hold `bounds`."""
        low, high = self.bounds
        if not self.is_straight:  # where the gradient is finite
            inset = np.minimum(1e-9 * (high - low), 1e-3 * self._clearance(self.sites).min(axis=0))
            domain = self._own_domain
            low, high = np.maximum(low, domain.low + inset), np.minimum(high, domain.high - inset)
        corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
        u = self._flat(corners) - self._start
        return Halfspaces.box(u.min(axis=0), u.max(axis=0)), self._domain()

    def neighbors(self, diagram: PowerDiagram, locate: Callable[[Array], Array]) -> Array:
        region = self._domain()
        if not len(region.levels):
            return diagram.pairs
        return diagram.pairs_within(region, np.where(self._start, np.abs(self._start), 1))

    def _window(self, bounds: ArrayLike | None) -> Array:
        domain, is_simplex = self._own_domain, self._is_simplex
        low, high = domain.low, min(domain.high, 1 if is_simplex else np.inf)
        if bounds is None:
            box, margin = self._box_round_sites()
            is_near = [box[0] - 39 * margin < low, box[1] + 39 * margin > high]
            bounds = np.where(is_simplex | np.array(is_near), [[low], [high]], box)
        return self._checked_box(bounds, low, high)

    def _flat(self, x: Array) -> Array:
        """The coordinates in which walls are straight."""
        u = x if self.is_straight else self._g.gradient(x)
        return u[..., :-1] - u[..., -1:] * (not self.is_straight) if self._is_simplex else u

    def _domain(self) -> Halfspaces:
        g, start = self._g, self._start
        domain = g.domain if self.is_straight else g.dual_domain
        low, high = (
            x if abs(x) < domains.LARGEST else x * np.inf for x in (domain.low, domain.high)
        )
        region = Halfspaces.box(low - start, high - start)
        total = 1 if self._is_simplex and self.is_straight else domain.most_total
        if total is None:
            return region
        return region & Halfspaces(np.ones((1, len(start))), np.array([total - start.sum()]))
