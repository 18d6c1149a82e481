"""The shapes that components may have in a block of measurements, and which are worth trying."""

from typing import NamedTuple

from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.families.forms import MCLUST

_PLENTY = 200  # rows for each entry of a covariance, with which pooling has nothing to add
_MOST_POOLED = 100  # columns, beyond which a step's eigenvalues take longer than a whole plain fit


class Shape(NamedTuple):
    covariance: str | None = None
    has_tails: bool = False  # as Student's t has


PLAIN_SHAPES = [Shape("full"), Shape("tied"), Shape("diag")]


def automatic_shapes(rows: Rows, d: int, can_pool: bool) -> tuple[list[Shape], list[Shape]]:
    """For the first d columns: those to try at every size, and those to try on the winner alone.

    Pooled covariances range from diagonal to tied and to full ones, by as much as the rows bear
    out. The textbook criteria cannot count their parameters, and covariates cannot go with them.
    """
    if not can_pool or d > _MOST_POOLED:
        return PLAIN_SHAPES, []
    is_pooled = d > 1 and rows.size < max(_PLENTY * d * d, 2 * effort.SIZE_ROWS)
    shapes = [Shape("pooled")] if is_pooled else [Shape("tied"), Shape("full")]
    if not rows.censored_columns[:d].any():  # to which the t cannot be fitted
        shapes.append(shapes[-1]._replace(has_tails=True))
    return shapes, [Shape(code) for code in MCLUST if d > 1]
