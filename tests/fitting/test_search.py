"""What the default fit finds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from members import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

from dualflat import CollapseWarning, GaussianMixture, Mixture, MixtureModel, families


def classic(data, name):
    return np.loadtxt(data / "classic" / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.parametrize("seed", range(3))
class TestPublishedFits:
    def test_old_faithful(self, data, seed):
        X = classic(data, "faithful")
        model = GaussianMixture(2, random_state=seed).fit(X)
        assert 272 * model.score(X) == pytest.approx(-1130.263960, abs=1e-5)
        assert_allclose(model.means_, [[4.289662, 79.968115], [2.036388, 54.478516]], rtol=1e-6)

    def test_old_faithful_waiting_times(self, data, seed):
        x = classic(data, "faithful")[:, 1:]
        tied = GaussianMixture(2, covariance_type="tied", random_state=seed).fit(x)
        assert tied.covariances_.item() ** 0.5 == pytest.approx(5.869091)
        free = MixtureModel(2, "normal", random_state=seed).fit(x)
        assert 272 * free.score(x) == pytest.approx(-1034.001750, abs=1e-5)

    def test_galaxies(self, data, seed):
        x = classic(data, "galaxies") / 1000
        model = MixtureModel(3, random_state=seed).fit(x)
        assert 82 * model.score(x) == pytest.approx(-203.179228, abs=1e-5)
        assert np.bincount(model.predict(x)).tolist() == [7, 72, 3]

    def test_london_death_notices(self, data, seed):
        deaths, days = classic(data, "london_deaths").T
        model = MixtureModel(2, "poisson", random_state=seed).fit(
            deaths[:, None], sample_weight=days
        )
        assert model.mixture_.weights[1] == pytest.approx(0.640115, abs=2e-5)
        assert_allclose(model.mixture_.components.mean(), [1.256095, 2.663404], atol=5e-5)


@pytest.mark.long_unless("^0$")
@pytest.mark.parametrize("seed", range(10))
def test_classic3(data, seed):
    X = sparse.load_npz(data / "text" / "classic3_counts.npz")
    labels = (data / "text" / "classic3_labels.txt").read_text().split()
    found = MixtureModel(3, "multinomial", random_state=seed).fit_predict(X)
    assert adjusted_rand_score(labels, found) >= 0.97


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("reg_covar", ["auto", 1e-6])
def test_collapse_does_not_win_on_iris(seed, reg_covar):
    # Likelier optima exist: one on 29 tied petal widths, and one on six nearly coplanar rows.
    X = load_iris().data
    model = GaussianMixture(3, reg_covar=reg_covar, random_state=seed).fit(X)
    assert 150 * model.score(X) == pytest.approx(-180.1855, abs=1e-3)


@pytest.mark.parametrize("n_init", ["auto", 20])
def test_collapse_does_not_win_on_duplicated_rows(n_init, rng):
    X, _ = blobs(rng, 400, 2, 2)
    X[:12] = X[0]
    assert not GaussianMixture(3, n_init=n_init, random_state=0).fit(X).collapsed_.any()


def test_finds_groups_beside_a_wide_noise_column(rng):
    labels = np.arange(400) % 2
    X = rng.normal(size=(400, 2)) * [1000, 1] + np.outer(labels, [0, 10])
    assert adjusted_rand_score(labels, GaussianMixture(2, random_state=0).fit_predict(X)) == 1


def test_finds_long_parallel_groups(rng):
    labels = np.arange(900) % 3
    X = (rng.normal(size=(900, 2)) * [100, 1] + np.outer(labels, [0, 10])) @ [[1, 1], [-1, 1]]
    assert adjusted_rand_score(labels, GaussianMixture(3, random_state=0).fit_predict(X)) > 0.99


def test_finds_a_rare_distant_group_that_a_sample_would_miss(rng):
    X, labels = blobs(rng, 200_000, 2, 2, spread=20)
    X[:12], labels[:12] = 5000 + rng.normal(size=(12, 2)), 2
    assert adjusted_rand_score(labels, GaussianMixture(3, random_state=0).fit_predict(X)) == 1


def test_finds_many_groups(rng):
    X, labels = blobs(rng, 3000, 4, 25, spread=12)
    assert adjusted_rand_score(labels, GaussianMixture(25, random_state=0).fit_predict(X)) > 0.99


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(["full", "tied", "diag", "spherical"]), st.booleans())
def test_units_and_origins_do_not_change_labels(seed, form, wine):
    X, rng = load_wine().data if wine else load_iris().data, np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-6, 6, 1 if form == "spherical" else X.shape[1])
    model = GaussianMixture(3, covariance_type=form, random_state=seed)
    moved = (X + rng.normal(0, 1000, X.shape[1])) * scale
    assert_array_equal(model.fit_predict(X), model.fit_predict(moved))


@pytest.mark.parametrize("family", ["gamma", "rayleigh"])
def test_units_do_not_change_labels_of_positive_data(family, rng):
    X = rng.gamma(6, size=(300, 2)) * np.array([1, 3, 9])[np.arange(300) % 3, None]
    model = MixtureModel(3, family, random_state=0)
    assert_array_equal(model.fit_predict(X), model.fit_predict(X * [1e-9, 1e7]))


@pytest.mark.parametrize("d", [1, 3, 30])
@pytest.mark.parametrize("family", ["poisson", "rayleigh", "gamma"])
def test_finds_groups_whose_scales_differ_by_orders_of_magnitude(family, d, rng):
    labels = np.arange(800) % 4
    scale = np.array([3, 3e2, 3e4, 3e6])[labels, None] * np.ones(d)
    X = {"poisson": rng.poisson, "rayleigh": rng.rayleigh, "gamma": lambda s: rng.gamma(5, s)}[
        family
    ](scale)
    assert (
        adjusted_rand_score(labels, MixtureModel(4, family, random_state=0).fit_predict(X)) > 0.98
    )


@pytest.mark.parametrize("init_params", ["auto", "kmeans"])
@pytest.mark.parametrize("far", [1e8, 999999999, 1e12])
def test_one_distant_row_leaves_the_groups_alone(far, init_params, rng):
    labels = np.append(np.arange(300) % 3, 3)
    X = rng.normal(size=(301, 2)) + np.array([[0, 0], [10, 0], [0, 10], [far, far]])[labels]
    with pytest.warns(CollapseWarning, match=r"\[3\] collapsed onto"):
        found = GaussianMixture(4, init_params=init_params, random_state=0).fit_predict(X)
    assert adjusted_rand_score(labels, found) == 1


@pytest.mark.parametrize("gap", [1e7, 1e10])
def test_finds_groups_within_distant_groups(gap, rng):
    labels = np.arange(600) % 6
    X = (
        rng.normal(size=(600, 2))
        + np.array([[0, 0], [10, 0], [0, 10]])[labels % 3]
        + gap * (labels > 2)[:, None]
    )
    assert adjusted_rand_score(labels, GaussianMixture(6, random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 25])
def test_a_collapse_late_in_a_run_does_not_win(data, seed):
    assert (
        not GaussianMixture(6, random_state=seed)
        .fit(classic(data, "faithful")[:, 1:])
        .collapsed_.any()
    )


@pytest.mark.parametrize(
    ("k", "bic", "kappas"),
    [(2, -200.3364, [17.9587, 114.7197]), (3, -211.5490, [62.9093, 83.2556, 181.2080])],
)
@pytest.mark.parametrize("seed", range(3))
def test_household_spending(data, k, bic, kappas, seed):
    X = np.loadtxt(data / "classic" / "household.csv", delimiter=",", skiprows=1, usecols=(0, 1, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    model = MixtureModel(k, "von_mises_fisher", random_state=seed).fit(X)
    assert model.bic(X) - 80 * np.log(4 * np.pi) == pytest.approx(bic, abs=1e-4)
    assert_allclose(np.sort(model.mixture_.components.params["concentration"]), kappas, rtol=1e-5)


def test_saxony_families(data):
    boys, counts = classic(data, "saxony").T
    model = MixtureModel(2, families.Binomial(12), random_state=0).fit(
        boys[:, None], sample_weight=counts
    )
    assert counts @ model.score_samples(boys[:, None]) == pytest.approx(-12492.406222, abs=1e-4)
    assert_allclose(model.mixture_.components.params["p"], [0.481430, 0.616400], atol=1e-3)


def test_directions_of_sparse_text(data):
    X = TfidfTransformer().fit_transform(sparse.load_npz(data / "text" / "classic3_counts.npz"))
    labels = (data / "text" / "classic3_labels.txt").read_text().split()
    parts = [
        families.VonMisesFisher().fit(X[np.array(labels) == name]).natural for name in set(labels)
    ]
    truth = Mixture([1, 1, 1], families.VonMisesFisher().from_natural(parts))
    assert adjusted_rand_score(labels, truth.predict(X)) > 0.93
    assert (
        MixtureModel(3, "von_mises_fisher", random_state=0).fit(X).score(X) > truth.logpdf(X).mean()
    )


@pytest.mark.parametrize("seed", range(6))
def test_spare_components_do_not_collapse_their_way_to_the_best_bic(seed):
    assert not GaussianMixture(8, random_state=seed).fit(load_iris().data).collapsed_.any()


@pytest.mark.long_unless("-0$")
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("sizes", "d"),
    [((40, 40, 40), 50), ((100, 100, 20), 30), ((500, 500, 8), 10), ((20, 30, 25), 200)],
)
def test_a_clear_group_is_found_though_it_has_fewer_rows_than_columns(sizes, d, seed):
    rng, labels = np.random.default_rng(seed), np.repeat(range(3), sizes)
    X = rng.normal(size=(len(labels), d)) + 5 * rng.normal(size=(3, d))[labels]
    assert adjusted_rand_score(labels, GaussianMixture(3, random_state=seed).fit_predict(X)) == 1
