import pickle
import tracemalloc

import numpy as np
import pytest
from brute_force import AWKWARD, SIDES, awkward, brute
from generators import every_generator, points
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.cluster import DBSCAN
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualflat import BregmanNeighbors

either_way = pytest.mark.parametrize("algorithm", ["brute", "tree"])


def assert_exact(queries, stored, kind, side="right", algorithm="auto", k=7, **options):
    search = BregmanNeighbors(k, kind, side=side, divergence_params=options, algorithm=algorithm)
    table = brute(queries, stored, kind, side, **options)
    order = table.argsort(axis=1, kind="stable")
    values, rows = search.fit(stored).kneighbors(queries)
    assert_array_equal(rows, order[:, :k])
    assert_allclose(values, np.sort(table)[:, :k], 1e-12)
    radius = values[0, k // 2] * (1 + 1e-14)
    for found, row, ranking in zip(
        search.radius_neighbors(queries, radius)[1], table, order, strict=True
    ):
        assert_array_equal(found, ranking[row[ranking] <= radius])


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([BregmanNeighbors()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_stored_zero_is_infinitely_far():
    search = BregmanNeighbors(2, "kl").fit([[1, 0, 0], [0.4, 0.4, 0.2]])
    values, rows = search.kneighbors([[0.5, 0.5, 0]])
    assert values[0] == pytest.approx([0.223144, np.inf], abs=1e-6)
    assert rows.tolist() == [[1, 0]]


@every_generator
@pytest.mark.parametrize("side", SIDES)
def test_every_generator(g, side):
    stored = points(g, 400, 0)
    assert_exact(points(g, 20, 1), stored, g, side)
    if hasattr(g, "term"):
        assert_exact(points(g, 20, 1), stored, g, side, "tree")


@pytest.mark.parametrize("side", SIDES[:2])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in ("jensen_shannon", "hellinger", "cosine", "total_variation")),
        *((kind, {}) for kind in ("total_bregman", "total_kl", "chi_square", "jeffreys")),
        ("alpha", {"alpha": 0.3}),
        ("jensen", {"alpha": 0.2, "generator": "itakura_saito"}),
    ],
)
def test_other_divergences(kind, options, side, rng):
    assert_exact(rng.random((20, 5)), rng.random((2500, 5)), kind, side, **options)


@pytest.mark.sampled
@either_way
@pytest.mark.parametrize("kind", ["squared_euclidean", "kl", "itakura_saito", "jensen_shannon"])
@pytest.mark.parametrize("name", AWKWARD)
def test_screening_and_pruning_change_nothing(name, kind, algorithm, rng):
    x = awkward(name, rng, 1530, 3)
    for side in SIDES[:2]:
        assert_exact(x[::51], x[15:], kind, side, algorithm)


@pytest.mark.parametrize("form", ["brute", "tree", "sparse", "sparse queries", "sparse rows"])
@given(st.integers(0, 10**6))
def test_infinite_divergences_rank_as_a_vanishing_smoothing_would(form, seed):
    rng, side = np.random.default_rng(seed), SIDES[seed % 3]
    x = (
        rng.random((320, 10))
        * (rng.random((320, 10)) < 0.1 + seed % 8 / 10)
        * 10.0 ** (seed % 5 - 2)
    )
    queries, stored = x[:20], x[20:]
    q, s = np.broadcast_arrays(queries[:, None], stored)
    mass = rest = 0
    for a, b in {"right": [(q, s)], "left": [(s, q)], "symmetric": [(q, s), (s, q)]}[side]:
        mass = mass + np.where(b == 0, a, 0).sum(axis=-1)
        rest = rest + (special.xlogy(a, a / np.where(b == 0, 1, b)) - a + b).sum(axis=-1)
    search = BregmanNeighbors(6, "kl", side=side, algorithm="tree" if form == "tree" else "brute")
    search.fit(sparse.csr_array(stored) if form in ("sparse", "sparse rows") else stored)
    asked = sparse.csr_array(queries) if form in ("sparse", "sparse queries") else queries
    values, rows = search.kneighbors(asked)
    assert_array_equal(rows, np.lexsort((rest, mass))[:, :6])
    assert_allclose(values, np.take_along_axis(np.where(mass, np.inf, rest), rows, 1))
    counts = [len(found) for found in search.radius_neighbors(asked, 2, False)]
    assert counts == ((mass == 0) & (rest <= 2)).sum(axis=1).tolist()


@pytest.mark.parametrize(
    "kind",
    ["squared_euclidean", "cosine", "hellinger", "jensen_shannon", "logistic", "exponential"],
)
def test_sparse_rows_give_what_dense_ones_do(kind, rng):
    x = rng.random((300, 30)) * (rng.random((300, 30)) < 0.2)
    x[:, 0] = rng.random(300)
    found = [
        BregmanNeighbors(5, kind).fit(form(x)).kneighbors()
        for form in (np.array, sparse.csr_matrix)
    ]
    assert_array_equal(found[0][1], found[1][1])
    assert_allclose(found[0][0], found[1][0], 1e-12)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("bhattacharyya", {}), ("fisher_rao", {}), ("renyi", {"alpha": 0.3}), ("renyi", {"alpha": 2})],
)
def test_divergences_between_probabilities(kind, options, rng):
    x = rng.dirichlet(np.ones(5), 500)
    values, rows = BregmanNeighbors(4, kind, divergence_params=options).fit(x[9:]).kneighbors(x[:9])
    table = brute(x[:9], x[9:], kind, **options)
    assert_array_equal(rows, table.argsort(axis=1)[:, :4])
    assert_allclose(values, np.sort(table)[:, :4])


@pytest.mark.parametrize("kind", ["alpha", "jensen"])
def test_the_symmetric_side_is_the_sum_at_one_half_too(kind, rng):
    assert_exact(rng.random((9, 3)), rng.random((2000, 3)), kind, "symmetric", alpha=0.5)


@pytest.mark.parametrize("kind", ["squared_euclidean", "jensen_shannon", "mahalanobis"])
def test_copies_tie_by_index_wherever_they_are_evaluated(kind, rng):
    d, form = (17, np.array) if kind == "mahalanobis" else (400, sparse.csr_array)
    x, copies = rng.random((340, d)) * (rng.random((340, d)) < 0.3), rng.integers(40, size=1200)
    options = {"matrix": np.eye(d) + 0.3} if kind == "mahalanobis" else {}
    rows = (
        BregmanNeighbors(5, kind, divergence_params=options)
        .fit(form(x[copies]))
        .kneighbors(form(x[40:]))[1]
    )
    assert all((found == np.flatnonzero(copies == copies[found[0]])[:5]).all() for found in rows)


@pytest.mark.parametrize("side", SIDES[:2])
def test_units_do_not_change_beta_neighbours(side, rng):
    x = rng.random((2000, 3)) * (rng.random((2000, 3)) < 0.7)
    x[:, 0] += 0.1
    search = BregmanNeighbors(
        5, "beta", side=side, divergence_params={"beta": 0.9}, algorithm="brute"
    )
    assert_array_equal(
        *(search.fit(x * unit).kneighbors(x[:40] * unit)[1] for unit in (1, 2.0**-70))
    )


@pytest.mark.long
def test_text_finds_its_own_subject(data):
    counts = sparse.load_npz(data / "text/classic3_counts.npz")
    labels = np.loadtxt(data / "text/classic3_labels.txt", dtype=str)
    rows = BregmanNeighbors(5, "kl").fit(counts / counts.sum(axis=1)).kneighbors()[1]
    assert (labels[rows] == labels[:, None]).mean() > 0.9


def test_no_row_is_its_own_neighbour():
    search = BregmanNeighbors(2).fit([[0], [0], [0], [0], [5]])
    assert search.kneighbors()[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert search.radius_neighbors_graph(radius=0).sum(axis=1).ravel().tolist() == [[3, 3, 3, 3, 0]]
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        search.kneighbors(n_neighbors=5)


def test_graphs_feed_scikit_learn(rng):
    y = rng.integers(2, size=200)
    x = rng.gamma(np.where(y[:, None], [60, 10, 30], [10, 60, 30])) * (rng.random((200, 3)) < 0.99)
    model = make_pipeline(BregmanNeighbors(3, "kl"), KNeighborsClassifier(3, metric="precomputed"))
    assert model.fit(x[:150], y[:150]).score(x[150:], y[150:]) > 0.95
    graph = (
        BregmanNeighbors(divergence="hellinger").fit(x).radius_neighbors_graph(x, 0.8, "distance")
    )
    labels = DBSCAN(0.8, metric="precomputed").fit_predict(graph)
    assert_array_equal(
        labels, DBSCAN(0.8, metric="precomputed").fit_predict(brute(x, x, "hellinger"))
    )


def test_it_keeps_its_own_rows_and_survives_pickling(rng):
    x = rng.random((3000, 3))
    search, queries = BregmanNeighbors(3, "hellinger").fit(x), x[:9].copy()
    x[:] = 1
    assert search.algorithm_ == "tree"
    assert pickle.loads(pickle.dumps(search)).kneighbors(queries)[1][:, 0].tolist() == [*range(9)]


def test_memory_does_not_grow_with_all_pairs():
    search = BregmanNeighbors(3, "kl").fit(np.ones((20_000, 20)))
    tracemalloc.start()
    rows = search.kneighbors(np.ones((2000, 20)))[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows == [0, 1, 2]).all()
    assert peak < 40e6


def test_a_value_outside_the_domain_is_named():
    with pytest.raises(ValueError, match="above 0; row 1, column 0 of X is 0"):
        BregmanNeighbors(1, "itakura_saito").fit([[1, 2]]).kneighbors([[1, 1], [0, 1]])


def test_many_copies_as_of_pixels_go_by_index(rng):
    stored = rng.integers(12, size=(60_000, 3))
    found = BregmanNeighbors(50).fit(stored).kneighbors(stored[:20], return_distance=False)
    squares = ((stored[:20, None] - stored) ** 2).sum(axis=2)
    assert (found == squares.argsort(axis=1, kind="stable")[:, :50]).all()
