"""A table that can only be visited a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from dualflat.numeric.messages import located

T = TypeVar("T")
Merge = Callable[[T, T], T]


class Chunk(NamedTuple):
    """Some rows as the user gave them, at least one."""

    data: Any
    weights: Any
    start: int  # the rows of the source before it
    place: str | None = None  # its file or partition
    offset: Any = 0  # the rows of that before it, or an array of each row's number there


class Shape(NamedTuple):
    """Of the answer for one row. `tail` is None for a table like the one that was asked about."""

    tail: tuple[int, ...] | None = ()
    dtype: Any = float


class Source(ABC):
    """Its items are Chunks, until it is `prepared`. Functions may be sent to other processes, so
    they should hold parameters and no rows."""

    schema: Any = None  # that of its chunks, if they have been read as Values
    has_fixed_types = False  # whether the first chunk's columns have the types of all
    is_weighted = False

    @abstractmethod
    def fold(self, work: Callable[[Any], T | None], merge: Merge[T]) -> T:
        """One pass. Results are merged in the order of the rows, and None is skipped."""

    def items(self) -> Iterator[Any]:
        """One pass, in order and in this process."""
        raise ValueError("a Dask collection is fitted by its workers' CPUs, so give no device")

    @abstractmethod
    def first(self) -> Any:
        """The data of the first chunk, or one row like it."""

    @abstractmethod
    def converted(self, function: Callable[[Any], Any], is_costly: bool) -> "Source":
        """The source whose chunks have `function(data)`."""

    @abstractmethod
    def paired(self, others: Mapping[str, Any], function: Callable[[Any, Any], Any]) -> "Source":
        """Another view of this source, whose chunks have `function(data, pieces)`. The `pieces` are
        the same rows of some other tables or columns."""

    @abstractmethod
    def prepared(self, function: Callable[[Chunk], Any], is_costly: bool = False) -> "Source":
        """The source of `function(chunk)`, which is kept between passes where that pays."""

    @abstractmethod
    def answers(self, question: Callable[[Any], Any], shape: Shape) -> Any:
        """`question(data)` for each chunk, in the form that suits this kind of source."""


def in_place(function: Callable[[Any], T], item: Any) -> T:
    """An error about a chunk's row says where in the source that is."""
    if not isinstance(item, Chunk):
        return function(item)
    with located(item.place, item.offset):
        return function(item)


def with_data(function: Callable[[Any], Any], chunk: Chunk) -> Chunk:
    return chunk._replace(data=function(chunk.data))


def with_pieces(function: Callable[[Any, Any], Any], pieces: Any, chunk: Chunk) -> Chunk:
    return chunk._replace(data=function(chunk.data, pieces))


def check_length(role: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(f"{role} has {length} rows, and X has {n_rows}")


def merged(merge: Merge[T], a: T | None, b: T | None) -> T | None:
    return b if a is None else a if b is None else merge(a, b)


def found(result: T | None) -> T:
    if result is None:
        raise ValueError(
            "X gave no rows, or none of weight above 0. A function must return a new iterator "
            "each time"
        )
    return result
