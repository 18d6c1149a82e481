"""Planar cells, cut to a box whose sides are curved in the coordinates where walls are flat.

A chord will not do for a side: between two narrow members it passes through far wider ones. So the
sides are followed until it is certain which cell each piece of them lies in.
"""

from collections.abc import Callable

import numpy as np

from dualflat.geometry.power_diagram import Halfspaces, PowerDiagram
from dualflat.numeric.arrays import Array

_STEPS = 128  # along each side, short enough that each bends one way
_HALVINGS = 34  # of a step that crosses a wall


def cut_cells(
    diagram: PowerDiagram, bounds: Array, shifts: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """The cells' corners, where each cell starts, and whether a wall leaves each corner.

    `shifts` takes points of the box to the flat coordinates. A cell that the box cuts into several
    pieces is one polygon, whose pieces are joined along its walls.
    """
    outline, is_corner, owners = _traced(diagram, bounds, shifts)
    box = Halfspaces.box(*np.outer([-1, 1], np.ptp(outline, axis=0)) + np.sort(outline, 0)[[0, -1]])
    u, starts = diagram.polygons(box, box)
    # A cell that the outline does not enter is wholly inside it, or wholly outside.
    sizes = np.diff(starts)
    is_inside = sizes > 0
    is_inside[is_inside] = _encloses(outline, u[starts[:-1][is_inside]])
    cells = np.split(np.column_stack([u, np.ones(len(u))]), starts[1:-1])
    cells = [cell if inside else cell[:0] for cell, inside in zip(cells, is_inside, strict=True)]
    whole = np.column_stack([outline, np.zeros(len(outline)), is_corner])
    for i in np.unique(owners):
        polygon = whole
        for normal, level in zip(*diagram.walls_of(i), strict=True):
            polygon = _cut(polygon, normal, level)
        cells[i] = polygon[polygon[:, 3] > 0, :3]
    corners = np.vstack(cells)
    return corners[:, :2], np.cumsum([0, *map(len, cells)]), corners[:, 2] > 0


def _traced(
    diagram: PowerDiagram, bounds: Array, shifts: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """Points round the box, whether each is one of its corners, and the cell of each."""
    ring = np.take_along_axis(bounds, np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]), 0)

    def at(t: Array) -> Array:
        return shifts(np.column_stack([np.interp(t, range(5), own) for own in ring.T]))

    step, t = 1 / _STEPS, np.arange(4 * _STEPS) / _STEPS
    owners = diagram.owners(at(t), np.full(len(t), diagram.has_cell.argmax()))
    found = [(t, owners)]
    for _ in range(_HALVINGS):
        first, middle, last = np.split(at(np.concatenate([t, t + step / 2, t + step])), 3)
        # An arc lies between its chord and this copy of it, and a cell is convex.
        bulge = 2 * middle - first - last
        tried = diagram.owners(np.vstack([last, first + bulge, last + bulge]), np.tile(owners, 3))
        is_open = (tried.reshape(3, -1) != owners).any(axis=0)
        if not is_open.any():
            break
        t, owners, step = t[is_open], owners[is_open], step / 2
        found.append(halves := (t + step, diagram.owners(middle[is_open], owners)))
        t, owners = np.append(t, halves[0]), np.append(owners, halves[1])
    t, owners = map(np.concatenate, zip(*found, strict=True))
    t.sort()
    return at(t), t % 1 == 0, owners


def _cut(polygon: Array, normal: Array, level: float) -> Array:
    """Sutherland and Hodgman's step. A row has a point, whether a wall leaves it, and whether it is
    a true corner."""
    excess = polygon[:, :2] @ normal - level
    is_kept = excess <= 0
    here = np.flatnonzero(is_kept != np.roll(is_kept, -1))
    ahead = (here + 1) % max(len(polygon), 1)
    share = excess[here] / (excess[here] - excess[ahead])
    met = polygon[here] + share[:, None] * (polygon[ahead] - polygon[here])
    met[:, 2], met[:, 3] = np.maximum(polygon[here, 2], is_kept[here]), 1
    return np.insert(polygon, here + 1, met, axis=0)[np.insert(is_kept, here + 1, True)]


def _encloses(outline: Array, u: Array) -> Array:
    """Whether a polygon winds round each point, from the sides that pass to its right."""
    order, following = u[:, 1].argsort(), np.roll(outline, -1, axis=0)
    low, high = u[order, 1].searchsorted(np.sort([outline[:, 1], following[:, 1]], axis=0))
    side = np.arange(len(outline)).repeat(counts := high - low)
    point = order[np.arange(len(side)) + (high - counts.cumsum())[side]]
    way, gap = (following - outline)[side], u[point] - outline[side]
    is_right = gap[:, 1] / way[:, 1] * way[:, 0] > gap[:, 0]
    return np.bincount(point, is_right * np.sign(way[:, 1]), len(u)) != 0
