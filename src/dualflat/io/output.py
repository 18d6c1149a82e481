"""Writing a table, piece by piece, as CSV or Parquet."""

import codecs
import gzip
import itertools
import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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
        names = pa.table([[name] for name in first.column_names], first.column_names)
        count = 0
        for piece in itertools.chain([names], pieces):
            for batch in piece.to_batches():
                count += _write_lines(file, batch, separator, style)
        file.flush()
        return count


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _write_lines(file: Any, batch: pa.RecordBatch, separator: str, style: Style) -> int:
    columns, count = [], 0
    for field, column in zip(batch.schema, batch.columns, strict=True):
        cells = _as_text(field, column, style.decimal).fill_null("")
        is_number = pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
        if style.guards and not is_number:
            is_formula = pc.match_substring_regex(cells, f"(?s){_FORMULA}")
            cells, count = _changed(cells, is_formula, "'", ""), count + is_formula.true_count
        if not is_number or separator in f"{style.decimal}-+e":
            needs_quotes = pc.match_substring_regex(cells, f'["\r\n\\x{ord(separator):02x}]')
            doubled = pc.replace_substring(cells, '"', '""') if needs_quotes.true_count else cells
            cells = _changed(doubled, needs_quotes, '"', '"')
        columns.append(cells)
    lines = pc.binary_join_element_wise(*columns, separator)
    file.write(
        pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
    )
    file.write(b"\n" if len(lines) else b"")
    return count


def _changed(cells: pa.Array, which: pa.Array, before: str, after: str) -> pa.Array:
    if not which.true_count:
        return cells
    return pc.if_else(which, pc.binary_join_element_wise(before, cells, after, ""), cells)


def _as_text(field: pa.Field, column: pa.Array, decimal: str) -> pa.Array:
    kind, stored_as = column.type, (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(kind, "extension_name", stored_as).startswith("pandas."):
        values = _of_pandas(field, column)
    elif pa.types.is_dictionary(kind):
        return _as_text(field.with_type(kind.value_type), column.dictionary_decode(), decimal)
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        text = (column.cast(pa.float32()) if kind == pa.float16() else column).cast(pa.string())
        return text if decimal == "." else pc.replace_substring(text, ".", decimal)
    elif (
        pa.types.is_nested(kind)
        or pa.types.is_duration(kind)
        or isinstance(kind, pa.BaseExtensionType)
        or "binary" in str(kind)
    ):
        values = column.to_pylist()
    else:
        return column.cast(pa.string())
    return pa.array(list(map(_written, values)), pa.string())


def _written(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_written)
    return value.hex() if isinstance(value, bytes) else None if value is None else str(value)


def _of_pandas(field: pa.Field, column: pa.Array) -> list[Any]:
    """Periods and intervals, which only pandas knows how to spell."""
    try:
        import pandas
    except ImportError:
        raise ValueError(
            f"the column {field.name!r} has a type of pandas's; install pandas, or write Parquet"
        ) from None
    pandas.DataFrame().to_parquet()  # which is what makes it register its types with Arrow
    batch = pa.record_batch([column], schema=pa.schema([field]))
    schema = pa.ipc.read_schema(batch.schema.serialize())
    series = pa.ipc.read_record_batch(batch.serialize(), schema).to_pandas().iloc[:, 0]
    return series.astype(object).where(series.notna(), None).tolist()
