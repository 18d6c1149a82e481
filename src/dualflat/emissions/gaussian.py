"""Fitting Gaussians from centred moments, which keep their digits far from the origin."""

from functools import cached_property, partial

import numpy as np

from dualflat.emissions.emission import DegenerateComponent, Estimate, Seeds
from dualflat.emissions.exponential import ExponentialEmission
from dualflat.emissions.gaussian_scoring import GaussianScoring, NormalScoring
from dualflat.engine import effort
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.families.scale import FLOOR, SAMPLE_ROWS, Rounding, column_widths
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place

_SINGULAR = 1e-13  # a correlation matrix's eigenvalue below this is rounding, not variation
_BARELY = 1e-6  # of the usual floor, which leaves it just above rounding
_ILL_DEFINED = (  # scikit-learn's phrase, which programs match
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data."
)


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
        self.form = self.scoring.covariance_form(family)
        self.structure = self.form.structure

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        s, spread = self.structure, self._scatter(summary)
        if self.ridge is None:
            raised = s.floored(spread, self._floors(summary))
        else:
            raised = self.ridged(spread) if self.ridge else self._barely_floored(spread, summary)
            if not s.is_positive(raised).all():
                raise self._singular()
        is_floored = raised is not spread and bool((raised != spread).any())
        members = self.members(summary.mean, raised)
        return Estimate(members, partial(self._collapsed, summary), is_floored)

    def _barely_floored(self, spread: Array, summary: Summary) -> Array:
        """With a ridge of 0, whether scikit-learn survives a singular covariance is down to its
        rounding. Here a fit survives, unless no component has any spread at all."""
        with_rows = spread if self.form.is_shared else spread[summary.count > 0]
        if not with_rows.any():
            raise self._singular()
        return self.structure.floored(spread, _BARELY * self.floor)

    def _singular(self) -> DegenerateComponent:
        return DegenerateComponent(
            f"a component's covariance is singular with reg_covar={self.ridge:g}, and "
            f"reg_covar='auto' would floor it. {_ILL_DEFINED}"
        )

    @property
    def least_rows(self) -> int:
        return self.rows.columns + 1 if self.form.code[1:] == "VV" else 2

    def check(self, k: int) -> None:
        d = self.rows.columns
        if self.structure.ndim == 2:
            job = f"a fit of {k} full covariance(s) in {d:,} dimensions"
            checks.check_memory(12 * k * d * d, job, "use diagonal covariances, or fewer columns")
        elif self.rows.is_sparse:
            job = f"seeding a Gaussian mixture on {d:,} columns, which makes a sample dense,"
            way_out = "use a family of counts, or fewer columns"
            checks.check_memory(5 * min(len(self.rows), 4000 + 400 * k) * d, job, way_out)
        faint = self.pooled.variances[0, :d] < 1e-200
        if faint.any() and (np.ptp(self._sample[:, faint], axis=0) > 0).any():
            raise InputError("a column of ", Place(), " varies by under 1e-100; change its units")

    def update_cost(self, k: int) -> float:
        if self.structure.ndim < 2:
            return 0.0
        d = self.rows.columns
        # A component on the floor takes an eigendecomposition, and any other a Cholesky factor.
        is_thin = self.ridge is None and (len(self.rows) < 3 * k * d or self.flat_directions > 0)
        return (1 if self.form.is_shared else k) * d * d * (d + 200) * (20 if is_thin else 2)

    def negligible_gain(self, k: int) -> float:
        d = self.rows.columns
        return effort.OF_ANY_PARAMETER * (k * d + self.form.n_parameters(k, d)) / self.rows.size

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
        return self.members(mean, s.floored(spread - ridge, FLOOR * ridge))

    @cached_property
    def floor(self) -> Array:
        """The least spread of a component."""
        s, scale = self.structure, self.scale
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
        least = least.max(axis=0, keepdims=True) if self.form.is_shared else least
        return self.floor + (least if s.ndim < 2 else least[..., None] * np.eye(least.shape[1]))

    def _scatter(self, summary: Summary) -> Array:
        """The likeliest spreads with no floor: one for each component, or one for all."""
        assert summary.spread is not None
        spread = self.structure.projected(summary.spread)
        shares = summary.count / summary.count.sum() if self.form.is_shared else None
        return spread if shares is None else np.tensordot(shares, spread, 1)[None]

    def ridged(self, spread: Array) -> Array:
        return (
            spread + self.ridge * self.structure.identity(self.rows.columns)
            if self.ridge
            else spread
        )

    def _likeliest(self, summary: Summary) -> Distribution:
        return self.update(summary).members

    def members(self, mean: Array, spread: Array) -> Distribution:
        return self.scoring.members(self.family, mean, spread)

    def exact(self, summary: Summary) -> Distribution:
        return self.members(summary.mean, self._scatter(summary))

    def _collapsed(self, summary: Summary) -> Array:
        raised = self.structure.below(self._scatter(summary), self._floors(summary))
        return np.broadcast_to(raised, len(summary))

    def is_possible(self, summary: Summary) -> bool:
        s = self.structure
        slack = self.floor if self.ridge is None else self.ridge * s.identity(self.rows.columns)
        spread = self._scatter(summary) + slack
        return bool(s.is_positive(spread).all())

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        s, apart = self.structure, which & ~which.all()
        if apart.any():
            means, spreads = self.scoring.moments(self._likeliest(summary))
            reach = (self.rows.columns**0.5 + 5) ** 2  # five deviations beyond a typical row
            for j, spread in enumerate(spreads):
                # A covariance from few rows has thin directions by chance, so ask its diagonal too.
                offsets = means - means[j]
                for z in (
                    s.apply(s.whitener(spread), offsets),
                    offsets / np.sqrt(s.variances(spread)),
                ):
                    apart &= (np.vecdot(z, z) > reach) | (np.arange(len(means)) == j)
                if not apart.any():
                    break
        return apart

    def log_likelihoods(self, summary: Summary) -> Array:
        return self.scores(summary, self._likeliest(summary))

    def scores(self, summary: Summary, members: Distribution) -> Array:
        """The total log-density of each summary's rows under its member."""
        s, (mean, spread) = self.structure, self.scoring.moments(members)
        whitener, squares = (
            s.whitener(spread),
            summary.spread + summary.squares(summary.mean - mean),
        )
        trace = (s.precision(whitener) * squares).reshape(len(summary), -1).sum(axis=1)
        return summary.count * (s.log_peak(whitener) - 0.5 * trace)

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        if self.is_iterative:
            raise ValueError(f"algorithm='hartigan' does not take {self.family!r}; use 'em'")
        # A row changes the scatter by rank one, so its Mahalanobis distance settles the gain.
        s, x, d = self.structure, self._dense_features(rows, span), rows.columns
        whiteners = s.whitener(self.scoring.moments(self._likeliest(summary))[1])
        gains = np.empty(change.shape)
        for j, (count, w) in enumerate(zip(summary.count, change, strict=True)):
            z = s.apply(whiteners[j], x - summary.mean[j])
            mean_score = s.log_peak(whiteners[j]) - 0.5 * d
            n = (
                summary.count.sum() if self.form.is_shared else count
            )  # the rows behind this covariance
            growth = s.log_det_growth(z, w * count / ((count + w) * n)) - d * np.log1p(w / n)
            gains[j] = w * mean_score - 0.5 * (n + w) * growth
        return gains

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        assert summary.spread is not None
        unit = 1 / np.sqrt(np.abs(at.variances) + self._least_variances)
        second = (summary.spread * summary.squares(unit)).reshape(len(unit), -1)
        chart = np.concatenate([(summary.mean - at.mean) * unit, 0.5**0.5 * second], axis=1)
        return chart, chart

    @cached_property
    def _least_variances(self) -> Array | float:
        """Of each feature of a summary."""
        return self.resolution

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        """With one covariance for all seeds, k-MLE++ is k-means++ in that metric."""
        centred = (self._dense_features(rows) - self.pooled.mean[0]) * self._varies
        if self.structure.ndim == 0:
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
    def scale(self) -> Array:
        """Each column's standard deviation within a cluster, roughly."""
        sd, varies = np.sqrt(np.abs(self.pooled.variances[0, : self.rows.columns])), self._varies
        # A constant column has no scale, and its floor affects all components alike.
        scale = np.where(varies, np.minimum(column_widths(self._sample), sd), 1.0)
        if not self.form.ignores_units and varies.any():
            scale[~varies] = np.inf if self.structure.ndim == 0 else scale[varies].min()
        return scale

    @cached_property
    def _sample(self) -> Array:
        most = max(64, min(SAMPLE_ROWS, (1 << 22) // self.rows.columns))
        block, transform = self.rows.thinned(most).block(), self.scoring.transform
        return block if transform is None else transform(block)

    @cached_property
    def _origin(self) -> Array:
        """A typical value of each column, which an outlier cannot move."""
        few = self._sample[:: max(1, len(self._sample) // 15)]
        return np.sort(few, axis=0)[len(few) // 2]

    @cached_property
    def _varies(self) -> Array:
        variances, mean = self.pooled.variances[0], self.pooled.mean[0]
        return (variances > (4e-16 * mean) ** 2)[: self.rows.columns]

    @cached_property
    def _correlation(self) -> tuple[Array, Array, Array]:
        """Each column's standard deviation, and the eigenpairs of their correlation matrix."""
        assert self.pooled.spread is not None
        sd = np.sqrt(np.where(self._varies, self.pooled.variances[0], np.inf))
        return sd, *np.linalg.eigh(self.pooled.spread[0] / linalg.outer(sd, sd))


class NormalEmission(GaussianEmission):
    scoring = NormalScoring()


class LogNormalEmission(GaussianEmission):
    scoring = NormalScoring(np.log)
