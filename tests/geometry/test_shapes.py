"""Geodesics, bisectors, balls and projections."""

import numpy as np
import pytest
from generators import every_generator, points
from numpy.testing import assert_allclose
from scipy import optimize

from dualflat import centroid, divergence, geometry

P, Q = np.array([0.2, 0.7]), np.array([0.5, 0.4])
either_side = pytest.mark.parametrize("side", ["right", "left"])


def to_centre(x, c, g, side):
    return divergence(x, c, g) if side == "right" else divergence(c, x, g)


def test_geodesics():
    assert_allclose(geometry.primal_geodesic(P, Q, [0, 0.5]), [P, (P + Q) / 2])
    assert_allclose(geometry.dual_geodesic(P, Q, 0.25), P**0.75 * Q**0.25)
    assert_allclose(geometry.dual_geodesic([0, 1], [4, 9], [0.5, 1]), [[0, 3], [4, 9]])
    for alpha in (-2, 0.5, 1):
        expected = (0.75 * P**alpha + 0.25 * Q**alpha) ** (1 / alpha)
        assert_allclose(geometry.alpha_geodesic(P, Q, 0.25, alpha), expected)
    h, k = [0.7, 0.2, 0.1], [0.1, 0.3, 0.6]
    for alpha in (0, 1e-12):
        expected = geometry.dual_geodesic(h, k, 0.3, simplex=True)
        assert_allclose(geometry.alpha_geodesic(h, k, 0.3, alpha, simplex=True), expected, 1e-11)


@every_generator
@either_side
def test_a_bisector_is_the_difference_of_two_divergences(g, side):
    (p, q), x = points(g, 2, 0), points(g, 5, 1)
    wall = geometry.Bisector(p, q, g, side=side)
    expected = to_centre(x, p, g, side) - to_centre(x, q, g, side)
    assert_allclose(wall(x), expected, atol=1e-10)
    u = x if side == "right" else g.gradient(x)
    assert_allclose(g.inner(u, wall.normal) + wall.offset, expected, atol=1e-10)


def test_check_values():
    ball = geometry.smallest_ball([[1], [2], [9]])
    assert [*ball.centre, ball.radius] == pytest.approx([4.35740915183, 1.88553150232], 1e-11)
    assert_allclose(geometry.Ball(Q, 0.05).project(P), [0.327238860287, 0.518203614429], 1e-11)


@every_generator
@either_side
def test_the_smallest_ball_is_the_centroid_of_points_on_its_boundary(g, side):
    x = points(g, 40, 2)
    ball = geometry.smallest_ball(x, g, side=side)
    assert ball.contains(x).all()
    touching = x[ball.divergence(x) > ball.radius * (1 - 1e-7)]
    flat = np.array if side == "right" else g.gradient
    columns = np.vstack([flat(touching).reshape(len(touching), -1).T, np.ones(len(touching))])
    assert optimize.nnls(columns, np.append(flat(ball.centre), 1))[1] < 1e-7


def test_smallest_balls_of_awkward_points():
    assert geometry.smallest_ball([[1, 2]] * 3).radius == 0
    assert geometry.smallest_ball(np.eye(4)).radius == pytest.approx(np.log(4))
    square = 1e8 + np.array([[0, 0], [0, 2], [2, 0], [2, 2], [1, 1.5]])
    assert geometry.smallest_ball(square, "squared_euclidean").radius == pytest.approx(2)


@every_generator
@either_side
def test_projection_on_a_ball_obeys_pythagoras(g, side):
    c, q, *others = points(g, 8, 3)
    ball = geometry.Ball(c, to_centre(q, c, g, side) / 9, g, side=side)
    x = ball.project(q)
    assert ball.divergence(x) == pytest.approx(ball.radius)
    inside = ball.project(others)
    detour = to_centre(inside, x, g, side) + to_centre(x, q, g, side)
    assert (to_centre(inside, q, g, side) >= detour - 1e-10).all()
    assert_allclose(ball.project(c), c)


def test_the_lifting_map_turns_a_ball_into_a_half_space(rng):
    ball, x = geometry.Ball(Q, 0.1, "itakura_saito"), rng.uniform(0.1, 1, (200, 2))
    slope, intercept = ball.plane
    below = geometry.lift(x, "itakura_saito") @ [*-slope, 1] <= intercept
    assert below.any()
    assert (below == ball.contains(x)).all()
    again = geometry.Ball.from_plane(slope, intercept, "itakura_saito")
    assert [*again.centre, again.radius] == pytest.approx([*Q, 0.1])
    assert_allclose(ball.divergence(ball.boundary(20)), 0.1)


@every_generator
@either_side
def test_projection_on_an_affine_set_obeys_pythagoras(g, side):
    q, z, *normals = points(g, 4, 4)
    flat = np.array if side == "left" else g.gradient
    levels = g.inner(np.array(normals), flat(z))
    x = geometry.project_on_affine(q, normals, levels, g, side=side)
    assert_allclose(g.inner(np.array(normals), flat(x)), levels)
    other = {"left": "right", "right": "left"}[side]
    detour = to_centre(z, x, g, other) + to_centre(x, q, g, other)
    assert to_centre(z, q, g, other) == pytest.approx(detour)


def test_projection_on_margins_is_iterative_proportional_fitting():
    table, rows, columns = np.array([[1.0, 2, 0], [4, 1, 3]]), [0.4, 0.6], [0.2, 0.5, 0.3]
    A = np.vstack([np.eye(2).repeat(3, axis=1), np.tile(np.eye(3), 2)])  # one equation is spare
    x = geometry.project_on_affine(table.ravel(), A, rows + columns)
    for _ in range(500):
        table *= (rows / table.sum(axis=1))[:, None]
        table *= columns / table.sum(axis=0)
    assert_allclose(x, table.ravel(), 1e-9)
    for impossible in ([0.4, 0.7, *columns], [-1, 2, *columns]):
        with pytest.raises(ValueError, match="meets these equations"):
            geometry.project_on_affine(table.ravel(), A, impossible)


def test_the_simplex_keeps_every_answer_on_it(rng):
    x = rng.dirichlet([2, 2, 2], 6)
    ball = geometry.smallest_ball(x, side="left", simplex=True)
    middle = geometry.dual_geodesic(x[0], x[1], 0.5, "itakura_saito", simplex=True)
    assert_allclose(middle, centroid(x[:2], "itakura_saito", "left", simplex=True))
    tilted = geometry.project_on_affine(x[0], [0, 1, 2], 1.5, simplex=True)
    empty_bin = geometry.project_on_affine([0.5, 0.3, 0.2, 0], [1, 2, 3, 4], 2, simplex=True)
    assert [empty_bin @ [1, 2, 3, 4], empty_bin[3]] == pytest.approx([2, 0])
    assert_allclose(np.sum([ball.centre, middle, tilted, *ball.boundary(5)], axis=1), 1)
