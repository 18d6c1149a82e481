import numpy as np
import pytest
from matplotlib.path import Path

from dualflat import families, pairwise
from dualflat.geometry import Voronoi

GAMMA = families.Gamma()


def check_cells(sites, points, side="right", **options):
    """Each point within the bounds lies in the polygon of its nearest site, and in no other."""
    diagram = Voronoi(sites, side=side, **options)
    x = np.column_stack(points.values)
    inside = ((x > diagram.bounds[0]) & (x < diagram.bounds[1])).all(axis=1)
    table = pairwise(points, sites) if side == "right" else pairwise(sites, points).T
    for i, cell in enumerate(diagram.cells):
        held = len(cell) > 0 and Path(np.column_stack(cell.values)).contains_points(x)
        assert np.mean((held != (table.argmin(axis=1) == i))[inside]) < 0.005
    return diagram


def test_the_first_copy_of_a_site_has_the_cell():
    cells = Voronoi(GAMMA.at(shape=[6, 1, 8, 4, 6], rate=[3, 2, 3, 2, 3])).cells
    assert [len(cell) > 0 for cell in cells] == [True, True, True, True, False]


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_cells_of_concentrated_gammas(scale, rng):
    def gammas(shapes, gaps):
        return GAMMA.at(shape=scale * shapes, rate=scale * shapes / (5 + 5 * gaps / scale**0.5))

    sites = gammas(np.array([1, 2, 3, 1.5, 2.5]), np.array([0, 1, -1, -0.5, 0.5]))
    diagram = check_cells(sites, gammas(rng.uniform(0.5, 3.5, 500), rng.uniform(-4, 4, 500)))
    assert max(map(len, diagram.cells)) < 500


@pytest.mark.parametrize("side", ["right", "left"])
def test_cells_inside_and_outside_the_bounds(side, rng):
    sites, points = (
        families.Normal().at(mean=rng.uniform(-3, 3, n), sd=rng.uniform(1, 5, n))
        for n in (100, 2000)
    )
    diagram = check_cells(sites, points, side, bounds=[[-1.5, 2], [1.5, 4]])
    outside = (np.abs(sites.mean()) > 2.7) | (sites.var() < 1.3**2)
    assert not any(len(diagram.cells[i]) for i in np.flatnonzero(outside))
