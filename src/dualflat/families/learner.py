"""Where a family meets the engine: members become forms, and summaries become members."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.forms import Affine, Direct, Form
from dualflat.engine.gaps import Observed
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather
from dualflat.families.distribution import Distribution
from dualflat.families.scale import SAMPLE_ROWS, column_widths
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, dense, row_sums
from dualflat.numeric.warnings import CollapseWarning, warn

if TYPE_CHECKING:
    from dualflat.families.family import Family

MOST_STRAY = 0.25  # the share of the rows that a background may take
_NARROW = 20  # columns
_LARGEST_TERM = 1e8  # an affine score with larger terms would lose more than 1e-8 to rounding


class DegenerateComponent(ValueError):
    """A summary has no member, and the learner was told not to floor it."""


class Learner:
    """A family bound to the rows that it is fitted to, which set the scale of its floors.

    This class needs nothing but the family's formulas. Subclasses do better where they can.
    """

    # The log-density of each row under a fixed, broad component that takes the strays, if any.
    background: Callable[[Array], Array] | None = None
    most_stray = MOST_STRAY

    def __init__(self, family: Family, rows: Rows) -> None:
        self.family, self.rows = family, rows

    # Scoring, which needs no training rows

    @classmethod
    def form(cls, components: Distribution, bias: Array) -> Form:
        """Scores that are log p_j(x) + bias_j, less the carrier unless the form includes it."""
        with np.errstate(invalid="ignore", over="ignore"):  # on the boundary, θ may be +inf
            theta, offset = cls.affine(components)
            is_safe = cls.largest_term(components, theta, offset) <= _LARGEST_TERM
        form = Affine(theta, offset + bias, cls._statistic(components.family))
        form.includes_carrier = not components.family.has_carrier
        return form if is_safe else cls.direct_form(components, bias, form.lift)

    @classmethod
    def gap_form(cls, components: Distribution, bias: Array) -> Form:
        """The same for rows with gaps, in which a column or a whole vector is NaN."""
        family, k, units = components.family, len(components), _units(components)
        with np.errstate(invalid="ignore", over="ignore"):
            theta, offset = cls.affine(components)
            is_safe = cls.largest_term(components, theta, offset) <= _LARGEST_TERM
            offsets = cls.affine(units)[1].reshape(k, -1)
        statistic = partial(_observed_statistic, family, cls._statistic(family))
        form = Affine(np.hstack([theta, -offsets]), offset + bias)
        form.includes_carrier = not family.has_carrier
        form.lift = Observed(
            form.lift.anchors, form.lift.origin, statistic=statistic, units=offsets.shape[1]
        )
        return form if is_safe else cls.direct_form(components, bias, form.lift)

    @classmethod
    def direct_form(cls, components: Distribution, bias: Array, lift: Lift) -> Form:
        return Direct([partial(_row_densities, member) for member in components], bias, lift)

    @classmethod
    def affine(cls, components: Distribution) -> tuple[Array, Array]:
        """θ and −F(θ), shaped (k, m) and (k,)."""
        theta = components.natural
        return theta.reshape(len(theta), -1), -components.family.log_normalizer(theta)

    @classmethod
    def largest_term(cls, components: Distribution, theta: Array, offset: Array) -> float:
        """The size of the terms that cancel in the score of a typical row."""
        eta = components.expectation.reshape(theta.shape)
        return float((np.vecdot(np.abs(_finite(theta)), np.abs(eta)) + np.abs(offset)).max())

    @classmethod
    def keeps_rows(cls, family: Family) -> bool:
        """Whether rows are scored as they are, so that sparse ones stay sparse."""
        return family.identity_statistic

    @classmethod
    def map_carriers(
        cls, family: Family, rows: Rows, use: Callable[[slice, Array], float | None]
    ) -> list[Any]:
        """`use(span, k(x))` for each block of rows."""
        stays_sparse = cls.keeps_rows(family)
        entries = (
            rows.table.nnz // len(rows) + 1 if stays_sparse and rows.is_sparse else rows.columns
        )

        def work(span: slice) -> float | None:
            return use(span, cls.carriers(family, rows.block(span, stays_sparse)))

        return gather(work, rows.spans(max(1, (1 << 16) // entries)))

    @classmethod
    def carriers(cls, family: Family, block: Matrix) -> Array:
        """k(x) for each row of a block."""
        if isinstance(block, np.ndarray):
            if not np.isnan(block).any():
                return family.carrier(family.events(block))
            seen = ~_missing_units(family, block)
            terms = np.zeros(seen.shape)
            terms[seen] = family.factor.carrier(
                block[seen if seen.shape == block.shape else seen[:, 0]]
            )
            return terms.sum(axis=1)
        if family.factor.event_ndim == 0:
            return row_sums(family.factor.carrier, block)
        rows = Rows(block)
        spans = rows.spans(max(1, (1 << 18) // rows.columns))
        return np.concatenate([family.carrier(rows.block(span)) for span in spans])

    @classmethod
    def n_parameters(cls, components: Distribution) -> int:
        """The free parameters of all components together."""
        return components.natural.size

    # Estimating

    @property
    def least_rows(self) -> int:
        """The fewest rows on which a component's likelihood has a maximum."""
        return 1 if self.family.support.whole or self.family.factor.scalar_statistic else 2

    def check_size(self, k: int) -> None:
        """Refuse a fit of k components that cannot fit in memory."""
        job = f"a fit of {k:,} component(s) to {self.rows.columns:,} columns"
        checks.check_memory(24 * k * self.lift(1).width, job, "use fewer of either")

    def update_cost(self, k: int) -> float:
        """The work of estimating k members, in the engine's units."""
        return 0.0

    def training_form(self, components: Distribution, bias: Array) -> Form:
        """A form for the learner's own rows."""
        return (self.gap_form if self.rows.has_gaps else self.form)(components, bias)

    @property
    def resolution(self) -> Array | float:
        """Variances below this need not be summed accurately."""
        return 0.0

    def lift(self, k: int) -> Lift:
        statistic = self._statistic(self.family)
        return Lift.linear(k, self._n_features, statistic)

    @cached_property
    def _n_features(self) -> int:
        statistic = self._statistic(self.family)
        return self.rows.columns if statistic is None else statistic(self.rows.block(slice(1))).size

    def summary_of(self, members: Distribution) -> Summary:
        """What one observation from each member would add, on average."""
        return Summary(np.ones(len(members)), members.expectation.reshape(len(members), -1))

    def unpenalised(self, members: Distribution) -> Distribution:
        """Fitted members as their rows alone would give them, with nothing added to those."""
        return members

    def summarise(self, rows: Rows, k: int, shares: sweep.Shares) -> Summary:
        return sweep.summarise(rows, self.lift(k), shares, self.resolution)

    @cached_property
    def pooled(self) -> Summary:
        """The summary of all the rows as one component."""
        return sweep.summarise(self.rows, self.lift(1))

    @cached_property
    def widths(self) -> Array:
        """The within-cluster scale of each entry of t(x); inf where it is constant."""
        sample = self.rows.thinned(max(64, min(SAMPLE_ROWS, (1 << 22) // self.lift(1).width)))
        return column_widths(self._dense_features(sample))

    def estimate(self, summary: Summary) -> Distribution:
        """The likeliest members for these summaries, within the floors."""
        return self._members(self._floored(summary))

    def fit(self, prior: Distribution | None = None, prior_weight: float = 0) -> Distribution:
        """The likeliest single member. A count may have rate 0, so only a density is floored."""
        self.check_size(1)
        summary = self.pooled
        if prior is not None:
            if math.prod(prior.event_shape) != self.rows.columns:
                raise ValueError(
                    f"x has {self.rows.columns} column(s), but an observation of the prior has "
                    f"shape {prior.event_shape}"
                )
            summary = summary.merge(
                self.summary_of(prior[None]).with_count(np.full(1, prior_weight))
            )
        if self.family.support.whole:
            return self.exact(summary)[0]
        self.check_scale()
        if self.collapsed_directions(summary)[0]:
            warn(
                f"x has no spread in some direction, so no {self.family.name} is likeliest; "
                f"the fit was floored there",
                CollapseWarning,
            )
        return self.estimate(summary)[0]

    def check_scale(self) -> None:
        """Refuse rows that have no fit at all."""
        faint = not self.family.support.whole and 0 < np.abs(self.pooled.mean).max() < 1e-200
        if faint or not self.is_possible(self.pooled):
            raise ValueError(
                f"no {self.family.name} fits these rows: the mean of its statistic is "
                f"{np.array2string(self.pooled.mean[0], threshold=6)}. If values are extremely "
                f"small or large, change their units"
            )

    def exact(self, summary: Summary) -> Distribution:
        """The likeliest members, with no floor."""
        return self._members(self._expectation(summary.mean))

    def collapsed_directions(self, summary: Summary) -> Array:
        """For each component, in how many directions only a floor keeps its density finite."""
        if self.family.support.whole:
            return np.zeros(len(summary), dtype=int)
        return (self._floored(summary).reshape(summary.mean.shape) != summary.mean).sum(axis=1)

    @cached_property
    def flat_directions(self) -> int:
        """In how many directions the rows as a whole have no spread."""
        return int(self.collapsed_directions(self.pooled)[0])

    def is_possible(self, summary: Summary) -> bool:
        """Whether an extrapolated summary stands for members at all."""
        try:
            self.family.from_expectation(self._floored(summary))
        except ValueError:
            return False
        return True

    # Comparing

    def coefficients(self, components: Distribution) -> tuple[Array, Array]:
        """The slopes and offsets that score the means of a summary."""
        return self.affine(components)

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        """Whether each of some components lies far outside all of the rest."""
        return np.zeros(len(summary), dtype=bool)

    def log_likelihoods(self, summary: Summary) -> Array:
        """Each summary's total score under its own estimate: N·F*(η), where no floor binds."""
        theta, offset = self.coefficients(self.estimate(summary))
        return summary.count * (np.vecdot(theta, summary.mean) + offset)

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        """How `log_likelihoods[j]` would change if row i joined j with weight change[j, i]."""
        t = self._dense_features(rows, span)
        gains = np.empty(change.shape)
        for j, before in enumerate(self.log_likelihoods(summary)):
            moved = summary[[j]].merge(Summary(change[j], t))
            gains[j] = self.log_likelihoods(moved) - before
        return gains

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        """Two charts near `at`, such that ⟨Δ first, Δ second⟩ is the squared Fisher length."""
        return self.coefficients(self.estimate(summary))[0], summary.mean

    # Starting

    @property
    def is_wide(self) -> bool:
        return self.rows.columns > _NARROW

    def embeddings(self, rows: Rows) -> list[Array]:
        """Coordinates for the rows in which Euclidean clusters make a good start."""
        if self.family.support.low > 0 and self.family.support.high > 1:
            t = np.log(rows.block())
        elif not self.is_wide:
            t = self._dense_features(rows)
        else:
            return []
        return [standardised(t)]

    @property
    def seed_smoothings(self) -> tuple[float, ...]:
        """Shares of the pooled fit to try in k-MLE++ seeds, the most promising first.

        One wide row is too noisy to stand alone, while a large share hides groups of small scale.
        """
        return (0.5, 1e-9, 0.1) if self.is_wide else (1e-9, 0.1, 0.5)

    def seeds(self, rows: Rows, smoothing: float) -> Affine:
        """A member at each row, drawn towards the pooled fit so that it is not degenerate."""
        mean = (1 - smoothing) * self._dense_features(rows) + smoothing * self.pooled.mean
        members = self.estimate(Summary(np.ones(len(mean)), mean))
        return Affine(*self.affine(members), self._statistic(self.family))

    def peak_scores(self, rows: Rows, smoothing: float) -> Array:
        """Each row's score under the member that suits it best; for a density, under its seed."""
        if (
            self.family.support.whole
            and self.family.identity_statistic
            and not self.family.factor.event_ndim
        ):
            return row_sums(self._conjugate, rows.block(keep_sparse=True))
        theta = self.seeds(rows, smoothing).theta
        return theta[:, 0] + np.vecdot(theta[:, 1:], self._dense_features(rows))

    def _dense_features(self, rows: Rows, span: slice = slice(None)) -> Array:
        return dense(self.lift(1).features(rows, span))

    def _conjugate(self, x: Array) -> Array:
        """F*(x), for one count."""
        factor = self.family.factor
        floored = Distribution.at_expectation(factor, factor.floored(x, lambda: self.widths))
        return floored.logpdf(x) - factor.carrier(x)

    def _expectation(self, mean: Array) -> Array:
        return mean[:, 0] if self.family.scalar_statistic else mean

    def _floored(self, summary: Summary) -> Array:
        return self.family.floored(self._expectation(summary.mean), lambda: self.widths)

    def _members(self, expectation: Array) -> Distribution:
        return Distribution.at_expectation(self.family, expectation)

    @classmethod
    def _statistic(cls, family: Family) -> Callable[[Array], Array] | None:
        return None if cls.keeps_rows(family) else partial(_statistic, family)


def standardised(x: Array) -> Array:
    x = x * 0.5 ** np.frexp(np.abs(x).max(axis=0))[1]  # exact, and squares stay in range
    sd = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(sd > 0, sd, 1)


def _row_densities(member: Distribution, block: Array) -> Array:
    family = member.family
    if not np.isnan(block).any():
        return member.logpdf(family.events(block))
    total, missing = np.zeros(len(block)), _missing_units(family, block)
    for c, unit in enumerate(_units(member[None])):
        seen = ~missing[:, c]
        total[seen] += unit.logpdf(block[seen] if unit.event_shape else block[seen, c])
    return total


def _units(p: Distribution) -> Distribution:
    """The members of each independent column in turn, in one flat batch; a vector is one unit."""
    if p.family is p.family.factor:
        return p
    family: Any = p.family
    return family.columns(p)[*np.divmod(np.arange(len(p) * family.d), family.d)]


def _missing_units(family: Family, block: Array) -> Array:
    return np.isnan(block[:, :1] if family.factor.event_ndim else block)


def _observed_statistic(
    family: Family, statistic: Callable[[Array], Array] | None, block: Array
) -> Array:
    missing = _missing_units(family, block)
    t = (block if statistic is None else statistic(block)).reshape(len(block), -1)
    return np.hstack([np.where(np.isnan(t), 0, t), missing])


def _statistic(family: Family, block: Array) -> Array:
    return family.statistic(family.events(block))


def _finite(theta: Array) -> Array:
    """θ with 0 for −inf, which the engine handles exactly."""
    return np.where(theta == -np.inf, 0, theta)
