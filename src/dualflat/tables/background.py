"""The background: a fixed, broad density that takes the rows which belong to no group."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dualflat.data.ranges import blurred_outwards
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.families import Family, Gaussian
from dualflat.families.product import blocks
from dualflat.families.student import core_family
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes
from dualflat.numeric.domains import Domain

_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Background:
    """Independent columns. Unbounded ones have power tails, so that no typo is too far for it."""

    supports: tuple[Domain, ...]
    centres: Array
    scales: Array
    frequencies: tuple[Array | None, ...]  # logs, for each bounded count or category

    @classmethod
    def of(cls, family: Family, rows: Rows) -> Self | None:
        """None where no value can be far out, or columns cannot be taken one at a time."""
        supports: list[Domain] = []
        for factor, columns in blocks(family, rows.columns):
            if factor.factor.event_ndim and not isinstance(core_family(factor), Gaussian):
                return None
            supports += [factor.support] * (columns.stop - columns.start)
        is_open = [_is_open(support) for support in supports]
        if rows.is_sparse or not any(is_open):
            return None
        if not all(is_open[c] or support.whole for c, support in enumerate(supports)):
            return None
        sample = rows.thinned(_ROWS)
        table, weights = sample.exact.block(), sample.frequencies()
        centres, scales, frequencies = np.zeros(len(supports)), np.ones(len(supports)), []
        for c, support in enumerate(supports):
            counts, seen = None, ~np.isnan(table[:, c])
            x, w = (table[seen, c], weights[seen]) if seen.any() else (sample.table[:, c], weights)
            if is_open[c]:
                z = without_extremes(np.log(x) if _is_logged(support) else x)
                middle = np.quantile(z, 0.5, weights=w, method="inverted_cdf")
                # A saved model must hold no cell, be it the median or an extreme.
                low, high = blurred_outwards(z.min(), z.max(), z.mean(), z.std())
                centres[c] = float(f"{middle:.2g}") if support.whole else (low + high) / 2
                scales[c] = (high - low) / 2 or 1
            else:
                counts = np.bincount(x.astype(np.intp), w, int(support.high) + 1) + 1
            frequencies.append(None if counts is None else np.log(counts / counts.sum()))
        return cls(tuple(supports), centres, scales, tuple(frequencies))

    def __call__(self, block: Array) -> Array:
        """The log-density of what each row shows."""
        flat = np.array([_is_open(s) and not s.whole and not _is_logged(s) for s in self.supports])
        if not block.shape[1] == len(self.centres) == len(self.scales):
            raise ValueError(f"the background does not fit rows of {block.shape[1]} columns")
        total = np.empty(len(block))
        _flat(np.ascontiguousarray(block), self.centres, self.scales * flat, total)
        for c in np.flatnonzero(~flat):
            x, centre, logs = block[:, c], self.centres[c], self.frequencies[c]
            with np.errstate(all="ignore"):
                if logs is not None:
                    term = logs.take(np.nan_to_num(x).astype(np.intp), mode="clip")
                elif self.supports[c].whole:  # P(X ≥ x) = s / (x + s)
                    term = np.log((centre + 1) / (x + centre + 1) / (x + centre + 2))
                else:
                    z, term = np.log(x), np.empty(len(x))
                    _flat(z[:, None], self.centres[[c]], self.scales[[c]], term)
                    term -= z
            total += np.where(np.isnan(x), 0, term)
        return total

    def tamed(self, rows: Rows) -> Rows:
        """The rows, with their farthest values imputed, so that no group starts on one."""
        table = without_extremes(whole := rows.block())
        if table is not whole:
            table = np.where(list(map(_is_open, self.supports)), table, whole)
        return replace(rows, table=table, actual=rows.exact.block())


@kernel(reads(2), reads(1), reads(1), writes(1))
def _flat(x: Array, centres: Array, scales: Array, out: Array) -> None:
    """Flat over each column's range, with a tenth as much again outside it. Scale 0 skips one."""
    heights = -np.log(2.2 * scales)
    for i in range(len(x)):
        total = 0.0
        for c in range(len(centres)):
            gap = abs(x[i, c] - centres[c])
            if scales[c] > 0 and gap <= scales[c]:
                total += heights[c]
            elif scales[c] > 0 and gap > scales[c]:
                total += heights[c] - 2 * math.log(10 * gap / scales[c] - 9)
        out[i] = total


def _is_open(support: Domain) -> bool:
    return support.high > 1e15


def _is_logged(support: Domain) -> bool:
    return support.low > 0 and not support.whole
