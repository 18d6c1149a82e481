"""The background: a fixed, broad density that takes the rows which belong to no group."""

import math
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Self

import numpy as np

from dualflat.data.ranges import blurred_outwards
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.families import Family, Gaussian
from dualflat.families.conditional import Gate
from dualflat.families.product import blocks
from dualflat.families.student import core_family
from dualflat.families.zeros import WithZeros
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes
from dualflat.numeric.domains import Domain

_ROWS = 4000
_LARGEST_LOG = 200  # of a draw, whose square must be finite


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
            if isinstance(factor, Gate):
                continue
            if factor.factor.event_ndim and not isinstance(core_family(factor), Gaussian):
                return None
            if isinstance(factor.factor, WithZeros) and not factor.support.whole:
                return None  # a density cannot be weighed against a point mass
            supports += [factor.support] * (columns.stop - columns.start)
        is_open = [_is_open(support) for support in supports]
        if rows.is_sparse or not any(is_open):
            return None
        if not all(is_open[c] or support.whole for c, support in enumerate(supports)):
            return None
        sample = rows.thinned(_ROWS)
        table, weights = sample.exact.block(), sample.frequencies()
        if sample.bounds is not None:
            table = np.where(np.isnan(sample.bounds[..., 0]), table, sample.table)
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

    def __call__(self, rows: Rows) -> Array:
        """The log-density of what each exact row shows, less any covariates after its columns."""
        total = self._of_values(rows.block()[:, : len(self.supports)])
        for c in np.flatnonzero(rows.censored_columns):
            assert rows.bounds is not None
            own = ~np.isnan(rows.bounds[:, c, 0])
            total[own] += np.log(
                np.maximum(self._probabilities(int(c), *rows.bounds[own, c].T), 1e-300)
            )
        return total

    def _probabilities(self, c: int, lower: Array, upper: Array) -> Array:
        centre, logs = self.centres[c], self.frequencies[c]
        if self.supports[c].whole:
            ends = np.maximum([np.ceil(lower), np.floor(upper) + 1], 0)
            if logs is None:
                return np.subtract(*(centre + 1) / (ends + centre + 1))
            below = np.append(0, np.exp(logs).cumsum())[np.minimum(ends, len(logs)).astype(np.intp)]
            return below[1] - below[0]
        with np.errstate(divide="ignore"):
            ends = np.array([lower, upper])
            z = (np.log(np.maximum(ends, 0)) if _is_logged(self.supports[c]) else ends) - centre
        z /= self.scales[c]
        from_centre = z.clip(-1, 1) + 0.1 * np.sign(z) * (
            1 - 1 / (10 * np.maximum(np.abs(z), 1) - 9)
        )
        return (from_centre[1] - from_centre[0]) / 2.2

    def _of_values(self, block: Array) -> Array:
        flat = np.array([_is_open(s) and not s.whole and not _is_logged(s) for s in self.supports])
        if not block.shape[1] == len(self.centres) == len(self.scales):
            raise ValueError(f"the background does not fit rows of {block.shape[1]} columns")
        total = np.empty(len(block), like=block)
        flat_log_density(
            np.ascontiguousarray(block, like=block), self.centres, self.scales * flat, total
        )
        for c in np.flatnonzero(~flat):
            x, centre, logs = block[:, c], self.centres[c], self.frequencies[c]
            with np.errstate(all="ignore"):
                if logs is not None:
                    term = np.asarray(logs, like=x).take(
                        np.nan_to_num(x).astype(np.intp), mode="clip"
                    )
                elif self.supports[c].whole:  # P(X ≥ x) = s / (x + s)
                    term = np.log((centre + 1) / (x + centre + 1) / (x + centre + 2))
                else:
                    z, term = np.log(x), np.empty(len(x), like=x)
                    flat_log_density(z[:, None], self.centres[[c]], self.scales[[c]], term)
                    term -= z
            total += np.where(np.isnan(x), 0, term)
        return total

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return np.column_stack([self._draws(c, n, rng) for c in range(len(self.supports))])

    def _draws(self, c: int, n: int, rng: np.random.Generator) -> Array:
        """By inverting the distribution functions of `_probabilities`."""
        support, centre, logs = self.supports[c], self.centres[c], self.frequencies[c]
        if logs is not None:
            return rng.choice(len(logs), n, p=np.exp(logs))
        if support.whole:
            return np.floor((centre + 1) / (1 - rng.random(n)) - (centre + 1))
        u = rng.uniform(-1.1, 1.1, n)
        z = np.where(np.abs(u) < 1, u, np.sign(u) * (0.9 + 0.01 / (1.1 - np.abs(u))))
        x = centre + self.scales[c] * z
        if _is_logged(support):
            return np.exp(x.clip(-_LARGEST_LOG, _LARGEST_LOG))
        return np.abs(x) if support.low == 0 else x

    def tamed(self, rows: Rows) -> Rows:
        """The rows, with their farthest values imputed, so that no group starts on one."""
        table = without_extremes(whole := rows.block())
        if table is not whole:
            is_open = np.zeros(rows.columns, dtype=bool)
            is_open[: len(self.supports)] = list(map(_is_open, self.supports))
            table = np.where(is_open, table, whole)
        return replace(rows, table=table, actual=rows.exact.block())


@singledispatch
@kernel(reads(2), reads(1), reads(1), writes(1))
def flat_log_density(x: Array, centres: Array, scales: Array, out: Array) -> None:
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
