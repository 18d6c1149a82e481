"""The geometric median, and k-means++."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats

from dualflat import BregmanKMeans, divergence, families, geometric_median, kmeans_plusplus


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(3, 30), st.integers(2, 4), st.sampled_from([0, 1e6]))
def test_the_unit_pulls_on_a_median_balance(seed, n, d, origin):
    rng = np.random.default_rng(seed)
    x, weights = origin + rng.standard_cauchy((n, d)), rng.exponential(size=n)
    gaps = x - geometric_median(x, weights=weights)
    lengths = np.linalg.norm(gaps, axis=1)
    pull = np.linalg.norm(weights[lengths > 0] / lengths[lengths > 0] @ gaps[lengths > 0])
    assert pull <= weights[lengths == 0].sum() + 1e-6 * weights.sum()


def test_medians_that_are_known():
    assert geometric_median([0, 1, 2, 3, 14]) == 2
    assert geometric_median([3, 0, 3.5, 4, 4.5, 99], weights=[1, 1, 1, 1, 1, 0]) == 3.5
    assert_array_equal(geometric_median([[5, 7]] * 3), [5, 7])
    # Fermat's point sees each side at 120°, unless a corner is that blunt.
    assert_allclose(geometric_median([[-1, 0], [1, 0], [0, 5]]), [0, 3**-0.5], atol=1e-9)
    assert_array_equal(geometric_median([[-1, 0], [1, 0], [0, 0.577]]), [0, 0.577])
    # The mean is the first point, which is no median.
    start = [[0, 0], [1, 1], [1, -1], [1, 0.5], [1, -0.5], [-4, 0]]
    assert geometric_median(start)[0] > 0.5


def as_normals(z):
    return families.Normal().at(mean=z[..., 0], sd=z[..., 1])


@pytest.mark.parametrize(
    ("name", "make"), [("kl", np.asarray), ("kl", as_normals), ("bhattacharyya", as_normals)]
)
def test_medians_under_other_divergences(name, make):
    points = make(np.array([[1, 1], [3, 1.2], [1.5, 3], [3.5, 2.5]]))

    def total(c):
        return np.sqrt(divergence(c, points, name)).sum()

    best = optimize.minimize(lambda z: total(make(z)), [2, 2], bounds=[(1, 4)] * 2)
    assert total(geometric_median(points, name, "left")) <= best.fun * (1 + 1e-9)


def test_seeds_are_drawn_in_proportion_to_weight_and_divergence():
    x, weights = np.array([[1.0], [2.0], [6.0]]), np.array([1, 3, 0.5])
    table = weights * (x.T * np.log(x.T / x) - x.T + x)  # seed × row
    expected = weights[:, None] / weights.sum() * table / table.sum(axis=1, keepdims=True)
    counts = np.zeros((3, 3))
    for seed in range(300):
        options = {"sample_weight": weights, "random_state": seed, "n_local_trials": 1}
        counts[*kmeans_plusplus(x, 2, "kl", **options)[1]] += 1
    assert not counts.trace()
    assert stats.chisquare(counts[expected > 0], 300 * expected[expected > 0]).pvalue > 0.01


def test_seeds_are_rows_that_kmeans_can_start_from():
    normals = families.Normal().at(mean=np.repeat([0, 50, 100], 4), sd=np.tile([1, 2, 3, 4], 3))
    centres, which = kmeans_plusplus(list(normals), 3, random_state=0)
    assert centres == normals[which]
    assert sorted(np.bincount(BregmanKMeans(3, init=centres).fit(normals).labels_)) == [4, 4, 4]
    words = sparse.csr_array(np.eye(3).repeat(4, axis=0))
    assert_array_equal(kmeans_plusplus(words, 3, "kl", random_state=0)[0].sum(axis=0), 1)
    with pytest.raises(ValueError, match="n_clusters=13"):
        kmeans_plusplus(words, 13)


@pytest.mark.filterwarnings("error")
def test_a_median_just_beside_a_point():
    # The Fermat point sees each side of the triangle at 120 degrees.
    top = 3**-0.5 + 1e-4
    assert_allclose(geometric_median([[0, 0], [1, top], [-1, top]]), [0, 1e-4], atol=1e-6)
