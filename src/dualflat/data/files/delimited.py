"""CSV and its kin. Libraries decode, sniff and split; here their answers are checked."""

import csv
import io
import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualflat.data.dialect import RUNS, Dialect
from dualflat.data.files import header
from dualflat.data.files.pieces import MOST_CELL, Opened, check_width
from dualflat.data.numerals import numbers_among
from dualflat.numeric.messages import InputError, Message, Option, Place

_HEAD_BYTES, _BLOCK_BYTES = 1 << 24, 1 << 23
_SEPARATORS = ",;\t|"
_SNIFFED_LINES, _SNIFFED_WIDTH = 40, 2000
# Given more to choose from, a detector takes a table with one accent for Turkish or Hebrew.
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_NO_QUOTES = Message("If a quote is left open, pass ", Option("quotes", False))


def opened(path: Path, dialect: Dialect, compression: str | None) -> Opened:
    with pa.input_stream(path, compression) as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        if (end := max(head.rfind(b"\n"), head.rfind(b"\r"))) < _HEAD_BYTES - _BLOCK_BYTES:
            raise ValueError(f"has a line of more than {_BLOCK_BYTES:,} bytes")
        head = head[: end + end % 2]  # whole characters, in UTF-16 too
    encoding, notices = dialect.encoding or _encoding_of(head), list[str]()
    if not dialect.encoding and not encoding.startswith("utf"):
        notices.append(
            Message(
                "is not UTF-8, and is read as Windows-1252; if its letters look wrong, pass ",
                Option("encoding"),
            )
        )
    lines = list(
        itertools.islice(io.TextIOWrapper(io.BytesIO(head), encoding, newline=""), 10 * header.ROWS)
    )
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    separator = RUNS.get(dialect.separator or "", dialect.separator) or _separator_of(lines)
    has_runs = dialect.separator in RUNS or _is_aligned(lines, separator, dialect.quotes)
    lines = [_without_runs(line, separator) for line in lines] if has_runs else lines
    rows, starts = _split(lines, separator, dialect.quotes)
    check_width(max(map(len, rows), default=0))
    found = header.find(rows, starts[:-1], dialect.header_row)
    if not dialect.separator and _is_one_column_of_decimals(rows, found):
        rows, starts = _split(lines, separator := ";", dialect.quotes)
        found = header.find(rows, starts[:-1], dialect.header_row)
    titles = _fitted(found, rows[found.start :])

    def batches() -> Iterator[tuple[pa.RecordBatch, None]]:
        if not any(any(map(str.strip, row)) for row in rows[found.start :]):
            return
        with ExitStack() as stack:
            stream, own = stack.enter_context(pa.input_stream(path, compression)), encoding
            if has_runs:
                copy = stack.enter_context(tempfile.TemporaryFile())
                stream, own = _copied_without_runs(stream, encoding, separator, copy), "utf-8"
            for batch in _batches(stream, own, table, starts[found.start] - 1, dialect.quotes):
                yield batch, None

    untyped = frozenset(range(len(titles)))
    table = Opened(titles, batches, True, separator, encoding, [*notices, *found.notices], untyped)
    return table


def _encoding_of(head: bytes) -> str:
    text = head.replace(b"\x1b", b" ")  # a log's colour codes would make it seem binary
    found = chardet.detect(text, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise InputError(
            "is not text in UTF-8, UTF-16 or Windows-1252; if it is text, pass ", Option("encoding")
        )
    return found.lower().replace("ascii", "utf-8")


def _separator_of(lines: list[str]) -> str:
    filled = itertools.islice(filter(str.strip, lines), _SNIFFED_LINES)
    sample = "\n".join(line[:_SNIFFED_WIDTH].rstrip("\r\n") for line in filled)
    if len(marks := [mark for mark in _SEPARATORS if mark in sample]) < 2:
        return marks[0] if marks else ","
    from clevercsv import Detector

    names, _, rows = sample.partition("\n")
    if sum(mark in names for mark in marks) > 1:  # as in "length, m;weight, kg"
        names = names.replace(", ", " ")
    found = Detector().detect(f"{names}\n{rows}", delimiters=marks)
    return found.delimiter if found and found.delimiter else marks[0]


def _split(lines: list[str], separator: str, quotes: bool) -> tuple[list[header.Row], list[int]]:
    """The first rows, and the line on which each starts, and then the next."""
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, rows, starts = csv.reader(lines, delimiter=separator, quoting=quoting), [], [1]
    try:
        for row in itertools.islice(reader, header.ROWS):
            rows.append(row)
            starts.append(reader.line_num + 1)
    except csv.Error:
        raise InputError(
            f"has a cell of over {MOST_CELL:,} bytes, the limit, on line {starts[-1]}. ",
            _NO_QUOTES,
        ) from None
    return rows, starts


def _is_aligned(lines: list[str], separator: str, quotes: bool) -> bool:
    """Whether rows differ in their number of tabs or spaces, and not in their number of cells."""
    if separator not in RUNS.values():
        return False
    rows = [row for row in _split(lines, separator, quotes)[0] if sum(map(bool, row)) > 1]
    return len(set(map(len, rows))) > 1 == len({sum(map(bool, row)) for row in rows})


def _without_runs(line: str, separator: str) -> str:
    cells = re.findall(f'(?:"[^"]*"|[^{separator}])+', line.rstrip("\r\n"))
    return separator.join(cells) + "\n"


def _copied_without_runs(stream: Any, encoding: str, separator: str, copy: IO[bytes]) -> IO[bytes]:
    lines = io.TextIOWrapper(stream, encoding, newline="")
    copy.writelines(_without_runs(line, separator).encode() for line in lines)
    copy.seek(0)
    return copy


def _is_one_column_of_decimals(rows: list[header.Row], found: header.Header) -> bool:
    """One name above cells such as 1,5, which commas would split in two."""
    filled = [row for row in rows if row]
    body = {",".join(row).strip() for row in filled if len(row) == 2}
    has_one_name = (
        len(filled[0]) == 1 and found.cells is None if found.width == 2 else found.width == 1
    )
    return has_one_name and bool(body) and numbers_among(body)[0] == body


def _fitted(found: header.Header, body: list[header.Row]) -> list[str]:
    """A title for each column. R names no row labels, and some programs end rows with a mark."""
    titles = found.cells or [""] * found.width
    if len(titles) == found.width - 1 and any(row[-1].strip() for row in body if row):
        return ["", *titles]
    if any(titles[found.width :]):
        raise InputError(
            f"has {len(titles)} names in its header, and {found.width} cells in most rows; check ",
            Option("separator"),
            " and ",
            Option("header_row"),
        )
    return [*titles, *[""] * found.width][: found.width]


def _batches(
    stream: Any, encoding: str, table: Opened, skipped: int, quotes: bool
) -> Iterator[pa.RecordBatch]:
    names, faults, remarks = list(map(str, range(len(table.titles)))), list[Any](), list[Any]()
    separator = str(table.separator)

    def judge(row: Any) -> str:
        cells = [cell.strip() for cell in _split([row.text], separator, quotes)[0][0]]
        if any(cells):
            is_text = sum(map(bool, cells)) == 1 and not numbers_among(cells)[0]
            (remarks if is_text or row.text.startswith("# ") else faults).append(row)
        return "error" if faults else "skip"

    try:
        for batch in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # so that rows are numbered
                block_size=_BLOCK_BYTES,
                skip_rows=skipped,
                column_names=names,
                encoding=encoding.removesuffix("-sig"),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quotes and '"',
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,  # in a table of one column, it is an empty cell
                invalid_row_handler=judge,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            _check_quotes(batch, separator)
            yield batch
    except pa.ArrowInvalid as error:
        if faults:
            raise _uneven(faults[0], skipped, separator) from None
        if "UTF8" in str(error):
            raise InputError(
                "is not UTF-8 throughout; pass ", Option("encoding", "cp1252"), " or another"
            ) from None
        if "straddl" in str(error):
            raise ValueError(
                f"has a row of more than {_BLOCK_BYTES:,} bytes. Is a quote left open?"
            ) from None
        raise
    if remarks:
        table.notices.append(
            f"skipped {len(remarks):,} line(s) that are no rows, such as {remarks[0].text!r:.60}"
        )


def _uneven(row: Any, skipped: int, separator: str) -> InputError:
    runs = next((name for name, own in RUNS.items() if own == separator), None)
    return InputError(
        f"has {row.actual_columns} cell(s) in ",
        Place(None, row.number - skipped - 1),
        f", where the table has {row.expected_columns} columns: {row.text!r:.80}. ",
        "Mend the row, or ",
        f"if {runs} align the columns, pass " if runs else "check ",
        Option("separator", runs),
    )


def _check_quotes(batch: pa.RecordBatch, separator: str) -> None:
    """A stray quote, such as a ditto mark, would take whole rows into one cell."""
    for column in batch.columns:
        if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            continue
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            lines = [line.split(separator) for line in cell.rstrip("\r\n").split("\n")[1:]]
            whole = [own for own in lines if len(own) == batch.num_columns]
            if not whole or len(whole) < len(lines) - (len(lines) > 1):
                continue
            numbers = numbers_among(part.strip() for own in whole for part in own)[0]
            has_numbers = all(numbers.intersection(map(str.strip, own)) for own in whole)
            if has_numbers or (len(whole) > 3 and batch.num_columns > 1):
                raise InputError(
                    f"has a quote that takes {len(lines)} further row(s) into the cell "
                    f"{cell!r:.40}; mend it, or pass ",
                    Option("quotes", False),
                )
