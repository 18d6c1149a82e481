"""The background: a fixed, broad density that takes the rows which belong to no group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families import Family, Gaussian, gaps
from dualflat.families.scale import without_extremes
from dualflat.numeric.arrays import Array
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
        for factor, columns in gaps.blocks(family, rows.columns):
            if factor.factor.event_ndim and not isinstance(factor, Gaussian):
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
                centres[c] = middle if support.whole else (z.min() + z.max()) / 2
                scales[c] = np.ptp(z) / 2 or 1
            else:
                counts = np.bincount(x.astype(np.intp), w, int(support.high) + 1) + 1
            frequencies.append(None if counts is None else np.log(counts / counts.sum()))
        return cls(tuple(supports), centres, scales, tuple(frequencies))

    def __call__(self, block: Array) -> Array:
        """The log-density of what each row shows."""
        total = np.zeros(len(block))
        for x, support, centre, scale, logs in zip(
            block.T, self.supports, self.centres, self.scales, self.frequencies, strict=True
        ):
            with np.errstate(all="ignore"):
                if logs is not None:
                    term = logs.take(np.nan_to_num(x).astype(np.intp), mode="clip")
                elif support.whole:  # P(X ≥ x) = s / (x + s)
                    term = np.log((centre + 1) / (x + centre + 1) / (x + centre + 2))
                else:  # flat over the column's range, with a tenth as much again outside it
                    z = np.log(x) if _is_logged(support) else x
                    outside = np.maximum(np.abs(z - centre) / scale - 1, 0)
                    term = -np.log(2.2 * scale * (1 + 10 * outside) ** 2)
                    term -= z if _is_logged(support) else 0
            total += np.where(np.isnan(x), 0, term)
        return total

    def tamed(self, rows: Rows) -> Rows:
        """The rows, with stand-ins for their farthest values, on which no group should start."""
        table = np.array(rows.table, dtype=float)
        for c, support in enumerate(self.supports):
            if _is_open(support):
                table[:, c] = without_extremes(table[:, c])
        return Rows(table, rows.weights, rows.exact.block(), rows.observations)


def _is_open(support: Domain) -> bool:
    return support.high > 1e15


def _is_logged(support: Domain) -> bool:
    return support.low > 0 and not support.whole
