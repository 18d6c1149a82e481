"""Check arrays, and run a divergence over matched points or over all pairs."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.engine import tables
from dualflat.engine.sparse import columns_in_use, narrowed, packed, some_rows
from dualflat.engine.threads import gather
from dualflat.geometry.divergences import Measure
from dualflat.geometry.generator import Generator
from dualflat.geometry.pairs import Crossed, Matched
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, dense
from dualflat.numeric.domains import REAL, Domain, off_edges


def matched(p: Any, q: Any, measure: Measure, name: str) -> Array:
    p, q = _both(p, q, measure, name, "pq")
    try:
        shape = np.broadcast_shapes(p.shape, q.shape)
    except ValueError:
        raise ValueError(
            f"p and q have shapes {p.shape} and {q.shape}, which do not broadcast; "
            f"`pairwise` compares every row with every other"
        ) from None
    if len(shape) == measure.ndim:
        return _numbers(measure.compute(Matched(_floats(p), _floats(q))), name)[()]

    def part(x: Matrix, span: slice) -> Array:
        return dense(_floats(x[span] if x.ndim == len(shape) and x.shape[0] > 1 else x))

    def work(span: slice) -> Array:
        if can_pack:
            pieces = packed(*(_floats(some_rows(x, span)) for x in (p, q)))
            return np.concatenate([measure.compute(Matched(*piece)) for piece in pieces])
        return measure.compute(Matched(part(p, span), part(q, span)))

    can_pack = measure.skips_zeros and p.shape == q.shape and all(map(sparse.issparse, (p, q)))
    size = _row_size(p, True) + _row_size(q, True) if can_pack else math.prod(shape[1:])
    n, step = max(shape[0], 1), max(1, tables.ENTRIES // max(1, size))
    parts = gather(work, [slice(start, min(start + step, n)) for start in range(0, n, step)])
    return _numbers(np.concatenate(parts), name)


def crossed(p: Any, q: Any, measure: Measure, name: str) -> Array:
    p, q = _both(p, q, measure, name, "PQ")
    for label, x in zip("PQ", (p, q), strict=True):
        if x.ndim != measure.ndim + 1:
            what = "a table with one point per row" if measure.ndim == 1 else "a stack of matrices"
            raise ValueError(f"{label} must be {what}, but has shape {x.shape}")
    return table(p, q, measure, name)


def table(p: Matrix, q: Matrix, measure: Measure, name: str) -> Array:
    """All pairs of points that have been checked."""
    if measure.skips_zeros and (used := columns_in_use(p, q)) is not None:
        p, q = narrowed(p, used), narrowed(q, used)

    def block(rows: slice, columns: slice) -> Array:
        pair = Crossed(_floats(some_rows(p, rows)), _floats(some_rows(q, columns)))
        return _numbers(measure.compute(pair), name)

    is_p_sparse = sparse.issparse(p) and measure.sparse_p
    is_q_sparse = is_p_sparse and sparse.issparse(q) and measure.sparse_q
    p_size, q_size = _row_size(p, is_p_sparse), _row_size(q, is_q_sparse)
    width = max(8, min(700, (1 << 21) // q_size))
    if (count := -(-q.shape[0] // width)) > 1:  # an even count keeps two threads level
        width = -(-q.shape[0] // (count + count % 2))
    # Each block prepares its part of q again, which should be the lesser cost.
    room = max(1 << 18, 2 * min(width, q.shape[0]) * q_size)
    height = max(width, min((1 << 17) // q.shape[0], room // p_size))
    return tables.tabulate(p.shape[0], q.shape[0], block, height, width)


def are_distributions(x: Any) -> bool:
    """Whether x is a distribution, a batch of them or a list of them."""
    return hasattr(x[0] if isinstance(x, list | tuple) and x else x, "logpdf")


def as_points(
    x: Any,
    g: Generator,
    name: str,
    single: bool = False,
    interior: bool = False,
    like: Array | None = None,
) -> Array:
    """Dense float64 points of a generator's domain, perhaps with a finite gradient."""
    if are_distributions(x):
        raise TypeError(
            f"{name} must be an array here, and no Distribution. Balls, bisectors and diagrams "
            f"take Distributions if all their points are, and `dualflat.geodesic` joins two"
        )
    points = _floats(dense(_points(x, g.domain, g.ndim, repr(g), name)))
    if single and points.ndim != g.ndim:
        raise ValueError(f"{name} must be a single point, but has shape {points.shape}")
    if like is not None and points.shape[-g.ndim :] != like.shape:
        raise ValueError(f"{name} has shape {points.shape}, but must end in {like.shape}")
    if interior and g.edges:
        inside = off_edges(g.edges, "values off the edge of its domain")
        checks.check_values(points, inside, 1, repr(g), name)
    return points


def _both(p: Any, q: Any, measure: Measure, name: str, labels: str) -> tuple[Matrix, Matrix]:
    first = _points(p, measure.domain, measure.ndim, name, labels[0])
    second = _points(q, measure.second_domain or measure.domain, measure.ndim, name, labels[1])
    if first.shape[-measure.ndim :] != second.shape[-measure.ndim :]:
        raise ValueError(
            f"the points of {labels[0]} and {labels[1]} differ in size: "
            f"their shapes are {first.shape} and {second.shape}"
        )
    return first, second


def _points(x: Any, domain: Domain, ndim: int, owner: str, label: str) -> Matrix:
    if ndim == 1 and np.ndim(x) == 2:
        return checks.as_table(x, label, REAL, gather, within=domain, owner=owner)
    points = np.atleast_1d(checks.as_numbers(dense(x) if sparse.issparse(x) else x, label))
    if ndim == 2 and (points.ndim < 2 or points.shape[-1] != points.shape[-2]):
        raise ValueError(f"{owner} needs square matrices, but {label} has shape {points.shape}")
    if points.shape[-1] == 0:
        raise ValueError(f"{label} has shape {points.shape}, so its points have no coordinates")
    checks.check_values(points if ndim == 1 else _floats(points), domain, ndim, owner, label)
    return domain.tidy(_floats(points)) if domain.tidy else points


def _row_size(x: Matrix, is_sparse: bool) -> int:
    return 1 + x.nnz // x.shape[0] if is_sparse else math.prod(x.shape[1:])


def _floats(x: Matrix) -> Matrix:
    return x.astype(float, copy=False)


def _numbers(values: Array, name: str) -> Array:
    if np.isnan(values).any():
        raise ValueError(
            f"{name} is undefined for some of these points: they are outside its domain, "
            f"or so large that they overflow"
        )
    return np.asarray(values)
