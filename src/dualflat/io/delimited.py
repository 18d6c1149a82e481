"""CSV and its kin. Libraries decode, sniff and split; here their answers are checked."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualflat.io import header
from dualflat.io.columns import MOST_CELL
from dualflat.io.numerals import is_numeral
from dualflat.io.pieces import Dialect, Opened, Piece, check_width, numbered

_HEAD_BYTES, _BLOCK_BYTES = 1 << 24, 1 << 23
_SEPARATORS = [",", ";", "\t", "|"]
# Given more to choose from, detectors take a table with one accent for Thai or Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def opened(path: Path, name: str, dialect: Dialect, compression: str | None) -> Opened:
    with pa.input_stream(path, compression) as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        if (end := max(head.rfind(b"\n"), head.rfind(b"\r"))) < _HEAD_BYTES - _BLOCK_BYTES:
            raise ValueError(f"has a line of more than {_BLOCK_BYTES:,} bytes")
        head = head[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = dialect.encoding or _encoding_of(head)
    text = io.TextIOWrapper(io.BytesIO(head), encoding, newline="")
    lines = list(itertools.islice(text, 10 * header.ROWS))
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    separator = dialect.separator or _separator_of(lines)
    rows, starts = _split(lines, separator, dialect.has_quotes)
    check_width(max(map(len, rows), default=0))
    found = header.find(rows, starts[:-1], dialect.header_row)
    if not dialect.separator and _is_one_column_of_decimals(rows, found):
        rows, starts = _split(lines, separator := ";", dialect.has_quotes)
        found = header.find(rows, starts[:-1], dialect.header_row)
    titles = _fitted(found, rows[found.start :])
    notices = list(found.notices)

    def pieces() -> Iterator[Piece]:
        if any(any(map(str.strip, row)) for row in rows[found.start :]):
            with pa.input_stream(path, compression) as stream:
                yield from numbered(
                    _batches(stream, table, starts[found.start] - 1, dialect.has_quotes),
                    name,
                    notices,
                    dialect,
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
    filled = [line[:100_000].rstrip("\r\n") + "\n" for line in lines[: header.ROWS] if line.strip()]
    # A sniffer misled by commas in names or lists would split only the rows, and not the header.
    runs = {mark: _even_lines(filled, mark) for mark in _SEPARATORS}
    likely = [mark for mark in _SEPARATORS if runs[mark] == max(runs.values())]
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in filled[len(filled) > 2 :][-20:])
    if sum(mark in sample for mark in likely) > 1:
        from clevercsv import Detector

        found = Detector().detect(sample, delimiters=likely)
        likely = [found.delimiter] if found and found.delimiter else likely
    return max(likely, key=sample.count)


def _even_lines(lines: list[str], separator: str) -> int:
    """How many in a row, from the middle upwards, split into one number of cells above 1."""
    widths = [
        len(next(csv.reader([line], delimiter=separator))) for line in lines[len(lines) // 2 :: -1]
    ]
    return sum(1 for _ in itertools.takewhile(lambda width: width == widths[0] > 1, widths))


def _split(
    lines: list[str], separator: str, has_quotes: bool
) -> tuple[list[header.Row], list[int]]:
    """The first rows, and the line on which each starts, and then the next."""
    reader = csv.reader(
        lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE
    )
    rows, starts = [], [1]
    try:
        for row in itertools.islice(reader, header.ROWS):
            rows.append([] if row[:1] == ["sep="] else row)
            starts.append(reader.line_num + 1)
    except csv.Error:
        raise ValueError(
            f"has a cell of more than {MOST_CELL:,} bytes, which is the limit, on line "
            f"{starts[-1]}. If a quote is left open, pass --no-quotes"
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


def _batches(
    stream: Any, table: Opened, skipped: int, has_quotes: bool
) -> Iterator[pa.RecordBatch]:
    names, faults, remarks = list(map(str, range(len(table.titles)))), list[Any](), list[Any]()

    def judge(row: Any) -> str:
        cells = [cell.strip() for cell in _split([row.text], table.separator, has_quotes)[0][0]]
        if any(cells):
            is_text = sum(map(bool, cells)) == 1 and not is_numeral("".join(cells))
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
                encoding="utf8" if table.encoding.startswith("utf_8") else table.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=table.separator,
                quote_char=has_quotes and '"',
                newlines_in_values=True,
                invalid_row_handler=judge,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            _check_quotes(batch, table.separator)
            yield batch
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
    if remarks:
        table.notices.append(
            f"skipped {len(remarks):,} line(s) that are no rows, such as {remarks[0].text!r:.60}"
        )


def _check_quotes(batch: pa.RecordBatch, separator: str) -> None:
    """A stray quote, such as a ditto mark, would take whole rows into one cell."""
    for column in batch.columns:
        if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            continue
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            lines = [line.split(separator) for line in cell.rstrip("\r\n").split("\n")[1:]]
            whole = [own for own in lines if len(own) == batch.num_columns]
            has_numbers = all(any(is_numeral(part.strip()) for part in own) for own in whole)
            is_even = len(whole) >= len(lines) - (len(lines) > 1) and bool(whole)
            if is_even and (has_numbers or (len(whole) > 3 and batch.num_columns > 1)):
                raise ValueError(
                    f"has a quote that takes {len(lines)} further row(s) into the cell "
                    f"{cell!r:.40}; "
                    f"mend it, or pass --no-quotes"
                )
