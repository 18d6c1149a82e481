"""Cells that are not numbers: which mean no value, and which mean the same."""

import math
import re
import unicodedata
from collections.abc import Iterable
from numbers import Real
from typing import Any

# These could also be a name or a code, such as North America's. Among categories they count as
# missing, but are never overwritten.
DOUBTFUL_GAPS = frozenset(["NA", "na", "N.A.", "n.a.", "NAN", "Null"])
_ERRORS = "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"  # of spreadsheets
GAPS = DOUBTFUL_GAPS | {"N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "?", *_ERRORS}
DASHES = frozenset(["-", "--", "–", "—", "."])  # missing among numbers, and values among words
TRUTHS = {"false": 0.0, "true": 1.0}

MOST_LEVELS = 200  # of a column of categories
RATING = 11  # whole numbers with so few levels are categories
_BANDS = (
    (r"(?:under|below|less than) (.+)", (r"<\1", r"<\1")),
    (r"(?:over|above|more than) (.+)", (r">\1", r">\1")),
    (r"(.+) (?:or|and) (?:less|fewer|under|below)", (r"≤\1", r"≤\1")),
    (r"(.+) (?:or|and) (?:more|over|above|older)", (r"≥\1", r"≥\1")),
    (r"(.*?[\d%kK]) ?(?:-|–|—|to) ?(.+)", (r"\1", r"\2")),
    (r"\((.+), ?(.+)\]", (r">\1", r"\2")),  # as pandas and R name their bins
    (r"\[(.+), ?(.+)\)", (r"\1", r"<\2")),
)


def spelled(label: Any) -> str:
    """As a file would have it, with each accent joined to its letter."""
    text = str(label).removesuffix(".0") if isinstance(label, float) else str(label)
    return unicodedata.normalize("NFC", text)


def category_key(text: str) -> str:
    """What the spellings of one category share: Yes and yes, or 1 and 1.0 as pandas writes it.

    Other numerals stay apart, since 1.10 or 01 may be a code.
    """
    return re.sub(r"^(-?\d+)\.0$", r"\1", text.casefold())


def loosely(label: Any, keeps_case: bool = False) -> float | str:
    """What 1, "1.0" and "TRUE" have in common, or "Yes" and "yes"."""
    if isinstance(label, Real):
        return float(label)
    text = unicodedata.normalize("NFKC", spelled(label)).strip().removeprefix("'")
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    return TRUTHS.get(text.casefold(), text if keeps_case else text.casefold())


def ends_of_band(label: Any) -> tuple[str, str]:
    """The text of the two ends, if it may be a band such as 10-20. That of an open one is a
    bound."""
    text = str(label).strip()
    for pattern, ends in _BANDS:
        if found := re.fullmatch(pattern, text, re.IGNORECASE):
            return found.expand(ends[0]), found.expand(ends[1])
    return "", ""


def are_truths(labels: Iterable[Any]) -> bool:
    return {str(label).casefold() for label in labels} <= TRUTHS.keys()


def find_name(name: Any, names: list[Any]) -> int | None:
    """The place of this name, or else of the only one that differs from it in case or spacing."""
    if name in names:
        return names.index(name)
    key, *keys = (" ".join(spelled(own).casefold().split()) for own in (name, *names))
    return keys.index(key) if keys.count(key) == 1 else None
