"""Convex polygons, cut by half-planes (n_x, n_y, level), which hold where n·u ≤ level."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes


@helper
def _meet(sides: Array, before: int, out: Array, at: int, line: Array) -> None:
    """Begin side `at` of `out` where a line crosses another. Interpolating between far corners
    would lose digits."""
    a, b, c = sides[before, 0], sides[before, 1], sides[before, 2]
    determinant = a * line[1] - b * line[0]
    out[at, 3] = (c * line[1] - b * line[2]) / determinant
    out[at, 4] = (a * line[2] - c * line[0]) / determinant


@helper
def _side_of(sides: Array, at: int, line: Array) -> int:
    """1 if a corner is beyond a line, −1 if it is within, and 0 if it is on it to rounding."""
    x, y = line[0] * sides[at, 3], line[1] * sides[at, 4]
    excess, rounding = x + y - line[2], 1e-13 * (abs(x) + abs(y) + abs(line[2]))
    return (excess > rounding) - (excess < -rounding)


@helper
def _cut(sides: Array, n: int, line: Array, out: Array) -> int:
    """A side is its line and then its first corner. Returns the number of sides left."""
    count, within = 0, False
    for at in range(n):
        here, ahead = _side_of(sides, at, line), _side_of(sides, (at + 1) % n, line)
        within |= here < 0
        if here <= 0 or ahead < 0:
            for entry in range(5):
                out[count, entry] = sides[at, entry]
            if here > 0:
                _meet(sides, at, out, count, line)
            count += 1
        if here <= 0 < ahead:
            if here < 0:
                _meet(sides, at, out, count, line)
                count += 1
            for entry in range(3):
                out[count - 1, entry] = line[entry]
    return count if within else 0


@kernel(
    reads(2),
    reads(2),
    reads(1, np.int64),
    reads(1, np.bool_),
    writes(2),
    writes(1, np.int64),
)
def clip_cells(
    shared: Array, walls: Array, firsts: Array, wanted: Array, corners: Array, starts: Array
) -> None:
    """Cut a box, the first four `shared` lines, by the other ones and by each cell's own walls."""
    room = 2 * len(shared)
    for i in range(len(wanted)):
        room = max(room, 2 * (len(shared) + firsts[i + 1] - firsts[i]))
    sides, spare = np.empty((room, 5)), np.empty((room, 5))
    for i in range(len(wanted)):
        n = 4 if wanted[i] else 0
        for at in range(n):
            for entry in range(3):
                sides[at, entry] = shared[at, entry]
            _meet(shared, (at + 3) % 4, sides, at, shared[at])
        # The walls go first, as they leave few sides for the many lines of a curved domain.
        for lines in (walls[firsts[i] : firsts[i + 1]], shared[4:]):
            for line in lines:
                n = _cut(sides, n, line, spare)
                sides, spare = spare, sides
        n = min(n, len(shared) + firsts[i + 1] - firsts[i])
        starts[i + 1] = starts[i] + n
        for at in range(n):
            corners[starts[i] + at, 0], corners[starts[i] + at, 1] = sides[at, 3], sides[at, 4]
