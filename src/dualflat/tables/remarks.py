"""What an analyst should know before trusting the groups."""

from collections.abc import Iterator

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import Message, Setting
from dualflat.tables.columns import Column

_PLACEHOLDERS = 0, -1, -9, -99, -999, -9999, 99, 999, 9999
_NEARLY_NOTHING = 0.1  # of the median


def spikes(column: Column, x: Array, weights: Array) -> Iterator[str]:
    """Usual placeholders, and the column's limits, that occur far more than values near them."""
    seen = ~np.isnan(x)
    values, places = np.unique(x[seen], return_inverse=True)
    counts = np.bincount(places, weights[seen])
    if column.family == "categorical":
        values = np.array(column.levels)[values.astype(np.intp)]
    if len(values) < 4 or values.dtype.kind != "f":
        return
    step = np.median(np.diff(values))
    for place, value in enumerate(values):
        is_usual = bool(np.isclose(value, _PLACEHOLDERS).any()) if counts[place] > 1 else False
        if not (is_usual or (place in (0, len(values) - 1) and counts[place] >= 5)):
            continue
        # An amount that comes down almost to 0 is often really 0, as spending is.
        if value == 0 == place and values[1] < _NEARLY_NOTHING * np.median(x[seen & (x > 0)]):
            continue
        gaps = np.abs(np.delete(values, place) - value)
        near = np.delete(counts, place)[gaps.argsort()[:3]].max()
        # Zeros that adjoin small counts are a count's own.
        is_apart = is_usual and gaps.min() > (2 if column.family == "categorical" else 5) * step
        is_tall = counts[place] > 4 * near + 4 and column.family != "categorical"
        if is_apart or (
            is_tall
            and not (value == 0 and column.whole and gaps.min() == 1 and counts[place] < 10 * near)
        ):
            what = "a likely placeholder" if is_usual else "likely a limit or a placeholder"
            what = "which is modelled as a limit" if value in column.limits else what
            yield Message(
                f"{column.name!r} is {value:g} in {counts[place] / counts.sum():.1%} of its rows, "
                f"{what}. If it means no value, pass ",
                Setting("missing_values", _as_typed(value), column.name),
            )


def _as_typed(value: float) -> float:
    """To the digits that a logarithm and back leaves right."""
    value = float(f"{value:.12g}")
    return int(value) if value.is_integer() else value


def repeats(column: Column, x: Array, weights: Array, labels: Array) -> Iterator[str]:
    """Whether a category, or having one particular value, all but settles the group."""
    seen = ~np.isnan(x)
    if seen.mean() < 0.8:
        return
    x, weights, labels = x[seen], weights[seen], labels[seen]
    values, places = np.unique(x, return_inverse=True)
    if len(values) > 11 and column.family != "categorical":
        places = 1 * (places == np.bincount(places, weights).argmax())
    table = np.zeros((places.max() + 1, labels.max() + 1))
    np.add.at(table, (places, labels), weights)
    wrong, by_chance = table.sum() - table.max(axis=1).sum(), table.sum() - table.sum(axis=0).max()
    if wrong < 0.03 * by_chance:
        yield (
            f"The groups merely repeat {column.name!r}, which tells the group of "
            f"{1 - wrong / table.sum():.0%} of the rows. Leave it out to see what else there is"
        )


def censored(column: Column, bounds: Array, x: Array, labels: Array) -> Iterator[str]:
    """Of groups that are known only to lie in one interval."""
    for j in np.unique(labels):
        own = bounds[(labels == j) & ~np.isnan(bounds[:, 0])]
        if len(own) and np.isnan(x[labels == j]).all() and (own == own[0]).all():
            yield (
                f"All of group {j}'s values of {column.name!r} are censored alike, so its mean "
                f"there is only a guess within that interval"
            )
