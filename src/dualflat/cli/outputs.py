"""Rows given back to the user."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from dualflat.cli import messages
from dualflat.io import header, output
from dualflat.io.sheets import Sheet


def extended(
    sheet: Sheet, cells: pa.RecordBatch, new: Mapping[str, Any], path: Path | None
) -> pa.Table:
    """Rows as they were read, and new columns, whose names give way to the table's own."""
    names = header.names_of([*sheet.names, *new])
    is_parquet = output.is_parquet(path)
    columns = cells.columns
    if is_parquet and sheet.file.is_text:  # numbers belong there as numbers
        columns = [sheet.typed(name, cells[name]) for name in sheet.names]
    elif any(sheet.file.titles) and not is_parquet:
        names[: len(sheet.names)] = sheet.file.titles
    return pa.table([*columns, *map(pa.array, new.values())], names)


def write(
    pieces: Iterable[pa.Table], path: Path | None, verbatim: bool, like: Sheet | None = None
) -> None:
    style = output.Style(guards=not verbatim)
    if like is not None:
        has_mark = like.file.encoding not in ("utf_8", "ascii")
        style = output.Style(like.file.separator, like.decimal, has_mark, not verbatim)
    if count := output.write(pieces, path, style):
        messages.notify(
            f"{count:,} cell(s) that a spreadsheet would run as formulas got a leading apostrophe; "
            f"--verbatim leaves them as they are"
        )
