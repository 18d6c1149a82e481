"""Whole numbers that name rows or days, and measure nothing."""

import math
import re
from typing import Any

import numpy as np
from scipy import special

from dualflat.data.words import RATING
from dualflat.numeric.arrays import Array

_LABELS = re.compile(r"\b(id|uid|uuid|zip|(zip|post|postal) ?code|phone)$")
_PERHAPS_LABELS = re.compile(r"\b(key|index)$")  # or a musical key, or an index of air quality
_BY_CHANCE = math.exp(-6)
_HUMP = 0.15  # a bell's distribution function is about 0.25 from a flat one's


def words_of(name: Any) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def what_it_names(name: Any, x: Array, weights: Array | None = None) -> str | None:
    """ "an identifier" or "dates", if these numbers are. The name only breaks a tie."""
    seen = ~np.isnan(x)
    x, total = x[seen], np.count_nonzero(seen) if weights is None else weights[seen].sum()
    if not len(x) or (x[:100] != x[:100].round()).any() or (x != x.round()).any():
        return None
    levels, counts = np.unique(x, return_counts=True)
    if len(levels) > 1 and _are_days(levels):
        return "dates"
    if len(levels) > RATING and total < 2 * len(x) and _repeat_too_seldom(levels, counts):
        return "an identifier"
    words = " ".join(words_of(name))
    is_named = _LABELS.search(words) or (
        _PERHAPS_LABELS.search(words) and len(levels) > 0.9 * len(x)
    )
    return "an identifier" if is_named and not _have_a_hump(levels, counts) else None


def _are_days(levels: Array) -> bool:
    """Such as 20230115."""
    if not 19000101 <= levels[0] <= levels[-1] <= 21001231:
        return False
    months, days = levels // 100 % 100, levels % 100
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _repeat_too_seldom(levels: Array, counts: Array) -> bool:
    """Whether there are far fewer tied pairs than any measurement in this range would have.

    A flat distribution has the fewest, and their number is about Poisson.
    """
    n, pairs = float(counts.sum()), float((counts * (counts - 1.0)).sum() / 2)
    expected = n * n / 2 / (levels[-1] - levels[0])
    return bool(pairs < expected / 2 and special.pdtr(pairs, expected) < _BY_CHANCE)


def _have_a_hump(levels: Array, counts: Array) -> bool:
    """Whether neighbouring numbers fill a range and thin out towards its ends, as counts do."""
    if len(levels) < 3 or np.median(np.diff(levels)) > 1:
        return False
    n, flat = counts.sum(), (levels - levels[0] + 1) / (levels[-1] - levels[0] + 1)
    is_repeated = len(levels) < 0.9 * n
    return bool(is_repeated and np.abs(counts.cumsum() / n - flat).max() > _HUMP + n**-0.5)
