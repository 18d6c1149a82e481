import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from dualflat import CollapseWarning, families
from dualflat.families.registry import as_family


def test_weighted_gaussian():
    p = families.Normal().fit([0, 1, 4], sample_weight=[1, 2, 1])
    assert (p.mean(), p.var()) == pytest.approx((1.5, 2.25), rel=1e-14)


@pytest.mark.parametrize(
    ("x", "shape", "rate"),
    [([1, 2, 4], 3.401201, 1 / 0.686032), ([1, 2, 9], 1.32436740099, 0.331091850247)],
)
def test_gamma_fit(x, shape, rate):
    assert families.Gamma().fit(x).values == pytest.approx((shape, rate), rel=1e-6)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_multinomial_totals_may_differ(store):
    p = families.Multinomial().fit(store([[9, 1], [1, 1]]))
    assert_allclose(p.params["p"], [5 / 6, 1 / 6])
    assert p.sample(random_state=0).sum() == 6


def test_gaussian_in_361_dimensions():
    p, q = families.Gaussian().at(
        mean=np.zeros(361), cov=[0.001 * np.eye(361), 0.002 * np.eye(361)]
    )
    assert p.logpdf(np.zeros(361)) == pytest.approx(915.113017)
    assert p.family.kl(p, q) == pytest.approx(34.863066)


def test_nearly_collinear_columns_keep_their_thin_direction(rng):
    start = rng.uniform(0, 3e7, 2000)
    duration = rng.normal(600, 100, 2000)
    cov = families.Gaussian().fit(np.column_stack([start, start + duration])).cov()
    assert [-1, 1] @ cov @ [-1, 1] == pytest.approx(duration.var(), rel=1e-3)


def test_constant_data_are_floored_with_a_warning():
    with pytest.warns(CollapseWarning):
        p = families.Gamma().fit([2.0, 2.0])
    assert p.mean() == pytest.approx(2)
    assert families.Poisson().fit([0, 0]).params["rate"] == 0


def test_outside_the_support():
    assert_allclose(
        families.Poisson().at(rate=1).logpdf([-1, 0.5, 0, np.inf]), [-np.inf, -np.inf, -1, -np.inf]
    )
    assert families.Multinomial(3).at(p=[0.5, 0.5]).logpdf([1, 1]) == -np.inf


def test_is_immutable_and_keeps_its_coordinates():
    rate = np.array([1.0, 2.0])
    p = families.Poisson().at(rate=rate)
    rate[0] = 9
    assert p.params["rate"][0] == 1
    with pytest.raises(ValueError, match="read-only"):
        p.params["rate"][0] = 9
    assert families.Poisson().from_natural([-800.0, 0])[0].natural == -800


def test_a_shared_covariance_is_stored_once():
    p = families.Gaussian().at(mean=np.zeros((100, 3)), cov=np.eye(3))
    assert p[[5, 1, 2]].params["cov"].strides[0] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: families.Gamma().at(shape=1), "takes shape and rate"),
        (lambda: families.Gamma().at(shape=[1, -2], rate=1), r"above 0.*shape\[1\] is -2"),
        (lambda: families.Normal().at(mean=np.nan, sd=1), "NaN"),
        (lambda: families.Normal().at(mean=[0, 1], sd=[1, 2, 3]), "do not broadcast"),
        (lambda: families.Gaussian().at(mean=[0, 0], cov=np.eye(3)), "dimension"),
        (lambda: families.Gaussian().at(mean=[0, 0], cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: families.Gaussian().at(mean=[0, 0], cov=[[1, 0], [0.5, 1]]), "symmetric"),
        (lambda: families.Multinomial().at(p=[0.5, 0.6]), "sum to 1"),
        (lambda: families.Multinomial().from_expectation([0.7, 0.6]), "no multinomial"),
        (lambda: families.Normal().from_natural([0, 1]), "no normal has the natural"),
        (lambda: families.Gaussian("round"), "covariance must be one of"),
        (lambda: families.Gamma().fit([1, 2, 0]), "above 0; row 2.* is 0"),
        (lambda: families.Poisson().at(rate=1).logpdf([1, np.nan]), "row 1 of x is NaN"),
        (lambda: as_family("gauss"), "one of .*'gaussian'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_log_gaussian_is_another_name_for_log_normal():
    assert as_family("log_gaussian") == families.LogNormal()
    assert families.Hurdle("log_gaussian") == families.Hurdle("log_normal")
