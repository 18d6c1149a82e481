"""Workbooks: xlsx, xls and ods."""

import datetime
import io
import re
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from dualflat.data.dialect import Dialect
from dualflat.data.files import header
from dualflat.data.files.pieces import Opened, check_width
from dualflat.data.text import MIXED
from dualflat.numeric.messages import Message, Option

_MOST_UNPACKED = 1 << 31  # bytes
_FAR = 1000  # empty rows in a run
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')
_REFERENCE = re.compile(rb' (?:r|ref)="[A-Z]*\d+(?::[A-Z]+\d+)?"')
_CELL_ROW = re.compile(rb'<(?:\w+:)?c r="[A-Z]+(\d+)"[^>/]*>')


def opened(path: Path, dialect: Dialect) -> Opened:
    notices: list[str] = []
    try:
        with _compacted(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        sheet = _sheet(book, dialect.sheet, notices)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"is no workbook that can be read ({error})") from None
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    n_footers = header.count_footers([list(map(_as_text, row)) for row in rows[-header.ROWS :]])
    rows = _trimmed(rows[: len(rows) - n_footers])
    check_width(len(rows[0]))
    top = [list(map(_as_text, row)) for row in rows[: header.ROWS]]
    found = header.find(top, list(range(1, len(top) + 1)), dialect.header_row)
    _fill_merged(rows, sheet, found.start)
    columns = list(zip(*rows[found.start :], strict=True)) or [()] * found.width
    batch = pa.record_batch(list(map(_typed, columns)), [""] * found.width)
    notices += [*found.notices, *header.of_footers(n_footers)]
    return Opened(found.cells or [""] * found.width, lambda: iter([(batch, None)]), notices=notices)


def _sheet(book: Any, name: str | None, notices: list[str]) -> Any:
    if name not in (None, *book.sheet_names):
        raise ValueError(f"has no sheet {name!r}, only {book.sheet_names}")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]

    def loaded(name: str) -> Any:
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return book.get_sheet_by_name(name, load_merged_cells=False)

    names = [name] if name else visible or book.sheet_names
    sheet = max(map(loaded, names), key=lambda sheet: sheet.height * sheet.width)
    if not sheet.height:
        raise ValueError("is empty")
    if name is None and len(book.sheet_names) > 1:
        read = f"read the largest visible sheet, {sheet.name!r}; "
        notices.append(Message(read, Option("sheet"), " picks another"))
    return sheet


def _compacted(path: Path) -> IO[bytes]:
    """The file, with long runs of empty rows cut short where a sheet is nearly all empty.

    The reader sets aside 32 bytes for every cell up to the last, which for one stray cell in the
    far corner is half a terabyte.
    """
    if not zipfile.is_zipfile(path):
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MOST_UNPACKED:
            raise ValueError("unpacks to more than 2 GB; save it as CSV or Parquet")
        hollow = [entry for entry in archive.infolist() if _is_hollow(archive, entry)]
        if not hollow:
            return path.open("rb")
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as compact:
            for entry in archive.infolist():
                content = archive.read(entry)
                compact.writestr(
                    entry.filename, _closed_up(content) if entry in hollow else content
                )
    copy.seek(0)
    return copy


def _is_hollow(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    """Whether a sheet spans more cells than it has bytes."""
    with archive.open(entry) as file:
        last = _LAST_CELL.search(file.read(4096))
    if last is None:
        return False
    width = sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(last[1][::-1]))
    return width * int(last[2]) > entry.file_size


def _closed_up(sheet: bytes) -> bytes:
    filled = np.unique([0, *map(int, _CELL_ROW.findall(sheet))])
    gaps = np.diff(filled)
    cuts = np.append(0, np.where(gaps > _FAR, gaps - 2, 0).cumsum())  # one empty row stays

    def moved(row: re.Match[bytes]) -> bytes:
        return b"%d" % (int(row[0]) - cuts[filled.searchsorted(int(row[0]), "right") - 1])

    return _REFERENCE.sub(lambda found: re.sub(rb"\d+", moved, found[0]), sheet)


def _trimmed(rows: list[list[Any]]) -> list[list[Any]]:
    """Without the empty columns that only a footer reached."""
    width = len(rows[0])
    while width > 1 and all(row[width - 1] == "" for row in rows):
        width -= 1
    return rows if width == len(rows[0]) else [row[:width] for row in rows]


def _fill_merged(rows: list[list[Any]], sheet: Any, start: int) -> None:
    """A value that spans several rows belongs to each. One that spans columns is a caption."""
    try:
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return
    for (top, left), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1] if top >= start and left < len(rows[0]) else ():
            row[left] = rows[top][left]


def _typed(cells: tuple[Any, ...]) -> pa.Array:
    values = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = pa.array(values, pa.float64())
        is_whole = all(x is None or (x % 1 == 0 and abs(x) < 2**53) for x in values)
        return numbers.cast(pa.int64()) if is_whole else numbers
    if len(kinds) == 1 and kinds <= {bool, datetime.date, datetime.datetime, datetime.time}:
        return pa.array(values)
    text = pa.array(list(map(_as_text, cells)), pa.string())
    if not kinds & {int, float}:
        return text
    numbers = pa.array([x if type(x) in (int, float) else None for x in cells], pa.float64())
    return pa.StructArray.from_arrays([text, numbers], fields=list(MIXED))


def _as_text(value: Any) -> str:
    if isinstance(value, CellError):
        return value.value
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
