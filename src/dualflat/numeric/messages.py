"""Messages about a user's input, in parts that each interface words for itself.

Python counts rows from 0 and speaks of arguments. The command counts from 1 and speaks of options.
So a message keeps its places and settings as values, and nobody has to search its text for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

_chunk: ContextVar[tuple[str | None, Any]] = ContextVar("chunk", default=(None, 0))


@dataclass(frozen=True)
class Place:
    """An argument, or a row, a column or a cell of it."""

    argument: str | None = "X"
    row: int | None = None
    column: Any = None

    def __str__(self) -> str:
        return self.worded(self.argument, 0)

    def worded(self, argument: str | None, first_row: int) -> str:
        within = [] if self.row is None else [f"row {self.row + first_row}"]
        within += [] if self.column is None else [f"column {self.column!r}"]
        return " of ".join(filter(None, [", ".join(within), argument]))


class Entry(Place):
    """A row of an argument that has one number for each row."""

    def __str__(self) -> str:
        return f"{self.argument}[{self.row}]"


@dataclass(frozen=True)
class Setting:
    """An argument by its name in Python, perhaps with a value, which may be for one column."""

    name: str
    value: Any = None
    column: Any = None

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        value = self.value if self.column is None else {self.column: self.value}
        return f"{self.name}={value!r}"


class Option(Setting):
    """A setting of how a table is read."""

    def __str__(self) -> str:
        return f"Chunks(…, {super().__str__()}{'=…' * (self.value is None)})"


class Keyword(Setting):
    """A parameter of a divergence."""

    def __str__(self) -> str:
        return f"{self.name}=…"


class InPython(str):
    """Words that would mean nothing to someone who runs the command."""


class Message(str):
    """Text as Python words it, which remembers its parts."""

    parts: tuple[Any, ...]

    def __new__(cls, *parts: Any) -> Self:
        flat = tuple(own for part in parts for own in getattr(part, "parts", [part]))
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = flat
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts


class _Placed(Exception):
    def __init__(self, *parts: Any, value: Any = None, file: str | None = None) -> None:
        super().__init__(message := Message(*parts))
        places = [part for part in message.parts if isinstance(part, Place)]
        self.argument = next((p.argument for p in places if p.argument), None)
        self.row = next((p.row for p in places if p.row is not None), None)
        self.column = next((p.column for p in places if p.column is not None), None)
        self.value, self.file = value, file


class InputError(_Placed, ValueError):
    """Input that cannot be used. It is a `ValueError` that also says where the fault is.

    Attributes
    ----------
    argument, row, column, value, file
        Where the first fault is, and what stands there. Rows count from 0. Each is None if it does
        not apply.

    Examples
    --------
    >>> from dualflat import InputError, MixtureModel
    >>> try:
    ...     MixtureModel(1, "poisson").fit([[3], [-1], [4]])
    ... except InputError as error:
    ...     print(error.argument, error.row, error.column)
    X 1 0
    """


class DataWarning(_Placed, UserWarning):
    """Cells were skipped, counted as missing or read by a guess, or are unlike those of the fit.

    It has the attributes of `InputError`.

    Examples
    --------
    >>> import warnings
    >>> import pandas as pd
    >>> from dualflat import MixtureModel
    >>> table = pd.DataFrame({"plan": ["basic", "pro"] * 20})
    >>> model = MixtureModel(1, "auto").fit(table)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     labels = model.predict(pd.DataFrame({"plan": ["pro", "trial"]}))
    >>> caught[0].category.__name__, caught[0].message.column
    ('DataWarning', 'plan')
    """


@contextmanager
def located(file: str | None, rows: Any) -> Iterator[None]:
    """Make errors and notices about a chunk say where in the whole it lies.

    `rows` is the number of its first row in that file or partition, or an array of each row's.
    """
    token = _chunk.set((file, rows))
    try:
        yield
    except ValueError as error:
        parts = parts_in_whole(error, rows)
        value, known = getattr(error, "value", None), getattr(error, "file", None)
        prefix = f"{file}: " if file and not known else ""
        raise InputError(prefix, *parts, value=value, file=known or file) from None
    finally:
        _chunk.reset(token)


def parts_in_whole(error: BaseException, rows: Any) -> list[Any]:
    """The parts of a message about some rows, with each row's number in the whole."""
    return [
        replace(part, row=row_number(rows, part.row))
        if isinstance(part, Place) and part.row is not None
        else part
        for part in message_of(error).parts
    ]


def whereabouts() -> tuple[str | None, Any]:
    """The arguments of the `located` block that this thread is in."""
    return _chunk.get()


def row_number(rows: Any, position: int) -> int:
    return int(rows[position] if getattr(rows, "ndim", 0) else rows + position)


def message_of(error: BaseException) -> Message:
    first = error.args[0] if error.args else ""
    return first if isinstance(first, Message) else Message(str(error))
