"""Bregman Voronoi diagrams, which are power diagrams in x on the right and in ∇F(x) on the left."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.geometry.evaluate import as_points
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows, check_off_edge
from dualflat.geometry.losses import Bregman
from dualflat.geometry.power_diagram import Halfspaces, PowerDiagram
from dualflat.geometry.registry import generator_with
from dualflat.geometry.simplex import OnSimplex
from dualflat.neighbors.index import Index
from dualflat.neighbors.loss import Loss, on_edge
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array, Matrix, dense
from dualflat.numeric.warnings import warn

_MOST_COLUMNS = 8  # the number of simplices grows as sites^(columns / 2)


class Voronoi:
    """Cell i holds the points x for which B(x : site i) − weight i is least, the first of equals.

    Parameters
    ----------
    sites : array of shape (n, d)
    generator : str or Generator
    side : {"right", "left"}
        The slot that the site holds. Right cells have straight walls, and left ones curved.
    weights : array of shape (n,), optional
    bounds : (low, high), optional
        The box that `cells` are cut to. By default it reaches the domain's edge if that is near,
        and otherwise a little past the sites.
    **options
        The generator's. `simplex=True` gives the diagram within the probability simplex.

    Attributes
    ----------
    simplices : array of shape (m, d + 1)
        The dual triangulation, as site numbers: straight for a left diagram, and made of dual
        geodesics for a right one. Sites in a flat of fewer dimensions have narrower simplices.
    """

    def __init__(
        self,
        sites: ArrayLike,
        generator: Generator | str = "kl",
        *,
        side: str = "right",
        weights: ArrayLike | None = None,
        bounds: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        checks.check_choice(side, "side", ("right", "left"))
        self.generator = g = generator_with(generator, options)
        self.side, self.simplex = side, isinstance(g, OnSimplex)
        table = dense(checks.as_table(sites, "sites"))
        if g.ndim != 1 or not self.simplex < table.shape[1] <= _MOST_COLUMNS + self.simplex:
            raise ValueError(
                f"a diagram needs vectors in 1 to {_MOST_COLUMNS} dimensions, and sites has shape "
                f"{table.shape}; BregmanNeighbors finds the nearest site in any"
            )
        self.sites = x = as_points(table, g, "sites", interior=side == "right").copy()
        self.weights = np.zeros(len(x)) if weights is None else checks.as_floats(weights, "weights")
        if self.weights.shape != (len(x),) or np.isinf(self.weights).any():
            raise ValueError(f"weights must be {len(x)} finite numbers, not {self.weights.shape}")
        self.bounds = self._window(bounds)

        self._is_straight = side == "right" or g.ignores_origin
        self._loss = Bregman(g, side)
        self._g = g = g.plain
        origin = x.mean(axis=0)
        if on_edge(origin, g.edges).any():
            origin = (origin + self.bounds.mean(axis=0) / self.bounds.mean(axis=0).sum()) / 2
        self._origin = self._flat(origin)
        a = g.gradient(x) if self._is_straight else x
        size, a = np.abs(a).max(axis=0), a - (g.gradient(origin) if self._is_straight else origin)
        if self.simplex:
            size, a = size[:-1] + size[-1], a[:, :-1] - a[:, -1:] * self._is_straight
        b = self._loss.between(origin, x) + (self.weights.max() - self.weights)
        self._diagram = PowerDiagram(a, b, size)
        self.simplices = self._diagram.simplices
        lost = self._diagram.n_distinct - int(self._diagram.has_cell.sum())
        if lost and weights is None:
            warn(
                f"{lost} site(s) are too close to others, for their spread, to get a cell",
                RuntimeWarning,
            )

    @cached_property
    def neighbors(self) -> Array:
        """The pairs (i, j), i < j, whose cells share a wall inside the domain."""
        region = self._domain()
        if not len(region.levels):
            return self._diagram.pairs
        return self._diagram.pairs_within(region, np.where(self._origin, np.abs(self._origin), 1))

    @cached_property
    def vertices(self) -> Array:
        """The points inside the domain where more than d cells meet."""
        u = self._diagram.vertices
        return self._points(u[self._domain().hold(u) & (self._diagram.rank == u.shape[1])])

    @cached_property
    def cells(self) -> list[Array]:
        """Each cell's corners, within the domain and `bounds`; none for an empty cell.

        In the plane or the triangle they run anticlockwise, and follow curved walls closely.
        """
        box, region = self._box(), self._domain()
        if len(self._origin) != 2:
            return [self._points(u) for u in self._diagram.polytopes(box & region)]
        u, starts = self._diagram.polygons(box, region)
        if not self._is_straight:
            u, starts = self._subdivided(u, starts)
        x = self._points(u)
        return [x[start:stop] for start, stop in itertools.pairwise(starts.tolist())]

    def locate(self, X: Any) -> Array:
        """The cell of each point."""
        is_single = np.ndim(X) == 1
        x = dense(as_rows(np.atleast_2d(X) if is_single else X, self._loss))
        if x.shape[1] != self.sites.shape[1]:
            raise ValueError(f"X has {x.shape[1]} columns, and the sites {self.sites.shape[1]}")
        if self.weights.any():
            check_off_edge(x, self._loss)
            x = np.column_stack([x, np.ones(len(x))])
        cells = self._index.nearest(x, 1)[1][:, 0]
        return cells[0] if is_single else cells

    @cached_property
    def _index(self) -> Index:
        if not self.weights.any():
            return Index(self._loss, self.sites)
        return Index(_Handicapped(self._loss), np.column_stack([self.sites, -self.weights]))

    def _window(self, bounds: ArrayLike | None) -> Array:
        domain, d = self.generator.domain, self.sites.shape[1]
        limits = domain.low, min(domain.high, 1 if self.simplex else np.inf)
        if bounds is None:
            low, high = self.sites.min(axis=0), self.sites.max(axis=0)
            margin = (
                np.where(high > low, high - low, (high - low).max() or abs(high).max() or 1) / 4
            )
            is_near = self.simplex | (low - 40 * margin < limits[0]), high + 40 * margin > limits[1]
            box = np.stack([low - margin, high + margin])
            box = np.where([is_near[0], is_near[1] | self.simplex], np.c_[[*limits]], box)
        else:
            box = checks.as_floats(bounds, "bounds")
            if box.shape not in ((2,), (2, d)) or np.isinf(box).any():
                raise ValueError(f"bounds must be (low, high), finite numbers or {d} of each")
            box = np.broadcast_to(box.reshape(2, -1), (2, d))
        box = box.clip(*limits)
        if not (box[0] < box[1]).all():
            raise ValueError(f"the bounds leave nothing of the domain, which is {domain.text}")
        return box

    def _flat(self, x: Array) -> Array:
        """The coordinates in which walls are straight."""
        u = x if self._is_straight else self._g.gradient(x)
        return u[..., :-1] - u[..., -1:] * (not self._is_straight) if self.simplex else u

    def _points(self, shifts: Array) -> Array:
        u, domain = shifts + self._origin, self.generator.domain
        if self.simplex:
            u = np.column_stack([u, (1 - u.sum(axis=1)) * self._is_straight])
        if not self._is_straight and len(u):
            dual = self._g.dual_domain
            if dual.most_total:
                u /= np.maximum(u.sum(axis=1, keepdims=True) / dual.most_total + 1e-12, 1)
            u = self._g.inverse_gradient(u.clip(dual.low, dual.high))
        return u.clip(domain.low, domain.high)

    def _domain(self) -> Halfspaces:
        g, origin = self._g, self._origin
        domain = g.domain if self._is_straight else g.dual_domain
        low, high = (
            x if abs(x) < domains.LARGEST else x * np.inf for x in (domain.low, domain.high)
        )
        region = Halfspaces.box(low - origin, high - origin)
        total = 1 if self.simplex and self._is_straight else domain.most_total
        if total is None:
            return region
        return region & Halfspaces(np.ones((1, len(origin))), np.array([total - origin.sum()]))

    def _box(self) -> Halfspaces:
        low, high = self.bounds
        if not self._is_straight:  # where the gradient is finite
            inset = np.minimum(1e-9 * (high - low), 1e-3 * self._clearance(self.sites).min(axis=0))
            domain = self.generator.domain
            low, high = np.maximum(low, domain.low + inset), np.minimum(high, domain.high - inset)
        u = (
            self._flat(np.array(list(itertools.product(*zip(low, high, strict=True)))))
            - self._origin
        )
        return Halfspaces.box(u.min(axis=0), u.max(axis=0))

    def _clearance(self, x: Array) -> Array:
        """Each coordinate's distance from the domain's edge; inf with no edge, or on it."""
        domain = self.generator.domain
        low, high = (end if abs(end) <= 1 else end * np.inf for end in (domain.low, domain.high))
        gaps = np.minimum(x - low, high - x)
        return np.where(gaps > 1e-300, gaps, np.inf)

    def _subdivided(self, u: Array, starts: Array) -> tuple[Array, Array]:
        """Cut sides until each is straight in x, to a small share of a typical cell's width and of
        its distance from the domain's edge, near which cells are small."""
        cell, x = np.arange(len(starts) - 1).repeat(np.diff(starts)), self._points(u)
        tolerance = np.ptp(self.bounds, axis=0) * 2e-3 / max(10, len(starts) ** 0.5)
        todo, nearest = np.arange(len(u)), self._clearance(self.sites).min(axis=0)
        for _ in range(60):
            following = np.where(todo + 1 == starts[cell[todo] + 1], starts[cell[todo]], todo + 1)
            # Not the middle, at which an S-shaped side crosses its chord.
            extra = 0.55 * u[todo] + 0.45 * u[following]
            placed = self._points(extra)
            allowed = np.minimum(tolerance, 5e-3 * np.maximum(self._clearance(placed), nearest))
            bent = (np.abs(placed - 0.55 * x[todo] - 0.45 * x[following]) > allowed).any(axis=1)
            if not bent.any():
                break
            at = todo[bent] + 1
            u, x = np.insert(u, at, extra[bent], axis=0), np.insert(x, at, placed[bent], axis=0)
            cell = np.insert(cell, at, cell[at - 1])
            starts = np.append(0, np.bincount(cell, minlength=len(starts) - 1).cumsum())
            todo = ((at + np.arange(len(at)))[:, None] - [1, 0]).ravel()
        return u, starts


class _Handicapped(Loss):
    """A loss plus the last coordinate of the centre. A point's last coordinate is 1."""

    is_affine = True

    def __init__(self, loss: Loss) -> None:
        self._loss = loss

    def between(self, x: Array, c: Array) -> Array:
        return self._loss.between(x[..., :-1], c[..., :-1]) + c[..., -1]

    def table(self, x: Matrix, c: Matrix) -> Array:
        return self._loss.table(x[:, :-1], c[:, :-1]) + c[:, -1]

    def of_points(self, x: Array) -> Array:
        return self._loss.of_points(x[:, :-1])

    def of_centres(self, c: Array) -> Array:
        return self._loss.of_centres(c[:, :-1])

    def finite(self, x: Array, c: Array) -> Array:
        return self._loss.finite(x[..., :-1], c[..., :-1]) + c[..., -1]
