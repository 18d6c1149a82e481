"""How rare a row is among rows that the model has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families import Multinomial
from dualflat.families.counts import LEAST_COUNT
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array
from dualflat.tables.groups import FittedModel
from dualflat.tables.profiles import level_shares
from dualflat.tables.resampling import RetainedSample

_FOLDS, _DRAWS = 5, 256
GRID = 1 / 256  # of a deviation. An exact surprise could be solved for its row's value


@dataclass(frozen=True, eq=False)
class Tails:
    """Cross-conformal p-values (Vovk, 2015): each fold's model ranks a row among its own held-out
    rows. No row is kept, only these ranks."""

    mixtures: list[Mixture]
    surprises: list[Array]  # of each fold's held-out rows, rising
    beyond: list[Array]  # the observations from each of those on, and then 0
    worded: tuple[int, ...]  # the columns in which an unseen category counts as missing

    @classmethod
    def of(
        cls, groups: FittedModel, retained: RetainedSample, worded: tuple[int, ...] = ()
    ) -> Self:
        tails, unit = cls([], [], [], worded), retained.rows.size / retained.rows.total_weight
        for mixture, held in retained.folds(groups, _FOLDS, np.random.default_rng(0)):
            surprises = _surprises(mixture, _familiar(mixture, held, worded))
            surprises = np.ceil(surprises / GRID) * GRID
            order = np.argsort(-surprises)[: np.count_nonzero(surprises > -np.inf)]
            tails.mixtures.append(mixture)
            tails.surprises.append(surprises[order[::-1]])
            tails.beyond.append(np.append(0, unit * held.block_weights()[order].cumsum())[::-1])
        if not tails.mixtures:
            raise ValueError("tail probabilities need a fit to two rows or more")
        return tails

    def __call__(self, rows: Rows, novelties: Array | int = 0) -> Array:
        """`novelties` counts the gaps that stand for a value which no training row had."""
        rarer, mean = np.zeros(len(rows)), np.zeros(len(rows))
        for mixture, known, beyond in zip(self.mixtures, self.surprises, self.beyond, strict=True):
            own = _surprises(mixture, _familiar(mixture, rows, self.worded), novelties)
            # Equal rows, as in counts, are as rare as each other.
            rarer += beyond[known.searchsorted(own - 1e-9)]
            mean += own.clip(0, 1e100) / len(self.mixtures)
        # The row's own share breaks ties, above all among those beyond every known one.
        shares = (rarer + 1 / (1 + mean**2)) / (sum(beyond[0] for beyond in self.beyond) + 1)
        return np.where(rows.are_empty & (novelties == 0), 0.5, shares)  # which show nothing


def _familiar(mixture: Mixture, rows: Rows, columns: tuple[int, ...]) -> Rows:
    """The rows, with gaps for the categories of these columns that the mixture has not seen."""
    if not columns:
        return rows
    actual, shares = np.array(rows.exact.table), level_shares(mixture)
    for c in columns:
        unseen = np.flatnonzero(shares[c].max(axis=0) < 100 * LEAST_COUNT)
        actual[np.isin(actual[:, c], unseen), c] = np.nan
    return Rows(rows.table, rows.weights, actual, bounds=rows.bounds)


def _surprises(mixture: Mixture, rows: Rows, novelties: Array | int = 0) -> Array:
    """−log m(x), on a scale that is the same whichever columns a row shows; −inf if it shows none.

    Under a Gaussian it is a constant plus a gamma variable of scale 1. Draws like the row give
    those two numbers, and a cube root makes it nearly normal (Wilson and Hilferty, 1931).
    """
    has_totals = isinstance(mixture.family, Multinomial)
    mean, variance = (_given_totals if has_totals else _given_gaps)(mixture, rows)
    logs = scorer(mixture).log_densities(rows) + novelties * np.log(LEAST_COUNT)
    shape = np.maximum(variance, 0.1)
    result = 3 * np.sqrt(shape) * (np.cbrt(1 + (mean - logs) / shape) - 1 + 1 / (9 * shape))
    if rows.has_missing:
        result[rows.are_empty & (novelties == 0)] = -np.inf
    return result


def _given_gaps(mixture: Mixture, rows: Rows) -> Array:
    """The mean and variance of the log-density of draws with each row's gaps."""
    draws = np.asarray(mixture.sample(_DRAWS, 0), dtype=float).reshape(_DRAWS, -1)
    patterns, places = np.zeros((1, rows.columns), dtype=bool), np.zeros(len(rows), dtype=np.intp)
    if rows.has_missing:
        gaps = np.isnan(rows.exact.table)
        keys = np.ascontiguousarray(np.packbits(gaps, axis=1))  # far quicker to sort than rows
        _, firsts, places = np.unique(keys.view(f"S{keys.shape[1]}").ravel(), True, True)
        patterns = gaps[firsts]
    moments, count = [], min(len(patterns), 1 + patterns.size * _DRAWS // (1 << 20))
    for part in np.array_split(patterns, count):
        table = np.tile(draws, (len(part), 1))
        blanked = Rows(table, actual=np.where(part.repeat(_DRAWS, axis=0), np.nan, table))
        logs = np.ma.masked_invalid(
            scorer(mixture).log_densities(blanked).reshape(len(part), _DRAWS)
        )
        moments.append(np.array([logs.mean(axis=1), logs.var(axis=1)]))
    return np.hstack(moments)[:, places]


def _given_totals(mixture: Mixture, rows: Rows) -> Array:
    """The same for counts with each row's total, between totals that are a fifth apart."""
    totals = np.asarray(rows.table.sum(axis=1), dtype=float).clip(1, 1e15)
    below = np.unique(np.floor(np.log(totals) / np.log(1.2)))
    knots = np.unique(np.round(1.2 ** np.append(below, below + 1))).astype(np.int64)
    p = mixture.components.params["p"][mixture.sample(_DRAWS, 0, return_labels=True)[1]]
    trials = getattr(mixture.family, "trials", None)
    knots = knots if trials is None else np.array([trials])
    logs = [
        scorer(mixture).log_densities(Rows(np.random.default_rng(0).multinomial(n, p)))
        for n in knots
    ]
    return np.array(
        [np.interp(totals, knots, moment(logs, axis=1)) for moment in (np.mean, np.var)]
    )
