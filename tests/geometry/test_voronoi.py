import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy import spatial

from dualflat import geometry, pairwise
from dualflat.geometry import Voronoi

ANGLES = np.arange(9) * 2 * np.pi / 9
GRID = np.array(list(itertools.product([0.2, 0.4, 0.6, 0.8], repeat=2)))
LINE = np.linspace([0.1, 0.2], [0.9, 0.7], 6)
SITES = {
    "random": np.random.default_rng(0).uniform(0.02, 0.98, (30, 2)),
    "one": [[0.3, 0.4]],
    "two": [[0.3, 0.4], [0.6, 0.4]],
    "three": [[0.3, 0.4], [0.6, 0.4], [0.1, 0.9]],
    "copies": [[0.3, 0.4], [0.6, 0.5], [0.3, 0.4], [0.6, 0.5], [0.2, 0.8]],
    "line": LINE,
    "line and one": [*LINE, [0.2, 0.9]],
    "circle": 0.5 + 0.3 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
    "grid": GRID,
}
either_side = pytest.mark.parametrize("side", ["right", "left"])


def area(corners):
    x, y = corners[:, :2].T
    return (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def assert_right(diagram, x):
    g, sites = diagram.generator, diagram.sites
    table = pairwise(x, sites, g) if diagram.side == "right" else pairwise(sites, x, g).T
    nearest = (table - diagram.weights).argmin(axis=1)
    assert (diagram.locate(x) == nearest).all()
    inside = np.array([Path(cell[:, :2]).contains_points(x[:, :2]) for cell in diagram.cells])
    assert (inside == (nearest == np.arange(len(sites))[:, None])).all(axis=0).mean() > 0.995


def pairs(diagram):
    return set(map(tuple, diagram.neighbors.tolist()))


@either_side
@pytest.mark.parametrize("name", SITES)
@pytest.mark.parametrize("g", ["squared_euclidean", "kl", "itakura_saito", "logistic"])
def test_cells_tile_the_box_and_hold_their_points(name, g, side, rng):
    diagram = Voronoi(SITES[name], g, side=side, bounds=(0, 1))
    assert_right(diagram, rng.random((2000, 2)))
    assert sum(map(area, diagram.cells)) == pytest.approx(1, abs=1e-4)


@either_side
@given(st.integers(0, 10**6))
def test_weighted_diagrams_and_those_on_the_triangle(side, seed):
    rng = np.random.default_rng(seed)
    sites, n = rng.dirichlet([1, 1, 1], 12), 1 + seed % 12
    diagram = Voronoi(sites[:n], side=side, weights=rng.normal(0, 0.1, n), simplex=True)
    assert_right(diagram, rng.dirichlet([1, 1, 1], 1500))
    assert sum(map(area, diagram.cells)) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    "g", [geometry.Mahalanobis([[2, 1], [1, 1]]), "log_sum_exp", "exponential"]
)
@either_side
def test_other_generators(g, side, rng):
    assert_right(Voronoi(SITES["random"], g, side=side, bounds=(0, 1)), rng.random((2000, 2)))


@pytest.mark.parametrize("d", [2, 3, 4])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_the_euclidean_diagram_is_scipys(d, offset, rng):
    sites = offset + rng.normal(size=(60, d))
    ours, theirs = Voronoi(sites, "squared_euclidean"), spatial.Voronoi(sites - offset)
    triangles = np.sort(spatial.Delaunay(sites - offset).simplices).tolist()
    assert pairs(ours) == {pair for ends in triangles for pair in itertools.combinations(ends, 2)}
    assert sorted(np.sort(ours.simplices).tolist()) == sorted(triangles)
    assert_allclose(np.sort(ours.vertices - offset, 0), np.sort(theirs.vertices, 0), 1e-6, 1e-6)


def test_cells_that_meet_in_a_point_are_no_neighbours():
    assert pairs(Voronoi(SITES["circle"], "squared_euclidean")) == {
        (0, 8),
        *((i, i + 1) for i in range(8)),
    }
    for d, g, side in itertools.product(
        [1, 2, 3, 4], ["squared_euclidean", "kl"], ["left", "right"]
    ):
        cube = np.array(list(itertools.product([1, 2, 3], repeat=d)))
        expected = np.argwhere(np.triu(spatial.distance.cdist(cube, cube) == 1))
        assert pairs(Voronoi(cube, g, side=side)) == set(map(tuple, expected.tolist()))
    assert pairs(Voronoi(LINE, side="left")) == {(i, i + 1) for i in range(5)}
    copies = Voronoi(SITES["copies"])
    assert [len(cell) > 0 for cell in copies.cells] == [True, True, False, False, True]


@given(st.integers(0, 10**6))
def test_neighbours_share_a_wall_inside_the_domain(seed):
    diagram = Voronoi(
        np.random.default_rng(seed).uniform(0.01, 0.99, (2 + seed % 15, 2)), "logistic"
    )
    shared = {
        (i, j)
        for (i, a), (j, b) in itertools.combinations(enumerate(diagram.cells), 2)
        if (spatial.distance.cdist(a, b) < 1e-9).sum() == 2
    }
    assert pairs(diagram) == shared


@pytest.mark.parametrize("d", [1, 3])
def test_cells_in_other_dimensions(d, rng):
    cells = Voronoi(rng.uniform(0.1, 0.9, (12, d)), "logistic").cells
    volumes = [np.ptp(cell) if d == 1 else spatial.ConvexHull(cell).volume for cell in cells]
    assert sum(volumes) == pytest.approx(1)


def test_a_left_triangle_has_an_empty_right_ball():
    diagram = Voronoi(SITES["random"], "kl", side="left")
    lifted = geometry.lift(diagram.sites)
    for corners in lifted[diagram.simplices]:
        *slope, intercept = np.linalg.solve(np.c_[corners[:, :2], [1, 1, 1]], corners[:, 2])
        ball = geometry.Ball.from_plane(slope, intercept)
        assert ball.divergence(diagram.sites).min() == pytest.approx(ball.radius)


@pytest.mark.parametrize("n", [100, 1000])
def test_many_sites_on_a_circle(n):
    angles = np.arange(n) * 2 * np.pi / n
    diagram = Voronoi(np.column_stack([np.cos(angles), np.sin(angles)]), "squared_euclidean")
    assert len(diagram.neighbors) == n
    assert_allclose(diagram.vertices, [[0, 0]], atol=1e-9)


@either_side
@pytest.mark.parametrize("g", ["kl", "itakura_saito"])
def test_sites_over_many_decades_lie_in_their_cells(g, side, rng):
    diagram = pickle.loads(pickle.dumps(Voronoi(10 ** rng.uniform(-4, 4, (30, 2)), g, side=side)))
    assert all(Path(c).contains_point(s) for c, s in zip(diagram.cells, diagram.sites, strict=True))


def test_bad_sites():
    with pytest.raises(ValueError, match=r"off the edge.*sites\[1, 0\] is 0"):
        Voronoi([[1, 1], [0, 2]])
    with pytest.raises(ValueError, match="1 to 8 dimensions"):
        Voronoi(np.ones((5, 30)))
