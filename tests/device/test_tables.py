import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualflat import BregmanNeighbors, HostWarning, divergence, pairwise

# Several of these divergences are no matrix product. test_transfers.py tests the warning.
pytestmark = pytest.mark.filterwarnings(f"ignore::{HostWarning.__module__}.HostWarning")

KINDS = [
    ("kl", {}),
    ("kl", {"symmetric": True}),
    ("jeffreys", {"symmetric": True}),
    ("reverse_kl", {}),
    ("squared_euclidean", {}),
    ("logistic", {}),
    ("alpha", {"alpha": 0.3}),
    ("alpha", {"alpha": 0.5, "symmetric": True}),
    ("squared_hellinger", {}),
    ("hellinger", {}),
    ("cosine", {}),
    ("jensen_shannon", {}),
]


@pytest.fixture
def histograms(rng):
    """With zeros, copies and near copies."""
    x = rng.dirichlet(np.ones(6), 90) * (rng.random((90, 6)) > 0.05)
    x /= x.sum(axis=1, keepdims=True)
    return np.vstack([x, x[:1].repeat(30, axis=0), x[:20] * (1 + 1e-7 * rng.random((20, 6)))])


@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_pairwise(kind, options, tensor, histograms):
    found = pairwise(tensor(histograms[:70]), histograms, kind, **options)
    assert_allclose(found.cpu(), pairwise(histograms[:70], histograms, kind, **options), rtol=1e-8)


def test_pairwise_far_from_the_origin_and_of_matrices(tensor, rng):
    x, a = 1e8 + rng.normal(size=(20, 3)), rng.normal(size=(9, 3, 5))
    for points, kind in (x, "squared_euclidean"), (a @ a.mT, "logdet"):
        expected = divergence(tensor(points[:, None]), points, kind).cpu()
        assert_allclose(pairwise(tensor(points), kind).cpu(), expected, rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize("kind", ["kl", "squared_euclidean", "hellinger", "jensen_shannon"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_search(kind, side, tensor, histograms):
    search = BregmanNeighbors(4, kind, side=side).fit(tensor(histograms))
    for ours, theirs in zip(
        search.kneighbors(tensor(histograms)), search.kneighbors(histograms), strict=True
    ):
        assert_allclose(ours.cpu(), theirs, rtol=1e-12)
