"""What reaches the host does not grow with the rows, or else says so."""

import gc
import weakref

import numpy as np
import pytest
from scipy import sparse
from source_cases import case, fitted, k_means

from dualflat import BregmanKMeans, GaussianMixture, HostWarning, MixtureModel, MixtureRegressor
from dualflat.device.array import DeviceArray
from dualflat.device.hardware import Hardware

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def _one_block(device, monkeypatch):
    monkeypatch.setattr(Hardware, "entries", 1 << 22)
    monkeypatch.setattr(Hardware, "copied_entries", 1 << 22)


def _job(name):
    if name == "k-means":
        return k_means("kl")[:2]
    if name == "seeded k-means":
        return BregmanKMeans(2, max_iter=4, tol=0, random_state=0), k_means()[1]
    if name == "background":
        settings = {"n_init": 1, "max_iter": 5, "tol": 0, "random_state": 0}
        return MixtureModel(2, "gaussian", background=True, **settings), case("full")[1]
    return case(*{"missing": ("t", True)}.get(name, [name]))[:2]


@pytest.mark.parametrize(
    "name", ["full", "poisson", "missing", "background", "k-means", "seeded k-means"]
)
def test_a_fit_to_a_tensor_moves_only_a_sample_and_sums(name, tensor, downloaded, rng):
    model, X = _job(name)
    X = tensor(np.tile(X, (40, 1)) * (1 if name == "poisson" else rng.uniform(1, 1.1, (36_000, 3))))
    fitted(model, X, tensor(np.ones(len(X))))
    assert 0 < sum(downloaded) < len(X)  # less than a byte for each row


def test_an_iteration_of_a_regression_moves_only_sums(device, downloaded, rng):
    X, sizes = rng.normal(size=(20_000, 2)), []
    y = rng.poisson(np.exp(X[:, 0] * rng.choice([-1, 1], len(X))))
    for steps in 2, 6:
        settings = {"n_init": 1, "max_iter": steps, "tol": 0, "random_state": 0, "device": device}
        MixtureRegressor(2, "poisson", **settings).fit(X, y)
        sizes.append(sum(downloaded))
        downloaded.clear()
    assert 0 < (sizes[1] - sizes[0]) / 4 < 1000


def test_work_on_the_host_is_told_of_once(device, tensor):
    model, X, _ = case("negative binomial")
    clusters = BregmanKMeans(2, "jensen_shannon", n_init=2)
    jobs = (
        (model, tensor(X)),
        (model, X),
        (clusters, X + 1),
        (BregmanKMeans(2), sparse.csr_array(X)),
    )
    for estimator, given in jobs:
        with pytest.warns(HostWarning, match="on the host") as caught:
            estimator.set_params(device=device).fit(given)
        assert [own.category for own in caught].count(HostWarning) == 1


def test_one_warning_serves_all_the_chunks(device):
    model, X, _ = case("negative binomial")
    model.fit(X).set_params(device=device)
    with pytest.warns(HostWarning) as caught:
        list(model.predict(np.array_split(X, 3)))
    assert len(caught) == 1


@pytest.mark.parametrize("name", ["full", "k-means"])
def test_the_device_is_freed_without_a_collection(name, device, tensor, monkeypatch):
    (model, X), blocks, original = _job(name), [], DeviceArray.__init__

    def watched(self, values, *more):
        blocks.extend([weakref.ref(values)] * (values.numel() >= X.size))
        original(self, values, *more)

    monkeypatch.setattr(DeviceArray, "__init__", watched)
    gc.disable()
    try:
        for given in X, tensor(X):
            model.set_params(device=device).fit(given).predict(given)
        assert blocks
        assert not any(block() is not None for block in blocks)
    finally:
        gc.enable()


def test_dask_is_refused(device):
    array = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="give no device"):
        GaussianMixture(device=device).fit(array.from_array(case("full")[1]))
