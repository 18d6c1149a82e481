"""Linear algebra on stacks of symmetric matrices."""

import functools

import numpy as np
from scipy.linalg import lapack

from dualflat.numeric.arrays import Array, compact, read_only


def diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix times each vector, broadcasting; one GEMM when there is one matrix."""
    if matrices.ndim == 2:
        return vectors @ matrices.T
    return np.einsum("...ab,...b->...a", matrices, vectors)


def whitener(matrices: Array) -> Array:
    """The lower triangular W with W·S·Wᵀ = I, for each positive definite S."""
    factors = np.linalg.cholesky(compact(matrices, 2))
    for factor in factors.reshape(-1, *factors.shape[-2:]):
        # The transpose is upper triangular in Fortran order, which LAPACK inverts in place.
        lapack.dtrtri(factor.T, 0, 0, 1)
    return _broadcast(factors, matrices)


def inverse(matrices: Array) -> Array:
    """The inverse of each positive definite matrix, symmetric to the last bit."""
    w = whitener(matrices)
    return symmetrised(w.mT @ w)


def symmetrised(matrices: Array) -> Array:
    few = compact(matrices, 2)
    return _broadcast((few + few.mT) / 2, matrices)


def has_cholesky(matrices: Array) -> Array:
    """Whether each symmetric matrix is numerically positive definite."""
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    passed = [lapack.dpotrf(matrix.T, 0, 0)[1] == 0 for matrix in flat]
    return np.array(passed, dtype=bool).reshape(matrices.shape[:-2])


def is_positive_definite(matrices: Array) -> Array:
    """Whether each matrix is symmetric, to float32 rounding, and positive definite."""
    few = compact(matrices, 2)
    scale = np.sqrt(np.abs(diagonal(few)))
    with np.errstate(invalid="ignore"):
        symmetric = (np.abs(few - few.mT) <= 1e-5 * outer(scale, scale)).all(axis=(-2, -1))
    return np.broadcast_to(symmetric & has_cholesky(few), matrices.shape[:-2])


@functools.lru_cache(maxsize=8)
def triangle(d: int) -> tuple[Array, Array]:
    """Rows and columns of the upper triangle, row by row: the order of every packed matrix."""
    rows, columns = np.triu_indices(d)
    return read_only(rows), read_only(columns)


@functools.lru_cache(maxsize=8)
def _packed_position(d: int) -> Array:
    rows, columns = triangle(d)
    position = np.empty((d, d), dtype=np.intp)
    position[rows, columns] = position[columns, rows] = np.arange(len(rows))
    return read_only(position)


@functools.lru_cache(maxsize=8)
def multiplicity(d: int) -> Array:
    """How often each packed entry occurs in its matrix: 1 on the diagonal, 2 off it."""
    rows, columns = triangle(d)
    return read_only(2.0 - (rows == columns))


def pack(matrices: Array) -> Array:
    rows, columns = triangle(matrices.shape[-1])
    return matrices[..., rows, columns]


def unpack(packed: Array) -> Array:
    d = int((2 * packed.shape[-1]) ** 0.5)
    return packed.take(_packed_position(d), axis=-1)


def _broadcast(few: Array, like: Array) -> Array:
    return few if few.shape == like.shape else np.broadcast_to(few, like.shape)
