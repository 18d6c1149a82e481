"""The checks of input that all layers share. Each error names the argument, the place and the
value."""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from dualflat.numeric.arrays import Array, Matrix, Remote, dense, on_host
from dualflat.numeric.domains import NON_NEGATIVE, POSITIVE_DEFINITE, REAL, Domain
from dualflat.numeric.linalg import symmetrised
from dualflat.numeric.memory import memory
from dualflat.numeric.messages import Entry, InputError, Message, Place, Setting

MAX_MAGNITUDE = 1e100  # squares, and their sums over any number of rows, stay finite
DATA = Domain("finite values, at most 1e100 in size", -MAX_MAGNITUDE, MAX_MAGNITUDE)
_BLOCK_ENTRIES, _CHUNK_ENTRIES = 1 << 16, 1 << 19

T = TypeVar("T")
Names = Sequence[Any] | None


def names_of(table: Any) -> Names:
    """The column names of a data frame. Arrow's `columns` are the columns themselves."""
    return table.schema.names if hasattr(table, "num_columns") else getattr(table, "columns", None)


def as_numbers(values: Any, name: str) -> Array:
    """An array of real numbers, in its own dtype so that nothing is copied."""
    is_array = type(values) is np.ndarray or isinstance(values, Remote)
    if is_array and values.dtype.kind in "fiub":
        return values
    if np.ma.is_masked(values := on_host(values)):
        raise ValueError(f"{name} has masked entries; fill them or drop their rows")
    kinds = (
        {getattr(dtype, "kind", "O") for dtype in getattr(values, "dtypes", ())}
        if hasattr(values, "columns")
        else set()
    )
    is_mixed = "b" in kinds or (kinds and not all(isinstance(t, np.dtype) for t in values.dtypes))
    if is_mixed and kinds <= set("fiub"):  # pandas would make an array of Python objects
        values = values.to_numpy(dtype=float, na_value=np.nan)
    if hasattr(values, "collect_schema") and any(t.is_temporal() for t in values.dtypes):
        values = np.empty(0, "m8[s]")  # Polars would give their counts of ticks
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations; convert them to numbers first")
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        names = names_of(values)
        index = next((i for i, value in np.ndenumerate(array) if not _is_number(value)), ())
        value = array.item(index)
        message = Message(Place(name), " must hold numbers; ", _place(name, index, names))
        hint = ". Several distributions go in one batch, as in Normal().at(mean=[0, 1], sd=1)"
        if not hasattr(value, "logpdf"):
            hint = ""
            if isinstance(value, Collection) and not isinstance(value, str | bytes):
                raise TypeError(f"{message} is {value!r} ({error})") from None
        raise InputError(message, f" is {value!r}{hint}", value=value) from None


def as_floats(values: Any, name: str) -> Array:
    """A dense float64 array, which may hold infinities but no NaN."""
    array = as_numbers(values.toarray() if sparse.issparse(values) else values, name)
    array = array.astype(float, copy=False)
    if array.size and math.isnan(array.min() if array.ndim else array):
        index = tuple(np.argwhere(np.isnan(array))[0])
        raise InputError(
            Place(name), " must hold numbers; ", _place(name, index), " is NaN", value=math.nan
        )
    return array


def as_table(
    values: Any,
    name: str = "X",
    domain: Domain = DATA,
    mapper: Any = map,
    within: Domain = REAL,
    owner: str = "",
) -> Matrix:
    """A dense or CSR table of finite numbers, with at least one row and one column.

    They must also be `within` the domain of some `owner`. A threaded `mapper` shares the look at a
    large table.
    """
    table: Matrix = values if sparse.issparse(values) else as_numbers(values, name)
    check_shape(table.shape, name)
    if sparse.issparse(table):
        if table.shape[1] >= 1 << 31:
            raise ValueError(f"{name} has {table.shape[1]:,} columns; the limit is 2³¹ − 1")
        table = sparse.csr_array(table)  # and not the caller's, whose cached flags may be stale
        as_numbers(table.data, name)
        if not table.has_canonical_format:
            table = table.copy()
            table.sum_duplicates()
    elif table.size > _CHUNK_ENTRIES and not isinstance(table, Remote):
        chunks = np.array_split(table, min(len(table), 2 * -(-table.size // (2 * _CHUNK_ENTRIES))))
        if all(mapper(lambda chunk: is_inside(chunk, within, domain.high), chunks)):
            return table
    check_table(table, domain, "dualflat", name, names_of(values))
    if within is not REAL:
        check_table(table, within, owner, name, names_of(values))
    # Where 0 is no value, every entry is stored, and formulas for sparse rows are undefined.
    return dense(table) if within.low > 0 else table


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, rows by columns, but has shape {shape}. Reshape your "
            f"data: {name}.reshape(-1, 1) for one column, {name}.reshape(1, -1) for one row"
        )
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required."
            )


def as_positive_definite(values: Any, owner: str, name: str) -> Array:
    matrix = as_floats(values, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be one square matrix, but has shape {matrix.shape}")
    check_values(matrix, POSITIVE_DEFINITE, 2, owner, name)
    return symmetrised(matrix)


def as_column(values: Any, name: str) -> Matrix:
    return as_table(as_numbers(values, name).reshape(-1, 1), name)


def is_inside(x: Array, domain: Domain, most: float = math.inf) -> bool:
    """Whether all of a dense array is in the domain, and at most `most` in size."""
    return _entries_inside(x, domain, most) and (not domain.rule or bool(domain.rule(x).all()))


def check_table(
    table: Matrix,
    domain: Domain,
    owner: str,
    name: str = "X",
    names: Names = None,
    weights: Array | None = None,
) -> None:
    """Raise unless every row is in `domain`. Rows of weight 0 are excused."""
    for start, block in _suspect_blocks(table, domain):
        outside = ~domain.admits(block, 1)
        if weights is not None:
            outside &= weights[start : start + len(block)] > 0
        if outside.any():
            row = int(outside.argmax())
            needs = f"{owner} needs {domain.text}"
            raise _fault(needs, block[row], domain, name, (start + row,), names)


def all_inside(table: Matrix, domain: Domain) -> bool:
    return next(_suspect_blocks(table, domain), None) is None


def rows_inside(table: Matrix, domain: Domain) -> Array:
    inside = np.ones(table.shape[0], dtype=bool)
    for start, block in _suspect_blocks(table, domain):
        inside[start : start + len(block)] = domain.admits(block, 1)
    return inside


def check_values(values: Array, domain: Domain, ndim: int, owner: str, name: str) -> None:
    """Raise unless each value, which spans the last `ndim` axes, is in `domain`."""
    inside = domain.admits(values, ndim)
    if not inside.all():
        index = tuple(np.argwhere(~inside)[0])
        needs = Message(f"{owner} needs {domain.text} for ", Place(name))
        raise _fault(needs, values[index], domain, name, index, indexed=True)


def as_weights(values: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    """One float64 weight per row, none negative and not all zero; None stays None."""
    if values is None:
        return None
    weights = as_numbers(values, name)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        found = f"length {len(weights)}" if weights.ndim == 1 else f"shape {weights.shape}"
        raise ValueError(f"{name} has {found}, but needs one weight for each of {n_rows} rows")
    weights = np.ascontiguousarray(weights, float, like=weights)
    for domain in (DATA, NON_NEGATIVE):
        check_values(weights, domain, 0, "dualflat", name)
    if not weights.any():
        raise InputError(Place(name), " is zero for every row; at least one weight must be above 0")
    return weights


def check_number(
    value: Any,
    name: str,
    minimum: float,
    *,
    whole: bool = False,
    auto: bool = False,
    exclusive: bool = False,
    below: float = math.inf,
) -> None:
    if auto and isinstance(value, str) and value == "auto":
        return
    number = float(value) if isinstance(value, (int, Integral if whole else Real)) else math.nan
    if not (-math.inf < number < below and (number > minimum if exclusive else number >= minimum)):
        kind = ("'auto' or " if auto else "") + ("a whole number" if whole else "a number")
        if minimum > -math.inf:
            kind += f" above {minimum}" if exclusive else f" of {minimum} or more"
        if below < math.inf:
            kind += f" and below {below}"
        raise InputError(Setting(name), f" must be {kind}, not {value!r}", value=value)


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        known = ", ".join(map(repr, choices))
        raise InputError(Setting(name), f" must be one of {known}, not {value!r}", value=value)


def call_with(function: Callable[..., T], name: str, options: dict[str, Any], *first: Any) -> T:
    """Call a function with the user's options, or say which it takes."""
    if options or function.__code__.co_argcount > len(first):
        signature = inspect.signature(function)
        try:
            signature.bind(*first, **options)
        except TypeError as error:
            taken = " and ".join(list(signature.parameters)[len(first) :]) or "no further options"
            raise ValueError(f"{name} takes {taken}: {error}") from None
    return function(*first, **options)


def check_memory(n_floats: float, job: str, way_out: str) -> None:
    """Refuse a job whose float64 working arrays exceed the machine's memory."""
    gigabytes = n_floats * 8 / 1e9
    if gigabytes > 1 and gigabytes > (available := memory() / 1e9):
        raise ValueError(
            f"{job} needs about {gigabytes:,.0f} GB, and this machine has "
            f"{available:,.0f} GB; {way_out}"
        )


def _suspect_blocks(table: Matrix, domain: Domain) -> Iterator[tuple[int, Array]]:
    """The blocks that hold a value outside `domain`, dense, each with its first row's number."""
    is_sparse = sparse.issparse(table)
    if is_sparse and domain.low <= 0 <= domain.high:
        entries_pass = table.nnz == 0 or _entries_inside(table.data, domain)
        if entries_pass and (domain.rule is None or domain.rule(table).all()):
            return
    n, columns = table.shape
    step = max(1, n if isinstance(table, Remote) else _BLOCK_ENTRIES // columns)
    for start in range(0, n, step):
        block = table[start : start + step]
        block = block.toarray() if is_sparse else block
        if not is_inside(block, domain):
            yield start, block


def _entries_inside(x: Array, domain: Domain, most: float = math.inf) -> bool:
    # The extremes settle the interval with no temporary array, and NaN fails both tests.
    low, high = (float(x.min()), float(x.max())) if x.ndim else (float(x),) * 2
    if not (low >= max(domain.low, -most) and high <= min(domain.high, most)):
        return False
    return not domain.whole or x.dtype.kind != "f" or bool((x == np.floor(x)).all())


def _fault(
    needs: str,
    value: Array,
    domain: Domain,
    name: str,
    index: tuple[int, ...],
    names: Names = None,
    indexed: bool = False,
) -> InputError:
    """Say what is wrong with one value: its first bad entry, or else the whole of it."""
    bad = np.argwhere(~domain.admits_entries(value := on_host(value)))
    if len(bad):
        index, value = (*index, *bad[0]), value[tuple(bad[0])]
        shown = f"{value:.15g}".replace("nan", "NaN")
    else:
        shown = np.array2string(value, threshold=9, separator=", ").replace("\n", "")
    place = _subscript(name, index) if indexed else _place(name, index, names)
    return InputError(needs, "; ", place, f" is {shown}", value=value)


def _place(name: str, index: tuple[int, ...], names: Names = None) -> Place | str:
    if len(index) == 1:
        return Place(name, int(index[0]))
    if len(index) != 2:
        return _subscript(name, index)
    row, column = map(int, index)
    return Place(name, row, column if names is None else names[column])


def _subscript(name: str, index: tuple[int, ...]) -> Place | str:
    if len(index) == 1:
        return Entry(name, int(index[0]))
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def _is_number(value: Any) -> bool:
    try:
        return value is None or float(value) is not None
    except (TypeError, ValueError):
        return False
