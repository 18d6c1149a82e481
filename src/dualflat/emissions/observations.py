"""From a user's table to checked rows of a family, with imputed values beside missing ones."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.data.intervals import Intervals, bounds_of, exact_values
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import uniforms
from dualflat.engine.sources.full_data import surveyed
from dualflat.engine.sources.source import Source
from dualflat.families.directions import VonMises
from dualflat.families.family import Family
from dualflat.families.gaussian import Gaussian
from dualflat.families.independent import Independent
from dualflat.families.product import Product, blocks
from dualflat.families.student import core_family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, on_host
from dualflat.numeric.domains import REAL
from dualflat.numeric.messages import InputError, InPython, Place


def takes_missing(family: Family) -> bool:
    return isinstance(family, Product) or _is_divisible(family)


def as_rows(family: Family, X: Any, typical: Callable[[], Array] | None = None) -> Rows:
    """Checked rows, where NaN is missing unless X has bounds for it. A missing value is imputed
    from a `typical` row, or from X."""
    if (bounds := bounds_of(X)) is not None:
        return _censored_rows(family, X, bounds, typical)
    return _uncensored_rows(family, exact_values(X), typical, checks.names_of(X))


def _censored_rows(family: Family, X: Any, bounds: Array, typical: Any) -> Rows:
    x, is_censored = np.array(exact_values(X), dtype=float), ~np.isnan(bounds[..., 0])
    for factor, columns in blocks(family, x.shape[1]):
        for c in range(columns.start, min(columns.stop, x.shape[1])):
            if (own := is_censored[:, c]).any():
                x[own, c] = _within(factor.factor, bounds[own, c], x[:, c])
    rows = _uncensored_rows(family, x, typical, checks.names_of(X))
    return Rows(rows.table, actual=np.where(is_censored, np.nan, x), bounds=bounds)


def _within(family: Family, bounds: Array, others: Array) -> Array:
    """Values spread over intervals, for starts. One that misses the support gets a value outside
    it, for the usual check to refuse."""
    (lower, upper), known = bounds.T, np.append(bounds, others)
    known = known[np.abs(known) <= checks.MAX_MAGNITUDE]
    (low, high), is_whole = family.interval, family.support.whole
    if isinstance(family, VonMises) and (np.isfinite(bounds) & (np.abs(bounds) > np.pi)).any():
        raise ValueError("intervals of angles must lie within −π and π")
    first, last = np.maximum(lower, low), np.minimum(upper, high)
    if is_whole:
        first, last = np.ceil(first), np.floor(last)
    is_empty = first > last
    reach = 0 if is_whole else known.std() or abs(known[0]) or 1
    open_start = np.maximum(last - reach, 0 if known.min() > 0 else -np.inf)
    first = np.where(first < -checks.MAX_MAGNITUDE, open_start, first)
    last = np.where(
        np.isinf(upper) & (is_whole | (high > checks.MAX_MAGNITUDE)), first + reach, last
    )
    x = first + (last - first) * (0.05 + 0.9 * uniforms(np.arange(len(first))))
    return np.where(is_empty, np.where(np.isinf(upper), lower, upper), x.round() if is_whole else x)


def _uncensored_rows(family: Family, X: Any, typical: Any, names: checks.Names) -> Rows:
    try:
        return Rows(family.as_table(X, "X"))
    except ValueError:
        if not takes_missing(family) or sparse.issparse(X) or np.ndim(X) != 2:
            raise
        actual = checks.as_numbers(X, "X").astype(float)
        if not (missing := np.isnan(actual)).any():
            raise
    table = np.where(missing, 0.0, actual)
    checks.check_table(table, checks.DATA, "dualflat", "X", names)
    imputed = np.zeros(table.shape[1]) if typical is None else np.ravel(typical())
    if len(imputed) != table.shape[1] or family.dimension not in (None, table.shape[1]):
        return Rows(table)  # for the caller to refuse
    for factor, columns in blocks(family, table.shape[1]):
        own = missing[:, columns]
        if not _is_divisible(factor) and (partly := own.any(axis=1) & ~own.all(axis=1)).any():
            raise InputError(
                f"the columns of {factor.name} must be all given or all NaN, unlike those of ",
                Place(row=int(partly.argmax())),
            )
        if typical is None:
            if (empty := own.all(axis=0)).any():
                place = columns.start + int(empty.argmax())
                name = place if names is None else list(names)[place]
                raise InputError(
                    Place(column=name), " is all NaN; drop it", InPython(", or use family='auto'")
                )
            imputed[columns] = (
                np.nanquantile(actual[:, columns], 0.5, axis=0, method="lower")
                if _is_divisible(factor)
                else actual[own[:, 0].argmin(), columns]
            )
    return Rows(np.where(missing, imputed, actual), actual=actual)


def rows_to_fit(
    family: Family,
    X: Any,
    sample_weight: Any,
    encode: Callable[[Any], Any] | None = None,
    k: int = 1,
    aligned: Mapping[str, Array] | None = None,
) -> tuple[Family, Rows]:
    """For a source, a sample that is large enough for k components, and knows the whole.

    `encode` turns the user's table, or each chunk of it, into numbers.
    """
    if isinstance(X, Source):
        read = partial(chunk_rows, family, encode)
        full, sample = surveyed(X, read, 100 * k, encode is not None, aligned)
        family, rows = rows_to_fit(
            family, as_given(family, sample), sample.weights, aligned=sample.aligned
        )
        return family, replace(rows, full=full)
    rows = as_rows(family, X := X if encode is None else encode(X))
    check_censoring(rows, checks.names_of(X))
    return family_and_rows(family, replace(rows, aligned=aligned or {}), sample_weight, "X", X)


def check_censoring(rows: Rows, names: checks.Names) -> None:
    """Refuse a column that any member which lies inside one interval would fit perfectly."""
    for c in map(int, np.flatnonzero(rows.censored_columns)):
        assert rows.bounds is not None
        ends = rows.bounds[~np.isnan(rows.bounds[:, c, 0]), c]
        if np.isnan(rows.exact.table[:, c]).all() and ends[:, 0].max() < ends[:, 1].min():
            raise InputError(
                Place(column=c if names is None else list(names)[c]),
                " has no exact value, and one number lies in all its intervals, "
                "so nothing can be estimated from it",
            )


def family_and_rows(
    family: Family, rows: Rows, sample_weight: Any, name: str, original: Any
) -> tuple[Family, Rows]:
    """The family that describes one of the rows, and those rows, checked and weighted."""
    rows, support = (
        replace(rows, weights=checks.as_weights(sample_weight, len(rows))),
        family.row_support,
    )
    if family.dimension not in (None, rows.columns):
        raise ValueError(
            f"{name} has {rows.columns} columns, but {family!r} needs {family.dimension}"
        )
    if support is not REAL and not checks.all_inside(rows.table, support):
        family.check_rows(rows, name, checks.names_of(original))
        rows = rows.take(rows.counted())  # only rows of weight 0 are outside
    return family_of(family, rows), rows


def as_given(family: Family, rows: Rows) -> Any:
    """Exact rows as a user would give them, which for matrices is as a stack."""
    if rows.bounds is not None:
        return Intervals.of(rows.table, rows.bounds)
    return family.events(rows.table) if family.event_ndim == 2 else rows.table


def family_of(family: Family, rows: Rows) -> Family:
    """That of one row of this table: a scalar family repeats over several columns."""
    family = family.for_rows(rows)
    return family if family.event_ndim or rows.columns == 1 else Independent(family, rows.columns)


def chunk_rows(family: Family, encode: Callable[[Any], Any] | None, X: Any, weights: Any) -> Rows:
    """Checked rows, too few to be sure that every column shows in them."""
    X = X if encode is None else encode(X)

    def typical() -> Array:
        x = checks.as_numbers(exact_values(X), "X").astype(float)
        row = on_host(x[np.isnan(x).argmin(axis=0), np.arange(x.shape[1])])
        for factor, columns in blocks(family, len(row)):
            inside = np.clip(1, factor.support.low, factor.support.high)
            row[columns] = np.where(np.isnan(row[columns]), inside, row[columns])
        return row

    return family_and_rows(family, as_rows(family, X, typical), weights, "X", X)[1]


def _is_divisible(family: Family) -> bool:
    """Whether any subset of its columns has a marginal."""
    return isinstance(core_family(family), Gaussian) or not family.factor.event_ndim
