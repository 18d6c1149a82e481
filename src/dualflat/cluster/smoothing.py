"""Centres mixed with a share of the rows' mean, so that no row is infinitely far from them."""

import operator
from dataclasses import dataclass, replace
from functools import partial

from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.loss import on_edge
from dualflat.numeric.arrays import Array

# While the share is large, no row is tied to its seed by a bin that the other centres lack.
_EARLY_SHARES = (0.9, 0.9, 0.9, 0.9, 0.7, 0.7, 0.7, 0.7, 0.5, 0.5, 0.3, 0.1, 0.03)
_LAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Smoothing:
    target: Array | None = None
    last: float = 0.0
    early: tuple[float, ...] = ()  # for the seeds and the first steps

    @classmethod
    def of(cls, loss: Divergence, rows: Rows, setting: float | str) -> "Smoothing":
        """With "auto", the shares grow with the share z of the entries that are on an edge."""
        edges, weight = loss.centre_edges, rows.full_weight
        z = (
            rows.across(partial(_on_edge, edges), operator.add) / weight / rows.columns
            if edges
            else 0
        )
        if not z and setting in ("auto", 0):
            return cls()
        target = rows.across(_total, operator.add) / weight
        if on_edge(target, loss.centre_edges).any():  # later rows may fill a bin that these do not
            target = 0.99 * target + 0.01 * target.mean()
        last = _LAST_SHARE * z if isinstance(setting, str) else float(setting)
        early = [share * z**4 for share in _EARLY_SHARES] if isinstance(setting, str) else []
        # Seeds need some smoothing, even where the centres are to have none.
        early = [share for share in early if share > last] or [_LAST_SHARE * z] * (last == 0)
        return cls(target, last, tuple(early))

    @property
    def is_heavy(self) -> bool:
        """Whether rows are so sparse that a seed says little, and a start can miss a cluster."""
        return max(self.early, default=0) > 0.5

    def without_early(self) -> "Smoothing":
        return replace(self, early=())

    def of_columns(self, used: Array) -> "Smoothing":
        return self if self.target is None else replace(self, target=self.target[used])

    def held(self) -> "Smoothing":
        """The seeds' share, at every step."""
        return replace(self, last=self.early[0] if self.early else self.last, early=())

    def is_final(self, step: int) -> bool:
        return step >= len(self.early)

    def __call__(self, centres: Array, step: int) -> Array:
        share = self.last if self.is_final(step) else self.early[step]
        if self.target is None or not share:
            return centres
        return centres + share * (self.target - centres)


def _total(rows: Rows) -> Array:
    if rows.remote is not None:
        return rows.block_weights() @ rows.block()
    mean = Groups.single(len(rows), rows.weights).means(lambda i: rows.block(i, True))[0]
    return mean * rows.total_weight


def _on_edge(edges: tuple[float, ...], rows: Rows) -> float:
    """The weighted count of entries."""

    def count(span: slice) -> float:
        x, weights = rows.table[span], rows.block_weights(span)
        if rows.is_sparse:
            inside = (x != 0).sum(axis=1) - sum((x == edge).sum(axis=1) for edge in edges if edge)
            return float((rows.columns - inside) @ weights)
        found = on_edge(x, edges)
        return float(found.sum(axis=1) @ weights) if found.any() else 0.0

    spans = [slice(None)] if rows.is_sparse else rows.spans(max(16, (1 << 19) // rows.columns))
    return sum(gather(count, spans))
