import numpy as np
import pytest
from generators import every_generator, points
from members import FAMILIES, member
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats

from dualflat import bregman_information, centroid, divergence, families

X = [1, 2, 9]
H = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
SPD = np.array([[[2, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 3]]])
SIDES = "right", "left", "symmetric"


def cost(x, c, kind, side, weights, **options):
    slots = {"right": [(x, c)], "left": [(c, x)], "symmetric": [(x, c), (c, x)]}[side]
    return sum(weights @ divergence(p, q, kind, **options) for p, q in slots)


def assert_least(x, kind, side, rng, simplex=False, **options):
    weights = rng.random(len(x))
    c = centroid(x, kind, side, weights, **options, **({"simplex": True} if simplex else {}))
    least = cost(x, c, kind, side, weights, **options)
    for _ in range(6):
        step = rng.normal(size=c.shape) * 1e-5
        step = step + step.T if c.ndim == 2 else step - simplex * step.mean()
        for other in (c + step, c - step):
            assert cost(x, other, kind, side, weights, **options) > least
    return c


def test_check_values():
    assert centroid([1, 4]) == 2.5
    assert centroid([1, 4], side="left") == pytest.approx(2)
    assert bregman_information(X).total == pytest.approx(1.50859440790)
    assert centroid(X, side="symmetric") == pytest.approx(3.27280946605, 1e-11)
    assert centroid(X, "jensen", "left", alpha=0.3) == pytest.approx(2.97076381785, 1e-11)
    assert centroid(X, "total_bregman") == pytest.approx(1.93827065120, 1e-11)
    frequencies = [0.375552401147, 0.286666343735, 0.337781255118]
    assert_allclose(centroid(H, "jeffreys", simplex=True), frequencies, 1e-11)
    assert_allclose(centroid(families.Categorical().at(p=H), "jeffreys").params["p"], frequencies)
    stein = [[1.37752429840, 0.132693266241], [0.132693266241, 1.65097945992]]
    assert_allclose(centroid(SPD, "jensen", generator="logdet"), stein, 1e-10)
    tensor = [[1.444165, 0.106991], [0.106991, 1.230182]]
    assert_allclose(centroid([np.eye(2), [[4, 1], [1, 2]]], "total_kl"), tensor, atol=1e-6)


def test_named_means():
    assert centroid([1e-10, 4e-10], "beta", "left", beta=3) == pytest.approx(
        8.5**0.5 * 1e-10, 1e-9, 0
    )
    assert centroid([1e-6, 1, 1e6], "jensen", generator="itakura_saito") == pytest.approx(1)
    assert_allclose(centroid(SPD, "bhattacharyya"), centroid(SPD, "jensen", generator="logdet"))
    roots = centroid(H, "squared_hellinger", simplex=True)
    assert_allclose(
        centroid(families.Categorical().at(p=H), "squared_hellinger").params["p"], roots
    )
    powers = centroid(H, "alpha", "left", alpha=0.3, simplex=True)
    assert_allclose(
        centroid(families.Categorical().at(p=H), "alpha", "left", alpha=0.3).params["p"], powers
    )
    assert centroid(X, "itakura_saito", "left") == pytest.approx(stats.hmean(X))
    assert centroid(X, "alpha", alpha=0.3) == pytest.approx(stats.pmean(X, 0.3))
    assert centroid(X, "beta", "left", beta=3) == pytest.approx(stats.pmean(X, 2))
    expected = linalg.expm((linalg.logm(SPD[0]) + linalg.logm(SPD[1])) / 2)
    assert_allclose(centroid(SPD, "von_neumann", "left"), expected)
    assert_allclose(centroid([[3, 0], [0, 1]], "cosine"), [0.5**0.5] * 2)


@pytest.mark.sampled
@every_generator
@pytest.mark.parametrize("side", SIDES)
def test_a_centroid_minimises_its_side(g, side, rng):
    x = points(g, 7, 0)
    assert_least(x, g, side, rng)
    if side != "symmetric":
        assert_least(x, "jensen", side, rng, generator=g, alpha=0.3)
    if side == "left":
        assert_least(x, "total_bregman", side, rng, generator=g)


@pytest.mark.parametrize("simplex", [False, True])
@pytest.mark.parametrize(
    ("kind", "side", "options"),
    [
        *((kind, side, {}) for kind in ("kl", "itakura_saito", "logistic") for side in SIDES),
        *(("alpha", side, {"alpha": a}) for a in (-1, 0, 0.3, 2) for side in SIDES[:2]),
        ("jensen_shannon", "right", {}),
        ("jensen", "left", {"alpha": 0.9}),
        ("squared_hellinger", "symmetric", {}),
        ("chi_square", "left", {}),
        ("total_kl", "left", {}),
    ],
)
def test_centroids_of_histograms(kind, side, options, simplex, rng):
    c = assert_least(rng.dirichlet([2, 1, 3, 1], 9), kind, side, rng, simplex, **options)
    assert not simplex or c.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("simplex", [False, True])
def test_jensen_shannon_centroid_of_rows_that_are_mostly_zero(rng, simplex):
    x = rng.random((300, 40)) * (rng.random((300, 40)) < np.linspace(0, 0.5, 40))
    x[:, -1] += 0.1
    x /= x.sum(axis=1, keepdims=True)
    c = centroid(x, "jensen_shannon", simplex=simplex)
    assert c[0] == 0
    assert_allclose(centroid(sparse.csr_array(x), "jensen_shannon", simplex=simplex), c, 1e-9)
    slopes = np.log(2 * c[c > 1e-99] / (x + c)[:, c > 1e-99]).mean(axis=0)
    assert_allclose(slopes, slopes[-1] * simplex, atol=1e-10)


def test_zeros_and_zero_weights():
    x = [[0, 1, 4], [0, 4, 0], [5, 5, 5]]
    assert centroid(x, "kl", "left", [1, 1, 0]).tolist() == pytest.approx([0, 2, 0])
    assert centroid(np.array(x)[:2, :2], "jeffreys")[0] == 0
    with pytest.raises(ValueError, match=r"infinitely far.*column 2"):
        centroid(x[:2], "jeffreys")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [3, -1]], "kl"), "row 1, column 1 of points is -1"),
        ((X, "total_bregman", "right"), "has no centroid"),
        ((X, "total_variation"), "has no centroid"),
        ((X, "kl", "up"), "side must be"),
        ((X, "kl", "left", [1, 2]), "length 2"),
        ((SPD, "kl"), "stack of matrices"),
        ((families.Poisson().at(rate=1),), "batch with one axis"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        centroid(*arguments)


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("kind", "side", "mean", "variance"),
    [
        ("kl", "right", 2.1, 4.99),
        ("kl", "left", 1.105263, 2.105263),
        ("jeffreys", "auto", 1.488411, 3.360464),
        ("bhattacharyya", "auto", 1.794889, 4.294471),
    ],
)
def test_centres_of_two_normals(kind, side, mean, variance, offset, vector):
    p = families.Normal().at(mean=[offset, offset + 3], sd=[1, 2])
    if vector:
        p = families.Gaussian().at(mean=p.mean()[:, None], cov=p.var()[:, None, None])
    c = centroid(p, kind, side, [0.3, 0.7])
    assert np.ravel([c.mean() - offset, c.var()]) == pytest.approx([mean, variance], abs=2e-6)


@pytest.mark.sampled
@pytest.mark.parametrize("family", [f for f in FAMILIES if f.is_exponential], ids=repr)
@pytest.mark.parametrize(
    ("kind", "side"),
    [("kl", "right"), ("kl", "left"), ("kl", "symmetric"), ("bhattacharyya", "left")],
)
def test_a_centroid_of_members_minimises_its_side(family, kind, side, rng):
    p, weights = member(family, rng, (4,)), rng.random(4)
    c = centroid(p, kind, side, weights)
    for towards in p.natural:
        for step in (1e-4, -1e-4):
            other = c.family.from_natural(c.natural + step * (towards - c.natural))
            assert cost(p, other, kind, side, weights) > cost(p, c, kind, side, weights)


@pytest.mark.parametrize("side", SIDES[:2])
def test_information_splits_into_within_and_between(side, rng):
    x, weights, labels = rng.gamma(2, size=(30, 3)), rng.random(30), rng.choice(list("abc"), 30)
    for given in (x, families.Independent("poisson", 3).at(rate=x)):
        parts = bregman_information(given, "kl", side, weights, labels)
        whole = cost(x, centroid(x, "kl", side, weights), "kl", side, weights) / weights.sum()
        assert parts.total == pytest.approx(whole)
        assert 0 < parts.between < parts.within
    assert bregman_information(1e9 + np.array([-1, 0, 1]), "squared_euclidean").total == 2 / 3


def test_the_information_of_distributions_refuses_an_option_that_kl_lacks():
    with pytest.raises(ValueError, match="beta"):
        bregman_information(families.Normal().at(mean=[0, 1], sd=1), beta=3)
