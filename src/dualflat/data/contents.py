"""A column's tally in the light of the user's options: is it numbers, and with which mark?"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np

from dualflat.data.cells import band_ends
from dualflat.data.dialect import Dialect
from dualflat.data.fields import Field
from dualflat.data.tally import Tally
from dualflat.data.words import DASHES, GAPS, RATING, are_truths, spelled

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b|\d\d?/\d\d?/\d\d$"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d|{_MONTH} \d\d?, \d{{4}}",
    re.IGNORECASE,
)
_LIST = re.compile(r"[1-9]\d?(, ?[1-9]\d?)*")
_CLEARLY = 10  # times as many cells as speak for the other decimal mark


@dataclass(frozen=True)
class Contents:
    tally: Tally
    field: Field  # with the placeholders
    dialect: Dialect

    @cached_property
    def gaps(self) -> Counter[Any]:
        """Words such as NA. A declared category is a value, whatever it is called."""
        words = () if self.tally.counts["declared"] else GAPS - set(self.dialect.not_missing)
        return Counter({word: n for word, n in self._unclaimed.items() if word in words})

    @cached_property
    def words(self) -> Counter[Any]:
        """Those that are values, if the column is text."""
        return self._unclaimed - self.gaps

    @cached_property
    def strays(self) -> Counter[Any]:
        """Those that are out of place, if the column is numbers."""
        dashes = DASHES - set(self.dialect.not_missing)
        return Counter({word: n for word, n in self.words.items() if word not in dashes})

    @property
    def n_strays(self) -> int:
        return self.strays.total() + self.tally.counts["word"] - self.tally.words.total()

    @cached_property
    def labels(self) -> Counter[Any]:
        """The cells that are values, if the column is categories."""
        numerals = (self.tally.numerals or Counter()).items()
        return self.words + Counter({x: n for x, n in numerals if not self.field.is_placeholder(x)})

    @property
    def are_dates(self) -> bool:
        if self.tally.counts["date"]:
            return True
        is_text = bool(self.strays) and not self.tally.n_numbers
        return is_text and all(_DATE.match(str(word)) for word in self.strays)

    @property
    def are_truths(self) -> bool:
        return bool(self.strays) and not self.tally.n_numbers and are_truths(self.strays)

    @property
    def could_be_numbers(self) -> bool:
        """One word is a stray, or a tenth of the cells, or a few among many different numbers."""
        words, numbers = self.n_strays, self.tally.n_numbers
        if words <= max(min(1, numbers - 1), (words + numbers) / 10):
            return True
        return self.has_few_words and self._n_different > RATING

    def are_numbers(self, mark: str | None) -> bool:
        """`mark` is the decimal mark that the user or the table's measurements give, if any."""
        return self.could_be_numbers and not (
            self.strays.keys() & self.dialect.not_missing
            or self.are_codes
            or self._are_bands
            or self._are_choices(mark)
        )

    @property
    def shows_a_mark(self) -> bool:
        """Whether some cell is a number under one decimal mark alone."""
        return bool(self.tally.counts["."] or self.tally.counts[","])

    @property
    def are_codes(self) -> bool:
        """Whether whole numbers are labels, such as postcodes. One "07" among many is a slip."""
        counts, numbers = self.tally.counts, self.tally.n_numbers
        return not self.shows_a_mark and counts["code"] > max(numbers > 9, numbers / 50)

    @property
    def are_grouped(self) -> bool:
        """Whether 718 stands beside 1.034 and 2.150, as it would not if those were decimals."""
        counts = self.tally.counts
        return counts["doubt"] > 2 and bool(counts["hundreds"]) and not self.shows_a_mark

    @property
    def has_few_words(self) -> bool:
        return len(self.strays) <= 3

    @property
    def own_mark(self) -> str | None:
        return _clear_mark(self.tally.counts)

    @cached_property
    def _unclaimed(self) -> Counter[Any]:
        words = self.tally.words.items()
        left = Counter({word: n for word, n in words if not self.field.is_placeholder(word)})
        if left and self.field.intervals == "bands":
            is_word = np.isnan(band_ends(list(left))[0])
            return Counter(dict(compress(left.items(), is_word)))
        return left

    @property
    def _n_different(self) -> float:
        return float("inf") if self.tally.numerals is None else len(self.tally.numerals)

    @property
    def _are_bands(self) -> bool:
        """Whether a few whole numbers have a level such as "3+" or "5 or more" beside them."""
        if self._n_different > 2 * RATING:
            return False
        labels = {spelled(label): n for label, n in self.labels.items()}
        whole = {text for text in labels if re.fullmatch(r"-?\d+", text)}
        bands = [text for text, n in labels.items() if n > 1 and re.search(r"\d", text)]
        bands = [text for text in bands if re.search(r"[<>≤≥]|\d ?[-–+]|\d [a-z]+ [a-z\d]", text)]
        others = {spelled(x) for x in self.tally.numerals or ()} & labels.keys() - whole - set(
            bands
        )
        most = 2 * RATING if any(text.endswith("+") for text in bands) else RATING
        return bool(bands) and len(whole) <= most and not any(re.search("[.,]", x) for x in others)

    def _are_choices(self, mark: str | None) -> bool:
        """Whether cells such as 1, "1,3" and "1,2,4" list the options that people chose."""
        labels = [spelled(x) for x in self.labels if x not in DASHES]
        if self.tally.numerals is None or not all(map(_LIST.fullmatch, labels)):
            return False
        lists = [list(map(int, label.split(","))) for label in labels]
        longest = max(map(len, lists), default=0)
        if longest != 2 or mark == ",":
            return longest > 2 and all(len(set(own)) == len(own) for own in lists)
        options = {option for own in lists for option in own}
        return (
            all(a < b for own in lists for a, b in pairwise(own))
            and {own[1] for own in lists if len(own) == 2} != {5}  # which are halves
            and len({own[0] for own in lists}) > 1
            and 2 * len(options) > max(options)
            and 2 * len(labels) <= self.labels.total()
        )


def usual_mark(columns: Iterable[Contents], separator: str | None) -> str | None:
    """The decimal mark that a table's measurements show, if they do."""
    guess = "," if separator == ";" else None
    marked = (c for c in columns if c.shows_a_mark)
    return _clear_mark(
        sum((c.tally.counts for c in marked if c.are_numbers(guess)), Counter[str]())
    )


def _clear_mark(counts: Counter[str]) -> str | None:
    fewer, more = sorted(".,", key=counts.__getitem__)
    return more if counts[fewer] * _CLEARLY < counts[more] else None
