"""A training table, and the part that each of its columns is to play."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from dualflat.cli import inputs, messages
from dualflat.cli.options import ReadingOptions
from dualflat.data import notices
from dualflat.data.cells import Listed
from dualflat.data.files.sheets import Piece
from dualflat.data.identifiers import what_it_names
from dualflat.data.inference import ANY, NUMBER, TERM
from dualflat.data.learning import Wanted, nothing_usable
from dualflat.data.notices import Notice
from dualflat.data.reading import numbers_in
from dualflat.data.schema import Schema, Values
from dualflat.engine.sampling import even_positions
from dualflat.engine.sources import reading as training
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import located

_MOST_CELLS = 30_000_000  # that are fitted in memory


class Chosen:
    """
    Attributes
    ----------
    values : Values
        The columns that are fitted or described, once loaded. Of a large table it is a sample.
    numbers : array
        Those rows' numbers in the table.
    roles : dict
        The columns that a model is given and does not describe, by their option.
    """

    values: Values
    numbers: Array
    sample_weight: Array | None = None

    def __init__(
        self,
        table: str,
        reading: ReadingOptions,
        columns: list[str] | None,
        ignore: list[str] | None,
        weights: str | None = None,
        describe: list[str] | None = None,
        labels: str | None = None,
        roles: Mapping[str, Sequence[str] | None] | None = None,
    ) -> None:
        self.sheet = sheet = inputs.opened(table, reading)
        self.weights = None if weights is None else sheet.named([weights])[0]
        self.labels = None if labels is None else sheet.named([labels])[0]
        self.described, self.is_explicit = self._listed(describe), bool(columns)
        self.ignored = self._listed(ignore)
        self.roles = {role: self._listed(names) for role, names in (roles or {}).items() if names}
        self.beside = list(dict.fromkeys(chain(*self.roles.values())))
        self.kinds: dict[str, str | None] = dict.fromkeys(self.described, ANY)  # how each is read
        self.kinds |= dict.fromkeys(self.beside, TERM)
        others = {self.weights, self.labels, *self.described, *self.ignored, *self.beside}
        if self.is_explicit and "response" in self.roles:  # a predictor may be a covariate too
            others -= set(self.roles.get("covariates", ()))
        self.columns = [
            name for name in self._listed(columns) or sheet.features if name not in others
        ]
        self.left_out: dict[str, str] = {}
        self._notices: list[Notice] = []
        if twice := set(self.ignored) & {self.weights, self.labels, *self.described, *self.beside}:
            raise ValueError(f"--ignore names {twice.pop()!r}, which another option uses")
        if self.weights in self.described:
            raise ValueError(f"--describe names {self.weights!r}, which holds the weights")
        if self.labels is not None and self.labels == self.weights:
            raise ValueError(f"--labels names {self.labels!r}, which holds the weights")
        uses = Counter([self.weights, self.labels, *chain(*self.roles.values())])
        if twice := {name for name in self.beside if uses[name] > 1}:
            raise ValueError(f"two options name {min(twice)!r}, which can play only one part")
        if not self.columns:
            raise ValueError("no column is left to fit")

    def load(self, wanted: Wanted, is_whole: bool = False) -> None:
        """A large table is only sampled, unless `is_whole`, and `rows` then goes over all of it."""
        sheet, by_column = self.sheet, dict(wanted.by_column)
        names = list(dict.fromkeys([*self.columns, *self.described, *self.beside]))
        wanted = replace(wanted, by_column=self.kinds | by_column)
        sheet.tell_of_empty_rows()
        if (
            self.weights
            and inputs.surveyed(sheet, [self.weights], Wanted(ANY))[0].fields[0].kind != "number"
        ):
            raise ValueError(f"--weights needs numbers, and {self.weights!r} holds text")
        schema, self._notices = inputs.surveyed(sheet, names, wanted, self.weights)
        if self.is_explicit:
            for field in schema.select(self.columns).fields:
                if not field.is_read:
                    self.leave_out(field.name, field.reason)
        if not schema.select(self.columns).used:
            raise nothing_usable([(name, schema[name].reason) for name in self.columns], None)
        self._is_sampled = not is_whole and sheet.n_rows * len(names) > _MOST_CELLS
        if self._is_sampled:
            kept = np.unique(even_positions(sheet.n_rows, _MOST_CELLS // 10 // len(names)))
        else:
            kept = np.arange(sheet.n_rows)
        values, weights, numbers = zip(*self._parts(schema, kept), strict=True)
        self.values, self.numbers = Values.joined(values), np.concatenate(numbers)
        self.sample_weight = None if self.weights is None else np.concatenate(weights)

    @property
    def used(self) -> list[str]:
        """The columns that a fit is given."""
        return list(dict.fromkeys([*self.columns, *self.beside]))

    def load_numbers(self, takes_intervals: bool = False) -> None:
        """Load the columns that are numbers, and leave out the rest and the identifiers."""
        for field in inputs.surveyed(self.sheet, self.columns, Wanted(ANY))[0].fields:
            is_taken = self.is_explicit and field.levels == (False, True)
            is_taken |= takes_intervals and _are_bands(field.levels)
            if field.kind != "number" and not is_taken:
                self.leave_out(field.name, "not numeric")
        self.load(Wanted(NUMBER, takes_intervals=takes_intervals))
        self.leave_out_identifiers()

    def leave_out_identifiers(self) -> None:
        for field in self.values.schema.select(self.columns).fields:
            if not field.is_read:
                self.leave_out(field.name, field.reason)
            elif not self.values.is_known(field.name).any():
                self.leave_out(field.name, "empty")
            elif not self.is_explicit and (what := self.what_it_names(field.name)):
                self.leave_out(field.name, what)

    def what_it_names(self, name: str) -> str | None:
        field = self.values.schema[name]
        is_number = field.kind == "number" and np.isnan(self.values.bounds_in(name)).all()
        return what_it_names(name, self.values[name], self.sample_weight) if is_number else None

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

    def tell(self, of_left_out: bool = True) -> None:
        """Pass on what the user should know of the columns that are in use."""
        notices.tell(notice for notice in self._notices if notice.column not in self.left_out)
        if self.left_out and of_left_out:
            messages.notify(f"left out {self._reasons()}")

    def rows(self, client: Any) -> tuple[Any, Any]:
        """What to fit to, and its weights."""
        if client is None and not self._is_sampled:
            if not (self.sheet.file.is_typed_by_hand or self.sheet.dialect.keep_totals):
                self.values, self.sample_weight = training.without_totals(
                    self.values, self.sample_weight
                )
            return self.values.select(self.used), self.sample_weight
        source = inputs.source_of(self.sheet, self.used, self.weights)
        if client is not None:
            from dualflat.engine.sources.partitions import Partitions

            source = Partitions.of_sheet(self.sheet, self.used, self.weights, client)
        return training.through(
            self.values.schema.select(self.used), source, self.sheet.file.is_typed_by_hand
        ), None

    def located(self, client: Any = None) -> AbstractContextManager[None]:
        """Errors in the block count rows as the table does, with its empty ones."""
        return located(None, 0 if client is not None or self._is_sampled else self.numbers)

    def pieces(self, schema: Schema) -> Iterator[tuple[Piece, Values, Array | None]]:
        """Every row that is not empty, with its values and its weight."""
        names = [*schema.names, *filter(None, [self.weights])]
        for piece in self.sheet.filled_pieces(names):
            with located(piece.file, piece.rows):
                weights = None if self.weights is None else numbers_in(piece.table, len(names) - 1)
                values = schema.values(piece.table.select(range(len(schema.names))), gather)
            yield piece, values, weights

    def _parts(self, schema: Schema, kept: Array) -> Iterator[tuple[Values, Any, Array]]:
        start = 0
        for piece, values, weights in self.pieces(schema):
            n = len(values)
            own: Any = kept[slice(*kept.searchsorted([start, start + n]))] - start
            first = start if self.sheet.file.parts else piece.rows  # each part counts its own
            numbers: Any = first if np.ndim(first) else np.arange(first, first + n)
            start, own = start + n, slice(None) if len(own) == n else own
            yield values.take(own), None if weights is None else weights[own], numbers[own]

    def _reasons(self) -> str:
        return ", ".join(f"{name!r} ({reason})" for name, reason in self.left_out.items())

    def _listed(self, given: Sequence[str] | None) -> list[str]:
        """Commas part names, unless a column has that whole name."""
        parts = ([text] if self.sheet.find(text) else text.split(",") for text in given or ())
        return list(dict.fromkeys(self.sheet.named([name for part in parts for name in part])))


def _are_bands(levels: tuple[Any, ...]) -> bool:
    """Whether categories are all numbers or ranges of them, and some are ranges."""
    cells = Listed.of(levels)
    bounds = cells.bounds(".", with_bands=True)
    return bounds is not None and not (np.isnan(bounds[:, 0]) & np.isnan(cells.numbers("."))).any()
