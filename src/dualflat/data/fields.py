"""How one column's cells become values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dualflat.data.cells import Cells, Listed
from dualflat.data.intervals import Bounded
from dualflat.data.words import DASHES, DOUBTFUL_GAPS, GAPS, category_key, loosely, spelled
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place

BLANK = ""  # the level of a tick box that was left empty


@dataclass(frozen=True)
class Field:
    """How a fitted model reads one column. A `Schema` has one for each.

    Parameters
    ----------
    name : str or int
        The column's name, or its position in an array.
    kind : {"number", "count", "category", "date", "text", "unused"}
        What the column holds. Columns of the last three kinds are left out of the model.
    decimal : {".", ","}
        How a cell such as 1,234 or 1.234 is read. None if a model of format 1 does not say.
    unit : str
        "%", a currency sign or "". None if a model of format 1 does not say.
    placeholders : tuple
        Numbers and words that stand for a missing value.
    levels : tuple
        The categories that recur, in the order of their codes. For a column of numbers, the only
        ones that the model knows, if it takes them as categories.
    low, high : float
        Round numbers that enclose the training values.
    has_bounds : bool
        Whether some training cells were bounds, such as <0.5.
    intervals : {"", "bounds", "bands"}
        The cells that are read as censored values: none, so that they count as missing; bounds; or
        those and bands such as 10-20.
    keeps_case : bool
        Whether "yes" and "Yes" are different categories.
    reason : str
        Why the column is left out, if it is.

    Examples
    --------
    >>> import pandas as pd
    >>> from dualflat import GaussianMixture
    >>> table = pd.DataFrame({"price": ["$1.50", "$2.25", "$4.00"]})
    >>> field = GaussianMixture(1).fit(table).schema_["price"]
    >>> field.kind, field.unit
    ('number', '$')
    """

    name: Any
    kind: str = "number"
    decimal: str | None = "."
    unit: str | None = ""
    placeholders: tuple[Any, ...] = ()
    levels: tuple[Any, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    has_bounds: bool = False
    intervals: str = ""
    keeps_case: bool = False
    reason: str = field(default="", compare=False)  # why it is not read

    @property
    def is_read(self) -> bool:
        return self.kind in ("number", "count", "category")

    def between(self, low: float, high: float) -> "Field":
        """With another range. `dataclasses.replace` would be felt on a wide table."""
        field = object.__new__(Field)
        vars(field).update(vars(self), low=low, high=high)
        return field

    def values(self, cells: Cells) -> Array:
        """Numbers, or the codes of categories; NaN for a cell that counts as missing."""
        if self.kind != "category":
            return self._numbers(cells)
        if are_floats(self.levels):
            return codes_among(self.levels, self._numbers(cells))
        listed = cells.listed
        codes = np.fromiter(map(self._code, listed.labels), float)[listed.places]
        if self._missing_numbers:
            codes[self._is_missing_number(cells)] = np.nan
        return codes

    def bounds(self, cells: Cells) -> Array | None:
        """The ends of the censored values, as (−inf, 0.5) for <0.5; or None if there are none."""
        if not self.intervals:
            if isinstance(cells, Bounded) and cells.bounds(".", False) is not None:
                raise InputError(
                    Place(column=self.name),
                    " has censored values, which only a mixture takes, in a column of numbers",
                )
            return None
        bounds = cells.bounds(self.decimal or ".", self.intervals == "bands")
        if bounds is None:
            return None
        if self.placeholders and not isinstance(cells, Bounded):
            listed = cells.listed
            bounds[np.fromiter(map(self.is_placeholder, listed.labels), bool)[listed.places]] = (
                np.nan
            )
        if (is_reversed := bounds[:, 1] < bounds[:, 0]).any():
            row = int(is_reversed.argmax())
            cell = cells.listed.labels[cells.listed.places[row]]
            found = f" is {cell!r:.40}, whose upper end is below its lower one"
            raise InputError(Place(row=row, column=self.name), found, value=cell)
        return bounds

    def is_surely_missing(self, cells: Cells) -> Array:
        """The cells that may be overwritten, since they say only that there is no value."""
        is_missing = np.isnan(self.values(cells))
        if not is_missing.any():
            return is_missing
        words = GAPS - DOUBTFUL_GAPS if self.kind == "category" else GAPS | DASHES
        listed = cells.listed
        is_said = listed.each_word(lambda word: word in words or self.is_placeholder(word), False)
        return is_missing & (
            is_said | listed.is_blank[listed.places] | self._is_missing_number(cells)
        )

    def is_placeholder(self, label: Any) -> bool:
        return bool(self.placeholders) and loosely(label) in self._placeholder_keys

    def written(self, value: Any) -> str:
        """A number or a category in this column's own notation."""
        if not isinstance(value, float):
            return str(value)
        text = f"{100 * value:.15g}%" if self.unit == "%" else spelled(value)
        if self.unit and self.unit != "%":
            text = f"{'-' * (value < 0)}{self.unit}{text.removeprefix('-')}"
        return text.replace(".", self.decimal or ".")

    def _numbers(self, cells: Cells) -> Array:
        x = cells.numbers(self.decimal or ".")
        return (
            np.where(self._is_missing_number(cells, x), np.nan, x) if self._missing_numbers else x
        )

    def _is_missing_number(self, cells: Cells, x: Array | None = None) -> Array:
        x = cells.numbers(self.decimal or ".") if x is None else x
        return np.isin(x, cells.rounded(self._missing_numbers))

    def _code(self, label: Any) -> float:
        exact, close, loose = self._codes
        if label in exact and label not in self.placeholders:
            return exact[label]
        if self.is_placeholder(label):
            return math.nan
        if label == BLANK or label in GAPS:
            return exact.get(BLANK, math.nan)
        text = spelled(label)
        if text in exact:
            return exact[text]
        if not self.keeps_case and (key := category_key(text)) in close:
            return close[key]
        return loose.get(loosely(label, self.keeps_case), math.nan)

    @cached_property
    def _codes(self) -> tuple[dict[Any, int], dict[str, int], dict[Any, int]]:
        exact = {level: code for code, level in enumerate(self.levels)}
        last_first = list(reversed(exact.items()))
        return (
            exact,
            {category_key(spelled(x)): code for x, code in last_first},
            {loosely(x, self.keeps_case): code for x, code in last_first},
        )

    @cached_property
    def _placeholder_keys(self) -> set[Any]:
        return set(map(loosely, self.placeholders))

    @cached_property
    def _missing_numbers(self) -> list[float]:
        if not self.placeholders:
            return []
        listed = Listed.of(self.placeholders)
        x = np.where(listed.numerals.side, np.nan, listed.numerals.chosen(self.decimal or "."))
        return x[~np.isnan(x)].tolist()


def are_floats(levels: Iterable[Any]) -> bool:
    """Whether cells are matched with these levels as numbers, and not by their spelling."""
    return all(type(level) is float for level in levels)


def codes_among(levels: tuple[float, ...], x: Array) -> Array:
    """Each number's place among some levels; NaN if it is none of them."""
    known = np.array([*levels, np.nan])
    order = known.argsort()
    places = order[known[order].searchsorted(x).clip(max=len(levels))]
    return np.where(known[places] == x, places, np.nan)
