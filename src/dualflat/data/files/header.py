"""Where a table starts and ends among the rows of a sheet, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from dualflat.data.numerals import numbers_among
from dualflat.data.words import DASHES, GAPS
from dualflat.numeric.messages import InputError, Message, Option

Row = list[str]
ROWS = 200  # that are looked at
_MOST_UNDER = 3  # rows of a header below its names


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
    body = _Body([rows[i] for i in filled])
    first, *rest = filled[_first_wide(body, rows, filled) :]
    while given != 0 and len(rest) > 1 and body.is_wordy(rows[rest[0]]):
        is_apart = rest[0] > first + 1 and len(body.numeric) > 1 and body.is_wordy(rows[first])
        upper, lower = rows[first], rows[rest[0]]
        if not is_apart and (_are_one_header(upper, lower) or not body.heads(upper, lower)):
            break
        first, *rest = rest
    notices = []
    if titles := filled.index(first):
        title = next(filter(None, rows[filled[0]]))
        notices.append(f"skipped {titles} line(s) above the table, such as {title!r:.40}")
    if given == 0:
        return Header(None, first, body.width, tuple(notices))
    if body.is_data(rows[first], lines[first], bool(rest)):
        notices.append(Message("found no header; if there is one, pass ", Option("header_row")))
        return Header(None, first, body.width, tuple(notices))
    names, under = rows[first], rest[: _count_under(body, rows[first], [rows[i] for i in rest])]
    keeps = Message("; ", Option("header_row", lines[first]), " keeps them as rows")
    if under and _are_one_header(names, rows[under[0]]):
        names = _joined(names, rows[under[0]])
        notices.append(Message(f"joined {len(under) + 1} lines of names", keeps))
    elif under:
        notices.append(
            Message(f"skipped {len(under)} line(s) of units or captions under the names", keeps)
        )
    return Header(names, max([first, *under]) + 1, body.width, tuple(notices))


def count_footers(last: list[Row]) -> int:
    """How many of the last rows are lone cells of text that an empty row sets apart."""
    counts, found = [sum(map(bool, map(str.strip, row))) for row in last], 0
    for place in reversed(range(len(last))):
        if counts[place] > 1:
            return found
        if counts[place] and numbers_among(map(str.strip, last[place]))[0]:
            return found
        if not counts[place] and any(counts[place:]):
            found = len(last) - place
    return 0


def of_footers(count: int) -> list[str]:
    return [f"skipped {count} line(s) below the table"] if count else []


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


class _Body:
    """What the later half of the rows shows each column to hold."""

    def __init__(self, rows: list[Row]) -> None:
        self.width = width = _width(rows)
        later = [row for row in rows[len(rows) // 2 :] if len(row) == width] or [[""] * width]
        self.numbers, bounds = numbers_among(cell for row in rows for cell in row)
        self._silent = {"", *GAPS, *DASHES, *bounds}  # which could stand in any column or header
        self.columns = [
            [x for x in own if x not in self._silent] for own in zip(*later, strict=True)
        ]
        self.numeric = [
            c
            for c, own in enumerate(self.columns)
            if 2 * sum(x in self.numbers for x in own) > len(own)
        ]
        self.n_used = sum(map(any, zip(*later, strict=True)))
        self._rows, self._counts = rows, dict[int, Counter[str]]()

    def cells(self, row: Row, columns: Iterable[int]) -> dict[int, str]:
        return {c: row[c] for c in columns if c < len(row) and row[c] not in self._silent}

    def counts(self, column: int) -> Counter[str]:
        if column not in self._counts:
            self._counts[column] = Counter(row[column] for row in self._rows if column < len(row))
        return self._counts[column]

    def is_wordy(self, row: Row) -> bool:
        """Whether it has words where the others have numbers."""
        cells = self.cells(row, self.numeric).values()
        return 2 * len(cells) >= len(self.numeric) > 0 and self.numbers.isdisjoint(cells)

    def is_foreign(self, row: Row) -> bool:
        """Whether two columns or more have a rule, and it breaks every one: it has a word among
        numbers, or among categories a cell that no other row has."""
        cells = self.cells(row, range(self.width))
        if len(cells) > 1 and all(cell.startswith('{"') for cell in cells.values()):
            return True
        judged, numeric = {}, set(self.numeric)
        for c, cell in cells.items():
            if c in numeric:
                judged[c] = cell not in self.numbers
            elif len(own := self.columns[c]) > 5 and min(self.counts(c)[x] for x in own) > 1:
                judged[c] = self.counts(c)[cell] == 1
        is_an_answer = len({cells[c] for c in judged}) == 1  # such as "refused" all along
        return len(judged) > 1 and all(judged.values()) and not is_an_answer

    def has_captions(self, row: Row) -> bool:
        """Whether it is foreign, and has phrases where a row of excuses would have "refused"."""
        phrases = {cell for cell in row if " " in cell or cell.endswith("?")}
        return len(phrases) > 1 and 3 * len(phrases) >= sum(map(bool, row)) and self.is_foreign(row)

    def has_units(self, row: Row) -> bool:
        cells = {c: cell for c, cell in enumerate(row) if cell}
        is_short = all(len(cell) <= 5 or cell[0] in "([" or "/" in cell for cell in cells.values())
        return (
            len(cells) > 1 and is_short and cells.keys() <= set(self.numeric) and self.is_wordy(row)
        )

    def is_title(self, row: Row) -> bool:
        """A few words at the start of a row, where a header would span the table."""
        count, used = sum(map(bool, row)), self.n_used
        is_short = (
            2 * count < used
            or (2 * count == used and bool(row[0]) and not row[-1])
            or (len(row) < used - 1)
            or len(row) == 1 < used
        )
        return is_short and next(filter(None, row)) not in self.numbers and not self._recurs(row)

    def heads(self, row: Row, wordy: Row) -> bool:
        """Whether a row is a title over a header, and not a header over a row with stray words."""
        if len(row) == len(wordy) == 1:
            return len(row[0].split()) > len(wordy[0].split())
        is_shorter = bool(row[0]) and sum(map(bool, row)) < sum(map(bool, wordy))
        return is_shorter and (sum(map(bool, row)) == 1 or self.numbers.isdisjoint(row))

    def is_data(self, row: Row, line: int, has_more: bool) -> bool:
        """Whether a first row is like the others, and is no row of years or positions."""
        cells = list(self.cells(row, self.numeric).values())
        if not cells or not self.numbers.issuperset(cells):
            return not cells and not self._silent.isdisjoint(row) and self._recurs(row)
        words = self.cells(row, set(range(self.width)) - set(self.numeric))
        if any(cell in self.columns[c] for c, cell in words.items()) or not has_more:
            return True
        are_whole = all(map(str.isdecimal, cells))
        steps = {int(b) - int(a) for a, b in pairwise(cells)} if are_whole else {0}
        are_years = min(steps, default=0) > 0 and 1800 <= int(cells[0]) < int(cells[-1]) <= 2100
        if not are_years and (len(steps) != 1 or min(steps) <= 0):
            return True
        if not all(cell.isdecimal() for c in self.numeric for cell in self.columns[c]):
            if len(cells) > 2 or cells[0] == "0" or words:
                return False
        elif len(cells) == 2 and cells[0] != "0" and not words:
            return True
        raise InputError(
            "starts with a row that could be names or data; pass ",
            Option("header_row", line),
            " or ",
            Option("header_row", 0),
        )

    def _recurs(self, row: Row) -> bool:
        """Whether each of its cells stands in its column again and again."""
        cells = self.cells(row, range(self.width))
        return bool(cells) and all(self.counts(c)[cell] > 2 for c, cell in cells.items())


def _first_wide(body: _Body, rows: list[Row], filled: list[int]) -> int:
    """The place among the filled rows of the first that is no title."""
    start = next((place for place, i in enumerate(filled) if not rows[i][0].startswith("# ")), 0)
    start = start if body.is_wordy(rows[filled[start]]) else 0  # or the last comment has the names
    wide = (
        place for place, i in enumerate(filled) if place >= start and not body.is_title(rows[i])
    )
    place = next(wide, 0)
    above, own = filled[place - 1], filled[place]
    return place - (place > 0 and above == own - 1 and _are_one_header(rows[above], rows[own]))


def _count_under(body: _Body, names: Row, rows: list[Row]) -> int:
    """How many of the rows below the names belong to the header, as a survey's questions do."""
    first = rows[: min(_MOST_UNDER, len(rows) - 1)]
    codes = [
        place + 1
        for place, row in enumerate(first)
        if row[0].startswith('{"') and body.is_foreign(row)
    ]
    count = codes[0] if len(codes) == 1 else 0
    if first and not count and _are_one_header(names, first[0]) and body.is_foreign(first[0]):
        count = 1
    while count < len(first) and (body.has_captions(first[count]) or body.has_units(first[count])):
        count += 1
    return count


def _are_one_header(upper: Row, lower: Row) -> bool:
    """Whether a name spans several columns, which the row below it tells apart."""
    if len(upper) != len(lower) or sum(map(bool, upper)) < 2:
        return False
    spans = any(b and not a for a, b in zip(upper[1:], lower[1:], strict=True))
    stands_alone = any(a and not b for a, b in zip(upper, lower, strict=True))
    repeats = len(set(lower)) < len(lower)
    return spans and (stands_alone or repeats)


def _joined(upper: Row, lower: Row) -> Row:
    names, spanning = [], ""
    for above, below in zip(upper, lower, strict=True):
        spanning = above or spanning
        names.append(" - ".join(dict.fromkeys(filter(None, [spanning, below]))) if below else above)
    return names


def _width(rows: list[Row]) -> int:
    """The usual number of cells. Later rows count a little more, as titles come first."""
    lengths = Counter(len(row) for row in [*rows[len(rows) // 2 :], *rows])
    return max(lengths, key=lambda length: (lengths[length] * (1 + (length > 1)), length))
