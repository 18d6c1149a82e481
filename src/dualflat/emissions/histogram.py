"""Fitting counts whose family is not exponential, such as negative binomials of any size.

No short statistic is sufficient for those, but the histogram of the counts is. So rows are lifted
to sparse indicators of their values, and the engine's affine sweep does the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from dualflat.emissions.emission import Seeds
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.scoring import DirectScoring
from dualflat.engine.forms import Affine, Form
from dualflat.engine.kernels.dispersion import fit_sizes
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import fold
from dualflat.families import Distribution, Family
from dualflat.families.counts import LEAST_COUNT
from dualflat.numeric.arrays import Array, Matrix, standardised


class _HistogramScoring(DirectScoring):
    """For rows whose distinct values are known, column by column."""

    def __init__(self, levels: list[Array]) -> None:
        self._levels, self.values = levels, np.concatenate(levels)
        self.starts = np.cumsum([0, *map(len, levels)])
        self.columns = np.repeat(np.arange(len(levels)), np.diff(self.starts))

    def form(self, components: Distribution, bias: Array) -> Form:
        theta, lift = self.affine(components)[0], self.lift(len(bias))
        return Affine(theta, bias, lift=lift, includes_carrier=True)

    marginal_form = form

    def affine(self, components: Distribution) -> tuple[Array, Array]:
        k = len(components)
        arguments = (value.reshape(k, -1)[:, self.columns] for value in components.arguments)
        return components.family.factor.log_density(self.values, *arguments), np.zeros(k)

    def lift(self, k: int) -> Lift:
        lift = Lift.linear(k, len(self.values), partial(_indicators, self._levels, self.starts))
        return replace(lift, entries=len(self._levels))


class HistogramEmission(ExponentialEmission):
    """A subclass gives the likeliest members for histograms."""

    scoring: DirectScoring = DirectScoring()
    has_fixed_width = False

    def __init__(self, family: Family, rows: Rows) -> None:
        super().__init__(family, rows)
        levels = [np.union1d(own, 0) for own in rows.across(_distinct, _united)]
        self.scoring = self._histogram = _HistogramScoring(levels)

    def lift(self, k: int) -> Lift:
        return self._histogram.lift(k)

    def summary_of(self, members: Distribution) -> Summary:
        raise ValueError(f"{self.family!r} has no conjugate prior")

    def exact(self, summary: Summary) -> Distribution:
        return self._likeliest(summary)

    def _shares(self, summary: Summary) -> Array:
        """Each column's histogram, which begins at 0 and sums to 1."""
        shares = np.maximum(summary.mean, 0)  # an extrapolated histogram may dip below 0
        if self.rows.has_missing:  # a component may have no row that shows a column
            shares += 1e-200 * self.pooled.mean
        return shares / self._by_column(shares)[:, self._histogram.columns]

    def _fitted(self, family: Family, shares: Array) -> Distribution:
        """(k, d) members of a scalar family of counts."""
        mean = np.maximum(self._by_column(shares * self._histogram.values), LEAST_COUNT)
        if not family.is_exponential:
            size = self._size(shares, mean)
            return Distribution(family, (size, size / (size + mean)), ("expectation", mean))
        t = family.statistic(self._histogram.values)
        eta = self._by_column(shares * t if family.scalar_statistic else shares[..., None] * t)
        return Distribution.at_expectation(family, family.floored(eta, lambda: np.ones(1)))

    def _as_components(self, p: Distribution) -> Distribution:
        """From (k, d) members of the family of one column."""
        return Distribution(self.family, p.values, p.source) if self.family.event_ndim else p[:, 0]

    def is_possible(self, summary: Summary) -> bool:
        return True

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        return [standardised(steady(rows.block())) for steady in (np.log1p, np.sqrt)]

    def _size(self, shares: Array, mean: Array) -> Array:
        histogram, sizes = self._histogram, np.empty(mean.shape)
        shares, mean = np.ascontiguousarray(shares), np.ascontiguousarray(mean)
        fit_sizes(histogram.values, histogram.starts, shares, mean, sizes)
        return sizes

    def _by_column(self, values: Array) -> Array:
        return np.add.reduceat(values, self._histogram.starts[:-1], axis=1)


class DispersionEmission(HistogramEmission):
    """Negative binomials with their size free."""

    def _likeliest(self, summary: Summary) -> Distribution:
        return self._as_components(self._fitted(self.family.factor, self._shares(summary)))


def _indicators(levels: list[Array], starts: Array, block: Array) -> Matrix:
    found = [own[:-1].searchsorted(column) for own, column in zip(levels, block.T, strict=True)]
    indices = (np.column_stack(found) + starts[:-1]).ravel()
    pointers = np.arange(0, indices.size + 1, block.shape[1])
    return sparse.csr_array(
        (1.0 - np.isnan(block).ravel(), indices, pointers), (len(block), starts[-1])
    )


def _distinct(rows: Rows) -> list[Array]:
    spans = rows.spans(max(1, (1 << 20) // rows.columns))
    return fold(lambda span: [np.unique(x[x == x]) for x in rows.block(span).T], spans, _united)


def _united(a: list[Array], b: list[Array]) -> list[Array]:
    return list(map(np.union1d, a, b))
