"""Fitting families that have a probability of their own at 0."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.emissions.emission import Emission, Estimate, Seeds
from dualflat.emissions.histogram import HistogramEmission
from dualflat.emissions.scoring import DirectScoring
from dualflat.engine import sweep
from dualflat.engine.forms import NEVER_THIS_COMPONENT, Form
from dualflat.engine.joint import JointSummary
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Hurdle
from dualflat.families.counts import LEAST_COUNT
from dualflat.numeric.arrays import Array, standardised
from dualflat.numeric.ratios import binary_kl

_DEEPEST = 12.0  # −log(1 − f(0)). Counts that are all 1 would have f(0) go to 1
_SOLVED, _TRIES = 1e-11, 40


class ZeroCountEmission(HistogramEmission):
    """The likeliest f, given the counts above 0, is the ordinary fit to those and to just as many
    zeros as it predicts. That number is found by the secant method, within a bracket."""

    family: Any

    def _likeliest(self, summary: Summary) -> Distribution:
        family, histogram = self.family.factor, self._histogram
        shares, firsts = self._shares(summary), histogram.starts[:-1]
        zeros = shares[:, firsts].clip(LEAST_COUNT, 1 - LEAST_COUNT)
        shares[:, firsts] = 0
        shares += 1e-100 * self.pooled.mean * (histogram.values > 0)  # for a component of zeros
        shares /= np.maximum(self._by_column(shares), 1e-300)[:, histogram.columns]

        def fit(depth: Array) -> tuple[Distribution, Array]:
            """With a share 1 − e^(−depth) of zeros; and by how much the fit's own depth is more."""
            completed = shares * np.exp(-depth)[:, histogram.columns]
            completed[:, firsts] += 1 - self._by_column(completed)
            p = self._fitted(family.family, completed)
            return p, -np.log(-np.expm1(p.logpdf(0.0))) - depth

        is_hurdle = isinstance(family, Hurdle)
        low, high = 0 * zeros, np.full(zeros.shape, _DEEPEST) if is_hurdle else -np.log1p(-zeros)
        (members, at_high), at_low = fit(high), fit(low)[1]
        is_open = (at_high < 0) & (at_low > 0)
        for _ in range(_TRIES):
            if not (is_open := is_open & (np.abs(at_high) > _SOLVED)).any():
                break
            with np.errstate(all="ignore"):
                middle = np.where(is_open, high - at_high * (high - low) / (at_high - at_low), high)
            members, at_middle = fit(middle)
            crossed = at_middle * at_high < 0  # if not, the other end counts half (Illinois)
            low, at_low = np.where(crossed, high, low), np.where(crossed, at_high, at_low / 2)
            high, at_high = middle, at_middle
        zero = zeros if is_hurdle else np.maximum(1 - (1 - zeros) * np.exp(high), 0)
        return self._as_components(Distribution(family, (zero, *members.values)))


class _HurdleSummary(JointSummary):
    """The share of zeros, and then the other values, which merge by their own number."""

    def merge(self, other: Self) -> Self:
        share = self.parts[0].merge(other.parts[0])
        a, b = (own.parts[1].with_count(own.count * (1 - _zero(own))) for own in (self, other))
        return self.of([share, a.merge(b).with_count(share.count)])


class _Block(NamedTuple):
    rows: Rows  # with a typical value in place of each 0 or NaN
    x: Any  # the inner lift's features of those
    is_zero: Array
    is_other: Array


@dataclass(frozen=True, eq=False)
class _HurdleLift(Lift):
    """The inner lift's sums of the values other than 0, and then the zeros and all the rows."""

    core: Lift = field(kw_only=True)
    typical: float = field(kw_only=True)
    pooled: Summary = field(kw_only=True)  # of the values other than 0

    @cached_property
    def width(self) -> int:
        return self.core.width + 2

    @property
    def takes_sparse(self) -> bool:
        return False

    def features(self, rows: Rows, span: slice) -> _Block:
        x = rows.block(span)[:, 0]
        is_other = np.abs(x) > 0
        own = Rows(np.where(is_other, x, self.typical)[:, None])
        return _Block(own, self.core.features(own, slice(None)), x == 0, is_other)

    def sums(self, x: _Block, table: Array) -> Array:
        others = self.core.sums(x.x, table * x.is_other)
        return np.column_stack([others, table @ x.is_zero, table.sum(axis=1)])

    def summary(self, sums: Array) -> JointSummary:
        others, zeros, count = self.core.summary(sums[:, :-2]), sums[:, -2], sums[:, -1]
        share = zeros / np.maximum(zeros + others.count, 1e-300)
        # A component that has next to no such values takes those of all the rows.
        others = others.merge(self.pooled.with_count(1.0 * (others.count <= 1e-9 * count)))
        return _HurdleSummary.of([Summary(count, share[:, None]), others.with_count(count)])

    def recentred(self, summary: Any, resolution: Any) -> Self | None:
        closer = self.core.recentred(summary.parts[1], resolution)
        return None if closer is None else replace(self, anchors=closer.anchors, core=closer)


class _HurdleForm(Form):
    includes_carrier = True

    def __init__(self, emission: "HurdleEmission", components: Distribution, bias: Array) -> None:
        inner = emission.family.inner(components)
        self._core = emission.inner.prepare(inner, np.zeros(len(bias)))
        self._carrier = None if self._core.includes_carrier else inner.family.carrier
        self.lift = emission.around(self._core.lift)
        terms = np.array([*components.arguments[:2], bias])[..., None]
        self._zero, self._other, self._bias = np.maximum(terms, NEVER_THIS_COMPONENT)

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        table = self._core.scores(x.rows, slice(0, len(x.rows)), x.x) + self._other
        if self._carrier is not None:
            table += self._carrier(x.rows.table[:, 0])
        return np.where(x.is_other, table, self._zero * x.is_zero) + self._bias


class HurdleEmission(Emission):
    """One continuous column. `inner` is the emission of its values other than 0."""

    family: Any
    scoring = DirectScoring()
    has_fixed_width = False

    def __init__(self, family: Any, rows: Rows, inner: Emission) -> None:
        self.family, self.rows, self.inner = family, rows, inner
        self._typical = float(inner.rows.block(slice(1))[0, 0])

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return _HurdleForm(self, components, bias)

    def update(self, summary: Any, previous: Estimate | None = None) -> Estimate:
        others = self.inner.update(summary.parts[1])
        members = Distribution(self.family, (_zero(summary), *others.members.values))
        return Estimate(members, others.collapsed)

    def around(self, core: Lift) -> Lift:
        pooled = self.inner.pooled
        return _HurdleLift(
            core.anchors, core.origin, core=core, typical=self._typical, pooled=pooled
        )

    def lift(self, k: int) -> Lift:
        return self.around(self.inner.lift(k))

    @cached_property
    def pooled(self) -> Summary:
        return sweep.summarise(self.rows.exact, self.lift(1), resolution=self.resolution)

    @property
    def resolution(self) -> Any:
        return self.inner.resolution

    def check(self, k: int) -> None:
        self.inner.check(k)

    @property
    def least_rows(self) -> int:
        return self.inner.least_rows

    @property
    def flat_directions(self) -> int:
        return self.inner.flat_directions

    def stands_apart(self, summary: Any, which: Array) -> Array:
        return self.inner.stands_apart(summary.parts[1], which)

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        block = self.lift(1).features(rows, slice(None))
        views = [v for v in self.inner.seeding_metrics(block.rows) if not isinstance(v, Seeds)]
        others = (views or [standardised(block.rows.block())])[0]
        return [others, np.column_stack([others, 2.0 * block.is_zero])]

    def log_likelihoods(self, summary: Any) -> Array:
        zero = _zero(summary)
        coin = binary_kl(zero, 1 - zero, 0.5, 0.5)
        return summary.count * coin + (1 - zero) * self.inner.log_likelihoods(summary.parts[1])

    def tangent(self, summary: Any, at: Any) -> tuple[Array, Array]:
        angle = 2 * np.arcsin(np.sqrt(_zero(summary)))
        first, second = self.inner.tangent(summary.parts[1], at.parts[1])
        return np.column_stack([first, angle]), np.column_stack([second, angle])

    def is_possible(self, summary: Any) -> bool:
        return self.inner.is_possible(summary.parts[1])


def _zero(summary: Any) -> Array:
    return summary.parts[0].mean[:, 0].clip(LEAST_COUNT, 1 - LEAST_COUNT)
