"""The typical tensor of a field: robust, and equivariant under Q → AQAᵀ for any invertible A."""

import numpy as np

from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_BACKGROUND = 0.01  # of the size that a tenth of the tensors pass
_STEPS = 8  # each is equivariant, so they need only shake off the outliers, and not converge
_FLAT = 1e-12  # a ratio of eigenvalues at which the smaller is mostly rounding


def typical_tensor(tensors: Array) -> tuple[float, Array]:
    """Its size, and its shape of determinant 1, from symmetric matrices (n, d, d)."""
    d = tensors.shape[-1]
    is_definite, volumes = linalg.has_cholesky(tensors), np.zeros(len(tensors))
    shape = np.eye(d)
    if is_definite.any():
        definite = tensors[is_definite]
        volumes[is_definite] = np.exp(linalg.log_det(definite) / d)
        shape = _typical_shape(definite[_is_foreground(volumes[is_definite])])
    traces = np.einsum("iab,ab->i", tensors, np.linalg.inv(shape)) / d
    if not (traces > 0).any():
        raise ValueError("the field has no tensor with a positive trace inside its mask")
    # A size is det^(1/d), but that says nothing of a tensor that is nearly flat.
    sizes = np.maximum(volumes, traces / 2)[traces > 0]
    return float(np.median(sizes[_is_foreground(sizes)])), shape


def _is_foreground(sizes: Array) -> Array:
    """A background of next to nothing may fill most of a scan, and is not what is typical."""
    return sizes >= _BACKGROUND * np.quantile(sizes, 0.9)


def _typical_shape(tensors: Array) -> Array:
    """Tyler's estimate, S ∝ Σ Q / tr(S⁻¹Q), in which no tensor counts more for being large."""
    d, flat = tensors.shape[-1], tensors.reshape(len(tensors), -1)
    weights = np.ones(len(flat))
    for _ in range(_STEPS):
        shape = (weights @ flat).reshape(d, d)
        values = np.linalg.eigvalsh(shape)
        if values[0] < _FLAT * values[-1]:
            return np.eye(d)
        shape /= np.exp(np.log(values).mean())
        weights = 1 / (flat @ np.linalg.inv(shape).ravel())
    return shape
