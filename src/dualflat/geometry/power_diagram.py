"""Power diagrams: cell i is where b_i − ⟨a_i, u⟩ is least, dual to the lower hull of (a, b)."""

import itertools
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, HalfspaceIntersection

from dualflat.engine.kernels.polygons import clip_cells
from dualflat.numeric.arrays import Array


class Halfspaces(NamedTuple):
    """The set where normals·u ≤ levels."""

    normals: Array
    levels: Array

    def __and__(self, other: "Halfspaces") -> "Halfspaces":
        return Halfspaces(
            np.vstack([self.normals, other.normals]), np.append(self.levels, other.levels)
        )

    def hold(self, u: Array) -> Array:
        """Whether each point is inside by more than rounding."""
        return np.all(u @ self.normals.T < self.levels - 1e-9 * np.abs(self.levels), axis=1)

    @classmethod
    def box(cls, low: Array, high: Array) -> "Halfspaces":
        """In the plane, its sides come in anticlockwise order."""
        eye, levels = np.eye(len(low)), np.append(high, -low)
        return cls(np.vstack([eye, -eye])[np.isfinite(levels)], levels[np.isfinite(levels)])


class PowerDiagram:
    """Sites may repeat, lie in a flat, share a sphere, or be few. Of equal ones the first wins."""

    def __init__(self, a: Array, b: Array, size: Array) -> None:
        """`size` is that of the terms that each column of `a` was rounded from. No b is below 0."""
        self._a, self._b, (n, d) = a, b, a.shape
        order = np.lexsort((b, *a.T))
        sites = np.sort(order[np.append(True, np.diff(a[order], axis=0).any(axis=1))])
        self.n_distinct = len(sites)
        # The hull is taken within the sites' own flat, whitened.
        size = np.where(size > 0, size, 1)
        centred = (a[sites] - a[sites].mean(axis=0)) / size
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
        kept = lengths > 1e-14 * len(sites) ** 0.5
        self.rank = rank = int(kept.sum())
        self.has_cell = np.zeros(n, dtype=bool)
        if not rank:
            self.has_cell[b.argmin()] = True
            self.simplices, self.vertices = b.argmin().reshape(1, 1), np.zeros((0, d))
            self.pairs, self._corner_of = np.zeros((0, 2), dtype=np.intp), np.zeros((2, 0), np.intp)
            return
        basis = axes[kept].T / np.abs(centred @ axes[kept].T).max(axis=0)
        height = b[sites].max() or 1
        lifted = np.column_stack([centred @ basis, (b[sites] - b[sites].min()) / height])
        # A point above the others gives the hull a volume, however few or flat they are.
        hull = ConvexHull(np.vstack([lifted, [0] * rank + [3]]), qhull_options="Qt Q12")
        faces, planes = _faces(hull), hull.equations
        is_lower = (planes[:, rank] < -1e-12) & (hull.simplices < len(sites)).all(axis=1)
        lower = hull.simplices[is_lower]
        self.has_cell[sites[lower]] = True
        volumes = np.linalg.det(lifted[lower[:, 1:], :rank] - lifted[lower[:, :1], :rank])
        is_split = np.bincount(faces)[faces[is_lower]] > 1  # only then can a simplex be flat
        self.simplices = sites[lower[~is_split | (np.abs(volumes) > 1e-15)]]

        widest = np.argsort(-np.abs(volumes))
        corners, first = np.unique(faces[is_lower][widest], return_index=True)
        slopes = planes[is_lower][widest[first]]
        self.vertices = -slopes[:, :rank] / slopes[:, [rank]] @ (basis.T / size) * height
        corner = np.full(len(faces), -1)
        corner[corners] = np.arange(len(corners))
        pairs, pair, face = _edges(hull, faces, corner >= 0)
        self.pairs, self._corner_of = sites[pairs], np.stack([pair, corner[face]])

    def touch(self, are_inside: Array) -> Array:
        """Whether each pair's wall has a corner among the vertices that are marked."""
        pair, corner = self._corner_of
        return np.bincount(pair, are_inside[corner], len(self.pairs)) > 0

    def pairs_within(self, region: Halfspaces, unit: Array) -> Array:
        """The pairs of cells that share a wall inside a region, where u is about `unit` in size."""
        sure = self.touch(region.hold(self.vertices))
        if sure.all():
            return self.pairs
        # The others have no corner inside, but may cross the region. One linear program, with a
        # block for each, finds how deep inside it each wall can go.
        (i, j), d = self.pairs[~sure].T, len(unit)
        rivals = self._adjacency[i].tocoo()
        which = np.append(rivals.row, np.arange(len(i)))
        walls = self.walls(np.append(i[rivals.row], j), np.append(rivals.col, i))
        blocks = np.append(which, np.arange(len(i)).repeat(len(region.levels)))
        normals = np.vstack([walls.normals, np.tile(region.normals, (len(i), 1))]) * unit
        lengths = np.linalg.norm(normals, axis=1)
        entries = np.column_stack(
            [normals / lengths[:, None], np.arange(len(blocks)) >= len(which)]
        )
        columns = blocks[:, None] * (d + 1) + np.arange(d + 1)
        solved = optimize.linprog(
            np.tile([0] * d + [-1], len(i)),
            sparse.csr_array(
                (entries.ravel(), columns.ravel(), np.arange(len(blocks) + 1) * (d + 1))
            ),
            np.append(walls.levels, np.tile(region.levels, len(i))) / lengths + 1e-11,
            bounds=[*[(None, None)] * d, (None, 1)] * len(i),
        )
        if not solved.success:
            raise ValueError(f"these sites are too ill-conditioned for a diagram: {solved.message}")
        sure[~sure] = solved.x[d :: d + 1] > 1e-9
        return self.pairs[sure]

    def polygons(self, box: Halfspaces, region: Halfspaces) -> tuple[Array, Array]:
        """The planar cells within a box and a region: their corners, and where each starts."""
        rivals, n = self._adjacency, len(self._b)
        walls = self.walls(np.arange(n).repeat(np.diff(rivals.indptr)), rivals.indices)
        shared = np.column_stack(box & region)
        corners = np.empty((rivals.nnz + n * len(shared), 2))
        starts = np.zeros(n + 1, dtype=np.int64)
        own = np.column_stack(walls), rivals.indptr.astype(np.int64)
        clip_cells(shared, *own, self.has_cell, corners, starts)
        return corners[: starts[-1]], starts

    def polytopes(self, region: Halfspaces) -> list[Array]:
        """The corners of each cell within a bounded region, in any dimension."""
        rivals = self._adjacency.tolil().rows
        return [
            _corners(region & self.walls(np.full(len(others), i), np.array(others, dtype=np.intp)))
            if self.has_cell[i]
            else self._a[:0]
            for i, others in enumerate(rivals)
        ]

    def walls(self, i: Array, j: Array) -> Halfspaces:
        """Where site i beats site j."""
        return Halfspaces(self._a[j] - self._a[i], self._b[j] - self._b[i])

    def walls_of(self, i: int) -> Halfspaces:
        """Those of one cell."""
        start, stop = self._adjacency.indptr[i : i + 2]
        return self.walls(np.full(stop - start, i), self._adjacency.indices[start:stop])

    def owners(self, u: Array, start: Array) -> Array:
        """The cell of each point, by a walk from a first guess. Rounding alone crosses no wall."""
        owners, todo = start.copy(), np.arange(len(u))
        while len(todo):
            rivals = self._adjacency[owners[todo]].tocoo()
            point, j = todo[rivals.row], rivals.col
            normals, levels = self.walls(owners[point], j)
            terms = normals * u[point]
            gains = terms.sum(axis=1) - levels
            sizes = np.abs(terms).sum(axis=1) + self._b[owners[point]] + self._b[j]
            better = np.flatnonzero(gains > 1e-14 * sizes)
            better = better[np.argsort(-gains[better])]
            todo, best = np.unique(point[better], return_index=True)
            owners[todo] = j[better[best]]
        return owners

    @cached_property
    def _adjacency(self) -> sparse.csr_array:
        ends = np.vstack([self.pairs, self.pairs[:, ::-1]]).T
        return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (len(self._b),) * 2)


def _faces(hull: ConvexHull) -> Array:
    """For each simplex, the face of the hull that it is a piece of."""
    planes, n = hull.equations, len(hull.simplices)
    # The planes of thin simplices are tilted by rounding, so ask whether one holds its neighbour.
    others = planes[hull.neighbors]
    heights = np.abs(others[..., :-1] @ hull.points[hull.simplices].mT + others[..., -1:]).max(
        axis=2
    )
    back = (hull.neighbors[hull.neighbors] == np.arange(n)[:, None, None]).argmax(axis=2)
    same = (heights < 1e-13) & (heights[hull.neighbors, back] < 1e-7)
    own, slot = np.nonzero(same)
    links = sparse.coo_array((np.ones(len(own)), (own, hull.neighbors[own, slot])), (n, n))
    return connected_components(links, directed=False)[1]


def _edges(hull: ConvexHull, faces: Array, is_lower: Array) -> tuple[Array, Array, Array]:
    """The edges of lower faces, without the diagonals that cut a face into simplices.

    Also the edge and the lower face of each incidence.
    """
    n, rank = len(hull.points), hull.ndim - 1
    ends = np.sort(hull.simplices, axis=1).astype(np.int64)
    slots = np.array(list(itertools.combinations(range(rank + 1), 2)))
    keys, edge = np.unique(ends[:, slots[:, 0]] * n + ends[:, slots[:, 1]], return_inverse=True)
    both = np.sort((edge.reshape(len(ends), -1) * len(faces) + faces[:, None]).ravel())
    edge, face = np.divmod(both[np.append(True, np.diff(both) > 0)], len(faces))
    # The normals of the faces round a true edge span all directions across it.
    counts = np.bincount(edge)
    is_true = (counts >= rank) & (np.bincount(edge, is_lower[face]) > 0)
    if rank > 3:  # below that, their number says so
        normals, starts = np.zeros((len(faces), rank + 1)), counts.cumsum() - counts
        normals[faces] = hull.equations[:, :-1]
        for e in np.flatnonzero(is_true & (np.bincount(edge, np.bincount(faces)[face] > 1) > 0)):
            around = normals[face[starts[e] : starts[e] + counts[e]]]
            is_true[e] = np.linalg.matrix_rank(around, 1e-9) == rank
    listed = is_true[edge] & is_lower[face]
    return (
        np.column_stack(np.divmod(keys[is_true], n)),
        (is_true.cumsum() - 1)[edge[listed]],
        face[listed],
    )


def _corners(region: Halfspaces) -> Array:
    d, lengths = region.normals.shape[1], np.linalg.norm(region.normals, axis=1)
    normals, levels = region.normals / lengths[:, None], region.levels / lengths
    if d == 1:
        ends = np.array([[-levels[normals[:, 0] < 0].min()], [levels[normals[:, 0] > 0].min()]])
        return ends if ends[0] < ends[1] else ends[:0]
    unit = np.median(np.abs(levels)) or 1
    rows = np.column_stack([normals, np.ones(len(levels))])
    *middle, depth = optimize.linprog([0] * d + [-1], rows, levels / unit, bounds=(None, None)).x
    if depth < 1e-9:
        return np.zeros((0, d))
    found = HalfspaceIntersection(np.column_stack([normals, -levels / unit]), np.array(middle))
    return found.intersections * unit
