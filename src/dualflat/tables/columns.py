"""How one column is modelled, and its values as the model sees them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualflat.data.fields import BLANK, codes_among
from dualflat.families import Family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

MEASUREMENTS, COUNTS = ("gaussian", "log_gaussian"), ("poisson", "negative_binomial")
ZEROS = "zeros"


@dataclass(frozen=True)
class Column:
    """The family that a column was given, and why."""

    name: Any
    family: str | Family | None  # None if it is left out
    reason: str
    levels: tuple[Any, ...] = field(default=(), repr=False)
    step: float = field(default=0.0, repr=False)  # to which it seems to be rounded
    low: float = field(default=-math.inf, repr=False)  # round numbers that enclose its values
    high: float = field(default=math.inf, repr=False)
    whole: bool = field(default=False, repr=False)
    has_zeros: bool = field(default=False, repr=False)  # which a column of its own then marks

    @property
    def marker(self) -> "Column":
        """The column that says where this one is 0."""
        return Column(self.name, ZEROS, "")

    @property
    def title(self) -> Any:
        return level_title(self.name, 0.0) if self.family == ZEROS else self.name

    def encode(self, x: Array) -> Array:
        """From what the schema read, with NaN for a missing value or an unseen category."""
        if self.family == "categorical":
            return codes_among(self.levels, x) if self.whole else x
        if self.family == ZEROS:
            return np.where(np.isnan(x), x, x == 0)
        check_size(x, self.name)
        x = np.where(x == 0, np.nan, x) if self.has_zeros else x
        if self.family == "log_gaussian":  # an impossible value must look unusual, unlike a gap
            return np.log(np.where(x <= 0, self.low / 1000, x))
        return np.where(x < 0, np.nan, x).round() if self.family in COUNTS else x

    def encode_bounds(self, bounds: Array) -> Array:
        if self.family in (ZEROS, "categorical"):
            return np.full(bounds.shape, np.nan)
        if self.family != "log_gaussian":
            return bounds
        with np.errstate(divide="ignore"):
            return np.log(np.where(bounds <= 0, [0, self.low / 1000], bounds))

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
            return levels[x.astype(np.intp)].astype(np.int64 if self.whole else levels.dtype)
        x = np.exp(x) if self.family == "log_gaussian" else x
        if self.low >= 0:
            least = math.ceil(self.low) if self.whole else self.low
            x = np.where(x > 0.5 * self.whole, x, least)
        return x.round().astype(np.int64) if self.whole else x


def check_size(x: Array, name: Any) -> None:
    if len(x) and max(np.fmax.reduce(x), -np.fmin.reduce(x)) > checks.MAX_MAGNITUDE:
        shown = np.where(np.isnan(x), 0, x)[:, None]
        checks.check_table(shown, checks.DATA, "dualflat", "X", [name])


def level_title(name: Any, level: Any) -> str:
    level = "(blank)" if level == BLANK else level
    return f"{name} = {level:g}" if isinstance(level, float) else f"{name} = {level}"
