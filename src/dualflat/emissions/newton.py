"""One column of a scalar family that has no closed-form update: a Weibull of any shape, or censored
values of a family that is not exponential. Each update is a damped Newton step.

A summary's mean is the step's end, in coordinates that may take any real value.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from dualflat.emissions.emission import Emission, Estimate, Seeds
from dualflat.emissions.intervals import CensoredCells
from dualflat.emissions.scoring import DirectScoring
from dualflat.engine import sweep
from dualflat.engine.forms import NEVER_THIS_COMPONENT, Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.families.zeros import WithZeros
from dualflat.numeric import differences
from dualflat.numeric.arrays import Array

_STEP = 1e-4  # of a central difference
_FLAT = 1e-5  # the least curvature, which is well above the differences' rounding
_SUREST = 20.0  # the largest logit of a probability
_TIGHTEST = 1e-7  # variance / mean², at which a component has collapsed


class _Chart(NamedTuple):
    """Logits of probabilities, logarithms of positive parameters, and a mean in some `unit`."""

    family: Family
    unit: float

    def members(self, coordinates: Array) -> Distribution:
        values = []
        for kind, x in zip(self.family.parameters.values(), coordinates.T, strict=True):
            if kind.domain.high == 1:
                values.append(expit(x.clip(-_SUREST, _SUREST)))
            else:
                values.append(np.exp(x) if kind.domain.low >= 0 else x * self.unit)
        return Distribution(self.family, tuple(values))

    def coordinates(self, p: Distribution) -> Array:
        found = []
        for kind, x in zip(self.family.parameters.values(), p.values, strict=True):
            if kind.domain.high == 1:
                found.append(logit(x).clip(-_SUREST, _SUREST))
            else:
                found.append(np.log(x + 1e-300) if kind.domain.low >= 0 else x / self.unit)
        return np.column_stack(found)


def _summary(count: Array, coordinates: Array) -> Summary:
    """Merging two gives a spread, which tells how unlike they were."""
    return Summary(count, coordinates, np.zeros(coordinates.shape))


def _is_tight(p: Distribution, slack: float = 1.0) -> Array:
    p = p.family.inner(p) if isinstance(p.family, WithZeros) else p
    with np.errstate(all="ignore"):
        return (p.var() < slack * _TIGHTEST * p.mean() ** 2) & (not p.family.support.whole)


class _Block(NamedTuple):
    seen: Array  # the rows that have a value
    x: Array  # those values
    censored: CensoredCells

    def log_likelihoods(self, p: Distribution) -> Array:
        """Of the values, and then of the different intervals."""
        with np.errstate(all="ignore"):
            logs = p.family.log_density(self.x, *p[:, None].arguments)
        if len(self.censored.rows):
            logs = np.hstack([logs, self.censored.log_probabilities(p)])
        return np.fmax(logs, NEVER_THIS_COMPONENT)


@dataclass(frozen=True, eq=False)
class _NewtonLift(Lift):
    """Sums the rise of the expected log-likelihood at each point around the `anchors`."""

    chart: _Chart = field(kw_only=True)

    @cached_property
    def _around(self) -> list[Distribution]:
        offsets = _STEP * differences.stencil(self.anchors.shape[1])
        return [self.chart.members(self.anchors + offset) for offset in (0, *offsets)]

    @cached_property
    def width(self) -> int:
        return len(self._around)

    @property
    def row_cost(self) -> int:
        return 100 * len(self.anchors) * self.width

    @property
    def takes_sparse(self) -> bool:
        return False

    def features(self, rows: Rows, span: slice) -> _Block:
        x = rows.block(span)[:, 0]
        bounds = np.empty((0, 2)) if rows.bounds is None else rows.bounds[span, 0]
        return _Block(seen := np.flatnonzero(x == x), x[seen], CensoredCells.of(bounds))

    def sums(self, x: _Block, table: Array) -> Array:
        masses = np.hstack([table[:, x.seen], x.censored.masses(table)])
        here = x.log_likelihoods(self._around[0])
        rises = [np.vecdot(masses, x.log_likelihoods(p) - here) for p in self._around[1:]]
        return np.column_stack([table.sum(axis=1), *rises])

    def summary(self, sums: Array) -> Summary:
        count, at = sums[:, 0], self.anchors
        rises = sums[:, 1:].T / np.maximum(count, 1e-300)
        gradient, hessian = differences.derivatives(rises, at.shape[1])
        bends, axes = np.linalg.eigh(np.nan_to_num(hessian.T) / _STEP**2)
        bends = np.maximum(np.abs(bends), _FLAT)
        along = np.vecdot(axes.mT, np.nan_to_num(gradient.T)[:, None] / _STEP) / bends
        step = np.vecdot(axes, along[:, None])
        reach = np.maximum(np.sqrt(np.vecdot(bends, along**2)), np.abs(step).max(axis=1))
        ahead = at + step / (1 + reach[:, None])
        return _summary(count, np.where(_is_tight(self.chart.members(ahead))[:, None], at, ahead))


class _NewtonForm(Form):
    includes_carrier = True

    def __init__(self, chart: _Chart, components: Distribution, bias: Array) -> None:
        at, self._members = chart.coordinates(components), components
        self.lift = _NewtonLift(at, at[0], chart=chart)
        self._bias = np.maximum(bias, NEVER_THIS_COMPONENT)[:, None]

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        logs, table = x.log_likelihoods(self._members), self._bias.repeat(span.stop - span.start, 1)
        table[:, x.seen] += logs[:, : len(x.x)]
        table[:, x.censored.rows] += logs[:, len(x.x) + x.censored.places]
        return table


@dataclass(frozen=True, eq=False)
class _StartLift(Lift):
    core: Lift = field(kw_only=True)
    guess: Callable[[Summary], Array] = field(kw_only=True)

    @cached_property
    def width(self) -> int:
        return self.core.width

    @property
    def takes_sparse(self) -> bool:
        return self.core.takes_sparse

    def features(self, rows: Rows, span: slice) -> Any:
        return self.core.features(rows, span)

    def sums(self, x: Any, table: Array) -> Array:
        return self.core.sums(x, table)

    def summary(self, sums: Array) -> Summary:
        found = self.core.summary(sums)
        return _summary(found.count, self.guess(found))


class NewtonEmission(Emission):
    """`starter` is an emission of the rows as if none were censored, and `convert` turns its
    members into this family's."""

    scoring = DirectScoring()
    is_iterative, has_fixed_width = True, False

    def __init__(
        self,
        family: Family,
        rows: Rows,
        starter: Emission,
        convert: Callable[[Distribution], Distribution],
    ) -> None:
        self.family, self.rows, self._starter, self._convert = family, rows, starter, convert
        pooled = starter.update(starter.pooled).members
        self._chart = _Chart(family, float(np.ravel(pooled.params.get("sd", 1.0))[0]))

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return _NewtonForm(self._chart, components, bias)

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        members = self._chart.members(summary.mean)
        return Estimate(members, lambda: 1 * _is_tight(members, np.e**2))  # within a step of it

    def lift(self, k: int) -> Lift:
        core = self._starter.lift(k)
        return _StartLift(
            core.anchors, core.origin, entries=core.entries, core=core, guess=self._guess
        )

    def _guess(self, summary: Summary) -> Array:
        summary = summary.merge(self._starter.pooled.with_count(1e-3 * summary.count + 1e-100))
        return self._chart.coordinates(self._convert(self._starter.update(summary).members))

    @cached_property
    def pooled(self) -> Summary:
        return sweep.summarise(self.rows, self.lift(1))

    def check(self, k: int) -> None:
        self._starter.check(k)

    @property
    def least_rows(self) -> int:
        return self._starter.least_rows

    @property
    def flat_directions(self) -> int:
        return self._starter.flat_directions

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        return [view for view in self._starter.seeding_metrics(rows) if not isinstance(view, Seeds)]

    def log_likelihoods(self, summary: Summary) -> Array:
        """Roughly, as for Gaussians."""
        p = self._chart.members(summary.mean)
        spread = np.log(p.var().clip(1e-300, 1e300) + p.family.support.whole / 12)
        return -0.5 * summary.count * (spread + np.log1p(np.abs(summary.variances)).sum(axis=1))

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        return summary.mean, summary.mean

    def is_possible(self, summary: Summary) -> bool:
        with np.errstate(over="ignore"):
            p = self._chart.members(summary.mean)
        is_finite = all(((np.abs(v) < 1e100) & (v != 0)).all() for v in p.values)
        return is_finite and not _is_tight(p).any()
