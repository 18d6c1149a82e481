"""Which components make one group.

No family has the exact shape of real measurements, so with enough rows a criterion spends several
components on one population. Those overlap, where the components of different populations do not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families.product import block_members
from dualflat.families.student import cores_of
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import PILES, Column
from dualflat.tables.marginals import piles_among

# Bhattacharyya's coefficient of two normals that are 2.5 deviations apart. Closer ones have next to
# no dip between them, and a tenth of their rows would be given to the wrong one.
MOST_OVERLAP = math.exp(-(2.5**2) / 8)
# Up to 3.2 deviations apart, one may be only the other's tail. Then the density has no dip.
_LEAST_OVERLAP = math.exp(-(3.2**2) / 8)
_SHALLOW = 0.1  # in log-density; two equal normals that are 3 deviations apart have a dip of 0.44
_DRAWS, _ROWS = 600, 3000  # from each component; that show which columns it has seen
_SELDOM = 0.25  # of the share of all rows that show a column


@dataclass(frozen=True, eq=False)
class Grouping:
    rows: Rows
    is_seen: Array  # whether each cell shows a value, and one that is in no pile
    markers: Array  # whether each column only says where another has a pile
    is_all_measured: bool

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Column]) -> Self | None:
        """None if no column has an order. Categories have no shape to get wrong, so each pattern
        of them that a criterion finds is a group."""
        if all(c.levels and (not c.whole or len(c.levels) < 3) for c in columns):
            return None
        table = (rows := rows.thinned(_ROWS)).exact.table
        is_seen = ~np.isnan(table)
        for c in np.flatnonzero([column.is_measured for column in columns]):
            piles = piles_among(*np.unique(table[is_seen[:, c], c], return_counts=True))
            is_seen[:, c] &= ~np.isin(table[:, c], piles)
        if rows.bounds is not None:
            is_seen |= ~np.isnan(rows.bounds[..., 0]) & [not column.limits for column in columns]
        return cls(
            rows,
            is_seen,
            np.array([c.family == PILES for c in columns]),
            all(c.is_measured or c.family == PILES for c in columns),
        )

    def __call__(self, mixture: Mixture) -> Array:
        """Each component's group. Groups are numbered in the order of their first components."""
        k, weights = len(mixture), np.maximum(mixture.weights, 1e-300)
        if k == 1:
            return np.zeros(1, dtype=np.intp)
        shares, groups = self._shares_of_draws(mixture), np.arange(k)
        while len(names := np.unique(groups)) > 1:
            overlaps = _overlaps(shares, weights, groups)
            pairs = sorted(
                np.argwhere(overlaps > _LEAST_OVERLAP).tolist(), key=lambda ab: -overlaps[*ab]
            )
            joined = (
                (a, b)
                for a, b in pairs
                if overlaps[a, b] > MOST_OVERLAP
                or self._have_no_dip(mixture, groups == names[a], groups == names[b])
            )
            if (pair := next(joined, None)) is None:
                break
            a, b = pair
            groups[groups == names[b]] = names[a]
        return np.unique(groups, return_inverse=True)[1]

    def _have_no_dip(self, mixture: Mixture, first: Array, second: Array) -> bool:
        """Whether their density has no valley on the line from one's centre to the other's."""
        if not self.is_all_measured:
            return False
        members, both = (
            cores_of(block_members(mixture.components)[0]),
            np.flatnonzero(first | second),
        )
        a, b = (
            np.average(members.mean(), 0, mixture.weights * own + 1e-300) for own in (first, second)
        )
        line = a + np.linspace(0, 1, 33)[:, None] * (b - a)
        logs = Mixture(mixture.weights[both] / mixture.weights[both].sum(), members[both]).logpdf(
            line
        )
        rims = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1])
        return bool((rims - logs).max() < _SHALLOW)

    def _shares_of_draws(self, mixture: Mixture) -> Array:
        """(k, draws, k): each component's density, relative to the others', at each one's draws.

        The draws have no pile, and no value in a column that some component has hardly seen.
        """
        k, is_hidden = len(mixture), self.markers[None].repeat(len(mixture), axis=0)
        draws = np.reshape(mixture.components.sample(_DRAWS, 0), (_DRAWS, k, -1)).swapaxes(0, 1)
        if not self.is_seen.all():
            r = scorer(mixture).posteriors(self.rows) * self.rows.block_weights()[:, None] + 1e-300
            seen = r.T @ self.is_seen
            is_hidden |= seen / r.sum(axis=0)[:, None] < _SELDOM * seen.sum(axis=0) / r.sum()
        table = draws.reshape(k * _DRAWS, -1).astype(float)
        actual = np.where(is_hidden.repeat(_DRAWS, axis=0), np.nan, table)
        even = scorer(Mixture(np.full(k, 1 / k), mixture.components))
        return even.posteriors(Rows(table, actual=actual)).reshape(k, _DRAWS, k)


def _overlaps(shares: Array, weights: Array, groups: Array) -> Array:
    """Bhattacharyya's coefficient of each two groups, above the diagonal.

    That is ∫√(pq), or the mean of 2√(pq) / (p + q) over draws from both.
    """
    names, places = np.unique(groups, return_inverse=True)
    members = (groups[:, None] == names) * weights[:, None]
    members /= members.sum(axis=0)
    densities = shares @ members + 1e-300  # (component drawn from, draw, group)
    ratios = np.sqrt(densities / densities[np.arange(len(groups)), :, places][..., None])
    seen = members.T @ (2 / (ratios + 1 / ratios)).mean(axis=1)
    return np.triu(seen + seen.T, 1) / 2
