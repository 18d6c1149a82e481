"""Whole runs of accelerated EM on small tables, where Python would cost more than the arithmetic.

Run r has the rows from ranges[r, 0] to ranges[r, 1], of a table that is held as (d, rows).
"""

import math
from typing import Any

import numpy as np

from dualflat.engine.effort import FIRST_REACH, LEAP_TRIES, REACH_GROWTH, SHORTEST_LEAP
from dualflat.engine.kernels.expanded import soften
from dualflat.engine.kernels.partition import label, seed
from dualflat.engine.kernels.small_step import dot, passes, raise_to, score, summarise
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_int, _float = np.int64, np.float64
# A run's arrays. From PATH on are the summaries since its last leap.
MODEL, LAST, PATH, _LEAP, SLOTS = 0, 1, 2, 5, 6
# Its state: the longest stride that it may take, the length of its path, and its last objective.
_REACH, _HELD, OBJECTIVE = range(3)
FRESH = FIRST_REACH, 0.0, np.nan


@helper
def _copy(source: Array, out: Array) -> None:
    for j in range(len(out)):
        for a in range(out.shape[1]):
            out[j, a] = source[j, a]


@helper
def _update(summary: Array, model: Array, limits: Any, root: Array) -> bool:
    """The likeliest model. Fails for a component that is empty, or is below a strict limit."""
    (floor, ridge, least), d, total = limits, len(root), 0.0
    _copy(summary, model)
    for j in range(len(model)):
        total += model[j, 0]
    for j in range(len(model)):
        spread = model[j, 1 + d :]
        if not model[j, 0] > least:
            return False
        if floor[0] and not passes(spread, floor, ridge, -1.0, root):
            if least:
                return False
            raise_to(floor, spread, root)
        model[j, 0] /= total
        for a in range(d):
            spread[a if len(spread) == d else a * (d + 1)] += ridge[a]
    return True


@helper
def _stride(path: Array, floor: Array, ridge: Array, units: Array) -> float:
    """‖first difference‖ / ‖second difference‖, in Fisher's metric."""
    (k, width), d, total, move, bend = path.shape[1:], len(units), 0.0, 0.0, 0.0
    is_full = width > 1 + 2 * d
    for j in range(k):
        total += path[2, j, 0]
    for j in range(k):
        weight = path[2, j, 0] / total
        for a in range(d):
            own = a * (d + 1) if is_full else a
            units[a] = 1 / (abs(path[2, j, 1 + d + own]) + floor[own] + ridge[a])
        for p in range(width):
            if p == 0:
                metric = 1 / (total * total * weight)
            elif p <= d:
                metric = weight * units[p - 1]
            else:
                a, b = divmod(p - 1 - d, d)
                metric = 0.5 * weight * units[b] * units[a if is_full else b]
            first = path[1, j, p] - path[0, j, p]
            move += metric * first**2
            bend += metric * (path[2, j, p] - path[1, j, p] - first) ** 2
    return math.sqrt(move / bend) if bend > 0 else 0.0


@helper
def _ahead(path: Array, stride: float, out: Array, limits: Any, root: Array) -> bool:
    """The furthest valid point of the parabola through the path, if there is one."""
    for _ in range(LEAP_TRIES):
        if stride < SHORTEST_LEAP:
            break
        is_valid = True
        for j in range(len(out)):
            for p in range(out.shape[1]):
                first, second = path[1, j, p] - path[0, j, p], path[2, j, p] - path[1, j, p]
                out[j, p] = path[0, j, p] + 2 * stride * first + stride**2 * (second - first)
            spread = out[j, 1 + len(root) :]
            is_valid = is_valid and out[j, 0] > 0
            is_valid = is_valid and passes(spread, limits[0], limits[1], 1.0, root)
        if is_valid:
            return True
        stride = (stride + 1) / 2
    return False


@kernel(
    reads(2),
    reads(1),
    reads(2, _int),
    reads(1),
    reads(2),
    _float,
    _float,
    _float,
    writes(4),
    writes(2),
    writes(2),
)
def advance(
    x: Array,
    weights: Array,
    ranges: Array,
    floor: Array,
    ridges: Array,
    least: float,
    cutoff: float,
    tol: float,
    slots: Array,
    states: Array,
    traces: Array,
) -> None:
    """The steps of `accelerated_em`, until one gains under `tol` or the run's trace is full.

    Objectives are mean log-likelihoods. A run that cannot go on gets one of −inf. With `least`
    above 0, so does one with a component that has only that many rows, or is below the floor.
    """
    d, k = len(x), slots.shape[2]
    root = np.empty((d, d))
    for run in range(len(ranges)):
        if states[run, OBJECTIVE] == -np.inf:
            continue
        first, n, size = ranges[run, 0], ranges[run, 1] - ranges[run, 0], 0.0
        own, work, state = slots[run], np.empty((2 * d + k + 2, n)), states[run]
        for a in range(d):
            column = x[a, first : first + n]
            for i in range(n):
                work[a, i] = column[i]
        for i in range(first, first + n):
            size += weights[i]
        shares, gaps, spare = work[2 * d + 2 :], work[d : 2 * d], work[2 * d : 2 * d + 2]
        table, some = work[:d], weights[first : first + n]
        limits, path, last = (floor, ridges[run], least), own[PATH:], own[LAST]
        # A leap has three turns: to look ahead, to score that point, and a step to recover.
        # They share this loop, since each further call of a helper adds seconds of compiling.
        step, turns, stride = 0, 0, 0.0
        while step < traces.shape[1]:
            before, objective, is_new = state[OBJECTIVE], 0.0, state[_HELD] == 3 and not turns
            if is_new:
                stride, turns = min(_stride(path, floor, ridges[run], root[0]), state[_REACH]), 3
            model = own[_LEAP if turns else MODEL]
            if is_new:
                is_valid = _ahead(path, stride, last, limits, root)
            else:
                is_valid = score(table, model, shares, gaps, root)
            if is_valid and not is_new:
                soften(shares, some, cutoff, spare[0], spare[1])
                objective = dot(spare[0], some) / size
                summarise(table, shares, last, gaps, spare)
            is_valid = is_valid and objective > -np.inf and _update(last, model, limits, root)
            if turns and (is_new or not is_valid or objective < before):
                turns = turns - 1 if is_valid else 0
                if not turns:
                    _copy(path[2], path[0])
                    state[_REACH], state[_HELD] = max(FIRST_REACH, stride / REACH_GROWTH), 1
                continue
            if turns:
                _copy(model, own[MODEL])
                state[_REACH] *= REACH_GROWTH if stride == state[_REACH] else 1
                state[_HELD], turns = 0, 0
            _copy(last, path[int(state[_HELD])])
            traces[run, step] = state[OBJECTIVE] = objective if is_valid else -np.inf
            state[_HELD], step = state[_HELD] + 1, step + 1
            if not is_valid or abs(objective - before) < tol:
                break


@kernel(
    reads(2), reads(3), reads(2, _int), reads(2), reads(1), reads(2), _float, writes(4), writes(2)
)
def begin(
    x: Array,
    views: Array,
    ranges: Array,
    draws: Array,
    floor: Array,
    ridges: Array,
    least: float,
    slots: Array,
    states: Array,
) -> None:
    """Start each run from the clusters about k-means++ seeds. Runs take the draws, and the views
    of x in which distances are measured, in turn. Limits are as for `advance`."""
    d, k = len(x), slots.shape[2]
    root, centres = np.empty((d, d)), np.empty((k, d))
    for run in range(len(ranges)):
        first, n = ranges[run, 0], ranges[run, 1] - ranges[run, 0]
        own, z, shares, spare = (
            np.empty((d, n)),
            np.empty((d, n)),
            np.empty((k, n)),
            np.empty((2, n)),
        )
        ones, view, labels = spare[0], views[run % len(views)], np.empty(n, np.int64)
        for a in range(d):
            for i in range(n):
                own[a, i], z[a, i], ones[i] = x[a, first + i], view[a, first + i], 1.0
        seed(z, ones, draws[run % len(draws)], centres)
        label(z, centres, labels)
        for j in range(k):
            for i in range(n):
                shares[j, i] = labels[i] == j
        summarise(own, shares, slots[run, LAST], z, spare)
        limits = floor, ridges[run], least
        is_sound = _update(slots[run, LAST], slots[run, MODEL], limits, root)
        states[run, OBJECTIVE] = np.nan if is_sound else -np.inf
