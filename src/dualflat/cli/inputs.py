"""The files and columns that a command is given."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dualflat.cli import messages
from dualflat.cli.options import ReadingOptions
from dualflat.data.dialect import Dialect
from dualflat.data.files.sheets import Piece, Sheet
from dualflat.data.learning import Wanted
from dualflat.data.notices import Notice
from dualflat.data.reading import Reading
from dualflat.data.schema import Schema
from dualflat.engine.sources import reading as training
from dualflat.engine.sources.chunks import Chunks
from dualflat.engine.sources.local import Sequential
from dualflat.engine.sources.source import Source
from dualflat.engine.threads import gather
from dualflat.io import output
from dualflat.numeric.messages import located


def check_outputs(
    outputs: Sequence[Path | None], inputs: Sequence[Path | str | None], table: Path | None = None
) -> None:
    """Before any work is done. `table` is the output that will hold one."""
    taken = [Path("/dev/stdin" if name == "-" else name) for name in inputs if name is not None]
    for path in filter(None, outputs):
        for other in taken:
            is_same = path.exists() and other.exists() and path.is_file() and path.samefile(other)
            if (
                is_same
                or path.resolve() == other.resolve()
                or other.resolve() in path.resolve().parents
            ):
                raise ValueError(f"will not write {path}, as this command also uses {other}")
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "is a folder", path)
        if not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "no such folder", path.parent)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise PermissionError(errno.EACCES, "cannot be written", path)
        taken.append(path)
    if table is not None:
        output.check_name(table)


def opened(table: str, reading: ReadingOptions) -> Sheet:
    missing: dict[str | None, list[str]] = {}
    for name, value in map(assignment, reading.missing or ()):
        missing.setdefault(name, []).append(value)
    dialect = Dialect(
        separator=reading.separator,
        decimal=reading.decimal and {"point": ".", "comma": ","}[reading.decimal],
        encoding=reading.encoding,
        header_row=reading.header_row,
        sheet=reading.sheet,
        quotes=not reading.no_quotes,
        keep_case=reading.keep_case,
        keep_totals=reading.keep_totals,
        not_missing=reading.not_missing or (),
        missing=missing,
    )
    with messages.working("reading"):
        return Sheet(table, dialect, gather)


def assignment(text: str) -> tuple[str | None, str]:
    name, mark, value = text.rpartition("=")
    return name.strip() if mark else None, value.strip()


def value(text: str) -> Any:
    """A setting's number, truth value or name."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A Dask client, if there is an address."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask; install dualflat with its extra [dask]") from None
    with Client(scheduler, timeout=10) as client:
        yield client


def source_of(sheet: Sheet, names: Sequence[str], weights: str | None = None) -> Source:
    return Sequential.of(Chunks(sheet, names), weights, None, every_row=False)


def surveyed(
    sheet: Sheet, names: Sequence[str], wanted: Wanted, weights: str | None = None
) -> tuple[Schema, list[Notice]]:
    source = source_of(sheet, names, weights)
    return training.surveyed_schema(source, source.first(), wanted)


class NewRows:
    """A table that a model is asked about. `names` are its columns for those that the model reads,
    or for all of a model that knows no names."""

    def __init__(self, sheet: Sheet, schema: Schema, names: Sequence[str]) -> None:
        self._places = [sheet.names.index(name) for name in names]
        self._schema, self.notices = schema, list[Notice]()

    @contextmanager
    def read(self, piece: Piece) -> Iterator[Reading]:
        """Errors in the block say where the piece lies."""
        with located(piece.file, piece.rows):
            reading = Reading(self._schema, piece.table.select(self._places), gather)
            self.notices += reading.notices()
            yield reading

    def place_of(self, place: int) -> int:
        """In the table, of a column of a reading."""
        return self._places[place]
