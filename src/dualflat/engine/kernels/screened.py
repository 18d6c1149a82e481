"""A sweep in which one float32 product picks each row's few components, and float64 does the rest.

Scores are affine in (1, u) or (1, u, u²), where u is a row less the component's anchor. The (row,
component) pairs of a tile are taken a component at a time, whose θ and sums then stay in cache.
"""

import math

import numpy as np

from dualflat.engine.kernels.buffers import aligned, aligned_single, shaped
from dualflat.engine.kernels.rivals import GROUP, group_minima, lowest, tile_height, two_least
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, inlined, kernel, reads, summing, writes
from dualflat.numeric.lanes import exp

_int, _float = np.int64, np.float64
_ONE = np.uint64(1)  # a signed index is checked for being negative, and does not vectorise
PADDING = 16  # exact rows have a multiple of so many entries, which leaves a vector loop no rest
_TILE = 1 << 16  # entries of the rows that are screened at once, and are then still in cache
_WORD = 8  # flags that are tested at once
LARGEST = 1e15  # of a lifted row or a component, so that their product is in float32's range


@inlined
def _gap(x: float, anchor: float) -> float:
    """Kept outside the sums, where leave to regroup could expand it and cancel."""
    return x - anchor


@helper
def _zeros(height: int, width: int) -> Array:
    buffer = aligned(height * width)
    buffer[:] = 0
    return shaped(buffer, height, width)


@summing
def _round(x: Array, origin: Array, scales: Array, tile: Array) -> None:
    """Rows of (scaled terms, their norm). The norm of a row that is out of range is infinite."""
    d = np.uint64(x.shape[1])
    for i in range(np.uint64(len(tile))):
        squares = 1.0
        for a in range(d):
            tile[i, _ONE + a] = term = _gap(x[i, a], origin[a]) * scales[_ONE + a]
            squares += term * term
        for a in range(np.uint64(len(scales) - 1 - x.shape[1])):
            tile[i, _ONE + d + a] = term = _gap(x[i, a], origin[a]) ** 2 * scales[_ONE + d + a]
            squares += term * term
        tile[i, 0] = 1
        tile[i, len(scales)] = math.sqrt(squares) if squares < LARGEST * LARGEST else np.inf


@summing
def _score(x: Array, model: Array, bias: Array, pairs: Array, scores: Array) -> None:
    d = np.uint64(x.shape[1])
    for pair in range(len(pairs)):
        i, j, total = pairs[pair, 0], pairs[pair, 1], 0.0
        if model.shape[1] == 3:
            for a in range(d):
                u = _gap(x[i, a], model[j, 0, a])
                total += u * (model[j, 1, a] + u * model[j, 2, a])
        else:
            for a in range(d):
                total += _gap(x[i, a], model[j, 0, a]) * model[j, 1, a]
        scores[pair] = bias[j] + total


@helper
def _add(x: Array, model: Array, pairs: Array, shares: Array, counts: Array, sums: Array) -> None:
    d = np.uint64(x.shape[1])
    for pair in range(len(pairs)):
        i, j, share = pairs[pair, 0], pairs[pair, 1], shares[pair]
        if not share:
            continue
        counts[j] += share
        if model.shape[1] == 3:
            for a in range(d):
                u = x[i, a] - model[j, 0, a]
                sums[j, a] += share * u
                sums[j, d + a] += share * u * u
        else:
            for a in range(d):
                sums[j, a] += share * (x[i, a] - model[j, 0, a])


@helper
def _list_pairs(table: Array, ceilings: Array, pairs: Array) -> int:
    """After one for each row, the pairs whose bound is not above their row's ceiling.

    Returns how many there are in all, or as many as there is room for if that runs out.
    """
    (k, n), count = table.shape, np.uint64(table.shape[1])
    words, marked = np.zeros(n // _WORD + 1, np.uint64), np.empty(n // _WORD + 2, np.uint64)
    flags = words.view(np.uint8)
    for j in range(k):
        if count + np.uint64(n + _WORD) > len(pairs):
            return len(pairs)
        for i in range(n):
            flags[i] = table[j, i] <= ceilings[i]
        used = np.uint64(0)
        for word in range(np.uint64(len(words))):
            marked[used] = word
            used += np.uint64(words[word] != 0)
        for place in range(used):
            for step in range(_WORD):
                i = marked[place] * np.uint64(_WORD) + np.uint64(step)
                pairs[count, 0], pairs[count, 1] = i, j
                count += flags[i]
    return int(np.int64(count))


@kernel(
    reads(2),
    reads(1),
    reads(1),
    reads(2, np.float32),
    reads(3),
    reads(1),
    _float,
    reads(1),
    _float,
    writes(1),
    writes(1, _int),
    writes(2),
)
def sweep(
    x: Array,
    origin: Array,
    scales: Array,
    screen: Array,
    model: Array,
    bias: Array,
    most: float,
    weights: Array,
    cutoff: float,
    totals: Array,
    labels: Array,
    sums: Array,
) -> int:
    """As `expanded.sweep`. model[j] has the anchor, the slopes and any curvatures, padded with 0.

    The product of `screen` and a row that is lifted about the origin is at most minus each score.
    It gives up once the rows average over `most` components, and returns how many it has done.
    """
    (k, parts, padded), d, width = model.shape, x.shape[1], len(scales)
    height = min(tile_height(k), max(8, k // 2, _TILE // width))
    groups, room = -(-k // GROUP), int(2 * most + 3) * (height + _WORD)
    tile_buffer, table_buffer = aligned_single(height * (width + 1)), aligned_single(height * k)
    least, ceilings = aligned_single(height), aligned_single(height)
    minima_buffer, best = aligned_single(height * groups), np.empty(height, np.int32)
    pairs, scores, masses = np.empty((room, 2), np.uint32), np.empty(room), np.empty(height)
    own, counts = _zeros(height, padded), np.zeros(k)
    moments, done, listed = _zeros(len(sums), (parts - 1) * padded), 0, 0
    while done < len(x):
        n = min(height, len(x) - done)
        tile, table = shaped(tile_buffer, n, width + 1), shaped(table_buffer, k, n)
        minima, rows, tops = shaped(minima_buffer, groups, n), x[done:], totals[done:]
        for i in range(n):
            for a in range(d):
                own[i, a] = rows[i, a]
        _round(rows, origin, scales, tile)
        np.dot(screen, tile.T, table)
        group_minima(table, minima)
        two_least(minima, least, ceilings, best)
        is_in_range = True
        for i in range(n):
            is_in_range &= abs(least[i]) < np.inf
        if not is_in_range:
            break
        for i in range(n):  # the score of each row's likeliest leader excludes most others
            pairs[i, 0], pairs[i, 1] = i, lowest(table, i, best[i], least[i])
            table[pairs[i, 1], i] = np.inf
        _score(own, model, bias, pairs[:n], scores)
        for i in range(n):
            tops[i], masses[i] = scores[i], 0.0
            ceiling = -scores[i] - (0 if len(labels) else cutoff)
            ceilings[i] = ceiling + 2e-7 * abs(ceiling)  # so that it is never rounded down
        count = _list_pairs(table, ceilings, pairs)
        listed += count
        if count == room or listed > most * (done + n + 16):
            break
        _score(own, model, bias, pairs[n:count], scores[n:])
        for pair in range(n, count):
            i, j, score = pairs[pair, 0], pairs[pair, 1], scores[pair]
            if len(labels) and (score > tops[i] or (score == tops[i] and j < pairs[i, 1])):
                pairs[i, 1], scores[i] = j, score
            tops[i] = np.fmax(score, tops[i])
        if len(labels):
            count = n
            for i in range(n):
                labels[done + i] = pairs[i, 1]
        for pair in range(count):
            scores[pair] -= tops[pairs[pair, 0]]
        for pair in range(count):
            scores[pair] = exp(scores[pair], cutoff)
        for pair in range(count):
            masses[pairs[pair, 0]] += scores[pair]
        for i in range(n):
            tops[i] += math.log(masses[i])
        if len(weights):
            for pair in range(count):
                scores[pair] *= weights[done + pairs[pair, 0]] / masses[pairs[pair, 0]]
            _add(own, model, pairs[:count], scores, counts, moments)
        done += n
    for j in range(len(sums)):
        sums[j, 0] += counts[j]
        for part in range(parts - 1):
            source, out = moments[j, part * padded :], sums[j, 1 + part * d :]
            for a in range(d):
                out[a] += source[a]
    return done
