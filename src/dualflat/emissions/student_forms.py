"""Student's t in a sweep: a Gaussian's form and lift, with each row weighted by its distance."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dualflat.engine.forms import NEVER_THIS_COMPONENT, SUM_CUTOFF, Form
from dualflat.engine.kernels import student
from dualflat.engine.kernels.student import TAIL_SUMS
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families.student import log_peak_ratio
from dualflat.numeric.arrays import Array

MEAN_U, LOG_DF, STEP, CURVATURE = range(4)  # the columns of `StudentSummary.tails`
FIRST_DF = 10.0  # of components that have only been given their rows
_BULK = 0.9  # the share of the rows that a start takes as they are


@dataclass(frozen=True, eq=False)
class StudentSummary(Summary):
    """`count` is Σr, while the mean and spread are under the weights r·u.

    `tails` has, for each component: the mean of u; the log df at which the rows were summed;
    Newton's step from there; and the curvature that this step assumes, for each row.
    """

    tails: Array = field(kw_only=True)

    def with_count(self, count: Array) -> Self:
        return replace(self, count=count)

    def merge(self, other: Self) -> Self:
        sides = self, other
        moments = Summary.merge(
            *(Summary(s.count * s.tails[:, MEAN_U], s.mean, s.spread) for s in sides)
        )
        a, b = (s.count[:, None].repeat(4, axis=1) for s in sides)
        for weights, side in (a, self), (b, other):  # steps average by curvature, so gradients add
            weights[:, [LOG_DF, STEP]] *= side.tails[:, [CURVATURE]]
        share = np.divide(b, a + b, out=np.zeros(np.broadcast(a, b).shape), where=a + b != 0)
        tails = (1 - share) * self.tails + share * other.tails
        return type(self)(self.count + other.count, moments.mean, moments.spread, tails=tails)

    def arrays(self) -> list[Array]:
        return [*super().arrays(), self.tails]

    def combine(self, function: Any, *others: Self) -> Self:
        groups = zip(self.arrays(), *(other.arrays() for other in others), strict=True)
        count, mean, spread, tails = (function(*group) for group in groups)
        return type(self)(count, mean, spread, tails=tails)


def with_df(summary: Summary, df: Array) -> StudentSummary:
    """A Gaussian's summary, as one that leaves the degrees of freedom where they are."""
    d, ones = summary.mean.shape[1], np.ones(len(df))
    information = d * (d + 6) / (2 * (df + d + 2) ** 2)  # Fisher's, roughly; exact for a large df
    tails = np.column_stack([ones, np.log(df), 0 * ones, information])
    return StudentSummary(summary.count, summary.mean, summary.spread, tails=tails)


def drawn_in(x: Array) -> tuple[Array, Array]:
    """The factors that bring far rows in to the edge of the bulk, and their offsets from the
    median."""
    offsets = x - np.median(x, axis=0)
    deviations = np.quantile(np.abs(offsets), _BULK, axis=0, method="lower")
    radii = np.linalg.norm(offsets / np.where(deviations > 0, deviations, np.inf), axis=1)
    reach = np.quantile(radii, _BULK, method="lower") or np.inf
    return np.divide(reach, radii, np.ones(len(x)), where=radii > reach), offsets


@dataclass(eq=False)
class _Block:
    """A block's features, and what scoring them leaves for the sums."""

    x: Array
    scratch: tuple[Array, Array, Array] | None = None  # the columns seen, log w and 1/w


@dataclass(frozen=True, eq=False)
class StudentLift(Lift):
    """After the core's sums come the TAIL_SUMS. With missing values, the last of those is parted by
    the number of columns that a row shows."""

    core: Any = field(kw_only=True)
    df: Array | None = field(kw_only=True)  # None is for a start, which has no members yet
    shown: Array = field(kw_only=True)  # the numbers of columns that a row may show

    @classmethod
    def of(cls, core: Lift, df: Array | None, has_missing: bool = False) -> Self:
        shown = np.arange(0 if has_missing else len(core.origin), len(core.origin) + 1.0)
        return cls(core.anchors, core.origin, core.order, core=core, df=df, shown=shown)

    @cached_property
    def width(self) -> int:
        return self.core.width + TAIL_SUMS - 1 + len(self.shown)

    def features(self, rows: Rows, span: slice) -> _Block:
        return _Block(self.core.features(rows, span))

    def sums(self, x: _Block, table: Array) -> Array:
        tails = np.zeros((len(table), TAIL_SUMS), like=table)
        if x.scratch is None or self.df is None:
            table = np.array(table)
            for weights in table:  # or one wild value would make its component too wide to keep
                if len(own := np.flatnonzero(weights)):
                    weights[own] *= drawn_in(x.x[own])[0] ** 2
            return np.hstack([self.core.sums(x.x, table), tails])
        # A product gives the same table to its other blocks, so it is a copy that is reweighed.
        shares, table = [table] * self.core.has_latents, table.copy()
        student.reweigh(table, self.df, *x.scratch, tails)
        if len(self.shown) > 1:
            tails = np.hstack([tails[:, :-1], shares[0] @ (x.scratch[0][:, None] == self.shown)])
        return np.hstack([self.core.sums(x.x, table, *shares), tails])

    def summary(self, sums: Array) -> StudentSummary:
        moments, df = self.core.summary(sums[:, : self.core.width]), self.df
        if df is None:
            return with_df(moments, np.full(len(sums), FIRST_DF))
        own, tails = np.array(sums[:, self.core.width :]), np.empty((len(df), 4))
        student.newton(np.array(moments.count), own, df, self.shown, tails)
        count = own[:, TAIL_SUMS - 1 :].sum(axis=1)
        return StudentSummary(count, moments.mean, moments.spread, tails=tails)

    def recentred(self, summary: Summary, resolution: Any) -> Self | None:
        closer = self.core.recentred(summary, resolution)
        return closer and replace(self, anchors=closer.anchors, core=closer)


class StudentForm(Form):
    """From the form of the cores with no bias, whose own `bias` is then their peak."""

    lift: StudentLift
    includes_carrier = True

    def __init__(self, core: Any, df: Array, bias: Array) -> None:
        self._core, self.lift = core, StudentLift.of(core.lift, df)
        self.needs_doubles = core.needs_doubles
        peaks = core.bias + log_peak_ratio(df, len(core.lift.origin))
        self._constants = np.array([df, core.bias, peaks + np.maximum(bias, NEVER_THIS_COMPONENT)])

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        table = self._core.scores(rows, span, x.x)
        return _rescored(table, self._constants, rows.columns * np.ones(len(x.x), like=table), x)

    def fuses(self, x: _Block) -> bool:
        return isinstance(x.x, np.ndarray) and self._core.fuses(x.x)

    def centred(self) -> "StudentForm":
        form = copy.copy(self)
        form._core = self._core.centred()
        form.lift = StudentLift.of(form._core.lift, self.lift.df)
        return form

    def fused(self, x: _Block, weights: Array, totals: Array, labels: Array, sums: Array) -> None:
        lift, theta = self._core.lift, self._core.theta
        own, tails = np.zeros(theta.shape), np.zeros((len(theta), TAIL_SUMS))
        constants = lift.origin, lift.order, lift.tile, theta, self._constants
        student.sweep(x.x, *constants, weights, SUM_CUTOFF, totals, labels, own, tails)
        if len(sums):
            np.concatenate([own, tails], axis=1, out=sums)


class MarginalStudentForm(Form):
    """The columns that a row shows are a t with the same degrees of freedom."""

    lift: StudentLift
    includes_carrier = True

    def __init__(self, core: Any, df: Array, bias: Array) -> None:
        self._core, self.lift = core, StudentLift.of(core.lift, df, has_missing=True)
        self._constants = np.array([df, 0 * df, np.maximum(bias, NEVER_THIS_COMPONENT)])
        self.needs_doubles = core.needs_doubles
        self._ratios = log_peak_ratio(df[:, None], self.lift.shown)

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        seen = np.count_nonzero(~np.isnan(rows.block(span)), axis=1)
        peaks, table = np.zeros((2, len(self._ratios), len(seen)), like=seen)
        self._core.score_into(x.x, peaks, table)
        peaks += np.asarray(self._ratios, like=seen).take(seen, axis=1)
        return np.add(_rescored(table, self._constants, seen * 1.0, x), peaks, out=table)


def _rescored(table: Array, constants: Array, seen: Array, block: _Block) -> Array:
    block.scratch = seen, np.empty(table.shape, like=table), np.empty(table.shape, like=table)
    student.rescore(table, constants, *block.scratch)
    return table
