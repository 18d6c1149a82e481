"""What every reader of a table file gives: batches of cells, as they were written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

MOST_COLUMNS = 5_000
MOST_CELL = 100_000  # bytes; a spreadsheet's cell holds 32,767 characters
PIECE_CELLS = 1 << 20


@dataclass
class Opened:
    titles: list[str]  # the header as written
    # Batches, each with its file if that is one of a folder's. For Parquet it may be given the
    # places of the columns that are needed.
    batches: Callable[..., Iterator[tuple[pa.RecordBatch, str | None]]]
    is_typed_by_hand: bool = True  # if so it may have empty rows and totals, and is read only once
    separator: str | None = None
    encoding: str = "utf-8"
    notices: list[str] = field(default_factory=list)
    untyped: frozenset[int] = frozenset()  # columns that are text only for want of types
    index: frozenset[int] = frozenset()  # columns that label the rows
    metadata: Any = None  # Parquet's
    parts: list[Any] = field(default_factory=list)  # Parquet's files


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"has {width:,} columns; the limit is {MOST_COLUMNS:,}")
