import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from dualflat import (
    Mixture,
    bayes_error_bounds,
    centroid,
    chernoff,
    divergence,
    error_exponent,
    geodesic,
    geometry,
    pairwise,
)
from dualflat import families as f
from dualflat.comparison.geodesics import chain_length

NORMALS = f.Normal().at(mean=[0, 1], sd=[1, 2])
P, Q, U = [[2, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 3]], [1, 2]
POISSONS = f.Poisson().at(rate=[3, 5])
HISTOGRAMS = f.Categorical().at(p=[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


def gaussians(mean, cov):
    return f.Gaussian().at(mean=[[0, 0], mean], cov=[P, cov])


@pytest.mark.parametrize(
    ("both", "name", "options", "expected"),
    [
        (NORMALS, "kl", {}, 0.443147180560),
        (NORMALS, "bhattacharyya", {}, 0.161571775657),
        (NORMALS, "renyi", {"alpha": 2}, 0.556196429449),
        (NORMALS, "renyi", {"alpha": 1 - 1e-12}, 0.443147180560),
        (NORMALS, "sharma_mittal", {"alpha": 0.5, "beta": 2}, 0.381463647595),
        (NORMALS, "tsallis", {"alpha": 2}, np.expm1(0.556196429449)),
        (NORMALS, "f", {"f": lambda u: u * np.log(u)}, 0.443147180560),
        (NORMALS, "chernoff", {}, 0.172116722932),
        (NORMALS, "fisher_rao", {}, 1.18938093141),
        (NORMALS[::-1], "chi_square", {}, np.inf),
        (f.Gamma().at(shape=[3, 2.5], rate=[2, 1.5]), "kl", {}, 0.0221330385917),
        (f.Gamma().at(shape=[0.4, 2], rate=1), "l2", {}, np.inf),
        (f.Beta().at(a=[3, 2.5], b=[4, 2]), "kl", {}, 0.216957528519),
        (f.VonMises().at(angle=[0, 1], concentration=[2, 4]), "kl", {}, 1.48849154326),
        (gaussians(U, Q), "kl", {}, 1.91749888717),
        (gaussians([0, 0], Q), "fisher_rao", {}, 1.09085328412),
        (gaussians(U, P), "fisher_rao", {}, 1.86245971891),
        (gaussians(U, Q), "fisher_rao", {}, 1.93149317305),
        (f.ZeroMeanGaussian().at(cov=[P, Q]), "total_kl", {}, 0.184158894645),
        (POISSONS, "chi_square", {}, 1.22554092849),
        (HISTOGRAMS, "fisher_rao", {}, 1.43189081064),
        (HISTOGRAMS, "total_kl", {}, 0.956978569140),
        (HISTOGRAMS, "jensen_shannon", {}, 0.230645487904),
        (HISTOGRAMS, "alpha", {"alpha": 0.3}, 0.974125462469),
    ],
)
def test_check_values(both, name, options, expected):
    assert divergence(*both, name, **options) == pytest.approx(expected, rel=1e-9)
    assert pairwise(both, both, name, **options)[0, 1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("both", "inner"), [(POISSONS, 0.113132168861), (f.Rayleigh().at(scale=[2, 1]), 0.224199648656)]
)
def test_inner_products_mind_the_carrier(both, inner):
    squares = np.exp(-both.entropy(2))
    assert divergence(*both, "l2") == pytest.approx(squares.sum() - 2 * inner, rel=1e-9)
    assert divergence(*both, "cauchy_schwarz") == pytest.approx(
        -np.log(inner / squares.prod() ** 0.5)
    )


@pytest.mark.parametrize(
    "name",
    ["kl", "jeffreys", "squared_hellinger", "chi_square", "total_variation", "jensen_shannon"],
)
def test_members_on_the_boundary_agree_with_arrays(name):
    rows = np.array([[0, 0.5, 0.5], [0, 1, 0], [1, 0, 0], [0.2, 0.3, 0.5]])
    assert_allclose(pairwise(f.Categorical().at(p=rows), name), pairwise(rows, name), atol=1e-14)
    coins = np.array([0, 0.3, 1])
    expected = pairwise(np.column_stack([coins, 1 - coins]), name)
    assert_allclose(pairwise(f.Bernoulli().at(p=coins), name), expected, atol=1e-14)


@pytest.mark.parametrize(
    "both",
    [
        f.Normal().at(mean=[1e9, 1e9 + 1e3], sd=[1e3, 1e-2]),
        f.Gamma().at(shape=[1e-6, 1e-3], rate=[1, 5]),
        f.Beta().at(a=[0.05, 0.5], b=[0.1, 0.02]),
        f.VonMises().at(angle=[3.14, -3.13], concentration=[1e5, 4e4]),
        f.Pareto(2).at(shape=[0.01, 0.5]),
        f.Poisson().at(rate=[1e9, 1e9 + 4e4]),
        f.Poisson().at(rate=[3, 1e9]),
        f.NegativeBinomial(0.1).at(p=[1e-7, 1e-4]),
        f.Multinomial(9).at(p=[[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]]),
    ],
    ids=repr,
)
def test_integration_reaches_extreme_members(both):
    found = divergence(*both, "f", f=lambda u: (np.sqrt(u) - 1) ** 2 / 2)
    assert found == pytest.approx(divergence(*both, "squared_hellinger"), rel=1e-6)


def test_total_variation_of_gaussians():
    assert divergence(*f.Normal().at(mean=[0, 1], sd=1), "total_variation") == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1, rel=1e-10
    )
    both = f.Gaussian().at(mean=[[0, 0, 0], [1, 0, 0]], cov=np.eye(3))
    assert divergence(*both, "total_variation") == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1, abs=3e-3
    )


@given(
    st.floats(-5, 5),
    st.floats(0.1, 9),
    st.sampled_from(["kl", "hellinger", "jensen_shannon", "chernoff", "fisher_rao"]),
)
def test_a_change_of_variable_changes_nothing(a, b, name):
    normals = f.Normal().at(mean=[0, a], sd=[1, b])
    logs = f.LogNormal().at(mu=[5, 5 + 2 * a], sigma=[2, 2 * b])
    assert divergence(*logs, name) == pytest.approx(divergence(*normals, name), abs=1e-8)
    gammas = f.Gamma().at(shape=[2, b], rate=[1, np.exp(a)])
    inverses = f.InverseGamma().at(shape=[2, b], scale=[1, np.exp(a)])
    assert divergence(*inverses, name) == pytest.approx(divergence(*gammas, name), abs=1e-7)


def test_chernoff_exponent():
    assert chernoff(*NORMALS) == pytest.approx((0.172116722932, 0.370577402824), rel=1e-10)
    assert chernoff(*f.Bernoulli().at(p=[0, 1])).information == np.inf
    assert chernoff(*f.Bernoulli().at(p=[1, 0.25])).information == pytest.approx(np.log(4))


@pytest.mark.parametrize(("n", "prior"), [(1, 0.5), (10, 0.2), (200, 0.99)])
def test_bounds_hold_the_bayes_error(n, prior):
    total = np.arange(3000)
    error = np.minimum(
        prior * stats.poisson.pmf(total, 3 * n), (1 - prior) * stats.poisson.pmf(total, 5 * n)
    ).sum()
    lower, upper = bayes_error_bounds(*POISSONS, n, prior)
    alphas = np.linspace(0, 1, 20_001)
    jensen = 3 * alphas + 5 * (1 - alphas) - 3**alphas * 5 ** (1 - alphas)
    assert 0 < lower <= error <= upper
    assert upper == pytest.approx(
        (prior**alphas * (1 - prior) ** (1 - alphas) * np.exp(-n * jensen)).min(), rel=1e-5
    )


def test_error_exponent_is_that_of_the_closest_pair():
    found = error_exponent(f.Normal().at(mean=[0, 9, 4, 4.5, 20], sd=1))
    assert found.pair == (2, 3)
    assert found.exponent == pytest.approx(0.5**2 / 8)


@pytest.mark.parametrize(
    "both",
    [
        NORMALS,
        f.Normal().at(mean=[0, 300], sd=[1, 1e-2]),
        f.Exponential().at(rate=[1e-6, 1e6]),
        gaussians(U, Q),
        gaussians([30, -4], [[1e-2, 0], [0, 50]]),
    ],
    ids=repr,
)
def test_the_numerical_distance_matches_closed_forms(both):
    assert chain_length(*both) == pytest.approx(divergence(*both, "fisher_rao"), rel=1e-7)


def test_distance_between_directions_in_high_dimension():
    p, q = f.VonMisesFisher().at(direction=np.eye(1, 2000)[0], concentration=[50, 5000])
    expected = integrate.quad(
        lambda k: p.family.at(direction=np.eye(1, 2000)[0], concentration=k).var()[0] ** 0.5,
        50,
        5000,
    )[0]
    assert divergence(p, q, "fisher_rao") == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("alpha", [1, 0.75, 0.5, 0.15, 0])
def test_poisson_geodesics_are_straight_in_a_power_of_the_rate(alpha):
    t, power = np.array([0, 0.3, 0.9, 1]), alpha or 1e-9
    expected = ((1 - t) * 3**power + t * 5**power) ** (1 / power)
    assert_allclose(geodesic(*POISSONS, t, alpha).params["rate"], expected, rtol=1e-6)
    assert_allclose(geometry.alpha_geodesic([3], [5], t, alpha)[:, 0], expected, rtol=1e-6)


def test_the_generator_of_kl_stands_for_kl_between_distributions():
    kl, normals = geometry.KullbackLeibler(), f.Normal().at(mean=[1, 0], sd=1)
    assert divergence(*normals, kl) == pytest.approx(0.5)
    assert divergence(Mixture([1], normals[0]), normals[1], kl) == pytest.approx(0.5)
    assert_allclose(pairwise(normals, kl), [[0, 0.5], [0.5, 0]])
    assert centroid(normals, kl).var() == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: divergence(NORMALS[0], POISSONS[0]), "one family.*Normal.*Poisson"),
        (lambda: divergence(f.Binomial(3).at(p=0.5), f.Binomial(4).at(p=0.5)), "fixed parameters"),
        (
            lambda: divergence(gaussians(U, Q), f.Gaussian().at(mean=[0], cov=[[1]])),
            "differ in shape",
        ),
        (lambda: divergence(NORMALS, f.Normal().at(mean=[1, 2, 3], sd=1)), "pairwise"),
        (lambda: divergence(*NORMALS, "renyi"), "renyi takes alpha"),
        (lambda: divergence(*NORMALS, "kl", alpha=2), "no further options"),
        (lambda: divergence(*NORMALS, "logdet"), "no divergence between Distributions"),
        (lambda: geodesic(*NORMALS, 2), "from 0 to 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "both",
    [
        f.Normal().at(mean=0, sd=[100, 1]),
        f.Normal().at(mean=0, sd=[1.4, 1]),
        f.Normal().at(mean=0, sd=[1.42, 1]),
        f.Normal().at(mean=[0, 20], sd=1),
        f.Poisson().at(rate=[20, 2]),
        f.Poisson().at(rate=[1000, 10]),
        f.Exponential().at(rate=[1, 1.99]),
        f.Exponential().at(rate=[1, 2]),
        f.Weibull(0.7).at(scale=[1, 2]),
        f.Geometric().at(p=[0.1, 0.5]),
        f.Independent("bernoulli", 2).at(p=[[0.1, 0.5], [0.5, 0.6]]),
    ],
    ids=repr,
)
def test_an_unbounded_f_agrees_with_its_closed_form(both):
    for name, generator in (
        ("kl", lambda u: u * np.log(u)),
        ("reverse_kl", lambda u: -np.log(u)),
        ("chi_square", lambda u: (u - 1) ** 2),
    ):
        assert divergence(*both, "f", f=generator) == pytest.approx(
            divergence(*both, name), rel=1e-7
        ), name


def test_sampling_refuses_an_integral_that_a_few_draws_dominate():
    with pytest.raises(ValueError, match="dominate"):
        divergence(
            *f.Gaussian().at(mean=[0, 0], cov=[3 * np.eye(2), np.eye(2)]),
            "f",
            f=lambda u: (u - 1) ** 2,
        )


@pytest.mark.parametrize(("alpha", "variance"), [(1, 1.25), (0.5, 1.125), (0, 1)])
def test_geodesics_far_from_the_origin(alpha, variance):
    assert geodesic(*f.Normal().at(mean=[1e9, 1e9 + 1], sd=1), 0.5, alpha).var() == pytest.approx(
        variance
    )
