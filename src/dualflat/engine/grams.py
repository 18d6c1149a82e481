"""Newton's method on the coefficients of a linear predictor, from sums over rows."""

import functools

import numpy as np

from dualflat.engine.kernels import softmax
from dualflat.engine.kernels.expanded import PRODUCTS
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array, on_host
from dualflat.numeric.linalg import diagonal, unpack

_RIDGE = 1e-11  # of the mean curvature. It shortens steps that no row settles, and moves no optimum
_PROBE_ROWS, _FARTHEST = 200, 56


def width_of(p: int) -> int:
    """That of `sums`, for p predictors."""
    return (p + 1) * (p + 4) // 2


def sums(x: Array, scores: Array, curvatures: Array) -> Array:
    """For each of k components, Σ score · (1, x), and then Σ curvature · (1, x)(1, x)ᵀ, packed."""
    (k, _), p = scores.shape, x.shape[1]
    second = (
        Lift(np.zeros((k, p)), np.zeros(p), PRODUCTS).sums(x, curvatures)
        if p
        else curvatures.sum(axis=1)
    )
    return np.column_stack([scores.sum(axis=1), scores @ x, second])


def unpacked(packed: Array, p: int) -> tuple[Array, Array]:
    """The gradients and the matrices of curvature in some `sums`."""
    gradient, edge, inner = np.split(packed, [p + 1, 2 * p + 2], axis=-1)
    matrices = np.empty((*gradient.shape, p + 1))
    matrices[..., 0, :] = matrices[..., :, 0] = edge
    if p:
        matrices[..., 1:, 1:] = unpack(inner)
    return gradient, matrices


def softmax_curvature(z: Array, chances: Array, weights: Array) -> Array:
    """Σ weight · (diag π − π πᵀ) ⊗ (1, z)(1, z)ᵀ for (k, rows) chances π, shaped (k, m, k, m)."""
    k, p = len(chances), z.shape[1]
    first, second = _pairs(k)
    packed = np.zeros((len(first), (p + 1) * (p + 2) // 2), like=z)
    found = np.zeros((k, k, p + 1, p + 1))
    if k > 1:
        z, chances, weights = (np.ascontiguousarray(x, like=x) for x in (z, chances, weights))
        softmax.curvature(z, chances, weights, packed)
        found[first, second] = found[second, first] = -unpack(on_host(packed))
        found[range(k), range(k)] = -found.sum(axis=1)  # each row of diag π − π πᵀ sums to 0
    return found.swapaxes(1, 2)


@functools.cache
def _pairs(k: int) -> tuple[Array, ...]:
    return np.triu_indices(k, 1)


def inverse(information: Array) -> Array:
    """Of one matrix or a stack. A direction that the rows do not settle gets a huge variance."""
    scales = 1 / np.sqrt(np.abs(diagonal(information)) + 1e-12)[..., None]
    values, vectors = np.linalg.eigh(information * scales * scales.mT)
    root = scales * vectors / np.sqrt(np.maximum(np.abs(values), 1e-14))[..., None, :]
    return root @ root.mT


def ridged(matrices: Array) -> Array:
    ridge = _RIDGE * np.abs(diagonal(matrices)).mean(axis=-1) + 1e-14
    return matrices + ridge[..., None, None] * np.eye(matrices.shape[-1])


def newton_step(gradient: Array, matrices: Array) -> Array:
    return np.linalg.solve(ridged(matrices), gradient[..., None])[..., 0]


def safe_share(growth: Array) -> Array:
    """The share of a Newton step that is sure to gain, if along the whole of it no row's curvature
    rises by more than e^growth (Sun and Tran-Dinh 2019)."""
    return np.divide(np.log1p(growth), growth, out=np.ones_like(growth), where=growth > 1e-9)


def probe(rows: Rows, first: int = 0) -> Array:
    """The rows on which that growth is measured: an even sample, and those with the predictors that
    lie farthest out. The predictors begin at the column `first`."""
    lengths = np.concatenate(
        [np.square(rows.table[span, first:]).sum(axis=1) for span in rows.spans(1 << 14)]
    )
    lengths *= rows.block_weights() > 0
    farthest = np.argpartition(-lengths, min(_FARTHEST, len(lengths) - 1))[:_FARTHEST]
    return rows.block(np.union1d(rows.spread(_PROBE_ROWS), farthest[lengths[farthest] > 0]))
