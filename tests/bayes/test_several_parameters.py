import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from dualflat import bayes
from dualflat import families as f

U, POSITIVE, REAL = [2, 3, 7, 8], (0, np.inf), (-np.inf, np.inf)
X = np.random.default_rng(0).gamma(4, 2, 20)


def student(x):
    """The normal's predictive under Jeffreys's prior, dμ dσ/σ²."""
    n = len(x)
    return stats.t(n, np.mean(x), np.std(x) * np.sqrt((n + 1) / n))


@settings(max_examples=2)
@given(st.sampled_from([3000, 30]), st.floats(-1e6, 1e6), st.floats(-9, 9))
def test_a_normal_gives_students_t_in_any_units(n, origin, power):
    x = (origin + np.random.default_rng(n).normal(size=n)) * 10**power
    found, exact = bayes.predictive("normal", x), student(x)
    at = exact.ppf([1e-4, 0.2, 0.5, 0.99])
    assert_allclose(found.logpdf(at), exact.logpdf(at), atol=1e-4)
    assert_allclose(found.cdf(at), exact.cdf(at), rtol=1e-4)


def test_under_relative_entropy_the_best_normal_has_the_predictives_moments():
    found = bayes.estimates("normal", X, loss="relative_entropy")
    assert_allclose(list(found.restricted.values()), [X.mean(), student(X).std()], rtol=1e-5)
    sd = stats.invgamma(10, scale=10 * X.var()).expect(np.sqrt)
    assert found.parameter == pytest.approx({"mean": X.mean(), "sd": sd})


def gamma_mean(function, x, prior):
    """Under a prior(shape)/rate, given which the rate is Gamma(n·shape, Σx)."""
    n, total, logs = len(x), np.sum(x), np.log(x).sum()

    def weight(a):
        return prior(a) * np.exp(
            special.gammaln(n * a) - n * special.gammaln(a) + a * (logs - n * np.log(total))
        )

    mass = integrate.quad(weight, 0, 150, epsabs=0)[0]
    return integrate.quad_vec(lambda a: weight(a) * function(a) / mass, 0, 150, epsrel=1e-8)[0]


def jeffreys(a):
    return np.sqrt(a * special.polygamma(1, a) - 1)


def test_the_gamma_matches_an_integral_over_its_shape():
    found, at = bayes.estimates("gamma", U), np.array([0.1, 4, 30])
    shape = gamma_mean(lambda a: a, U, jeffreys)
    assert found.parameter == pytest.approx({"shape": shape, "rate": shape / 5}, 1e-5)
    # Given the shape, x/(x + Σx) is Beta(shape, n·shape).
    cdf = gamma_mean(lambda a: special.betainc(a, 4 * a, at / (at + 20)), U, jeffreys)
    assert_allclose(found.unrestricted.cdf(at), cdf, rtol=1e-4)
    draws = pickle.loads(pickle.dumps(found)).unrestricted.sample(20_000, 0)
    assert_allclose((draws[:, None] <= at).mean(axis=0), cdf, atol=0.01)


def test_the_restricted_gamma_has_the_least_squared_error():
    found, x = bayes.estimates("gamma", X), np.linspace(0, 80, 801)[1:]
    mean = found.unrestricted.pdf(x)
    best = optimize.least_squares(lambda t: stats.gamma.pdf(x, t[0], 0, 1 / t[1]) - mean, [4, 0.5])
    assert_allclose(list(found.restricted.values()), best.x, rtol=1e-4)


def test_improbable_spikes_do_not_decide_the_restricted_gamma():
    x = stats.gamma(1.3).ppf((np.arange(10) + 0.5) / 10)
    assert bayes.estimates("gamma", x).restricted["shape"] == pytest.approx(1.3, 0.2)


def test_a_scipy_family_has_the_same_fisher_measure():
    found = bayes.predictive(stats.norm, X, interval=[REAL, POSITIVE])
    assert_allclose(found.pdf([1, 9]), student(X).pdf([1, 9]), rtol=1e-5)


def test_the_arc_length_measure_is_the_volume_in_l2():
    found, exact = (
        bayes.estimates("normal", X, measure=measure).parameter
        for measure in ("arc_length", lambda mean, sd: sd**-3)
    )
    assert found == pytest.approx(exact, 1e-5)


@pytest.mark.parametrize(
    "prior",
    [
        {"shape": f.Exponential().at(rate=0.5), "rate": np.reciprocal},
        [stats.expon(scale=2), np.reciprocal],
        lambda shape, rate: np.exp(-shape / 2) / rate,
    ],
)
def test_priors_by_name_in_order_or_joint(prior):
    exact = gamma_mean(
        lambda a: stats.betaprime.pdf(4, a, 20 * a, scale=X.sum()), X, lambda a: np.exp(-a / 2)
    )
    assert bayes.predictive("gamma", X, prior).pdf(4) == pytest.approx(exact, 1e-5)


def test_three_parameters_with_an_atom():
    found = bayes.predictive(f.Hurdle("log_normal"), [0] * 12 + [*X])
    # Jeffreys's measure is z^(−1/2) (1 − z)^(1/2) in the chance of a zero.
    zero = 12.5 / 34
    assert found.pdf(0) == pytest.approx(zero, 1e-5)
    assert found.cdf(9) == pytest.approx(
        zero + (1 - zero) * student(np.log(X)).cdf(np.log(9)), 1e-5
    )


def test_counts_of_two_parameters():
    found = bayes.estimates(f.ZeroInflated("poisson"), [0] * 9 + [50, 61, 47] * 3)
    # Poisson's own zeros are negligible, so the chance is Beta(9.5, 10) and the rate a gamma.
    assert found.parameter == pytest.approx({"zero": 9.5 / 19.5, "rate": 474.5 / 9}, 1e-5)
    exact = 10 / 19.5 * stats.nbinom(474.5, 0.9).pmf(np.arange(1, 200))
    assert_allclose(found.unrestricted.pmf(np.arange(1, 200)), exact, atol=1e-7)
    assert found.restricted["zero"] == pytest.approx(9.5 / 19.5, 0.01)


def test_what_does_not_exist_is_not_a_number():
    assert bayes.estimates("nakagami", [*U, 3, 7, 8]).parameter["spread"] == np.inf
    with pytest.warns(UserWarning, match="infinite risk under squared_error"):
        assert np.isnan(bayes.estimates("gamma", X**8).restricted["shape"])


@pytest.mark.parametrize(
    ("family", "x", "options", "message"),
    [
        ("normal", [1, 1, 1], {}, "no finite mass"),
        ("gamma", [2], {}, "no smooth peak. It may have no finite mass"),
        (
            stats.cauchy,
            [-10, -10.1, -9.9, 10, 10.1, 9.9],
            {"interval": [REAL, (0.01, 0.3)], "measure": "lebesgue"},
            "separate peaks",
        ),
        ("gaussian", U, {}, "Use 'normal'"),
        ("gamma", [1, -1], {}, "-1"),
        ("gamma", U, {"prior": {"scale": np.exp}}, "'shape'"),
        ("gamma", U, {"prior": stats.expon()}, "all 2 parameter"),
        ("gamma", U, {"interval": POSITIVE}, "each of shape, rate"),
        (stats.norm, U, {}, "needs an interval"),
        (lambda a: stats.norm(a), U, {"interval": [REAL, REAL]}, "must take the 2"),
        (stats.norm, U, {"interval": [REAL] * 5}, "at most 4"),
    ],
)
def test_refusals(family, x, options, message):
    with pytest.raises(ValueError, match=message):
        bayes.estimates(family, x, **options)


def test_angles_may_lie_in_any_turn():
    x = np.array([-0.3, 0.2, 0.5, -0.1, 0.05, -0.4])
    near, far = (bayes.estimates("von_mises", x + s, measure="lebesgue").restricted for s in (0, 5))
    assert far["angle"] == pytest.approx(near["angle"] + 5 - 2 * np.pi)
    assert far["concentration"] == pytest.approx(near["concentration"], rel=1e-5)


@pytest.mark.parametrize(("family", "interval"), [("gamma", None), (stats.gamma, (0, np.inf))])
def test_arc_length_is_refused_near_densities_outside_l2(family, interval):
    given = family if interval is None else lambda shape: family(shape)
    with pytest.raises(ValueError, match="'arc_length' is infinite"):
        bayes.estimates(given, X[:8] / 8, interval, measure="arc_length")
