"""What has been seen in a column. It depends on no option, and adds up over chunks."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dualflat.data.words import MOST_LEVELS
from dualflat.numeric.messages import row_number

MOST_WORDS = 20 * MOST_LEVELS  # spellings that are told apart
MOST_NUMERALS = 2 * MOST_LEVELS


@dataclass
class Tally:
    """`counts` has the cells of each sort. Every cell is a "blank", "number", "bound" or "word".

    Some numbers are also a "code" such as 007; or suit only the decimal mark "." or ","; or are in
    "doubt", like 1,234; or are bare "hundreds"; or have a unit, such as "%". A typed column's cells
    are "stored" numbers, "date", or "declared" and perhaps "ordered". Rows of a whole weight above
    1 are "weighted".
    """

    counts: Counter[str] = field(default_factory=Counter)
    numerals: Counter[Any] | None = field(default_factory=Counter)  # None if there are too many
    words: Counter[Any] = field(default_factory=Counter)  # the first MOST_WORDS different ones
    examples: dict[str, tuple[int, Any]] = field(
        default_factory=dict
    )  # a sort's first row and cell
    word_rows: dict[Any, int] = field(default_factory=dict)  # the first row of each word
    weights: Counter[Any] | None = None  # the observations that each word or numeral stands for
    order: tuple[Any, ...] = ()  # of declared categories, if they have one

    def plus(self, later: Self) -> Self:
        numerals = None
        if self.numerals is not None and later.numerals is not None:
            numerals = self.numerals + later.numerals
        words = self.words.copy()
        for word, count in later.words.items():
            if word in words or len(words) < MOST_WORDS:
                words[word] += count
        word_rows = {word: self.word_rows.get(word, later.word_rows.get(word, 0)) for word in words}
        weights = None
        if self.weights is not None and later.weights is not None:
            summed = self.weights + later.weights
            weights = Counter({key: summed[key] for key in (*words, *(numerals or ()))})
        return type(self)(
            self.counts + later.counts,
            numerals if numerals is None or len(numerals) <= MOST_NUMERALS else None,
            words,
            later.examples | self.examples,
            word_rows,
            weights,
            self.order or later.order,
        )

    def at(self, rows: Any) -> Self:
        """For a chunk that starts at this row, or has the rows of these numbers."""
        examples = {sort: (row_number(rows, row), x) for sort, (row, x) in self.examples.items()}
        word_rows = {word: row_number(rows, row) for word, row in self.word_rows.items()}
        return replace(self, examples=examples, word_rows=word_rows)

    @property
    def n_numbers(self) -> int:
        return self.counts["number"] + self.counts["bound"]

    @property
    def labels(self) -> Counter[Any]:
        return self.words + (self.numerals or Counter())
