"""Which columns make a row unusual."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dualflat.data.schema import Values
from dualflat.numeric.arrays import Array


def surprise_by_column(
    surprise: Callable[[Values], Array], values: Values, names: Sequence[Any]
) -> Array:
    """(rows, names): how far each row's surprise falls when that one value is taken as missing."""

    def without(name: Any) -> Array:
        blank = np.where([own == name for own in values.columns], np.nan, 1)
        arrays = [values[own] * factor for own, factor in zip(values.columns, blank, strict=True)]
        bounds = None if values.bounds is None else values.bounds * blank[:, None]
        return surprise(replace(values, arrays=arrays, bounds=bounds))

    return surprise(values)[:, None] - np.column_stack([without(name) for name in names])
