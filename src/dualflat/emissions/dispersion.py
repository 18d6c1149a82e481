"""Fitting negative binomials with their size free.

No short statistic is sufficient for that, but the histogram of the counts is. So rows are lifted
to sparse indicators of their values, and the engine's affine sweep does the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from dualflat.emissions.emission import Seeds
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.scoring import Scoring
from dualflat.engine.forms import Affine, Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import fold
from dualflat.families import Distribution, Family
from dualflat.families.counts import LEAST_COUNT
from dualflat.numeric.arrays import Array, Matrix, standardised
from dualflat.numeric.ratios import itakura_saito
from dualflat.numeric.special import digamma_gap, trigamma_gap

# A size this many times the mean adds a millionth to the Poisson's variance, and none is larger.
_LARGEST_RATIO = 1e6


class DispersionScoring(Scoring):
    """For rows that may hold any counts."""

    def form(self, components: Distribution, bias: Array) -> Form:
        columns = int(np.prod(components.event_shape))
        return self.direct_form(components, bias, Lift.linear(len(components), columns))

    marginal_form = form

    def n_parameters(self, components: Distribution) -> int:
        return 2 * components.values[0].size


class _HistogramScoring(DispersionScoring):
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


class DispersionEmission(ExponentialEmission):
    scoring: DispersionScoring = DispersionScoring()
    has_fixed_width = False

    def __init__(self, family: Family, rows: Rows) -> None:
        super().__init__(family, rows)
        self.scoring = self._histogram = _HistogramScoring(rows.across(_distinct, _united))

    def lift(self, k: int) -> Lift:
        return self._histogram.lift(k)

    def summary_of(self, members: Distribution) -> Summary:
        raise ValueError("a negative binomial with its size free has no conjugate prior")

    def _likeliest(self, summary: Summary) -> Distribution:
        shares = np.maximum(summary.mean, 0)  # an extrapolated histogram may dip below 0
        if self.rows.has_missing:  # a component may have no row that shows a column
            shares += 1e-200 * self.pooled.mean
        shares /= self._by_column(shares)[:, self._histogram.columns]
        mean = np.maximum(self._by_column(shares * self._histogram.values), LEAST_COUNT)
        size = self._size(shares, mean)
        mean, size = (mean, size) if self.family.event_ndim else (mean[:, 0], size[:, 0])
        return Distribution(self.family, (size, size / (size + mean)), ("expectation", mean))

    exact = _likeliest

    def is_possible(self, summary: Summary) -> bool:
        return True

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        return [standardised(steady(rows.block())) for steady in (np.log1p, np.sqrt)]

    def _size(self, shares: Array, mean: Array) -> Array:
        """The root of the score for r, by Newton's method on log r within a shrinking bracket."""
        x, mu = self._histogram.values, mean[:, self._histogram.columns]
        excess = self._by_column(shares * (x - mu) ** 2) - mean
        low, high = np.log(1e-8 * np.minimum(mean, 1)), np.log(_LARGEST_RATIO * mean)
        # With no more variance than a Poisson, the likelihood rises with r for ever.
        at = np.log(mean**2 / np.maximum(excess, mean / _LARGEST_RATIO))
        for _ in range(60):
            r = np.exp(at)[:, self._histogram.columns]
            score = self._by_column(
                shares * (digamma_gap(r) - digamma_gap(r + x) - itakura_saito(r + x, r + mu))
            )
            bend = trigamma_gap(r + x) - trigamma_gap(r) + ((x - mu) / (r + mu)) ** 2 / (r + x)
            low, high = np.where(score > 0, at, low), np.where(score > 0, high, at)
            with np.errstate(divide="ignore", invalid="ignore"):
                # Times r², the score is nearly linear in 1/r.
                newton = at - score / (self._by_column(shares * r * bend) + 2 * score)
            moved = np.where((newton >= low) & (newton <= high), newton, (low + high) / 2)
            moved = np.where(excess > 0, moved, at)
            at, change = moved, np.abs(moved - at).max()
            if change < 1e-8:
                break
        return np.exp(at)

    def _by_column(self, values: Array) -> Array:
        return np.add.reduceat(values, self._histogram.starts[:-1], axis=1)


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
