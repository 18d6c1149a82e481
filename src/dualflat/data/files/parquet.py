"""Parquet files, and folders of them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from dualflat.data.files.pieces import PIECE_CELLS, Opened, check_width

# Their logs say which of the files in the folder are still part of the table.
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """One file. Any process that sees it can read it."""

    path: str
    keys: dict[str, str | None]  # the columns that the names of its folders give
    ranges: dict[str, tuple[int, int]]  # the start and step of an index that pandas did not store
    group_sizes: list[int]

    def batches(self, schema: pa.Schema, group: int | None = None) -> Iterator[pa.RecordBatch]:
        """With the columns and types of the whole table. `group` picks one row group."""
        with pyarrow.parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            own = set(file.schema_arrow.names)
            stored = [name for name in schema.names if name in own]
            size, start = (
                max(1000, PIECE_CELLS // max(1, len(schema))),
                sum(self.group_sizes[: group or 0]),
            )
            for batch in file.iter_batches(size, None if group is None else [group], stored):
                columns = [self._column(batch, field, start) for field in schema]
                yield pa.record_batch(columns, schema=schema) if columns else batch
                start += len(batch)

    def _column(self, batch: pa.RecordBatch, field: pa.Field, start: int) -> pa.Array:
        if batch.schema.get_field_index(field.name) >= 0:
            column = batch[field.name]
        elif field.name in self.ranges:
            first, step = self.ranges[field.name]
            column = pa.array(first + step * np.arange(start, start + len(batch)))
        else:
            column = pa.repeat(self.keys.get(field.name), len(batch))
        try:
            return column if column.type == field.type else column.cast(field.type)
        except pa.ArrowException as error:
            raise ValueError(
                f"the column {field.name!r} of {self.path} does not fit the type that the other "
                f"files give it, {field.type} ({error})"
            ) from None


def opened(path: Path) -> Opened:
    _refuse_table_formats(path)
    files = sorted(pyarrow.dataset.dataset(path, pa.schema([])).files, key=_in_order)
    if not files:
        raise ValueError("holds no Parquet file")
    parts, types, fields = [], dict[str, list[pa.DataType]](), dict[str, pa.Field]()
    index, pandas = dict[str, None](), None
    for file in files:
        with pyarrow.parquet.ParquetFile(file) as own:
            schema, groups = own.schema_arrow, range(own.num_row_groups)
            sizes = [own.metadata.row_group(group).num_rows for group in groups]
        pandas = pandas or schema.pandas_metadata
        labels, ranges = _index_of(schema)
        index |= dict.fromkeys(labels)
        parts.append(File(file, _keys_of(Path(file), path), ranges, sizes))
        for field in *schema, *(pa.field(name, pa.int64()) for name in ranges):
            fields.setdefault(field.name, field)
            types.setdefault(field.name, []).append(field.type)
    keys = list({key: None for part in parts for key in part.keys if key not in fields})
    whole = [
        field.with_type(_common(types[name])).with_nullable(True) for name, field in fields.items()
    ]
    whole += [pa.field(key, pa.string()) for key in keys]
    check_width(len(whole))

    def batches(places: Sequence[int] | None = None) -> Iterator[tuple[pa.RecordBatch, str | None]]:
        schema = pa.schema(whole if places is None else [whole[place] for place in places])
        for part in parts:
            yield from (
                (batch, part.path if path.is_dir() else None) for batch in part.batches(schema)
            )

    titles = [field.name for field in whole]
    return Opened(
        titles,
        batches,
        is_typed_by_hand=False,
        untyped=frozenset(map(titles.index, keys)),
        index=frozenset(titles.index(name) for name in index if name in titles),
        metadata=pa.schema(whole, _for_pandas(pandas, list(index))),
        parts=parts,
    )


def _refuse_table_formats(path: Path) -> None:
    partitions = [folder for folder in (path, *path.parents) if "=" in folder.name]
    root = partitions[-1].parent if partitions else path
    for pattern, name in _TABLE_FORMATS.items() if path.is_dir() else ():
        if any(root.glob(pattern)):
            raise ValueError(
                f"is a table in {name} format, whose folder may also hold deleted rows. Read it "
                f"with a library for that format, and pass the frame or save it as plain Parquet"
            )


def _in_order(path: str) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", path))]


def _keys_of(file: Path, root: Path) -> dict[str, str | None]:
    """As text, since 00501 is not 501."""
    folders = file.absolute().relative_to(root.absolute()).parts[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if text == _NO_KEY else unquote(text) for key, text in pairs}


def _index_of(schema: pa.Schema) -> tuple[list[str], dict[str, tuple[int, int]]]:
    """The columns that were a frame's index. A bare 0, 1, 2, … is none."""
    names, ranges = [], {}
    for level in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, str):
            names.append(level)
        elif level["name"] is not None or (level["start"], level["step"]) != (0, 1):
            is_free = level["name"] is not None and str(level["name"]) not in schema.names
            names.append(str(level["name"]) if is_free else "__index_level_0__")
            ranges[names[-1]] = level["start"], level["step"]
    return names, ranges


def _for_pandas(metadata: dict[str, Any] | None, index: list[str]) -> dict[str, str] | None:
    """So that pandas gets its index and its types back from a copy of the table."""
    if metadata is None:
        return None
    known = {column["field_name"] for column in metadata["columns"]}
    whole = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    columns = [{"name": name, "field_name": name} | whole for name in index if name not in known]
    changes = {"index_columns": index, "columns": [*metadata["columns"], *columns]}
    return {"pandas": json.dumps(metadata | changes)}


def _common(types: list[pa.DataType]) -> pa.DataType:
    """A type that holds them all, which at worst is text."""
    if len(distinct := list(dict.fromkeys(types))) == 1:
        return distinct[0]
    plain = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in distinct)
    try:
        schemas = [pa.schema({"": kind}) for kind in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
