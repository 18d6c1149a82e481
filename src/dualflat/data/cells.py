"""One column of a table, however it is stored."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Number
from typing import Any, Self

import numpy as np

from dualflat.data.amounts import STRICT, UNITS, Numerals
from dualflat.data.tally import MOST_NUMERALS, MOST_WORDS, Tally
from dualflat.data.words import TRUTHS, ends_of_band
from dualflat.numeric.arrays import Array

HEAD = 2000  # rows that show whether a column has many different numbers
LONG = 1e16  # from here on, a float cannot tell whole numbers apart


class Cells(ABC):
    """A subclass lists its different cells, and may know a quicker way to the rest."""

    @property
    @abstractmethod
    def listed(self) -> "Listed": ...

    def tally(self) -> Tally:
        return self.listed.tally()

    def numbers(self, decimal: str) -> Array:
        """Floats, with NaN for a cell that is blank, a word or a bound."""
        return self.listed.numbers(decimal)

    def bounds(self, decimal: str, with_bands: bool) -> Array | None:
        """The ends of cells such as <0.5, and if asked 10-20, as `as_bounds` has them; or None."""
        return self.listed.bounds(decimal, with_bands)

    def rounded(self, numbers: list[float]) -> Any:
        """What `numbers` gives for cells that were set to these."""
        return numbers


class Listed(Cells):
    """The different cells, with "" for a blank, and each row's place among them."""

    def __init__(self, labels: Any, places: Array, numerals: Numerals, is_blank: Array) -> None:
        self._labels, self.places = labels, places  # an array of Arrow's or of objects
        self.numerals, self.is_blank = numerals, is_blank

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """From Python's objects, with None or NaN for a blank."""
        seen: dict[Any, int] = {}
        try:
            places = np.array([seen.setdefault(value, len(seen)) for value in values], np.intp)
        except TypeError:  # lists and the like
            return cls.of([value if value is None else str(value) for value in values])
        return cls.of_distinct(list(seen), places)

    @classmethod
    def of_distinct(cls, distinct: list[Any], places: Array) -> Self:
        labels = np.fromiter(map(_as_label, distinct), object, len(distinct))
        numerals = Numerals.none(len(labels))
        for place, label in enumerate(labels):
            if type(label) in (int, float):
                numerals.point[place] = numerals.comma[place] = label
                numerals.is_code[place] = type(label) is int and abs(label) >= LONG
        if text := [place for place, x in enumerate(labels) if isinstance(x, str) and x]:
            from dualflat.data.numerals import read_strings

            labels[text], found = read_strings(labels[text].tolist())
            for whole, part in zip(numerals, found, strict=True):
                whole[text] = part
        is_blank = np.array([isinstance(x, str) and not x for x in labels], bool)
        return cls(labels, places, numerals, is_blank)

    @property
    def listed(self) -> Self:
        return self

    @property
    def labels(self) -> list[Any]:
        return self._labels.tolist()

    def tally(self) -> Tally:
        found, counts = self.numerals, np.bincount(self.places, minlength=len(self.is_blank))
        point, comma, is_number = ~np.isnan(found.point), ~np.isnan(found.comma), found.is_number
        sorts = {
            "blank": self.is_blank,
            "number": is_number & (found.side == 0),
            "bound": is_number & (found.side != 0),
            "word": ~is_number & ~self.is_blank,
            "code": found.is_code,
            ".": point & ~comma,
            ",": comma & ~point,
            "hundreds": (found.point == found.comma)
            & (np.abs(found.point) // 1000 == 0)
            & (np.abs(found.point) >= 100),
            "doubt": point & comma & (found.point != found.comma),
        }
        sorts |= {unit: is_number & (found.unit == i) for i, unit in enumerate(UNITS) if unit}
        tally, firsts = Tally(), np.zeros(len(counts), np.intp)
        firsts[self.places[::-1]] = np.arange(len(self.places))[::-1]
        for sort, is_so in sorts.items():
            if count := int(counts[is_so].sum()):
                place = np.flatnonzero(is_so)[firsts[is_so].argmin(keepdims=True)]
                tally.counts[sort] = count
                tally.examples[sort] = int(firsts[place[0]]), self._at(place)[0]
        words = np.flatnonzero(sorts["word"])[:MOST_WORDS]
        tally.words = self._counted(words, counts)
        tally.word_rows = dict(
            zip(self._at(words)[::-1], firsts[words][::-1].tolist(), strict=True)
        )
        is_few = np.count_nonzero(is_number) <= MOST_NUMERALS
        tally.numerals = self._counted(np.flatnonzero(is_number), counts) if is_few else None
        return tally

    def weighed(self, weights: Array) -> Counter[Any]:
        """The sum of the weights of each label's rows."""
        sums = np.bincount(self.places, weights, len(self.is_blank))
        return self._counted(np.flatnonzero(~self.is_blank)[: MOST_WORDS + MOST_NUMERALS], sums)

    def numbers(self, decimal: str) -> Array:
        if not self.numerals.is_number.any():  # so true and false are no strays
            return self.each_word(lambda word: TRUTHS.get(str(word).casefold(), np.nan), np.nan)
        return np.where(self.numerals.side, np.nan, self.numerals.chosen(decimal))[self.places]

    def bounds(self, decimal: str, with_bands: bool) -> Array | None:
        low, high = _limits(self.numerals, decimal)
        words = np.flatnonzero(~self.numerals.is_number & ~self.is_blank)
        if with_bands and len(words):
            low[words], high[words] = band_ends(self._at(words), decimal)
        is_censored = (low < high) | (low > high)
        return as_bounds(low, high)[self.places] if is_censored.any() else None

    def each_word(self, function: Callable[[Any], Any], otherwise: Any) -> Array:
        """For each row, a function of its cell if that is a word."""
        words = np.flatnonzero(~self.numerals.is_number & ~self.is_blank)
        answers = np.full(len(self.is_blank), otherwise)
        answers[words] = list(map(function, self._at(words)))
        return answers[self.places]

    def _at(self, places: Array) -> list[Any]:
        return self._labels.take(places).tolist()

    def _counted(self, places: Array, counts: Array) -> Counter[Any]:
        counted: Counter[Any] = Counter()  # trimming may have made two labels one
        for label, count in zip(self._at(places), counts[places].tolist(), strict=True):
            counted[label] += count
        return counted


class Stored(Cells):
    """Numbers that the table holds as numbers, with NaN for a blank."""

    def __init__(self, values: Array) -> None:
        self._values = values

    @cached_property
    def listed(self) -> Listed:
        distinct, places = np.unique(self._values, return_inverse=True)
        return Listed.of_distinct(distinct.tolist(), places)

    def tally(self) -> Tally:
        x = self._values
        blanks = int(np.isnan(x).sum()) if x.dtype.kind == "f" else 0
        tally = Tally(+Counter(blank=blanks, number=len(x) - blanks), numerals=None)
        tally.counts["stored"] = len(x) - blanks
        if x.dtype.kind in "iu" and x.itemsize == 8:
            tally.counts += Counter(code=int((np.abs(x) >= LONG).sum()))
        if len(np.unique(x[:HEAD])) <= MOST_NUMERALS:
            distinct, counts = np.unique(x[x == x] if blanks else x, return_counts=True)
            if len(distinct) <= MOST_NUMERALS:
                tally.numerals = Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        return tally

    def numbers(self, decimal: str) -> Array:
        return self._values.astype(float, copy=False)

    def bounds(self, decimal: str, with_bands: bool) -> Array | None:
        return None

    def rounded(self, numbers: list[float]) -> Any:
        with np.errstate(over="ignore"):
            return np.array(
                numbers, self._values.dtype if self._values.dtype.kind == "f" else float
            )


class Typed(Cells):
    """Cells of a type that says what they are: "date", or "declared" for categories. Those may be
    listed in an `order`, which ranks them if they are "ordered"."""

    def __init__(self, sort: str, n: int, values: Callable[[], Any], order: Any = ()) -> None:
        self._sort, self._n, self._values, self._order = sort, n, values, tuple(order)

    @cached_property
    def listed(self) -> Listed:
        return Listed.of(self._values())

    def tally(self) -> Tally:
        if self._sort == "date":  # they are many, and no model takes them
            return Tally(Counter(date=self._n, word=self._n))
        tally = self.listed.tally()
        tally.counts["declared"] = tally.counts[self._sort] = self._n
        tally.order = self._order
        return tally


def as_bounds(low: Array, high: Array) -> Array:
    """Both ends of each censored value on a last axis, and NaN for any other value."""
    ends = np.stack([np.fmax(low, -np.inf), np.fmin(high, np.inf)], axis=-1)
    ends[(low == high) | np.isinf(ends).all(axis=-1)] = np.nan
    return ends


def band_ends(words: list[Any], decimal: str = ".") -> tuple[Array, Array]:
    """Those of bands such as 10-20 or "5 or more", and NaN for any other word."""
    low, high = (
        _limits((own := Listed.of(texts)).numerals, decimal)[side][own.places]
        for side, texts in enumerate(zip(*map(ends_of_band, words), strict=True))
    )
    is_band = ~(np.isnan(low) | np.isnan(high))
    return np.where(is_band, low, np.nan), np.where(is_band, high, np.nan)


def _limits(numerals: Numerals, decimal: str) -> tuple[Array, Array]:
    """The least and the greatest value that each cell allows, so that <5 leaves out a count of
    5."""
    x, side = numerals.chosen(decimal), numerals.side * numerals.is_number
    x = np.where(np.abs(side) == STRICT, np.nextafter(x, np.copysign(np.inf, side)), x)
    return np.where(side < 0, -np.inf, x), np.where(side > 0, np.inf, x)


def _as_label(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, Number) and not isinstance(value, int | complex):
        value = float(value)  # type: ignore[arg-type]
    return "" if value is None or (isinstance(value, float) and value != value) else value
