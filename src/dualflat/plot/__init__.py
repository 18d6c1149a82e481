"""Figures. Each function draws on `ax`, by default the current axes, and returns it.

Points with two coordinates go in the plane, and three that sum to 1 on the probability triangle.
Distributions go in the plane of their two parameters, or on the triangle if they are probabilities.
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
from dualflat.plot.mixtures import dendrogram, density, ellipses, errors
from dualflat.plot.tensors import tensors

__all__ = [
    "ball",
    "bisector",
    "contours",
    "dendrogram",
    "density",
    "ellipses",
    "errors",
    "geodesic",
    "lifting",
    "points",
    "projection",
    "tensors",
    "triangulation",
    "voronoi",
]
