"""Tables with missing values, and the independent blocks of columns that a gap can fall in."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.engine.rows import Rows
from dualflat.engine.sources.source import Source
from dualflat.engine.sources.whole import surveyed
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family
from dualflat.families.gaussian import Gaussian
from dualflat.families.product import Product
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, InPython, Place


def blocks(family: Family, d: int) -> list[tuple[Family, slice]]:
    """A product's factors with their columns; any other family is one block."""
    if isinstance(family, Product):
        return list(zip(family.factors, family.columns, strict=True))
    return [(family, slice(0, d))]


def members(p: Distribution) -> list[Distribution]:
    """The member of each block."""
    return p.family.split(p) if isinstance(p.family, Product) else [p]


def takes_gaps(family: Family) -> bool:
    return isinstance(family, Product) or _is_divisible(family)


def as_rows(family: Family, X: Any, typical: Callable[[], Array] | None = None) -> Rows:
    """Checked rows, where NaN is a gap. A `typical` row stands in for gaps, or else X's own do."""
    try:
        return Rows(family.as_table(X, "X"))
    except ValueError:
        if not takes_gaps(family) or sparse.issparse(X) or np.ndim(X) != 2:
            raise
        actual, names = checks.as_numbers(X, "X").astype(float), checks.names_of(X)
        if not (gaps := np.isnan(actual)).any():
            raise
    table = np.where(gaps, 0.0, actual)
    checks.check_table(table, checks.DATA, "dualflat", "X", names)
    stand_in = np.zeros(table.shape[1]) if typical is None else np.ravel(typical())
    if len(stand_in) != table.shape[1] or family.dimension not in (None, table.shape[1]):
        return Rows(table)  # for the caller to refuse
    for factor, columns in blocks(family, table.shape[1]):
        own = gaps[:, columns]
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
            stand_in[columns] = (
                np.nanquantile(actual[:, columns], 0.5, axis=0, method="lower")
                if _is_divisible(factor)
                else actual[own[:, 0].argmin(), columns]
            )
    return Rows(np.where(gaps, stand_in, actual), actual=actual)


def rows_to_fit(
    family: Family,
    X: Any,
    sample_weight: Any,
    encode: Callable[[Any], Any] | None = None,
    k: int = 1,
) -> tuple[Family, Rows]:
    """For a source, a sample that is large enough for k components, and knows the whole.

    `encode` turns the user's table, or each chunk of it, into numbers.
    """
    if isinstance(X, Source):
        whole, sample = surveyed(
            X, partial(chunk_rows, family, encode), 100 * k, encode is not None
        )
        family, rows = rows_to_fit(family, sample.table, sample.weights)
        return family, replace(rows, whole=whole if encode else whole.on_device(X))
    rows = as_rows(family, X := X if encode is None else encode(X))
    return family.rows_to_fit(rows.table, sample_weight, "X", X, rows.actual)


def chunk_rows(family: Family, encode: Callable[[Any], Any] | None, X: Any, weights: Any) -> Rows:
    """Checked rows, too few to be sure that every column shows in them."""
    X = X if encode is None else encode(X)

    def typical() -> Array:
        x = checks.as_numbers(X, "X").astype(float)
        row = x[np.isnan(x).argmin(axis=0), np.arange(x.shape[1])]
        for factor, columns in blocks(family, len(row)):
            inside = np.clip(1, factor.support.low, factor.support.high)
            row[columns] = np.where(np.isnan(row[columns]), inside, row[columns])
        return row

    rows = as_rows(family, X, typical)
    return family.rows_to_fit(rows.table, weights, "X", X, rows.actual)[1]


def _is_divisible(family: Family) -> bool:
    """Whether any subset of its columns has a marginal."""
    return isinstance(family, Gaussian) or not family.factor.event_ndim
