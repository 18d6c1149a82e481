import numpy as np
import pytest
from brute_force import AWKWARD, SIDES, awkward, brute
from generators import BURG, every_generator, points
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualflat import BregmanKMeans, centroid


def assert_fixed_point(x, kind, side="right", k=5, **options):
    model = BregmanKMeans(k, kind, side=side, divergence_params=options, tol=0, random_state=0).fit(
        x
    )
    options_of_table = {name: value for name, value in options.items() if name != "simplex"}
    table = brute(x, model.cluster_centers_, kind, side, **options_of_table)
    assert_array_equal(model.labels_, table.argmin(axis=1))
    assert_array_equal(model.predict(x), model.labels_)
    assert_allclose(model.transform(x), table, 1e-8, 1e-12 * table.max())
    assert model.inertia_ == pytest.approx(table.min(axis=1).sum()) == -model.score(x)
    for label, centre in enumerate(model.cluster_centers_):
        assert_allclose(
            centre,
            centroid(x[model.labels_ == label], kind, side, **options),
            1e-7,
            1e-9 * abs(centre).max(),
        )


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [BregmanKMeans(), BregmanKMeans(3, side="symmetric")],
    # As for KMeans: weights and repeated rows draw different seeds.
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{kind}_data": "random seeding"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_small_cases():
    assert BregmanKMeans(1, "kl").fit([[1], [4]]).cluster_centers_.item() == 2.5
    assert BregmanKMeans(1, "kl", side="left").fit([[1], [4]]).cluster_centers_.item() == 2
    centres = [[0.01, 0.99], [0.25, 0.75]]
    for kind, label in (("kl", 1), ("squared_euclidean", 0)):
        assert BregmanKMeans(2, kind, init=centres).fit(centres).predict([[0.1, 0.9]]) == label
    x = np.array([[0.01], [0.012], [1], [1.3], [100], [140]])
    model = BregmanKMeans(3, BURG, random_state=0).fit(x)
    assert_allclose(model.cluster_centers_[model.labels_].ravel(), np.repeat([0.011, 1.15, 120], 2))


@given(st.integers(0, 10**6))
def test_it_follows_scikit_learn_from_the_same_start(seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(3000, 1 + seed % 20)), rng.random(3000)
    settings = {"n_clusters": 7, "init": x[:7], "tol": 0, "n_init": 1}
    ours, theirs = (
        make(**settings).fit(x, sample_weight=weights) for make in (BregmanKMeans, KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.long_if("symmetric-(Custom|VonNeumann)")
@every_generator
@pytest.mark.parametrize("side", SIDES)
def test_every_generator(g, side):
    assert_fixed_point(
        points(g, 600 if hasattr(g, "term") else 200, 0), g, side, k=3 if side == "symmetric" else 5
    )


@pytest.mark.parametrize(
    ("kind", "side", "options"),
    [
        ("jensen_shannon", "right", {"simplex": False}),
        ("jensen_shannon", "right", {"simplex": True}),
        ("jensen", "left", {"generator": "itakura_saito", "alpha": 0.3}),
        ("jeffreys", "right", {"simplex": True}),
        ("kl", "left", {"simplex": True}),
        ("total_bregman", "left", {"generator": "squared_euclidean"}),
        ("total_kl", "left", {}),
        ("cosine", "right", {}),
        ("squared_hellinger", "right", {}),
        ("chi_square", "right", {}),
    ],
)
def test_other_divergences(kind, side, options, rng):
    assert_fixed_point(rng.dirichlet([2, 3, 1, 2], 1200), kind, side, **options)


@pytest.mark.parametrize("kind", ["squared_euclidean", "kl", "itakura_saito"])
@pytest.mark.parametrize("name", AWKWARD)
def test_screening_and_pruning_change_nothing(name, kind, rng):
    x = awkward(name, rng, 6000, 3)
    for side in SIDES[:2]:
        assert_fixed_point(x, kind, side)


def test_tight_clusters_far_apart_converge_by_default(rng):
    x = rng.normal(size=(4000, 2)) + 1e8 * (np.arange(4000) % 2)[:, None]
    start = x[:6]
    exact = BregmanKMeans(6, init=start, tol=0).fit(x)
    assert BregmanKMeans(6, init=start).fit(x).inertia_ < 1.03 * exact.inertia_


@pytest.mark.parametrize(
    "kind", ["squared_euclidean", "kl", "cosine", "jensen_shannon", "squared_hellinger"]
)
def test_weights_equal_repeats_and_sparse_rows_equal_dense_ones(kind, rng):
    x = rng.random((400, 30)) * (rng.random((400, 30)) < 0.3)
    x[:, 0], counts = rng.random(400), rng.integers(4, size=400)
    model = BregmanKMeans(4, kind, init=x[:4] + 0.1, tol=0)
    expected = (
        model.fit(x.repeat(counts, axis=0)).cluster_centers_,
        model.predict(x),
        model.inertia_,
    )
    for form in (np.array, sparse.csr_matrix):
        model.fit(form(x), sample_weight=counts)
        assert_allclose(model.cluster_centers_, expected[0], 1e-9, 1e-15)
        assert_array_equal(model.labels_, expected[1])
        assert model.inertia_ == pytest.approx(expected[2])


@pytest.mark.parametrize("smoothing", ["auto", 0, 0.2])
def test_labels_are_exact_for_the_smoothed_centres(smoothing, rng):
    x = rng.poisson(rng.gamma(0.3, size=(4, 25))[rng.integers(4, size=900)]).astype(float)
    x[:, 3] = 0
    model = BregmanKMeans(4, "kl", smoothing=smoothing, tol=0, random_state=0).fit(x)
    centres = model.cluster_centers_
    assert_array_equal(
        model.labels_, special.kl_div(x[:, None], centres).sum(axis=-1).argmin(axis=1)
    )
    means = np.array([x[model.labels_ == label].mean(axis=0) for label in range(4)])
    assert_allclose(
        centres, means + model.smoothing_ * (x.mean(axis=0) - means), atol=0.02 * model.smoothing_
    )
    assert np.isfinite(model.transform(np.ones((1, 25)))).all() == (smoothing != 0)


@pytest.mark.parametrize("seed", range(10))
def test_classic3(data, seed):
    counts = sparse.load_npz(data / "text/classic3_counts.npz")
    labels = BregmanKMeans(3, "kl", random_state=seed).fit_predict(counts / counts.sum(axis=1))
    assert (
        adjusted_rand_score(np.loadtxt(data / "text/classic3_labels.txt", dtype=str), labels)
        >= 0.95
    )


def test_jensen_shannon_keeps_the_centres_of_histograms_summing_to_one(data):
    counts = sparse.load_npz(data / "text/classic3_counts.npz")
    model = BregmanKMeans(3, "jensen_shannon", random_state=0).fit(counts / counts.sum(axis=1))
    assert_allclose(model.cluster_centers_.sum(axis=1), 1)


@pytest.mark.parametrize("unit", [1e-10, 1e10])
@pytest.mark.parametrize("side", SIDES)
def test_units_do_not_change_beta_clusters(unit, side, rng):
    x = rng.poisson(1, (600, 3)) * rng.random((600, 3))
    model = BregmanKMeans(12, "beta", side=side, divergence_params={"beta": 2.5}, random_state=0)
    assert_allclose(
        model.fit(x * unit).cluster_centers_ / unit, model.fit(x).cluster_centers_, 1e-6, 1e-9
    )


def test_restarts_go_to_different_rows(rng):
    x = rng.random((200, 2)).repeat(30, axis=0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = BregmanKMeans(50, init=np.zeros((50, 2)), max_iter=1).fit(x)
    assert len(np.unique(model.cluster_centers_, axis=0)) == 50


def test_an_empty_cluster_restarts_at_the_costliest_row():
    model = BregmanKMeans(3, init=[[0], [10], [999]]).fit([[0], [1], [10], [11], [30]])
    assert model.cluster_centers_.ravel().tolist() == [0.5, 10.5, 30]


@pytest.mark.parametrize("kind", ["squared_euclidean", "kl", "jensen_shannon"])
def test_too_few_distinct_rows_and_too_few_steps_are_reported(kind, rng):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = BregmanKMeans(4, kind, tol=0, random_state=0).fit([[0.1, 0], [0.7, 0.3]] * 7)
    assert model.n_iter_ < 20
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        BregmanKMeans(9, kind, max_iter=1, random_state=0).fit(rng.random((500, 2)))


@pytest.mark.parametrize(("kind", "side"), [("total_bregman", "left"), ("kl", "right")])
def test_soft_clusters_are_a_fixed_point_of_em(kind, side, rng):
    x = rng.gamma(np.array([[9, 30], [30, 9], [30, 30]])[rng.integers(3, size=300)])
    model = BregmanKMeans(3, kind, temperature="auto", tol=0, random_state=0).fit(x)
    table = brute(x, model.cluster_centers_, kind, side)
    shares = special.softmax(np.log(model.weights_) - table / model.temperature_, axis=1)
    assert 0.8 < shares.max(axis=1).mean() < 0.9999
    assert_allclose(model.predict_proba(x), shares, atol=1e-9)
    assert_array_equal(model.labels_, shares.argmax(axis=1))
    assert_allclose(model.weights_, shares.mean(axis=0))
    assert_allclose(model.cluster_centers_, [centroid(x, kind, side, w) for w in shares.T])


def test_threads_change_nothing_and_the_input_is_left_alone(rng):
    x = rng.random((40_000, 6))
    x.flags.writeable = False
    fits = [BregmanKMeans(20, "kl", random_state=0, n_jobs=n).fit(x) for n in (1, 3)]
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BregmanKMeans(2, "itakura_saito"), "above 0; row 1, column 0 of X is 0"),
        (BregmanKMeans(2, "kl", side="left"), "off the edge.*row 1, column 0 of X is 0"),
        (BregmanKMeans(2, "cosine"), "not all 0; row 1 of X"),
        (BregmanKMeans(2, "logdet"), "stack of square matrices"),
        (BregmanKMeans(2, "total_variation"), "has no centroid"),
        (BregmanKMeans(2, "beta"), "needs the argument beta"),
        (BregmanKMeans(2, "KL"), "divergence must be one of"),
        (BregmanKMeans(2, init=[[1, 1]]), "needs 2 centres"),
        (BregmanKMeans(4), "n_samples=3"),
    ],
)
def test_bad_input(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[1, 2], [0, 0], [3, 1]])
