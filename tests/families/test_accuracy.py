"""KL, log-densities and entropies against textbook formulas in 100-digit arithmetic."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import log, loggamma, mpf, pi

from dualflat import divergence, pairwise
from dualflat import families as f


def log_bessel(order, z):
    if z > 1e5:  # where the series is hopeless, Hankel's expansion is exact
        series = mp.fsum(
            mp.rf(0.5 + order, k) * mp.rf(0.5 - order, k) / mp.fac(k) / (2 * z) ** k
            for k in range(40)
        )
        return z - log(2 * pi * z) / 2 + log(series)
    return log(mp.besseli(order, z, maxterms=10**6))


def sphere(d):
    def normalizer(a, b):
        kappa = mp.hypot(a, b)
        return (
            d * log(2 * pi) / 2 + log_bessel(mpf(d) / 2 - 1, kappa) - (mpf(d) / 2 - 1) * log(kappa)
        )

    return normalizer


def normal(a, b):
    return -a * a / (4 * b) + log(-pi / b) / 2


# family: θ from the parameters, F, t, the carrier
TEXTBOOK = {
    f.Bernoulli(): (
        lambda p: [log(p / (1 - p))],
        lambda t: log(1 + mp.exp(t)),
        lambda x: [x],
        lambda x: 0,
    ),
    f.Binomial(10**9): (
        lambda p: [log(p / (1 - p))],
        lambda t: 10**9 * log(1 + mp.exp(t)),
        lambda x: [x],
        lambda x: log(mp.binomial(10**9, x)),
    ),
    f.Poisson(): (lambda r: [log(r)], mp.exp, lambda x: [x], lambda x: -loggamma(x + 1)),
    f.Geometric(): (
        lambda p: [log(1 - p)],
        lambda t: -log(1 - mp.exp(t)),
        lambda x: [x],
        lambda x: 0,
    ),
    f.NegativeBinomial(1e6): (
        lambda p: [log(1 - p)],
        lambda t: -1e6 * log(1 - mp.exp(t)),
        lambda x: [x],
        lambda x: log(mp.binomial(x + 999999, x)),
    ),
    f.Exponential(): (lambda r: [-r], lambda t: -log(-t), lambda x: [x], lambda x: 0),
    f.Rayleigh(): (lambda s: [-1 / (2 * s * s)], lambda t: -log(-2 * t), lambda x: [x * x], log),
    f.Weibull(1.5): (
        lambda s: [-(s**-1.5)],
        lambda t: -log(-t),
        lambda x: [x**1.5],
        lambda x: log(1.5) + log(x) / 2,
    ),
    f.Laplace(): (lambda b: [-1 / b], lambda t: log(-2 / t), lambda x: [abs(x)], lambda x: 0),
    f.Pareto(2): (
        lambda a: [-a - 1],
        lambda t: log(2) - log(-t - 1),
        lambda x: [log(x / 2)],
        lambda x: 0,
    ),
    f.Normal(): (
        lambda m, s: [m / s**2, -1 / (2 * s**2)],
        normal,
        lambda x: [x, x * x],
        lambda x: 0,
    ),
    f.Gamma(): (
        lambda a, b: [a - 1, -b],
        lambda s, t: loggamma(s + 1) - (s + 1) * log(-t),
        lambda x: [log(x), x],
        lambda x: 0,
    ),
    f.InverseGamma(): (
        lambda a, b: [-a - 1, -b],
        lambda s, t: loggamma(-s - 1) + (s + 1) * log(-t),
        lambda x: [log(x), 1 / x],
        lambda x: 0,
    ),
    f.Nakagami(): (
        lambda m, w: [2 * m - 1, -m / w],
        lambda s, t: loggamma((s + 1) / 2) - (s + 1) / 2 * log(-t) - log(2),
        lambda x: [log(x), x * x],
        lambda x: 0,
    ),
    f.InverseGaussian(): (
        lambda m, s: [-s / (2 * m * m), -s / 2],
        lambda s, t: -2 * mp.sqrt(s * t) - log(-2 * t) / 2,
        lambda x: [x, 1 / x],
        lambda x: -log(2 * pi * x**3) / 2,
    ),
    f.Beta(): (
        lambda a, b: [a - 1, b - 1],
        lambda s, t: loggamma(s + 1) + loggamma(t + 1) - loggamma(s + t + 2),
        lambda x: [log(x), log(1 - x)],
        lambda x: 0,
    ),
    f.VonMises(): (
        lambda a, k: [k * mp.cos(a), k * mp.sin(a)],
        sphere(2),
        lambda x: [mp.cos(x), mp.sin(x)],
        lambda x: 0,
    ),
}
every_family = pytest.mark.parametrize("family", TEXTBOOK, ids=repr)
exponents = st.lists(st.floats(-6, 9), min_size=2, max_size=2)
changes = st.lists(
    st.sampled_from([0, 4.4e-7, -4.4e-7, 1e-4, -0.02, 0.1, -0.3, 2, 12, -12]),
    min_size=2,
    max_size=2,
)


def at(family, logs):
    values = {}
    for (name, parameter), exponent in zip(family.parameters.items(), logs, strict=False):
        value = 10.0**exponent
        values[name] = min(value / (1 + value), 1 - 1e-15) if parameter.domain.high == 1 else value
        values[name] = exponent / 4 if name == "angle" else values[name]
    return family.at(**values)


def exact(p):
    natural, normalizer = TEXTBOOK[p.family][:2]
    theta = natural(*(mpf(float(value)) for value in p.values))
    return theta, normalizer(*theta), gradient(normalizer, theta)


def gradient(function, at):
    steps = [mpf(10) ** -30 * (abs(x) or 1) for x in at]
    moved = lambda i, h: function(*(x + h * (j == i) for j, x in enumerate(at)))  # noqa: E731
    return [(moved(i, h) - moved(i, -h)) / (2 * h) for i, h in enumerate(steps)]


def near(value):
    return pytest.approx(float(value), rel=1e-9, abs=1e-9)


@pytest.mark.sampled
@every_family
@settings(max_examples=120)
@given(exponents, changes)
def test_kl(family, logs, moves):
    with mp.workdps(140):
        p, q = at(family, logs), at(family, np.add(logs, moves))
        (a, first, eta), (b, second, _) = exact(p), exact(q)
        expected = pytest.approx(
            float(second - first - mp.fdot(np.subtract(b, a), eta)), rel=1e-9, abs=1e-100
        )
    assert divergence(p, q, "kl") == expected
    assert pairwise(p, q, "kl").item() == expected


def test_table_of_nearly_uniform_von_mises():
    p, q = f.VonMises().at(angle=[0, 0.5], concentration=10 ** np.array([-1.75, -1.75 + 4.4e-7]))
    (a, first, eta), (b, second, _) = exact(p), exact(q)
    expected = float(second - first - mp.fdot(np.subtract(b, a), eta))
    assert pairwise(p, q).item() == pytest.approx(expected, rel=1e-9, abs=0)


@every_family
@given(exponents)
def test_log_density_and_entropy(family, logs):
    p = at(family, logs)
    (theta, normalizer, eta), (statistic, carrier) = exact(p), TEXTBOOK[family][2:]
    for x in p.sample(3, 0):
        point = mpf(float(x))
        assert p.logpdf(x) == near(mp.fdot(statistic(point), theta) - normalizer + carrier(point))
    if not family.has_carrier:
        assert p.entropy() == near(normalizer - mp.fdot(theta, eta))


@pytest.mark.parametrize("size", [1e-6, 0.3, 40, 3e3, 1e7, 1e9])
def test_entropies_of_counts(size):
    def total(log_mass, sd):
        step = max(1, int(sd / 4))  # the trapezoid rule is exact for so smooth a bell
        logs = [
            log_mass(mpf(x))
            for x in range(max(0, int(size - 14 * sd)), int(size + 14 * sd) + 30, step)
        ]
        return -step * mp.fsum(mp.exp(value) * value for value in logs)

    assert f.Poisson().at(rate=size).entropy() == near(
        total(lambda x: x * log(size) - size - loggamma(x + 1), size**0.5)
    )
    assert f.Poisson().at(rate=size).entropy(2) == near(
        2 * mpf(size) - log_bessel(0, 2 * mpf(size))
    )
    n, p = 4 * 10**9, mpf(size / 4e9)
    binomial = total(
        lambda x: log(mp.binomial(n, x)) + x * log(p) + (n - x) * log(1 - p), size**0.5
    )
    assert f.Binomial(n).at(p=float(p)).entropy() == near(binomial)
    assert f.Multinomial(n).at(p=[float(p), 1 - float(p)]).entropy() == near(binomial)
    geometric = f.Geometric().at(p=1 / (1 + size))
    assert f.Family.entropy(geometric.family, geometric) == near(geometric.entropy())


@pytest.mark.parametrize(
    ("mean", "shape"), list(itertools.product([1e-6, 1, 1e9], [1e-6, 400, 1e9]))
)
def test_entropy_of_the_inverse_gaussian(mean, shape):
    z = 2 * mpf(shape) / mean
    expected = log(2 * pi * mp.e * mpf(mean) ** 3 / shape) / 2 - 1.5 * mp.exp(z) * mp.e1(z)
    assert f.InverseGaussian().at(mean=mean, shape=shape).entropy() == near(expected)


@pytest.mark.parametrize("d", [3, 8, 768, 5000])
@pytest.mark.parametrize("kappa", [1e-6, 1, 300, 4e3, 1e9])
def test_von_mises_fisher(d, kappa):
    normalizer, axis = sphere(d), np.eye(1, d)[0]
    p = f.VonMisesFisher().at(direction=axis, concentration=kappa)
    first, (length, _) = normalizer(mpf(kappa), 0), gradient(normalizer, [mpf(kappa), mpf(0)])
    assert p.logpdf(axis) == near(kappa - first)
    assert p.entropy() == near(first - kappa * length)
    assert f.VonMisesFisher().from_expectation(p.expectation).params[
        "concentration"
    ] == pytest.approx(kappa)
    for other in kappa * np.array([1 + 1e-6, 1.2, 1.5, 1e-5]):
        expected = normalizer(mpf(other), 0) - first - (mpf(other) - kappa) * length
        q = f.VonMisesFisher().at(direction=axis, concentration=other)
        assert divergence(p, q, "kl") == pytest.approx(float(expected), rel=1e-9, abs=0)


@pytest.mark.parametrize("change", [1e-6, 1e-2, 5, 1e12])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_gaussians(change, offset, rng):
    root = rng.normal(size=(4, 4))
    a = root @ root.T + np.eye(4)
    stretch = np.sqrt(1 + change * np.array([1, 0, 0.3, 0]))
    p = f.Gaussian().at(mean=offset + np.zeros(4), cov=a)
    q = f.Gaussian().at(
        mean=offset + min(change, 9) * rng.normal(size=4), cov=a * np.outer(stretch, stretch)
    )
    for first, second in ((p, q), (q, p)):
        gap = mp.matrix(first.mean().tolist()) - mp.matrix(second.mean().tolist())
        precision = mp.matrix(second.cov().tolist()) ** -1
        ratio = precision * mp.matrix(first.cov().tolist())
        twice = (
            sum(ratio[i, i] for i in range(4))
            - 4
            - log(mp.det(ratio))
            + (gap.T * precision * gap)[0]
        )
        assert divergence(first, second) == pytest.approx(float(twice / 2), rel=1e-9, abs=0)
        assert pairwise(first, second).item() == pytest.approx(float(twice / 2), rel=1e-9, abs=0)


@pytest.mark.parametrize("df", [2.5, 1e9])
def test_wishart_of_one_dimension_is_a_gamma(df):
    p, q = f.Wishart(df).at(scale=[[3.0]]), f.Gamma().at(shape=df / 2, rate=1 / 6)
    x = q.sample(4, 0)
    assert p.logpdf(x[:, None, None]) == pytest.approx(q.logpdf(x), abs=1e-9)
    assert (p.entropy(), p.entropy(2)) == pytest.approx((q.entropy(), q.entropy(2)), abs=1e-9)


@pytest.mark.parametrize("a", [1, 1e3, 1e9])
@pytest.mark.parametrize("ratio", [1 + 1e-6, 1.3, 10, 1e4])
def test_kl_of_betas_with_one_dominant_parameter(a, ratio):
    p, q = f.Beta().at(a=[a, a * ratio], b=1e-6)
    (s, first, eta), (t, second, _) = exact(p), exact(q)
    assert divergence(p, q) == pytest.approx(
        float(second - first - mp.fdot(np.subtract(t, s), eta)), rel=1e-9, abs=0
    )
