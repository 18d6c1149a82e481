"""A whole table as the model sees it: the columns in use, in blocks of one family each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from dualflat.data import notices
from dualflat.data.fields import Field
from dualflat.data.filling import built
from dualflat.data.inference import unread
from dualflat.data.intervals import Intervals
from dualflat.data.learning import nothing_usable
from dualflat.data.ranges import rounded_outwards
from dualflat.data.schema import Schema, Values, shared
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import Bernoulli, Categorical, Family, Gaussian, Product
from dualflat.families.product import block_members
from dualflat.families.registry import as_family
from dualflat.families.scale import Rounding
from dualflat.mixtures.imputation import impute
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place
from dualflat.numeric.scales import Scale
from dualflat.tables.columns import COUNTS, PILES, Column
from dualflat.tables.inference import Choice, infer, settled

T = TypeVar("T")


@dataclass(frozen=True)
class Layout:
    columns: tuple[Column, ...]  # in the user's order

    @classmethod
    def of(
        cls, values: Values, weights: Any, weight_type: str, families: Mapping[Any, Any]
    ) -> Self:
        n = len(values)
        weighted = Rows(np.empty((n, 0)), checks.as_weights(weights, n)).sized(weight_type)
        n_numbers = sum(field.kind == "number" for field in values.schema.used)

        def inferred(field: Field) -> Choice:
            return infer(field, values, weighted, families.get(field.name, "auto"), n_numbers)

        columns = settled(_by_column(inferred, values.schema.fields, n))
        if all(column.family is None for column in columns):
            raise nothing_usable([(column.name, column.reason) for column in columns], n)
        return cls(columns)

    def refined(self, values: Values) -> Schema:
        """The schema of the training values, with what the choice of families has settled."""
        fields = []
        for field, column in zip(values.schema.fields, self.columns, strict=True):
            if field.kind == "number" and column.family is None:
                field = unread(field, "unused", column.reason)
            elif field.kind == "number":
                kind = "count" if column.family in COUNTS else "number"
                field = replace(
                    field, kind=kind, levels=column.levels, low=column.low, high=column.high
                )
                field = replace(field, intervals="") if column.levels else field
                if column.piles:
                    ends = rounded_outwards(np.min(column.piles), np.max(column.piles))
                    low, high = min(field.low, float(ends[0])), max(field.high, float(ends[1]))
                    field = replace(field, low=low, high=high)
            fields.append(field)
        notices.tell(
            notice for f in fields if f.is_read for notice in notices.of_values(f, values[f.name])
        )
        return values.schema.changed(fields)

    @cached_property
    def used(self) -> list[Column]:
        """In the mixture's order."""
        return [column for block in self._blocks.values() for column in block]

    @property
    def scales(self) -> tuple[Scale | None, ...]:
        """Those of the measurements, which come first."""
        return tuple(column.scale for column in self._blocks.get(Gaussian(), []))

    @property
    def changes_columns(self) -> bool:
        """Whether the mixture's columns differ from the user's, in their values or their order."""
        is_coded = any(column.scale or column.levels or column.limits for column in self.used)
        return is_coded or self.used != list(self.columns)

    def family(self) -> Family:
        factors = [(family, len(own)) for family, own in self._blocks.items()]
        return Product(factors) if len(factors) > 1 else factors[0][0]

    def rounding(self) -> Rounding | None:
        """That of the measurements, if there are any."""
        steps = np.array([column.step for column in self._blocks.get(Gaussian(), [])])
        return Rounding(steps, self.scales) if len(steps) else None

    @property
    def worded(self) -> tuple[int, ...]:
        """The positions of the categories that are not numbers."""
        return tuple(
            c
            for c, column in enumerate(self.used)
            if column.family == "categorical" and not column.whole
        )

    @property
    def marker_block(self) -> int | None:
        """The place of the factor that marks the piles."""
        return list(self._blocks).index(Bernoulli()) if any(c.piles for c in self.columns) else None

    def novelties(self, values: Values) -> Array:
        """For each row, how many numbers were read as gaps: unseen levels, and negative counts."""
        found = np.zeros(len(values))
        for column in self.used:
            if column.family in COUNTS or (column.family == "categorical" and column.whole):
                found += np.isnan(column.encode(x := values[column.name])) & ~np.isnan(x)
        return found

    def encode(self, values: Values) -> Array | Intervals:
        n = len(values)

        def encoded(column: Column) -> Array:
            x = values[column.name]
            if column.family != PILES:
                return column.encode(x)
            lower, upper = values.bounds_in(column.name).T
            may_be_piled = (lower <= column.piles[-1]) & (upper >= column.piles[-1])
            if column.is_hurdle and may_be_piled.any():
                raise InputError(
                    Place(row=int(may_be_piled.argmax()), column=column.name),
                    " is a censored value that may be 0, which a correlated hurdle cannot take",
                )
            # An end stands for a censored value, unless the pile is one of those that it may be.
            return np.where(may_be_piled, np.nan, column.encode(np.fmax(x, upper)))

        def bounds_of(column: Column) -> Array:
            bounds = values.bounds_in(column.name)
            if column.limits:
                bounds = np.where(
                    np.isnan(bounds), column.limit_bounds(values[column.name]), bounds
                )
            return column.encode_bounds(bounds)

        columns = _by_column(encoded, self.used, n)
        table = np.empty((n, len(columns)))
        # A block at a time, so that each line of the cache is written once.
        spans = Rows(table).spans(max(2000, (1 << 17) // len(columns)))
        gather(lambda span: np.stack([x[span] for x in columns], 1, table[span]), spans)
        if values.bounds is None and not any(column.limits for column in self.used):
            return table
        bounds = np.stack(list(map(bounds_of, self.used)), axis=1)
        return table if np.isnan(bounds).all() else Intervals.of(table, bounds)

    def decoded(self, encoded: Array) -> dict[Any, Array]:
        """The columns in use, with the user's values and in the user's order."""
        pairs = list(zip(self.used, encoded.T, strict=True))
        found = {c.name: c.decode(x) for c, x in pairs if c.family != PILES}
        for c, x in reversed(pairs):  # so that the first pile has the last word
            if c.family == PILES:
                found[c.name] = np.where(x, found[c.name].dtype.type(c.piles[-1]), found[c.name])
        return {c.name: found[c.name] for c in self.columns if c.name in found}

    def decode(self, encoded: Array, library: Any) -> Any:
        """A table like the user's. The columns that were left out are absent from a frame, and
        NaN in an array."""
        table = self.decoded(encoded)
        if library is None:
            # Only a model of format 1 knows the value of a constant column.
            blanks = {c.name: np.full(len(encoded), (*c.levels, np.nan)[0]) for c in self.columns}
            table = blanks | {n: x if x.dtype == object else x * 1.0 for n, x in table.items()}
        return built(table, library)

    def completed(self, rows: Rows, best: Mixture, rivals: list[Mixture]) -> dict[Any, Array]:
        """The decoded columns of encoded rows, with no gaps.

        Measurements are averaged over rival covariance forms, which predicts better than the best.
        """
        completed, m = impute(best, rows, self.scales), len(self._blocks.get(Gaussian(), []))
        if len(rivals) > 1:
            each = [impute(rival, rows, self.scales)[:, :m] for rival in rivals]
            completed[:, :m] = sum(each) / len(rivals)
        found = self.decoded(completed)
        for column in self.columns:
            if column.piles and not column.is_hurdle:
                gaps, means = self._means_with_piles(column, rows, best)
                found[column.name][gaps] = means.round() if column.whole else means
        return found

    def _means_with_piles(
        self, column: Column, rows: Rows, mixture: Mixture
    ) -> tuple[Array, Array]:
        """The rows that miss a value of this column, and its mean over the piles and the rest."""
        places = [self.used.index(marker) for marker in column.markers]
        gaps = np.flatnonzero(np.isnan(rows.exact.table[:, places[0]]))
        means = np.empty(0)
        if len(gaps):
            some = rows.take(gaps)
            unpiled = replace(some, actual=np.array(some.exact.table))
            unpiled.exact.table[:, places] = 0
            means = (
                column.decode(impute(mixture, unpiled, self.scales)[:, self.used.index(column)])
                * 1.0
            )
            block, first = (
                block_members(mixture.components)[self.marker_block or 0],
                self._blocks[Bernoulli()],
            )
            chances = scorer(mixture).posteriors(some) @ block.mean().reshape(len(mixture), -1)
            for marker in reversed(column.markers):
                means += chances[:, first.index(marker)] * (marker.piles[-1] - means)
        return gaps, means

    @cached_property
    def _blocks(self) -> dict[Family, list[Column]]:
        blocks: dict[Family, list[Column]] = {Gaussian(): []}
        for column in self.columns:
            if column.is_measured:
                blocks[Gaussian()].append(column)
            elif column.family == "categorical":
                blocks.setdefault(Categorical(len(column.levels)), []).append(column)
            elif column.family is not None:
                blocks.setdefault(as_family(column.family), []).append(column)
            if column.piles:
                blocks.setdefault(Bernoulli(), []).extend(column.markers)
        return {family: own for family, own in blocks.items() if own}


def _by_column(work: Callable[[Any], T], columns: Sequence[Any], n_rows: int) -> list[T]:
    return list(shared(gather, n_rows)(work, columns))
