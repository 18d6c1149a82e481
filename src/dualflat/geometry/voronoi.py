"""Bregman Voronoi diagrams, which are power diagrams in x on the right and in ∇F(x) on the left."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows, check_off_edge
from dualflat.geometry.power_diagram import PowerDiagram
from dualflat.geometry.simplex import OnSimplex
from dualflat.geometry.spaces import space_of
from dualflat.neighbors.index import Index
from dualflat.neighbors.loss import Loss
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, dense
from dualflat.numeric.warnings import warn


class Voronoi:
    """The Voronoi diagram of some sites under a Bregman divergence.

    Cell i holds the points x for which B(x : site i) − weight i is least. A tie goes to the site
    that comes first. If the sites are Distributions, B is the Kullback-Leibler divergence, and
    `sites`, `vertices` and `cells` hold Distributions too.

    Parameters
    ----------
    sites : array of shape (n, d), Distribution or list of Distributions
        At most 8 dimensions, or members of an exponential family with at most 8 parameters.
    generator : str or Generator, default="kl"
        The convex function whose divergence is used. Distributions take only "kl".
    side : {"right", "left"}, default="right"
        Which argument of the divergence is the site: "left" uses B(site : x). Between arrays,
        right cells have straight walls, and left cells have curved ones.
    weights : array of shape (n,), optional
        An amount to subtract from each site's divergence, which enlarges its cell.
    bounds : (low, high), optional
        The box that `cells` are cut to, as two numbers or two points. For Distributions it is a
        box of their parameters. By default it reaches a little past the sites.
    **options
        The generator's arguments. ``simplex=True`` gives the diagram of probability vectors.

    Attributes
    ----------
    sites : array or Distribution
        A copy of the sites.
    bounds : array of shape (2, d)
        The box that was used.
    simplices : array of shape (m, d + 1)
        The dual triangulation, as site numbers. Its edges are primal geodesics for a left diagram,
        and dual ones for a right diagram. Sites that share a line or plane have narrower simplices.

    Examples
    --------
    >>> from dualflat import families, geometry
    >>> normal = families.Normal()
    >>> diagram = geometry.Voronoi(normal.at(mean=[0, 4, 2], sd=[1, 1, 3]))
    >>> diagram.locate(normal.at(mean=[1, 3.5, 0], sd=[1, 0.5, 2.5]))
    array([0, 1, 2])
    >>> diagram.neighbors.tolist()
    [[0, 2], [1, 2]]
    """

    def __init__(
        self,
        sites: Any,
        generator: Generator | str = "kl",
        *,
        side: str = "right",
        weights: ArrayLike | None = None,
        bounds: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        checks.check_choice(side, "side", ("right", "left"))
        self.space = space = space_of(sites, generator, options, "sites")
        self._window = window = space.window(sites, side, bounds)
        self.generator, self.side = space.generator, side
        self.simplex = isinstance(space.generator, OnSimplex)
        self.sites, self.bounds, n = space.as_given(window.sites), window.bounds, len(window.sites)
        self.weights = np.zeros(n) if weights is None else checks.as_floats(weights, "weights")
        if self.weights.shape != (n,) or np.isinf(self.weights).any():
            raise ValueError(f"weights must be {n} finite numbers, not {self.weights.shape}")

        self._loss = space.loss(side)
        # Rounding may vary along an array, so each copy of a site takes the first one's numbers.
        _, firsts, same = np.unique(window.sites, True, True, axis=0)
        first = firsts[same]
        heights = self._loss.between(window.origin, window.sites)[first]
        heights = heights + (self.weights.max() - self.weights)
        self._diagram = PowerDiagram(window.slopes[first], heights, window.sizes)
        self.simplices = self._diagram.simplices
        lost = self._diagram.n_distinct - int(self._diagram.has_cell.sum())
        if lost and weights is None:
            warn(
                f"{lost} site(s) are too close to others, for their spread, to get a cell",
                RuntimeWarning,
            )

    @cached_property
    def neighbors(self) -> Array:
        """The pairs of sites (i, j), with i < j, whose cells share a wall inside the domain."""
        return self._window.neighbors(self._diagram, self._cells_of)

    @cached_property
    def vertices(self) -> Any:
        """The points inside the domain where more than d cells meet."""
        u = self._diagram.vertices
        is_kept = self._window.holds(u) & (self._diagram.rank == u.shape[1])
        return self.space.as_given(self._window.points(u[is_kept]))

    @cached_property
    def cells(self) -> list[Any]:
        """The corners of each cell, cut to the domain and to `bounds`. An empty cell has none.

        In two dimensions they run round the cell, and follow curved walls closely.
        """
        return list(map(self.space.as_given, self._window.cells(self._diagram)))

    def locate(self, X: Any) -> Array:
        """Find the cell of each point.

        Parameters
        ----------
        X : array of shape (m, d) or (d,), Distribution or list of Distributions
            Points of the same kind as the sites.

        Returns
        -------
        array of shape (m,), or one integer for a single point
        """
        is_single = getattr(X, "shape", None) == () if are_distributions(X) else np.ndim(X) == 1
        if is_single and not are_distributions(X):
            X = np.atleast_2d(X)
        x, d = dense(as_rows(X, self._loss)), self._window.sites.shape[1]
        if x.shape[1] != d:
            raise ValueError(f"X has {x.shape[1]} columns, and the sites {d}")
        cells = self._cells_of(x)
        return cells[0] if is_single else cells

    def _cells_of(self, x: Array) -> Array:
        if self.weights.any():
            if self.side == "left":
                check_off_edge(x, self._loss)
            x = np.column_stack([x, np.ones(len(x))])
        return self._index.nearest(x, 1)[1][:, 0]

    @cached_property
    def _index(self) -> Index:
        sites = self._window.sites
        if not self.weights.any():
            return Index(self._loss, sites)
        return Index(_Handicapped(self._loss), np.column_stack([sites, -self.weights]))


class _Handicapped(Loss):
    """A loss plus the last coordinate of the centre. A point's last coordinate is 1."""

    is_affine = True

    def __init__(self, loss: Loss) -> None:
        self._loss, self.accuracy = loss, loss.accuracy

    def typical(self, points: Array) -> Array:
        return np.append(self._loss.typical(points[:, :-1]), 1)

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
