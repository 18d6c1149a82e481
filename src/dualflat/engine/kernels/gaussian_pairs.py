"""Kernels for one Gaussian against many. Arrays are entries × Gaussians, so that a Cholesky
factorisation vectorises across them. A spread is d variances, or a lower triangle row by row."""

import math

import numpy as np

from dualflat.engine.kernels.agglomerate import COST, DONE, FIRST, GONE, ITEM, advance
from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, inlined, kernel, reads, writes
from dualflat.numeric.lanes import log

_LANES = 224
# The rows of a work array: two shares, a determinant as mantissa and power of 2, δᵀV⁻¹δ and the
# last pivot's inverse. δ and V follow.
_OWN, _OTHER, _MANTISSA, _POWER, _SQUARE, _INVERSE, _GAPS = range(7)
_LOG_TWO, _LOG_TWO_PI, _ONE = math.log(2), math.log(2 * math.pi), 0x3FF0000000000000


@helper
def _work(others: Array) -> Array:
    lanes = _LANES if len(others) <= 600 else 32  # to stay in cache
    return shaped(aligned((_GAPS + len(others)) * lanes), _GAPS + len(others), lanes)


@inlined
def _multiply(work: Array, j: int, factor: float) -> None:
    """A determinant can be far out of range, and a log for each factor would be slow."""
    bits = np.float64(work[_MANTISSA, j] * factor).view(np.int64)
    work[_POWER, j] += (bits >> 52) - 1023
    work[_MANTISSA, j] = np.int64(bits & (2**52 - 1) | _ONE).view(np.float64)


@helper
def _factor(
    own: Array, others: Array, d: int, start: int, n: int, grows: bool, work: Array
) -> None:
    """det V and δᵀV⁻¹δ, for V = a·spread + b·spread′ and δ = mean − mean′. A Gaussian is its mean
    and then its spread. If V `grows` by ab·δδᵀ, the determinant takes that in."""
    lanes, first, v, is_full = np.uint64(n), np.uint64(start), _GAPS + d, len(own) > 2 * d
    for a in range(d):
        for j in range(lanes):
            work[_GAPS + a, j] = own[a] - others[a, first + j]
    for e in range(d, len(own)):
        for j in range(lanes):
            work[_GAPS + e, j] = work[_OWN, j] * own[e] + work[_OTHER, j] * others[e, first + j]
    for j in range(lanes):
        work[_MANTISSA, j], work[_POWER, j], work[_SQUARE, j] = 1.0, 0.0, 0.0
    for a in range(d):  # eliminate one coordinate at a time
        pivots, gaps = work[v + (a * (a + 3) // 2 if is_full else a)], work[_GAPS + a]
        growth = 1.0 if grows and not is_full else 0.0
        for j in range(lanes):
            pivot, square = max(pivots[j], 1e-300), gaps[j] * gaps[j]
            work[_INVERSE, j] = inverse = 1 / pivot
            work[_SQUARE, j] += square * inverse
            _multiply(work, j, pivot + growth * work[_OWN, j] * work[_OTHER, j] * square)
        for b in range(a + 1, d if is_full else 0):
            row = v + b * (b + 1) // 2
            for j in range(lanes):
                work[_GAPS + b, j] -= work[row + a, j] * work[_INVERSE, j] * gaps[j]
            for c in range(a + 1, b + 1):
                target, factor, other = row + c, row + a, v + c * (c + 1) // 2 + a
                for j in range(lanes):
                    work[target, j] -= work[factor, j] * work[_INVERSE, j] * work[other, j]
    if grows and is_full:
        for j in range(lanes):
            _multiply(work, j, min(1 + work[_OWN, j] * work[_OTHER, j] * work[_SQUARE, j], 1e300))


@inlined
def _log_det(work: Array, j: int) -> float:
    return log(work[_MANTISSA, j]) + _LOG_TWO * work[_POWER, j]


@kernel(reads(2), reads(2), np.int64, writes(2))
def log_overlaps(own: Array, others: Array, d: int, table: Array) -> None:
    """table[i, j] = log ∫ pᵢqⱼ = log N(μᵢ; μⱼ, Vᵢ + Vⱼ). The p are Gaussians × entries."""
    work = _work(others)
    work[:] = 1.0
    for start in range(0, others.shape[1], work.shape[1]):
        n = min(work.shape[1], others.shape[1] - start)
        for i in range(len(table)):
            _factor(own[i], others, d, start, n, False, work)
            out = table[i, start : start + n]
            for j in range(n):
                out[j] = -0.5 * (_log_det(work, j) + work[_SQUARE, j] + d * _LOG_TWO_PI)


@helper
def _join(state: Array, d: int, gone: int, kept: int, cost: float) -> None:
    weight = state[0, gone] + state[0, kept]
    share, rest, e = state[0, gone] / weight, state[0, kept] / weight, 2 + d
    for a in range(2, 2 + d):
        for b in range(2 if len(state) > 2 + 2 * d else a, a + 1):
            between = (state[a, gone] - state[a, kept]) * (state[b, gone] - state[b, kept])
            state[e, kept] = share * state[e, gone] + rest * (state[e, kept] + share * between)
            e += 1
    for a in range(2, 2 + d):
        state[a, kept] += share * (state[a, gone] - state[a, kept])
    state[1, kept] = share * state[1, gone] + rest * state[1, kept] + 2 * cost / weight
    state[0, kept] = weight


@kernel(writes(2), np.int64, writes(2), writes(2, np.int64), writes(1, np.int64))
def merge_gaussians(state: Array, d: int, bounds: Array, links: Array, request: Array) -> None:
    """Answer some requests of `advance` with Runnalls' costs, merging in place.

    The rows of `state` are the weights, the log-determinants, and then the Gaussians.
    """
    weights, log_dets, others, m = state[0], state[1], state[2:], state.shape[1]
    work, costs, own = _work(others), np.empty(m), np.empty(len(others))
    # A few hundred at a time, so that the caller can drop the items that are gone, or see a Ctrl-C.
    for _ in range(1 + min(300, 100_000 // len(others))):
        i, gone, first = request[ITEM], request[GONE], request[FIRST]
        if i == DONE:
            return
        if gone >= 0:
            _join(state, d, gone, i, bounds[COST, gone])
        for e in range(len(own)):
            own[e] = others[e, i]
        weight, log_det = weights[i], log_dets[i]
        for start in range(first, m, work.shape[1]):
            n, at = min(work.shape[1], m - start), np.uint64(start)
            for j in range(np.uint64(n)):
                inverse = 1 / (weight + weights[at + j])
                work[_OWN, j], work[_OTHER, j] = weight * inverse, weights[at + j] * inverse
            _factor(own, others, d, start, n, True, work)
            for j in range(np.uint64(n)):
                merged = _log_det(work, j)
                cost = weight * (merged - log_det) + weights[at + j] * (merged - log_dets[at + j])
                costs[at + j] = 1e300 if not cost < 1e300 else max(cost / 2, 0.0)
        advance(costs, bounds, links, request)
