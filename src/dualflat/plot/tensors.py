"""A slice of a tensor field."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from numpy.typing import ArrayLike

from dualflat.numeric import checks


def tensors(
    field: ArrayLike, ax: Axes | None = None, axes: tuple[int, int] = (0, 1), **style: Any
) -> Axes:
    """An ellipse for each tensor of a 2-D grid, whose first axis runs across and second up.

    `axes` are the tensors' own axes in those directions. Red, green and blue are the shares of the
    principal direction, brighter the more anisotropic the tensor is.
    """
    q = checks.as_numbers(field, "field")
    if q.ndim != 4 or q.shape[2] != q.shape[3] or q.shape[2] not in (2, 3):
        raise ValueError(
            f"a slice has the shape (across, up, 3, 3) or (across, up, 2, 2), not {q.shape}"
        )
    if len(axes) != 2 or len(set(axes) & set(range(q.shape[2]))) != 2:
        raise ValueError(f"axes must be two different ones of 0 to {q.shape[2] - 1}, not {axes}")
    places = np.argwhere(np.isfinite(q).all(axis=(2, 3)) & (np.einsum("ijaa->ij", q) > 0))
    q, ax = q[*places.T], plt.gca() if ax is None else ax
    values, vectors = np.linalg.eigh(q)
    d = values.shape[1]
    anisotropy = values.std(axis=1) / np.sqrt((values**2).mean(axis=1) * (d - 1) / d)
    colours = np.pad(np.abs(vectors[..., -1]), ((0, 0), (0, 3 - d)))
    strength = (1.4 * anisotropy).clip(0, 1)[:, None]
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
        facecolors=strength * colours + (1 - strength) * 0.72,
    )
    drawn.set(**style)
    ax.add_collection(drawn)
    ax.set(xlim=(-1, np.shape(field)[0]), ylim=(-1, np.shape(field)[1]), aspect="equal")
    return ax
