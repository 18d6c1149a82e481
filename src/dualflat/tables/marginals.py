"""What one column shows by itself: piles of tied values, skew, and how well a family fits it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.observations import as_given, as_rows
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.families import Normal
from dualflat.families.registry import as_family
from dualflat.families.scale import Rounding
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.criteria import bic
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Plan, best_run
from dualflat.fitting.progress import Progress
from dualflat.fitting.sizes import search_sizes
from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import Logarithm, Power, Probit, Scale, log_jacobians

CLEARLY = 6.0  # a gain in BIC
_MOST_PILES = 3  # zero, and a limit at each end
_TALL, _MANY = 10, 80
_STRAY = 0.005  # of the rows
_FLAT = 0.75  # a variance of probits: 1 for a flat column, and about ½ for two groups side by side
_EXPONENTS = np.arange(1, 9) / 10
_SHIFTS, _FINE_SHIFTS = (1, 0.3, 0.1, 0.03), (0.01, 0.001)  # of the median distance from an end


def piles_among(
    levels: Array, counts: Array, is_eligible: Array | bool = True
) -> tuple[float, ...]:
    """The values that occur far more often than the values next to them can explain."""
    if len(levels) < 3:
        return ()
    padded = np.pad(counts, 2)
    near = np.max([padded[start : start + len(counts)] for start in (0, 1, 3, 4)], axis=0)
    # A coarse grid can hold many times its neighbour's rows. With few rows that does no harm, but
    # with many, even a lesser step would draw a component of its own.
    excess = counts - np.minimum(_TALL * (near + 1), 2 * near + 4 * np.sqrt(near) + _MANY)
    excess *= is_eligible
    tallest = np.argsort(-excess)[:_MOST_PILES]
    return tuple(np.sort(levels[tallest[excess[tallest] > 0]]).tolist())


def piles_at_limits(levels: Array, counts: Array) -> tuple[float, ...]:
    """Those at zero, or with only a few stray rows beyond them."""
    below = counts.cumsum() - counts
    is_limit = np.minimum(below, counts.sum() - counts - below) <= _STRAY * counts.sum()
    return piles_among(levels, counts, is_limit | (levels == 0))


def most_normal_scale(rows: Rows, low: float) -> Scale | None:
    """The scale on which sorted values are most like one normal's, unless none is clearly better.

    `low` is a round number below all of the column.
    """
    values, weights = rows.table[:, 0], rows.block_weights() / rows.total_weight

    def score(y: Array, log_slope: Array | float, n_parameters: int) -> float:
        variance = weights @ (y - weights @ y) ** 2
        return bic(np.sum(weights * log_slope) - math.log(variance) / 2, rows.size, n_parameters)

    scores: dict[Scale | None, float] = {None: score(values, 0, 0) - CLEARLY}
    for scale, n_parameters in _scales(values, weights, low):
        scores[scale] = score(y := scale.forward(values), scale.log_slope(y), n_parameters)
    return min(scores, key=scores.__getitem__)


def _scales(values: Array, weights: Array, low: float) -> Iterator[tuple[Scale, int]]:
    """Each with the number of its parameters. All are round numbers, and so no row's value."""
    if low > 0:
        yield Logarithm(), 0
        yield from ((Power(float(p), 0.0, _round(low) / 10), 1) for p in _EXPONENTS)
    grid = _round(0.01 * (values[-1] - values[0]))
    flat = Probit(_beyond(values[0], -grid), _beyond(values[-1], grid))
    if np.cov(flat.forward(values), aweights=weights, ddof=0) > _FLAT:
        yield flat, 2
    middle = values[weights.cumsum().searchsorted(0.5).clip(1, len(values) - 2)]
    for end, outwards in (values[0], -1), (values[-1], 1):
        # A fine grid would give an extreme row's value away, which an end at 0 has not.
        for shift in _SHIFTS + _FINE_SHIFTS * bool(end == 0):
            unit = _round(shift * abs(middle - end))
            origin = _beyond(end, outwards * unit) if end else 0.0
            yield from ((Power(p, origin, unit), 2) for p in (0.0, 0.3, 0.5))


def _beyond(end: float, step: float) -> float:
    """The next multiple of a step, in the direction of its sign."""
    return float(f"{step * (math.floor(end / step + 1e-6) + 1):.15g}")


def _round(x: float) -> float:
    return float(f"{x:.1g}")


def best_mixture(
    family: str, rows: Rows, rounding: Rounding | None = None, patience: int = 1
) -> tuple[float, int]:
    """The lowest BIC, and the number of components that has it."""
    if rows.bounds is not None:
        rows = replace(
            as_rows(as_family(family), as_given(Normal(), rows)),
            weights=rows.weights,
            observations=rows.size,
        )
    emission = emission_for(as_family(family), rows, rounding=rounding)

    def attempt(k: int, _: None) -> float:
        plan = Plan(accelerated_em, *effort.COLUMN_TRIAL.per_row(rows.size), n_init=1)
        run = best_run(EMStep(emission, rows, k), plan, np.random.default_rng(0), Progress())
        return bic(run.objective, rows.size, run.mixture.n_parameters)

    return search_sizes(
        range(1, min(effort.COLUMN_COMPONENTS, len(rows) // 2) + 1), attempt, [None], patience
    )


def best_normals(
    rows: Rows, step: float, scale: Scale | None, patience: int = 1
) -> tuple[float, int]:
    """`best_mixture` of normals on a scale, for the density in the user's units."""
    if scale is None:
        return best_mixture("normal", rows, Rounding(step), patience)
    with np.errstate(divide="ignore"):
        least = 0 if isinstance(scale, Logarithm) else -np.inf
        bounds = None if rows.bounds is None else scale.forward(np.maximum(rows.bounds, least))
    scaled = replace(rows, table=scale.forward(rows.table), bounds=bounds)
    jacobian = rows.frequencies() @ log_jacobians(scaled.table, [scale])
    score, k = best_mixture("normal", scaled, Rounding(step, [scale]), patience)
    return score - 2 * float(jacobian), k
