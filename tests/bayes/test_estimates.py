import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from dualflat import bayes
from dualflat import families as f

U, COIN, POSITIVE = [2, 3, 7, 8], [1] + [0] * 9, (0, np.inf)
GAMMA = f.Gamma().at(shape=2, rate=1)


def uniform(a):
    return stats.uniform(0, a)


def mean_width(x, **options):
    """The parameter's estimate, under the loss whose restricted estimate is quickly given up."""
    with pytest.warns(UserWarning, match="infinite risk"):
        found = bayes.estimates(uniform, x, POSITIVE, loss="relative_entropy", **options)
    assert np.isnan(found.restricted)
    return found.parameter


@pytest.mark.parametrize(
    ("measure", "mean", "member", "densities"),
    [
        ("lebesgue", 12, 10.079368, [0.09375, 0.0384]),
        ("fisher", 10.666667, 9.513657, [0.1, 0.032768]),
        ("arc_length", 10.285714, 9.332232, [0.1022727, 0.0299747]),
    ],
)
def test_the_uniform_family(measure, mean, member, densities):
    closed, general = (
        bayes.uniform_estimates(U, measure),
        bayes.estimates(uniform, U, POSITIVE, measure=measure),
    )
    for found, tolerance in ((closed, 1e-6), (general, 2e-3)):
        assert found.parameter == pytest.approx(mean)
        assert found.restricted == pytest.approx(member, tolerance)
        assert_allclose(found.unrestricted([5, 10]), densities, atol=1e-7)


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        (f.InverseGamma().at(shape=1, scale=1), 10.042293),
        (stats.invgamma(2, scale=20), 10.358809),
        (lambda a: a * np.exp(-a / 5), 10.227797),
    ],
)
def test_priors_on_the_uniform(prior, mean):
    assert mean_width(U, prior=prior, measure="lebesgue") == pytest.approx(mean)


@pytest.mark.parametrize("family", [lambda p: f.Bernoulli().at(p=p), stats.bernoulli])
@pytest.mark.parametrize(
    ("measure", "a", "chance"), [("lebesgue", 1, 0.1666667), ("fisher", 0.5, 0.1363636)]
)
def test_a_coin(family, measure, a, chance):
    found = bayes.estimates(family, COIN, (0, 1), measure=measure)
    assert [*found[:2], found.unrestricted(1)] == pytest.approx([chance] * 3, abs=1e-6)
    assert bayes.predictive("bernoulli", COIN, f.Beta().at(a=a, b=a)).pmf(1) == pytest.approx(
        chance, abs=1e-7
    )


@pytest.mark.parametrize(
    "family", [lambda m: f.Normal().at(mean=m, sd=2), lambda m: stats.norm(m, 2)]
)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_normal_mean(family, offset):
    found = bayes.estimates(family, np.add(U, offset), (-np.inf, np.inf), loss="relative_entropy")
    assert np.subtract(found[:2], offset) == pytest.approx([5, 5], abs=0.02 if offset else 1e-6)
    assert found.unrestricted(offset + 3) == pytest.approx(stats.norm(5, 5**0.5).pdf(3))


def test_in_the_fisher_measure_the_parameter_alone_depends_on_its_form():
    forms = (lambda r: f.Exponential().at(rate=r)), (lambda s: stats.expon(scale=s))
    by_rate, by_scale = (bayes.estimates(form, U, POSITIVE) for form in forms)
    assert [by_rate.parameter, by_scale.parameter] == pytest.approx([4 / 20, 20 / 3])
    assert by_rate.restricted == pytest.approx(1 / by_scale.restricted, 1e-4)
    assert by_rate.unrestricted(3) == pytest.approx(by_scale.unrestricted(3))


def test_too_few_observations():
    assert bayes.uniform_estimates([3]).parameter == mean_width([3]) == np.inf
    with pytest.raises(ValueError, match="no finite mass"):
        bayes.estimates(uniform, [3], POSITIVE, measure="lebesgue")
    with pytest.raises(ValueError, match="likelihood above 0"):
        bayes.estimates(uniform, [-3], POSITIVE)


def test_check_values_of_the_predictives():
    assert bayes.predictive("poisson", U, GAMMA).pmf(4) == pytest.approx(0.1768065)
    assert bayes.predictive("exponential", U, GAMMA).pdf(4) == pytest.approx(0.0843115, abs=1e-7)
    assert bayes.predictive("rayleigh", U, GAMMA).pdf(4) == pytest.approx(0.1644234)
    dirichlet = f.Dirichlet().at(concentration=[1, 2, 3])
    assert_allclose(
        bayes.predictive("categorical", [0, 0, 2], dirichlet).pmf([0, 1, 2]),
        np.divide([3, 2, 4], 9),
    )
    assert bayes.predictive(f.Multinomial(2), [[2, 0, 0]], dirichlet).pmf(
        [2, 0, 0]
    ) == pytest.approx(3 / 8 * 4 / 9)
    known = bayes.predictive(
        f.FixedCovarianceGaussian([[4]]), np.c_[U], f.Gaussian().at(mean=[1], cov=[[1]])
    )
    assert [known.mean.item(), known.cov.item()] == pytest.approx([3, 4.5])


@pytest.mark.parametrize(
    ("family", "member", "prior"),
    [
        (f.Binomial(9), lambda p: stats.binom(9, p).pmf, stats.beta(2, 3)),
        (f.Geometric(), lambda p: stats.geom(p, loc=-1).pmf, stats.beta(2, 3)),
        (
            f.Weibull(1.5),
            lambda r: stats.weibull_min(1.5, scale=r ** (-1 / 1.5)).pdf,
            stats.gamma(2),
        ),
    ],
)
def test_other_predictives_match_their_integrals(family, member, prior):
    def evidence(x):
        return integrate.quad(lambda t: prior.pdf(t) * member(t)(x).prod(), 0, 1, epsabs=0)[0]

    found = bayes.predictive(family, U, f.Distribution.from_scipy(prior))
    assert getattr(found, "pmf" if family.support.whole else "pdf")(4) == pytest.approx(
        evidence([*U, 4]) / evidence(U)
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: bayes.uniform_estimates(U).unrestricted,
        lambda: bayes.predictive(uniform, U, interval=POSITIVE),
    ],
)
def test_the_mean_uniform_is_a_distribution(make):
    found, at = make(), [-1, 5, 12]
    exact = [0, 0.5, integrate.quad(lambda x: 0.1 * min(8 / x, 1) ** 5, 0, 12, points=[8])[0]]
    assert_allclose(found.cdf(at), exact, atol=1e-7)
    assert_allclose(found.logpdf(at), [-np.inf, np.log(0.1), np.log(0.1 / 1.5**5)], atol=1e-6)
    assert_allclose((found.sample(20_000, 0)[:, None] <= at).mean(axis=0), exact, atol=0.01)


def test_a_named_prior_gives_the_conjugate_result_by_quadrature():
    found, exact = (bayes.predictive("poisson", U, prior) for prior in ({"rate": GAMMA}, GAMMA))
    assert_allclose(found.logpdf([0, 4, 4.5, 40]), exact.logpmf([0, 4, 4.5, 40]), rtol=1e-7)
    assert_allclose(found.cdf([-1, 4.5, np.inf]), exact.cdf([-1, 4.5, np.inf]), rtol=1e-7)
