"""The groups as an analyst would report them."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dualflat.families import StudentT, Weibull
from dualflat.families.product import block_members
from dualflat.mixtures.mixture import scorer
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import Message, Setting
from dualflat.tables import profiles, remarks
from dualflat.tables.columns import Column, level_title
from dualflat.tables.groups import FittedModel
from dualflat.tables.resampling import RetainedSample

STABLE = 0.75  # Hennig's rule of thumb (2007)


class Estimate(NamedTuple):
    """One entry for each group; for a category, a row of shares, in the order of `levels`."""

    value: Array
    stderr: Array
    levels: tuple[Any, ...] = ()


@dataclass(frozen=True, repr=False)
class Summary:
    """What `MixtureModel.summary` finds. It prints as a table."""

    size: float  # observations
    weights: Estimate
    profile: dict[Any, Estimate]  # by column
    stability: Array  # each group's mean Jaccard overlap with its match, under resampling
    p_value: float | None  # of one group fewer
    background: float  # the share of the rows that belong to no group
    errors_from: str
    notes: list[str] = field(default_factory=list)
    covariates: dict[str, Estimate] = field(default_factory=dict)  # log odds against group 0

    @property
    def title(self) -> str:
        errors = f"; ± is a standard error from {self.errors_from}" if self.errors_from else ""
        return f"{len(self.stability)} group(s) in {self.size:,.0f} rows{errors}"

    @property
    def counts(self) -> Array:
        """The rows in each group."""
        return self.weights.value * (self.size - round(self.size * self.background))

    def table(self) -> list[list[str]]:
        """As text, with a column for each group."""
        rows = [
            ["", *(f"group {j}" for j in range(len(self.stability)))],
            ["share", *as_cells(*self.weights[:2], 100, "%")],
            ["rows", *(f"{n:,.0f}" for n in self.counts)],
        ]
        if self.errors_from:
            rows.append(["stability", *(f"{overlap:.2f}" for overlap in self.stability)])
        return rows + as_rows(self.profile)

    def __repr__(self) -> str:
        return printed({self.title: self.table(), **odds_table(self.covariates)}, self.notes)


def printed(tables: dict[str, list[list[str]]], notes: Sequence[str]) -> str:
    lines = []
    for title, rows in tables.items():
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines += [title, ""]
        for name, *cells in rows:
            lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
        lines.append("")
    lines += [textwrap.fill(f"- {note}.", 100, subsequent_indent="  ") for note in notes]
    return "\n".join(lines).rstrip()


def odds_table(covariates: dict[str, Estimate]) -> dict[str, list[list[str]]]:
    """Under its title, unless there are no covariates or only one group."""
    if not covariates or (k := len(covariates["intercept"].value)) == 1:
        return {}
    rows = [["", *(f"group {j}" for j in range(1, k))]]
    for title, (value, stderr, _) in covariates.items():
        rows += as_separate_rows({title: Estimate(value[1:], stderr[1:])})
        if title != "intercept":
            ratios = odds_ratios(value[1:], stderr[1:]).T
            rows.append(
                ["  odds ratio (95%)", *("{:.3g} ({:.3g} to {:.3g})".format(*x) for x in ratios)]
            )
    return {"Log odds of each group against group 0": rows}


def odds_ratios(value: Array, stderr: Array) -> Array:
    """With the two ends of their 95% intervals."""
    with np.errstate(over="ignore"):
        return np.exp([value, value - 1.959964 * stderr, value + 1.959964 * stderr])


def summarise(
    groups: FittedModel,
    retained: RetainedSample,
    columns: Sequence[Column],
    count: int,
    rng: np.random.Generator,
) -> Summary:
    """`columns` are in the mixture's order, and `count` is the number of resamples."""
    mixture, rows = groups.mixture, retained.rows
    values, unknown = (
        profiles.profile(mixture, groups.logged, columns),
        np.full(len(mixture), np.nan),
    )
    errors, source, overlaps = (unknown, [x * np.nan for x in values]), "", (unknown,)
    if count:
        fits, overlaps = zip(*retained.bootstrap(groups, count, rng), strict=True)
        informed = profiles.informed_errors(groups, rows)
        errors = informed or profiles.resampled_errors(groups, fits, np.array(overlaps), columns)
        source = "the observed information" if informed else f"{len(fits)} resamples"
    shrink = (rows.size / retained.size) ** 0.5  # errors on a sample, to those on all the rows
    profile = {
        column.title: Estimate(
            value,
            shrink * error,
            (column.levels or tuple(range(value.shape[1]))) if value.ndim > 1 else (),
        )
        for column, value, error in zip(columns, values, errors[1], strict=True)
    }
    could_be_fewer = len(mixture) > 1 and not groups.is_constrained(rows) and rows.bounds is None
    p_value = retained.p_value(groups, count - 1, rng) if count and could_be_fewer else None
    weights, stability = Estimate(mixture.weights, shrink * errors[0]), np.mean(overlaps, axis=0)
    outliers = float(np.average(groups.background_probabilities(rows), weights=rows.weights))
    summary = Summary(retained.size, weights, profile, stability, p_value, outliers, source)
    summary.notes.extend(_notes(summary, groups, retained, columns))
    return summary


def _notes(
    summary: Summary, groups: FittedModel, retained: RetainedSample, columns: Sequence[Column]
) -> Iterator[str]:
    k, rows = len(groups.mixture), retained.rows
    if summary.p_value is not None:
        verdict = "needed" if summary.p_value <= 0.05 else "not shown to be needed"
        yield f"Against {k - 1} group(s), {k} are {verdict}: bootstrap p = {summary.p_value:.2g}"
    for p in block_members(groups.mixture.components):
        if isinstance(p.family, StudentT):
            found = ", ".join(f"{df:,.1f}" for df in p.arguments[1])
            yield f"The groups' degrees of freedom are {found}; the fewer, the heavier the tails"
        elif isinstance(p.family.factor, Weibull) and "shape" in p.params:
            found = "; ".join(
                ", ".join(f"{c:.3g}" for c in np.ravel(own)) for own in p.params["shape"]
            )
            yield f"The groups' Weibull shapes are {found}; above 1, the hazard rises with time"
    if shaky := np.flatnonzero(summary.stability < STABLE).tolist():
        yield f"Group(s) {shaky} change much when the rows are resampled"
    if summary.background * summary.size > 0.5:
        yield f"About {summary.background * summary.size:,.0f} row(s) belong to no group"
    if rows.weights is not None:
        taken, other = "frequencies; if they are not", "sampling"
        if not retained.is_counted:
            taken = (
                f"sampling weights, of effective size {summary.size:,.0f}; if they are frequencies"
            )
            other = "frequency"
        yield Message(f"Weights are taken as {taken}, pass ", Setting("weight_type", other))
    if rows.size < 0.99 * retained.size:
        yield f"Stability, the test and these notes rest on {len(rows):,} of the rows"
    if not rows.is_sparse:
        labels, weights = (
            scorer(groups.mixture).labels(rows),
            rows.frequencies(),
        )
        for c, (column, x) in enumerate(zip(columns, rows.exact.table.T, strict=False)):
            if rows.bounds is not None:
                yield from remarks.censored(column, rows.bounds[:, c], x, labels)
            yield from remarks.spikes(column, x, weights)
            if k > 1 and len(columns) > 1:
                yield from remarks.repeats(column, x, weights, labels)


def as_separate_rows(estimates: dict[str, Estimate]) -> list[list[str]]:
    """With each cell to the second digit of its own error, as coefficients' errors vary widely."""
    return [
        [name, *(as_cells(*pair)[0] for pair in zip(value[:, None], stderr[:, None], strict=True))]
        for name, (value, stderr, _) in estimates.items()
    ]


def as_rows(profile: dict[Any, Estimate]) -> list[list[str]]:
    rows = []
    for name, (value, stderr, levels) in profile.items():
        if value.ndim == 1:
            rows.append([str(name), *as_cells(value, stderr)])
        for place, level in enumerate(levels):
            rows.append(
                [level_title(name, level), *as_cells(value[:, place], stderr[:, place], 100, "%")]
            )
    return rows


def as_cells(values: Array, errors: Array, scale: float = 1, unit: str = "") -> list[str]:
    """To the second digit of a typical error, or else enough to tell the groups apart."""
    known, has_errors = np.nan_to_num(values), not np.isnan(errors).all()
    size = float(np.abs(known).max())
    rough = np.nanmedian(errors) if has_errors else min(size, 30 * np.ptp(known) or size) / 100
    typical = max(float(rough), 1e-6 * size if has_errors else 0) or 1
    places = 1 if unit else max(0, 1 - int(np.floor(np.log10(typical))))
    form = f",.{places}f" if places < 10 and size < 1e15 and typical < 1e6 * (size + 1) else ".4g"
    return [
        f"{scale * value:{form}}{f' ± {scale * error:{form}}' if has_errors else ''}{unit}"
        for value, error in zip(values, errors, strict=True)
    ]
