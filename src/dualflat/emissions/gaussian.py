"""Fitting Gaussians from centred moments, which keep their digits far from the origin."""

from functools import cached_property

import numpy as np

from dualflat.emissions.emission import DegenerateComponent, Seeds
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.gaussian_scoring import GaussianScoring, NormalScoring
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.families.scale import FLOOR, SAMPLE_ROWS, Rounding, column_widths
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, log
from dualflat.numeric.messages import InputError, Place

_SINGULAR = 1e-13  # a correlation matrix's eigenvalue below this is rounding, not variation


class GaussianEmission(ExponentialEmission):
    """With no `ridge`, covariances are exact unless they fall below a floor set by the data, which
    `rounding` raises. A `ridge` is instead added to every variance, as `reg_covar` is.
    """

    scoring: GaussianScoring = GaussianScoring()

    def __init__(
        self,
        family: Family,
        rows: Rows,
        ridge: float | None = None,
        rounding: Rounding | None = None,
    ) -> None:
        super().__init__(family, rows)
        self.ridge, self.rounding = ridge, rounding
        self.structure = self.scoring.structure(family)

    def update(self, summary: Summary, previous: Distribution | None = None) -> Distribution:
        return self._members(summary.mean, self._spreads(summary))

    @property
    def least_rows(self) -> int:
        return (
            self.rows.columns + 1 if self.structure.ndim == 2 and not self.structure.shared else 2
        )

    def check(self, k: int) -> None:
        d = self.rows.columns
        if self.structure.ndim == 2:
            job = f"a fit of {k} full covariance(s) in {d:,} dimensions"
            checks.check_memory(12 * k * d * d, job, "use diagonal covariances, or fewer columns")
        elif self.rows.is_sparse:
            job = f"seeding a Gaussian mixture on {d:,} columns, which makes a sample dense,"
            way_out = "use a family of counts, or fewer columns"
            checks.check_memory(5 * min(len(self.rows), 4000 + 400 * k) * d, job, way_out)
        faint = self.pooled.variances[0] < 1e-200
        if faint.any() and (np.ptp(self._sample[:, faint], axis=0) > 0).any():
            raise InputError("a column of ", Place(), " varies by under 1e-100; change its units")

    def update_cost(self, k: int) -> float:
        if self.structure.ndim < 2:
            return 0.0
        d = self.rows.columns
        # A component on the floor takes an eigendecomposition, and any other a Cholesky factor.
        is_thin = self.ridge is None and (len(self.rows) < 3 * k * d or self.flat_directions > 0)
        return (1 if self.structure.shared else k) * d * d * (d + 200) * (20 if is_thin else 2)

    @property
    def resolution(self) -> Array | float:
        return self.ridge or self.structure.variances(self.floor)

    def lift(self, k: int) -> Lift:
        anchors = self._origin[None].repeat(k, axis=0)
        return Lift(anchors, self._origin, self.structure.order, None, self.scoring.transform)

    def summary_of(self, members: Distribution) -> Summary:
        return Summary(np.ones(len(members)), *self.scoring.moments(members))

    def unpenalised(self, members: Distribution) -> Distribution:
        if not self.ridge:
            return members
        s, (mean, spread) = self.structure, self.scoring.moments(members)
        ridge = self.ridge * s.identity(self.rows.columns)
        return self._members(mean, s.floored(spread - ridge, FLOOR * ridge))

    @cached_property
    def floor(self) -> Array:
        """The least spread of a component."""
        s, variances = self.structure, self.pooled.variances[0]
        varies = self._varies
        # A constant column has no scale, and its floor affects all components alike.
        widths = column_widths(self._sample)
        scale = np.where(varies, np.minimum(widths, np.sqrt(np.abs(variances))), 1.0)
        if not s.ignores_units and varies.any():
            scale[~varies] = np.inf
        if s.ndim < 2:
            return FLOOR * scale**2
        # Columns that are nearly, but not exactly, collinear keep their thin direction.
        sd, values, vectors = self._correlation
        thin = (values > _SINGULAR) & (values < 1e-3)
        directions = vectors[:, thin] * (1 - np.maximum(1e3 * values[thin], 1e-7)) ** 0.5
        shape = np.eye(len(sd)) - directions @ directions.T
        return FLOOR * linalg.outer(scale, scale) * shape

    def _floors(self, summary: Summary) -> Array:
        if self.rounding is None:
            return self.floor
        s, least = self.structure, self.rounding.least_variances(summary.mean)
        least = least.max(axis=0, keepdims=True) if s.shared else least
        return self.floor + (least if s.ndim < 2 else least[..., None] * np.eye(least.shape[1]))

    def _spreads(self, summary: Summary) -> Array:
        s = self.structure
        if self.ridge is None:
            return s.floored(s.likeliest(summary), self._floors(summary))
        spread = s.likeliest(summary) + self.ridge * s.identity(self.rows.columns)
        if not s.is_positive(spread).all():
            raise DegenerateComponent(
                f"a component's covariance is singular with reg_covar={self.ridge:g}: it has too "
                f"few distinct rows, or columns are collinear. Use reg_covar='auto', a larger "
                f"reg_covar or fewer components"
            )
        return spread

    def _members(self, mean: Array, spread: Array) -> Distribution:
        return self.scoring.members(self.family, mean, spread)

    def exact(self, summary: Summary) -> Distribution:
        return self._members(summary.mean, self.structure.likeliest(summary))

    def collapsed_directions(self, summary: Summary) -> Array:
        raised = self.structure.below(self.structure.likeliest(summary), self._floors(summary))
        return np.broadcast_to(raised, len(summary))

    def rests_on_floor(self, summary: Summary) -> bool:
        """Whether any component has collapsed, at less cost than counting directions."""
        s = self.structure
        return not s.is_positive(s.likeliest(summary) - self._floors(summary)).all()

    @property
    def shares_volume(self) -> bool:
        return self.structure.shared

    def is_possible(self, summary: Summary) -> bool:
        s = self.structure
        slack = self.floor if self.ridge is None else self.ridge * s.identity(self.rows.columns)
        spread = s.likeliest(summary) + slack
        return bool(s.is_positive(spread).all())

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        s, apart = self.structure, which & ~which.all()
        if apart.any():
            means, spreads = self.scoring.moments(self.update(summary))
            reach = (self.rows.columns**0.5 + 5) ** 2  # five deviations beyond a typical row
            for j, spread in enumerate(spreads):
                # A covariance from few rows has thin directions by chance, so ask its diagonal too.
                offsets = means - means[j]
                for z in (
                    s.apply(s.whitener(spread), offsets),
                    offsets / np.sqrt(s.variances(spread)),
                ):
                    apart &= (np.vecdot(z, z) > reach) | (np.arange(len(means)) == j)
        return apart

    def log_likelihoods(self, summary: Summary) -> Array:
        s = self.structure
        whitener = s.whitener(self.scoring.moments(self.update(summary))[1])
        trace = (s.precision(whitener) * summary.spread).reshape(len(summary), -1).sum(axis=1)
        return summary.count * (s.log_peak(whitener) - 0.5 * trace)

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        # A row changes the scatter by rank one, so its Mahalanobis distance settles the gain.
        s, x, d = self.structure, self._dense_features(rows, span), rows.columns
        whiteners = s.whitener(self.scoring.moments(self.update(summary))[1])
        gains = np.empty(change.shape)
        for j, (count, w) in enumerate(zip(summary.count, change, strict=True)):
            z = s.apply(whiteners[j], x - summary.mean[j])
            mean_score = s.log_peak(whiteners[j]) - 0.5 * d
            n = summary.count.sum() if s.shared else count  # the rows behind this covariance
            growth = s.log_det_growth(z, w * count / ((count + w) * n)) - d * np.log1p(w / n)
            gains[j] = w * mean_score - 0.5 * (n + w) * growth
        return gains

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        assert summary.spread is not None
        unit = 1 / np.sqrt(np.abs(at.variances) + self.resolution)
        second = (summary.spread * self.structure.square(unit)).reshape(len(unit), -1)
        chart = np.concatenate([(summary.mean - at.mean) * unit, 0.5**0.5 * second], axis=1)
        return chart, chart

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        """With one covariance for all seeds, k-MLE++ is k-means++ in that metric."""
        centred = (self._dense_features(rows) - self.pooled.mean[0]) * self._varies
        if not self.structure.ignores_units:
            return [centred]
        standard = centred / np.sqrt(np.where(self._varies, self.pooled.variances[0], 1))
        if rows.columns == 1:
            return [standard]
        extent = np.ptp(centred, axis=0)
        views: list[Seeds | Array] = [standard, centred / np.where(extent > 0, extent, 1)]
        if self.structure.ndim == 2:
            _, values, vectors = self._correlation
            kept = values > 1e3 * _SINGULAR
            views.append(
                standard @ (vectors[:, kept] / np.sqrt(values[kept])) if kept.any() else standard
            )
        return views

    @cached_property
    def _sample(self) -> Array:
        most = max(64, min(SAMPLE_ROWS, (1 << 22) // self.rows.columns))
        block, transform = self.rows.thinned(most).block(), self.scoring.transform
        return block if transform is None else transform(block)

    @cached_property
    def _origin(self) -> Array:
        """A typical value of each column, which a stray row cannot move."""
        few = self._sample[:: max(1, len(self._sample) // 15)]
        return np.sort(few, axis=0)[len(few) // 2]

    @cached_property
    def _varies(self) -> Array:
        variances, mean = self.pooled.variances[0], self.pooled.mean[0]
        return variances > (4e-16 * mean) ** 2

    @cached_property
    def _correlation(self) -> tuple[Array, Array, Array]:
        """Each column's standard deviation, and the eigenpairs of their correlation matrix."""
        assert self.pooled.spread is not None
        sd = np.sqrt(np.where(self._varies, self.pooled.variances[0], np.inf))
        return sd, *np.linalg.eigh(self.pooled.spread[0] / linalg.outer(sd, sd))


class NormalEmission(GaussianEmission):
    scoring = NormalScoring()


class LogNormalEmission(GaussianEmission):
    scoring = NormalScoring(log)
