"""Short sketches of wide rows, whose products are exact lower bounds on their scores.

With Q's columns orthonormal, ⟨t, θ⟩ ≤ ⟨Qᵀt, Qᵀθ⟩ + ‖the rest of t‖·‖the rest of θ‖. Any Q will do,
and the leading directions of the rows make the bound tight.
"""

from typing import NamedTuple, Self

import numpy as np

from dualflat.engine.kernels.sketched import finish_sketches
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array
from dualflat.numeric.rounding import rounding

_RANKS = np.array([8, 16, 24, 32, 48, 64, 96, 128, 160])
_SAMPLE, _PROBES = 768, 48  # rows that give the directions, and that try them out
_LEAST_WORK = 4e9  # of a full pass, below which finding the directions costs more than they save
_FEWEST_ONCE = 512  # centres, for which that holds of rows that are labelled only once
_WORTHWHILE = 0.8  # of a full product's cost
# In the multiply-adds of a large product: listing a rival, and each multiply-add of its own.
_LISTING_COST, _SCALAR_COST = 2500, 7
_DISCARDED_SHARE = 0.4  # of the squared distance to a neighbour, which seeding can do without
_BLOCK = 1024


class Sketch(NamedTuple):
    basis: Array  # Q, with rows of zeros for the last two entries of a frame's vectors
    rows: Array  # (Qᵀt, 1, ‖t‖, ‖rest‖), in float32

    def centres(self, scored: Array) -> Array:
        """Rows (−Qᵀθ, b − e_b, −e, −‖rest‖), from those of a frame in float64."""
        heads, theta = scored @ self.basis, scored[:, :-2]
        rest = np.sqrt((1 + 1e-10) * np.vecdot(theta, theta) - np.vecdot(heads, heads))
        # The rows' heads were rounded, each by a share of ‖t‖.
        error = rounding(np.float32, len(self.basis)) * np.abs(heads).sum(axis=1)
        tail = scored[:, -2], scored[:, -1] - error, -rest
        return np.column_stack([heads, *tail]).astype(np.float32)


class Sketcher:
    """The leading directions of a frame's vectors, and the last sketch that was made in them."""

    def __init__(self, vectors: Array, norms: Array, sample: Array, ranks: Array) -> None:
        self._vectors, self._norms, self._ranks = vectors, norms, ranks
        self._probes, self._rounding = sample[:_PROBES], rounding(np.float32, sample.shape[1])
        self._sample = sample[_PROBES:]
        self._basis = _leading_directions(self._sample, ranks[-1])
        self._single = self._basis.astype(np.float32)
        self._last: Sketch | None = None

    @classmethod
    def of(cls, vectors: Array, norms: Array, k: int) -> Self | None:
        """For labelling among k centres, unless the frame cannot hold some of its sample."""
        n, ranks = len(vectors), _ranks(vectors.shape[1], k)
        sample = vectors[even_positions(n, _SAMPLE + _PROBES)]
        return cls(vectors, norms, sample, ranks) if np.isfinite(sample[:, -1]).all() else None

    def coordinates(self) -> Array:
        """Euclidean ones that keep most of what sets a row apart from its neighbours."""
        t, others = self._probes[:, :-2], self._sample[:, :-2]
        squares = np.vecdot(t, t)
        gaps = squares + (np.vecdot(others, others) - 2 * t @ others.T).min(axis=1)
        rests = squares.sum() - np.square(self._probes @ self._single).sum(axis=0).cumsum()
        is_enough = rests[self._ranks[:-1] - 1] < _DISCARDED_SHARE * gaps.sum()
        rows = self._sketch(self._ranks[np.append(is_enough, True).argmax()]).rows
        return np.delete(rows, [-3, -2], axis=1)

    def _sketch(self, rank: int) -> Sketch:
        basis = np.ascontiguousarray(self._basis[:, :rank])
        if self._last is None or self._last.basis.shape != basis.shape:
            single = basis.astype(np.float32)
            out = np.empty((len(self._vectors), basis.shape[1] + 3), np.float32)

            def work(start: int) -> None:
                span = slice(start, start + _BLOCK)
                with np.errstate(invalid="ignore"):
                    heads = self._vectors[span] @ single
                finish_sketches(heads, self._norms[span], self._rounding, out[span])

            gather(work, range(0, len(out), _BLOCK))
            self._last = Sketch(basis, out)
        return self._last

    def cheapest(self, scored: Array) -> Sketch | None:
        """The sketch that labels the rows among these centres at least cost, if any pays."""
        (k, width), ranks = scored.shape, self._ranks
        is_new = ranks != (0 if self._last is None else self._last.basis.shape[1])
        costs = k * ranks + self._rivals(scored) * (_LISTING_COST + _SCALAR_COST * width)
        costs += is_new * width * ranks / 2  # a sketch serves two passes at the least
        return (
            self._sketch(ranks[costs.argmin()]) if costs.min() < _WORTHWHILE * k * width else None
        )

    def _rivals(self, scored: Array) -> Array:
        """For each rank, how many centres its bounds leave to a row, on average."""
        both = self._probes, scored
        ceilings = (self._probes @ scored.T).min(axis=1, keepdims=True)
        p, c = (x @ self._single for x in both)
        squares = [np.vecdot(x[:, :-2], x[:, :-2]) for x in both]
        slack = 4 * self._rounding * np.outer(*map(np.sqrt, squares))
        bounds, counts = scored[:, -2] - slack - ceilings, []
        for start, stop in zip([0, *self._ranks], self._ranks, strict=False):
            heads = p[:, start:stop], c[:, start:stop]
            bounds += heads[0] @ heads[1].T
            squares = [np.abs(s - np.vecdot(h, h)) for s, h in zip(squares, heads, strict=True)]
            counts.append(np.count_nonzero(bounds <= np.outer(*map(np.sqrt, squares))))
        return np.array(counts) / len(p)


def may_pay(n: int, columns: int, k: int, is_once: bool) -> bool:
    """Whether a job is large and wide enough to gain by a sketch."""
    is_large = n * k * columns >= _LEAST_WORK and n >= 4 * _SAMPLE
    return is_large and len(_ranks(columns, k)) > 0 and (k >= _FEWEST_ONCE or not is_once)


def _ranks(width: int, k: int) -> Array:
    """Higher ones would save too little, beside the cost of looking through the bounds."""
    return _RANKS[min(width // 2 - 30, k // 3) >= _RANKS]


def _leading_directions(sample: Array, count: int) -> Array:
    """Roughly those of most variance about 0, in order, by one step of subspace iteration."""
    t = sample[:, :-2] / np.float32(np.abs(sample[:, :-2]).max() + 1e-30)
    basis = np.zeros((sample.shape[1], count))
    start = np.linalg.qr(t @ t[:count].T)[0]
    basis[:-2] = np.linalg.qr((t.T @ start).astype(float))[0]
    heads = (t @ basis[:-2].astype(np.float32)).astype(float)
    return basis @ np.linalg.eigh(heads.T @ heads)[1][:, ::-1]
