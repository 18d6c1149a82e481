"""Each kind of table file, as pieces of cells that are still as they were written."""

import codecs
import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualflat.io import header
from dualflat.io.columns import MOST_CELL
from dualflat.io.numerals import is_numeral

MOST_COLUMNS = 5_000
_MOST_UNPACKED = 1 << 31  # bytes of a workbook
_HEAD_BYTES, _HEAD_ROWS = 1 << 24, 200
_BLOCK_BYTES, _PIECE_CELLS = 1 << 23, 1 << 20
_SEPARATORS = [",", ";", "\t", "|"]
_TOTAL = re.compile(
    r"(grand )?totals?:?|totaa?le?|sum(me|ma)?:?|gesamt|average|mean", re.IGNORECASE
)
# Given more to choose from, detectors take a table with one accent for Thai or Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


@dataclass(frozen=True)
class Dialect:
    """What the user says of a file. None leaves a setting to be worked out."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    keep_case: bool = False


class Piece(NamedTuple):
    cells: pa.RecordBatch
    file: str
    start: int  # the rows of that file before it
    row: int = 0  # and those of the whole table


@dataclass
class Opened:
    titles: list[str]  # the header as written
    pieces: Callable[[], Iterator[Piece]]
    is_text: bool = True  # if so, `pieces` is costly and is called once
    separator: str = ","
    decimal: str | None = None
    encoding: str = "utf_8"
    notices: list[str] = field(default_factory=list)


def opened(path: Path, name: str, dialect: Dialect) -> Opened:
    """By its first bytes, since standard input has no suffix. `name` is what to call it."""
    if path.is_dir():
        return _parquet(path, name)
    with path.open("rb") as file:
        magic = file.read(6)
    if magic[:4] == b"PAR1":
        return _parquet(path, name)
    if magic == b"\x93NUMPY":
        return _array(path, name)
    if magic[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _workbook(path, name, dialect)
    return _text(path, name, dialect, "gzip" if magic[:2] == b"\x1f\x8b" else None)


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"has {width:,} columns; the limit is {MOST_COLUMNS:,}")


def _parquet(path: Path, name: str) -> Opened:
    import pyarrow.dataset
    import pyarrow.parquet

    dataset = pyarrow.dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
    if not dataset.files:
        raise ValueError("holds no Parquet file")
    titles = [title for title in dataset.schema.names if not title.startswith("__index_level_")]
    _check_width(len(titles))

    def pieces() -> Iterator[Piece]:
        for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
            file = pyarrow.parquet.ParquetFile(fragment.path, buffer_size=1 << 20, pre_buffer=False)
            keys, start = pyarrow.dataset.get_partition_keys(fragment.partition_expression), 0
            own = fragment.path if path.is_dir() else name
            if lacking := set(titles) - {*file.schema_arrow.names, *keys}:
                raise ValueError(f"{own} lacks the column {min(lacking)!r}, which other files have")
            for batch in file.iter_batches(max(1000, _PIECE_CELLS // len(titles))):
                for key, value in keys.items():
                    batch = batch.append_column(key, pa.repeat(value, len(batch)))
                yield Piece(batch.select(titles), own, start)
                start += len(batch)

    return Opened(titles, pieces, is_text=False)


def _array(path: Path, name: str) -> Opened:
    array = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiubUV":
        raise ValueError(f"holds {array.dtype} of shape {array.shape}, which is no table")
    fields = array.dtype.names
    array = array if fields or array.ndim == 2 else array[:, None]
    _check_width(width := len(fields) if fields else array.shape[1])
    titles, step = list(fields or [""] * width), max(1000, _PIECE_CELLS // max(width, 1))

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
    _check_width(sheet.width)
    rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    top = rows[:_HEAD_ROWS]
    found = header.find(top, list(range(1, len(top) + 1)), dialect.header_row)
    columns = list(zip(*rows[found.start :], strict=True)) or [()] * found.width
    batch = pa.record_batch([pa.array(x, pa.string()) for x in columns], [""] * found.width)
    notices = list(filter(None, [found.notice]))
    if dialect.sheet is None and len(book.sheet_names) > 1:
        notices.append(f"read the largest sheet, {sheet.name!r}; --sheet picks another")
    pieces = partial(_numbered, [batch], name, notices)
    return Opened(found.cells or [""] * found.width, pieces, decimal=".", notices=notices)


def _as_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _text(path: Path, name: str, dialect: Dialect, compression: str | None) -> Opened:
    with pa.input_stream(path, compression) as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        if (end := max(head.rfind(b"\n"), head.rfind(b"\r"))) < _HEAD_BYTES - _BLOCK_BYTES:
            raise ValueError(f"has a line of more than {_BLOCK_BYTES:,} bytes")
        head = head[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = dialect.encoding or _encoding_of(head)
    text = io.TextIOWrapper(io.BytesIO(head), encoding, newline="")
    lines = list(itertools.islice(text, 10 * _HEAD_ROWS))
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    separator = dialect.separator or _separator_of(lines)
    rows, starts = _split(lines, separator)
    _check_width(max(map(len, rows), default=0))
    found = header.find(rows, starts[:-1], dialect.header_row)
    if not dialect.separator and _is_one_column_of_decimals(rows, found):
        rows, starts = _split(lines, separator := ";")
        found = header.find(rows, starts[:-1], dialect.header_row)
    titles = _fitted(found, rows[found.start :])
    notices = list(filter(None, [found.notice]))

    def pieces() -> Iterator[Piece]:
        if any(any(map(str.strip, row)) for row in rows[found.start :]):
            with pa.input_stream(path, compression) as stream:
                yield from _numbered(
                    _batches(stream, table, starts[found.start] - 1), name, notices
                )

    encoding = "utf_8_sig" if head.startswith(codecs.BOM_UTF8) else encoding
    table = Opened(titles, pieces, separator=separator, encoding=encoding, notices=notices)
    return table


def _encoding_of(head: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(
        head, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in head[:10_000].decode(match.encoding, "ignore"):
        raise ValueError(
            "is not text in UTF-8, UTF-16 or Windows-1252; pass --encoding if it is text"
        )
    return match.encoding


def _separator_of(lines: list[str]) -> str:
    if lines and lines[0].strip("\r\n")[:-1] == "sep=":  # Excel's way to say it
        return lines[0][4]
    # Titles and names may hold any punctuation, so the later lines are the better evidence.
    filled = [line for line in lines[:_HEAD_ROWS] if line.strip()]
    sample = "".join(line[:2000].rstrip("\r\n") + "\n" for line in filled[len(filled) > 2 :][-20:])
    commonest, second = sorted(_SEPARATORS, key=sample.count, reverse=True)[:2]
    if second not in sample:  # there is no choice, and the sniffer is slow to load
        return commonest
    from clevercsv import Detector

    found = Detector().detect(sample, delimiters=_SEPARATORS)
    return (found and found.delimiter) or commonest


def _split(lines: list[str], separator: str) -> tuple[list[header.Row], list[int]]:
    """The first rows, and the line on which each starts, and then the next."""
    reader, rows, starts = csv.reader(lines, delimiter=separator), [], [1]
    try:
        for row in itertools.islice(reader, _HEAD_ROWS):
            rows.append([] if row[:1] == ["sep="] else row)
            starts.append(reader.line_num + 1)
    except csv.Error:
        raise ValueError(
            f"has a cell of more than {MOST_CELL:,} bytes, which is the limit, on line "
            f"{starts[-1]}. Is a quote left open?"
        ) from None
    return rows, starts


def _is_one_column_of_decimals(rows: list[header.Row], found: header.Header) -> bool:
    """One name above cells such as 1,5, which commas would split in two."""
    filled = [row for row in rows if row]
    body = [row for row in filled if len(row) == 2]
    has_one_name = (
        len(filled[0]) == 1 and found.cells is None if found.width == 2 else found.width == 1
    )
    return has_one_name and bool(body) and all(is_numeral(",".join(row).strip()) for row in body)


def _fitted(found: header.Header, body: list[header.Row]) -> list[str]:
    """A title for each column. R names no row labels, and some programs end rows with a mark."""
    titles = found.cells or [""] * found.width
    if len(titles) == found.width - 1 and any(row[-1].strip() for row in body if row):
        return ["", *titles]
    if any(titles[found.width :]):
        raise ValueError(
            f"has {len(titles)} names in its header, and {found.width} cells in most rows; check "
            f"--separator and --header-row"
        )
    return [*titles, *[""] * found.width][: found.width]


def _batches(stream: Any, table: Opened, skipped: int) -> Iterator[pa.RecordBatch]:
    names, faults, remarks = list(map(str, range(len(table.titles)))), list[Any](), list[Any]()

    def judge(row: Any) -> str:
        cells = [cell for cell in row.text.split(table.separator) if cell.strip()]
        if cells:
            is_remark = row.text[0] == "#" or (len(cells) == 1 and not is_numeral(cells[0].strip()))
            (remarks if is_remark else faults).append(row)
        return "error" if faults else "skip"

    try:
        last = None
        for last in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # so that rows are numbered
                block_size=_BLOCK_BYTES,
                skip_rows=skipped,
                column_names=names,
                encoding="utf8" if table.encoding.startswith("utf_8") else table.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=table.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            yield last
    except pa.ArrowInvalid as error:
        if faults:
            row = faults[0]
            raise ValueError(
                f"has {row.actual_columns} cell(s) in row {row.number - skipped:,}, where the "
                f"table has {row.expected_columns} columns: {row.text!r:.80}. Mend the row, or "
                f"check --separator"
            ) from None
        if "UTF8" in str(error):
            raise ValueError("is not UTF-8 throughout; pass --encoding, such as cp1252") from None
        if "straddl" in str(error):
            raise ValueError(
                f"has a row of more than {_BLOCK_BYTES:,} bytes. Is a quote left open?"
            ) from None
        raise
    end = last[-1][-1].as_py() if last else ""
    if "\n" in end.strip() and end.endswith(("\n", "\r")):
        raise ValueError(f"has a quote that is never closed, before {end!r:.40}")
    if remarks:
        table.notices.append(
            f"skipped {len(remarks):,} line(s) that are no rows, such as {remarks[0].text!r:.60}"
        )


def _numbered(batches: Iterable[pa.RecordBatch], name: str, notices: list[str]) -> Iterator[Piece]:
    """Without their blank rows, or a last row of totals."""
    start, filled = 0, (batch for batch in map(_filled, batches) if len(batch))
    ended: Iterator[Any] = itertools.chain(filled, [None])
    for batch, following in itertools.pairwise(ended):
        if following is None and len(batch) > 1:
            cells = (column[-1].as_py().strip() for column in batch.columns)
            place, word = next(cell for cell in enumerate(cells) if cell[1])
            if (
                _TOTAL.fullmatch(word)
                and pc.index(batch[place], batch[place][-1]).as_py() == len(batch) - 1
            ):
                notices.append(f"skipped the last row, {word!r}")
                batch = batch[:-1]
        yield Piece(batch, name, start)
        start += len(batch)


def _filled(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = np.arange(len(batch))
    for column in batch.columns:
        cells = column if len(blank) == len(batch) else column.take(blank)
        blank = blank[pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0]
        if not len(blank):
            return batch
    return batch.take(np.delete(np.arange(len(batch)), blank))
