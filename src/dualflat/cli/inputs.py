"""The files and columns that a command is given."""

import codecs
import errno
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dualflat.cli import messages
from dualflat.cli.options import Reading
from dualflat.io import output
from dualflat.io.pieces import Dialect
from dualflat.io.sheets import Sheet

_MOST_CELLS = 30_000_000  # that are fitted in memory
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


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


def opened(table: str, reading: Reading, missing: Any = None) -> Sheet:
    """`missing` has further words for a gap, by column."""
    separator = _SEPARATORS.get(reading.separator or "", reading.separator)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one plain character, or tab, not {separator!r}")
    try:
        if reading.encoding is not None:
            codecs.encode("", reading.encoding).decode(reading.encoding)
    except (LookupError, TypeError, AttributeError):
        raise ValueError(f"--encoding {reading.encoding} is no text encoding") from None
    decimal = reading.decimal and {"point": ".", "comma": ","}[reading.decimal]
    dialect = Dialect(
        separator,
        decimal,
        reading.encoding,
        reading.header_row,
        reading.sheet,
        not reading.no_quotes,
        reading.keep_case,
        tuple(reading.not_missing or ()),
    )
    words = {name: list(own) for name, own in (missing or {}).items()}
    for name, value in map(assignment, reading.missing or ()):
        words.setdefault(name, []).append(value)
    with messages.working("reading"):
        return Sheet(table, dialect, words)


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


def read(sheet: Sheet, names: Sequence[str], text: Collection[str] = (), known: Any = None) -> None:
    """Settle the columns, and pass on what the user should know of that."""
    sheet.read(names, text, known or {})
    messages.notify(*(f"{sheet.name}: {notice}" for notice in sheet.notices))
    sheet.notices.clear()


class Chosen:
    """A table, and the part that each of its columns is to play."""

    def __init__(
        self,
        table: str,
        reading: Reading,
        columns: list[str] | None,
        ignore: list[str] | None,
        weights: str | None = None,
        describe: list[str] | None = None,
    ) -> None:
        self.sheet = sheet = opened(table, reading)
        self.weights = None if weights is None else sheet.named([weights])[0]
        self.described, self.is_explicit = self._listed(describe), bool(columns)
        others = {self.weights, *self.described, *self._listed(ignore)}
        self.columns = [name for name in self._listed(columns) or sheet.names if name not in others]
        self.left_out: dict[str, str] = {}
        self._table: pa.Table | None = None
        if not self.columns:
            raise ValueError("no column is left to fit")

    def load(self, label: str | None = None) -> None:
        """A large table is only sampled, and `rows` then goes over all of it. One with a `label` to
        learn is always loaded whole."""
        names = list(
            dict.fromkeys([*self.columns, *self.described, *filter(None, [self.weights, label])])
        )
        read(self.sheet, names, [label or ""])
        n, rows = self.sheet.n_rows, None
        if label is None and n * len(names) > _MOST_CELLS:
            from dualflat.engine.rows import golden_positions

            rows = np.unique(golden_positions(n, _MOST_CELLS // 10 // len(names)))
        self._table = self.sheet.table(names, rows)
        if self.weights is not None and not self.sheet.is_numeric(self.weights):
            raise ValueError(f"--weights needs numbers, and {self.weights!r} holds text")

    @property
    def table(self) -> pa.Table:
        assert self._table is not None
        return self._table

    @property
    def sample_weight(self) -> Any:
        return None if self.weights is None else self.table[self.weights].to_numpy()

    def rows(self, client: Any) -> tuple[Any, Any]:
        """What to fit to, and its weights."""
        from dualflat.engine.sources.chunks import Chunks

        if client is None and len(self.table) == self.sheet.n_rows:
            return self.table.select(self.columns), self.sample_weight
        if client is None:
            return Chunks(self.sheet, self.columns), self.weights
        from dualflat.engine.sources.partitions import Partitions

        return Partitions.of_sheet(self.sheet, self.columns, self.weights, client), None

    def leave_out(self, name: str, reason: str) -> None:
        if self.is_explicit:
            raise ValueError(f"--columns names {name!r}, which cannot be used: it is {reason}")
        self.columns.remove(name)
        self.left_out[name] = reason
        if not self.columns:
            raise ValueError(
                f"no column of {self.sheet.name} is left: {self._reasons()}; name some with "
                f"--columns"
            )

    def leave_out_identifiers(self) -> None:
        from dualflat.tables.inference import is_identifier

        for name in [name for name in self.columns if self.sheet.is_numeric(name)]:
            if np.isnan(x := self.table[name].to_numpy()).all():
                self.leave_out(name, "empty")
            elif not self.is_explicit and is_identifier(name, x, self.sample_weight):
                self.leave_out(name, "an identifier")

    def keep_numbers(self) -> None:
        for name in [name for name in self.columns if not self.sheet.is_numeric(name)]:
            self.leave_out(name, "not numeric")
        self.leave_out_identifiers()

    def tell_left_out(self) -> None:
        if self.left_out:
            messages.notify(f"left out {self._reasons()}")

    def _reasons(self) -> str:
        return ", ".join(f"{name!r} ({reason})" for name, reason in self.left_out.items())

    def _listed(self, given: list[str] | None) -> list[str]:
        """Commas part names, unless a column has that whole name."""
        parts = ([text] if self.sheet.find(text) else text.split(",") for text in given or ())
        return list(dict.fromkeys(self.sheet.named([name for part in parts for name in part])))
