import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualflat import divergence, geometry, plot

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
