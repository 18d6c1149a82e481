"""Axes that show the plane or the probability triangle."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import tri
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.patches import Polygon

from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import SIMPLEX, Domain

_CORNERS = np.array([[0, 0], [1, 0], [0.5, 3**0.5 / 2]])
_OUTLINE = "probability triangle"
_STEPS = 200


class Canvas:
    def __init__(self, ax: Axes | None, sample: Any) -> None:
        """`sample` is some points, whose kind decides what the axes show."""
        x = np.atleast_2d(checks.as_floats(sample, "the points"))
        self.is_triangle = x.shape[-1] == 3 and bool(SIMPLEX.admits(x, 1).all())
        if x.shape[1:] == (3,):
            checks.check_table(x, SIMPLEX, "a plot of 3 coordinates", "the points")
        if x.ndim != 2 or not (self.is_triangle or x.shape[1] == 2):
            raise ValueError(
                f"a plot needs points with 2 coordinates, or 3 probabilities that sum to 1, "
                f"and these have shape {np.shape(sample)}"
            )
        self.ax, self._sample = plt.gca() if ax is None else ax, x
        if self.is_triangle and not any(patch.get_gid() == _OUTLINE for patch in self.ax.patches):
            self._outline()

    def xy(self, x: Any) -> Array:
        return np.asarray(x, dtype=float) @ (_CORNERS if self.is_triangle else np.eye(2))

    def line(self, x: Array, **style: Any) -> Any:
        """Draws a line, and returns its colour."""
        return self.ax.plot(*self.xy(x).T, **style)[0].get_color()

    def dots(self, x: Any, **style: Any) -> None:
        colour: dict[str, Any] = {} if style.keys() & {"c", "color"} else {"color": "black"}
        labels = np.asarray(style.get("c", 0))
        if labels.ndim == 1 and labels.dtype.kind in "UO" and not all(map(is_color_like, labels)):
            style["c"] = np.unique(labels, return_inverse=True)[1]
        size = np.clip(3000 / len(np.atleast_2d(x)), 1, 16)
        across, up = self.xy(x).T
        self.ax.scatter(across, up, **dict(s=size, zorder=3, **colour) | style)

    def mesh(self, domain: Domain, bounds: Any) -> tuple[Array, tri.Triangulation]:
        """Points inside the domain, and triangles between them that cover the picture."""
        i, j = (v.ravel() for v in np.indices((_STEPS + 1,) * 2))
        first = np.flatnonzero((i < _STEPS) & (j < _STEPS))
        halves = np.array([[0, _STEPS + 1, 1], [1, _STEPS + 1, _STEPS + 2]])
        cells = np.add.outer(first, halves).reshape(-1, 3)
        steps = (np.column_stack([i, j]) + 0.01) / (_STEPS + 0.03)
        if self.is_triangle:
            x = np.column_stack([1 - steps.sum(axis=1), steps])
        else:
            low, high = self._window(bounds).clip(domain.low, domain.high)
            x = low + steps * (high - low)
        inside = domain.admits(x, 1) & (x.min(axis=1) > 0 if self.is_triangle else True)
        cells = (inside.cumsum() - 1)[cells[inside[cells].all(axis=1)]]
        across, up = self.xy(x[inside]).T
        return x[inside], tri.Triangulation(across, up, cells)

    def _window(self, bounds: Any) -> Array:
        """The given box, or else one round both the sample and what has been drawn."""
        if bounds is not None:
            return np.broadcast_to(checks.as_floats(bounds, "bounds").reshape(2, -1), (2, 2))
        low, high = self._sample.min(axis=0), self._sample.max(axis=0)
        if self.ax.has_data():
            view = np.sort([self.ax.get_xlim(), self.ax.get_ylim()]).T
            return np.stack([np.minimum(view[0], low), np.maximum(view[1], high)])
        margin = ((high - low).max() or np.abs(high).max() or 1) / 2
        return np.stack([low - margin, high + margin])

    def _outline(self) -> None:
        ax = self.ax
        ax.add_patch(Polygon(_CORNERS, fill=False, linewidth=1, zorder=2.5, gid=_OUTLINE))
        places = ("right", "top"), ("left", "top"), ("center", "bottom")
        for number, (corner, (across, down)) in enumerate(zip(_CORNERS, places, strict=True)):
            ax.text(corner[0], corner[1], f"$p_{number}$", ha=across, va=down)
        ax.set(xlim=(-0.05, 1.05), ylim=(-0.05, 0.92), aspect="equal")
        ax.set_axis_off()
