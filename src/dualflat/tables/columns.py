"""How one column is modelled, and its values as the model sees them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualflat.data.fields import BLANK, codes_among
from dualflat.families import Family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import Logarithm, Scale

MEASUREMENTS, COUNTS = ("gaussian", "log_gaussian"), ("poisson", "negative_binomial")
POWER = "power_gaussian"  # a measurement too, which is only ever inferred
PILES = "piles"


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
    piles: tuple[float, ...] = field(default=(), repr=False)  # values that have a mass of their own
    # The least and the greatest value, if the tails beyond them are recorded as those; else ±inf
    limits: tuple[float, ...] = field(default=(), repr=False)
    is_hurdle: bool = field(default=False, repr=False)  # whether the user asked for its pile at 0
    power: Scale | None = field(default=None, repr=False)

    @property
    def is_measured(self) -> bool:
        """Whether it is in the block of correlated columns."""
        return self.family in (*MEASUREMENTS, POWER)

    @property
    def scale(self) -> Scale | None:
        return Logarithm() if self.family == "log_gaussian" else self.power

    @property
    def tied(self) -> tuple[float, ...]:
        """The values that have a probability, and no density."""
        return (*self.piles, *filter(math.isfinite, self.limits))

    @property
    def markers(self) -> list["Column"]:
        """For each pile, a column: whether a value is in it, if it is in no earlier one."""
        return [
            Column(self.name, PILES, "", piles=self.piles[: place + 1], is_hurdle=self.is_hurdle)
            for place in range(len(self.piles))
        ]

    @property
    def title(self) -> Any:
        return level_title(self.name, self.piles[-1]) if self.family == PILES else self.name

    def encode(self, x: Array) -> Array:
        """From what the schema read, with NaN for a missing value, a pile or an unseen category."""
        if self.family == "categorical":
            return codes_among(self.levels, x) if self.whole else x
        if self.family == PILES:
            return np.where(np.isnan(x) | np.isin(x, self.piles[:-1]), np.nan, x == self.piles[-1])
        check_size(x, self.name)
        x = np.where(np.isin(x, self.tied), np.nan, x) if self.tied else x
        if self.family == "log_gaussian":  # an impossible value must look unusual, unlike a gap
            x = np.where(x <= 0, self.low / 1000, x)
        if self.scale is not None:
            return self.scale.forward(x)
        return np.where(x < 0, np.nan, x).round() if self.family in COUNTS else x

    def limit_bounds(self, x: Array) -> Array:
        """(rows, 2): the tail that each value at a limit stands for, and NaN for any other."""
        (low, high), bounds = self.limits, np.full((len(x), 2), np.nan)
        bounds[x == low], bounds[x == high] = (
            (-np.inf, low + self.step / 2),
            (high - self.step / 2, np.inf),
        )
        return bounds

    def are_at_limits(self, bounds: Array) -> Iterator[tuple[float, Array]]:
        """Each limit, and which of some encoded bounds stand for it."""
        for limit in filter(math.isfinite, self.limits):
            yield (
                limit,
                (bounds == self.encode_bounds(self.limit_bounds(np.array([limit])))).all(axis=1),
            )

    def encode_bounds(self, bounds: Array) -> Array:
        if self.family in (PILES, "categorical"):
            return np.full(bounds.shape, np.nan)
        if self.family == "log_gaussian":
            bounds = np.where(bounds <= 0, [0, self.low / 1000], bounds)
        with np.errstate(divide="ignore"):
            return bounds if self.scale is None else self.scale.forward(bounds)

    def rounded(self, x: Array) -> Array:
        """Decoded values, to two digits more than the column's own rounding."""
        if not self.is_measured or self.whole or not 1e-100 < self.step < 1e15:
            return x
        return x.round(2 - math.floor(math.log10(self.step)))

    def decode(self, x: Array) -> Array:
        """The user's values: whole if the column was, and of its sign."""
        if self.family == "categorical":
            is_numeric = all(isinstance(level, float) for level in self.levels)
            levels = np.fromiter(self.levels, float if is_numeric else object, len(self.levels))
            return levels[x.astype(np.intp)].astype(np.int64 if self.whole else levels.dtype)
        x = x if self.scale is None else self.scale.inverse(x)
        if self.limits:
            x = x.clip(self.limits[0], self.limits[1])
        if self.low >= 0 and not (self.limits and self.limits[0] >= 0):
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
