"""A fit on a device is the host's. Any warning is an error, so none of these leaves the device."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from source_cases import CASES, assert_same, case, fitted, k_means

from dualflat import (
    BregmanKMeans,
    GaussianMixture,
    HostWarning,
    MixtureModel,
    MixtureRegressor,
    load,
    save,
)
from dualflat.device import hardware

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def said(monkeypatch):
    """What has been left to the host, which `fitted` would keep quiet about."""
    found = []
    monkeypatch.setattr(hardware.Hardware, "says", lambda _, what, *more: found.append(what))
    return found


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_tensor_gives_the_fit_and_answers_of_an_array(name, has_gaps, tensor, said, monkeypatch):
    if name in ("wide", "diagonal"):  # the latter is cut into chunks
        monkeypatch.setattr(hardware.Hardware, "entries", 1 << 20 if name == "wide" else 1000)
    model, X, weights = case(name, has_gaps, True)
    assert_same(fitted(model, tensor(X), tensor(weights)), fitted(model, X, weights))
    for method in model.predict, model.predict_proba, model.score_samples:
        answer = method(tensor(X))
        assert answer.device == tensor(X).device
        assert_allclose(answer.cpu(), method(X), rtol=1e-9, atol=1e-12)
    assert model.bic(tensor(X)) == pytest.approx(model.bic(X), rel=1e-12)
    assert bool(said) == (name == "negative binomial")


@pytest.mark.parametrize("kind", ["array", "frame", "chunks", "file"])
@pytest.mark.parametrize("room", [2, 100])
def test_rows_on_the_host_are_kept_or_streamed(kind, room, device, said, monkeypatch, tmp_path):
    model, X, weights = case("full", True, True)
    expected, labels = fitted(model, X, weights), model.predict(X)
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.to_parquet(path := tmp_path / "rows.parquet")
    given = {"array": X, "frame": frame, "chunks": np.array_split(X, 5), "file": path}[kind]
    answers = iter([True] * room)
    monkeypatch.setattr(hardware.Hardware, "has_room", lambda *_: next(answers, False))
    monkeypatch.setattr(hardware.Hardware, "copied_entries", 600)
    assert_same(fitted(model.set_params(device=device), given, weights), expected)
    assert_array_equal(np.hstack(list(model.predict(given))), labels)
    assert not said


def test_a_streamed_source_that_changes_is_refused(device, monkeypatch, rng):
    model, X, _ = case("full")
    passes = iter(range(100))
    monkeypatch.setattr(hardware.Hardware, "has_room", lambda *_: False)
    with pytest.raises(ValueError, match="changed between passes"):
        model.set_params(device=device).fit(lambda: iter([X + (next(passes) > 4)]))


@pytest.mark.parametrize("name", ["full", "gamma", "product"])
def test_a_background(name, device, tensor):
    start, X, _ = case(name, True)
    X[5, 0] = 1e4
    model = MixtureModel(3, start.init.family, background=True, n_init=1, max_iter=4, tol=0)
    expected = model.set_params(random_state=0).fit(X).objective_trace_
    outliers = model.background_probability(X)
    assert_allclose(model.set_params(device=device).fit(X).objective_trace_, expected, 1e-9)
    assert_allclose(model.background_probability(tensor(X)).cpu(), outliers, 1e-7)
    assert outliers[5] > 0.99


def test_known_labels(device, tensor):
    model, X, _ = case("diagonal")
    labels = np.where(np.arange(len(X)) % 7, -1, np.arange(len(X)) % 3)
    expected = model.fit(X, labels=labels).objective_trace_
    found = model.set_params(device=device).fit(tensor(X), labels=tensor(labels))
    assert_allclose(found.objective_trace_, expected, 1e-10)


@pytest.mark.parametrize(
    "family", ["normal", "student_t", "negative_binomial", "gamma", "binomial"]
)
def test_regressions_with_covariates(family, device, rng):
    X, z = rng.normal(size=(2, 400, 2))
    y = np.exp(X[:, 0] * np.sign(z[:, 0]) + rng.normal(size=400) / 2)
    y = {"negative_binomial": (3 * y).round(), "binomial": 1.0 * (y > 1)}.get(family, y)
    model = MixtureRegressor(2, family, n_init=1, max_iter=3, tol=0, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        expected = model.fit(X, y, covariates=z).coef_
        warnings.simplefilter("error", HostWarning)
        assert_allclose(
            model.set_params(device=device).fit(X, y, covariates=z).coef_, expected, 1e-6
        )


@pytest.mark.parametrize("name", ["squared_euclidean", "kl", "jeffreys", "cosine"])
def test_k_means(name, device, tensor, said):
    model, X, weights = k_means(name)
    expected, labels = fitted(model, X, weights), model.labels_
    assert_same(fitted(model, tensor(X), weights), expected)
    assert_array_equal(model.labels_.cpu(), labels)
    assert_same(fitted(model.set_params(device=device), X, weights), expected)
    assert_array_equal(model.labels_, labels)
    assert not said


def test_an_array_gets_the_starts_of_the_host(device):
    X = case("full")[1]
    host, there = (BregmanKMeans(5, random_state=1, device=own).fit(X) for own in (None, device))
    assert_array_equal(there.labels_, host.labels_)
    assert there.n_iter_ == host.n_iter_
    settings = {"tol": 1e-3, "random_state": 1}
    host, there = (GaussianMixture(2, device=own, **settings).fit(X) for own in (None, device))
    assert_allclose(there.means_, host.means_, 1e-5)


def test_k_means_restarts_an_empty_cluster(device, rng):
    X = np.vstack([rng.normal(size=(600, 2)), [[50, 0]]])
    model = BregmanKMeans(3, init=[[0, 0], [1, 1], [-1e3, 0]], tol=0, device=device).fit(X)
    assert np.bincount(model.labels_).min() == 1
    means = [X[model.labels_ == j].mean(axis=0) for j in range(3)]
    assert_allclose(model.cluster_centers_, means, atol=1e-12)


def test_heavy_rows_that_leave_a_cluster_take_no_digits_with_them(device, rng):
    X = np.append([-3, 3, -4, 4], rng.uniform(-1, 1, 600))[:, None]
    model = BregmanKMeans(3, init=[[0], [-7], [7]], tol=0, device=device)
    model.fit(X, sample_weight=np.append([1e15, 1e15, 1, 1], np.ones(600)))
    assert model.cluster_centers_[0, 0] == pytest.approx(X[4:].mean(), abs=1e-14)


@pytest.mark.parametrize("name", ["full", "far apart", "diagonal t", "poisson", "product"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_device_with_no_float64(name, has_gaps, device, said, monkeypatch):
    model, X, weights = case(name, has_gaps, True)
    expected, types = fitted(model, X, weights), set()

    class Types(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _, args=(), options=None):
            types.add(getattr(found := function(*args, **options or {}), "dtype", None))
            return found

    monkeypatch.setattr(hardware, "has_doubles", lambda _: False)
    with Types():
        found = fitted(model.set_params(device=device), X, weights)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    assert types & {torch.float32, torch.float64} == {torch.float32}
    assert not said


def test_float32_keeps_the_digits_of_rows_far_from_the_origin(device, monkeypatch, rng):
    monkeypatch.setattr(hardware, "has_doubles", lambda _: False)
    X = 1e9 + rng.normal(size=(600, 2)) + 300 * (np.arange(600) % 2)[:, None]
    means = [X[::2].mean(axis=0) - 1e9, X[1::2].mean(axis=0) - 1e9]
    mixture = GaussianMixture(2, means_init=X[:2], device=device).fit(X)
    assert_allclose(mixture.means_ - 1e9, means, atol=1e-4)
    assert_allclose(mixture.covariances_[0], np.cov(X[::2].T, bias=True), atol=1e-4)
    centres = BregmanKMeans(2, init=X[:2], device=device).fit(X).cluster_centers_
    assert_allclose(centres - 1e9, means, atol=1e-4)
    with pytest.raises(ValueError, match="only float32"):
        mixture.fit(X * 1e20)


@pytest.mark.parametrize("family", ["poisson", "beta", "regression"])
def test_what_float32_would_spoil_is_left_to_the_host(family, device, monkeypatch, rng):
    monkeypatch.setattr(hardware, "has_doubles", lambda _: False)
    X = rng.beta(2, 0.2, (300, 1)).clip(max=1 - 1e-12)
    given = {"poisson": [rng.poisson(1e6, (300, 1))], "beta": [X]}.get(family, [X, 1e7 + X[:, 0]])
    given[-1] = given[-1] + (family == "regression") * rng.normal(size=given[-1].shape)
    model = MixtureRegressor(1) if family == "regression" else MixtureModel(1, family)
    expected = model.fit(*given).log_likelihood_
    with pytest.warns(HostWarning, match="float32"):
        assert model.set_params(device=device).fit(*given).log_likelihood_ == pytest.approx(
            expected
        )


def test_arrays_of_rare_layouts(device, rng):
    X = rng.normal(size=(300, 1))
    for given in X.astype(">f8"), X.astype(np.longdouble), X[:, ::-1]:
        assert GaussianMixture(device=device).fit(given).score(given) == pytest.approx(
            stats.norm.logpdf(X, X.mean(), X.std()).mean()
        )


def test_float32_gradients_and_errors(tensor, rng, monkeypatch):
    X = rng.normal(1e4, 1, size=(3000, 2)).astype("f4")
    model = GaussianMixture().fit(tensor(X).requires_grad_())
    assert_allclose(model.covariances_[0], np.cov(X.T.astype(float), bias=True), rtol=1e-9)
    gamma = MixtureModel(1, "gamma").fit(X := X - 9990)
    X[2500, 1] = -1
    monkeypatch.setattr(hardware.Hardware, "entries", 2000)
    for method in gamma.predict, gamma.fit, BregmanKMeans(2, "kl").fit:
        with pytest.raises(ValueError, match="row 2500, column 1"):
            method(tensor(X))


@pytest.mark.parametrize(("name", "words"), [("cuda:99", "is absent"), ("gpu", "such as 'cuda'")])
def test_a_device_that_is_not_there(name, words, rng):
    for model in GaussianMixture(device=name), BregmanKMeans(2, device=name):
        with pytest.raises(ValueError, match=words):
            model.fit(rng.normal(size=(20, 2)))


@pytest.mark.parametrize("name", ["squared_euclidean", "jensen_shannon"])
def test_a_small_tensor_gets_the_fit_of_an_array(name, tensor, said):
    X, model = k_means()[1][:150], BregmanKMeans(3, name, random_state=0)
    labels, steps = model.fit(X).labels_, model.n_iter_
    assert model.fit(tensor(X)).n_iter_ == steps
    assert model.labels_.dtype is torch.int64
    assert_array_equal(model.labels_.cpu(), labels)


def test_k_mle_takes_a_large_tensor_to_the_host(tensor, said):
    X, model = case("full")[1], MixtureModel(2, algorithm="kmle", n_init=1, random_state=0)
    assert_allclose(model.fit(tensor(X)).weights_, model.fit(X).weights_)
    assert said


def test_a_saved_model_needs_no_device(device, tmp_path):
    model, X, _ = k_means()
    with pytest.warns(ConvergenceWarning):
        save(model.set_params(device=device).fit(X), tmp_path / "model")
    opened = load(tmp_path / "model")
    assert opened.device is None
    assert_array_equal(opened.predict(X), model.labels_)
