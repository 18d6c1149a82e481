import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import FAMILIES, member
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from dualflat import Mixture
from dualflat import families as f

A = Mixture([0.3, 0.7], f.Normal().at(mean=[0, 3], sd=[1, 2]))
B = Mixture([0.5, 0.5], f.Normal().at(mean=[-1, 2], sd=1))
GAUSSIANS = [f.Gaussian(form) for form in ("full", "tied", "diag", "spherical")]
GAUSSIANS += [f.Independent("normal", 3), f.ZeroMeanGaussian()]
SPLIT = [*GAUSSIANS, f.Independent("gamma", 3), f.Product(["poisson", ("gaussian", 2), "gamma"])]
SCALARS = [family for family in FAMILIES if not family.event_ndim] + [f.NegativeBinomial()]


def mixture(family, rng, k=3):
    return Mixture(rng.dirichlet(np.full(k, 3)), member(family, rng, (k,)))


def test_check_values():
    p = f.Gaussian().at(mean=[[0, 0], [2, 3]], cov=[[[1, 0.5], [0.5, 1]], [[2, -1], [-1, 2]]])
    m = Mixture([0.4, 0.6], p)
    assert m.marginal([0]).pdf(1) == m.marginal(0).pdf(1) == pytest.approx(0.2286057)
    given = m.condition([0], [1])
    assert [given.mean().item(), given.var().item()] == pytest.approx([2.229844, 3.379633])
    product, log_mass = A.product(B, return_log_mass=True)
    assert [product.mean(), np.exp(log_mass)] == pytest.approx([1.0275618, 0.1176302])


def test_a_far_condition_keeps_its_small_weight():
    m = Mixture([1, 1, 0], f.Gaussian().at(mean=[[0, 0], [1, 1], [5, 5]], cov=np.eye(2)))
    assert m.condition([0], [100]).weights == pytest.approx([np.exp(-99.5), 1, 0], 1e-9, 0)
    assert m.conditional_mean([0], [100, 1e6, -1e6]).tolist() == [[1], [1], [0]]


@pytest.mark.parametrize("family", SPLIT, ids=repr)
@pytest.mark.parametrize("columns", [[0], [2], [2, 0], [1, 2]])
def test_the_joint_is_the_marginal_times_the_conditional(family, columns, rng):
    m = mixture(family, rng)
    X, rest = m.sample(4, rng), np.delete(np.arange(m.n_columns), columns)
    means, covs = m.conditional_mean(columns, X[:, columns], return_cov=True)
    for x, mean, cov in zip(X, means, covs, strict=True):
        given = m.condition(columns, x[columns])
        parts = m.marginal(columns).logpdf([x[columns]]) + given.logpdf([x[rest]])
        assert parts == pytest.approx(m.logpdf([x]))
        assert_allclose(mean, given.mean(), atol=1e-12)
        assert_allclose(cov, given.cov(), atol=1e-12)
    assert_allclose(m.marginal(columns).cov(), m.cov()[np.ix_(columns, columns)], atol=1e-12)


@pytest.mark.parametrize("family", [f.Dirichlet(), f.Multinomial(7)], ids=repr)
def test_one_column_of_proportions(family, rng):
    m = mixture(family, rng)
    assert [m.marginal(1).mean(), m.marginal(1).var()] == pytest.approx([m.mean()[1], m.var()[1]])


@pytest.mark.parametrize("family", GAUSSIANS, ids=repr)
def test_affine_maps(family, rng):
    m, a, b = mixture(family, rng), rng.normal(size=(3, 3)), rng.normal(size=3)
    x = m.sample(5, rng)
    assert_allclose(m.affine(a, b).logpdf(x @ a.T + b), m.logpdf(x) - np.linalg.slogdet(a)[1])
    twice = a[[0, 0]]
    assert_allclose(m.affine(twice, noise=2).cov(), twice @ m.cov() @ twice.T + 2 * np.eye(2))
    with pytest.raises(ValueError, match="not positive definite"):
        m.affine(twice)


@pytest.mark.parametrize(
    "family",
    [
        f.Normal(),
        f.LogNormal(),
        f.Exponential(),
        f.Gamma(),
        f.InverseGamma(),
        f.InverseGaussian(),
        f.Nakagami(),
        f.Rayleigh(),
        f.Weibull(1.5),
    ],
    ids=repr,
)
def test_a_change_of_units(family, rng):
    m = mixture(family, rng)
    x = m.sample(5, rng)
    assert_allclose(m.affine(3).pdf(3 * x), m.pdf(x) / 3)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_product_is_right_or_refused(family, rng):
    m, other = mixture(family, rng), mixture(family, rng, 2)
    x = m.sample(6, rng)
    closed = "gaussian", "normal", "exponential", "von_mises_fisher", "categorical", "bernoulli"
    try:
        product, log_mass = m.product(other, return_log_mass=True)
    except ValueError:
        assert family.name not in closed
    else:
        assert_allclose(product.logpdf(x) + log_mass, m.logpdf(x) + other.logpdf(x))


def test_columns_change_their_units_separately(rng):
    for family in (f.Independent("gamma", 3), f.Gaussian("diag")):
        m, units = mixture(family, rng), np.array([2, 3, 0.5])
        x, moved = m.sample(5, rng), m.affine(np.diag(units))
        assert moved.family == family
        assert_allclose(moved.pdf(x * units), m.pdf(x) / 3)


def test_a_stray_row_does_not_change_the_others_conditional_means(rng):
    m = mixture(f.Gaussian(), rng)
    assert_allclose(m.conditional_mean([0], [1e20, 0.3])[1], m.conditional_mean([0], 0.3))


def test_a_shared_covariance_stays_shared(rng):
    kde = Mixture.from_kde(rng.normal(size=(50, 3)))
    for m in (pickle.loads(pickle.dumps(kde)), Mixture.weighted_sum([kde, kde]), kde.product(kde)):
        assert m.components.params["cov"].strides[0] == 0


def test_weighted_sums():
    total = Mixture.weighted_sum([A, B, f.Gaussian().at(mean=[9], cov=[[4]])], [2, 1, 1])
    assert total.pdf(1) == pytest.approx(A.pdf(1) / 2 + B.pdf(1) / 4 + stats.norm(9, 2).pdf(1) / 4)


@pytest.mark.parametrize("family", SCALARS, ids=repr)
def test_cdf_and_quantiles(family, rng):
    m, levels = mixture(family, rng), np.array([0.01, 0.3, 0.8, 0.999])
    x = m.quantile(levels)
    if family.support.whole:
        assert_allclose(m.cdf(x + 0.5), [m.pdf(np.arange(end + 1)).sum() for end in x])
        assert (x == np.round(x)).all()
        assert (m.cdf(x - 1) < levels).all()
        assert (m.cdf(x) >= levels - 1e-12).all()
    elif isinstance(family, f.Hurdle):
        assert_allclose(m.cdf(x), np.maximum(levels, m.pdf(0)), 1e-9)
        assert x[0] == 0
    else:
        assert_allclose(m.cdf(x), levels, 1e-9)
        assert integrate.quad(m.pdf, x[1], x[2], points=[x[1:3].mean()])[0] == pytest.approx(0.5)
    assert m.cdf([-np.inf, np.inf]) == pytest.approx([0, 1])


def test_far_tails():
    one = Mixture([1], f.Normal().at(mean=0, sd=1))
    levels = np.array([0, 1e-300, 0.5, 1 - 1e-15, 1])
    assert_allclose(one.quantile(levels), stats.norm.ppf(levels), 1e-12, 1e-15)
    assert one.cdf(-30) == pytest.approx(stats.norm.cdf(-30), 1e-9, 0)


@pytest.mark.parametrize(
    ("weights", "components", "expected"),
    [
        ([1, 1], f.Normal().at(mean=[-0.9, 0.9], sd=1), [0]),
        ([2, 1, 0], f.Normal().at(mean=[1e8, 0, 7], sd=1), [1e8, 0]),
        ([1, 1], f.Gamma().at(shape=[0.5, 101], rate=1), [0, 100]),
        ([1, 1], f.Exponential().at(rate=[1, 3]), [0]),
        ([1, 1], f.Beta().at(a=[201, 9], b=[801, 1]), [0.2, 1]),
        ([1, 2], f.Poisson().at(rate=[2.5, 40.5]), [2, 40]),
        ([2, 1], f.VonMises().at(angle=[3, 0], concentration=20), [3, 0]),
        ([2, 1], f.VonMisesFisher().at(direction=np.eye(3)[:2], concentration=50), np.eye(3)[:2]),
        (
            [1, 1],
            f.Gaussian("spherical").at(mean=np.eye(2, 50), cov=1),
            np.eye(2, 50).mean(0)[None],
        ),
        ([1, 1], f.Gaussian().at(mean=[[-0.9, 0], [0.9, 0]], cov=np.eye(2)), [[0, 0]]),
    ],
)
def test_modes(weights, components, expected):
    assert_allclose(Mixture(weights, components).modes(), expected, atol=1e-5)


def test_three_gaussians_can_have_four_modes():
    angles = np.arange(3) * 2 * np.pi / 3
    corners = np.column_stack([np.cos(angles), np.sin(angles)])
    assert len(Mixture([1] * 3, f.Gaussian("spherical").at(mean=corners, cov=0.71**2)).modes()) == 4


@given(st.integers(0, 10**6))
def test_climbing_from_any_mean_ends_at_a_listed_mode(seed):
    m = mixture(f.Gaussian(), np.random.default_rng(seed), 4)
    modes = m.modes()
    assert (np.diff(m.logpdf(modes)) <= 0).all()
    for mode in modes:
        assert_allclose(optimize.minimize(lambda x: -m.logpdf(x), mode + 1e-3).x, mode, atol=2e-3)
    assert m.logpdf(modes[0]) >= m.logpdf(m.sample(500, seed)).max()


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_to_and_from_scikit_learn(form, rng):
    X = rng.normal(size=(200, 3)) + rng.integers(2, size=(200, 1)) * 4
    theirs = GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    m = Mixture.from_sklearn(theirs)
    assert_allclose(m.logpdf(X), theirs.score_samples(X))
    assert_allclose(m.to_sklearn().score_samples(X), theirs.score_samples(X))
    assert_allclose(m.to_sklearn().precisions_, theirs.precisions_)
    bayesian = BayesianGaussianMixture(n_components=2, covariance_type=form, random_state=0).fit(X)
    assert_allclose(Mixture.from_sklearn(bayesian).mean(), bayesian.weights_ @ bayesian.means_)


@pytest.mark.parametrize("bandwidth", ["scott", "silverman", 0.3])
@pytest.mark.parametrize("d", [1, 3])
def test_a_kernel_estimate_is_scipys(bandwidth, d, rng):
    X, weights = rng.gamma(2, size=(1500, d)), rng.random(1500)
    kde = Mixture.from_kde(X.squeeze(), weights, bandwidth)
    assert_allclose(
        kde.logpdf(X[:50]), stats.gaussian_kde(X.T, bandwidth, weights).logpdf(X[:50].T)
    )
    assert kde.components.params["cov"].strides[0] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.marginal([3]), "column numbers below 3"),
        (lambda m: m.marginal([1, 1]), "must not repeat"),
        (lambda m: m.condition([0, 1, 2], [0, 0, 0]), "must be left"),
        (lambda m: m.condition([0], [1, 2]), "one value for each"),
        (lambda m: m.conditional_mean([0], [[1, 2]]), "2 column"),
        (lambda m: m.affine(np.eye(2)), "need 3 column"),
        (lambda m: m.cdf(0), "needs one column"),
        (lambda m: m.product(A), "differ in shape"),
        (lambda m: A.product(f.Poisson().at(rate=1)), "one family"),
        (lambda m: Mixture.weighted_sum([A, B], [1, -1]), "0 or more"),
        (lambda m: Mixture.from_kde([[1, 2], [2, 4], [3, 6]]), "no spread"),
        (lambda m: Mixture.from_kde([[1, 2]], bandwidth=-np.eye(2)), "positive definite"),
        (lambda m: Mixture.from_sklearn(GaussianMixture()), "fitted"),
    ],
)
def test_bad_input(call, message, rng):
    with pytest.raises(ValueError, match=message):
        call(mixture(f.Gaussian(), rng))
