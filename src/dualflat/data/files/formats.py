"""Which kind of table a file holds, and the reader of arrays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dualflat.data.dialect import OF_SHEETS, OF_TEXT, Dialect
from dualflat.data.files import delimited
from dualflat.data.files.pieces import PIECE_CELLS, Opened, check_width


def opened(path: Path, dialect: Dialect) -> Opened:
    """By its first bytes, since standard input has no suffix."""
    magic = b"PAR1"
    if not path.is_dir():
        with path.open("rb") as file:
            magic = file.read(6)
    if magic[:4] == b"PAR1":
        from dualflat.data.files import parquet

        dialect.refuse("is Parquet", *OF_TEXT, *OF_SHEETS)
        return parquet.opened(path)
    if magic == b"\x93NUMPY":
        dialect.refuse("is an array", *OF_TEXT, *OF_SHEETS)
        return _array(path)
    if magic[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from dualflat.data.files import workbook

        dialect.refuse("is a workbook", *OF_TEXT)
        return workbook.opened(path, dialect)
    dialect.refuse("is text", "sheet")
    return delimited.opened(path, dialect, "gzip" if magic[:2] == b"\x1f\x8b" else None)


def _array(path: Path) -> Opened:
    array = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiubUV":
        raise ValueError(f"holds {array.dtype} of shape {array.shape}, which is no table")
    fields = array.dtype.names
    array = array if fields or array.ndim == 2 else array[:, None]
    check_width(width := len(fields) if fields else array.shape[1])
    titles, step = list(fields or [""] * width), max(1000, PIECE_CELLS // max(width, 1))

    def batches() -> Iterator[tuple[pa.RecordBatch, None]]:
        for start in range(0, len(array), step):
            block = array[start : start + step]
            columns = [block[name] for name in fields] if fields else block.T
            native = [np.ascontiguousarray(x, x.dtype.newbyteorder("=")) for x in columns]
            yield pa.record_batch(native, titles), None

    return Opened(titles, batches, is_typed_by_hand=False)
