import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dualflat import Mixture, families

A = Mixture([0.3, 0.7], families.Normal().at(mean=[0, 3], sd=[1, 2]))
PLANE = Mixture(
    [2, 3],
    families.Gaussian().at(mean=[[0, 0], [2, 3]], cov=[[[1, 0.5], [0.5, 1]], [[2, -1], [-1, 2]]]),
)


def test_density_and_moments():
    x = np.linspace(-40, 60, 11)
    assert_allclose(A.pdf(x), 0.3 * stats.norm.pdf(x) + 0.7 * stats.norm.pdf(x, 3, 2), rtol=1e-11)
    assert (A.mean(), A.var()) == pytest.approx((2.1, 4.99))


@pytest.mark.parametrize("n", [30, 100_000])
def test_samples_follow_their_labels(n):
    mixture = Mixture([1, 3], families.Normal().at(mean=[0, 100], sd=1))
    x, labels = mixture.sample(n, 0, return_labels=True)
    assert ((x > 50) == labels).all()
    assert labels.mean() == pytest.approx(0.75, abs=2 / n**0.5)


def test_covariance_matches_samples():
    assert_allclose(np.cov(PLANE.sample(200_000, 0).T), PLANE.cov(), atol=0.03)


def test_shapes_follow_the_input():
    assert A.logpdf(1.0).shape == PLANE.logpdf([1, 2]).shape == ()
    assert A.logpdf([1, 2, 3]).shape == A.logpdf([[1], [2], [3]]).shape == (3,)
    assert A.posterior([1, 2, 3]).shape == (3, 2)
    assert PLANE.logpdf(np.zeros((4, 5, 2))).shape == (4, 5)


def test_far_tails_do_not_underflow():
    mixture = Mixture([1, 1], families.Normal().at(mean=[0, 1], sd=1))
    assert_allclose(mixture.posterior(100), [np.exp(-99.5), 1], rtol=1e-10)


def test_zero_weights_and_zero_probabilities():
    topics = Mixture([1, 1, 0], families.Multinomial().at(p=[[1, 0, 0], [0.5, 0.5, 0], [0, 0, 1]]))
    assert_allclose(topics.pdf([[2, 0, 0], [1, 1, 0], [0, 0, 1], [-1, 0, 0]]), [0.625, 0.25, 0, 0])
    with pytest.raises(ValueError, match="row 1 of X has probability 0"):
        topics.posterior([[2, 0, 0], [0, 0, 1]])


def test_huge_counts_keep_their_digits():
    mixture = Mixture([1], families.Poisson().at(rate=[1e12]))
    assert mixture.logpdf(1e12) == pytest.approx(-0.5 * np.log(2 * np.pi * 1e12), abs=1e-10)


def test_is_a_value():
    assert pickle.loads(pickle.dumps(PLANE)) == PLANE != A
    assert A.reordered([1, 0]).weights.tolist() == [0.7, 0.3]
    with pytest.raises(ValueError, match="read-only"):
        A.weights[0] = 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Mixture([1, -1], A.components), r"weights\[1\] is -1"),
        (lambda: Mixture([1, 1, 1], A.components), r"\(3,\).*\(2,\)"),
        (lambda: PLANE.logpdf(np.zeros((4, 3))), "3 column.*has 2"),
        (lambda: PLANE.logpdf([[np.nan, np.inf]]), "row 0, column 1 of X is inf"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
