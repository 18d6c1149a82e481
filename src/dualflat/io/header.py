"""Where a table starts among the first rows of a sheet, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from dualflat.io.numerals import BLANKS, is_numeral

Row = list[str]
ROWS = 200  # that are looked at


class Header(NamedTuple):
    cells: Row | None  # None if the table has no header
    start: int  # the rows before the first of data
    width: int
    notices: tuple[str, ...] = ()


def find(rows: list[Row], lines: list[int], given: int | None) -> Header:
    """`lines` has the line on which each row starts. `given` is that of the header, 0 for none."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("is empty")
    if given:
        if given not in lines or lines.index(given) not in filled:
            raise ValueError(f"has no header on line {given}")
        place = lines.index(given)
        below = [rows[i] for i in filled if i > place]
        return Header(rows[place], place + 1, _width(below or [rows[place]]))
    width = _width([rows[i] for i in filled])
    body = [rows[i] for i in filled[len(filled) // 2 :] if len(rows[i]) == width] or [[""] * width]
    columns = [
        [cell for cell in column if cell not in BLANKS] for column in zip(*body, strict=True)
    ]
    numeric = [c for c, own in enumerate(columns) if 2 * sum(map(is_numeral, own)) > len(own)]
    used = sum(any(column) for column in zip(*body, strict=True))
    first, *rest = [i for i in filled if not _is_title(rows[i], used)] or filled[:1]

    def is_wordy(i: int) -> bool:
        cells = [rows[i][c] for c in numeric if c < len(rows[i]) and rows[i][c] not in BLANKS]
        return 2 * len(cells) >= len(numeric) > 0 and not any(map(is_numeral, cells))

    while given != 0 and len(rest) > 1 and is_wordy(rest[0]):
        is_apart = rest[0] > first + 1 and len(numeric) > 1
        if not (is_apart and is_wordy(first)) and not _heads(rows[first], rows[rest[0]]):
            break
        first, *rest = rest
    notices = [f"skipped {rows[filled[0]][0] or 'a line'!r:.40} as a title"] * (first > filled[0])
    if given == 0:
        return Header(None, first, width, tuple(notices))
    if _is_data(rows[first], columns, numeric, lines[first], bool(rest)):
        return Header(
            None, first, width, (*notices, "found no header; if there is one, pass --header-row")
        )
    if len(rest) > 1 and is_wordy(rest[0]) and _has_units(rows[rest[0]], numeric):
        notices.append(
            f"skipped line {lines[rest[0]]} as units; --header-row {lines[first]} keeps it"
        )
        return Header(rows[first], rest[0] + 1, width, tuple(notices))
    return Header(rows[first], first + 1, width, tuple(notices))


def _heads(row: Row, wordy: Row) -> bool:
    """Whether a row is a title over a header, and not a header over a row with stray words."""
    if len(row) == len(wordy) == 1:
        return len(row[0].split()) > len(wordy[0].split())
    is_shorter = bool(row[0]) and sum(map(bool, row)) < sum(map(bool, wordy))
    return is_shorter and (sum(map(bool, row)) == 1 or not any(map(is_numeral, row)))


def _has_units(row: Row, numeric: list[int]) -> bool:
    cells = {c: cell for c, cell in enumerate(row) if cell}
    is_short = all(len(cell) <= 5 or cell[0] in "([" or "/" in cell for cell in cells.values())
    return len(cells) > 1 and is_short and cells.keys() <= set(numeric)


def names_of(cells: Iterable[str]) -> list[str]:
    """Names that are all different, and none blank."""
    names: dict[str, None] = {}
    for place, cell in enumerate(cells):
        name = base = " ".join(cell.split()) or f"column {place + 1}"
        copies = 1
        while name in names:
            name = f"{base}_{(copies := copies + 1)}"
        names[name] = None
    return list(names)


def _width(rows: list[Row]) -> int:
    """The usual number of cells. Later rows count a little more, as titles come first."""
    lengths = Counter(len(row) for row in [*rows[len(rows) // 2 :], *rows])
    return max(lengths, key=lambda length: (lengths[length] * (1 + (length > 1)), length))


def _is_title(row: Row, used: int) -> bool:
    """A few words at the start of a row, where a header would span the table."""
    count = sum(map(bool, row))
    is_text = not is_numeral(next(filter(None, row)))
    return is_text and (
        2 * count < used
        or (2 * count == used and bool(row[0]) and not row[-1])
        or (len(row) < used - 1)
        or len(row) == 1 < used
    )


def _is_data(row: Row, columns: list[Row], numeric: list[int], line: int, has_more: bool) -> bool:
    """Whether a first row has numbers where the others do, and is no row of years or positions."""
    cells = [row[c] for c in numeric if c < len(row) and row[c] not in BLANKS]
    if not cells or not all(map(is_numeral, cells)):
        return False
    words = [
        (cell, own)
        for c, (cell, own) in enumerate(zip(row, columns, strict=False))
        if c not in numeric and cell not in BLANKS
    ]
    if any(cell in own for cell, own in words) or not has_more:
        return True
    steps = {int(b) - int(a) for a, b in pairwise(cells)} if all(map(str.isdecimal, cells)) else {0}
    are_years = min(steps, default=0) > 0 and 1800 <= int(cells[0]) < int(cells[-1]) <= 2100
    if not are_years and (len(steps) != 1 or min(steps) <= 0):
        return True
    if not all(cell.isdecimal() for c in numeric for cell in columns[c]):
        if len(cells) > 2 or cells[0] == "0" or words:
            return False
    elif len(cells) == 2 and cells[0] != "0" and not words:
        return True
    raise ValueError(
        f"starts with a row that could be names or data; pass --header-row {line} or --header-row 0"
    )
