"""Exponential families that need a little more than the general emission."""

import math
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from dualflat.emissions.emission import DegenerateComponent
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.scoring import Scoring
from dualflat.engine.codes import Codes
from dualflat.engine.forms import Affine, Form
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.families.counts import LEAST_COUNT
from dualflat.numeric.arrays import Array, Matrix, row_sums

_PULL = 1e-9  # towards the pooled fit, which keeps every η off the unknown boundary


class CategoricalScoring(Scoring):
    def form(self, components: Distribution, bias: Array) -> Form:
        form, k, count = super().form(components, bias), len(bias), components.values[0].shape[-1]
        # As measured: writing an indicator out costs as much as its product with 25 components, and
        # looking a code up as much as 7 products. Two codes need next to no writing.
        is_quicker = count > 2 and 7 * k < (count - 1) * (25 + k)
        if is_quicker and isinstance(form, Affine):
            return Codes(form, math.prod(components.event_shape))
        return form

    def n_parameters(self, components: Distribution) -> int:
        """Columns share one number of codes. A code that a column never takes is no parameter."""
        is_taken = components.values[0].max(axis=0) > 10 * LEAST_COUNT
        return len(components) * int((is_taken.sum(axis=-1) - 1).sum())


class CategoricalEmission(ExponentialEmission):
    scoring = CategoricalScoring()

    def is_possible(self, summary: Summary) -> bool:
        return True

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        """log p and p, which have the same products as θ and η, and need no members."""
        rest = summary.mean.reshape(len(summary), self.rows.columns, -1)
        p = np.concatenate([1 - rest.sum(axis=2, keepdims=True), rest], axis=2)
        p = np.maximum(p.reshape(len(summary), -1), LEAST_COUNT)
        return np.log(p), p


class MultinomialScoring(Scoring):
    """Scores every count against log p. Unlike θ, that suits any total and a p₀ of 0."""

    def affine(self, components: Distribution) -> tuple[Array, Array]:
        return components.arguments[1], np.zeros(len(components))

    def largest_term(self, components: Distribution, theta: Array, offset: Array) -> float:
        total = components.mean()[0].sum()
        return float(total * np.log1p(total))

    def carriers(self, family: Family, block: Matrix) -> Array:
        return family.carrier(block)

    def keeps_rows(self, family: Family) -> bool:
        return True


class MultinomialEmission(ExponentialEmission):
    scoring = MultinomialScoring()

    def _likeliest(self, summary: Summary) -> Distribution:
        return self.exact(Summary(summary.count, np.maximum(summary.mean, LEAST_COUNT)))

    def summary_of(self, members: Distribution) -> Summary:
        return Summary(np.ones(len(members)), members.mean())

    def exact(self, summary: Summary) -> Distribution:
        return Distribution(self.family, (summary.mean / summary.mean.sum(axis=1, keepdims=True),))

    def is_possible(self, summary: Summary) -> bool:
        return True

    def _embeddings(self, rows: Rows) -> list[Array]:
        return []  # distances between counts mostly measure their totals

    def _peaks(self, smoothing: float, rows: Rows) -> Array:
        totals = (block := rows.block(keep_sparse=True)).sum(axis=1)
        return row_sums(lambda x: xlogy(x, x), block) - xlogy(totals, totals)


class SphereEmission(ExponentialEmission):
    """Seeds share one concentration, which makes their divergence the cosine's."""

    @property
    def _seed_smoothings(self) -> tuple[float, ...]:
        return (0.5, 0.0) if self._is_wide else (0.0,)

    def _embeddings(self, rows: Rows) -> list[Array]:
        return []

    def _seeds(self, smoothing: float, rows: Rows) -> Affine:
        return Affine(rows.block(), np.zeros(len(rows)))

    def _peaks(self, smoothing: float, rows: Rows) -> Array:
        return np.ones(len(rows))

    @cached_property
    def _widths(self) -> Array:
        # Rows are of length 1 only to float32 rounding, which no concentration should resolve.
        return np.ones(1) if self._is_wide else super()._widths


class CustomEmission(ExponentialEmission):
    def _likeliest(self, summary: Summary) -> Distribution:
        mean = summary.mean + _PULL * (self.pooled.mean - summary.mean)
        members = self.exact(Summary(summary.count, mean))
        if not np.isfinite(members.natural).all():
            raise DegenerateComponent(
                f"no {self.family.name} fits a component: its rows are all alike, or "
                f"`gradient` is not the gradient of `log_normalizer`"
            )
        return members

    @property
    def _seed_smoothings(self) -> tuple[float, ...]:
        return (0.1, 0.5) if self.family.factor.scalar_statistic or self._is_wide else ()

    def _embeddings(self, rows: Rows) -> list[Array]:
        return super()._embeddings(rows) or [rows.block() - rows.block().mean(axis=0)]
