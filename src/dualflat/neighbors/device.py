"""Tables and brute-force search under an affine loss, on a tensor's device.

The work on all pairs is done there. The work on each point, and on the few pairs that cancel, is
done by the loss's own formulas on the host, so results are those of the NumPy path.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dualflat.engine import device
from dualflat.engine.tables import ENTRIES, TRUSTED, check_size
from dualflat.neighbors.index import Index
from dualflat.neighbors.loss import Loss
from dualflat.neighbors.shortlist import ranked
from dualflat.numeric.arrays import Array

_SPARE = 16  # candidates beyond those asked for


def takes(loss: Loss, like: Tensor) -> bool:
    return loss.is_affine and device.has_doubles(like)


def table(loss: Loss, x: Array, centres: Array, like: Tensor) -> Tensor:
    check_size(len(x), len(centres))
    result = torch.empty((len(x), len(centres)), dtype=torch.float64, device=like.device)
    for span, values, sizes in _blocks(loss, x, centres, like):
        doubtful = torch.nonzero(~(values > TRUSTED * sizes))
        for part in doubtful.split(max(1, ENTRIES // x.shape[1])) if len(doubtful) else ():
            rows, columns = part.T.cpu().numpy()
            values[*part.T] = device.like(like, loss.between(x[span][rows], centres[columns]))
        result[span] = values
    return result


def nearest(index: Index, queries: Array, k: int, like: Tensor) -> tuple[Array, Array]:
    """As `index.nearest`, which also takes the queries that the device leaves in doubt."""
    stored, room = index.stored.astype(float, copy=False), min(k + _SPARE, len(index.stored))
    losses, rows = np.empty((len(queries), k)), np.empty((len(queries), k), dtype=np.intp)
    is_settled = np.empty(len(queries), dtype=bool)
    for span, values, sizes in _blocks(index.loss, queries, stored, like):
        lower = values.sub_(sizes.mul_(1e-12)).nan_to_num_(-torch.inf, torch.inf, -torch.inf)
        bounds, listed = (part.cpu().numpy() for part in lower.topk(room, largest=False))
        exact, found = ranked(index.loss, queries[span], stored, np.sort(listed, axis=1))
        losses[span], rows[span] = exact[:, :k], found[:, :k]
        is_settled[span] = (room == len(stored)) | (exact[:, k - 1] < bounds[:, -1])
    if not is_settled.all():
        losses[~is_settled], rows[~is_settled] = index.nearest(queries[~is_settled], k)
    return losses, rows


def _blocks(loss: Loss, x: Array, c: Array, like: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """The losses, and the sizes of their terms. About a typical point p, the three-point law gives
    D(x, c) = D(x, p) + D(p, c) − ⟨t(x) − t(p), θ(c) − θ(p)⟩."""
    p = (x.mean(axis=0, keepdims=True) + c.mean(axis=0)) / 2
    with np.errstate(all="ignore"):
        a, t = loss.finite(x, p) - loss.finite(p, p), loss.of_points(x) - loss.of_points(p)
        b, theta = loss.finite(p, c), loss.of_centres(c) - loss.of_centres(p)
        # Differences of slopes have lost digits in proportion to the slopes themselves.
        slack = [1e-4 * np.linalg.norm(of(p)) for of in (loss.of_points, loss.of_centres)]
    ones, others = np.ones(len(x)), np.ones(len(c))
    factors = [
        (np.column_stack([a, ones, -t]), np.column_stack([others, b, theta])),
        (
            np.column_stack([np.abs(a), ones, np.linalg.norm(t, axis=1) + slack[0]]),
            np.column_stack([others, np.abs(b), np.linalg.norm(theta, axis=1) + slack[1]]),
        ),
    ]
    edges = [(x != edge, c == edge) for edge in loss.centre_edges if (c == edge).any()]
    edges += [(x == edge, c != edge) for edge in loss.point_edges if (x == edge).any()]
    factors += [(first.astype(float), second.astype(float)) for first, second in edges]
    moved = [(device.like(like, first), device.like(like, second).T) for first, second in factors]
    step = max(16, max(1 << 21, device.entries(like)) // len(c))
    for span in (slice(start, start + step) for start in range(0, len(x), step)):
        values, sizes, *barred = (first[span] @ second for first, second in moved)
        for counts in barred:
            values.masked_fill_(counts > 0, torch.inf)
        yield span, values, sizes
