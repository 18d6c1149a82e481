"""Writing a table, piece by piece, as CSV or Parquet."""

import codecs
import csv
import gzip
import io
import itertools
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualflat.io.atomic import replacing

_FORMULA = r"^\s*[=@]|^\s*[-+].*[^-+0-9.,eE%$€£¥\s'’]|^\s*[-+].*[^eE][-+]|^[\t\r]"
_SUFFIXES = "", ".csv", ".tsv", ".txt"


@dataclass(frozen=True)
class Style:
    separator: str = ","
    decimal: str = "."
    has_mark: bool = False  # of byte order, without which Excel takes UTF-8 for Windows-1252
    guards: bool = True  # whether a cell that a spreadsheet would run gets a leading apostrophe


def is_parquet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".parquet"


def check_name(path: Path) -> None:
    if not is_parquet(path) and _suffix(path) not in _SUFFIXES:
        raise ValueError(f"cannot write {path}; name a .csv, .tsv, .csv.gz or .parquet file")


def write(pieces: Iterable[pa.Table], path: Path | None, style: Style = Style()) -> int:
    """To standard output if there is no path. Returns the number of cells that were guarded."""
    pieces = iter(pieces)
    first = next(pieces)  # so that most errors come before any output
    pieces = itertools.chain([first], pieces)
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        if is_parquet(path):
            from pyarrow.parquet import ParquetWriter

            with ParquetWriter(file, first.schema) as writer:
                for piece in pieces:
                    writer.write_table(piece.cast(first.schema))
            return 0
        if path is not None and path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        if path is not None and style.has_mark:
            file.write(codecs.BOM_UTF8)
        separator = style.separator
        if path is not None and _suffix(path) in (".csv", ".tsv"):
            separator = "\t" if _suffix(path) == ".tsv" else separator.replace("\t", ",")
        names, count = _guarded(pa.array(first.column_names), style)
        file.write(_quoted([names.to_pylist()], separator))
        for piece in pieces:
            cells, counts = zip(*_as_cells(piece, style), strict=True)
            file.write(_lines(pa.table(list(cells), piece.column_names), separator))
            count += sum(counts)
        file.flush()
        return count


def as_text(numbers: pa.Array, decimal: str) -> pa.Array:
    text = numbers.cast(pa.string())
    return text if decimal == "." else pc.replace_substring(text, ".", decimal)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _as_cells(piece: pa.Table, style: Style) -> Iterator[tuple[Any, int]]:
    for column in piece.columns:
        if pa.types.is_floating(column.type):
            yield as_text(column, style.decimal), 0
        elif pa.types.is_nested(column.type) or "binary" in str(column.type):
            yield pa.array([x if x is None else str(x) for x in column.to_pylist()], pa.string()), 0
        else:
            yield _guarded(column.cast(pa.string()), style)


def _guarded(cells: Any, style: Style) -> tuple[Any, int]:
    if not style.guards:
        return cells, 0
    is_formula = pc.match_substring_regex(cells, f"(?s){_FORMULA}")
    if not (count := pc.sum(is_formula).as_py() or 0):
        return cells, 0
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells), count


def _lines(table: pa.Table, separator: str) -> Any:
    """Arrow is quicker, but quotes all text or none."""
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none"
    )
    try:
        pyarrow.csv.write_csv(table, sink := pa.BufferOutputStream(), options)
    except pa.ArrowInvalid:
        return _quoted(
            zip(*(column.to_pylist() for column in table.columns), strict=True), separator
        )
    return sink.getvalue()


def _quoted(rows: Iterable[Any], separator: str) -> bytes:
    csv.writer(lines := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return lines.getvalue().encode()
