"""Which family suits a column, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualflat.data.fields import BLANK, Field
from dualflat.data.identifiers import what_it_names, words_of
from dualflat.data.inference import AUTO, CATEGORY, NUMBER
from dualflat.data.learning import Wanted
from dualflat.data.schema import Values
from dualflat.data.words import RATING
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.families import Family, LogNormal, Normal
from dualflat.families.registry import as_family
from dualflat.fitting.criteria import bic
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place
from dualflat.numeric.scales import Logarithm
from dualflat.tables import marginals
from dualflat.tables.columns import COUNTS, MEASUREMENTS, Column, check_size
from dualflat.tables.marginals import CLEARLY
from dualflat.tables.measurements import Censored, Numbers, as_measurement, finest_step, with_range

_LARGE_COUNT = 20  # a median, from which some power of a count is as good as normal
_FEW_GROUPS = 3
_POINTS = 5  # of the usual rating scale, which almost any curve would fit
_OF_COUNTS = {
    "poisson": "counts for which Poisson will do",
    "negative_binomial": "counts that vary more than Poisson's",
}
_UNITS = {"age", "year", "g", "gram", "grams", "kg", "mm", "cm", "weight", "mass", "height"}


_CORRELATED: dict[Any, str] = {Normal(): "gaussian", LogNormal(): "log_gaussian"}  # under a hurdle

_SYNONYMS: dict[Any, str] = {"normal": "gaussian", "log_normal": "log_gaussian"}


class Choice(NamedTuple):
    """What suits a column by itself."""

    column: Column
    measured: Column | None = None  # for a rating, what it may be instead
    prefers_measured: bool = False


def wanted_for(families: Mapping[Any, Any], missing: Any, weight_type: str) -> Wanted:
    """What the schema must make of each column, for the families that the user has given some."""
    kinds = {None: None, "auto": AUTO, "categorical": CATEGORY}
    by_column = {name: kinds.get(family, NUMBER) for name, family in families.items()}
    return Wanted(AUTO, by_column, missing, weight_type, takes_intervals=True)


def settled(choices: Sequence[Choice]) -> tuple[Column, ...]:
    """Columns of a few whole numbers are ratings, unless most are like rounded measurements.

    They decide together, so that the items of one scale are not modelled in two ways.
    """
    votes = [own.prefers_measured for own in choices if own.column.levels and own.column.whole]
    are_rounded = 2 * sum(votes) > len(votes)
    return tuple((are_rounded and own.measured) or own.column for own in choices)


def infer(field: Field, values: Values, rows: Rows, given: Any, n_numbers: int) -> Choice:
    """`rows` gives the weights, `given` is the user's choice or "auto", and `n_numbers` counts the
    table's numeric columns."""
    if not field.is_read:
        return Choice(Column(field.name, None, field.reason))
    if field.kind == "category":
        reason = "ticked or blank" if BLANK in field.levels else f"{len(field.levels)} categories"
        reason = reason if given == "auto" else "as given"
        return Choice(Column(field.name, "categorical", reason, field.levels))
    x, weights, bounds = values[field.name], rows.frequencies(), values.bounds_in(field.name)
    check_size(x, field.name)
    is_censored = ~np.isnan(bounds[:, 0]) & (weights > 0)
    censored = Censored(bounds[is_censored], weights[is_censored])
    if not (kept := ~np.isnan(x) & (weights > 0)).all():
        x, weights = x[kept], weights[kept]
    column = Column(field.name, None, "")
    given = _SYNONYMS.get(given, given)
    if hurdle := _CORRELATED.get(getattr(given, "family", None)):
        column, given = replace(column, piles=(0.0,), is_hurdle=True), hurdle
        x, weights = x[x != 0], weights[x != 0]
    # Sampling weights would make one heavy row look like a pile.
    repeats = weights if rows.size == rows.total_weight else np.ones(len(x))
    found = _of_numbers(column, Numbers(x, weights, repeats, censored), given, n_numbers)
    column = found.column
    if column.family is None:
        if given != "auto":
            why = f" is {column.reason}, and so cannot be {given}"
            raise InputError(Place(column=field.name), why)
        return Choice(Column(field.name, None, column.reason))

    piles = " and ".join(f"{value:,.10g}" for value in column.piles)
    remarks = [f"with a pile at {piles}"] * bool(piles)
    limits = " and ".join(f"{value:,.10g}" for value in column.limits if np.isfinite(value))
    remarks += [f"cut off at {limits}"] * bool(limits)
    remarks += ["some values are censored"] * bool(is_censored.any())
    return found._replace(column=replace(column, reason="; ".join([column.reason, *remarks])))


def _of_numbers(column: Column, numbers: Numbers, given: Any, n_numbers: int) -> Choice:
    (x, weights, _, censored), exact = numbers, np.unique(numbers.x)
    column = with_range(column, exact, censored)
    if not column.step:
        return Choice(column)
    if given != "auto":
        step = finest_step(exact, censored) if given == "log_gaussian" else column.step
        family = _checked(given, exact, column.name)
        return Choice(replace(column, family=family, reason="as given", step=step))
    is_exact = not len(censored.bounds)
    if column.whole and is_exact and (usual := _rating_levels(x, weights, exact)):
        reason = f"whole numbers with {len(usual)} levels"
        if rare := len(exact) - len(usual):
            reason += f"; {rare} far from the rest count as missing"
        rating = replace(column, family="categorical", reason=reason, levels=usual)
        rounded = replace(column, family="gaussian", reason="a measurement in whole numbers")
        gain = _gain_of_rounded_normals(numbers, column.step)
        return Choice(
            rating, rounded if gain > -2 * CLEARLY else None, gain > 0 and len(usual) > _POINTS
        )
    if column.whole and is_exact and (what := what_it_names(column.name, x, weights)):
        return Choice(replace(column, reason=what))
    measured = as_measurement(column, numbers, exact, n_numbers)
    # Only a measurement keeps its correlations, and a large count loses nothing by being one.
    rest = numbers.without(measured.tied).x
    if n_numbers > 1 and column.whole and len(rest) and np.median(rest) >= _LARGE_COUNT:
        return Choice(measured)
    return Choice(_as_count(column, numbers, measured) or measured)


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


def _gain_of_rounded_normals(numbers: Numbers, step: float) -> float:
    """In BIC, over free shares. A measurement's levels thin out at both ends, unlike a rating's."""
    rows = numbers.sample()[0]
    if len(rows) < _POINTS:
        return -np.inf
    shares = rows.block_weights() / rows.total_weight
    free = bic(float(shares @ np.log(shares / step)), rows.size, len(rows) - 1)
    return free - marginals.best_normals(rows, step, None)[0]


def _as_count(column: Column, numbers: Numbers, measured: Column) -> Column | None:
    """By the BIC of small mixtures, since the groups are not known yet."""
    x = numbers.x
    if not (len(x) and column.whole and column.low >= 0 and column.step == 1):
        return None
    if column.low == 0 and np.min(x[x > 0], initial=np.inf) > 3:
        numbers = numbers.without([0])  # zeros that stand apart say nothing of the rest
    if not len(numbers.x) or len(rows := numbers.sample()[1]) < 3:
        return None
    scale = Logarithm() if measured.scale and numbers.x.min() > 0 else None
    best, found = marginals.best_normals(rows, 1, scale)[0], None
    # One that never comes near 0 is more likely a rounded measurement.
    best += -CLEARLY if numbers.x.min() > 3 else CLEARLY
    has_unit = not _UNITS.isdisjoint(words_of(column.name))
    for family, reason in _OF_COUNTS.items():
        score, needed = marginals.best_mixture(family, rows)
        # Many narrow components can mimic any shape, such as that of ages. That is a tie, which
        # a unit in the name breaks.
        if score < best and not (has_unit and needed > _FEW_GROUPS):
            best, found = score, replace(column, family=family, reason=reason)
    return found


def _checked(given: Any, levels: Array, name: Any) -> str | Family:
    if given in MEASUREMENTS:
        support = domains.POSITIVE if given == "log_gaussian" else domains.REAL
    elif (family := as_family(given)).event_ndim:
        raise ValueError(f"column {name!r} needs a family of one number, not {given!r}")
    else:
        support = family.support
    checks.check_values(levels, support, 0, str(given), f"the sorted values of {name!r}")
    return given if given in MEASUREMENTS + COUNTS else family
