"""Greedy merging of the cheapest pair, in linear memory, for any cost.

The caller works out costs, and `advance` says which it needs next. A request is (item, the item to
merge into it first or −1, the first partner to cost, merges done, merges wanted). For each item,
bounds[0] is at most its least cost with a later item, and equal to it if links[0] names that item.
bounds[1] is at most its cost with any other, which spares most searches after a merge. An item that
has been merged has its cost in bounds[2], its heir in links[1], and its turn in links[2].
"""

import numpy as np
from numba import types

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

DONE = -1


@helper
def advance(costs: Array, bounds: Array, links: Array, request: Array) -> None:
    """Take in the costs that were asked for, and make the next request."""
    i, gone, n = request[0], request[1], len(costs)
    least, floors, partners, heirs = bounds[0], bounds[1], links[0], links[1]
    best, second, partner = np.inf, np.inf, -1
    for j in range(np.uint64(i + 1), np.uint64(n)):
        cost = costs[j] if heirs[j] < 0 else np.inf
        if cost < second:
            second = max(cost, best)
            if cost < best:
                best, partner = cost, int(np.int64(j))
    least[i], floors[i], partners[i] = best, second, partner
    for j in range(np.uint64(i if gone >= 0 else 0)):
        if partners[j] == i or partners[j] == gone:
            least[j], partners[j] = floors[j], -1
        cost = costs[j] if heirs[j] < 0 else np.inf
        if cost < least[j]:
            floors[j], least[j], partners[j] = least[j], cost, i
        else:
            floors[j] = min(floors[j], cost)
    if request[3] == request[4]:
        request[0] = DONE
        return
    top, lowest = 0, np.inf
    for j in range(np.uint64(n)):
        if least[j] < lowest:
            top, lowest = int(np.int64(j)), least[j]
    if partners[top] < 0:
        request[0], request[1], request[2] = top, -1, top + 1
        return
    request[0], request[1], request[2] = partners[top], top, 0
    bounds[2, top], heirs[top], links[2, top] = lowest, partners[top], request[3]
    least[top], floors[top], partners[top] = np.inf, np.inf, -1
    request[3] += 1


@kernel(reads(1), writes(2), writes(2, types.int64), writes(1, types.int64))
def answer(costs: Array, bounds: Array, links: Array, request: Array) -> None:
    """`advance`, for a caller in Python."""
    advance(costs, bounds, links, request)
