import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from source_cases import CASES, assert_same, case, fitted, k_means

from dualflat import BregmanNeighbors, GaussianMixture, MixtureModel, divergence, pairwise

torch = pytest.importorskip("torch")
device = pytest.importorskip("dualflat.engine.device")
# Of three methods, how many run on the device. The others need a carrier or a check of the host's.
EVALUATED = {"t": 0, "diagonal t": 0, "poisson": 2, "negative binomial": 0, "product": 0}


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def tensor(request):
    return lambda x: None if x is None else torch.as_tensor(x, device=request.param)


@pytest.fixture
def calls(monkeypatch):
    """The names of the device's functions, as they are called."""
    names = []
    for name in "sums", "evaluated":
        original = getattr(device, name)
        monkeypatch.setattr(device, name, lambda *a, f=original: names.append(f.__name__) or f(*a))
    return names


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_tensor_gives_the_fit_and_answers_of_an_array(name, has_gaps, tensor, calls):
    model, X, weights = case(name, has_gaps, True)
    assert_same(fitted(model, tensor(X), tensor(weights)), fitted(model, X, weights))
    is_on_device = not has_gaps and name not in ("negative binomial", "t", "diagonal t")
    assert (calls.count("sums") >= 5) if is_on_device else not calls
    for method in model.predict, model.predict_proba, model.score_samples:
        answer = method(tensor(X))
        assert answer.device == tensor(X).device
        assert_allclose(answer.cpu(), method(X), rtol=1e-9, atol=1e-12)
    assert calls.count("evaluated") == (EVALUATED.get(name, 3) if not has_gaps else 0)


@pytest.mark.parametrize("name", ["squared_euclidean", "kl", "jeffreys", "cosine"])
def test_k_means(name, tensor):
    model, X, weights = k_means(name)
    expected, labels = fitted(model, X, weights), model.labels_
    assert_same(fitted(model, tensor(X), weights), expected)
    assert_array_equal(model.labels_.cpu(), labels)


def test_float32_gradients_and_errors(tensor, rng):
    X = rng.normal(1e4, 1, size=(300, 2)).astype("f4")
    model = GaussianMixture().fit(tensor(X).requires_grad_())
    assert_allclose(model.covariances_[0], np.cov(X.T.astype(float), bias=True), rtol=1e-9)
    with pytest.raises(ValueError, match="row 0, column 0"):
        MixtureModel(1, "gamma").fit(X).predict(-tensor(X))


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
