"""The groups as an analyst would report them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualflat.families import StudentT, Weibull
from dualflat.families.product import block_members
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import Message, Setting
from dualflat.tables import remarks
from dualflat.tables.cells import Estimate, as_cells, as_numbers, as_rows, odds_table, printed
from dualflat.tables.columns import PILES, Column
from dualflat.tables.groups import FittedModel
from dualflat.tables.identification import why_unidentified
from dualflat.tables.informed_errors import informed_errors
from dualflat.tables.plurals import counted
from dualflat.tables.profiles import Profile, Profiler, Spread
from dualflat.tables.resampling import RetainedSample
from dualflat.tables.size_table import SizeTable, described_shape

STABLE = 0.75  # Hennig's rule of thumb (2007)


@dataclass(frozen=True, repr=False)
class Summary:
    """What `MixtureModel.summary` finds. It prints as a table."""

    size: float  # observations
    weights: Estimate
    profile: dict[Any, Estimate]  # by column
    spreads: dict[Any, Spread]  # by column, for those that are numbers
    stability: Array  # each group's mean Jaccard overlap with its match, under resampling
    p_value: float | None  # of one component fewer
    background: float  # the share of the rows that are outliers
    errors_from: str
    model: str  # in words, with the covariance form
    sizes: SizeTable
    piles: dict[Any, Any]  # the entries of the profile that are shares of a pile, and its column
    ratings: list[Any]  # the columns whose levels are three or more numbers, and so have an order
    unidentified: bool
    is_counted: bool  # False if `size` is the effective size of sampling weights
    notes: list[str] = field(default_factory=list)
    covariates: dict[str, Estimate] = field(default_factory=dict)  # log odds against group 0

    @property
    def title(self) -> str:
        errors = f"; ± is a standard error from {self.errors_from}" if self.errors_from else ""
        return f"{counted(len(self.stability), 'group')} in {self.size:,.0f} rows{errors}"

    @property
    def counts(self) -> Array:
        """The rows in each group."""
        return self.weights.value * self.size

    def overall(self, estimate: Estimate) -> Array:
        """The mean or the shares of all the rows."""
        return self.weights.value @ np.nan_to_num(estimate.value)

    def with_overall(self, estimate: Estimate) -> Array:
        return np.concatenate([estimate.value, [self.overall(estimate)]])

    def table(self) -> list[list[str]]:
        """As text, with a column for each group, and one for all the rows."""
        rows = [
            ["", *(f"group {j}" for j in range(len(self.stability))), "all"],
            ["share", *as_cells(*self.weights[:2], 100, "%"), ""],
            ["rows", *(f"{n:,.0f}" for n in (*self.counts, self.size))],
        ]
        if self.errors_from:
            rows.append(["stability", *(f"{overlap:.2f}" for overlap in self.stability), ""])
        return rows + self.rows_of(self.profile)

    def rows_of(self, profile: Mapping[Any, Estimate]) -> list[list[str]]:
        rows = []
        for name, own in profile.items():
            value = self.with_overall(own)
            stderr = np.concatenate([own.stderr, own.stderr[:1] * np.nan])
            if name in self.piles:
                rows.append([f"  {name}", *as_cells(value, stderr, 100, "%")])
                continue
            rows += as_rows({name: Estimate(value, stderr, own.levels)})
            if (spread := self.spreads.get(name)) is not None:
                rows.append(["  sd", *as_numbers(spread.sd, spread.sd[-1])])
        return rows

    def __repr__(self) -> str:
        tables = {self.title: self.table(), **odds_table(self.covariates), **self.sizes.tables()}
        return printed(tables, self.notes)


def summarise(
    groups: FittedModel,
    retained: RetainedSample,
    columns: Sequence[Column],
    sizes: SizeTable,
    count: int,
    rng: np.random.Generator,
) -> Summary:
    """`columns` are in the mixture's order, and `count` is the number of resamples."""
    rows, profiler = retained.rows, Profiler(groups, columns)
    fitted, is_free = profiler.profile(rows, retained.sums), not groups.is_constrained(rows)
    why = why_unidentified(groups.mixture) if is_free else None
    errors = Profile(fitted.weights * np.nan, [x * np.nan for x in fitted.columns])
    source, overlaps, p_value = "", [errors.weights], None
    if count and not why:
        informed, fits, overlaps = informed_errors(groups, rows), [], []
        for fit, resampled, overlap in retained.bootstrap(groups, count, rng):
            if informed is None:
                fits.append(Profiler(fit, columns).profile(resampled))
            overlaps.append(overlap)
        errors = informed or profiler.errors(fits, np.array(overlaps), fitted)
        source = "the observed information" if informed else f"{len(fits)} resamples"
        if is_free and rows.bounds is None:
            sizes = sizes.tested(groups, retained, count, rng)
            p_value = sizes.p_values.get(len(groups.mixture))
    shrink = (rows.size / retained.size) ** 0.5  # errors on a sample, to those on all the rows
    profile = {
        column.title: Estimate(
            value,
            shrink * error,
            (column.levels or tuple(range(value.shape[1]))) if value.ndim > 1 else (),
        )
        for column, value, error in zip(columns, fitted.columns, errors.columns, strict=True)
    }
    summary = Summary(
        size=retained.size,
        weights=Estimate(fitted.weights, shrink * errors.weights),
        profile=profile,
        spreads={columns[c].title: own for c, own in profiler.spreads(rows).items()},
        stability=np.mean(overlaps, axis=0),
        p_value=p_value,
        background=float(np.average(groups.background_probabilities(rows), weights=rows.weights)),
        errors_from=source,
        model=described_shape(groups.mixture),
        sizes=sizes,
        is_counted=retained.is_counted or rows.weights is None,
        unidentified=why is not None,
        piles={column.title: column.name for column in columns if column.family == PILES},
        ratings=[
            name
            for name, own in profile.items()
            if len(own.levels) > 2 and all(isinstance(level, int | float) for level in own.levels)
        ],
    )
    summary.notes.extend([*filter(None, [why]), *_notes(summary, profiler, retained)])
    return summary


def _notes(summary: Summary, profiler: Profiler, retained: RetainedSample) -> Iterator[str]:
    groups, columns, rows = profiler.groups, profiler.columns, retained.rows
    k = len(groups.weights)
    yield f"The model has {summary.model}"
    if groups.component_groups is not None:
        yield (
            f"Some components overlap, or differ only in piles or missing values, so they make "
            f"{counted(k, 'group')}: they are in groups {groups.groups.tolist()}"
        )
    for p in block_members(groups.mixture.components):
        if isinstance(p.family, StudentT):
            found = ", ".join(f"{df:,.1f}" for df in p.arguments[1])
            yield f"The components' degrees of freedom are {found}; fewer mean heavier tails"
        elif isinstance(p.family.factor, Weibull) and "shape" in p.params:
            found = "; ".join(
                ", ".join(f"{c:.3g}" for c in np.ravel(own)) for own in p.params["shape"]
            )
            yield f"The groups' Weibull shapes are {found}; above 1, the hazard rises with time"
    yield from summary.sizes.notes(len(groups.mixture))
    if summary.errors_from and summary.p_value is None and len(groups.mixture) > 1:
        why = (
            "censored or cut-off values"
            if rows.bounds is not None
            else "labels, covariates or fixed values"
        )
        yield f"There is no bootstrap test of fewer components, as it takes no {why}"
    if shaky := np.flatnonzero(summary.stability < STABLE).tolist():
        yield f"These groups change much when the rows are resampled: {shaky}"
    if summary.background * summary.size > 0.5:
        yield (
            f"Outliers make up about {counted(round(summary.background * summary.size), 'row')}. "
            f"They do not shape the groups, but count in the profile of the nearest"
        )
    if rows.weights is not None:
        taken, other = "frequencies; if they are not", "sampling"
        if not retained.is_counted:
            taken = (
                f"sampling weights, of effective size {summary.size:,.0f}; if they are frequencies"
            )
            other = "frequency"
        elif retained.is_survey:
            taken = "frequencies, but by their effective size in the evidence; for a survey"
        yield Message(f"Weights are taken as {taken}, pass ", Setting("weight_type", other))
    if rows.size < 0.99 * retained.size:
        yield f"Stability, the test and these notes rest on {len(rows):,} of the rows"
    if not rows.is_sparse:
        labels, weights = groups.labels(rows), rows.frequencies()
        values = profiler.values(rows)
        for c, (column, x) in enumerate(zip(columns, values, strict=True)):
            if column.family == PILES:
                continue
            if rows.bounds is not None and not column.limits:
                yield from remarks.censored(column, rows.bounds[:, c], x, labels)
            yield from remarks.spikes(column, x, weights)
            if k > 1 and len(columns) > 1:
                yield from remarks.repeats(column, x, weights, labels)
