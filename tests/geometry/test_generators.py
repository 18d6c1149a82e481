"""Laws and accuracy of every registered generator."""

import mpmath as mp
import numpy as np
import pytest
from generators import ALL, every_generator, points
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import exp, log, mpf, sqrt
from numpy.testing import assert_allclose

from dualflat import divergence, geometry, pairwise

seeds = st.integers(0, 10**6)


@every_generator
def test_gradient_matches_finite_differences(g):
    x, direction = points(g, 2, 0)
    slope = (g.value(x + 1e-6 * direction) - g.value(x - 1e-6 * direction)) / 2e-6
    assert slope == pytest.approx(g.inner(direction, g.gradient(x)))


@every_generator
@settings(max_examples=8)
@given(seeds)
def test_duality_and_the_three_point_law(g, seed):
    x = points(g, 3, seed)
    (p, q, r), (dp, dq, dr) = x, g.gradient(x)
    assert_allclose(g.conjugate.gradient(g.gradient(x)), x, rtol=1e-8, atol=1e-11)
    expected = pytest.approx(g.value(p) - g.value(q) - g.inner(p - q, dq), abs=1e-12)
    assert divergence(p, q, g) == expected
    assert divergence(dq, dp, g.conjugate) == expected
    assert divergence(p, dq, "canonical", generator=g) == expected
    assert g.value(p) + g.conjugate.value(dq) - g.inner(p, dq) == expected
    assert divergence(p, r, g) == pytest.approx(
        divergence(p, q, g) + divergence(q, r, g) - g.inner(p - q, dr - dq), abs=1e-11
    )
    assert divergence(p, q, "jeffreys", generator=g) == pytest.approx(g.inner(p - q, dp - dq))
    jensen = 0.3 * g.value(p) + 0.7 * g.value(q) - g.value(0.3 * p + 0.7 * q)
    assert divergence(p, q, "jensen", generator=g, alpha=0.3) == pytest.approx(jensen, abs=1e-12)
    total = divergence(p, q, g) / np.sqrt(1 + g.inner(dq, dq))
    assert divergence(p, q, "total_bregman", generator=g) == pytest.approx(total)


@every_generator
@pytest.mark.parametrize("name", ["bregman", "jeffreys", "jensen", "total_bregman"])
def test_tables_match_single_pairs(g, name):
    x = points(g, 12, 0)
    x[7:] = x[:5] * (1 + np.array([0, 1e-9, 1e-6, 1e-4, 1e-2])).reshape(-1, *[1] * g.ndim)
    table = pairwise(x, x[:9], name, generator=g)
    assert_allclose(
        table,
        divergence(x[:, None], x[:9], name, generator=g),
        rtol=1e-9,
        atol=1e-15 * (g in ALL[-3:]),
    )
    assert (table.diagonal() == 0).all()


DEFINITIONS = {
    geometry.SquaredEuclidean(): (lambda x: x * x, lambda x: 2 * x),
    geometry.KullbackLeibler(): (lambda x: x * log(x) - x, log),
    geometry.ItakuraSaito(): (lambda x: -log(x), lambda x: -1 / x),
    geometry.Logistic(): (lambda x: x * log(x) + (1 - x) * log(1 - x), lambda x: log(x / (1 - x))),
    geometry.Exponential(): (exp, exp),
    geometry.HellingerLike(): (lambda x: -sqrt(1 - x * x), lambda x: x / sqrt(1 - x * x)),
    geometry.LogSumExp(): (lambda x: log(1 + exp(x)), lambda x: 1 / (1 + exp(-x))),
    **{
        geometry.Beta(float(b)): (
            lambda x, b=b: x**b / (b * (b - 1)),
            lambda x, b=b: x ** (b - 1) / (b - 1),
        )
        for b in map(mpf, (-1, 1e-9, 0.5, 1 + 1e-9, 3))
    },
}


@pytest.mark.sampled
@pytest.mark.parametrize("g", DEFINITIONS, ids=repr)
@settings(max_examples=100)
@given(st.floats(-12, 2.5), st.sampled_from([1 + 1e-6, 1 - 1e-6, 1.001, 0.9, 0.3, 30, 1e12, 1e-12]))
def test_relative_error(g, exponent, ratio):
    p, q = (
        np.clip(x, 0, min(g.domain.high * (1 - 1e-9), 400))
        for x in (10**exponent * ratio, 10**exponent)
    )
    (value, slope), a, b = DEFINITIONS[g], mpf(float(p)), mpf(float(q))
    with mp.workdps(300):
        expected = pytest.approx(float(value(a) - value(b) - (a - b) * slope(b)), rel=1e-9, abs=0)
    assert divergence(p, q, g) == expected
    assert pairwise([[p]], [[q], [q / 2]], g)[0, 0] == expected


@pytest.mark.parametrize("change", [1e-6, 1e-2, 0.1, 1e12])
def test_relative_error_on_matrices(change):
    q, other = points(geometry.LogDet(), 2, 1)
    p = q + change * other
    for first, second in ((p, q), (q, p)):
        a, b = mp.matrix(first.tolist()), mp.matrix(second.tolist())

        def logm(matrix):
            values, vectors = mp.eigsy(matrix)
            return vectors * mp.diag([log(v) for v in values]) * vectors.T

        for name, matrix, rest in [
            ("logdet", a * b**-1, -log(mp.det(a) / mp.det(b)) - 3),
            ("von_neumann", a * (logm(a) - logm(b)) - a + b, 0),
        ]:
            expected = pytest.approx(
                float(sum(matrix[i, i] for i in range(3)) + rest), rel=1e-9, abs=0
            )
            assert divergence(first, second, name) == expected
            assert pairwise([first], [second], name).item() == expected


def test_a_user_function_must_work_along_the_last_axis():
    with pytest.raises(ValueError, match="last axis"):
        pairwise(np.eye(3), geometry.CustomGenerator(lambda x: np.sum(x**2), lambda x: 2 * x))


def test_a_wrong_generator_is_not_hidden():
    with pytest.raises(ValueError, match="not convex"):
        pairwise(np.eye(2), geometry.CustomGenerator(lambda x: -(x**2), lambda x: -2 * x))


def test_a_separable_generator_may_weigh_its_coordinates():
    w = np.array([1, 4])
    g = geometry.CustomGenerator(lambda x: w * x**2, lambda x: 2 * w * x)
    assert_allclose(g.inverse_gradient([2, 2]), [1, 0.25])


def test_dual_coordinates_keep_their_digits_where_points_would_not():
    assert divergence([0.5], [50], "canonical", generator="logistic") == pytest.approx(24.306853)
    assert divergence([1], [-800], "canonical", generator="kl") == 799
    assert divergence([50], [0], geometry.Logistic().conjugate) == pytest.approx(24.306853)
    assert divergence([1e9], [1], geometry.HellingerLike().conjugate) == pytest.approx(
        1e9 * (1 - 0.5**0.5)
    )
