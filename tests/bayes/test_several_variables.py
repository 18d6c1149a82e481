import numpy as np
import pytest
from scipy import special, stats

from dualflat import families, geometry
from dualflat.bayes import functional_divergence, mean_function

F, G = stats.multivariate_normal([1, -1]), stats.multivariate_normal([-1, 1])
# For unit Gaussians in the plane, ∫fg = exp(−‖gap‖² / 4) / 4π and KL = ‖gap‖² / 2.
SQUARED_ERROR, KL = (1 - np.exp(-2)) / (2 * np.pi), 4
AXES = np.linspace(-9, 9, 61), np.linspace(-8, 8, 41)
NODES = np.stack(np.meshgrid(*AXES, indexing="ij"), axis=-1)


def f(x):
    return np.exp(-((x - [1, -1]) ** 2).sum(axis=-1) / 2) / (2 * np.pi)


def g(x):
    return f(-x)


def entropy(values, weights):
    return weights @ special.xlogy(values, values)


FORMS = {
    "scipy": (F, G, {}),
    "methods": (F.pdf, G.pdf, {}),
    "ours and a callable": (families.Gaussian().at(mean=[1, -1], cov=np.eye(2)), g, {}),
    "a box": (f, g, {"interval": [(-8, 8), (-7, 9)]}),
    "axes": (f(NODES), G, {"grid": AXES}),
    "one point at a time": (lambda x: f(np.array([x[0], x[1]]).reshape(2)), g, {"grid": AXES}),
    "nodes": (f, G, {"grid": NODES, "weights": 0.3 * 0.4}),
    "tables": (f(NODES), g(NODES), {"weights": 0.3 * 0.4}),
}


@pytest.mark.parametrize("form", FORMS)
def test_gaussians_in_the_plane(form):
    first, second, where = FORMS[form]
    for kind, expected in ("squared_error", SQUARED_ERROR), (entropy, KL):
        found = functional_divergence(first, second, kind, **where)
        assert found == pytest.approx(expected, rel=1e-4)


def test_other_kinds_and_densities(rng):
    assert functional_divergence(F, G, geometry.KullbackLeibler()) == pytest.approx(KL)
    half = functional_divergence(
        F, lambda x: 0 * x[:, 0], "squared_bias", interval=[(1, 9), (-9, 9)]
    )
    assert half == pytest.approx(1 / 4, rel=1e-3)
    half = functional_divergence(f, g, interval=[(-np.inf, np.inf), (0, np.inf)])
    assert half == pytest.approx(SQUARED_ERROR / 2, rel=1e-3)
    gammas = families.Independent("exponential", 2).at(rate=[1, 1])
    expected = -2 + np.log(2 * np.pi) + (1 + 5) / 2  # −entropy − E[log F]
    assert functional_divergence(gammas, F, "relative_entropy") == pytest.approx(expected, rel=5e-3)
    a, b = (stats.gaussian_kde(rng.normal(size=(3, 20))) for _ in range(2))
    expected = a.integrate_kde(a) - 2 * a.integrate_kde(b) + b.integrate_kde(b)
    assert functional_divergence(a, b) == pytest.approx(expected)
    assert functional_divergence(a, b, lambda v, w: w @ v**2) == pytest.approx(expected, rel=5e-3)


def test_a_mean_takes_points():
    for functions in (F, G), (f, g):
        assert mean_function(functions)(NODES) == pytest.approx((f(NODES) + g(NODES)) / 2)


@pytest.mark.parametrize(
    ("arguments", "where", "message"),
    [
        ((lambda x: F.pdf(x), lambda x: 0), {}, "f gives one number for a vector"),
        ((f, lambda x: G.pdf(x)), {"interval": (-5, 5)}, "f gives one number for a vector"),
        ((F, stats.norm()), {}, "f has 2, g has 1"),
        ((F, G), {"interval": (0, 1)}, "interval has 1"),
        ((F, G), {"grid": AXES[0]}, "grid has 1"),
        ((F, np.cos), {"grid": AXES}, "g must turn a vector of 2 numbers into one"),
        ((F, g), {"points": [0, 0]}, "points is for one variable"),
        ((f, g), {"interval": [(-1e4, 1e4)] * 2}, "do not resolve"),
        ((stats.dirichlet([1, 2]), F), {}, "Dirichlet.* no density on"),
        ((stats.invwishart(3, np.eye(2)), F), {}, "invwishart"),
    ],
)
def test_refusals(arguments, where, message):
    with pytest.raises(ValueError, match=message):
        functional_divergence(*arguments, **where)
