"""The geometric median: the centre with the least weighted sum of the roots of the losses."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.geometry.losses import Divergence
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import warn

_MOST_STEPS = 5000
_PATIENCE = 15  # steps that the centre goes on closing in after its flat objective has settled
_SOFT_STEPS = 25  # over which the softening dies away
_NUDGE = 1e-6  # of a typical distance: small enough to be linear, and large enough to resolve


def median(loss: Divergence, rows: Rows) -> Array:
    """Weiszfeld's iteration under any loss that has a centroid. No row may have weight 0.

    The root is concave, so the centroid under weights w / √loss is better than the last centre.
    At a row itself that weight is infinite. So distances are softened by an amount that dies away,
    and each row that comes to be the nearest is tested for being the answer.
    """
    weights = rows.block_weights()

    def distances(centre: Array) -> Array:
        return np.sqrt(loss.table(rows.table, centre)[:, 0])

    def pulls(gaps: Array, softening: float) -> Groups:
        shares = weights * softening / np.hypot(gaps, softening)
        return Groups.single(len(rows), shares / shares.max())

    def is_median(row: Array, bound: float) -> bool:
        """Whether it is no worse than the bound, and holds a centre that is put on it."""
        if not weights @ (gaps := distances(row)) <= bound * (1 + 1e-12):
            return False
        nudge = _NUDGE * _typical(gaps)
        moved = loss.between(row, loss.centroids(rows, pulls(gaps, nudge), row))[0]
        return bool(moved <= (nudge * (1 + _NUDGE)) ** 2)

    def hurried(centre: Array, before: Array, softening: float) -> Array:
        """Beside a row, each step changes the distances by nearly the same tiny factors. So they
        are raised to higher and higher powers, for as long as that helps."""
        gaps = distances(centre)
        logs, least = np.log(np.hypot(gaps, softening)), weights @ gaps
        change = logs - np.log(np.hypot(before, softening))
        for power in 2.0 ** np.arange(2, 30):
            if not power * np.abs(change).max() < 3:
                break
            tried = loss.improved(rows, pulls(np.exp(logs + power * change), softening), centre)
            if not (total := weights @ distances(tried)) < least:
                break
            centre, least = tried, total
        return centre

    centre = loss.checked_centroids(rows, Groups.single(len(rows), rows.weights))
    least, idle = np.inf, 0
    for step in range(_MOST_STEPS):
        gaps = distances(centre)
        total, nearest = float(weights @ gaps), rows.block(gaps.argmin(0, keepdims=True))
        least, idle = min(least, total), 0 if total < least else idle + 1
        is_last = idle > _PATIENCE
        if not total or ((step % 4 == 0 or is_last) and is_median(nearest, total)):
            return nearest
        if is_last:
            return centre
        softening = _typical(gaps) * 0.25 ** min(step, _SOFT_STEPS)
        centre = loss.improved(rows, pulls(gaps, softening), centre)
        if step > _SOFT_STEPS and step % 4 == 0:
            centre = hurried(centre, gaps, softening)
    warn(f"the median was still moving after {_MOST_STEPS:,} steps", ConvergenceWarning)
    return centre


def _typical(distances: Array) -> float:
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
