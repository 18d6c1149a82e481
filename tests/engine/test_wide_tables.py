"""The paths that only wide or sparse tables take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from dualflat import BregmanKMeans, pairwise
from dualflat.engine.extremes import without_extremes


@pytest.mark.parametrize("offset", [0, 1e6])
def test_tables_that_are_summed_strip_by_strip(offset, rng):
    P, Q = offset + rng.normal(size=(40, 2500)), offset + rng.normal(size=(50, 2500))
    P[1], P[2] = Q[7], Q[8] + 1e-3 * rng.normal(size=2500)
    assert_allclose(pairwise(P, Q, "squared_euclidean"), cdist(P, Q, "sqeuclidean"), rtol=1e-9)
    P, Q = P * np.arange(1, 41)[:, None], np.asfortranarray(Q * np.arange(1, 51)[:, None])
    units = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (P, Q)]
    assert_allclose(pairwise(P, Q, "cosine"), cdist(*units, "sqeuclidean") / 2, 1e-5, 1e-28)


def test_a_sparse_chunk_moves_each_centre_to_the_mean_of_all_its_rows(rng):
    labels, weights = np.append(np.arange(90) % 3, np.arange(30) % 2), rng.random(120) + 0.5
    X = rng.random((120, 30)) * (rng.random((120, 30)) < 0.2) + 20 * np.eye(30)[labels]
    model = BregmanKMeans(3, init=X[:3]).partial_fit(sparse.csr_array(X[:90]), None, weights[:90])
    before, kept = model.cluster_centers_, model.cluster_centers_.copy()
    model.partial_fit(sparse.csr_array(X[90:]), None, weights[90:])
    means = [np.average(X[labels == j], 0, weights[labels == j]) for j in range(3)]
    assert_allclose(model.cluster_centers_, means, atol=1e-13)
    assert_allclose(model.weights_, np.bincount(labels, weights) / weights.sum())
    assert_array_equal(before, kept)


def test_typos_in_a_large_table_are_drawn_in(rng):
    x = rng.random((3000, 200))
    x[:, 1], x[:, 2] = 5.0, np.isin(np.arange(3000), np.arange(1, 60, 6))  # no glance sees a 1
    assert without_extremes(x, 10) is x
    x[[7, 8, 9, 10], [0, 2, 3, 4]] = 50, 50, -50, 10.5
    expected, rising = x.copy(), np.sort(x, axis=0)
    expected[[7, 8, 9], [0, 2, 3]] = rising[-6, 0], 1, rising[5, 3]
    assert_array_equal(without_extremes(x, 10), expected)
