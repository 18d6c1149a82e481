"""Forms for rows with missing values. They score what is seen, and summarise as for whole rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dualflat.engine.forms import NEVER_THIS_COMPONENT, Form
from dualflat.engine.kernels import incomplete
from dualflat.engine.kernels.expanded import PRODUCTS, SQUARES
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import pack


@dataclass(frozen=True, eq=False)
class Completing(Lift):
    """Sums each row's expected moments, given what it shows, about the components' own centres."""

    precisions: Array = field(kw_only=True)

    has_latents = True

    def features(self, rows: Rows, span: slice) -> Array:
        return np.ascontiguousarray(super().features(rows, span).T, like=rows.remote)

    def sums(self, x: Array, table: Array, shares: Array | None = None) -> Array:
        """The hidden entries' covariances are summed by `shares`, if those differ."""
        is_full, (k, d) = self.order == PRODUCTS, self.anchors.shape
        sums = np.zeros((k, d, d + 1 if is_full else 2), like=table)
        kernel = incomplete.sum_full if is_full else incomplete.sum_diagonal
        kernel(x, self.anchors, self.precisions, table if shares is None else shares, table, sums)
        second = pack(sums[..., :-1]) if is_full else sums[..., 0]
        return np.column_stack([table.sum(axis=1), sums[..., -1], second])

    def recentred(self, summary: Summary, resolution: object) -> None:
        return None


class Marginal(Form):
    """`Quadratic`, with the missing columns integrated out."""

    lift: Completing

    def __init__(
        self,
        centres: Array,
        whiteners: Array,
        bias: Array,
        statistic: Callable[[Array], Array] | None = None,
    ) -> None:
        self.includes_carrier, self.needs_doubles = statistic is None, statistic is not None
        self._whiteners = w = np.ascontiguousarray(whiteners)
        self._bias, centres = np.maximum(bias, NEVER_THIS_COMPONENT), np.ascontiguousarray(centres)
        order, precisions = (SQUARES, w * w) if w.ndim == 2 else (PRODUCTS, w.mT @ w)
        self.lift = Completing(centres, centres[0], order, None, statistic, precisions=precisions)

    def scores(self, rows: Rows, span: slice, x: Array) -> Array:
        self.score_into(x, table := np.empty((len(self._bias), x.shape[1]), like=x), table)
        return table

    def score_into(self, x: Array, peaks: Array, table: Array) -> None:
        """Set `peaks` to each row's score at the centres, and take ½‖W(x − c)‖² from `table`."""
        members = self.lift.anchors, self.lift.precisions
        if self.lift.order == SQUARES:
            incomplete.score_diagonal(x, *members, self._bias, peaks, table)
        else:
            incomplete.score_full(x, *members, self._whiteners, self._bias, peaks, table)


@dataclass(frozen=True, eq=False)
class Observed(Lift):
    """For independent units, such as columns. The features are t(x), with 0 where it is missing,
    and then a 1 for each missing unit. A unit is averaged over the rows that have it."""

    units: int = field(kw_only=True)

    def summary(self, sums: Array) -> Summary:
        count, totals = sums[:, :1], sums[:, 1 : -self.units]
        seen = (count - sums[:, -self.units :]).repeat(totals.shape[1] // self.units, axis=1)
        enough = seen > 1e-9 * count
        pooled = totals.sum(axis=0) / np.maximum(seen.sum(axis=0), 1e-300)
        return Summary(count[:, 0], np.where(enough, totals / np.where(enough, seen, 1), pooled))


def conditional_moments(x: Array, centre: Array, precision: Array) -> tuple[Array, Array]:
    """The mean and variance of each entry of some rows, under one Gaussian."""
    columns = np.ascontiguousarray(x.T)
    z, variances = np.empty(columns.shape), np.zeros(columns.shape)
    incomplete.complete(columns, np.array(centre), np.array(precision), z, variances)
    return z.T + centre, variances.T
