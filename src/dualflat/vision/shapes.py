"""Shapes as mixtures that ignore position and size."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualflat.families import Gaussian
from dualflat.mixtures.compare import total, turning
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.vision.pictures import as_picture

POINTS, WIDTH = 200, 0.1  # kernels, and their deviation, for an outline of radius 1
RINGS = turning.Rings(2.6, 28, 32)


def shape_mixture(shape: Any, affine: bool = False) -> Mixture:
    """Describe a shape as a mixture that does not depend on its position or size.

    Parameters
    ----------
    shape : array of shape (points, 2), image or path
        A contour, as (x, y) points in order, or a silhouette.
    affine : bool, default=False
        By default the shape's covariance is whitened halfway, which forgives some stretching. With
        True it is whitened wholly, so that of any affine map only a rotation or reflection is left.

    Returns
    -------
    Mixture
        A Gaussian kernel on each of 200 evenly spaced points of the outline, which is centred and
        scaled to a root-mean-square radius of 1.

    Examples
    --------
    >>> from dualflat import vision
    >>> len(vision.shape_mixture([[0, 0], [2, 0], [1, 2]]))
    200
    """
    return as_mixture(outline(shape, affine))


def shape_centre(shapes: Sequence[Any], weights: Any = None, affine: bool = False) -> Mixture:
    """Average some shapes: find their t-centre under the total square loss.

    Each shape is first turned, and if need be mirrored, to match the centre.

    Parameters
    ----------
    shapes : list
        Contours or silhouettes, as `shape_mixture` takes them.
    weights : array of shape (shapes,), optional
        How much each one counts.
    affine : bool, default=False
        As in `shape_mixture`.

    Returns
    -------
    Mixture
        A weighted sum of the turned shapes' mixtures.

    Examples
    --------
    >>> from dualflat import vision
    >>> len(vision.shape_centre([[[0, 0], [2, 0], [1, 2]], [[0, 0], [3, 0], [1, 2]]]))
    400
    """
    if not len(shapes):
        raise ValueError("a centre needs at least one shape")
    mixtures = [shape_mixture(shape, affine) for shape in shapes]
    harmonics, given = (
        np.array(list(map(RINGS.harmonics, mixtures))),
        checks.as_weights(weights, len(shapes), "weights"),
    )
    shares = total.centre_shares(
        np.ones(len(shapes)) if given is None else given, turning.squares(harmonics)
    )
    centre = harmonics[shares.argmax()][None]
    for _ in range(5):
        turns = turning.undone(turning.matched(centre, harmonics).turn[0])
        centre = turning.turned_sums(harmonics, turns[None], shares[None])
    points = [
        m.components.mean() @ turning.matrix(turn).T
        for m, turn in zip(mixtures, turns, strict=True)
    ]
    return Mixture.weighted_sum(list(map(as_mixture, points)), shares)


def as_mixture(points: Array) -> Mixture:
    return Mixture(np.ones(len(points)), Gaussian("spherical").at(mean=points, cov=WIDTH**2))


def outline(shape: Any, affine: bool) -> Array:
    points = _contour(shape)
    points = points - points.mean(axis=0)
    centre, cov = _region_moments(points / (np.abs(points).max() or 1))
    power = -0.5 if affine else -0.25
    points = (points / np.abs(points).max() - centre) @ linalg.spectral(lambda x: x**power, cov)
    # Where the contour starts must not matter, so the even points start at its farthest.
    points = np.roll(points, -np.vecdot(points, points).argmax(), axis=0)
    closed = np.vstack([points, points[:1]])
    along = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
    if (
        along[-1] > max(60, 0.4 * len(points)) * np.sqrt(np.vecdot(points, points).mean())
        and len(points) > 20
    ):
        raise ValueError(
            "the contour zigzags across itself; give its points in order round the outline"
        )
    marks = np.linspace(0, along[-1], POINTS, endpoint=False)
    even = np.column_stack([np.interp(marks, along, x) for x in closed.T])
    return even / np.sqrt(np.vecdot(even, even).mean())


def _areas(points: Array) -> Array:
    """Twice the signed area of the triangle from the origin to each side."""
    x, y = points.T
    return x * np.roll(y, -1) - y * np.roll(x, -1)


def _region_moments(points: Array) -> tuple[Array, Array]:
    """The mean and covariance of a polygon's inside, as a sum of triangles about the origin."""
    a, b = points, np.roll(points, -1, axis=0)
    areas = _areas(points)
    if abs(areas.sum()) > 1e-9:
        shares = areas / areas.sum()
        mean = shares @ (a + b) / 3
        cov = sum(v.T * shares @ v for v in (a, b, a + b)) / 12 - np.outer(mean, mean)
        if linalg.has_cholesky(cov - 1e-9 * np.eye(2)):
            return mean, cov
    raise ValueError("the contour encloses no region; give its points in order round the outline")


def _contour(shape: Any) -> Array:
    if isinstance(shape, Mixture):
        raise ValueError("a shape is a contour or a silhouette, and not a mixture or a centre")
    if not (isinstance(shape, str | os.PathLike) or hasattr(shape, "getbands")):
        shape = checks.as_numbers(shape, "shape")
        shape = shape[:, 0] if shape.shape[1:] == (1, 2) else shape  # as OpenCV gives contours
        if shape.ndim == 2 and shape.dtype != bool and min(shape.shape) <= 3:
            if shape.shape[1] != 2:
                raise ValueError(f"a contour has the shape (points, 2), not {shape.shape}")
            return checks.as_table(shape, "the contour").astype(float)
    from skimage.measure import find_contours

    contours = find_contours(np.pad(_foreground(shape), 1), 0.5, fully_connected="high")
    return max(contours, key=lambda contour: abs(_areas(contour).sum()))[:, ::-1]


def _foreground(silhouette: Any) -> Array:
    """0 for the background, and 1 for most of the rest."""
    picture = as_picture(silhouette)
    is_cut_out = picture.alpha is not None and (picture.alpha < 128).mean() > 0.01
    grey = np.asarray(picture.alpha if is_cut_out else picture.colours.mean(axis=2), float)
    if np.ptp(grey) == 0:
        raise ValueError("the silhouette is all one colour")
    if is_cut_out or getattr(silhouette, "dtype", None) == np.dtype(bool):
        return grey / grey.max()
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]].repeat(len(border) // 2)
    gaps = np.abs(grey - np.quantile(np.append(border, corners), 0.5, method="lower"))
    # A median, so that a small mark of stronger contrast does not set the level.
    return np.minimum(gaps / np.median(gaps[gaps > 0.1 * gaps.max()]), 1)
