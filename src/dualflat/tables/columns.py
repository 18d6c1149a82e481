"""How one column is modelled, and its values as the model sees them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualflat.families import Family
from dualflat.io.words import GAP_WORDS
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

MEASUREMENTS, COUNTS = ("gaussian", "log_gaussian"), ("poisson", "negative_binomial")
_BLANKS = GAP_WORDS | {""}


class Literal(str):
    """A declared category, which is no gap even if it is called NA."""


@dataclass(frozen=True)
class Column:
    """The family that a column was given, and why."""

    name: Any
    family: str | Family | None  # None if it is left out
    reason: str
    levels: tuple[Any, ...] = field(default=(), repr=False)  # a category's, or a constant's one
    step: float = field(default=0.0, repr=False)  # to which it seems to be rounded
    low: float = field(default=-math.inf, repr=False)
    high: float = field(default=math.inf, repr=False)
    whole: bool = field(default=False, repr=False)
    has_text: bool = field(default=False, repr=False)  # among its numbers
    missing: tuple[Any, ...] = field(default=(), repr=False)  # values that stand for a gap

    def encode(self, values: Array) -> Array:
        """Floats, with NaN for a gap or an unseen category."""
        if self.family == "categorical":
            codes = {level: code for code, level in enumerate(self.levels)}
            loose = {loosely(level): code for level, code in reversed(codes.items())}
            distinct, places = factorised(values)
            found = (codes[v] if v in codes else loose.get(loosely(v), np.nan) for v in distinct)
            return np.fromiter(found, float, len(distinct))[places]
        x = numbers(values, self.missing, self.name)
        if self.family == "log_gaussian":  # an impossible value must look unusual, unlike a gap
            return np.log(np.where(x <= 0, self.low / 1000, x))
        return np.where(x < 0, np.nan, x).round() if self.family in COUNTS else x

    def rounded(self, x: Array) -> Array:
        """Decoded values, to two digits more than the column's own rounding."""
        if self.family not in MEASUREMENTS or self.whole or not 1e-100 < self.step < 1e15:
            return x
        return x.round(2 - math.floor(math.log10(self.step)))

    def decode(self, x: Array) -> Array:
        """The user's values: whole if the column was, and of its sign."""
        if self.family == "categorical":
            is_numeric = all(isinstance(level, float) for level in self.levels)
            levels = np.fromiter(self.levels, float if is_numeric else object, len(self.levels))
            return levels[x.astype(np.intp)]
        x = np.exp(x) if self.family == "log_gaussian" else x
        x = x.round() if self.whole else x
        return np.where(x > 0, x, self.low) if self.low >= 0 else x


def written_like(levels: Array, present: list[Any]) -> Array:
    """Categories as a column with these values has them: a file's "TRUE" as True, "01" as 1."""
    given = [value for value in present if value is not None]
    own = {loosely(value): value for value in given}
    if given and all(isinstance(value, bool) for value in given):
        own = {"true": True, "false": False}
    is_numeric = all(isinstance(value, int | float) for value in given)

    def written(level: Any) -> Any:
        key = loosely(level)
        return own.get(key, key if given and is_numeric and isinstance(key, float) else level)

    changed = {level: written(level) for level in set(levels.tolist()) - set(given)}
    return np.fromiter((changed.get(level, level) for level in levels.tolist()), object)


def level_title(name: Any, level: Any) -> str:
    return f"{name} = {level:g}" if isinstance(level, float) else f"{name} = {level}"


def literally(values: Array) -> Array:
    """The cells of a column whose type is categories."""
    for word in _BLANKS.intersection(values.tolist()) - {""}:
        values[values == word] = np.array(Literal(word), dtype=object)
    return values


def factorised(values: Array) -> tuple[list[Any], Array]:
    """The distinct values, with None for a blank, and each cell's place among them."""
    if values.dtype != object:
        distinct, places = np.unique(values, return_inverse=True)
        return [_tidy(value) for value in distinct.tolist()], places
    seen: dict[Any, int] = {}
    try:
        places = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()])
    except TypeError:  # lists and the like
        return factorised(np.array(list(map(str, values)), dtype=object))
    return [_tidy(value) for value in seen], places


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def numbers(values: Array, missing: tuple[Any, ...], name: Any) -> Array:
    """Floats, in which a placeholder or any text that is no number is NaN."""
    if values.dtype == object:
        distinct, places = factorised(values)
        values = np.array([number(value) for value in distinct])[places]
    if missing:
        values = np.where(np.isin(values, [number(value) for value in missing]), np.nan, values)
    if (np.abs(values) > checks.MAX_MAGNITUDE).any():
        shown = np.where(np.isnan(values), 0, values)[:, None]
        checks.check_table(shown, checks.DATA, "dualflat", "X", [name])
    return values


def loosely(value: Any) -> Any:
    """What 1 and "1.0", or True and "TRUE", have in common."""
    if isinstance(value, bool) or (value is not None and math.isnan(number(value))):
        return str(value).casefold()
    return value if value is None else number(value)


def _tidy(value: Any) -> Any:
    if isinstance(value, Literal):
        return str.__str__(value)
    if isinstance(value, str):
        return None if value.strip() in _BLANKS else value.strip()
    return None if isinstance(value, float) and math.isnan(value) else value
