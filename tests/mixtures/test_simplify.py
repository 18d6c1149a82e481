import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import FAMILIES, member
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from dualflat import Mixture, centroid, divergence, mixture_kl, pairwise
from dualflat import families as f

A = Mixture([0.3, 0.7], f.Normal().at(mean=[0, 3], sd=[1, 2]))
METHODS = "auto", "runnalls", "kmeans", "em"


def gaussians(rng, n, d=2, spread=3):
    roots = rng.normal(size=(n, d, d))
    cov = roots @ roots.mT / d + 0.1 * np.eye(d)
    return Mixture(
        rng.dirichlet(np.ones(n)), f.Gaussian().at(mean=spread * rng.normal(size=(n, d)), cov=cov)
    )


def naive_merges(m):
    """Runnalls' algorithm as published: each step tries every pair."""
    groups, costs = [[i] for i in range(len(m))], []

    def loss(group):
        p, w = m.components[group], m.weights[group]
        return w @ divergence(p, centroid(p, weights=w))

    while len(groups) > 1:
        cost, a, b = min(
            (loss(a + b) - loss(a) - loss(b), a, b) for a, b in itertools.combinations(groups, 2)
        )
        groups = [group for group in groups if group not in (a, b)] + [a + b]
        costs.append(cost)
    return costs


@pytest.mark.parametrize(
    ("options", "mean", "variance"),
    [
        ({}, 2.1, 4.99),
        ({"side": "left"}, 1.105263, 2.105263),
        ({"divergence": "jeffreys"}, 1.488411, 3.360464),
        ({"divergence": "bhattacharyya"}, 1.794889, 4.294471),
        ({"divergence": "fisher_rao"}, 1.615385, 3.733728),
    ],
)
def test_check_values_of_the_centres(options, mean, variance):
    for one in (A.simplify(1, **options), A.hierarchy("mean", **options).cut(1)):
        assert [one.mean(), one.var()] == pytest.approx([mean, variance], abs=1e-6)


def test_check_values_of_a_merge():
    assert A.hierarchy().linkage[0] == pytest.approx([0, 1, 0.3185149, 2])
    assert divergence(A, A.simplify(1)) == pytest.approx(0.0330379, abs=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("offset", [0, 1e8])
def test_three_to_two(method, offset):
    m = Mixture([0.5, 0.3, 0.2], f.Normal().at(mean=offset + np.array([0, 1, 10]), sd=1))
    two = m.simplify(2, method=method)
    found = [two.weights, two.components.mean() - offset, two.components.var()]
    assert_allclose(found, [[0.8, 0.2], [0.375, 10], [1.234375, 1]], atol=1e-6)


@pytest.mark.parametrize(
    "family", [family for family in FAMILIES if family.is_exponential], ids=repr
)
@pytest.mark.parametrize("method", METHODS)
def test_the_expectation_parameter_is_kept(family, method, rng):
    m = Mixture([*rng.random(9), 0], member(family, rng, (10,)))
    small = m.simplify(3, method=method)
    assert len(small) == 3
    assert_allclose(
        small.weights @ small.components.expectation,
        m.weights @ m.components.expectation,
        1e-9,
        1e-12,
    )


@pytest.mark.parametrize(
    "family",
    [f.Gaussian(), f.Gaussian("diag"), f.Gaussian("spherical"), f.LogNormal(), f.Gamma()],
    ids=repr,
)
def test_merges_are_the_published_ones(family, rng):
    m = Mixture(rng.random(9), member(family, rng, (9,)))
    assert_allclose(m.hierarchy().linkage[:, 2], np.cumsum(naive_merges(m)), 1e-8)


def test_many_merges_are_wards_when_the_covariance_is_fixed(rng):
    x = rng.normal(size=(700, 3))
    wide = Mixture(np.ones(700), f.Gaussian().at(mean=x, cov=1e6 * np.eye(3))).hierarchy()
    assert_array_equal(wide.linkage[:, [0, 1, 3]][-300:, 2], hierarchy.ward(x)[-300:, 3])


@given(st.integers(0, 10**6))
def test_the_default_is_no_worse_than_runnalls(seed):
    m = gaussians(np.random.default_rng(seed), 40, 1, 1 + seed % 9)
    k = 2 + seed % 7
    assert divergence(m, m.simplify(k)) <= divergence(m, m.simplify(k, method="runnalls"))


def test_refinement_gains(rng):
    m = gaussians(rng, 300)
    assert divergence(m, m.simplify(10)) < 0.9 * divergence(m, m.simplify(10, method="runnalls"))


@pytest.mark.parametrize("side", ["right", "left", "symmetric"])
def test_kmeans_ends_at_the_centroids_of_its_clusters(side, rng):
    m = gaussians(rng, 400)
    small = m.simplify(6, method="kmeans", side=side)
    name = {"right": "kl", "left": "reverse_kl", "symmetric": "jeffreys"}[side]
    labels = pairwise(m.components, small.components, name).argmin(axis=1)
    assert_allclose(small.weights, np.bincount(labels, m.weights))
    expected = centroid(m.components, "kl", side, m.weights * (labels == 2))
    assert_allclose(small.components[2].params["cov"], expected.params["cov"])


@pytest.mark.long_if("0.003")
@pytest.mark.parametrize("budget", [0.003, 0.05])
def test_a_budget_is_met_and_not_wasted(budget, rng):
    m = gaussians(rng, 60)
    tree = m.hierarchy()
    for small in (m.simplify(max_kl=budget), tree.cut(max_kl=budget)):
        assert budget / 3 < divergence(m, small, tol=1e-4) <= budget
    level = tree.level(max_kl=budget)
    assert divergence(m, level, tol=1e-4) <= budget
    assert any(level == tree.level(r) for r in range(1, tree.depth + 1)) or level == m
    assert m.simplify(max_kl=0) == m


def test_a_budget_sees_a_light_distant_component(rng):
    m, X = (
        Mixture([1 - 1e-6, 1e-6], f.Normal().at(mean=[0, 400], sd=1)),
        rng.normal(size=(40_000, 2)),
    )
    assert len(m.simplify(max_kl=0.01)) == len(m.hierarchy().cut(max_kl=0.01)) == 2
    X[0] = 120, 0
    assert Mixture.from_kde(X).simplify(max_kl=0.01).components.mean().max() > 100


def test_a_large_kernel_estimate(rng):
    kde = Mixture.from_kde(rng.gamma(3, size=(12_000, 2)))
    small = kde.simplify(max_kl=0.02)
    assert len(small) < 60
    assert mixture_kl(kde, small).value < 0.02
    assert_allclose(small.cov(), kde.cov())


def test_very_many_components_keep_a_stray_one(rng):
    rates = np.append(rng.gamma(2, size=20_000), 1e6)
    small = Mixture(np.ones(len(rates)), f.Poisson().at(rate=rates)).simplify(5)
    assert small.components.mean().max() == pytest.approx(1e6)


@pytest.mark.long
def test_500_dimensions_and_distant_groups(rng):
    m = Mixture(
        [1, 1, 2],
        f.Gaussian().at(mean=np.outer([0, 1e-3, 1], np.ones(500)), cov=1e-3 * np.eye(500)),
    )
    assert m.simplify(2).weights.tolist() == [0.5, 0.5]
    apart = Mixture([1, 1], f.Gaussian().at(mean=[[0, 0], [1e9, 1e9]], cov=np.eye(2)))
    assert np.isfinite(apart.simplify(1).logpdf([0, 0]))


@pytest.mark.parametrize(
    ("linkage", "method"), [("minimum", "single"), ("maximum", "complete"), ("mean", "average")]
)
@pytest.mark.parametrize("name", ["kl", "jeffreys", "bhattacharyya"])
def test_linkages_are_scipys(linkage, method, name, rng):
    m = gaussians(rng, 300 if name == "kl" else 30)
    table = pairwise(m.components, name) * np.outer(m.weights, m.weights)
    expected = hierarchy.linkage(squareform(np.minimum(table, table.T), checks=False), method)
    assert_allclose(m.hierarchy(linkage, name).linkage, expected)


def test_cuts_and_levels(rng):
    m = gaussians(rng, 25)
    tree = m.hierarchy()
    assert hierarchy.is_valid_linkage(tree.linkage)
    for k in (1, 4, 25):
        assert_array_equal(tree.labels(k), hierarchy.cut_tree(tree.linkage, k).ravel())
        assert divergence(m, tree.cut(k)) <= (tree.linkage[24 - k, 2] if k < 25 else 1e-12)
    assert tree.cut(4) == m.simplify(4, method="runnalls")
    nodes = [hierarchy.to_tree(tree.linkage)]
    for r in range(1, tree.depth + 1):
        assert_allclose(
            np.sort(tree.level(r).weights), sorted(m.weights[n.pre_order()].sum() for n in nodes)
        )
        assert (len(nodes) == 25) == (r == tree.depth)
        nodes = [child for n in nodes for child in ([n] if n.is_leaf() else [n.left, n.right])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either k or max_kl"),
        ({"k": 0}, "k must be a whole number"),
        ({"max_kl": -1}, "max_kl must be"),
        ({"k": 2, "method": "prune"}, "method must be"),
        ({"k": 2, "method": "runnalls", "side": "left"}, "works in KL"),
        ({"k": 2, "divergence": "fisher_rao"}, "diagonal or spherical"),
    ],
)
def test_bad_input(options, message, rng):
    with pytest.raises(ValueError, match=message):
        gaussians(rng, 5).simplify(**options)
