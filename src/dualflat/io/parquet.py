"""Parquet files, and folders of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from dualflat.io.pieces import PIECE_CELLS, Opened, Piece, check_width


def opened(path: Path, name: str) -> Opened:
    dataset = pyarrow.dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
    if not dataset.files:
        raise ValueError("holds no Parquet file")
    titles = [title for title in dataset.schema.names if not title.startswith("__index_level_")]
    check_width(len(titles))

    files = [
        (fragment.path, pyarrow.dataset.get_partition_keys(fragment.partition_expression))
        for fragment in sorted(dataset.get_fragments(), key=_in_order)
    ]

    def pieces(places: Sequence[int] | None = None) -> Iterator[Piece]:
        wanted = titles if places is None else [titles[place] for place in places]
        for file, keys in files:
            start, own = 0, file if path.is_dir() else name
            for batch in batches(file, keys, wanted):
                yield Piece(batch, own, start)
                start += len(batch)

    return Opened(titles, pieces, is_text=False, files=files)


def _in_order(fragment: Any) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", fragment.path))]


def batches(
    path: str, keys: dict[str, Any], titles: list[str], group: int | None = None
) -> Iterator[pa.RecordBatch]:
    """`keys` are the columns that the names of its folders give. `group` picks one row group."""
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        stored = [title for title in titles if title not in keys]
        if lacking := set(stored) - set(file.schema_arrow.names):
            raise ValueError(f"the file {path} lacks the column {min(lacking)!r}")
        size, groups = (
            max(1000, PIECE_CELLS // max(1, len(titles))),
            None if group is None else [group],
        )
        for batch in file.iter_batches(size, groups, stored):
            for key in keys.keys() & titles:
                batch = batch.append_column(key, pa.repeat(keys[key], len(batch)))
            yield batch.select(titles)


def row_groups(
    files: list[tuple[str, dict[str, Any]]], titles: list[str]
) -> Iterator[tuple[Callable[[], pa.Table], str, int]]:
    """For each, a function that reads it in any process that sees the same files; and its file and
    first row."""
    for path, keys in files:
        start = 0
        for group in range((metadata := pyarrow.parquet.read_metadata(path)).num_row_groups):
            if n := metadata.row_group(group).num_rows:
                yield (
                    partial(_row_group, str(Path(path).resolve()), keys, titles, group),
                    path,
                    start,
                )
            start += n


def _row_group(*arguments: Any) -> pa.Table:
    return pa.Table.from_batches(list(batches(*arguments)))
