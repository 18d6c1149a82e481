"""Forms for rows with censored values. Each corrects a form that takes those as missing."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dualflat.engine.forms import NEVER_THIS_COMPONENT, Form
from dualflat.engine.kernels import truncated
from dualflat.engine.lift import Lift
from dualflat.engine.missing import Completing
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import pack

_NO_WEIGHTS, _NO_MOMENTS = np.empty((0, 0)), np.empty((0, 0, 0))


class Censoring(ABC):
    """What k components make of a block in which each row has a censored value."""

    @abstractmethod
    def prepared(self, x: Array, bounds: Array) -> Any:
        """The block as the other methods take it."""

    @abstractmethod
    def log_probabilities(self, block: Any) -> Array:
        """(k, rows): those of the intervals, given the values that the rows show."""

    @abstractmethod
    def corrections(self, block: Any, table: Array) -> Array:
        """What the intervals add to the marginal form's sums, under these responsibilities."""


class _Block(NamedTuple):
    x: Any  # the marginal form's features
    which: Array  # the rows that have a censored value
    censored: Any


@dataclass(frozen=True, eq=False)
class CensoredLift(Lift):
    core: Lift = field(kw_only=True)
    censoring: Censoring = field(kw_only=True)

    @cached_property
    def width(self) -> int:
        return self.core.width

    @property
    def row_cost(self) -> int:
        return 8 * self.core.row_cost

    def features(self, rows: Rows, span: slice) -> _Block:
        x, which = self.core.features(rows, span), np.empty(0, dtype=np.intp)
        if rows.bounds is not None:
            which = np.flatnonzero(~np.isnan(rows.bounds[span, :, 0]).all(axis=1))
            if len(which):
                own = self.censoring.prepared(rows.block(span)[which], rows.bounds[span][which])
                return _Block(x, which, own)
        return _Block(x, which, None)

    def sums(self, x: _Block, table: Array) -> Array:
        sums = self.core.sums(x.x, table)
        if len(x.which):
            sums += self.censoring.corrections(x.censored, table.take(x.which, axis=1))
        return sums

    def summary(self, sums: Array) -> Summary:
        return self.core.summary(sums)


class CensoredForm(Form):
    lift: CensoredLift

    def __init__(self, marginal: Form, censoring: Censoring) -> None:
        core, self._marginal, self.includes_carrier = (
            marginal.lift,
            marginal,
            marginal.includes_carrier,
        )
        self.lift = CensoredLift(core.anchors, core.origin, core=core, censoring=censoring)

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        table = self._marginal.scores(rows, span, x.x)
        if len(x.which):
            logs = self.lift.censoring.log_probabilities(x.censored)
            table[:, x.which] += np.fmax(logs, NEVER_THIS_COMPONENT)
        return table


class GaussianCensoring(Censoring):
    def __init__(self, lift: Completing) -> None:
        self._members = lift.anchors, lift.precisions
        self._transform: Callable[[Array], Array] | None = lift.statistic

    def prepared(self, x: Array, bounds: Array) -> tuple[Array, Array]:
        if self._transform is not None:  # a logarithm
            with np.errstate(divide="ignore"):
                x, bounds = self._transform(x), self._transform(np.maximum(bounds, 0))
        return np.ascontiguousarray(x), np.ascontiguousarray(bounds)

    def log_probabilities(self, block: tuple[Array, Array]) -> Array:
        return self._run(block, _NO_WEIGHTS, len(block[0]), 1)[..., 0]

    def corrections(self, block: tuple[Array, Array], table: Array) -> Array:
        d, is_full = block[0].shape[1], self._members[1].ndim == 3
        sums = self._run(block, table, d, d + 1 if is_full else 2)
        second = pack(sums[..., :-1]) if is_full else sums[..., 0]
        return np.column_stack([np.zeros(len(sums)), sums[..., -1], second])

    def _run(self, block: tuple[Array, Array], weights: Array, *shape: int) -> Array:
        out = np.zeros((len(self._members[0]), *shape))
        if self._members[1].ndim == 3:
            truncated.full(*block, *self._members, weights, out, _NO_MOMENTS)
        else:
            truncated.diagonal(block[1], *self._members, weights, out)
        return out


def truncated_moments(x: Array, bounds: Array, centre: Array, precision: Array) -> Array:
    """The mean and variance of each entry of some rows, under one Gaussian and within bounds."""
    moments, members = np.stack([x, 0 * x]), (np.array([centre]), np.array([precision]))
    block = np.ascontiguousarray(x), np.ascontiguousarray(bounds)
    truncated.full(*block, *members, _NO_WEIGHTS, np.zeros((1, len(x), 1)), moments)
    return moments
