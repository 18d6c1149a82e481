"""An affine form of categories that never writes their indicators out."""

from dataclasses import dataclass, field

import numpy as np

from dualflat.engine.forms import Affine
from dualflat.engine.kernels import codes
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array


@dataclass(frozen=True, eq=False)
class _CodeLift(Lift):
    """Its sums are those of its `statistic`, which it never computes."""

    columns: int = field(kw_only=True)

    def features(self, rows: Rows, span: slice) -> Array:
        if rows.columns != self.columns:
            raise ValueError(f"rows have {rows.columns} features, and the model {self.columns}")
        block = rows.block(span) if rows.is_sparse else rows.table[span]
        return np.ascontiguousarray(block.T, float, like=block)

    def sums(self, x: Array, table: Array) -> Array:
        sums = np.zeros((len(table), len(self.origin)), like=table)
        codes.add(x, table, sums)
        return np.column_stack([table.sum(axis=1), sums])


class Codes(Affine):
    def __init__(self, plain: Affine, columns: int) -> None:
        own, self.theta, self.includes_carrier = plain.lift, plain.theta, plain.includes_carrier
        self.needs_doubles = plain.needs_doubles
        self.lift = _CodeLift(own.anchors, own.origin, statistic=own.statistic, columns=columns)

    def scores(self, rows: Rows, span: slice, x: Array) -> Array:
        codes.score(x, self.theta, table := np.empty((len(self.theta), x.shape[1]), like=x))
        return table

    def fuses(self, x: Array) -> bool:
        return False
