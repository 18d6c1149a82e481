"""Which family suits a column, and why."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualflat.data.fields import BLANK, Field
from dualflat.data.identifiers import what_it_names, words_of
from dualflat.data.inference import AUTO, CATEGORY, NUMBER
from dualflat.data.learning import Wanted
from dualflat.data.ranges import rounded_outwards
from dualflat.data.schema import Values
from dualflat.data.words import RATING
from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.observations import as_given, as_rows
from dualflat.engine import effort
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows, stacked
from dualflat.families import Family, LogNormal, Normal
from dualflat.families.registry import as_family
from dualflat.families.scale import Rounding
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.criteria import bic
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Plan, best_run
from dualflat.fitting.progress import Progress
from dualflat.fitting.sizes import search_sizes
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place
from dualflat.tables.columns import COUNTS, MEASUREMENTS, Column, check_size

_CLEARLY = 6.0  # a gain in BIC
_FEW_GROUPS = 3
_OF_COUNTS = {
    "poisson": "counts for which Poisson will do",
    "negative_binomial": "counts that vary more than Poisson's",
}
_UNITS = {"age", "year", "g", "gram", "grams", "kg", "mm", "cm", "weight", "mass", "height"}


_CORRELATED: dict[Any, str] = {Normal(): "gaussian", LogNormal(): "log_gaussian"}  # under a hurdle


class _Censored(NamedTuple):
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


def wanted_for(families: Mapping[Any, Any], missing: Any, weight_type: str) -> Wanted:
    """What the schema must make of each column, for the families that the user has given some."""
    kinds = {None: None, "auto": AUTO, "categorical": CATEGORY}
    by_column = {name: kinds.get(family, NUMBER) for name, family in families.items()}
    return Wanted(AUTO, by_column, missing, weight_type, takes_intervals=True)


def infer(field: Field, values: Values, rows: Rows, given: Any) -> Column:
    """`rows` gives the weights, and `given` is the user's choice or "auto"."""
    if not field.is_read:
        return Column(field.name, None, field.reason)
    if field.kind == "category":
        reason = "ticked or blank" if BLANK in field.levels else f"{len(field.levels)} categories"
        return Column(
            field.name, "categorical", reason if given == "auto" else "as given", field.levels
        )
    x, weights, bounds = values[field.name], rows.frequencies(), values.bounds_in(field.name)
    check_size(x, field.name)
    is_censored = ~np.isnan(bounds[:, 0]) & (weights > 0)
    censored = _Censored(bounds[is_censored], weights[is_censored])
    if not (kept := ~np.isnan(x) & (weights > 0)).all():
        x, weights = x[kept], weights[kept]
    column = Column(field.name, None, "")
    if hurdle := _CORRELATED.get(getattr(given, "family", None)):
        column, given = replace(column, has_zeros=True), hurdle
        x, weights = x[x != 0], weights[x != 0]
    column = _of_numbers(column, x, weights, given, censored)
    if column.family is None and given != "auto":
        raise InputError(Place(column=field.name), f" is {column.reason}, and so cannot be {given}")
    if column.family is not None and column.has_zeros:
        column = replace(column, reason=f"{column.reason}, with a share of zeros")
    if column.family is not None and is_censored.any():
        return replace(column, reason=f"{column.reason}; some values are censored")
    return column if column.family else Column(field.name, None, column.reason)


def _of_numbers(
    column: Column, x: Array, weights: Array, given: Any, censored: _Censored
) -> Column:
    exact = np.unique(x)
    levels = np.union1d(exact, censored.ends) if len(censored.bounds) else exact
    if len(levels) < 2:
        return replace(column, reason="constant" if len(levels) else "empty")
    whole = bool((levels == levels.round()).all() and np.abs(levels).max() < 2**62)
    # Gaps widen along a skewed column, so on a log scale only the least tells of rounding. Two
    # digits are enough for a floor, and too few to give a value away.
    gaps = np.quantile(np.diff(exact if len(exact) > 1 else levels), [0.25, 0], method="lower")
    steps = [float(f"{gap:.2g}") for gap in gaps]
    low, high = map(float, rounded_outwards(levels[0], levels[-1]))
    if (np.isneginf(censored.bounds[:, 0]) & (censored.bounds[:, 1] <= 0)).any():
        low = min(low, -high)  # or it would pass for a column that is never negative
    column = replace(column, step=steps[given == "log_gaussian"], low=low, high=high, whole=whole)
    if given != "auto":
        return replace(column, family=_checked(given, exact, column.name), reason="as given")
    if whole and not len(censored.bounds) and (usual := _rating_levels(x, weights, levels)):
        reason = f"whole numbers with {len(usual)} levels"
        if rare := len(levels) - len(usual):
            reason += f"; {rare} far from the rest count as missing"
        return replace(column, family="categorical", reason=reason, levels=usual)
    if whole and not len(censored.bounds) and (what := what_it_names(column.name, x, weights)):
        return replace(column, reason=what)
    has_unit = not _UNITS.isdisjoint(words_of(column.name))
    family, reason = _best_family(column, x, weights, censored, has_unit)
    return replace(column, family=family, reason=reason, step=steps[family == "log_gaussian"])


def _rating_levels(x: Array, weights: Array, levels: Array) -> tuple[float, ...]:
    """The few whole numbers that a column keeps to, less its typos; or none if it has more.

    A large one that occurs once would identify its row, so such a column is a measurement.
    """
    if len(levels) >= 2 * RATING:
        return ()
    usual, counts = (
        np.unique(without_extremes(x, 1.5)),
        np.bincount(levels.searchsorted(x), weights),
    )
    is_telling = (counts[levels.searchsorted(usual)] < 2) & (np.abs(usual) > RATING)
    is_rating = len(usual) <= RATING and 2 * len(usual) <= weights.sum() and not is_telling.any()
    return tuple(usual.tolist()) if is_rating else ()


def _best_family(
    column: Column, x: Array, weights: Array, censored: _Censored, has_unit: bool
) -> tuple[str, str]:
    """By the BIC of small mixtures, since the groups are not known yet."""
    can_count = column.whole and column.low >= 0 and column.step == 1
    plain = "gaussian", "a measurement"
    if not len(x) or (column.low <= 0 and not can_count):
        return plain
    if (
        column.low == 0 and np.min(x[x > 0], initial=np.inf) > 3
    ):  # zeros that stand apart say nothing of the rest
        x, weights = x[x > 0], weights[x > 0]
    few = Rows(x[:, None]).spread(effort.COLUMN_ROWS)
    values, places = np.unique(without_extremes(x[few]), return_inverse=True)
    shares = np.bincount(places, weights[few])
    size = min(float(shares.sum()), effort.COLUMN_ROWS)
    rows = Rows(values[:, None], shares, observations=size)
    if len(censored.bounds):
        rows = censored.beside(rows, shares.sum() / weights.sum())
    if len(values) < 3:
        return plain
    scores = {plain: _best_mixture("normal", rows, Rounding(column.step))[0]}
    if column.low > 0:
        logged = "log_gaussian", "a measurement that fits better on a log scale"
        rounding = Rounding(np.diff(values).min(), True)
        # A detection limit speaks of an amount, which must not be taken to go below 0.
        has_limit = (censored.bounds[:, 0] <= 0).any()
        scores[logged] = _best_mixture("log_normal", rows, rounding)[0] + (
            -_CLEARLY if has_limit else _CLEARLY
        )
    # One that never comes near 0 is more likely a rounded measurement.
    doubt = _CLEARLY if x.min() > 3 else -_CLEARLY
    for family, reason in _OF_COUNTS.items() if can_count else ():
        score, needed = _best_mixture(family, rows)
        # Many narrow components can mimic any shape, such as that of ages. That is a tie, which
        # a unit in the name breaks.
        if not (has_unit and needed > _FEW_GROUPS):
            scores[family, reason] = score + doubt
    return min(scores, key=scores.__getitem__)


def _best_mixture(family: str, rows: Rows, rounding: Rounding | None = None) -> tuple[float, int]:
    """The lowest BIC, and the number of components that has it."""
    if rows.bounds is not None:
        rows = replace(
            as_rows(as_family(family), as_given(Normal(), rows)),
            weights=rows.weights,
            observations=rows.size,
        )
    emission = emission_for(as_family(family), rows, rounding=rounding)

    def attempt(k: int, _: None) -> float:
        plan = Plan(accelerated_em, *effort.COLUMN_TRIAL.per_row(rows.size), n_init=1)
        run = best_run(EMStep(emission, rows, k), plan, np.random.default_rng(0), Progress())
        return bic(run.objective, rows.size, run.mixture.n_parameters)

    return search_sizes(
        range(1, min(effort.COLUMN_COMPONENTS, len(rows) // 2) + 1), attempt, [None]
    )


def _checked(given: Any, levels: Array, name: Any) -> str | Family:
    if given in MEASUREMENTS:
        support = domains.POSITIVE if given == "log_gaussian" else domains.REAL
    elif (family := as_family(given)).event_ndim:
        raise ValueError(f"column {name!r} needs a family of one number, not {given!r}")
    else:
        support = family.support
    checks.check_values(levels, support, 0, str(given), f"the sorted values of {name!r}")
    return given if given in MEASUREMENTS + COUNTS else family
