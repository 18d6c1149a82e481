"""A column's `Field`, from what its cells hold."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from dualflat.data.amounts import UNITS
from dualflat.data.cells import Listed
from dualflat.data.contents import Contents
from dualflat.data.fields import BLANK, Field, are_floats
from dualflat.data.tables import Survey
from dualflat.data.words import DASHES, MOST_LEVELS, RATING, category_key, spelled
from dualflat.numeric.messages import InputError, Option, Place

# What a caller may want of a column. AUTO leaves out what is no use to a model, and ANY takes
# whatever can be summarised. A TERM is like that, but keeps even the categories that occur once, as
# their rows cannot be left without a value. None leaves the column out.
AUTO, ANY, TERM, NUMBER, CATEGORY = "auto", "any", "term", "number", "category"


def field_of(column: Contents, wanted: str | None, survey: Survey, is_named: bool) -> Field:
    field, tally = column.field, column.tally
    if wanted is None:
        return unread(field, "unused", "as given")
    if wanted == NUMBER:
        check_numbers(column, column, is_text=not column.could_be_numbers)
        return _of_numbers(column, survey)
    if column.are_dates and (wanted != CATEGORY or tally.counts["date"]):
        if wanted == CATEGORY:
            raise InputError(Place(column=field.name), " holds dates; make them text to fit them")
        return unread(field, "date", "dates")
    mark = column.dialect.decimal or survey.mark or ("," if survey.separator == ";" else None)
    is_ticked = wanted not in (ANY, TERM) and _is_ticked(column, is_named)
    is_declared = tally.counts["declared"] or (
        wanted == TERM and _are_written_codes(column, survey)
    )
    if not is_declared and not is_ticked and column.are_numbers(mark):
        if wanted != CATEGORY:
            return _of_numbers(column, survey)
        if not column.n_strays and not tally.counts["bound"]:
            return _of_categories(column, _as_numbers(column, survey), wanted)
    if is_ticked:
        return _of_categories(column, spellings(column) + Counter({BLANK: 2}), wanted)
    return _of_categories(column, spellings(column), wanted)


def unread(field: Field, kind: str, reason: str) -> Field:
    """Nothing of its cells is kept."""
    return Field(field.name, kind, reason=reason)


def check_numbers(whole: Contents, piece: Contents, is_text: bool) -> None:
    """Refuse a column that is not numbers, at a cell of `piece`, which is some or all of it."""
    name, said = whole.field.name, whole.strays.keys() & whole.dialect.not_missing
    if whole.tally.counts["date"]:
        raise InputError(Place(column=name), " holds dates or durations, and must hold numbers")
    if piece.strays and not whole.are_truths and (said or is_text):
        rows = piece.tally.word_rows
        word = min(piece.strays.keys() & said or piece.strays, key=rows.__getitem__)
        raise InputError(
            Place(),
            " must hold numbers; ",
            Place(row=rows[word], column=name),
            f" is {word!r:.40}",
            value=word,
        )


def decimal_of(column: Contents, usual: str | None, separator: str | None) -> str:
    """The user's mark; or that of the column's own cells; or else the `usual` one."""
    tally, name, given = column.tally, column.field.name, column.dialect.decimal
    if given:
        _, cell = tally.examples.get(",."[given == ","], (0, None))
        if cell is not None and not column.field.is_placeholder(cell):
            found = f" has {cell!r:.40}, which is no number under "
            raise InputError(Place(None, column=name), found, Option("decimal", given), value=cell)
        return given
    if 0 < tally.counts["stored"] == tally.n_numbers:
        return "."
    if column.own_mark or not tally.counts["doubt"]:
        return column.own_mark or usual or "."
    cell = tally.examples["doubt"][1]
    if column.are_grouped:
        return "," if "." in cell else "."
    # Semicolons hint at decimal commas. Elsewhere a point is usual, and so is a quoted "3,500".
    is_usual = separator != ";" and ("." in cell or separator in (None, ","))
    if not column.shows_a_mark and (usual or is_usual):
        return usual or "."
    raise doubt(name, cell)


def doubt(name: Any, cell: str) -> InputError:
    small, large = cell.replace(",", "."), cell.replace(",", "").replace(".", "")
    return InputError(
        f"{cell!r} in ",
        Place(None, column=name),
        f" could be {small} or {large}; pass ",
        Option("decimal", "."),
        " or ",
        Option("decimal", ","),
        value=cell,
    )


def unit_of(column: Contents) -> str:
    """That of most of its numbers."""
    counts = column.tally.counts
    unit = max(UNITS[1:], key=counts.__getitem__)
    return unit if 2 * counts[unit] > column.tally.n_numbers else ""


def _of_numbers(column: Contents, survey: Survey) -> Field:
    return replace(
        column.field,
        decimal=decimal_of(column, survey.mark, survey.separator),
        unit=unit_of(column),
        has_bounds=bool(column.tally.counts["bound"]),
    )


def _is_ticked(column: Contents, is_named: bool) -> bool:
    """Whether a box was ticked or left empty: one word, or an option's number, and blanks."""
    if column.tally.numerals is None or column.tally.counts["blank"] + column.gaps.total() < 2:
        return False
    if len(column.labels) > RATING or len(marks := spellings(column)) != 1:
        return False
    (mark,) = marks
    if column.tally.n_numbers:
        return is_named and spelled(mark) in map(str, range(1, RATING + 1))
    return mark not in DASHES


def _are_written_codes(column: Contents, survey: Survey) -> bool:
    """Whether a frame has a few whole numbers as text, which is how people mark them as codes."""
    labels = column.labels
    is_few = not survey.tallies and column.tally.numerals is not None and 0 < len(labels) <= RATING
    return is_few and all(
        isinstance(label, str) and label.removesuffix(".0").isdecimal() for label in labels
    )


def _observations(column: Contents) -> Counter[Any]:
    weights = column.tally.weights
    return column.labels if weights is None else +Counter({x: weights[x] for x in column.labels})


def spellings(column: Contents) -> Counter[Any]:
    """The observations of each category, under the commonest of its spellings."""
    labels, merged = _observations(column), Counter[Any]()
    if column.tally.counts["declared"]:
        return labels
    if column.are_truths and column.words == column.strays:
        for label, count in labels.items():
            merged[str(label).casefold() == "true"] += count
        return merged
    usual: dict[str, str] = {}
    for text, count in sorted(
        ((spelled(x), n) for x, n in labels.items()), key=lambda x: (-x[1], x)
    ):
        key = text if column.field.keeps_case else category_key(text)
        merged[usual.setdefault(key, text)] += count
    return merged


def _as_numbers(column: Contents, survey: Survey) -> Counter[Any]:
    labels, merged = _observations(column), Counter[Any]()
    numbers = _of_numbers(column, survey).values(Listed.of(list(labels))).tolist()
    for number, count in zip(numbers, labels.values(), strict=True):
        merged[number] += count * (number == number)
    return +merged


def _of_categories(column: Contents, counts: Counter[Any], wanted: str) -> Field:
    """A category that occurs once says nothing of groups, and would identify its row."""
    field, tally, m, n = column.field, column.tally, len(counts), int(counts.total())
    is_listed = tally.numerals is not None and tally.words.total() == tally.counts["word"]
    kept = {level for level in counts if counts[level] > (wanted != TERM)}
    order = tally.order if tally.counts["ordered"] or wanted == TERM else ()
    levels = [level for level in order if level in kept]
    levels += sorted(kept - set(levels), key=in_order)
    many = f"{m:,} values" if is_listed else "many values"
    if wanted == CATEGORY and not (is_listed and 2 <= len(levels) <= MOST_LEVELS):
        raise InputError(
            Place(column=field.name),
            f" needs 2 to {MOST_LEVELS} categories that recur, and has {many}, of which ",
            f"{len(levels):,} do" if is_listed else "too many are different",
        )
    if is_listed and m < 1 + (wanted == AUTO):
        return unread(field, "unused", "constant" if m else "empty")
    # The rows of a table of counts are few for its categories.
    most = n / 2 if m <= RATING or wanted in (ANY, TERM) or tally.counts["weighted"] else n / 5
    if wanted != CATEGORY and (not is_listed or m > min(MOST_LEVELS, max(2, most))):
        is_prose = 2 * sum(str(label).count(" ") for label in counts) > 3 * m
        what = "free text" if is_prose else "an identifier or other text"
        rows = tally.n_numbers + tally.counts["word"]
        return unread(field, "text", f"{what}, with {many} in {rows:,} rows")
    if len(levels) < 1 + (wanted == AUTO):
        return unread(field, "unused", "constant, but for categories that occur once")
    decimal = column.dialect.decimal or column.own_mark if are_floats(levels) else None
    return replace(
        field, kind="category", levels=tuple(levels), decimal=decimal or ".", intervals=""
    )


def in_order(level: Any) -> tuple[Any, ...]:
    """By the number that it starts with, if any, so that "10+" comes after 9."""
    if isinstance(level, int | float):
        return 0, level, ""
    text = str(level)
    start = re.match(r"[<>≤≥]?=? ?(\d+)", text)
    below = 0.5 * text.startswith(("<", "≤"))
    return (0, int(start[1]) - below, text) if start else (1, text.casefold(), text)
