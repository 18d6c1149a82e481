"""A training table of any size through the schema."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from dualflat.data import learning, notices, totals
from dualflat.data.learning import Wanted, nothing_usable
from dualflat.data.notices import Notice
from dualflat.data.schema import Schema, Values
from dualflat.data.tables import Table, as_table, is_frame
from dualflat.data.tally import Tally
from dualflat.engine.rows import Rows
from dualflat.engine.sources.full_data import weights_of
from dualflat.engine.sources.source import Chunk, Source
from dualflat.engine.threads import gather
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import DataWarning, Option, Place
from dualflat.numeric.warnings import warn

_NUMBERS = Wanted()


class Training(NamedTuple):
    schema: Schema
    X: Any  # a plain array as it was given; or else Values, or a Source of them
    weights: Any
    aligned: Mapping[str, Array] = {}  # as in `Rows`

    def seen(self, rows: Rows) -> Any:
        """Values that have each column's extremes, as a source's sample does."""
        return rows.exact.table if isinstance(self.X, Source) else self.X


def read(X: Any, weights: Any = None, wanted: Wanted = _NUMBERS) -> Training:
    """Settle the schema, and warn of all that counts as missing."""
    if isinstance(X, Values | Source) and X.schema is not None:
        return Training(X.schema, X, weights)
    first = X.first() if isinstance(X, Source) else X
    if not is_frame(first) and wanted.is_numbers and wanted.missing is None:
        return Training(Schema(), X, weights)
    table = as_table(first)
    wanted.check(set(table.columns))
    if isinstance(X, Source):
        schema, found = surveyed_schema(X, table, wanted)
        _conclude(schema, found)
        return Training(
            schema,
            through(schema, X, learning.needs_tallies(table, wanted) or not schema.is_plain),
            weights,
        )
    tallies = None
    if learning.needs_tallies(table, wanted):
        tallies = learning.tallies_of(
            table, checks.as_weights(weights, table.n_rows), wanted, gather
        )
    schema, found = learning.inferred(table, tallies, wanted)
    _conclude(schema, found, table.n_rows)
    return Training(schema, schema.values(table, gather), weights)


def read_observations(X: Any, weights: Any = None, wanted: Wanted = _NUMBERS) -> Training:
    """`read`, for a model that needs no row to stay in line with anything else."""
    schema, read_rows, weights, _ = read(X, weights, wanted)
    return Training(
        schema, *((X, weights) if read_rows is X else without_totals(read_rows, weights))
    )


def surveyed_schema(source: Source, first: Table, wanted: Wanted) -> tuple[Schema, list[Notice]]:
    """It takes a pass, unless types settle it or the file has been tallied already."""
    known = first.survey.tallies if first.survey else {}
    if source.has_fixed_types and not learning.needs_tallies(first, wanted):
        tallies = None
    elif not source.is_weighted and known.keys() >= set(first.columns):
        tallies = [known[name] for name in first.columns]
    else:
        tallies = source.fold(partial(_tallies, wanted), _summed)
    return learning.inferred(first, tallies, wanted)


def through(schema: Schema, source: Source, is_costly: bool = True) -> Source:
    converted = source.converted(partial(_values, schema), is_costly)
    converted.schema = schema
    return converted


def without_totals(X: Any, weights: Any) -> tuple[Any, Any]:
    """Less the last rows of a typed table, if they sum up the others as a spreadsheet's may."""
    if not (isinstance(X, Values) and X.schema.is_named and (count := totals.count_among(X))):
        return X, weights
    warn(
        DataWarning(
            f"the fit skips the last {count} row(s) of ",
            Place(),
            ", which sum up the others; ",
            Option("keep_totals", True),
            " keeps them",
        )
    )
    weights = checks.as_weights(weights, len(X))
    weights = None if weights is None else weights[:-count]
    return X.take(slice(-count)), weights


def _conclude(schema: Schema, found: list[Notice], n_rows: int | None = None) -> None:
    if not schema.used:
        raise nothing_usable([(field.name, field.reason) for field in schema.fields], n_rows)
    notices.tell(found)


def _tallies(wanted: Wanted, chunk: Chunk) -> list[Tally] | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    tallies = learning.tallies_of(as_table(chunk.data), weights, wanted, gather)
    return [tally.at(chunk.start) for tally in tallies]


def _summed(first: list[Tally], later: list[Tally]) -> list[Tally]:
    return [a.plus(b) for a, b in zip(first, later, strict=True)]


def _values(schema: Schema, data: Any) -> Values:
    return schema.values(as_table(data), gather)
