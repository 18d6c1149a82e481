import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from members import blobs
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualflat import (
    BayesianGaussianMixture,
    CollapseWarning,
    GaussianMixture,
    Mixture,
    MixtureModel,
    families,
)

FORMS = ["full", "tied", "diag", "spherical"]


def column(*values, dtype=float):
    return np.array(values, dtype=dtype)[:, None]


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        MixtureModel(),
        MixtureModel(2),
        GaussianMixture(),
        GaussianMixture(2, covariance_type="diag"),
        GaussianMixture(covariance_type="pooled"),
        GaussianMixture(covariance_type="VEV"),
        BayesianGaussianMixture(),
    ],
    # As for KMeans: weights and repeated rows draw different seeds.
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{kind}_data": "random seeding"
        for kind in ("dense", "sparse")
        if model.n_components == 2
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "x",
    [
        1e9 + column(-1, 0, 1),
        column(9998, 9999, 10000, dtype=np.float32),
        column(1, 2, 3, dtype=np.uint8),
    ],
)
def test_variance_far_from_the_origin(x, form):
    assert GaussianMixture(covariance_type=form).fit(x).covariances_.item() == pytest.approx(2 / 3)


def test_tiny_units():
    x = 1e-4 * column(-1.1, -1, -0.9, 0.9, 1, 1.1)
    assert_allclose(GaussianMixture(2, random_state=0).fit(x).means_, [[-1e-4], [1e-4]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [1, 3])
def test_clusters_far_apart_keep_their_own_variance(d, form, rng):
    near, far = rng.normal(size=(300, d)), rng.normal(size=(300, d)) + 1e8
    model = GaussianMixture(2, covariance_type=form, random_state=0).fit(np.vstack([near, far]))
    expected = np.array([near.var(axis=0), far.var(axis=0)])
    if form in ("tied", "spherical"):
        expected = np.broadcast_to(expected.mean(int(form != "tied"), keepdims=True), (2, d))
    assert_allclose(model.mixture_.components.var(), expected, rtol=1e-7)


def test_a_tight_cluster_beside_a_wide_one(rng):
    tight, wide = rng.normal(0, 1e-6, 20), rng.normal(1e4, 1e3, 500)
    model = GaussianMixture(2, random_state=0).fit(column(*tight, *wide))
    assert_allclose(model.covariances_.ravel(), [tight.var(), wide.var()], rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_ties_give_word_of_a_collapse(family):
    x = column(*[1.000001] * 28, 0.5, 0.1 if family == "gamma" else -0.4)
    with pytest.warns(CollapseWarning, match="tied values"):
        model = MixtureModel(2, family, random_state=0).fit(x)
    assert model.collapsed_.any()
    assert np.isfinite(model.score_samples(x)).all()


@pytest.mark.parametrize("algorithm", ["em", "kmle", "hartigan"])
@pytest.mark.parametrize("kind", ["wide", "constant", "repeated", "identical"])
def test_singular_data_get_a_finite_fit(kind, algorithm, rng):
    X = rng.normal(size=(100, 99 if kind == "wide" else 3))
    X[:, 0] = {"constant": 0.1, "repeated": X[:, 1]}.get(kind, X[:, 0])
    X = X[[0] * 100] if kind == "identical" else X
    with pytest.warns(CollapseWarning):
        model = MixtureModel(2, algorithm=algorithm, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X + 0.1)).all()


def test_counts_as_weights_give_the_bic_of_the_expanded_data():
    centres, counts = column(0, 1, 2, 3, 9, 10, 11), np.array([4, 9, 8, 3, 5, 9, 4])
    expanded = centres.repeat(counts, axis=0)
    binned = MixtureModel(2, random_state=0).fit(centres, sample_weight=counts)
    expected = MixtureModel(2, random_state=0).fit(expanded).bic(expanded)
    assert binned.bic(centres, counts) == pytest.approx(expected)


def test_rescaling_fractional_weights_changes_no_criterion(rng):
    X, w = rng.normal(size=(50, 2)), rng.random(50)
    model = MixtureModel().fit(X, sample_weight=w)
    assert model.bic(X, w) == pytest.approx(model.bic(X, w / 1000))


def test_rows_of_weight_zero_count_for_nothing():
    model = MixtureModel(1, "gamma").fit(column(0, 1, 2, 4), sample_weight=[0, 1, 1, 1])
    assert model.mixture_.components.params["shape"] == pytest.approx([3.401201])


@pytest.mark.parametrize("family", ["poisson", "multinomial", "normal"])
@pytest.mark.parametrize("algorithm", ["em", "hartigan"])
def test_sparse_rows_equal_dense_ones(family, algorithm, rng):
    X = rng.poisson(rng.uniform(0.3, 3, (2, 12))[np.arange(200) % 2])
    model = MixtureModel(2, family, algorithm=algorithm, random_state=0)
    dense = model.fit(X).score_samples(X)
    assert_allclose(model.fit(sparse.csc_matrix(X)).score_samples(sparse.coo_array(X)), dense, 1e-6)


def test_a_count_unseen_in_fitting_is_not_impossible():
    for family in ("poisson", "multinomial"):
        assert np.isfinite(MixtureModel(1, family).fit([[3, 0], [2, 0]]).score([[0, 5]]))


def test_components_come_in_a_stable_order(rng):
    X = rng.normal(size=(600, 2)) + np.repeat([[30, 0], [0, 0], [15, 0]], [100, 200, 300], axis=0)
    for seed in range(4):
        model = GaussianMixture(3, random_state=seed)
        assert_allclose(model.fit(X).weights_, [1 / 2, 1 / 3, 1 / 6])
        assert_allclose(model.fit(X[:, :1]).weights_, [1 / 3, 1 / 2, 1 / 6])


def test_a_start_keeps_its_order_and_an_empty_component_is_reported(rng):
    start = Mixture([1, 1, 1], families.Normal().at(mean=[9, 1e4, 0], sd=1))
    with pytest.warns(CollapseWarning, match=r"\[1\] collapsed to weight 0"):
        model = MixtureModel(init=start).fit(column(*rng.normal(0, 1, 60), *rng.normal(9, 1, 40)))
    assert_allclose(model.mixture_.weights, [0.4, 0, 0.6], atol=1e-6)


def fitted(X, n_jobs=None):
    return MixtureModel(5, random_state=0, n_jobs=n_jobs).fit(X).mixture_


@pytest.mark.long
def test_threads_and_workers_never_change_the_result(rng):
    X, _ = blobs(rng, 40_000, 10, 5, spread=1)
    expected = fitted(X, 1)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fitted, [X] * 3, [2, 3, None])) == [expected] * 3
    jobs = [joblib.delayed(MixtureModel(5, random_state=0).fit)(X)] * 2
    assert [model.mixture_ for model in joblib.Parallel(2)(jobs)] == [expected] * 2


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_stops_a_fit_and_keeps_the_last_one(rng, interruptible):
    X, _ = blobs(rng, 50_000, 4, 3)
    model = MixtureModel(3, n_init=1, random_state=0).fit(X)
    before, start = model.mixture_, time.monotonic()
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_init=2, tol=0, max_iter=10**5).fit(X)
    assert time.monotonic() - start < 20  # the whole fit would take minutes
    assert model.mixture_ is before


def test_verbose_shows_progress_on_standard_error(capsys, rng):
    MixtureModel(2, verbose=1, random_state=0).fit(blobs(rng, 100, 2, 2)[0])
    printed = capsys.readouterr()
    assert "converged" in printed.err
    assert not printed.out


def test_input_is_not_modified(rng):
    X = sparse.csr_array(([1, 2, 3], [1, 1, 0], [0, 2, 3]), shape=(2, 2))  # has a duplicate entry
    assert_allclose(MixtureModel(1, "poisson").fit(X).mixture_.mean(), [1.5, 1.5])
    assert X.data.tolist() == [1, 2, 3]


DOSES = pd.DataFrame({"age": [30, 40, 50], "dose": [1.0, 0, 2]})
GRID = np.arange(12.0).reshape(6, 2) ** 2


@pytest.mark.parametrize(
    ("model", "X", "weights", "message"),
    [
        (MixtureModel(2), np.ones((1, 55)), None, "one row"),
        (MixtureModel(), GRID, [1, 2], "length 2.* 6 rows"),
        (MixtureModel(), GRID, [1, 1, -1, 1, 1, 1], r"sample_weight\[2\] is -1"),
        (MixtureModel(2), GRID, [1, 0, 0, 0, 0, 0], "one row of weight above 0"),
        (
            MixtureModel(1, "gamma"),
            DOSES,
            None,
            "gamma needs values above 0; row 1, column 'dose' of X is 0",
        ),
        (
            MixtureModel(1, "poisson"),
            [[1], [2.5]],
            None,
            "whole numbers.*row 1, column 0 of X is 2.5",
        ),
        (MixtureModel(1, families.Multinomial(3)), [[1, 2], [2, 2]], None, "sum to 3; row 1"),
        (
            MixtureModel(),
            DOSES.assign(dose=[None, np.inf, 2]),
            None,
            "row 1, column 'dose' of X is inf",
        ),
        (
            MixtureModel(),
            DOSES.assign(dose=[1, "low", "high"]),
            None,
            "row 1, column 'dose' of X is 'low'",
        ),
        (MixtureModel(), [[1.0], [1e200]], None, "at most 1e100"),
        (MixtureModel(), np.ma.masked_equal(GRID, 4), None, "masked"),
        (MixtureModel(), [1, 2, 3], None, "reshape"),
        (MixtureModel(), np.eye(2, 500_000), None, "GB.*diagonal"),
        (MixtureModel(), sparse.eye_array(5), None, "sparse.*toarray"),
        (MixtureModel(0), GRID, None, "n_components must be"),
        (MixtureModel(algorithm="lloyd"), GRID, None, "algorithm must be one of"),
        (MixtureModel(tol=-1), GRID, None, "tol must be"),
        (
            MixtureModel(init=Mixture([1], families.Poisson().at(rate=[0]))),
            [[0], [1]],
            None,
            "row 1.* 0",
        ),
        (
            MixtureModel(2, init=Mixture([1], families.Poisson().at(rate=[1]))),
            [[0], [1]],
            None,
            "1 comp",
        ),
    ],
)
def test_bad_input(model, X, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, sample_weight=weights)


def test_a_distant_row_of_weight_zero_counts_for_nothing(rng):
    x, w = np.append(1e60, rng.normal(size=99)), np.append(0, rng.random(99))
    found = GaussianMixture().fit(x[:, None], sample_weight=w).covariances_.item()
    assert found == pytest.approx(np.cov(x[1:], aweights=w[1:], bias=True))


def test_equal_generators_give_equal_fits(rng):
    X, _ = blobs(rng, 200, 2, 5, spread=1)
    seeds = (np.random.Generator(np.random.Philox(key=1)) for _ in range(2))
    first, second = (MixtureModel(4, random_state=seed).fit(X).mixture_ for seed in seeds)
    assert first == second


@pytest.mark.parametrize("family", ["gaussian", "rayleigh"])
def test_values_too_small_to_square_are_refused(family):
    with pytest.raises(ValueError, match="units"):
        MixtureModel(2, family).fit(1e-150 * column(1, 2, 5, 6))


def test_a_start_must_be_of_the_family_that_is_fitted(rng):
    model = GaussianMixture(2, warm_start=True, random_state=0).fit(blobs(rng, 100, 3, 2)[0])
    with pytest.raises(
        ValueError, match=r"start is a mixture of .*full.* but the fit is of .*diag"
    ):
        model.set_params(covariance_type="diag").fit(blobs(rng, 100, 3, 2)[0])


def test_bernoulli_patterns():
    model = MixtureModel(2, "bernoulli", random_state=0).fit([[1, 1, 0]] * 6 + [[0, 0, 1]] * 4)
    assert_allclose(model.mixture_.weights, [0.6, 0.4])
    assert np.isfinite(model.score([[1, 0, 1]]))


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_an_all_zero_row_has_no_direction(store):
    with pytest.raises(ValueError, match="length 1; row 1 of X"):
        MixtureModel(1, "von_mises_fisher").fit(store([[1.0, 0], [0, 0], [0, 1]]))


def test_a_product_keeps_the_digits_of_each_factor(rng):
    labels = np.arange(600) % 2
    frame = pd.DataFrame(
        {
            "time": 1e9 * (1 + labels) + rng.normal(size=600),
            "visits": rng.negative_binomial(3, np.where(labels, 0.5, 0.1)),
            "region": rng.integers(0, 4, 600),
            "smoker": rng.random(600) < 0.3,
        }
    )
    family = families.Product(["normal", "negative_binomial", "categorical", "bernoulli"])
    model = MixtureModel(2, family, random_state=0).fit(frame)
    assert_allclose(
        model.mixture_.components.var()[:, 0], frame.groupby(labels)["time"].var(ddof=0), 1e-6
    )
    assert model.mixture_.n_parameters == 1 + 2 * (2 + 2 + 3 + 1)
    with pytest.raises(
        ValueError, match=r"negative_binomial needs .* row 0, column 'visits' of X is -1"
    ):
        model.fit(frame.assign(visits=-1))
