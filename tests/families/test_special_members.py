"""Extreme members, check values, a user's family, and the free negative binomial."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats

from dualflat import Distribution, Mixture, MixtureModel, divergence
from dualflat import families as f


def test_densities_at_extreme_parameters():
    axis = np.eye(1, 768)[0]
    assert f.VonMisesFisher().at(direction=axis, concentration=10).logpdf(axis) == pytest.approx(
        1468.656052
    )
    assert f.VonMises().at(angle=0, concentration=800).logpdf(0) == pytest.approx(2.423211)
    p = f.VonMisesFisher().at(direction=np.eye(1, 2000)[0], concentration=100)
    assert p.family.log_normalizer(p.natural) == pytest.approx(-4757.30050172, rel=1e-11)
    assert p.expectation[0] == pytest.approx(0.0498757441477, rel=1e-11)


def test_natural_parameters_outlive_underflow():
    assert f.Bernoulli().from_natural([50, 1000]).logpdf(0).tolist() == [-50, -1000]
    assert f.Binomial(3).from_natural(1000).logpdf([0, 3]) == pytest.approx([-3000, 0])
    assert (
        f.Poisson().from_natural(-800).logpdf(1)
        == f.Multinomial().from_natural([800]).logpdf([1, 0])
        == -800
    )
    assert divergence(*f.Bernoulli().from_natural([0, 50])) == pytest.approx(24.306853)
    assert divergence(*f.Categorical().from_natural([[0], [2000]])) == pytest.approx(
        1000 - np.log(2)
    )


def test_certain_members_score_in_a_mixture():
    coins = Mixture([1, 1], f.Independent("bernoulli", 2).at(p=[[1, 0], [1, 0.5]]))
    assert_allclose(coins.pdf([[1, 0], [1, 1], [0, 0]]), [0.75, 0.25, 0])
    dice = Mixture([1, 1], f.Categorical().at(p=[[0, 1, 0], [0, 0.5, 0.5]]))
    assert_allclose(dice.pdf([0, 1, 2, 3]), [0, 0.75, 0.25, 0])


@pytest.mark.parametrize(
    ("p", "orders", "expected"),
    [
        (f.Normal().at(mean=1, sd=2), (2, 0.5), 3.32534145520),
        (f.Poisson().at(rate=3), (), 1.93147019815),
        (f.Rayleigh().at(scale=2), (), 1.63518142273),
        (f.Rayleigh().at(scale=2), (0.5,), 1.79285626398),
        (f.InverseGaussian().at(mean=2, shape=3), (), 1.51622754933),
        (f.InverseGaussian().at(mean=2, shape=3), (2,), 1.22096002048),
        (f.Multinomial(7).at(p=[0.2, 0.3, 0.5]), (), 2.95820894083),
        (f.Bernoulli().at(p=0.25), (2, 2), 1 - 0.25**2 - 0.75**2),
        (f.Gamma().at(shape=0.4, rate=1), (2,), -np.inf),
        (f.Pareto().at(shape=1), (0.5,), np.inf),
    ],
)
def test_entropy(p, orders, expected):
    assert p.entropy(*orders) == pytest.approx(expected, rel=1e-10)


def test_beta_fit():
    assert f.Beta().fit([0.1, 0.4, 0.7]).values == pytest.approx(
        (1.35537050860, 2.08627356491), rel=1e-10
    )


def test_dirichlet_inverts_over_a_wide_range(rng):
    p = f.Dirichlet().at(concentration=10 ** rng.uniform(-3, 5, (300, 4)))
    assert_allclose(*f.Dirichlet().from_expectation(p.expectation).values, *p.values, rtol=1e-5)


def test_information_in_the_usual_parameters():
    assert_allclose(
        f.Normal().at(mean=1e9, sd=2).fisher_information("params"),
        np.diag([1 / 4, 2 / 4]),
        atol=1e-10,
    )
    expected = [[special.polygamma(1, 3), -1 / 2], [-1 / 2, 3 / 4]]
    assert_allclose(f.Gamma().at(shape=3, rate=2).fisher_information("params"), expected, rtol=1e-9)
    assert_allclose(f.Poisson().at(rate=[1e-6, 3, 1e9]).cramer_rao(10), [1e-7, 0.3, 1e8], rtol=1e-9)
    assert_allclose(f.Poisson().at(rate=[1e-6, 3, 1e9]).amari_chentsov(), [1e-6, 3, 1e9], rtol=1e-9)


@pytest.mark.parametrize(
    ("frozen", "message"),
    [
        (stats.cauchy(), "cauchy is not"),
        (stats.gamma(2, loc=1), "only with loc=0"),
        (stats.geom(0.5), "loc=-1"),
    ],
)
def test_scipy_distributions_with_no_counterpart(frozen, message):
    with pytest.raises(ValueError, match=message):
        Distribution.from_scipy(frozen)


def test_a_name_is_not_enough_for_a_fixed_parameter():
    with pytest.raises(ValueError, match=r"families.Binomial\(trials=…\)"):
        MixtureModel(1, "binomial").fit([[1]])


class TestFreeNegativeBinomial:
    @pytest.mark.parametrize(("size", "mean"), [(0.05, 3), (1, 6), (30, 2000)])
    def test_fit_is_the_likeliest(self, size, mean, rng):
        x = rng.negative_binomial(size, size / (size + mean), 3000)

        def loss(log_size):
            return -stats.nbinom.logpmf(x, r := np.exp(log_size), r / (r + x.mean())).sum()

        p = f.NegativeBinomial().fit(x)
        assert np.log(p.params["size"]) == pytest.approx(
            optimize.minimize_scalar(loss, (-3, 0)).x, abs=1e-5
        )
        assert p.mean() == pytest.approx(x.mean())

    @pytest.mark.parametrize("x", [[2, 3, 3, 4], [0, 0]])
    def test_with_no_overdispersion_it_is_a_poisson(self, x):
        assert_allclose(
            f.NegativeBinomial().fit(x).logpdf(x), stats.poisson.logpmf(x, np.mean(x)), atol=1e-5
        )

    @pytest.mark.long_if("hartigan")
    @pytest.mark.parametrize("algorithm", ["em", "kmle", "hartigan"])
    def test_each_component_and_column_has_its_own_size(self, algorithm):
        sizes, family = np.array([[1, 8], [20, 3]]), f.Independent("negative_binomial", 2)
        truth = Mixture(
            [2, 1], family.at(size=sizes, p=sizes / (sizes + np.array([[4, 60], [90, 5]])))
        )
        X = truth.sample(3000, 0)
        model = MixtureModel(2, "negative_binomial", algorithm=algorithm, random_state=0).fit(
            sparse.csr_array(X)
        )
        assert_allclose(model.mixture_.components.params["size"], sizes, rtol=0.2)
        assert (np.diff(model.objective_trace_) > -1e-9).all()
        assert model.score(X) == pytest.approx(model.objective_trace_[-1], abs=1e-3)

    def test_kl_between_sizes(self):
        x, (p, q) = np.arange(500), f.NegativeBinomial().at(size=[2, 5], p=[0.2, 0.5])
        expected = special.rel_entr(stats.nbinom.pmf(x, 2, 0.2), stats.nbinom.pmf(x, 5, 0.5)).sum()
        assert divergence(p, q) == pytest.approx(expected, rel=1e-10)
        with pytest.raises(ValueError, match="no exponential family"):
            divergence(p, q, "fisher_rao")
        a, b = stats.nbinom.pmf(x, 2, 0.2), stats.nbinom.pmf(x, 5, 0.5)
        assert divergence(p, q, "bhattacharyya") == pytest.approx(-np.log(np.sqrt(a * b).sum()))
        assert divergence(p, q, "l2") == pytest.approx(((a - b) ** 2).sum())
        assert divergence(p, q, "chi_square") == np.inf


class Maxwell(f.CustomFamily):
    support = f.domains.POSITIVE

    def statistic(self, x):
        return x**2

    def carrier(self, x):
        return 2 * np.log(x)

    def log_normalizer(self, theta):
        return np.log(np.sqrt(np.pi) / 4) - 1.5 * np.log(-theta)

    def gradient(self, theta):
        return -1.5 / theta


class MyNormal(f.CustomFamily):
    def statistic(self, x):
        return np.stack([x, x * x], axis=-1)

    def log_normalizer(self, theta):
        return -(theta[..., 0] ** 2) / (4 * theta[..., 1]) + 0.5 * np.log(-np.pi / theta[..., 1])

    def gradient(self, theta):
        mean = -theta[..., 0] / (2 * theta[..., 1])
        return np.stack([mean, mean**2 - 0.5 / theta[..., 1]], axis=-1)


class UnitGaussian(f.CustomFamily):
    event_ndim, identity_statistic = 1, True

    def statistic(self, x):
        return x

    def carrier(self, x):
        return stats.norm.logpdf(x).sum(axis=-1)

    def log_normalizer(self, theta):
        return (theta**2).sum(axis=-1) / 2

    def gradient(self, theta):
        return theta


class TestCustomFamily:
    @pytest.mark.parametrize("scale", [1e-5, 2, 1e6])
    def test_everything_follows_from_four_formulas(self, scale):
        p, known = Maxwell().from_expectation(3 * scale**2), stats.maxwell(scale=scale)
        assert p.logpdf(scale) == pytest.approx(known.logpdf(scale))
        assert (p.mean(), p.var(), p.entropy()) == pytest.approx(
            (known.mean(), known.var(), known.entropy()), rel=1e-8
        )
        assert p.fisher_information() == pytest.approx(6 * scale**4)
        assert stats.kstest(p.sample(5000, 0), known.cdf).pvalue > 0.01
        assert divergence(p, Maxwell().from_natural(9 * p.natural), "fisher_rao") == pytest.approx(
            1.5**0.5 * np.log(9)
        )

    def test_mixture_equals_the_built_in_one(self):
        x = Mixture([1, 2], f.Normal().at(mean=[20, 90], sd=[3, 10])).sample(500, 0)[:, None]
        ours, known = (
            MixtureModel(2, family, random_state=0).fit(x) for family in (MyNormal(), "normal")
        )
        assert_allclose(ours.score_samples(x), known.score_samples(x), atol=1e-5)

    def test_vectors_and_sparse_rows(self, rng):
        X = rng.normal(size=(200, 3)) + 8 * (np.arange(200) % 2)[:, None]
        model = MixtureModel(2, UnitGaussian(), random_state=0).fit(sparse.csr_array(X))
        assert_allclose(
            model.mixture_.components.natural, [X[::2].mean(0), X[1::2].mean(0)], atol=1e-6
        )

    def test_a_parameter_outside_the_domain(self):
        with pytest.raises(ValueError, match="no maxwell has the natural parameter"):
            Maxwell().from_natural(1)
        with pytest.raises(ValueError, match="no maxwell has the expectation parameter"):
            Maxwell().from_expectation(-1)

    def test_a_divergent_integral_is_infinite(self):
        class Spiky(Maxwell):  # a gamma of shape 0.1 in x²
            def carrier(self, x):
                return -0.8 * np.log(x)

            def log_normalizer(self, theta):
                return special.gammaln(0.1) - np.log(2) - 0.1 * np.log(-theta)

        assert Spiky().from_natural(-1).entropy(2) == -np.inf


def test_a_product_keeps_a_logit():
    p, q = (
        f.Product.of(f.Bernoulli().from_natural(logit), f.Normal().at(mean=0, sd=1))
        for logit in (0, 50)
    )
    assert divergence(p, q) == pytest.approx(24.306853)
    assert f.Bernoulli().from_natural(40) != f.Bernoulli().from_natural(50)


def test_derivatives_do_not_depend_on_units():
    assert f.Rayleigh().at(scale=1e9).amari_chentsov() == pytest.approx(1.6e55)
    assert f.Exponential().at(rate=1e-15).cramer_rao() == pytest.approx(1e-30, rel=1e-9, abs=0)
    with pytest.raises(ValueError, match="boundary"):
        f.Bernoulli().at(p=0).fisher_information("params")


def test_skewed_inverse_gaussians_stay_in_their_support():
    x = f.InverseGaussian().at(mean=1e9, shape=1e-6).sample(10_000, 0)
    assert (1 / x).mean() == pytest.approx(1e6, rel=0.05)
