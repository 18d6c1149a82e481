"""A slice of a tensor field."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from numpy.typing import ArrayLike

from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

_GREY = 0.75
_INK = 0.8  # of full brightness, at which green would fade into a white page
_ANISOTROPIES = 0.15, 0.7  # from grey to full colour; noise alone gives the first a direction


def tensors(
    field: ArrayLike,
    ax: Axes | None = None,
    axes: tuple[int, int] = (0, 1),
    labels: ArrayLike | None = None,
    **style: Any,
) -> Axes:
    """Draw a slice of a tensor field, with an ellipse for each tensor.

    Red, green and blue show the three coordinates of a tensor's principal direction. The nearer it
    is to isotropic, the greyer it is drawn.

    Parameters
    ----------
    field : array of shape (across, up, 3, 3) or (across, up, 2, 2)
        A tensor that is 0 or NaN is left blank.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default the current ones.
    axes : pair of ints, default=(0, 1)
        The tensors' own axes that run across and up the picture.
    labels : array of shape (across, up), optional
        Regions, as from `vision.segment_tensors`, to colour the ellipses by. −1 is grey.
    **style
        Properties of Matplotlib's `EllipseCollection`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import plot
    >>> ax = plot.tensors(np.broadcast_to(np.diag([3, 1, 1]), (6, 4, 3, 3)))
    >>> len(ax.collections[-1].get_offsets())
    24
    """
    q = checks.as_numbers(field, "field")
    if q.ndim != 4 or q.shape[2] != q.shape[3] or q.shape[2] not in (2, 3):
        raise ValueError(
            f"a slice has the shape (across, up, 3, 3) or (across, up, 2, 2), not {q.shape}"
        )
    if len(axes) != 2 or len(set(axes) & set(range(q.shape[2]))) != 2:
        raise ValueError(f"axes must be two different ones of 0 to {q.shape[2] - 1}, not {axes}")
    regions = None if labels is None else checks.as_numbers(labels, "labels").astype(int)
    if regions is not None and regions.shape != q.shape[:2]:
        raise ValueError(f"labels has shape {regions.shape}, and the grid {q.shape[:2]}")
    places = np.argwhere(np.isfinite(q).all(axis=(2, 3)) & (np.einsum("ijaa->ij", q) > 0))
    q, ax = q[*places.T], plt.gca() if ax is None else ax
    values, vectors = np.linalg.eigh(q[:, list(axes)][:, :, list(axes)])
    lengths = np.sqrt(values.clip(0))
    lengths /= np.maximum(lengths[:, 1:], np.quantile(lengths[:, 1], 0.9) if len(q) else 1)
    drawn = EllipseCollection(
        lengths[:, 1],
        lengths[:, 0],
        np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1])),
        units="xy",
        offsets=places,
        offset_transform=ax.transData,
        facecolors=_by_direction(q) if regions is None else _by_region(regions[*places.T]),
    )
    drawn.set(**style)
    ax.add_collection(drawn)
    ax.set(xlim=(-1, np.shape(field)[0]), ylim=(-1, np.shape(field)[1]), aspect="equal")
    return ax


def _by_direction(q: Array) -> Array:
    values, vectors = np.linalg.eigh(q)
    d = values.shape[1]
    anisotropy = values.std(axis=1) / np.sqrt((values**2).mean(axis=1) * (d - 1) / d)
    colours = np.pad(np.abs(vectors[..., -1]), ((0, 0), (0, 3 - d)))
    strength = np.interp(anisotropy, _ANISOTROPIES, [0, 1])[:, None] ** 2
    return strength * _INK * colours + (1 - strength) * _GREY


def _by_region(labels: Array) -> Array:
    return np.where(labels[:, None] < 0, _GREY, plt.get_cmap("tab10")(labels % 10)[:, :3])
