"""How rare a row is among rows that the model has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.groups import Groups
from dualflat.tables.profiles import profile
from dualflat.tables.resampling import Evidence

_FOLDS, _DRAWS = 5, 256


@dataclass(frozen=True, eq=False)
class Tails:
    """Cross-conformal p-values (Vovk, 2015): each fold's model ranks a row among its own held-out
    rows. No row is kept, only these ranks."""

    mixtures: list[Mixture]
    surprises: list[Array]  # of each fold's held-out rows, rising
    beyond: list[Array]  # the observations from each of those on, and then 0
    forgives: bool  # whether a category that a model has not seen counts as missing

    @classmethod
    def of(cls, groups: Groups, evidence: Evidence, forgives: bool = False) -> Self:
        tails, unit = cls([], [], [], forgives), evidence.rows.size / evidence.rows.total_weight
        for mixture, held in evidence.folds(groups, _FOLDS, np.random.default_rng(0)):
            surprises = _surprises(mixture, _familiar(mixture, held) if forgives else held)
            order = np.argsort(-surprises)[: np.count_nonzero(surprises > -np.inf)]
            tails.mixtures.append(mixture)
            tails.surprises.append(surprises[order[::-1]])
            tails.beyond.append(np.append(0, unit * held.block_weights()[order].cumsum())[::-1])
        if not tails.mixtures:
            raise ValueError("tail probabilities need a fit to two rows or more")
        return tails

    def __call__(self, rows: Rows) -> Array:
        rarer, mean = np.zeros(len(rows)), np.zeros(len(rows))
        for mixture, known, beyond in zip(self.mixtures, self.surprises, self.beyond, strict=True):
            own = _surprises(mixture, _familiar(mixture, rows) if self.forgives else rows)
            # Equal rows, as in counts, are as rare as each other.
            rarer += beyond[known.searchsorted(own - 1e-9)]
            mean += own.clip(0, 1e100) / len(self.mixtures)
        # The row's own share breaks ties, above all among those beyond every known one.
        return (rarer + 1 / (1 + mean**2)) / (sum(beyond[0] for beyond in self.beyond) + 1)


def _familiar(mixture: Mixture, rows: Rows) -> Rows:
    """The rows, with gaps for the categories that the mixture has not seen."""
    actual = np.array(rows.exact.table)
    for c, shares in enumerate(profile(mixture, False)):
        if shares.ndim > 1:
            unseen = np.flatnonzero(shares.max(axis=0) < 1e-8)
            actual[np.isin(actual[:, c], unseen), c] = np.nan
    return Rows(rows.table, rows.weights, actual)


def _surprises(mixture: Mixture, rows: Rows) -> Array:
    """−log m(x), on a scale that is the same whichever columns a row shows; −inf if it shows none.

    Under a Gaussian it is a constant plus a gamma variable of scale 1. Draws with the row's gaps
    give those two numbers, and a cube root makes it nearly normal (Wilson and Hilferty, 1931).
    """
    draws = np.asarray(mixture.sample(_DRAWS, 0), dtype=float).reshape(_DRAWS, -1)
    patterns, places = np.zeros((1, rows.columns), dtype=bool), np.zeros(len(rows), dtype=np.intp)
    if rows.has_gaps:
        patterns, places = np.unique(np.isnan(rows.exact.table), axis=0, return_inverse=True)
    moments = []
    for part in np.array_split(
        patterns, min(len(patterns), 1 + patterns.size * _DRAWS // (1 << 20))
    ):
        table = np.tile(draws, (len(part), 1))
        blanked = Rows(table, actual=np.where(part.repeat(_DRAWS, axis=0), np.nan, table))
        logs = np.ma.masked_invalid(mixture.log_densities(blanked).reshape(len(part), _DRAWS))
        moments.append(np.array([logs.mean(axis=1), logs.var(axis=1)]))
    mean, shape = np.hstack(moments)[:, places]
    shape = np.maximum(shape, 0.1)
    scaled = np.cbrt(1 + (mean - mixture.log_densities(rows)) / shape)
    result = 3 * np.sqrt(shape) * (scaled - 1 + 1 / (9 * shape))
    return np.where(np.asarray(patterns.all(axis=1))[places], -np.inf, result)
