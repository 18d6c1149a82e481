"""Geodesics, bisectors, balls, diagrams and contours."""

import itertools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from numpy.typing import ArrayLike

from dualflat.catalogue.lookup import as_loss
from dualflat.geometry import flats
from dualflat.geometry.balls import Ball
from dualflat.geometry.flats import Bisector
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows
from dualflat.geometry.registry import generator_with
from dualflat.geometry.voronoi import Voronoi
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.plot.canvas import Canvas

_TIMES = np.linspace(0, 1, 101)


def points(X: ArrayLike, ax: Axes | None = None, **style: Any) -> Axes:
    """Dots; `c=labels` colours them."""
    canvas = Canvas(ax, X)
    canvas.dots(X, **style)
    return canvas.ax


def geodesic(
    p: ArrayLike,
    q: ArrayLike,
    generator: Generator | str = "kl",
    kind: str | float = "dual",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The "primal" or "dual" geodesic, or for a number α the alpha geodesic."""
    canvas = Canvas(ax, [p, q])
    canvas.line(_geodesic(p, q, generator, kind, canvas), **style)
    canvas.dots([p, q])
    return canvas.ax


def projection(
    q: ArrayLike,
    projected: ArrayLike,
    generator: Generator | str = "kl",
    side: str = "left",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A point, its projection as a ring, and the geodesic that it follows to get there."""
    checks.check_choice(side, "side", ("left", "right"))
    canvas, kind = Canvas(ax, [q, projected]), "dual" if side == "left" else "primal"
    colour = canvas.line(_geodesic(q, projected, generator, kind, canvas), **{"ls": "--"} | style)
    canvas.dots(q)
    canvas.dots(projected, color="white", edgecolors=colour, s=30)
    return canvas.ax


def bisector(
    wall: Bisector, ax: Axes | None = None, bounds: ArrayLike | None = None, **style: Any
) -> Axes:
    """A bisector and its two points. `bounds` is (low, high), by default what the axes show."""
    canvas = Canvas(ax, [wall.p, wall.q])
    x, mesh = canvas.mesh(wall.generator.domain, bounds)
    contour = canvas.ax.tricontour(mesh, wall(x), [0])
    pieces = [np.vstack([piece, [np.nan] * 2]) for piece in contour.allsegs[0]]
    contour.remove()  # a line takes the usual styles, and a label
    canvas.ax.plot(*np.vstack([np.zeros((0, 2)), *pieces]).T, **style)
    canvas.dots([wall.p, wall.q])
    return canvas.ax


def ball(shape: Ball, ax: Axes | None = None, **style: Any) -> Axes:
    """A ball, lightly filled, and its centre as a cross."""
    canvas, outline = Canvas(ax, shape.centre), shape.boundary(1000)
    colour = canvas.line(outline, **style)
    canvas.ax.fill(*canvas.xy(outline).T, color=colour, alpha=0.12, linewidth=0)
    canvas.dots(shape.centre, color=colour, marker="+", s=50)
    return canvas.ax


def lifting(shape: Ball, ax: Any = None, **style: Any) -> Any:
    """On 3-D axes: the graph of F, the plane that cuts a right ball from it, and the ball."""
    if shape.side != "right" or shape.centre.shape != (2,):
        raise ValueError("the lifting is drawn for a right ball with 2 coordinates")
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
    """The cells and the sites."""
    canvas = _canvas(diagram, ax)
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
    """The diagram's dual: straight edges for a left one, and dual geodesics for a right one."""
    canvas, simplices = _canvas(diagram, ax), np.sort(diagram.simplices)
    slots = np.array(list(itertools.combinations(range(simplices.shape[1]), 2)), dtype=np.intp)
    p, q = diagram.sites[np.unique(simplices[:, slots].reshape(-1, 2), axis=0).T]
    edges = np.stack([p, q])
    if diagram.side == "right" and len(p):
        edges = flats.dual_geodesic(p, q, _TIMES[::4], diagram.generator)
    drawn = LineCollection(list(canvas.xy(edges).swapaxes(0, 1)), color="C3", linewidth=0.8)
    drawn.set(**style)
    canvas.ax.add_collection(drawn)
    canvas.dots(diagram.sites)
    return canvas.ax


def contours(
    X: ArrayLike,
    divergence: Generator | str = "kl",
    side: str = "auto",
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
    bounds: ArrayLike | None = None,
    divergence_params: dict[str, Any] | None = None,
    **style: Any,
) -> Axes:
    """Level lines of the mean divergence between some points and a centre in the slot `side`."""
    loss = as_loss(divergence, side, divergence_params, 1)
    sites = np.atleast_2d(checks.as_floats(X, "X"))
    rows, shares = as_rows(sites, loss), checks.as_weights(weights, len(sites), "weights")
    canvas = Canvas(ax, sites)
    x, mesh = canvas.mesh(loss.domain, bounds)
    parts = np.array_split(loss.prepared(x), 1 + len(x) * len(rows) // 4_000_000)
    counted = slice(None) if shares is None else shares > 0
    mean = np.concatenate(
        [
            np.average(
                loss.table(rows[counted], c), 0, shares if shares is None else shares[counted]
            )
            for c in parts
        ]
    )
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


def _canvas(diagram: Voronoi, ax: Axes | None) -> Canvas:
    if diagram.sites.shape[1] != 2 + diagram.simplex:
        raise ValueError("a diagram is drawn with 2 coordinates, or with 3 and simplex=True")
    return Canvas(ax, diagram.sites)


def _geodesic(
    p: Any, q: Any, generator: Generator | str, kind: str | float, canvas: Canvas
) -> Array:
    if not isinstance(kind, str):
        return flats.alpha_geodesic(p, q, _TIMES, kind, canvas.is_triangle)
    checks.check_choice(kind, "kind", ("primal", "dual"))
    if kind == "primal":
        return flats.primal_geodesic(p, q, _TIMES)
    return flats.dual_geodesic(
        p, q, _TIMES, generator_with(generator, {"simplex": canvas.is_triangle})
    )
