"""Which kind of table a file holds, and the readers of arrays and workbooks."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dualflat.io import delimited, header
from dualflat.io.pieces import PIECE_CELLS, Dialect, Opened, Piece, check_width, numbered

_MOST_UNPACKED = 1 << 31  # bytes of a workbook


def opened(path: Path, name: str, dialect: Dialect) -> Opened:
    """By its first bytes, since standard input has no suffix. `name` is what to call it."""
    magic = b"PAR1"
    if not path.is_dir():
        with path.open("rb") as file:
            magic = file.read(6)
    if magic[:4] == b"PAR1":
        from dualflat.io import parquet

        return parquet.opened(path, name)
    if magic == b"\x93NUMPY":
        return _array(path, name)
    if magic[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _workbook(path, name, dialect)
    return delimited.opened(path, name, dialect, "gzip" if magic[:2] == b"\x1f\x8b" else None)


def _array(path: Path, name: str) -> Opened:
    array = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiubUV":
        raise ValueError(f"holds {array.dtype} of shape {array.shape}, which is no table")
    fields = array.dtype.names
    array = array if fields or array.ndim == 2 else array[:, None]
    check_width(width := len(fields) if fields else array.shape[1])
    titles, step = list(fields or [""] * width), max(1000, PIECE_CELLS // max(width, 1))

    def pieces() -> Iterator[Piece]:
        for start in range(0, len(array), step):
            block = array[start : start + step]
            columns = [block[name] for name in fields] if fields else block.T
            native = [np.ascontiguousarray(x, x.dtype.newbyteorder("=")) for x in columns]
            yield Piece(pa.record_batch(native, titles), name, start)

    return Opened(titles, pieces, is_text=False)


def _workbook(path: Path, name: str, dialect: Dialect) -> Opened:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_UNPACKED:
                raise ValueError("unpacks to more than 2 GB; save it as CSV or Parquet")
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if dialect.sheet not in (None, *book.sheet_names):
            raise ValueError(f"has no sheet {dialect.sheet!r}, only {book.sheet_names}")
        names = [dialect.sheet] if dialect.sheet else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except CalamineError as error:
        raise ValueError(f"is no workbook that can be read ({error})") from None
    if not sheet.height:
        raise ValueError("is empty")
    check_width(sheet.width)
    rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    top = rows[: header.ROWS]
    found = header.find(top, list(range(1, len(top) + 1)), dialect.header_row)
    columns = list(zip(*rows[found.start :], strict=True)) or [()] * found.width
    batch = pa.record_batch([pa.array(x, pa.string()) for x in columns], [""] * found.width)
    notices = list(found.notices)
    if dialect.sheet is None and len(book.sheet_names) > 1:
        notices.append(f"read the largest sheet, {sheet.name!r}; --sheet picks another")
    pieces = partial(numbered, [batch], name, notices, dialect)
    return Opened(found.cells or [""] * found.width, pieces, decimal=".", notices=notices)


def _as_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
