import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from dualflat.vision.diffusion import NEIGHBORS, Diffusion


def nearest(points, queries, k=NEIGHBORS):
    distances, indices = KDTree(points).query(queries, np.arange(min(k, len(points))) + 1)
    return indices, distances**2


@settings(max_examples=10)
@given(st.integers(1, 60))
def test_a_row_is_that_of_the_dense_iteration(n):
    points = np.random.default_rng(n).normal(size=(n + 3, 2))
    D = cdist(points, points[:n], "sqeuclidean")
    ranks = D.argsort().argsort()
    sigma = np.sqrt(np.sort(D)[:, :21]).mean(axis=1).clip(1e-3)
    affinities = np.exp(-3 * D / np.outer(sigma, sigma[:n]))
    W, S = affinities * (ranks < 21), affinities * (ranks < 6)
    W[:n], S[:n] = (W[:n] + W[:n].T) / 2, (S[:n] + S[:n].T) / 2
    S /= np.sqrt(np.outer(S.sum(axis=1), S[:n].sum(axis=1)).clip(1e-300))
    B = W
    for _ in range(30):
        B = 0.95 * S @ B[:n] @ S[:n].T + 0.05 * W
    graph = Diffusion(*nearest(points[:n], points[:n]))
    assert_allclose(graph.similarities(*nearest(points[:n], points[n:])), B[n:], atol=1e-14)


def test_a_chain_outranks_a_nearer_item_of_another_kind():
    along = np.linspace(0, 1, 40)
    points = np.column_stack([np.tile(along, 2), np.repeat([0, 0.3], 40)])
    listed = nearest(points, [[0, 0.01]], 25)
    found = Diffusion(*nearest(points, points)).ranked(*listed, 25)
    assert listed[0].max() >= 40 > found.max()
    assert found[0, 0] == 0


def test_what_is_not_reached_keeps_the_order_of_its_divergence():
    points = np.repeat([[0.0], [3], [1]], 25, axis=0)
    graph = Diffusion(*nearest(points, points))
    found = graph.ranked(*nearest(points, [[0], [1e3]], 75), 75)
    assert (np.sort(found) == np.arange(75)).all()
    assert points[found[0], 0].tolist() == [0] * 25 + [1] * 25 + [3] * 25
    assert points[found[1], 0].tolist() == [3] * 25 + [1] * 25 + [0] * 25


def test_memory_is_linear():
    points = np.random.default_rng(0).normal(size=(5000, 2))
    listed = nearest(points, points)
    tracemalloc.start()
    Diffusion(*listed).ranked(listed[0][:16], listed[1][:16], 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(points) ** 2 / 5
