import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from dualflat import BregmanKMeans, geometry


@pytest.mark.parametrize("k", [1, 7, 20, 21])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_labels_are_the_first_of_the_nearest_on_either_path(k, offset, rng):
    X = rng.integers(6, size=(1001, 3)) + offset
    model = BregmanKMeans(k, random_state=0).fit(X)
    model.cluster_centers_ = X[:k].astype(float)
    squares = cdist(X, X[:k], "sqeuclidean")
    assert_array_equal(model.predict(X), squares.argmin(axis=1))
    assert_allclose(model.score(X), -squares.min(axis=1).sum())


def test_sparse_rows_under_a_divergence_that_has_no_zero(rng):
    X = rng.uniform(0.05, 0.95, (200, 16))
    model = BregmanKMeans(3, "itakura_saito", random_state=0).fit(sparse.csr_array(X))
    ratios = X[:, None] / model.cluster_centers_
    assert_array_equal(model.labels_, (ratios - np.log(ratios)).sum(axis=2).argmin(axis=1))
    assert len(set(model.labels_)) == 3


def test_rows_that_a_divergence_cannot_take_are_named(rng):
    entropy = geometry.CustomGenerator(lambda x: x * np.log(x) - x, np.log)
    with pytest.raises(ValueError, match=r"outside its domain.*row 1"):
        BregmanKMeans(2, entropy).fit([[1, 2], [-1, 2], [3, 4], [5, 5]])
    with pytest.raises(ValueError, match="below 1e-100"):
        BregmanKMeans(2).fit(1e-170 * rng.normal(size=(50, 3)))


def test_a_separable_generator_needs_only_its_term_and_gradient(rng):
    class Cosh(geometry.Separable):
        term, gradient = staticmethod(np.cosh), staticmethod(np.sinh)

    model = BregmanKMeans(2, Cosh(), random_state=0).fit(X := rng.normal(size=(900, 6)))
    x, c = X[:, None], model.cluster_centers_
    table = (np.cosh(x) - np.cosh(c) - (x - c) * np.sinh(c)).sum(axis=2)
    assert_allclose(model.transform(X), table)
    assert_array_equal(model.labels_, table.argmin(axis=1))
