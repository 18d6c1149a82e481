"""Looking through a (centres, rows) table of float32 bounds for each row's lowest."""

from typing import Any

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, inlined

GROUP = 32  # centres, whose bounds are looked at one by one only if their least is low
_TABLE = 1 << 18  # entries, which stay in cache


@helper
def tile_height(k: int) -> int:
    """The rows of a table, which are never a number whose stride aliases in cache."""
    return 16 + max(32, min(256, _TABLE // k // 32 * 32))


@inlined
def admit(value: float, label: Any, state: tuple[float, float, int]) -> tuple[float, float, int]:
    least, second, best = state
    loser = value if value > least else least
    second = np.fmin(loser, second)
    return np.fmin(value, least), second, label if value < least else best


@helper
def two_least(table: Array, least: Array, second: Array, labels: Array) -> None:
    k, n = table.shape
    for i in range(n):
        least[i], second[i], labels[i] = table[0, i], np.inf, 0
    for j in range(1, k - 3, 4):  # four at a time, to load and store the state less often
        for i in range(n):
            state = least[i], second[i], labels[i]
            for step in range(4):
                state = admit(table[np.uint64(j + step), i], np.int32(j + step), state)
            least[i], second[i], labels[i] = state
    for j in range(k - (k - 1) % 4, k):
        for i in range(n):
            state = least[i], second[i], labels[i]
            least[i], second[i], labels[i] = admit(table[np.uint64(j), i], np.int32(j), state)


@inlined
def _lesser(a: Any, b: Any) -> Any:
    return a if a < b else b


@helper
def group_minima(table: Array, minima: Array) -> None:
    k, n = table.shape
    for group in range(len(minima)):
        out, first, stop = minima[group], group * GROUP, min(k, (group + 1) * GROUP)
        for i in range(n):
            out[i] = np.inf
        for j in range(first, stop, 4):
            a, b = table[j], table[min(j + 1, stop - 1)]
            c, d = table[min(j + 2, stop - 1)], table[min(j + 3, stop - 1)]
            for i in range(n):
                out[i] = np.fmin(_lesser(_lesser(a[i], b[i]), _lesser(c[i], d[i])), out[i])


@helper
def list_rivals(
    table: Array, minima: Array, i: int, ceiling: float, rivals: Array
) -> tuple[int, Any]:
    """After the first rival, list the others whose bounds are not above the ceiling.

    Returns how many there are in all, and the least bound of the rest.
    """
    listed, rest, column = 1, np.float32(np.inf), np.uint64(i)
    for group in range(len(minima)):
        if minima[group, column] > ceiling:
            rest = _lesser(minima[group, column], rest)
            continue
        for j in range(group * GROUP, min(len(table), (group + 1) * GROUP)):
            bound = table[np.uint64(j), column]
            rivals[np.uint64(listed)] = j
            listed += (bound <= ceiling) & (j != rivals[0])
            rest = _lesser(bound if bound > ceiling else rest, rest)
    return listed, rest


@helper
def lowest(table: Array, i: int, group: int, least: float) -> int:
    """The centre of that group which has row i's least bound."""
    j = np.int64(group) * GROUP
    while table[j, i] > least:
        j += 1
    return int(j)
