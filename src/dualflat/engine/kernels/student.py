"""Kernels that turn a Gaussian's scores and sums into those of Student's t.

With q the squared distance of a row that shows d columns, w = 1 + q/ν. The score is a constant less
(ν + d)/2 · log w, and the row's moments are summed with the extra weight u = (ν + d) / (ν w).
"""

import math
from functools import singledispatch

import numpy as np

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.engine.kernels.expanded import accumulate, harden, lift_tile, soften
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, summing, writes
from dualflat.numeric.lanes import log
from dualflat.numeric.special import scalar_digamma_gap, scalar_trigamma_gap

TAIL_SUMS = 4  # of r·log w, r/w, r·u/w and r

_int, _float = np.int64, np.float64


@helper
def _rescore(table: Array, constants: Array, seen: Array, logs: Array, inverses: Array) -> None:
    for j in range(len(table)):
        df, core_peak, bias = constants[0, j], constants[1, j], constants[2, j]
        own, own_logs, own_inverses, scale = table[j], logs[j], inverses[j], 2 / df
        for i in range(len(own)):  # two short loops overlap in the processor, where one would wait
            y = (core_peak - own[i]) * scale
            y = (y if y > 0 else 0.0) if y < 1e300 else 1e300
            own_logs[i] = w = 1 + y
            own_inverses[i] = 1 / w
            own[i] = y - (w - 1)  # what w rounded away
        for i in range(len(own)):
            own_logs[i] = value = log(own_logs[i]) + own[i] * own_inverses[i]
            own[i] = bias - 0.5 * (df + seen[i]) * value


@summing
def _reweigh(
    table: Array, df: Array, seen: Array, logs: Array, inverses: Array, sums: Array
) -> None:
    for j in range(len(table)):
        own, own_logs, own_inverses, scale = table[j], logs[j], inverses[j], 1 / df[j]
        of_logs = of_inverses = of_products = count = 0.0
        for i in range(len(own)):
            share = own[i]
            own[i] = weighted = share * own_inverses[i] * (1 + seen[i] * scale)
            of_logs += share * own_logs[i]
            of_inverses += share * own_inverses[i]
            of_products += weighted * own_inverses[i]
            count += share
        sums[j, 0] += of_logs
        sums[j, 1] += of_inverses
        sums[j, 2] += of_products
        sums[j, 3] += count


@singledispatch
@kernel(writes(2), reads(2), reads(1), writes(2), writes(2))
def rescore(table: Array, constants: Array, seen: Array, logs: Array, inverses: Array) -> None:
    """From the cores' scores to the t's, in place, keeping log w and 1/w.

    The rows of `constants` are ν, the core's score at its centre, and the t's.
    """
    _rescore(table, constants, seen, logs, inverses)


@singledispatch
@kernel(writes(2), reads(1), reads(1), reads(2), reads(2), writes(2))
def reweigh(
    table: Array, df: Array, seen: Array, logs: Array, inverses: Array, sums: Array
) -> None:
    """From r to r·u, in place, adding to the TAIL_SUMS."""
    _reweigh(table, df, seen, logs, inverses, sums)


@kernel(
    *(reads(2), reads(1), _int, _int, reads(2), reads(2), reads(1), _float),
    *(writes(1), writes(1, _int), writes(2), writes(2)),
)
def sweep(
    x: Array,
    origin: Array,
    order: int,
    tile: int,
    theta: Array,
    constants: Array,
    weights: Array,
    cutoff: float,
    totals: Array,
    labels: Array,
    sums: Array,
    tails: Array,
) -> None:
    """`expanded.sweep`, with `rescore` and `reweigh` in it."""
    k, width = theta.shape
    lift_buffer, score_buffer = aligned(width * tile), aligned(k * tile)
    log_buffer, inverse_buffer = aligned(k * tile), aligned(k * tile)
    partial, scale, seen = aligned(k * width), aligned(tile), np.full(tile, float(x.shape[1]))
    for start in range(0, len(x), tile):
        n = min(tile, len(x) - start)
        span, lifted, table = (
            slice(start, start + n),
            shaped(lift_buffer, width, n),
            shaped(score_buffer, k, n),
        )
        logs, inverses = shaped(log_buffer, k, n), shaped(inverse_buffer, k, n)
        lift_tile(x[span], origin, order, lifted)
        np.dot(theta, lifted, table)
        _rescore(table, constants, seen, logs, inverses)
        if len(labels):
            harden(table, weights[span], totals[span], labels[span])
        else:
            soften(table, weights[span], cutoff, totals[span], scale)
        if len(weights):
            _reweigh(table, constants[0], seen, logs, inverses, tails)
            accumulate(table, lifted, partial, sums)


@kernel(reads(1), reads(2), reads(1), reads(1), writes(2))
def newton(weights: Array, sums: Array, df: Array, shown: Array, out: Array) -> None:
    """From Σr·u and the TAIL_SUMS, whose last is parted by the columns `shown`: for each component,
    the mean of u, log ν, Newton's step from there, and the curvature that it assumes."""
    for j, nu in enumerate(df):
        count = sums[j, 3:].sum()
        slope = nu / 2 * (count - weights[j] - sums[j, 0])
        bend = nu / 2 * (count - 2 * sums[j, 1] + sums[j, 2])
        information = 0.0
        for place, d in enumerate(shown):
            a, b, own = nu / 2, (nu + d) / 2, sums[j, 3 + place]
            rise = scalar_trigamma_gap(b) - scalar_trigamma_gap(a) - d / (2 * a * b)  # of ψ′
            slope += own * a * (math.log1p(d / nu) + scalar_digamma_gap(a) - scalar_digamma_gap(b))
            bend += own * a * a * rise
            information -= own * a * (a * rise + d * (b + 2) / (2 * b * (b + 1)))
        # Far from the top the likelihood need not be concave, so Fisher's curvature is the least.
        curvature = max(-bend - slope, information, 1e-300)
        out[j, 0], out[j, 1] = weights[j] / count if count else 1.0, math.log(nu)
        out[j, 2], out[j, 3] = slope / curvature, curvature / count if count else 0.0
