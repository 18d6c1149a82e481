"""Fields of diffusion tensors, averaged by the t-centre under total KL (Vemuri and others, 2011).

A field has the shape (*grid, d, d). That centre is a function of the weighted mean of a statistic,
so any linear filter of the statistic will do. It is equivariant under Q → AQAᵀ. To keep it so,
tensors are judged only against the field's typical one, which is equivariant too.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage, sparse

from dualflat.catalogue.lookup import as_loss
from dualflat.cluster.spatial import potts
from dualflat.engine.groups import Groups
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.estimators.kmeans import BregmanKMeans
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, Seed
from dualflat.vision.typical import typical_tensor

_LOSS = as_loss("total_kl", "left", None, 2)
# As eigenvalues relative to the field's typical tensor: below one a tensor counts ever less, as its
# inverse would swamp its neighbours', and to the other it is raised.
_DOUBTFUL, _FLOOR = 0.1, 1e-3
_SAMPLE = 1000  # tensors, from which the typical one is found
_BLOCK = 1 << 14  # tensors


class _Field:
    """In units in which its typical tensor has determinant 1, as total KL depends on the units."""

    def __init__(self, field: Any, mask: Any) -> None:
        given = checks.as_numbers(field, "field")
        if (
            given.ndim < 3
            or given.shape[-1] != given.shape[-2]
            or given.shape[-1] not in (2, 3)
            or not given.size
        ):
            raise ValueError(
                f"a field has the shape (*grid, 3, 3) or (*grid, 2, 2), not {given.shape}"
            )
        self.grid, self.d = given.shape[:-2], given.shape[-1]
        self._given = given.reshape(-1, self.d, self.d)
        self.inside = (
            np.ones(self.grid, bool) if mask is None else checks.as_numbers(mask, "mask") != 0
        )
        if self.inside.shape != self.grid:
            raise ValueError(f"mask has shape {self.inside.shape}, and the grid {self.grid}")
        sizes = np.einsum("iaa->i", self._given)
        is_known = (sizes != 0) & np.isfinite(np.einsum("iab->i", self._given))
        self.inside = np.ascontiguousarray(self.inside & is_known.reshape(self.grid))
        known = np.flatnonzero(self.inside)
        some = known[even_positions(len(known), _SAMPLE)] if len(known) > _SAMPLE else known
        self.unit, self._shape = typical_tensor(linalg.symmetrised(self._given[some].astype(float)))
        self._root = np.linalg.cholesky(self._shape)
        self._whitener = np.linalg.inv(self._root)
        n = len(sizes)
        self.tensors, self.weights = np.empty((n, self.d, self.d)), np.empty(n)
        self.statistics = np.empty((n, self.d**2 + 1))
        gather(self._prepare, [slice(start, start + _BLOCK) for start in range(0, n, _BLOCK)])
        self.statistics = self.statistics.reshape(*self.grid, -1)

    def _prepare(self, span: slice) -> None:
        q = np.divide(self._given[span], self.unit, dtype=float)
        inside = self.inside.reshape(-1)[span]
        inside &= np.einsum("iab,ab->i", q, self._whitener.T @ self._whitener) > 0
        q[~inside] = _FLOOR * self._shape
        sizes = np.abs(np.einsum("iaa->ia", q)) @ np.ones(self.d)
        if (skewed := np.abs(q - q.mT) > 1e-4 * sizes[:, None, None]).any():
            place = np.unravel_index(span.start + skewed.argmax() // self.d**2, self.grid)
            raise ValueError(f"tensors must be symmetric, unlike field{list(map(int, place))}")
        q, weights = linalg.symmetrised(q), np.ones(len(q))
        if (thin := ~linalg.has_cholesky(q - _DOUBTFUL * self._shape)).any():
            values, vectors = np.linalg.eigh(self._whitener @ q[thin] @ self._whitener.T)
            vectors = self._root @ vectors
            values = np.maximum(values, _FLOOR * np.maximum(1, 1e-6 * values[:, -1:]))
            q[thin] = linalg.symmetrised(vectors * values[:, None] @ vectors.mT)
            weights[thin] = np.minimum(values[:, 0] / _DOUBTFUL, 1) ** 3
        self.tensors[span], self.weights[span] = q, np.where(inside, weights, 1e-16)
        np.multiply(
            _LOSS.statistic(_LOSS.flat(q)), self.weights[span, None], out=self.statistics[span]
        )

    def centres(self, means: Array, out: Array | None = None) -> Array:
        """The tensors that some filtered statistics stand for."""
        flat = _LOSS.from_means(means.reshape(-1, means.shape[-1]))
        return np.multiply(flat.reshape(*means.shape[:-1], self.d, self.d), self.unit, out=out)

    def filtered(self, matrices: Sequence[Any]) -> Array:
        """With a sparse matrix of weights along each axis, a few planes at a time."""
        shape = [matrix.shape[0] for matrix in matrices]
        checks.check_memory(math.prod(shape) * self.d**2, "this field", "ask for a coarser grid")
        result, step = np.empty((*shape, self.d, self.d)), max(1, _BLOCK // math.prod(shape[1:]))

        def work(start: int) -> None:
            means = _along(matrices[0][start : start + step], self.statistics, 0)
            for axis in range(len(shape) - 1, 0, -1):
                means = _along(matrices[axis], means, axis)
            self.centres(means, result[start : start + step])

        gather(work, range(0, shape[0], step))
        return result


def interpolate_tensors(field: Any, points: Any, mask: Any = None) -> Array:
    """Interpolate a tensor field at any points, by the t-centre of the surrounding voxels.

    The voxels have the weights of linear interpolation. For any invertible A, the field AQAᵀ gives
    the results ACAᵀ.

    Parameters
    ----------
    field : array of shape (..., 3, 3) or (..., 2, 2)
        Symmetric tensors. One that is all 0 or NaN counts for nothing, and one that is nearly
        singular for little.
    points : array of shape (..., axes)
        Positions in voxels. One that is beyond the grid takes the value at its edge.
    mask : array of the grid's shape, optional
        Only the voxels where it is true count.

    Returns
    -------
    array of shape (..., d, d)
        A positive definite tensor for each point.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> field = np.multiply.outer([1, 1, 4, 4], np.eye(3))  # four voxels in a row
    >>> print(vision.interpolate_tensors(field, [[1], [1.5], [2]])[:, 0, 0].round(2))
    [1.   1.38 4.  ]
    """
    own, at = _Field(field, mask), checks.as_floats(points, "points")
    if at.shape[-1:] != (len(own.grid),):
        raise ValueError(f"points has shape {at.shape}, and the grid has {len(own.grid)} axes")
    flat = at.reshape(-1, len(own.grid)).clip(0, np.subtract(own.grid, 1)).T
    planes = np.moveaxis(own.statistics, -1, 0)
    means = gather(
        lambda plane: ndimage.map_coordinates(plane, flat, order=1, mode="nearest"), list(planes)
    )
    return own.centres(np.stack(means, axis=-1).reshape(*at.shape[:-1], len(planes)))


def resample_tensors(field: Any, shape: Any = None, *, zoom: Any = None, mask: Any = None) -> Array:
    """Resample a tensor field on a finer or a coarser grid with the same corners.

    A finer grid interpolates, as `interpolate_tensors` does, and a size of 2n − 1 keeps the n
    voxels that there were. A voxel of a coarser grid is the t-centre of those that it covers.

    Parameters
    ----------
    field : array of shape (..., 3, 3) or (..., 2, 2)
        Symmetric tensors. One that is all 0 or NaN counts for nothing, and one that is nearly
        singular for little.
    shape : tuple of int, optional
        The new grid. Give either this or `zoom`.
    zoom : float or tuple of float, optional
        What the size of every axis, or of each, is multiplied by.
    mask : array of the grid's shape, optional
        Only the voxels where it is true count.

    Returns
    -------
    array
        The field on the new grid.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> field = np.multiply.outer([1, 1, 4, 4], np.eye(3))  # four voxels in a row
    >>> vision.resample_tensors(field, zoom=2).shape
    (8, 3, 3)
    """
    own = _Field(field, mask)
    if (shape is None) == (zoom is None):
        raise ValueError("give either shape or zoom")
    if zoom is not None:
        shape = (
            np.rint(np.multiply(own.grid, _per_axis(zoom, "zoom", own.grid))).astype(int).tolist()
        )
    if np.shape(shape) != (len(own.grid),):
        raise ValueError(f"shape needs a size for each of {len(own.grid)} axes, not {shape!r}")
    matrices = []
    for old, new in zip(own.grid, shape, strict=True):
        checks.check_number(new, "each size", 1, whole=True, below=10**7)
        places = np.linspace(0, old - 1, new) if new > 1 else np.array([(old - 1) / 2])
        reach = max(1, (old - 1) / (new - 1)) if new > 1 else old
        matrices.append(_weights(places, old, reach, lambda z: 1 - z))
    return own.filtered(matrices)


def smooth_tensors(field: Any, sigma: Any = 1.0, mask: Any = None) -> Array:
    """Smooth a tensor field, by each voxel's t-centre under Gaussian weights.

    Parameters
    ----------
    field : array of shape (..., 3, 3) or (..., 2, 2)
        Symmetric tensors. One that is all 0 or NaN counts for nothing, and one that is nearly
        singular for little.
    sigma : float or tuple of float, default=1.0
        The weights' standard deviation in voxels, along every axis or along each.
    mask : array of the grid's shape, optional
        Only the voxels where it is true count.

    Returns
    -------
    array
        A field of the same shape, whose tensors are positive definite.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> field = np.multiply.outer([1, 1, 4, 4], np.eye(3))  # four voxels in a row
    >>> print(vision.smooth_tensors(field)[:, 0, 0].round(2))
    [1.04 1.19 1.71 2.84]
    """
    own = _Field(field, mask)
    pairs = zip(own.grid, _per_axis(sigma, "sigma", own.grid), strict=True)
    return own.filtered(
        [_weights(np.arange(n), n, max(4 * s, 0.5), lambda z: np.exp(-8 * z * z)) for n, s in pairs]
    )


def segment_tensors(
    field: Any,
    n_regions: int = 2,
    smoothness: float = 0.5,
    mask: Any = None,
    random_state: Seed = 0,
) -> tuple[Array, Array]:
    """Divide a tensor field into regions of similar tensors.

    The regions are chosen for a low total KL divergence of their centres from their voxels, plus a
    penalty for each pair of neighbours that are in different regions.

    Parameters
    ----------
    field : array of shape (..., 3, 3) or (..., 2, 2)
        Symmetric tensors. One that is all 0 or NaN counts for nothing, and one that is nearly
        singular for little.
    n_regions : int, default=2
    smoothness : float, default=0.5
        That penalty, as a multiple of a typical voxel's divergence.
    mask : array of the grid's shape, optional
        Only the voxels where it is true count.
    random_state : int or Generator, default=0
        Seeds the k-means that the regions start from.

    Returns
    -------
    labels : array of the grid's shape
        Each voxel's region, where 0 is the largest, or −1 if it has no tensor.
    centres : array of shape (n_regions, d, d)
        Each region's t-centre.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> field = np.multiply.outer([1, 1, 4, 4], np.eye(3))  # four voxels in a row
    >>> labels, centres = vision.segment_tensors(field, 2)
    >>> print(centres[labels, 0, 0].round(2))
    [1. 1. 4. 4.]
    """
    checks.check_number(smoothness, "smoothness", 0)
    own = _Field(field, mask)
    known, flat = np.flatnonzero(own.inside), _LOSS.flat(own.tensors)
    checks.check_number(n_regions, "n_regions", 1, whole=True, below=len(known) + 1)
    some = known[np.unique(even_positions(len(known), 20_000))] if len(known) > 20_000 else known
    model = BregmanKMeans(n_regions, "total_kl", n_init=4, random_state=random_state)
    centres = _LOSS.flat(
        model.fit(own.tensors[some], sample_weight=own.weights[some]).cluster_centers_
    )
    labels, penalty = None, smoothness * model.inertia_ / own.weights[some].sum()
    for _ in range(5):
        costs = (_LOSS.table(flat, centres).T * own.weights).reshape(-1, *own.grid)
        last, labels = labels, potts(costs, penalty, labels)
        groups = Groups(labels.ravel()[known], None, n_regions)
        means, filled = (
            groups.means(own.statistics.reshape(len(flat), -1)[known]),
            groups.totals() > 0,
        )
        centres[filled] = _LOSS.from_means(means[filled])
        if np.array_equal(last, labels):  # type: ignore[arg-type]
            break
    order = np.argsort(-groups.totals(), kind="stable")
    return np.where(own.inside, order.argsort()[labels], -1), own.unit * _LOSS.shaped(
        centres[order]
    )


def _per_axis(value: Any, name: str, grid: tuple[int, ...]) -> Array:
    values = checks.as_floats(value, name)
    if values.shape not in ((), (len(grid),)) or not 0 <= values.min() <= values.max() < 1e6:
        raise ValueError(
            f"{name} must be a number of 0 or more, or {len(grid)} of them, not {value!r}"
        )
    return np.broadcast_to(values, len(grid))


def _weights(places: Array, n: int, reach: float, profile: Any) -> Any:
    """For each place, a `profile` of the distance over `reach` to each of n voxels within that."""
    side = min(math.ceil(reach), n)
    voxels = np.floor(places).astype(int)[:, None] + np.arange(-side, side + 1)
    distances = np.abs(voxels - places[:, None]) / reach
    rows, columns = np.nonzero((distances < 1) & (voxels >= 0) & (voxels < n))
    return sparse.csr_array(
        (profile(distances[rows, columns]), (rows, voxels[rows, columns])), (len(places), n)
    )


def _along(matrix: Any, values: Array, axis: int) -> Array:
    moved = np.moveaxis(values, axis, 0)
    return np.moveaxis(
        (matrix @ moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:]), 0, axis
    )
