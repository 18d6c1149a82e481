"""Greedy merging of the cheapest pair, in linear memory, for any cost.

The caller works out costs, and `advance` says which it needs next.
"""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

# A request is for the costs of an item with those from FIRST on, once GONE, if not −1, has been
# merged into it. It also counts the merges.
ITEM, GONE, FIRST, MERGED, WANTED = range(5)
DONE = -1  # as the item

# Bounds, for each item. LEAST is at most its least cost with a later item, and equal to it if it
# has a PARTNER. FLOOR is at most its cost with any other, which spares most searches after a merge.
LEAST, FLOOR, COST = range(3)
# Links, for each item. One that is gone has a HEIR and a TURN, and the COST of that merge.
PARTNER, HEIR, TURN = range(3)


@helper
def advance(costs: Array, bounds: Array, links: Array, request: Array) -> None:
    """Take in the costs that were asked for, and make the next request."""
    i, gone, n = request[ITEM], request[GONE], len(costs)
    least, floors, partners, heirs = bounds[LEAST], bounds[FLOOR], links[PARTNER], links[HEIR]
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
    if request[MERGED] == request[WANTED]:
        request[ITEM] = DONE
        return
    top, lowest = 0, np.inf
    for j in range(np.uint64(n)):
        if least[j] < lowest:
            top, lowest = int(np.int64(j)), least[j]
    if partners[top] < 0:
        request[ITEM], request[GONE], request[FIRST] = top, -1, top + 1
        return
    request[ITEM], request[GONE], request[FIRST] = partners[top], top, 0
    bounds[COST, top], heirs[top], links[TURN, top] = lowest, partners[top], request[MERGED]
    least[top], floors[top], partners[top] = np.inf, np.inf, -1
    request[MERGED] += 1


@kernel(reads(1), writes(2), writes(2, np.int64), writes(1, np.int64))
def answer(costs: Array, bounds: Array, links: Array, request: Array) -> None:
    """`advance`, for a caller in Python."""
    advance(costs, bounds, links, request)
