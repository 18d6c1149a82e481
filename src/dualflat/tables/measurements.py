"""How a measurement is modelled: its range, its scale, and its piles of tied values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualflat.data.ranges import rounded_outwards
from dualflat.engine import effort
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows, stacked
from dualflat.fitting.criteria import bic
from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import Logarithm, Power, Probit, Scale
from dualflat.tables import marginals
from dualflat.tables.columns import POWER, Column
from dualflat.tables.marginals import CLEARLY

_LOGGED = "a measurement that fits better on a log scale"
_WIDE = 10  # numeric columns; rows that are censored in more are slow to fit


class Censored(NamedTuple):
    bounds: Array
    weights: Array

    @property
    def ends(self) -> Array:
        """The finite ones, whole if they were written so: <5 ends at the float before 5."""
        ends = np.unique(self.bounds[np.isfinite(self.bounds)])
        nearest = ends.round()
        return np.where(np.isclose(ends, nearest, rtol=1e-15, atol=1e-300), nearest, ends)

    def beside(self, exact: Rows, share: float) -> Rows:
        """After some `share` of a column's exact values, the same share of these."""
        few = Rows(self.bounds).spread(effort.COLUMN_ROWS)
        bounds, places = np.unique(self.bounds[few], axis=0, return_inverse=True)
        weights = np.bincount(places, self.weights[few])
        weights *= share * self.weights.sum() / weights.sum()
        own = Rows(np.full((len(bounds), 1), np.nan), weights, bounds=bounds[:, None])
        both = stacked([exact, own])
        return replace(both, observations=min(both.total_weight, effort.COLUMN_ROWS))


class Numbers(NamedTuple):
    """What a column shows."""

    x: Array
    weights: Array
    repeats: Array  # how often each value really occurred
    censored: Censored

    def without(self, values: Sequence[float]) -> "Numbers":
        kept = ~np.isin(self.x, values) if len(values) else slice(None)
        return Numbers(self.x[kept], self.weights[kept], self.repeats[kept], self.censored)

    def sample(self) -> tuple[Rows, Rows]:
        """The distinct values of a sample, less its typos; and those with the censored ones."""
        few = Rows(self.x[:, None]).spread(effort.COLUMN_ROWS)
        values, places = np.unique(without_extremes(self.x[few]), return_inverse=True)
        shares = np.bincount(places, self.weights[few])
        size = min(float(shares.sum()), effort.COLUMN_ROWS)
        exact = Rows(values[:, None], shares, observations=size)
        if not len(self.censored.bounds):
            return exact, exact
        return exact, self.censored.beside(exact, shares.sum() / self.weights.sum())


def with_range(column: Column, exact: Array, censored: Censored) -> Column:
    """With no step if it is constant."""
    levels = np.union1d(exact, censored.ends) if len(censored.bounds) else exact
    if len(levels) < 2:
        return replace(column, reason="constant" if len(levels) else "empty")
    whole = bool((levels == levels.round()).all() and np.abs(levels).max() < 2**62)
    gap = np.quantile(np.diff(exact if len(exact) > 1 else levels), 0.25, method="lower")
    low, high = map(float, rounded_outwards(levels[0], levels[-1]))
    if (np.isneginf(censored.bounds[:, 0]) & (censored.bounds[:, 1] <= 0)).any():
        low = min(low, -high)  # or it would pass for a column that is never negative
    # Two digits are enough for a floor, and too few to give a value away.
    return replace(column, step=float(f"{gap:.2g}"), low=low, high=high, whole=whole)


def finest_step(exact: Array, censored: Censored) -> float:
    """Gaps widen along a skewed column, so there only the least tells of rounding."""
    levels = exact if len(exact) > 1 else np.union1d(exact, censored.ends)
    return float(f"{np.diff(levels).min():.2g}")


def as_measurement(column: Column, numbers: Numbers, exact: Array, n_numbers: int) -> Column:
    """`exact` has its distinct values, and `n_numbers` counts the table's numeric columns."""
    piles: tuple[float, ...] = ()
    if len(exact) < numbers.repeats.sum():
        counts = np.bincount(exact.searchsorted(numbers.x), numbers.repeats)
        piles = marginals.piles_at_limits(exact, counts)
    if not piles or len(numbers.censored.bounds) or len(exact) <= len(piles) + 2:
        return _on_best_scale(column, numbers)
    rest = np.setdiff1d(exact, piles)
    apart = replace(with_range(column, rest, numbers.censored), piles=piles, whole=column.whole)
    apart = _on_best_scale(apart, numbers.without(piles))
    if n_numbers > _WIDE or not set(piles) <= {exact[0], exact[-1]}:
        return apart
    return _with_limits(column, apart, numbers, exact) or apart


def _with_limits(column: Column, apart: Column, numbers: Numbers, exact: Array) -> Column | None:
    """A pile at an end may be the tail of the other values, cut off by a limit. It is if that has a
    lower BIC than a share of its own."""
    few = Rows(numbers.x[:, None]).spread(effort.COLUMN_ROWS)
    x, weights = numbers.x[few], numbers.weights[few]
    weights = weights * min(1, effort.COLUMN_ROWS / weights.sum())
    numbers = Numbers(x, weights, weights, numbers.censored)
    body, shares = (
        numbers.without(apart.piles),
        np.array([weights[x == v].sum() for v in apart.piles]),
    )
    if not shares.all() or len(rows := body.sample()[0]) < 3:
        return None
    n, counts = weights.sum(), np.append(shares, body.weights.sum())
    lowest = marginals.best_normals(rows, apart.step, apart.scale)[0]
    lowest += bic(float(counts @ np.log(counts / n)) / n, n, len(shares))
    ends = (
        exact[0] if exact[0] in apart.piles else -np.inf,
        exact[-1] if exact[-1] in apart.piles else np.inf,
    )
    plain = replace(
        column, family="gaussian", reason="a measurement", limits=tuple(map(float, ends))
    )
    logged = replace(
        plain, family="log_gaussian", reason=_LOGGED, step=finest_step(exact, numbers.censored)
    )
    best = None
    for own in [plain, logged][: 1 + (column.low > 0)]:
        censored = Censored(own.limit_bounds(np.array(apart.piles)), shares)
        score = marginals.best_normals(
            body._replace(censored=censored).sample()[1], own.step, own.scale
        )[0]
        if (score := score + CLEARLY * (own is logged)) < lowest:
            best, lowest = own, score
    return best


def _on_best_scale(column: Column, numbers: Numbers) -> Column:
    scale = _best_scale(column, numbers) if len(numbers.x) else None
    if scale is None:
        return replace(column, family="gaussian", reason="a measurement")
    column = replace(column, step=finest_step(np.unique(numbers.x), numbers.censored))
    if isinstance(scale, Probit):
        reason = (
            f"a measurement that is spread evenly, from {scale.low:,.10g} to {scale.high:,.10g}"
        )
        return replace(column, family=POWER, reason=reason, power=scale)
    if not isinstance(scale, Power):
        return replace(column, family="log_gaussian", reason=_LOGGED)
    power = f"the power {scale.exponent:g}" if scale.exponent else "the logarithm"
    of_what = f"its distance from {scale.origin:,.10g}" if scale.origin else "it"
    reason = f"a skewed measurement; {power} of {of_what} fits better"
    return replace(column, family=POWER, reason=reason, power=scale)


def _best_scale(column: Column, numbers: Numbers) -> Scale | None:
    """Groups can pass for skew, so a scale must beat small mixtures of the plain values, and with
    fewer components."""
    exact, rows = numbers.sample()
    if len(exact) < 3:
        return None
    scales: list[Scale] = [Logarithm()] if column.low > 0 else []
    if rows is exact:
        if (fitted := marginals.most_normal_scale(exact, column.low)) is None:
            return None
        scales = list(dict.fromkeys([*scales, fitted]))
    # A detection limit speaks of an amount, which must not be taken to go below 0.
    has_limit = (numbers.censored.bounds[:, 0] <= 0).any()
    step, best = finest_step(exact.table[:, 0], numbers.censored), None
    lowest, needed = (
        marginals.best_normals(rows, column.step, None, patience=2) if scales else (0, 0)
    )
    for scale in scales:
        score, k = marginals.best_normals(rows, step, scale)
        # The logarithm has nothing to estimate, so a draw is enough, unless ties would make spikes.
        may_draw = k == 1 or (isinstance(scale, Logarithm) and len(exact) > exact.size / 2)
        # A row of groups looks flat from afar, so that scale gets no benefit of the doubt.
        is_simpler = k == 1 < needed and not isinstance(scale, Probit)
        doubt = -CLEARLY if best is None and (has_limit or is_simpler) else CLEARLY
        most = 1 if isinstance(scale, Probit) else needed - 1 + may_draw
        if score + doubt < lowest and (k <= most or rows is not exact):
            best, lowest = scale, score
    return best
