import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from dualflat import BregmanKMeans


@pytest.mark.parametrize("k", [1, 7, 20, 21])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_labels_are_the_first_of_the_nearest_on_either_path(k, offset, rng):
    X = rng.integers(6, size=(1001, 3)) + offset
    model = BregmanKMeans(k, random_state=0).fit(X)
    model.cluster_centers_ = X[:k].astype(float)
    squares = cdist(X, X[:k], "sqeuclidean")
    assert_array_equal(model.predict(X), squares.argmin(axis=1))
    assert_allclose(model.score(X), -squares.min(axis=1).sum())
