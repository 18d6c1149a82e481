"""Linear algebra on stacks of symmetric matrices."""

import contextlib
import functools
import itertools
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from dualflat.numeric import small
from dualflat.numeric.arrays import Array, compact, read_only
from dualflat.numeric.compiled import kernel, writes
from dualflat.numeric.ratios import exp_excess


def diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix times each vector, broadcasting; one GEMM when there is one matrix."""
    if (
        matrices.size == matrices.shape[-2] * matrices.shape[-1]
        and vectors.ndim >= matrices.ndim - 1
    ):
        return vectors @ matrices.reshape(matrices.shape[-2:]).T
    return np.einsum("...ab,...b->...a", matrices, vectors)


def block_diagonal(blocks: list[Array]) -> Array:
    edges = np.cumsum([0, *(block.shape[-1] for block in blocks)])
    result = np.zeros((*blocks[0].shape[:-2], edges[-1], edges[-1]))
    for block, (start, stop) in zip(blocks, itertools.pairwise(edges), strict=True):
        result[..., start:stop, start:stop] = block
    return result


def whitener(matrices: Array) -> Array:
    """The lower triangular W with W·S·Wᵀ = I, for each positive definite S."""
    factors = np.ascontiguousarray(np.linalg.cholesky(compact(matrices, 2)))
    stack = factors.reshape(-1, *factors.shape[-2:])
    if len(stack) > 64 and stack.shape[1] <= 12:
        _invert_lower(stack)
    else:
        for factor in stack:
            # The transpose is upper triangular in Fortran order, which LAPACK inverts in place.
            lapack.dtrtri(factor.T, 0, 0, 1)
    return _broadcast(factors, matrices)


@kernel(writes(3))
def _invert_lower(stack: Array) -> None:
    """In place. For small matrices, a call to LAPACK costs far more than the work."""
    for m in stack:
        for row in range(len(m)):
            m[row, row] = 1 / m[row, row]
            for column in range(row):
                total = 0.0
                for between in range(column, row):
                    total += m[row, between] * m[between, column]
                m[row, column] = -total * m[row, row]


def inverse(matrices: Array) -> Array:
    """The inverse of each positive definite matrix, symmetric to the last bit."""
    if _are_many_and_small(matrices):
        inverses = np.empty(matrices.shape)
        if small.invert(_stacked(matrices), _stacked(inverses), np.empty(0)):
            return inverses
    w = whitener(matrices)
    return symmetrised(w.mT @ w)


def log_det(matrices: Array) -> Array:
    """log det of each positive definite matrix."""
    if _are_many_and_small(matrices) and not np.isnan(logs := _small_log_dets(matrices)).any():
        return logs
    logs = 2 * np.log(diagonal(np.linalg.cholesky(compact(matrices, 2)))).sum(axis=-1)
    return np.broadcast_to(logs, matrices.shape[:-2])


def log_det_divergence(a: Array, b: Array, w: Array | None = None) -> Array:
    """tr(a b⁻¹) − log det(a b⁻¹) − d. `w` is the whitener of b, if that is at hand."""
    w = whitener(b) if w is None else w
    first, second = log_det(a), -2 * np.log(diagonal(compact(w, 2))).sum(axis=-1)
    half = w @ (a - b)
    result = np.array(np.einsum("...ab,...ab->...", half, w) - first + second)
    # Where that cancels, the eigenvalues of the whitened difference do not.
    near = result < 0.1
    if near.any():
        u = np.linalg.eigvalsh(half[near] @ np.broadcast_to(w, half.shape)[near].mT)
        result[near] = exp_excess(np.log1p(u)).sum(axis=-1)
    return result


def log_relative_eigenvalues(a: Array, b: Array) -> Array:
    """The logarithms of the eigenvalues of b⁻¹a."""
    w = whitener(b)
    u = np.linalg.eigvalsh(w @ (a - b) @ w.mT)
    far = 2 * np.log(np.linalg.svdvals(w @ np.linalg.cholesky(a)))
    return np.where((np.abs(u) < 0.5).all(-1, keepdims=True), np.log1p(np.maximum(u, -0.5)), far)


def spectral(function: Callable[[Array], Array], matrices: Array) -> Array:
    """A function applied to the eigenvalues of each symmetric matrix."""
    values, vectors = np.linalg.eigh(matrices)
    return symmetrised(vectors * function(values)[..., None, :] @ vectors.mT)


def geometric_mean(a: Array, b_inverse: Array) -> Array:
    """The positive definite X with X·b⁻¹·X = a, which is midway from a to b."""
    root = np.linalg.cholesky(a)
    return symmetrised(root @ spectral(lambda v: v**-0.5, root.mT @ b_inverse @ root) @ root.mT)


def symmetrised(matrices: Array) -> Array:
    few = compact(matrices, 2)
    return _broadcast((few + few.mT) / 2, matrices)


def has_cholesky(matrices: Array) -> Array:
    """Whether each symmetric matrix is numerically positive definite."""
    if _are_many_and_small(matrices):
        return np.isfinite(_small_log_dets(matrices))
    if matrices.shape[-1] == 1:
        return (matrices[..., 0, 0] > 0) & (matrices[..., 0, 0] < np.inf)
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    if len(flat) > 64:  # one call settles the usual case
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.asarray(np.isfinite(diagonal(np.linalg.cholesky(matrices))).all(axis=-1))
    passed = [lapack.dpotrf(matrix.T, 0, 0)[1] == 0 for matrix in flat]
    return np.array(passed, dtype=bool).reshape(matrices.shape[:-2])


def negative_directions(matrix: Array) -> int:
    """How many eigenvalues of a symmetric matrix are not above 0, by Sylvester's law of inertia."""
    factor, pivots, _ = lapack.dsytrf(matrix.T, lwork=64 * len(matrix))
    # Each 2 × 2 pivot, marked by two negative indices, has one eigenvalue of each sign.
    return int((pivots < 0).sum() // 2 + (factor.diagonal()[pivots > 0] <= 0).sum())


def is_symmetric(matrices: Array) -> Array:
    """Whether each matrix is symmetric, to float32 rounding."""
    scale = np.sqrt(np.abs(diagonal(matrices)))
    with np.errstate(invalid="ignore"):
        allowed = 1e-5 * (outer(scale, scale) + np.abs(matrices))
        return np.asarray((np.abs(matrices - matrices.mT) <= allowed).all(axis=(-2, -1)))


def is_positive_definite(matrices: Array) -> Array:
    few = compact(matrices, 2)
    return np.broadcast_to(is_symmetric(few) & has_cholesky(few), matrices.shape[:-2])


@functools.lru_cache(maxsize=8)
def triangle(d: int) -> tuple[Array, Array]:
    """Rows and columns of the upper triangle, row by row: the order of every packed matrix."""
    rows, columns = np.triu_indices(d)
    return read_only(rows), read_only(columns)


@functools.lru_cache(maxsize=8)
def lower_triangle(d: int) -> tuple[Array, Array]:
    rows, columns = np.tril_indices(d)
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


def _are_many_and_small(matrices: Array) -> bool:
    return matrices.size > 1000 and matrices.shape[-1] in (2, 3) and all(matrices.strides)


def _stacked(matrices: Array) -> Array:
    return np.ascontiguousarray(matrices, float).reshape(-1, *matrices.shape[-2:])


def _small_log_dets(matrices: Array) -> Array:
    logs = np.empty(matrices.shape[:-2])
    small.invert(_stacked(matrices), np.empty((0, 0, 0)), logs.reshape(-1))
    return logs


def _broadcast(few: Array, like: Array) -> Array:
    return few if few.shape == like.shape else np.broadcast_to(few, like.shape)
