"""A canvas for arrays, or for distributions in the plane of their parameters."""

from typing import Any

from matplotlib import tri
from matplotlib.axes import Axes

from dualflat.comparison.member_rows import MemberRows, as_members
from dualflat.families import VonMises
from dualflat.families.simplex import Simplex
from dualflat.geometry.evaluate import are_distributions
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import SIMPLEX, Domain
from dualflat.plot.canvas import Canvas


class ParameterPlane(Canvas):
    """Its points are Distributions. Three probabilities go on the triangle."""

    def __init__(self, ax: Axes | None, sample: Any) -> None:
        p = as_members(sample, "the points")
        self._rows = rows = MemberRows.of(p if p.shape else p[None])
        if rows.width != 2 + isinstance(p.family, Simplex):
            raise ValueError(
                f"a plot needs members with 2 parameters, or with 3 probabilities, and these of "
                f"{p.family!r} have {rows.width}"
            )
        if isinstance(p.family, VonMises):
            raise ValueError("von_mises is not drawn, as its angle wraps round")
        super().__init__(ax, rows.flat(p))
        if not self.is_triangle:
            names = [
                name if value.size == 1 else f"{name}[{place}]"
                for name, value in rows.typical.params.items()
                for place in range(value.size)
            ]
            self.ax.set(xlabel=names[0], ylabel=names[1])

    def xy(self, x: Any) -> Array:
        return super().xy(self._rows.checked(x, "the points") if are_distributions(x) else x)

    def dots(self, x: Any, **style: Any) -> None:
        super().dots(self._rows.checked(x, "the points"), **style)

    def mesh(self, domain: Domain, bounds: Any) -> tuple[Any, tri.Triangulation]:
        """The points are members, so it is their family that sets the domain."""
        limits: Any = self._rows.limits  # one for each column, which Domain broadcasts
        x, mesh = super().mesh(SIMPLEX if self.is_triangle else Domain("", *limits), bounds)
        return self._rows.members(x), mesh


def canvas_for(ax: Axes | None, sample: Any) -> Canvas:
    """`sample` is some points, whose kind decides what the axes show."""
    return ParameterPlane(ax, sample) if are_distributions(sample) else Canvas(ax, sample)
