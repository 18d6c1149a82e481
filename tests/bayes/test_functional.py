import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import dualflat as df
from dualflat import bayes, divergence, families, geometry
from dualflat.bayes import frechet_derivative, functional_divergence, mean_function

F, G = families.Normal().at(mean=[0, 1], sd=[1, 2])
GRID = np.linspace(-20, 20, 2001)
X_LOG_X = geometry.CustomGenerator(lambda x: x * np.log(x), lambda x: 1 + np.log(x))
FORMS = {
    "distributions": (F, G, {}),
    "callables": (lambda x: F.pdf(x), lambda x: G.pdf(x), {}),
    "one of each": (lambda x: math.exp(-x * x / 2) / math.sqrt(2 * math.pi), G, {}),
    "scipy": (stats.norm(), stats.norm(1, 2), {}),
    "a grid": (F.pdf(GRID), G, {"grid": GRID}),
}


def quartic(values, weights):
    """Convex, and not pointwise."""
    return (weights @ values**2) ** 2 + weights @ values**2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("squared_error", 0.1002737),
        ("relative_entropy", 0.4431472),
        ("squared_bias", 0),
        (geometry.KullbackLeibler(), 0.4431472),
        (geometry.Beta(2), 0.1002737 / 2),
        (lambda values, weights: weights @ special.xlogy(values, values), 0.4431472),
    ],
)
def test_check_values(form, kind, expected):
    f, g, where = FORMS[form]
    assert functional_divergence(f, g, kind, **where) == pytest.approx(expected, abs=1e-7)


def test_unnormalised_functions_jumps_tails_and_counts():
    assert functional_divergence(lambda x: 2 * F.pdf(x), G, "relative_entropy") == pytest.approx(
        1.2725887
    )
    assert functional_divergence(lambda x: 2 * F.pdf(x), G, "squared_bias") == pytest.approx(1)
    assert functional_divergence(stats.uniform(0, 3), stats.uniform(0, 7.3)) == pytest.approx(
        1 / 3 - 1 / 7.3
    )
    assert (
        functional_divergence(stats.uniform(0, 3), stats.uniform(0, 2), "relative_entropy")
        == np.inf
    )
    assert functional_divergence(stats.cauchy(), lambda x: 0, "squared_bias") == pytest.approx(1)
    assert functional_divergence(np.sqrt, np.square, interval=(0, 1)) == pytest.approx(9 / 70)
    assert functional_divergence(
        stats.norm(5e5, 0.01), lambda x: 0, "squared_bias", points=[5e5]
    ) == pytest.approx(1)
    p, q, x = families.Poisson().at(rate=3), families.Geometric().at(p=0.3), np.arange(200)
    assert functional_divergence(p, q) == pytest.approx(((p.pdf(x) - q.pdf(x)) ** 2).sum())
    assert functional_divergence([1, 2], [2, 5], "relative_entropy") == pytest.approx(
        divergence([1, 2], [2, 5])
    )


@given(st.integers(0, 10**6))
def test_the_listed_properties(seed):
    rng = np.random.default_rng(seed)
    (f, g, h, other, a), w = rng.uniform(0.5, 2, (5, 6)), rng.random(6)

    def d(f, g, functional=quartic):
        return functional_divergence(f, g, functional, weights=w)

    def slope(at, way):
        return frechet_derivative(quartic, at, way, weights=w)

    assert d(f, f) == 0 < d(f, g)
    assert d((f + other) / 2, g) < (d(f, g) + d(other, g)) / 2
    shifted = d(f, g, lambda v, w: 3 * quartic(v, w) + w @ v**2 + w @ (a * v) + 5)
    assert shifted == pytest.approx(3 * d(f, g) + d(f, g, "squared_error"), 1e-5)
    assert d(f, h) == pytest.approx(
        d(f, g) + d(g, h) + slope(g, f - g) - slope(h, f - g), 1e-5, 1e-6
    )
    gaps = [d(x, g) - d(x, h) for x in (f, other, (f + other) / 2)]  # affine, so a bisector is flat
    assert gaps[2] == pytest.approx((gaps[0] + gaps[1]) / 2, 1e-5, 1e-6)
    assert d(f, g, "relative_entropy") == pytest.approx(
        d(np.log(g), np.log(f), geometry.Exponential())
    )
    nearest = g.clip(max=1)  # the projection on a convex set that holds f.clip(max=1)
    legs = [
        d(*pair, "relative_entropy")
        for pair in ((f.clip(max=1), g), (f.clip(max=1), nearest), (nearest, g))
    ]
    assert legs[0] >= legs[1] + legs[2] - 1e-12
    mean, shares = mean_function([f, g, h], [1, 2, 3]), np.array([1, 2, 3]) / 6
    risks = [shares @ [d(x, answer) for x in (f, g, h)] for answer in (other, mean)]
    assert risks[0] == pytest.approx(risks[1] + d(mean, other), 1e-5)


def test_means_of_other_kinds():
    expected = pytest.approx((F.pdf(0.3) + G.pdf(0.3)) / 2)
    assert (
        mean_function([F, G]).pdf(0.3) == mean_function([F.pdf, stats.norm(1, 2)])(0.3) == expected
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.sqrt, np.exp), "f is nan at"),
        (([1, 2], [1, 2, 3]), "differ in shape"),
        (([1, 2], np.exp), "given that grid"),
        (([1, -2], [1, 1], "relative_entropy"), "0 or more"),
        ((stats.norm([0, 1]), F), "not a batch"),
        ((stats.norm(1), F, geometry.ItakuraSaito()), "may be infinite"),
        ((stats.norm(40), F, X_LOG_X), "tails that underflow"),
        ((stats.norm(40), F, lambda v, w: w @ special.xlogy(v, v)), "does not settle"),
        ((F, G, geometry.LogDet()), "on matrices"),
        (([1, 2], [2, 1], lambda v, w: -(w @ v**2)), "not convex"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        bayes.functional_divergence(*arguments)


@pytest.mark.parametrize(
    ("first", "second", "kind", "expected"),
    [
        (stats.norm(1, 2), stats.norm(0, 1), "relative_entropy", 2 - np.log(2)),
        (stats.norm(0, 2).pdf, lambda x: F.pdf(x), "relative_entropy", 1.5 - np.log(2)),
        (stats.norm(40, 1).pdf, F.pdf, geometry.Beta(1), 800),
        (families.Normal().at(mean=1, sd=1), F, geometry.KullbackLeibler(), 0.5),
        (stats.norm(1, 1), F, X_LOG_X, 0.5),
        # ∫ 2 f/√g − 4 √f + 2 √g, of Gaussian integrals
        (stats.norm(1, 1), F, geometry.Beta(0.5), 2 * (8 * np.pi) ** 0.25 * (np.exp(0.5) - 1)),
        (stats.Normal(mu=1e5), stats.Normal(mu=1e5 + 1), "relative_entropy", 0.5),
        (stats.vonmises(2, loc=3), lambda x: 0, "squared_bias", 1),
        (stats.norm(1e5, 1), stats.norm(1e5 + 1, 2), "squared_error", 0.1002737),
        (stats.poisson(2), stats.poisson(3), "relative_entropy", 1 + 2 * np.log(2 / 3)),
        (df.families.Poisson().at(rate=3), lambda x: stats.poisson.pmf(x, 40), "squared_bias", 0),
        (stats.norm(5, 1), stats.norm(0, 1), lambda v, w: w @ special.xlogy(v, v), 12.5),
    ],
)
def test_tails_count(first, second, kind, expected):
    assert bayes.functional_divergence(first, second, kind) == pytest.approx(expected, abs=1e-6)
