"""Whether whole-number weights can be taken at their word, as counts of repeated rows."""

import numpy as np
from scipy import spatial

from dualflat.data.words import RATING
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import distinct_rows
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import DataWarning, Message, Setting
from dualflat.numeric.warnings import warn

_BINS, _STACKED = 100, 3  # the most uneven bins; how often a table may list a cell
_ASKED = 1000  # rows whose neighbours are looked for
_FILLED = (
    0.8  # of a frequency table's rows have one in the next cell; of scattered rows, under half
)


def are_survey_weights(table: Array, weights: Array | None) -> bool:
    """Whether they are whole numbers on unbinned measurements, which could not repeat so.

    A frequency table seldom lists a cell of its grid twice, and its cells lie next to each other.
    """
    rows = Rows(table, weights)
    if weights is None or not rows.is_counted or weights.max() <= 1:
        return False
    table = np.nan_to_num(rows.block(rows.counted()))
    measured = [(x, own) for x in table.T if len(own := np.unique(x)) > RATING]
    if not measured:
        return False
    # A few values may be the middles of uneven bins, which are next to each other by their ranks.
    grid = np.column_stack(
        [
            own.searchsorted(x) if len(own) <= _BINS else x / np.quantile(np.diff(own), 0.25)
            for x, own in measured
        ]
    )
    if len(table) > _STACKED * len(np.unique(table, axis=0)):
        return True
    asked = grid[Rows(grid).spread(_ASKED)]
    gaps = spatial.cKDTree(grid).query(asked, 2, p=np.inf, distance_upper_bound=1.1)[0][:, 1]
    return bool(np.isfinite(gaps).mean() < _FILLED)


def observations_in(rows: Rows, is_counted: bool) -> tuple[Array, Array]:
    """For each row, its set of copies, and how many independent observations it stands for.

    Rows of categories or bins are equal by chance, and each is a set of its own. Equal rows of
    unbinned measurements are one observation, however often it is repeated or counted.
    """
    counts = rows.block_weights() if is_counted else np.ones(len(rows))
    if not rows.is_sparse:
        first, copies = distinct_rows(table := rows.exact.block())
        if are_survey_weights(table[first], totals := np.bincount(copies, counts)):
            return copies, counts / totals[copies]
    return np.arange(len(rows)), counts


def held_shares(copies: Array, counts: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """(folds, rows): the share of each row that each fold holds out, from `observations_in`."""
    if counts.max() > 1:
        parts = rng.multinomial(counts.astype(np.int64), np.full(n_folds, 1 / n_folds)).T
        return parts / np.maximum(parts.sum(axis=0), 1)
    return rng.permutation(copies.max() + 1)[copies] % n_folds == np.arange(n_folds)[:, None]


def tell_of_survey_weights(rows: Rows) -> None:
    words = Message(
        f"the weights are whole numbers, but the rows are not a table of frequencies. So the "
        f"number of groups is chosen for their effective size of "
        f"{rows.sized('sampling').size:,.0f}, while likelihoods and errors count "
        f"{rows.size:,.0f} observations. To settle it, pass ",
        Setting("weight_type", "sampling"),
        " or ",
        Setting("weight_type", "frequency"),
    )
    warn(DataWarning(words))


def tell_of_fractions(rows: Rows) -> None:
    """One stray fraction among frequencies changes the sample size, and with it every criterion."""
    if rows.weights is None or rows.is_counted:
        return
    own = rows.weights[rows.weights > 0]
    if np.mean(own == own.round()) > 0.9 and rows.full_weight > 2 * rows.size:
        words = Message(
            f"nearly all the weights are whole numbers. As some are not, they are taken as "
            f"sampling weights, which count as {rows.size:,.0f} observations and not "
            f"{rows.full_weight:,.0f}. If they are frequencies, pass ",
            Setting("weight_type", "frequency"),
        )
        warn(DataWarning(words))
