"""How unusual a row is, on average over many small mixtures that were each fitted to other rows.

One likeliest mixture is a poor judge. It gives outliers a component of their own, and a spike to
each value that repeats. These fits are made to do neither.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from dualflat.data.identifiers import what_it_names
from dualflat.data.inference import unread
from dualflat.data.learning import nothing_usable
from dualflat.data.schema import Schema, Values
from dualflat.emissions.observations import as_rows
from dualflat.engine.backend import Device
from dualflat.engine.extremes import without_typos
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import StudentT
from dualflat.fitting.em import plain
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.imputation import impute
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import Column, check_size
from dualflat.tables.features import plain_columns, spread_out
from dualflat.tables.groups import ModelSpec
from dualflat.tables.tails import GRID
from dualflat.tables.weighting import held_shares, observations_in

_FOLDS, _ROUNDS = 4, 2  # so that each row is held out of two fits on each scale
_ROWS = 8000  # that are fitted and ranked
_ROWS_EACH, _MOST_COMPONENTS = 32, 48
_ENTRIES = 1 << 17  # of one mixture's covariances
_LEAST_ROWS = 5  # of a component. The mean of fewer would give their values away
_DEGREES = 20.0  # of the t, whose tails keep one far value from outweighing all else
_RANDOM_START = 100  # a number of a start, past those whose seeds are chosen greedily
_POWER = 3  # of the weights, which leaves a small component of outliers almost none
_DRAW = 0.3  # nats. A Gaussian draw adds a half, but the floor makes components wider than rows


@dataclass(frozen=True, eq=False)
class View:
    """The table on one scale: numbers less their `centres` and over their `units`, and an
    indicator for each category."""

    columns: list[Column]
    centres: Array
    units: Array
    is_compressed: bool  # by arcsinh, under which a skewed column's small values differ too

    @classmethod
    def both(cls, columns: list[Column], x: Array, weights: Array) -> tuple[Self, Self]:
        is_number = np.concatenate([[not c.levels] * max(1, len(c.levels)) for c in columns])

        def mean(of: Array) -> Array:
            return weights @ np.nan_to_num(of) / np.maximum(weights @ ~np.isnan(x), 1e-300)

        means = mean(x)
        deviations = np.sqrt(mean((x - means) ** 2))
        # The mean of the middle half is as steady as a median, and is no row's own value.
        middles = mean(x.clip(*np.quantile(np.where(np.isnan(x), means, x), [0.25, 0.75], 0)))
        spreads = mean(np.abs(x - middles))
        return (
            cls(columns, means, np.where(is_number & (deviations > 0), deviations, 1), False),
            cls(columns, middles, np.where(spreads > 0, spreads, 1), True),
        )

    def __call__(self, values: Values) -> Array:
        return self.scaled(_spread_out(self.columns, values))

    def scaled(self, x: Array) -> Array:
        z = (x - self.centres) / self.units
        return np.arcsinh(z) if self.is_compressed else z.clip(-1e50, 1e50)


@dataclass(frozen=True, eq=False)
class Rarity:
    views: tuple[View, ...]
    mixtures: list[list[Mixture]]  # for each view
    known: Array  # the scores of training rows under the fits that held them out, rising
    beyond: Array  # the observations from each of those on, and then 0

    @classmethod
    def of(
        cls,
        values: Values,
        rows: Rows,
        is_counted: bool,
        rng: np.random.Generator,
        device: Device | None,
    ) -> Self:
        """`rows` has the weights, and `is_counted` says whether those are frequencies."""
        kept = rows.spread(_ROWS)
        values, weights = values.take(kept), rows.block_weights()[kept]
        copies, counts = observations_in(Rows(np.asarray(values, float), weights), is_counted)
        if counts.sum() < 2:
            raise ValueError("outliers need a fit to two rows or more, and X has 1 sample")
        width = sum(max(1, len(field.levels)) for field in values.schema.used)
        checks.check_memory(8 * len(kept) * width, "X with indicators", "use fewer columns")
        columns = plain_columns(values)
        x = without_typos(_spread_out(columns, values))
        views = View.both(columns, x, weights)
        tables = [view.scaled(x) for view in views]
        jobs = [
            (z, held, rng.spawn(1)[0])
            for z in tables
            for _ in range(_ROUNDS)
            for held in held_shares(copies, counts, _FOLDS, rng)
        ]

        def work(job: tuple[Array, Array, np.random.Generator]) -> tuple[Mixture, Array]:
            (z, held, own), scores = job, np.zeros(len(kept))
            rest = 1.0 - held if held.min() < 1 else np.ones(len(held))
            used, asked = rest > 0, held > 0
            mixture = _fitted(z[used], (weights * rest)[used], (counts * rest)[used], own, device)
            if asked.any():
                scores[asked] = held[asked] * _surprises(mixture, z[asked]) / (_ROUNDS * len(views))
            return mixture, scores

        fits, scores = zip(*gather(work, jobs), strict=True)
        known = np.sum(scores, axis=0)
        known = _stretched(known, np.median(known), tables[0])
        order, each = known.argsort(), len(fits) // len(views)
        return cls(
            views,
            [list(fits[start : start + each]) for start in range(0, len(fits), each)],
            np.ceil(known[order] / GRID) * GRID,
            np.append(weights[order][::-1].cumsum()[::-1], 0) * (counts.sum() / weights.sum()),
        )

    def surprises(self, values: Values) -> Array:
        """The mean of −log density. A missing value counts as an ordinary one would."""
        jobs, missing = [], np.zeros(len(values))
        for view, fits in zip(self.views, self.mixtures, strict=True):
            rows, missing = _completed(fits[0], view(values))
            jobs += [partial(scorer(own).log_densities, rows) for own in fits]
        return missing - np.mean(gather(lambda job: job(), jobs), axis=0)

    def tail_probabilities(self, values: Values) -> Array:
        """The share of held-out rows that are as unusual as each row."""
        typical, z = np.median(self.known), self.views[0](values)
        scores = _stretched(self.surprises(values), typical, z)
        # The row's own share breaks ties, above all among those beyond every known one.
        own = 1 / (1 + np.maximum(scores - self.known[0], 0))
        shares = (self.beyond[self.known.searchsorted(scores - 1e-9)] + own) / (self.beyond[0] + 1)
        return np.where(np.isnan(z).all(axis=1), 0.5, shares)


def telling_columns(values: Values, weights: Array | None) -> Schema:
    """The schema, less identifiers, dates and constants, in which any new row may differ."""
    left_out = []
    for field in values.schema.used:
        if field.kind != "category":
            check_size(x := values[field.name], field.name)
            ends = values.bounds_in(field.name)
            is_constant = len(np.unique(x[~np.isnan(x)])) < 2 and np.isnan(ends).all()
            if why := "constant" if is_constant else what_it_names(field.name, x, weights):
                left_out.append(unread(field, "unused", why))
    if not (schema := values.schema.changed(left_out)).used:
        raise nothing_usable([(field.name, field.reason) for field in schema.fields], len(values))
    return schema


def _spread_out(columns: list[Column], values: Values) -> Array:
    """A censored value is taken at the middle of its finite ends."""
    parts = [spread_out(column, values) for column in columns]
    for place, column in enumerate(columns if values.bounds is not None else ()):
        ends = np.ma.masked_invalid(values.bounds_in(column.name)).mean(axis=1).filled(np.nan)
        parts[place] = np.where(np.isnan(parts[place]), ends[:, None], parts[place])
    return np.hstack(parts)


def _fitted(
    z: Array, weights: Array, counts: Array, rng: np.random.Generator, device: Device | None
) -> Mixture:
    """The M-step from a random partition. Steps of EM would only make the fits more alike.

    `counts` has the observations that each row stands for.
    """
    n, d = counts.sum(), z.shape[1]
    family = StudentT("pooled" if d * d <= 8 * _ENTRIES else "diag", df=_DEGREES)
    k = max(1, min(int(n // _ROWS_EACH), len(z), _MOST_COMPONENTS, _ENTRIES // (d * d)))
    z[0, np.isnan(z).all(axis=0)] = 0  # a column that only the held-out rows show
    rows, weights = as_rows(family, z), weights * (n / weights.sum())
    rows = Rows(rows.table, weights, rows.actual, n).on(device)
    em = ModelSpec(family).em_step(rows, k)
    labels = Seeder(em).partition(slice(None), weights, k, _RANDOM_START, rng)
    fit = plain(em.maximise(em.summarise_labels(labels)))
    # The effective size, by which a component that one heavy row makes up counts as that row.
    squares = np.bincount(labels, weights**2 / counts, k)
    sizes = np.bincount(labels, weights, k) ** 2 / np.maximum(squares, 1e-300)
    kept = np.flatnonzero(sizes >= min(_LEAST_ROWS, sizes.max()))
    shares = fit.weights[kept] ** _POWER
    return Mixture(shares / shares.sum(), fit.components[kept])


def _surprises(mixture: Mixture, z: Array) -> Array:
    rows, missing = _completed(mixture, z)
    return missing - scorer(mixture).log_densities(rows)


def _completed(mixture: Mixture, z: Array) -> tuple[Rows, Array]:
    """The rows with each missing value's mean in their likeliest component, and what a draw about
    that adds to a surprise. A mean over the components would lie between them, and look rare."""
    counts, own = np.isnan(z).sum(axis=1), scorer(mixture)
    if len(incomplete := np.flatnonzero(counts)):
        z, labels = z.copy(), own.labels(own.table_rows(z[incomplete]))
        for j in np.unique(labels):
            rows = incomplete[labels == j]
            z[rows] = impute(Mixture([1], mixture.components[j]), own.table_rows(z[rows]))
    return Rows(z), counts * _DRAW


def _stretched(scores: Array, typical: float, z: Array) -> Array:
    """The scores of rows with missing values vary less, so they are spread out to match."""
    shown = np.maximum(np.mean(~np.isnan(z), axis=1), 1e-9)
    return typical + (scores - typical) / np.sqrt(shown)
