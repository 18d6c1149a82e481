"""Triton's kernels against plain float64. With no GPU they run in its interpreter."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.spatial.distance import cdist
from source_cases import assert_same, case, fitted, k_means

from dualflat import BregmanKMeans, BregmanNeighbors, Mixture, MixtureModel, families
from dualflat.device.hardware import Hardware

pytest.importorskip("triton")
from dualflat.device.fused import screen, sweep

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning:triton"),  # it computes masked entries too
]


@pytest.fixture(autouse=True)
def launched(device, monkeypatch):
    """The names of the kernels, as they are launched."""
    names, kind = [], type(screen._least_two)
    monkeypatch.setattr(Hardware, "entries", 1 << 20)
    monkeypatch.setenv("DUALFLAT_KERNELS", "triton")

    def run(self, *args, original=kind.run, **options):
        names.append(self.fn.__name__)
        return original(self, *args, **options)

    monkeypatch.setattr(kind, "run", run)
    return names


@pytest.mark.parametrize("name", ["full", "gamma"])
def test_the_sweep_takes_the_steps_of_the_host(name, device, launched):
    model, X, weights = case(name, has_weights=True)
    X, weights = X[:301], weights[:301]
    expected = fitted(model.set_params(max_iter=2), X, weights)
    assert_same(fitted(model.set_params(device=device), X, weights), expected)
    assert set(launched) == {"_scores", "_table_sums"}


def test_a_far_row_keeps_its_weight_and_a_far_component_gets_none(device, rng):
    X, weights = np.append(rng.normal(size=99), -1e6)[:, None], np.append(np.ones(99), 1e-3)
    start = Mixture([0.5, 0.5], families.Gaussian("diag").at(mean=[[0], [20]], cov=[[1], [1]]))
    model = MixtureModel(init=start, max_iter=1, tol=0, device=device)
    fitted(model, X, weights)
    assert model.mixture_.weights[1] == 0
    mean = model.mixture_.components.mean()[0, 0]
    assert mean == pytest.approx(np.average(X[:, 0], weights=weights), rel=1e-12)


@pytest.mark.parametrize(("spread", "kernel"), [(6, "_pair_sums"), (0.2, "_table_sums")])
def test_many_components_against_scipy(spread, kernel, device, launched, rng, monkeypatch):
    monkeypatch.setattr(sweep, "_FEWEST_SCREENED", 64)
    k, d = 70, 17
    means, sd = rng.normal(size=(k, d)) * spread, rng.uniform(0.8, 1.2, (k, d))
    means[1::2] = means[::2] + 1  # so that rows are shared
    X, weights = means[np.arange(141) % k] + rng.normal(size=(141, d)), rng.random(141)
    start = Mixture(np.full(k, 1 / k), families.Gaussian("diag").at(mean=means, cov=sd**2))
    logs = stats.norm.logpdf(X[:, None], means, sd).sum(axis=2) - np.log(k)
    shares = special.softmax(logs, axis=1) * weights[:, None]
    model = MixtureModel(init=start, max_iter=1, tol=0, device=device)
    fitted(model, X, weights)
    likelihood = np.average(special.logsumexp(logs, axis=1), weights=weights)
    assert model.objective_trace_[0] == pytest.approx(likelihood, rel=1e-11)
    assert_allclose(model.mixture_.weights, shares.sum(axis=0) / weights.sum(), 1e-9)
    assert_allclose(model.mixture_.components.mean(), (shares / shares.sum(0)).T @ X, 1e-9)
    assert kernel in launched


@pytest.mark.parametrize("width", [3, 130])
@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_hold_at_any_scale(width, seed, tensor):
    rng = np.random.default_rng(seed)
    t, s = (rng.normal(size=(n, width)) * 10 ** rng.uniform(-9, 4, (n, 1)) for n in (100, 70))
    t *= 10 ** rng.uniform(-6, 0, width)
    bias = rng.normal(size=70) * 10 ** rng.uniform(-6, 2, 70)
    scores, (t, s) = bias + t @ s.T, map(tensor, (t, s))
    centres = screen.halved_centres(s, s.norm(dim=1), tensor(bias))
    found = screen.lists(screen.halved(t, t.norm(dim=1)), centres, 2, 1 << 20)
    listed, lower, upper, beyond = (own.cpu().numpy() for own in found)
    own = np.take_along_axis(scores, listed, 1)
    assert ((lower <= own) & (own <= upper)).all()
    np.put_along_axis(scores, listed, np.inf, 1)
    assert (beyond <= scores).all()


def test_labels_are_exact_where_float16_cannot_tell(device, tensor, launched, rng):
    centres = 1e3 + rng.normal(size=(70, 5))
    pairs = centres[rng.integers(70, size=(2, 200))]
    between = pairs[0] + (0.5 + 1e-6 * rng.normal(size=(200, 1))) * (pairs[1] - pairs[0])
    X = np.vstack([between, [[1e30] + [0] * 4], centres])
    model = BregmanKMeans(70, init=centres, max_iter=1).fit(centres)
    labels = model.predict(tensor(X)).cpu()
    assert_array_equal(labels[:200], cdist(between, centres).argmin(axis=1))
    assert_array_equal(labels, model.predict(X))
    assert launched


def test_k_means_under_kl(device, launched):
    model, X, weights = k_means("kl")
    expected = fitted(model, X[:300], weights[:300])
    assert_same(fitted(model.set_params(device=device), X[:300], weights[:300]), expected)
    assert set(launched) == {"_least_two", "_pair_sums"}


@pytest.mark.long_if("left")
@pytest.mark.parametrize("side", ["right", "left"])
def test_neighbours_against_scipy(side, device, launched, rng, monkeypatch):
    monkeypatch.setattr(screen, "_CENTRES", 16)
    stored, queries = (rng.dirichlet(np.ones(20), n) for n in (1500, 40))
    stored[700:703] = queries[0]
    pair = (queries[:, None], stored) if side == "right" else (stored, queries[:, None])
    table = special.rel_entr(*pair).sum(axis=2)
    values, rows = (
        BregmanNeighbors(3, "kl", side=side, device=device).fit(stored).kneighbors(queries)
    )
    assert_array_equal(rows, table.argsort(axis=1, kind="stable")[:, :3])
    assert_allclose(values, np.sort(table)[:, :3], atol=1e-14)
    assert launched


def test_sums_repeat_to_the_last_bit(tensor, rng):
    n = 200_000 if torch.cuda.is_available() else 150
    model, X = BregmanKMeans(3, max_iter=2, tol=0, random_state=0), tensor(rng.normal(size=(n, 4)))
    assert_array_equal(model.fit(X).cluster_centers_, model.fit(X).cluster_centers_)
