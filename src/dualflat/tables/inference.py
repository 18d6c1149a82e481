"""Which family suits a column, and why."""

import datetime
import math
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.families import Family
from dualflat.families.gaussian_learner import GaussianLearner
from dualflat.families.registry import as_family
from dualflat.families.scale import Rounding
from dualflat.io.words import MOST_LEVELS, RATING, are_codes, are_strays
from dualflat.mixtures.criteria import bic
from dualflat.mixtures.em import accelerated_em
from dualflat.mixtures.fit import Plan, best_run
from dualflat.mixtures.progress import Progress
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import COUNTS, MEASUREMENTS, Column, factorised, number, numbers
from dualflat.tables.frames import Cells

_TRIAL_ROWS, _TRIAL_GROUPS, _CLEARLY = 3000, 6, 6.0  # the last is a gain in BIC
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b|\d\d?/\d\d?/\d\d$")
_IDENTIFIERS = {"id", "uid", "uuid", "key", "index", "zip", "zipcode", "postcode", "phone"}
_UNITS = {"age", "year", "g", "gram", "grams", "kg", "mm", "cm", "weight", "mass", "height"}


def infer(name: Any, cells: Cells, rows: Rows, given: Any, missing: tuple[Any, ...]) -> Column:
    """`rows` gives the weights, and `given` is the user's choice or "auto"."""
    column = Column(name, None, "", missing=missing)
    if given is None or (given == "auto" and cells.is_date):
        return replace(column, reason="as given" if given is None else "dates")
    kept = slice(None) if rows.weights is None else rows.counted()
    values, remark = cells.values[kept], ""
    if values.dtype == object or given == "categorical":
        distinct, places = factorised(values)
        counts: Counter[Any] = Counter()
        repeats = rows.block_weights()[kept] if rows.is_counted else None
        for value, count in zip(
            distinct, np.bincount(places, repeats).astype(int).tolist(), strict=True
        ):
            if value is not None and value not in missing:
                counts[value] += count
        words = [value for value in counts if math.isnan(number(value))]
        n_codes = sum(
            n for v, n in counts.items() if isinstance(v, str) and re.fullmatch(r"0\d+", v)
        )
        n_words = sum(map(counts.__getitem__, words))
        tally = n_words, len(words), counts.total() - n_words, len(counts) - len(words)
        is_text = are_codes(n_codes, tally[2]) or not are_strays(*tally)
        if given == "categorical" or (given == "auto" and (is_text or cells.is_category)):
            return _of_categories(column, counts, cells.order, given != "auto")
        remark = (
            f"; {len(words)} non-number(s), such as {words[0]!r}, count as missing" if words else ""
        )
    x = numbers(values, missing, name)
    seen = ~np.isnan(x)
    weights = rows.frequencies()[kept][seen]
    column = _of_numbers(column, x[seen], weights, given)
    return replace(column, reason=column.reason + remark, has_text=bool(remark))


def _of_categories(
    column: Column, counts: Counter[Any], order: tuple[Any, ...], is_given: bool
) -> Column:
    levels = [level for level in order if level in counts]
    levels += sorted(set(counts) - set(levels), key=lambda v: (isinstance(v, str), _sortable(v)))
    m, n = len(levels), counts.total()
    if m < 2:
        return replace(column, reason="constant" if m else "empty", levels=tuple(levels))
    if is_given and m > MOST_LEVELS:
        raise ValueError(f"column {column.name!r} has {m:,} categories, and {MOST_LEVELS} may be")
    if not is_given:
        if are_dates(levels):
            return replace(column, reason="dates")
        if m > min(MOST_LEVELS, max(2, n / 2 if m <= RATING else n / 5)):
            is_prose = np.mean([str(level).count(" ") for level in levels[:100]]) > 1.5
            what = "free text" if is_prose else "an identifier or other text"
            return replace(column, reason=f"{what}, with {m:,} values in {n:,} rows")
    reason = "as given" if is_given else f"{m} categories"
    return replace(column, family="categorical", reason=reason, levels=tuple(levels))


def _sortable(value: Any) -> Any:
    return (0, value) if isinstance(value, int | float) else (1, str(value).casefold(), str(value))


def _of_numbers(column: Column, x: Array, weights: Array, given: Any) -> Column:
    levels = np.unique(x)
    if len(levels) < 2:
        reason = "constant" if len(x) else "empty"
        return replace(column, reason=reason, levels=tuple(levels.tolist()))
    whole = bool((levels == levels.round()).all() and np.abs(levels).max() < 2**62)
    gaps = np.diff(levels)
    # Gaps widen along a skewed column, so on a log scale only the least tells of rounding.
    steps = np.quantile(gaps, [0.25, 0], method="lower").tolist()
    step = steps[given == "log_gaussian"]
    column = replace(column, step=step, low=float(levels[0]), high=float(levels[-1]), whole=whole)
    if given != "auto":
        return replace(column, family=_checked(given, levels, column.name), reason="as given")
    words = _words_of(column.name)
    usual = (
        np.unique(without_extremes(x, 1.5)) if len(levels) < 2 * RATING else levels
    )  # less typos
    if whole and len(usual) <= RATING and 2 * len(usual) <= weights.sum():
        reason = f"whole numbers with {len(usual)} levels"
        if len(rare := np.setdiff1d(levels, usual)):
            reason += f"; {len(rare)} far from the rest, such as {rare[0]:g}, count as missing"
        return replace(column, family="categorical", reason=reason, levels=tuple(usual.tolist()))
    if whole and _is_identifier(column.name, x, levels, weights):
        return replace(column, reason="an identifier")
    family, reason = _best_family(column, x, weights, bool(_UNITS & set(words)))
    return replace(column, family=family, reason=reason, step=steps[family == "log_gaussian"])


def is_identifier(name: Any, x: Array, weights: Array | None) -> bool:
    seen = ~np.isnan(x)
    x, weights = x[seen], (np.ones(len(x)) if weights is None else weights)[seen]
    return bool((x == x.round()).all()) and _is_identifier(name, x, np.unique(x), weights)


def are_dates(levels: Any) -> bool:
    return all(isinstance(v, datetime.date) or _DATE.match(str(v)) for v in levels)


def _words_of(name: Any) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def _is_identifier(name: Any, x: Array, levels: Array, weights: Array) -> bool:
    """By name, or if whole numbers never repeat, though too close for that to be chance."""
    if _IDENTIFIERS & set(_words_of(name)[-1:]):
        return True
    n = len(x)
    is_unique = len(levels) == n and weights.sum() < 2 * n
    return is_unique and n > RATING and n * n > 12 * (levels[-1] - levels[0])


def _best_family(column: Column, x: Array, weights: Array, has_unit: bool) -> tuple[str, str]:
    """By the BIC of small mixtures, since the groups are not known yet."""
    can_count = column.whole and column.low >= 0 and column.step == 1 and not has_unit
    plain = "gaussian", "a measurement"
    if column.low <= 0 and not can_count:
        return plain
    if column.low == 0 and x[x > 0].min() > 3:  # zeros that stand apart say nothing of the rest
        x, weights = x[x > 0], weights[x > 0]
    few = Rows(x[:, None]).spread(_TRIAL_ROWS)
    values, places = np.unique(without_extremes(x[few]), return_inverse=True)
    shares = np.bincount(places, weights[few])
    rows = Rows(values[:, None], shares, observations=min(float(shares.sum()), _TRIAL_ROWS))
    if len(values) < 3:
        return plain
    scores = {plain: _bic("normal", rows, Rounding(column.step))}
    if column.low > 0:
        logged = "log_gaussian", "a measurement that fits better on a log scale"
        scores[logged] = _bic("log_normal", rows, Rounding(np.diff(values).min(), True)) + _CLEARLY
    if can_count:  # one that never comes near 0 is more likely a rounded measurement
        doubt = _CLEARLY if x.min() > 3 else -_CLEARLY
        scores["poisson", "counts for which Poisson will do"] = _bic("poisson", rows) + doubt
        spread = "negative_binomial", "counts that vary more than Poisson's"
        scores[spread] = _bic("negative_binomial", rows) + doubt
    return min(scores, key=scores.__getitem__)


def _bic(family: str, rows: Rows, rounding: Rounding | None = None) -> float:
    learner, best = as_family(family).learner(rows), math.inf
    if isinstance(learner, GaussianLearner):
        learner.rounding = rounding
    for k in range(1, min(_TRIAL_GROUPS, len(rows) // 2) + 1):
        plan = Plan(k, accelerated_em, 30, 0.1 / rows.size, n_init=1)
        run = best_run(learner, plan, np.random.default_rng(0), Progress())
        score = bic(run.objective, rows.size, run.mixture.n_parameters)
        if score >= best:
            break
        best = score
    return best


def _checked(given: Any, levels: Array, name: Any) -> str | Family:
    if given in MEASUREMENTS:
        support = domains.POSITIVE if given == "log_gaussian" else domains.REAL
    elif (family := as_family(given)).event_ndim:
        raise ValueError(f"column {name!r} needs a family of one number, not {given!r}")
    else:
        support = family.support
    checks.check_values(levels, support, 0, str(given), f"the sorted values of {name!r}")
    return given if given in MEASUREMENTS + COUNTS else family
