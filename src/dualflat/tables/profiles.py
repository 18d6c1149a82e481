"""Each group's size and typical values in the user's units, and their standard errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualflat.assignments.labelled import LABELS
from dualflat.engine.rows import Rows
from dualflat.engine.threads import fold
from dualflat.families import Categorical, Family, VonMises
from dualflat.families.conditional import Gate
from dualflat.families.product import block_members, blocks
from dualflat.mixtures.imputation import impute
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import PILES, Column
from dualflat.tables.groups import FittedModel

_BLOCK = 20_000  # rows


class Profile(NamedTuple):
    weights: Array
    columns: list[Array]  # for each, the groups' means; for a category, (k, levels) shares


class Spread(NamedTuple):
    """Of one column. Each has an entry for each group, and a last one for all the rows."""

    sd: Array
    median: Array
    rank: Array  # the mean share of all the rows that are below the group's; ½ is typical


@dataclass(frozen=True, eq=False)
class Profiler:
    """Averages the rows by their probabilities of each group, so that even an outlier counts, and
    sizes times means add up to the table's totals."""

    groups: FittedModel
    columns: Sequence[Column]  # in the mixture's order

    @property
    def needs_rows(self) -> bool:
        """Otherwise the components' own means are those averages."""
        return self.groups.model.background is not None or self.columns[0].family is not None

    def _sums(self, rows: Rows, shares: Array) -> list[Array]:
        """The weight of each group. Then for each column, that of each level; or the weight of its
        values and their total. These add up over chunks."""
        levels, found = level_shares(self.groups.mixture), [shares.sum(axis=0)]
        for c, x in enumerate(self.values(rows)):
            seen = ~np.isnan(x)
            x, own = (x, shares) if seen.all() else (x[seen], shares[seen])
            if c in levels:
                codes, width = x.astype(np.intp), levels[c].shape[1]
                found.append(np.stack([np.bincount(codes, w, width) for w in own.T]))
            else:
                found.append(np.column_stack([own.sum(axis=0), x @ own]))
        return found

    def sums_of_all(self, rows: Rows) -> list[Array]:
        if rows.full is not None:
            return rows.full.fold(self._sums_of_chunk, _added)
        return fold(
            lambda span: self._sums_of(rows.take(np.arange(span.start, span.stop))),
            rows.spans(_BLOCK),
            _added,
        )

    def _sums_of_chunk(self, exact: Rows) -> list[Array]:
        typical = self.groups.mixture.sample(1, 0).reshape(1, -1)
        table = np.where(np.isnan(exact.table), typical, exact.table)
        return self._sums_of(replace(exact, table=table, actual=exact.table, full=None))

    def _sums_of(self, rows: Rows) -> list[Array]:
        return self._sums(rows, self._shares(rows))

    def profile(self, sample: Rows, sums: list[Array] | None = None) -> Profile:
        """`sums` are those of all the rows, if the sample is not all."""
        if not self.needs_rows:
            order = np.argsort(self.groups.groups)  # a resample may number them otherwise
            return Profile(self.groups.weights, [x[order] for x in _own_means(self.groups.mixture)])
        shares, levels = self._shares(sample), level_shares(self.groups.mixture)
        counts, *each = sums or self._sums(sample, shares)
        gaps = np.zeros((len(each), len(counts), 2))  # as `sums` are, for the imputed values
        for j, values in self._imputed(sample):
            for c, (which, x) in values.items():
                gaps[c, j] = shares[which, j].sum(), shares[which, j] @ x
        gaps *= counts.sum() / shares.sum()
        with np.errstate(invalid="ignore"):
            found = [
                own / own.sum(axis=1, keepdims=True)
                if c in levels
                else (own + gaps[c])[:, 1] / (own + gaps[c])[:, 0]
                for c, own in enumerate(each)
            ]
        for c in np.flatnonzero(sample.censored_columns[: len(found)]).tolist():
            if not self.columns[c].limits:
                found[c] = self._expected(c, found)
        return Profile(counts / counts.sum(), found)

    def spreads(self, sample: Rows) -> dict[int, Spread]:
        """By position, for the columns that are numbers on a line."""
        if sample.is_sparse:
            return {}
        shares, filled = self._shares(sample), None
        shares = np.column_stack([shares, shares.sum(axis=1)])
        if sample.bounds is not None:
            filled = impute(self.groups.mixture, sample, self.groups.scales)
            filled = np.where(np.isnan(sample.bounds[..., 0]), sample.exact.table, filled)
        pairs = zip(self.values(sample, filled), column_families(self.groups.mixture), strict=False)
        return {
            c: _spread(x[seen], shares[seen])
            for c, (x, family) in enumerate(pairs)
            if not isinstance(family, Categorical | VonMises) and (seen := ~np.isnan(x)).any()
        }

    def errors(self, fits: Sequence[Profile], overlaps: Array, fitted: Profile) -> Profile:
        """From fits to resampled rows. One in which a group dissolved tells of its stability, and
        not of its profile."""
        lost = overlaps < 0.5
        lost[:, (~lost).sum(axis=0) < 10] = False
        drawn, errors = zip(*(fit.columns for fit in fits), strict=True), []
        families = column_families(self.groups.mixture)
        for value, own, family in zip(fitted.columns, drawn, families, strict=False):
            changes = np.array(own) - value
            changes = np.angle(np.exp(1j * changes)) if isinstance(family, VonMises) else changes
            changes[lost] = np.nan
            errors.append(np.ma.masked_invalid(changes).std(axis=0, ddof=1).filled(np.nan))
        return Profile(np.std([fit.weights for fit in fits], axis=0, ddof=1), errors)

    def _expected(self, c: int, found: list[Array]) -> Array:
        """The groups' own means, for a censored column, whose total is not known."""
        mixture, column = self.groups.mixture, self.columns[c]
        means = _own_means(mixture)[c]
        if column.scale is not None:
            means = column.scale.mean(means, block_members(mixture.components)[0].var()[:, c])
        owned = np.eye(len(self.groups.weights))[self.groups.groups].T * (mixture.weights + 1e-300)
        means = owned @ means / owned.sum(axis=1) if means.ndim == 1 else found[c]
        titles = [own.title for own in self.columns]
        for marker in column.markers:
            means = means + found[titles.index(marker.title)] * (marker.piles[-1] - means)
        return means

    def _shares(self, rows: Rows) -> Array:
        shares = self.groups.posteriors(rows)
        if (known := rows.aligned.get(LABELS)) is not None:
            shares[known >= 0] = np.eye(shares.shape[1])[known[known >= 0]]
        return shares * rows.block_weights()[:, None]

    def values(self, rows: Rows, filled: Array | None = None) -> Iterator[Array]:
        """Each column in the user's units, or as codes. `filled` is the rows with fewer gaps."""
        table = rows.exact.block() if filled is None else filled
        marked = [(own, x) for own, x in zip(self.columns, table.T, strict=False) if own.piles]
        for c, (column, x) in enumerate(zip(self.columns, table.T, strict=False)):
            if column.family == PILES:  # a row in an earlier pile is known not to be in this one
                first = next(
                    y for own, y in marked if own.name == column.name and own.family == PILES
                )
                yield np.where(np.isnan(first), np.nan, x == 1)
                continue
            x = x if column.scale is None else column.scale.inverse(x)
            for own, is_in in marked:
                if own.family == PILES and own.name == column.name:
                    x = np.where(is_in == 1, own.piles[-1], x)
            if column.limits and rows.bounds is not None:
                for limit, is_at in column.are_at_limits(rows.bounds[:, c]):
                    x = np.where(is_at, limit, x)
            yield x

    def _imputed(self, rows: Rows) -> Iterator[tuple[int, dict[int, tuple[Array, Array]]]]:
        """For each group and column, the rows whose value it must guess, and its guesses.

        Where a column is independent of the rest within a group, its missing values change no mean.
        """
        if not rows.has_missing:
            return
        mixture, n = self.groups.mixture, len(self.columns)
        pairs = zip(self.columns, column_families(mixture), strict=False)
        is_guessed = np.isnan(rows.exact.table[:, :n]) & [
            bool(family.event_ndim) and not column.tied for column, family in pairs
        ]
        if not len(which := np.flatnonzero(is_guessed.any(axis=1))):
            return
        some, is_guessed = rows.take(which), is_guessed[which]
        for j in np.flatnonzero(self.groups.weights):
            values = self.values(some, impute(self.groups.group(int(j)), some, self.groups.scales))
            pairs_ = enumerate(zip(values, is_guessed.T, strict=True))
            yield int(j), {c: (which[gaps], x[gaps]) for c, (x, gaps) in pairs_ if gaps.any()}


def _added(first: list[Array], second: list[Array]) -> list[Array]:
    return [a + b for a, b in zip(first, second, strict=True)]


def level_shares(mixture: Mixture) -> dict[int, Array]:
    """(k, levels) for each column of categories, by its position."""
    found, places = dict[int, Array](), blocks(mixture.family, mixture.n_columns)
    for p, (_, own) in zip(block_members(mixture.components), places, strict=True):
        if isinstance(p.family.factor, Categorical):
            shares = p.params["p"].reshape(len(mixture), -1, p.params["p"].shape[-1])
            found |= dict(enumerate(shares.swapaxes(0, 1), own.start))
    return found


def _own_means(mixture: Mixture) -> list[Array]:
    members, k = block_members(mixture.components), len(mixture)
    means = [
        x for p in members if not isinstance(p.family, Gate) for x in p.mean().reshape(k, -1).T
    ]
    return list((dict(enumerate(means)) | level_shares(mixture)).values())


def column_families(mixture: Mixture) -> list[Family]:
    """That of each column."""
    parts = blocks(mixture.family, mixture.n_columns)
    return [family.factor for family, own in parts for _ in range(own.start, own.stop)]


def _spread(x: Array, shares: Array) -> Spread:
    order = np.argsort(x)
    x, shares = x[order], shares[order] / np.maximum(shares.sum(axis=0), 1e-300)
    below = np.vstack([np.zeros(shares.shape[1]), shares.cumsum(axis=0)])
    ranks = (below[x.searchsorted(x), -1] + below[x.searchsorted(x, "right"), -1]) / 2
    variances = ((x[:, None] - x @ shares) ** 2 * shares).sum(axis=0)
    medians = x[(below[1:] < 0.5).sum(axis=0).clip(max=len(x) - 1)]
    is_empty = np.where(below[-1] > 0, 0, np.nan)
    return Spread(np.sqrt(variances) + is_empty, medians + is_empty, ranks @ shares + is_empty)
