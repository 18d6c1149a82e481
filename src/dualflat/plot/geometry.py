"""Geodesics, bisectors, balls, diagrams and contours."""

import itertools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from numpy.typing import ArrayLike

from dualflat.catalogue.lookup import loss_for
from dualflat.comparison import geodesics
from dualflat.geometry import flats
from dualflat.geometry.balls import Ball
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.flats import Bisector
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows
from dualflat.geometry.registry import generator_with
from dualflat.geometry.spaces import OTHER_SIDE, space_of
from dualflat.geometry.voronoi import Voronoi
from dualflat.numeric import checks
from dualflat.plot.canvas import Canvas
from dualflat.plot.plane import canvas_for

_TIMES = np.linspace(0, 1, 101)
_ALPHAS = {"primal": 1, "dual": 0}


def points(X: Any, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw points as dots.

    Parameters
    ----------
    X : array, Distribution or list of Distributions
        Rows of two coordinates, rows of three probabilities, or members with two parameters.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    **style
        Passed to Matplotlib's `scatter`. ``c=labels`` colours the dots by group.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import families, plot
    >>> ax = plot.points(families.Gamma().at(shape=[1, 2, 5], rate=[1, 3, 2]))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('shape', 'rate')
    """
    canvas = canvas_for(ax, X)
    canvas.dots(X, **style)
    return canvas.ax


def geodesic(
    p: Any,
    q: Any,
    generator: Generator | str = "kl",
    kind: str | float = "dual",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the geodesic between two points.

    Parameters
    ----------
    p, q : array or Distribution
        Its ends.
    generator : str or Generator, default="kl"
        The convex function whose dual geodesic is drawn.
    kind : {"dual", "primal"} or float, default="dual"
        A number α draws the alpha geodesic. Between Distributions, "primal" is the mixture
        geodesic, "dual" is the exponential one, and 0.5 is the shortest path.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    **style
        Passed to Matplotlib's `plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import plot
    >>> ax = plot.geodesic([1, 4], [4, 1], "kl")
    >>> ax.lines[-1].get_xydata()[50].round(3)
    array([2., 2.])
    """
    canvas = canvas_for(ax, [p, q])
    canvas.line(_geodesic(p, q, generator, kind, canvas), **style)
    canvas.dots([p, q])
    return canvas.ax


def projection(
    q: Any,
    projected: Any,
    generator: Generator | str = "kl",
    side: str = "left",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a point, its projection as a ring, and the geodesic that joins them.

    Parameters
    ----------
    q, projected : array or Distribution
        The point and its projection.
    generator : str or Generator, default="kl"
        The one that the projection was made under.
    side : {"left", "right"}, default="left"
        Which argument of the divergence was the projection, as in `geometry.project_on_affine`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    **style
        Passed to Matplotlib's `plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import geometry, plot
    >>> ax = plot.projection([1, 3], geometry.project_on_affine([1, 3], [1, 1], 1))
    """
    checks.check_choice(side, "side", ("left", "right"))
    canvas, kind = canvas_for(ax, [q, projected]), "dual" if side == "left" else "primal"
    colour = canvas.line(_geodesic(q, projected, generator, kind, canvas), **{"ls": "--"} | style)
    canvas.dots(q)
    canvas.dots(projected, color="white", edgecolors=colour, s=30)
    return canvas.ax


def bisector(
    wall: Bisector, ax: Axes | None = None, bounds: ArrayLike | None = None, **style: Any
) -> Axes:
    """Draw a bisector and its two points.

    Parameters
    ----------
    wall : geometry.Bisector
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    bounds : (low, high), optional
        The box to draw in. By default it holds both points and what the axes already show.
    **style
        Passed to Matplotlib's `plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import families, geometry, plot
    >>> p, q = families.Normal().at(mean=[0, 2], sd=[1, 2])
    >>> ax = plot.bisector(geometry.Bisector(p, q), color="red")
    """
    canvas = canvas_for(ax, [wall.p, wall.q])
    x, mesh = canvas.mesh(wall.generator.domain, bounds)
    contour = canvas.ax.tricontour(mesh, wall(x), [0])
    pieces = [np.vstack([piece, [np.nan] * 2]) for piece in contour.allsegs[0]]
    contour.remove()  # a line takes the usual styles, and a label
    canvas.ax.plot(*np.vstack([np.zeros((0, 2)), *pieces]).T, **style)
    canvas.dots([wall.p, wall.q])
    return canvas.ax


def ball(shape: Ball, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw a ball, lightly filled, with a cross at its centre.

    Parameters
    ----------
    shape : geometry.Ball
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    **style
        Passed to Matplotlib's `plot`, for the outline.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import geometry, plot
    >>> ax = plot.ball(geometry.Ball([0.5, 0.3, 0.2], 0.05, "kl", simplex=True))
    """
    canvas, outline = canvas_for(ax, shape.centre), shape.boundary(1000)
    colour = canvas.line(outline, **style)
    canvas.ax.fill(*canvas.xy(outline).T, color=colour, alpha=0.12, linewidth=0)
    canvas.dots(shape.centre, color=colour, marker="+", s=50)
    return canvas.ax


def lifting(shape: Ball, ax: Any = None, **style: Any) -> Any:
    """Draw the graph of F, the plane that cuts a ball from it, and that ball, in three dimensions.

    Parameters
    ----------
    shape : geometry.Ball
        A right ball, whose centre is an array of two coordinates.
    ax : matplotlib.axes.Axes, optional
        Axes that were made with ``projection="3d"``. By default there is a new figure.
    **style
        Passed to Matplotlib's `plot`, for the curve where the plane meets the graph.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import geometry, plot
    >>> plot.lifting(geometry.Ball([1, 2], 0.3, "kl")).name
    '3d'
    """
    if shape.side != "right" or are_distributions(shape.centre) or shape.centre.shape != (2,):
        raise ValueError("the lifting is drawn for a right ball with 2 coordinates in an array")
    ax = plt.figure().add_subplot(projection="3d") if ax is None else ax
    if ax.name != "3d":
        raise ValueError("the lifting needs 3-D axes, from add_subplot(projection='3d')")
    g, outline, (slope, intercept) = shape.generator, shape.boundary(), shape.plane
    margin = np.ptp(outline, axis=0) / 4
    box = np.clip(
        [outline.min(axis=0) - margin, outline.max(axis=0) + margin], g.domain.low, g.domain.high
    )
    grid = np.stack(np.meshgrid(*np.linspace(box[0], box[1], 42)[1:-1].T), axis=-1)
    floor, (x, y) = (
        min(g.value(grid).min(), (grid @ slope).min() + intercept),
        np.moveaxis(grid, -1, 0),
    )
    ax.plot_wireframe(x, y, g.value(grid), rcount=14, ccount=14, color="grey", linewidth=0.5)
    colour = ax.plot(*outline.T, g.value(outline), **style)[0].get_color()
    ax.plot_surface(x, y, grid @ slope + intercept, color=colour, alpha=0.15, rcount=2, ccount=2)
    ax.plot(*outline.T, floor, color=colour, linestyle="--")
    return ax


def voronoi(diagram: Voronoi, ax: Axes | None = None, fill: bool = True, **style: Any) -> Axes:
    """Draw the cells and the sites of a Voronoi diagram.

    Parameters
    ----------
    diagram : geometry.Voronoi
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    fill : bool, default=True
        Whether to colour the cells.
    **style
        Passed to Matplotlib's `PolyCollection`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import families, geometry, plot
    >>> sites = families.Normal().at(mean=[0, 4, 2], sd=[1, 1, 3])
    >>> ax = plot.voronoi(geometry.Voronoi(sites))
    """
    canvas = _canvas_of(diagram, ax)
    cells = [canvas.xy(cell) for cell in diagram.cells if len(cell)]
    colours = plt.get_cmap("Set3")(np.arange(len(cells)) % 12) if fill else "none"
    look = {
        "facecolor": colours,
        "edgecolor": "0.25",
        "linewidth": min(0.8, 12 / len(cells) ** 0.5),
    }
    drawn = PolyCollection(cells, **look)
    drawn.set(**style)
    canvas.ax.add_collection(drawn)
    canvas.dots(diagram.sites)
    if not canvas.is_triangle:
        canvas.ax.set(xlim=diagram.bounds[:, 0], ylim=diagram.bounds[:, 1])
    return canvas.ax


def triangulation(diagram: Voronoi, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the Delaunay triangulation that is dual to a Voronoi diagram.

    Its edges are primal geodesics for a left diagram, and dual geodesics for a right one.

    Parameters
    ----------
    diagram : geometry.Voronoi
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    **style
        Passed to Matplotlib's `LineCollection`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import geometry, plot
    >>> ax = plot.triangulation(geometry.Voronoi([[1, 1], [3, 1], [2, 4], [4, 3]], "kl"))
    """
    canvas, simplices = _canvas_of(diagram, ax), np.sort(diagram.simplices)
    slots = np.array(list(itertools.combinations(range(simplices.shape[1]), 2)), dtype=np.intp)
    ends = np.unique(simplices[:, slots].reshape(-1, 2), axis=0).T
    edges = []
    if ends.size:
        space, side = diagram.space, OTHER_SIDE[diagram.side]
        first, last = space.straight(space.points(diagram.sites, "sites"), side)[ends]
        along = space.as_given(space.at(flats.primal_geodesic(first, last, _TIMES[::4]), side))
        edges = list(canvas.xy(along).swapaxes(0, 1))
    drawn = LineCollection(edges, color="C3", linewidth=0.8)
    drawn.set(**style)
    canvas.ax.add_collection(drawn)
    canvas.dots(diagram.sites)
    return canvas.ax


def contours(
    X: Any,
    divergence: Generator | str = "kl",
    side: str = "auto",
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
    bounds: ArrayLike | None = None,
    divergence_params: dict[str, Any] | None = None,
    **style: Any,
) -> Axes:
    """Draw level lines of the mean divergence between some points and a centre.

    They close round the points' centroid.

    Parameters
    ----------
    X : array, Distribution or list of Distributions
        One or more points.
    divergence : str or Generator, default="kl"
        Any that `BregmanNeighbors` takes.
    side : {"auto", "right", "left", "symmetric"}, default="auto"
        Which argument of the divergence is the centre, as in `centroid`.
    weights : array, optional
        Each point's weight in the mean.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    bounds : (low, high), optional
        The box to draw in. By default it holds the points and what the axes already show.
    divergence_params : dict, optional
        The divergence's own settings, such as ``{"alpha": 0.3}``.
    **style
        Passed to Matplotlib's `tricontour`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dualflat import families, plot
    >>> ax = plot.contours(families.Normal().at(mean=[0, 3], sd=[1, 2]), "jeffreys")
    """
    if are_distributions(X):
        sites = X[None] if getattr(X, "shape", None) == () else X
    else:
        sites = np.atleast_2d(checks.as_floats(X, "X"))
    loss = loss_for(sites, divergence, side, divergence_params)
    rows, shares = as_rows(sites, loss), checks.as_weights(weights, len(sites), "weights")
    canvas = canvas_for(ax, sites)
    x, mesh = canvas.mesh(loss.domain, bounds)
    parts = np.array_split(as_rows(x, loss), 1 + len(x) * len(rows) // 4_000_000)
    if shares is not None:
        rows, shares = rows[shares > 0], shares[shares > 0]
    mean = np.concatenate([np.average(loss.table(rows, c), 0, shares) for c in parts])
    if not np.isfinite(mean).all():
        raise ValueError("X has points on an edge, infinitely far from a centre on this side")
    # Levels that enclose evenly growing widths, however steep the divergence is near an edge.
    levels = np.unique(np.quantile(mean, np.linspace(0.04, 0.95, 12) ** 2))
    look: dict[str, Any] = (
        {} if "colors" in style else {"cmap": "viridis", "norm": "log" if levels[0] > 0 else None}
    )
    canvas.ax.tricontour(mesh, mean, **dict(levels=levels, linewidths=1, **look) | style)
    canvas.dots(sites)
    return canvas.ax


def _canvas_of(diagram: Voronoi, ax: Axes | None) -> Canvas:
    if not are_distributions(diagram.sites) and diagram.sites.shape[1] != 2 + diagram.simplex:
        raise ValueError("a diagram is drawn with 2 coordinates, or with 3 and simplex=True")
    return canvas_for(ax, diagram.sites)


def _geodesic(p: Any, q: Any, generator: Generator | str, kind: str | float, canvas: Canvas) -> Any:
    if isinstance(kind, str):
        checks.check_choice(kind, "kind", _ALPHAS)
    if are_distributions(p):
        space_of(p, generator, {}, "p")  # which refuses any other generator
        return geodesics.geodesic(p, q, _TIMES, _ALPHAS[kind] if isinstance(kind, str) else kind)
    if not isinstance(kind, str):
        return flats.alpha_geodesic(p, q, _TIMES, kind, canvas.is_triangle)
    if kind == "primal":
        return flats.primal_geodesic(p, q, _TIMES)
    return flats.dual_geodesic(
        p, q, _TIMES, generator_with(generator, {"simplex": canvas.is_triangle})
    )
