"""The update half of a sweep: from rows and responsibilities to a Summary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from dualflat.engine.kernels import centred, expanded
from dualflat.engine.kernels.expanded import LINEAR, PRODUCTS, SQUARES
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array, Matrix, Remote, is_dense
from dualflat.numeric.linalg import outer, unpack

# Expanding about a point loses (distance / width)² × 1e-16. Past this ratio, centre instead.
TOO_TIGHT = 1e6
_NONE = np.empty(0, dtype=np.int64)


def widest_expansion(k: int) -> int:
    """The most columns for which lifting x xᵀ beats a matrix product per component."""
    return min(32, 8 + 4 * k)


@dataclass(frozen=True, eq=False)
class Lift:
    """Sums (1, u, second-order terms of u) for each component, where u = features − anchor."""

    anchors: Array  # (k, m)
    origin: Array  # (m,) the anchor of every component that is not `apart`
    order: int = LINEAR
    apart: Array | None = None  # the components with an anchor of their own
    statistic: Callable[[Array], Array] | None = None  # from rows to features; None keeps them
    entries: int | None = None  # the non-zeros in a row of features, if `statistic` gives CSR

    has_latents: ClassVar[bool] = False  # whether `sums` also takes shares, for what is hidden

    @classmethod
    def linear(cls, k: int, m: int, statistic: Callable[[Array], Array] | None = None) -> Self:
        return cls(np.zeros((k, m)), np.zeros(m), statistic=statistic)

    @cached_property
    def width(self) -> int:
        m = len(self.origin)
        return 1 + m + {LINEAR: 0, SQUARES: m, PRODUCTS: m * (m + 1) // 2}[self.order]

    @property
    def row_cost(self) -> int:
        """The work of sweeping one dense row, in units of about one multiply-add."""
        return (len(self.anchors) + 4) * (
            self.width + 24 if self.entries is None else 40 * self.entries
        )

    @property
    def tile(self) -> int:
        """Rows that are lifted at once: few enough for BLAS's unpacked small-matrix kernels."""
        k = len(self.anchors)
        rows = min(500, 24_000 // (self.width + k), 900_000 // (self.width * k))
        return (rows // 24 if rows >= 48 else 5) * 24

    @property
    def takes_sparse(self) -> bool:
        return self.order == LINEAR and self.statistic is None

    def features(self, rows: Rows, span: slice) -> Matrix:
        block = rows.block(span, self.takes_sparse)
        if self.statistic is None:
            return self.checked(block)
        t = self.statistic(block)
        if is_dense(t):
            t = np.ascontiguousarray(t.reshape(len(block), -1), float, like=t)
        return self.checked(t)

    def checked(self, x: Matrix) -> Matrix:
        """Kernels check no bounds, and a model may come from a file that someone has edited."""
        if x.shape[1] != len(self.origin):
            raise ValueError(f"rows have {x.shape[1]} features, and the model {len(self.origin)}")
        return x

    def sums(self, x: Matrix, table: Array) -> Array:
        """The (k, width) sums of a block, given its (k, rows) weighted responsibilities."""
        k = len(table)
        sums = np.zeros((k, self.width), like=table)
        if not is_dense(x):
            sums[:, 0], sums[:, 1:] = table.sum(axis=1), (x.T @ table.T).T
            return sums
        apart = _NONE if self.apart is None else self.apart
        if len(apart) == k or self._is_cheaper_row_by_row(table):
            apart = np.arange(k)
        else:
            expanded.add(x, self.origin, self.order, self.tile, table, sums)
        if len(apart):
            kernel = centred.sum_products if self.order == PRODUCTS else centred.sum_columns
            kernel(x, apart, self.anchors, table, sums)
        return sums

    @property
    def may_skip_zeros(self) -> bool:
        """Whether visiting only the non-zero responsibilities can ever beat the GEMM."""
        return self.width > 400

    def _is_cheaper_row_by_row(self, table: Array) -> bool:
        if self.order == PRODUCTS and len(self.origin) > widest_expansion(len(table)):
            return True
        if isinstance(table, Remote):
            return False
        probe = table[:, :: max(1, table.shape[1] // 64)]
        return self.may_skip_zeros and int(np.count_nonzero(probe)) < 0.2 * probe.size

    def summary(self, sums: Array) -> Summary:
        count, m = sums[:, 0], len(self.origin)
        moments = sums[:, 1:] / (count + (count == 0))[:, None]
        shift, second = moments[:, :m], moments[:, m:]
        if self.order == LINEAR:
            return Summary(count, np.add(shift, self.anchors, out=shift))
        if self.order == SQUARES:
            return Summary(count, self.anchors + shift, second - shift * shift)
        return Summary(count, self.anchors + shift, unpack(second) - outer(shift, shift))

    def recentred(self, summary: Summary, resolution: Any) -> Self | None:
        """A lift about the summary's own means, if this one's anchors cost it digits.

        Variances below `resolution` are of no interest to the caller.
        """
        if self.order == LINEAR:
            return None
        distance = (summary.mean - self.anchors) ** 2
        lossy = distance > 10 * TOO_TIGHT * np.maximum(summary.variances, resolution)
        if not lossy.any():
            return None
        moved = lossy.any(axis=1)
        anchors = np.where(moved[:, None], summary.mean, self.anchors)
        apart = np.flatnonzero((anchors != self.origin).any(axis=1))
        return replace(self, anchors=anchors, apart=apart)
