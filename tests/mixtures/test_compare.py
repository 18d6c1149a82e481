import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import FAMILIES, member
from numpy.testing import assert_allclose
from scipy import special

from dualflat import Mixture, divergence, mixture_kl, pairwise
from dualflat import families as f
from dualflat.catalogue.lookup import names
from dualflat.mixtures.compare.bounds import Parts

A = Mixture([0.3, 0.7], f.Normal().at(mean=[0, 3], sd=[1, 2]))
B = Mixture([0.5, 0.5], f.Normal().at(mean=[-1, 2], sd=1))


def mixture(family, rng, k=3, d=3):
    return Mixture(rng.dirichlet(np.full(k, 2)), member(family, rng, (k,), d))


def plane_pair(seed):
    """Two mixtures, and their densities times the area of a cell on a grid."""
    rng = np.random.default_rng(seed)
    roots = 0.5 * rng.normal(size=(2, 3, 2, 2))
    covs, means = roots @ roots.mT + 0.3 * np.eye(2), rng.normal(size=(2, 3, 2))
    pair = [
        Mixture(rng.random(3), f.Gaussian().at(mean=m, cov=c))
        for m, c in zip(means, covs, strict=True)
    ]
    grid = np.stack(np.meshgrid(*[np.arange(-16, 16, 0.125)] * 2), axis=-1).reshape(-1, 2)
    return pair, [m.logpdf(grid) + np.log(0.125**2) for m in pair]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("l2", {}, 0.0456207),
        ("total_square_loss", {}, 0.0358026),
        ("total_square_loss", {"weighted": True}, 0.0433871),
        ("cauchy_schwarz", {}, 0.1711320),
        ("jensen_renyi", {}, 0.0785912),
        ("kl", {}, 0.9930485),
        ("variational_kl", {}, 1.219443),
        ("matching_kl", {}, 1.147080),
    ],
)
def test_check_values(name, options, expected):
    assert divergence(A, B, name, **options) == pytest.approx(expected, abs=5e-7)


def test_check_values_of_the_bounds():
    assert Parts(A, B).durrieu() == pytest.approx((-0.214522, 1.520121), abs=1e-6)
    found = mixture_kl(A, B)
    assert 0.722940 < found.lower < found.value < found.upper == pytest.approx(1.147080)


def test_a_distribution_counts_as_a_mixture_of_one():
    m, g = Mixture([1, 1], f.Normal().at(mean=[-1, 1], sd=1)), f.Normal().at(mean=0, sd=1)
    for found, expected in ((mixture_kl(m, g), 0.163169), (mixture_kl(g, m), 0.125433)):
        assert found.lower < found.value == pytest.approx(expected, abs=1e-6)
        assert found.value < found.upper
    assert divergence(m, g, "cauchy_schwarz") == pytest.approx(0.060057, abs=1e-6)
    assert divergence(m, g[None], "jeffreys") == pytest.approx([0.288602], abs=1e-6)
    assert divergence(g, f.Normal().at(mean=10, sd=0.01), "jensen_renyi") == pytest.approx(
        -0.926241
    )


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in names("mixtures")
        if name not in ("matching_kl", "cross_entropy", "alpha", "f", "renyi")
    ],
)
def test_a_mixture_is_at_0_from_itself_reordered(name, rng):
    m = mixture(f.Gaussian(), rng, 5)
    assert abs(divergence(m, m.reordered([3, 1, 4, 0, 2]), name)) <= 1e-15 * (
        name == "variational_kl"
    )


def test_sampling_is_accurate_and_its_standard_error_honest():
    scores = []
    for seed in range(40):
        pair, (a, b) = plane_pair(seed)
        found, true = mixture_kl(*pair, tol=3e-3, random_state=seed), np.exp(a) @ (a - b)
        assert found.lower <= true <= found.upper
        assert found.stderr <= 3e-3 * max(1, found.value)
        scores.append((found.value - true) / found.stderr)
    assert abs(np.mean(scores)) < 0.5
    assert 0.7 < np.std(scores) < 1.4


@given(st.integers(0, 10**6))
def test_other_divergences_match_a_grid(seed):
    pair, (a, b) = plane_pair(seed)
    p, q = np.exp(a), np.exp(b)
    expected = (special.rel_entr(2 * p, p + q) + special.rel_entr(2 * q, p + q)).sum() / 4
    assert divergence(*pair, "jensen_shannon") == pytest.approx(expected, abs=5e-3)
    assert divergence(*pair, "l2") == pytest.approx(((p - q) ** 2).sum() / 0.125**2)


@pytest.mark.parametrize("family", [*FAMILIES, f.NegativeBinomial()], ids=repr)
def test_every_family(family, rng):
    m, other = mixture(family, rng), mixture(family, rng, 2)
    x = m.sample(20_000, rng)
    ratios, found = m.logpdf(x) - other.logpdf(x), mixture_kl(m, other, tol=0.01)
    assert abs(found.value - ratios.mean()) < 5 * np.hypot(ratios.std() / 141, found.stderr)
    assert found.lower < found.value < found.upper


@pytest.mark.parametrize(
    "family", [f.Gaussian(), f.Gaussian("diag"), f.Poisson(), f.Rayleigh()], ids=repr
)
def test_a_table_is_its_pairs(family, rng):
    mixtures = [mixture(family, rng, k) for k in (1, 2, 3, 4)]
    expected = [[divergence(p, q, "total_square_loss") for q in mixtures] for p in mixtures]
    assert_allclose(pairwise(mixtures, "total_square_loss"), expected)
    one = [m.components[0] for m in mixtures[:2]]
    assert pairwise([Mixture([1], one[0])], one[1], "l2") == pytest.approx(divergence(*one, "l2"))


def test_a_rare_distant_component_is_not_missed():
    near = f.Gaussian().at(mean=[[0, 0], [1e4, 0]], cov=np.eye(2))
    expected = 1e-7 * (0.5e8 + np.log(1e-7) - 1)
    assert mixture_kl(Mixture([1 - 1e-7, 1e-7], near), near[0]).value == pytest.approx(
        expected, 2e-3
    )


def test_a_rare_component_is_not_missed_among_many():
    near = f.Gaussian().at(mean=[[0, 0], [400, 0]], cov=np.eye(2))
    m, other = (
        Mixture.weighted_sum([x] * 1100) for x in (Mixture([1 - 1e-6, 1e-6], near), near[0])
    )
    assert divergence(m, other) == pytest.approx(0.08, abs=4e-3)


@pytest.mark.parametrize(
    ("family", "first", "second"),
    [
        (
            f.Independent("beta", 2),
            {"a": [2, 2], "b": [0.05, 0.05]},
            {"a": [2, 2], "b": [0.1, 0.1]},
        ),
        (f.Dirichlet(), {"concentration": [0.01] * 3}, {"concentration": [0.04, 0.02, 0.1]}),
        (
            f.Independent("gamma", 2),
            {"shape": [1e-3, 1], "rate": [1, 2]},
            {"shape": [3e-3, 2], "rate": [1, 1]},
        ),
        (
            f.Product(["poisson", "beta"]),
            {"rate_0": 1, "a_1": 1, "b_1": 0.02},
            {"rate_0": 2, "a_1": 1, "b_1": 0.1},
        ),
        (f.Independent("bernoulli", 40), {"p": [0.5] * 39 + [1e-7]}, {"p": [0.5] * 39 + [0]}),
    ],
)
def test_mass_at_the_edge_of_the_support(family, first, second):
    p, q = family.at(**first), family.at(**second)
    found = divergence(Mixture.weighted_sum([p, p]), q, tol=3e-3)
    assert found == pytest.approx(divergence(p, q), 0.012, 0.012)


def test_a_sampled_table_is_symmetric(rng):
    table = pairwise([mixture(f.Gaussian(), rng) for _ in range(3)], "jensen_shannon")
    assert (table == table.T).all()
    assert table[0, 1] > 0


@pytest.mark.long
def test_500_dimensions_zero_weights_and_offsets(rng):
    mean = 1e8 + np.outer([0, 1, 2], np.ones(500))
    m, other = (
        Mixture([1, 1, 0], f.Gaussian().at(mean=mean, cov=s * np.eye(500))) for s in (1e-3, 2e-3)
    )
    assert mixture_kl(m, other, tol=0.01).value == pytest.approx(250 * (np.log(2) - 0.5))
    assert divergence(m, other, "cauchy_schwarz") == pytest.approx(125 * np.log(9 / 8))


def test_an_outcome_that_the_other_lacks_is_infinite():
    m, other = (
        Mixture([1, 1], f.Categorical().at(p=[[1, 0, 0], [0, 0.5, 0.5]])),
        Mixture([1, 1], f.Categorical().at(p=np.eye(3)[:2])),
    )
    assert mixture_kl(m, other).value == np.inf
    assert mixture_kl(other, m).value == pytest.approx(np.log(2) / 2)


def test_kernel_estimates(rng):
    a, b = (Mixture.from_kde(rng.normal(size=n)) for n in (1200, 50))
    x = np.linspace(-9, 9, 2001)
    assert divergence(a, b, "l2") == pytest.approx(np.trapezoid((a.pdf(x) - b.pdf(x)) ** 2, x))
    assert divergence(a, b) == pytest.approx(
        np.trapezoid(a.pdf(x) * (a.logpdf(x) - b.logpdf(x)), x)
    )


def test_bad_input(rng):
    with pytest.raises(ValueError, match="one family"):
        divergence(A, mixture(f.Gamma(), rng))
    with pytest.raises(ValueError, match="differ in shape"):
        mixture_kl(mixture(f.Gaussian(), rng), mixture(f.Gaussian("diag"), rng, d=2))
    with pytest.raises(ValueError, match="no divergence between Mixtures"):
        divergence(A, B, "fisher_rao")
    with pytest.raises(TypeError, match="a Mixture or a single Distribution"):
        mixture_kl(A, [0.5, 0.5])
