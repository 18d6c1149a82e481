"""`divergence` and `pairwise` on arrays."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from scipy.spatial.distance import cdist

from dualflat import divergence, pairwise
from dualflat.engine.threads import parallel

VECTORS = [0.2, 0.7], [0.5, 0.4]
MATRICES = [[2, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 3]]
HISTOGRAMS = [0.7, 0.2, 0.1], [0.1, 0.3, 0.6]
F_DIVERGENCES = [
    ("kl", {}),
    ("reverse_kl", {}),
    ("jeffreys", {}),
    ("alpha", {"alpha": 0.3}),
    ("alpha", {"alpha": -1}),
    ("hellinger", {}),
    ("chi_square", {}),
    ("chi_square", {"symmetric": True}),
    ("total_variation", {}),
    ("jensen_shannon", {}),
    ("f", {"f": lambda u: (u - 1) ** 2 / (u + 1)}),
]


@pytest.mark.parametrize(
    ("both", "name", "options", "expected"),
    [
        (VECTORS, "squared_euclidean", {}, 0.18),
        (VECTORS, "kl", {}, 0.208472905180),
        (VECTORS, "itakura_saito", {}, 0.506674943939),
        (VECTORS, "logistic", {}, 0.376531654409),
        (VECTORS, "exponential", {}, 0.141678469207),
        (VECTORS, "beta", {"beta": 1.5}, 0.136216261848),
        (VECTORS, "beta", {"beta": 0}, 0.506674943939),
        (VECTORS, "hellinger_like", {}, 0.130876149423),
        (VECTORS, "log_sum_exp", {}, 0.0339601993304),
        (MATRICES, "logdet", {}, 1.01712835854),
        (MATRICES, "von_neumann", {}, 1.68218187732),
        (MATRICES, "total_kl", {"matrices": True}, 0.184158894645),
        (HISTOGRAMS, "total_kl", {}, 0.956978569140),
        (HISTOGRAMS, "jensen_shannon", {}, 0.230645487904),
        (HISTOGRAMS, "jensen", {}, 0.230645487904),
        (HISTOGRAMS, "alpha", {"alpha": 0.3}, 0.974125462469),
        (HISTOGRAMS, "total_variation", {}, 0.6),
        (HISTOGRAMS, "fisher_rao", {}, 1.43189081064),
        (([0.5, 0.5, 0], [0.5, 0.5, 0]), "kl", {}, 0),
        (([0.3, 0.3, 0.4], [0.5, 0.5, 0]), "kl", {}, np.inf),
        (([0.3, 0.3, 0.4], [0.5, 0.5, 0]), "f", {"f": lambda u: u * np.log(u)}, np.inf),
        (([1, 5e-324], [1, 0]), "kl", {}, np.inf),
        (([1, 0], [0, 1]), "jensen_shannon", {}, np.log(2)),
        (([1, 5e-324], [1, 0]), "jensen_shannon", {}, 0),
        (([0, 1], [0.5, 1]), "logistic", {}, np.log(2)),
        (([0, 0.9], [0.5, 1]), "logistic", {}, np.inf),
    ],
)
def test_check_values(both, name, options, expected):
    assert divergence(*both, name, **options) == pytest.approx(expected, rel=1e-10)
    assert pairwise(both, both, name, **options)[0, 1] == pytest.approx(expected, rel=1e-10)


def histograms(rng, n, d, zeros=0.0):
    x = rng.random((n, d)) * (rng.random((n, d)) >= zeros) + np.eye(1, d)
    return x / x.sum(axis=1, keepdims=True)


def test_large_tables_match_scipy(rng):
    P, Q = histograms(rng, 1500, 6, 0.1), histograms(rng, 900, 6, 0.1)
    assert_allclose(pairwise(P, Q, "kl"), special.kl_div(P[:, None], Q).sum(axis=-1), rtol=1e-9)
    assert_allclose(pairwise(P, Q, "jensen_shannon"), cdist(P, Q, "jensenshannon") ** 2, rtol=1e-9)
    assert_allclose(
        pairwise(P + 1e8, Q + 1e8, "squared_euclidean"),
        cdist(P + 1e8, Q + 1e8, "sqeuclidean"),
        rtol=1e-9,
    )


def test_near_equal_float32_rows(rng):
    p = histograms(rng, 1, 50).astype(np.float32)
    q = np.nextafter(p, 1)
    second_order = ((p.astype(float) - q) ** 2 / p).sum() / 8
    assert divergence(p, q, "jensen_shannon") == pytest.approx([second_order], rel=1e-6, abs=0)
    assert pairwise(p, q, "jensen_shannon").item() == pytest.approx(second_order, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("name", "options"), [*F_DIVERGENCES, ("squared_euclidean", {}), ("total_kl", {})]
)
@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_tables_with_zeros_match_single_pairs(name, options, store, rng):
    x = histograms(rng, 30, 5, 0.4)
    expected = divergence(x[:, None], x[:20], name, **options)
    table = pairwise(store(x), store(x[:20]), name, **options)
    assert_allclose(table, expected, rtol=1e-9, atol=1e-30)
    assert (table.diagonal() == 0).all()
    assert_allclose(divergence(store(x), store(x[:1]), name, **options), expected[:, 0])


@pytest.mark.parametrize(("name", "options"), F_DIVERGENCES)
@given(st.integers(0, 10**6))
def test_a_markov_kernel_never_raises_an_f_divergence(name, options, seed):
    rng = np.random.default_rng(seed)
    (p, q), kernel = histograms(rng, 2, 6, 0.2), histograms(rng, 6, 4, 0.3)
    before = divergence(p, q, name, **options)
    assert 0 <= divergence(p @ kernel, q @ kernel, name, **options) <= before + 1e-12
    split = np.kron(np.eye(6), [0.3, 0.7])  # a sufficient kernel loses nothing
    assert divergence(p @ split, q @ split, name, **options) == pytest.approx(before)


@pytest.mark.parametrize("name", ["jeffreys", "jensen_shannon"])
def test_memory_is_the_result_and_a_block(name, rng):
    x = histograms(rng, 4000, 8)
    pairwise(x[:2], name)
    tracemalloc.start()
    with parallel(2):
        table = pairwise(x, name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes + 50e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: divergence([0.5, np.nan], [0.5, 0.5]), r"p\[1\] is NaN"),
        (
            lambda: pairwise(np.eye(2), [[1, 1], [2, -1]], "jensen_shannon"),
            "row 1, column 1 of Q is -1",
        ),
        (
            lambda: pairwise(sparse.eye_array(2), "itakura_saito"),
            "above 0; row 0, column 1 of P is 0",
        ),
        (lambda: divergence([1, 2], [1, 2, 3]), "differ in size"),
        (lambda: divergence(np.ones((2, 3)), np.ones((4, 3))), "pairwise"),
        (lambda: divergence([[1, 2], [2, 1]], np.eye(2), "logdet"), "positive definite"),
        (lambda: divergence([1, 2], [1, 2], "renyi", alpha=2), "sum to 1"),
        (lambda: divergence(*VECTORS, "beta"), "beta needs the argument beta"),
        (lambda: divergence(*VECTORS, "f", f=np.exp), r"f\(1\) = 0"),
        (lambda: divergence(*VECTORS, "KLD"), "no divergence between arrays; there are alpha"),
        (lambda: pairwise(np.ones((10**6, 1))), "8,000 GB"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["kl", "jensen_shannon", "squared_hellinger"])
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_long_rows_keep_their_digits(name, store, rng):
    x = (1 + np.geomspace(1e-3, 0.3, 8)[:, None] * rng.uniform(-1, 1, (8, 200_000))) / 200_000
    assert_allclose(
        pairwise(store(x), store(x[:1]), name)[:, 0], divergence(x, x[0], name), rtol=1e-9
    )


def test_a_slowly_settling_f():
    def f(u):
        return (0.03 * u + 0.97 - u**0.03) / (0.03 * 0.97)

    assert divergence([0, 1], [0.5, 0.5], "f", f=f) == pytest.approx(
        divergence([0, 1], [0.5, 0.5], "alpha", alpha=0.03)
    )


def test_matrices_stand_for_gaussians_only_when_that_is_clear():
    assert pairwise(MATRICES, "total_kl")[0, 1] == pytest.approx(0.184158894645)
    assert divergence(*MATRICES, "fisher_rao", matrices=True) == pytest.approx(1.09085328412)
    with pytest.raises(ValueError, match="matrices=True or False"):
        divergence(MATRICES[0], np.eye(2), "total_kl")
