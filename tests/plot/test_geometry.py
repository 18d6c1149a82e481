import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualflat import divergence, families, geometry, plot

P, Q = [0.2, 0.7], [0.5, 0.4]


def test_lines_lie_where_they_should(ax):
    assert plot.ball(geometry.Ball(Q, 0.05), ax) is ax
    assert_allclose(divergence(ax.lines[0].get_xydata(), Q), 0.05)
    x = plot.bisector(geometry.Bisector(P, Q, side="left"), ax).lines[1].get_xydata()[:-1]
    assert_allclose(divergence(P, x), divergence(Q, x), atol=1e-4)
    corners = plot.points(np.eye(3), ax).collections[-1].get_offsets()
    assert_allclose(corners, [[0, 0], [1, 0], [0.5, 0.75**0.5]])


def test_a_contour_has_one_mean_divergence(ax):
    contours = plot.contours([P, Q], "kl", "left", [1, 3], ax).collections[0]
    x = contours.allsegs[4][0]
    assert_allclose((divergence(x, P) + 3 * divergence(x, Q)) / 4, contours.levels[4], 1e-3)


def test_a_diagram_of_few_sites(ax):
    for sites in ([P], [P, Q]):
        diagram = geometry.Voronoi(sites)
        plot.triangulation(diagram, plot.voronoi(diagram, ax, edgecolor="red"))
        assert len(ax.collections[-4].get_paths()) == len(sites)


def test_points_of_another_kind_are_refused(ax):
    with pytest.raises(ValueError, match="sum to 1; row 0"):
        plot.points([[1, 2, 3]], ax)


def test_distributions_are_drawn_in_the_plane_of_their_parameters(ax):
    normal = families.Normal()
    sites = normal.at(mean=[0, 4, 2], sd=[1, 1, 3])
    diagram = geometry.Voronoi(sites)
    plot.triangulation(diagram, plot.voronoi(diagram, ax))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mean", "sd")
    cells = ax.collections[0].get_paths()
    for mean, sd in (1, 0.8), (3.5, 0.7), (1, 2.9):
        nearest = divergence(normal.at(mean=mean, sd=sd), sites).argmin()
        assert [cell.contains_point((mean, sd)) for cell in cells] == [
            i == nearest for i in range(3)
        ]

    def last_line():
        mean, sd = ax.lines[-1].get_xydata()[:-1].T
        return normal.at(mean=mean, sd=sd)

    plot.bisector(geometry.Bisector(sites[0], sites[2]), ax)
    assert np.allclose(*divergence(last_line(), sites[[0, 2], None]), atol=1e-3)
    plot.ball(geometry.Ball(sites[0], 0.2), ax)
    assert np.allclose(divergence(last_line(), sites[0]), 0.2)
    plot.geodesic(sites[0], sites[1], kind="primal", ax=ax)
    assert np.isclose(last_line()[50].var(), 5)  # that of their even mixture
    innermost = plot.contours(list(sites), ax=ax).collections[-2].get_paths()[0]
    assert innermost.contains_point((2, (11 / 3 + 8 / 3) ** 0.5))
    with pytest.raises(ValueError, match="2 parameters"):
        plot.points(families.Poisson().at(rate=[1, 2]), ax)
