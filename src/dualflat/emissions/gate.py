"""Covariates on the weights: a multinomial logit, with one damped Newton step in each update.

It is a factor of the components, so that its coefficients go wherever a search moves those. A
summary's mean is the step's end.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dualflat.emissions.emission import Emission, Estimate, Seeds
from dualflat.emissions.scoring import Scoring
from dualflat.engine import grams
from dualflat.engine.forms import SUM_CUTOFF, Form
from dualflat.engine.kernels import expanded
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution
from dualflat.families.conditional import Gate, log_softmax
from dualflat.families.responses import logit_growth
from dualflat.numeric.arrays import Array

_EMPTY = -1e5  # stands for the logarithm of a weight of 0
_SHORT = 0.5  # a change of logits so small that a rough bound hardly shortens the step
_NO_LABELS = np.empty(0, dtype=np.int64)


@dataclass(eq=False)
class _Block:
    z: Array
    weights: Any = None  # (k, rows), as scoring leaves them


@dataclass(frozen=True, eq=False)
class _GateLift(Lift):
    """Its `anchors` are the whole logits. With no `probe` it only counts, as for a start."""

    probe: Array | None = field(default=None, kw_only=True)
    tilt: Array | float = field(default=0.0, kw_only=True)

    @cached_property
    def width(self) -> int:
        return 1 + len(self.origin) * (1 + self.anchors.size)

    @property
    def takes_sparse(self) -> bool:
        return False

    def features(self, rows: Rows, span: slice) -> _Block:
        return _Block(rows.block(span))

    def sums(self, x: _Block, table: Array) -> Array:
        if self.probe is None:
            return np.column_stack([table.sum(axis=1), np.zeros((len(table), self.width - 1))])
        totals = np.ones(len(table)) @ table
        gaps, curvature = (
            table - x.weights * totals,
            grams.softmax_curvature(x.z, x.weights, totals),
        )
        return np.column_stack(
            [table.sum(axis=1), gaps.sum(axis=1), gaps @ x.z, curvature.reshape(len(table), -1)]
        )

    def summary(self, sums: Array) -> Summary:
        count, at = sums[:, 0], self.anchors
        if self.probe is None or not (total := count.sum()):
            return Summary(count, np.zeros(at.shape))
        gradient, curvature = np.split(sums[:, 1:] / total, [at.shape[1]], axis=1)
        gradient = (gradient + self.tilt / total).ravel()
        step = grams.newton_step(gradient, curvature.reshape(at.size, at.size)).reshape(at.shape)
        logits = at + step * grams.safe_share(self._growth(self.probe, step))
        logits[:, 0] -= _log_shares(count)
        return Summary(count, (logits - count @ logits / total) * (count > 0)[:, None])

    def _growth(self, z: Array, step: Array) -> Array:
        """No logit changes by more than the range of a row's changes, which is quick to find."""
        changes = step[:, :1] + step[:, 1:] @ z.T
        if (most := np.ptp(changes, axis=0).max(keepdims=True)) < _SHORT:
            return most
        before, after = _odds(log_softmax(np.array([self.anchors, self.anchors + step]), z))
        return logit_growth(before, after).max(keepdims=True)


def _odds(logs: Array) -> Array:
    return logs - np.log(1e-300 - np.expm1(logs))


def _log_shares(count: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax(np.log(count / count.sum()), _EMPTY)


class _GateForm(Form):
    includes_carrier = True

    def __init__(self, components: Distribution, bias: Array, **fitting: Any) -> None:
        logits = np.array(components.values[0])
        logits[:, 0] += np.maximum(bias, _EMPTY)
        self._total = np.logaddexp.reduce(bias)  # a background has the rest of the weight
        self.lift = _GateLift(logits, logits[0], **fitting)

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        logits, totals = self.lift.anchors, np.empty(len(x.z), like=x.z)
        table = logits[:, 1:] @ x.z.T + logits[:, :1]
        x.weights = table.copy()
        expanded.share(x.weights, np.ones(len(totals), like=totals), SUM_CUTOFF, totals, _NO_LABELS)
        table -= totals - self._total
        return table


class GateScoring(Scoring):
    needs_bias = True

    def form(self, components: Distribution, bias: Array) -> Form:
        return _GateForm(components, bias)

    marginal_form = form

    def n_parameters(self, components: Distribution) -> int:
        return (len(components) - 1) * components.event_shape[0]


class GateEmission(Emission):
    """A `tilt` adds its inner product with the whole logits to the objective. How far that moves
    the optimum gives their covariance."""

    scoring = GateScoring()
    least_rows = flat_directions = 0

    def __init__(self, family: Gate, rows: Rows, tilt: Array | float = 0.0) -> None:
        self.family, self.rows, self._tilt, self._probe = family, rows, tilt, grams.probe(rows)

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return _GateForm(components, bias, probe=self._probe, tilt=self._tilt)

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        whole = np.array(summary.mean)
        whole[:, 0] += _log_shares(summary.count)
        members = Distribution(self.family, (summary.mean,))
        return Estimate.given(members)._replace(penalty=-float((self._tilt * whole).sum()))

    def lift(self, k: int) -> Lift:
        logits = np.zeros((k, 1 + self.rows.columns))
        return _GateLift(logits, logits[0])

    @cached_property
    def pooled(self) -> Summary:
        return Summary(np.array([self.rows.total_weight]), np.zeros((1, 1 + self.rows.columns)))

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        return [np.empty((len(rows), 0))]

    def log_likelihoods(self, summary: Summary) -> Array:
        return np.zeros(len(summary))

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        return summary.mean / 2, summary.mean / 2

    def is_possible(self, summary: Summary) -> bool:
        return True
