"""Figures. Each function draws on `ax`, by default the current axes, and returns it.

Points with two coordinates go in the plane, and three that sum to 1 on the probability triangle.
Further keywords go to Matplotlib.
"""

from dualflat.plot.geometry import (
    ball,
    bisector,
    contours,
    geodesic,
    lifting,
    points,
    projection,
    triangulation,
    voronoi,
)

__all__ = [
    "ball",
    "bisector",
    "contours",
    "geodesic",
    "lifting",
    "points",
    "projection",
    "triangulation",
    "voronoi",
]
