"""What the user should know of how a column was read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dualflat.data.amounts import UNITS
from dualflat.data.cells import Listed
from dualflat.data.contents import Contents
from dualflat.data.fields import BLANK, Field
from dualflat.data.words import DOUBTFUL_GAPS, RATING, category_key, spelled
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import (
    DataWarning,
    Message,
    Option,
    Place,
    Setting,
    row_number,
    whereabouts,
)
from dualflat.numeric.warnings import warn

_MOST_ALIKE, _MOST_NAMED = 3, 20  # columns with one notice that get a line each, and a mention
_MISSING = "that count as missing"


class Notice(NamedTuple):
    column: Any
    count: int  # type: ignore[assignment]
    what: str  # follows "has 3 cell(s)"
    row: int | None = None
    cell: Any = None
    advice: str = ""
    file: str | None = None

    def placed(self) -> "Notice":
        """With its row counted in the whole source, if it is about a chunk."""
        file, rows = whereabouts()
        return self._replace(
            file=file, row=None if self.row is None else row_number(rows, self.row)
        )


def tell(notices: Iterable[Notice]) -> None:
    """Warn once of each thing, with its cells added up over the chunks."""
    found: dict[str, dict[Any, Notice]] = {}
    for notice in notices:
        first = found.setdefault(notice.what, {}).setdefault(
            notice.column, notice._replace(count=0)
        )
        found[notice.what][notice.column] = first._replace(count=first.count + notice.count)
    for what, columns in found.items():
        alike = list(columns.values())
        told, others = (alike[:1], alike[1:]) if len(alike) > _MOST_ALIKE else (alike, [])
        for notice in told:
            warn(
                DataWarning(
                    f"{notice.file}: " if notice.file else "",
                    Place(None, column=notice.column),
                    f" has {notice.count:,} cell(s) {what}",
                    "" if notice.cell is None else f", such as {notice.cell!r:.40}",
                    *(() if notice.row is None else (" in ", Place(None, notice.row))),
                    _also(others),
                    notice.advice,
                    value=notice.cell,
                    file=notice.file,
                )
            )


def of_cells(field: Field, column: Contents) -> Iterator[Notice]:
    """The cells that count as missing, though they are neither blank nor placeholders."""
    if field.kind == "category":
        yield from _of_categories(field, column)
    elif field.is_read:
        yield from _of_numbers(field, column)


def of_guesses(field: Field, column: Contents) -> Iterator[Notice]:
    """The choices that were made when the column was first read."""
    tally, words = column.tally, column.strays
    if field.kind in ("number", "count"):
        return
    if column.are_codes and len(column.labels) > RATING and field.kind == "category":
        what = "of digits that are a code, so it is read as text"
        yield Notice(field.name, tally.counts["code"], what, *tally.examples.get("code", ()))
    elif 0 < column.n_strays < tally.counts["number"] and not column.could_be_numbers:
        advice = Message(". If a word means no value, pass it to ", Setting("missing_values"))
        what = "with words among its numbers, so it is read as text"
        yield _of_words(field, column, words, what, advice)._replace(count=column.n_strays)
    if field.kind == "category" and not field.keeps_case:
        levels = {category_key(level) for level in field.levels if isinstance(level, str)}
        variants = Counter(
            {
                word: n
                for word, n in column.words.items()
                if spelled(word) not in field.levels and category_key(spelled(word)) in levels
            }
        )
        if variants:
            advice = Message("; ", Option("keep_case", True), " tells them apart")
            what = "that count as a category in another spelling"
            yield _of_words(field, column, variants, what, advice)


def of_mark(field: Field, column: Contents, is_guess: bool) -> Iterator[Notice]:
    """`is_guess` says that neither the user nor the column's own cells gave the decimal mark."""
    counts, examples = column.tally.counts, column.tally.examples
    other, name = ",."[field.decimal == ","], "comma" if field.decimal == "," else "point"
    if is_guess and counts["doubt"] and "," in (field.decimal, *examples["doubt"][1]):
        advice = Message("; if that is wrong, pass ", Option("decimal", other))
        what = f"that either mark would suit, and that are read with a decimal {name}"
        yield Notice(field.name, counts["doubt"], what, *examples["doubt"], advice)
    if counts["."] and counts[","]:
        what = "with another decimal mark than the rest, which are read by their own"
        rare = min(".,", key=counts.__getitem__)
        yield Notice(field.name, counts[rare], what, *examples[rare])


def of_values(field: Field, x: Array) -> Iterator[Notice]:
    """Numbers that the model has no place for."""
    if field.kind == "count":
        is_odd, what = x < 0, f"{_MISSING}, since counts cannot be negative"
    elif field.kind == "number" and field.levels:
        is_odd = ~np.isnan(x) & ~np.isin(x, field.levels)
        what = f"{_MISSING}, since they are none of the levels that it was fitted with"
    else:
        return
    if is_odd.any():
        row = int(is_odd.argmax())
        yield Notice(field.name, int(is_odd.sum()), what, row, float(x[row]))


def _of_numbers(field: Field, column: Contents) -> Iterator[Notice]:
    tally, counts = column.tally, column.tally.counts
    if gaps := column.gaps + (column.words - column.strays):
        yield _of_words(field, column, gaps, _MISSING)
    if column.strays and not column.are_truths:
        notice = _of_words(field, column, column.strays, f"with words {_MISSING}")
        yield notice._replace(count=column.n_strays)
    if counts["bound"] and not field.intervals:
        what = f"with bounds {_MISSING}"
        yield Notice(field.name, counts["bound"], what, *tally.examples["bound"])
    if 0 < counts["%"] < tally.n_numbers:
        what, advice = "with % among bare numbers", "; 5% counts as 0.05, and 5 as 5"
        yield Notice(field.name, counts["%"], what, *tally.examples["%"], advice)
    for unit in sorted(filter(counts.get, UNITS[2:]), key=counts.__getitem__)[:-1]:
        what = f"in {unit} among another currency, which are not converted"
        yield Notice(field.name, counts[unit], what, *tally.examples[unit])


def _of_categories(field: Field, column: Contents) -> Iterator[Notice]:
    tally, labels = column.tally, column.labels + column.gaps
    is_unknown = np.isnan(field.values(Listed.of(list(labels))))
    unknown = Counter({x: labels[x] for x, is_so in zip(labels, is_unknown, strict=True) if is_so})
    is_ticked = BLANK in field.levels
    if gaps := column.gaps if is_ticked else unknown & column.gaps:
        word = next((word for word in gaps if word in DOUBTFUL_GAPS), None)
        advice = Message("; if it is a category, pass ", Option("not_missing", [word]))
        yield _of_words(
            field,
            column,
            gaps,
            "that count as not ticked" if is_ticked else _MISSING,
            advice if word else "",
        )
    unlisted = tally.counts["word"] + tally.n_numbers - tally.labels.total()
    if (unknown := unknown - gaps) or unlisted:
        what = f"{_MISSING}, since their categories did not recur in the fit"
        notice = _of_words(field, column, unknown, what)
        yield notice._replace(count=notice.count + unlisted)


def _of_words(
    field: Field, column: Contents, words: Counter[Any], what: str, advice: str = ""
) -> Notice:
    rows = column.tally.word_rows
    first = min(words, key=lambda word: rows.get(word, np.inf), default=None)
    return Notice(field.name, words.total(), what, rows.get(first), first, advice)


def _also(others: list[Notice]) -> str:
    named = ", ".join(f"{notice.column!r} ({notice.count:,})" for notice in others[:_MOST_NAMED])
    if rest := others[_MOST_NAMED:]:
        named += f" and {len(rest):,} more ({sum(notice.count for notice in rest):,})"
    return f"; so do {named}" if others else ""
